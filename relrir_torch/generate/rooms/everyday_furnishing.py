"""The surfaces and contents of `EverydayRooms`."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn.functional import normalize

from relrir_torch.randomness import Draws
from relrir_torch.simulate.irregular import IrregularRoom
from relrir_torch.simulate.walls import eyring_t60_s, hits_per_s

# A pair that ends in _LOG_NORMAL is a median, and the standard deviation of the natural logarithm.
_ABSORPTION_LOG_NORMAL = (0.25, 0.65)  # The walls' mean -ln β² at 1 kHz.
_WALL_SPREAD = 0.6  # The absorption's logarithm varies by this much from wall to wall.
_FLOOR_ABSORPTION_SHARE = 0.6  # Floors are harder than the rest.
_TILT_PER_OCTAVE = (-0.08, 0.2)  # The absorption's logarithm rises by this much, as most materials take more treble.
_BAND_SPREAD = 0.13  # In each band, the absorption's logarithm departs from its slope by this much.
_BASS_ABSORPTION_SHARE = (0.25, 1.2)  # Porous absorbers fail in the bass, whereas thin walls take more of it.
_BASS_CORNER_HZ = 200
_SCATTERING = (0.05, 0.5)
_SHADING = (0.0, 0.5)
_UNEVENNESS_M = (0.02, 0.3)
_N_OBJECTS = 16
_N_OBJECTS_BY_SPEAKER = 4  # This many objects stand on the loudspeaker's desk or shelf.
_DESK_RADIUS_M = (0.2, 1.5)  # An object on the desk is this far from the loudspeaker.
_DESK_AREA_SHARE = 0.1  # An object on the desk has this share of the area of furniture.
_OBJECT_AREA_M2 = (0.002, 0.8)
_OBJECT_AREA_SPREAD = 0.7
_TOP_OBJECT_M = 2.0
_LINGERING_SHARE = (0.003, 0.3)
_LINGERING_FACTOR = (1.0, 2.2)
_BUILD_UP_FLIGHTS = (0.3, 2.5)  # Scattered sound builds up in this many mean flights from wall to wall.
_DIFFUSE_SPREAD_DB = 0.8  # The diffuse sound's level varies by this much for the room, and again for each band.

# Dry halls.
_HALL_T60_S = (0.28, 0.78)  # This is Eyring's time at 1 kHz. The bass and lingering sound lengthen the true one.
_HALL_COLOUR_POWER = 0.4  # Hung tiles absorb bass too, so the bands' times differ less, by this power.
_HALL_LINGERING_FACTOR = (1.0, 1.3)
_CEILING_FACTOR = (2, 8)  # Tiles multiply the ceiling's absorption by this much.
_HALL_SCATTERING = (0.2, 0.6)
_DESKS_IN_ROW = 3
_DESK_SPACING_M = (0.9, 2.2)  # This is from row to row, and from desk to desk.
_DESK_HEIGHT_M = (0.7, 1.1)  # Each reflects from its top, or from a screen or a chair's back.
_DESK_AREA_M2 = (0.05, 0.6)


def draw_furnishing(
    rooms: Draws, size_m: torch.Tensor, speaker_m: torch.Tensor, bands_hz: Sequence[int]
) -> IrregularRoom:
    """Rooms of these sizes (batch, 3), with a desk or a shelf around each smart speaker (batch, 3)."""
    n_bands = len(bands_hz)
    octave = (size_m.new_tensor(bands_hz) / 1000).log2()
    tilt = rooms.uniform("tilt", 1, *_TILT_PER_OCTAVE) * octave + _BAND_SPREAD * rooms.normal("ripple", n_bands)
    is_bass = 1 / (1 + (size_m.new_tensor(bands_hz) / _BASS_CORNER_HZ) ** 2)
    tilt = tilt + is_bass * rooms.log_uniform("bass", 1, *_BASS_ABSORPTION_SHARE).log()
    walls = rooms.log_normal("walls", 6, 1, _WALL_SPREAD)
    walls[:, 4] *= _FLOOR_ABSORPTION_SHARE
    loss = rooms.log_normal("absorption", 1, *_ABSORPTION_LOG_NORMAL) * walls / walls.mean(-1, keepdim=True)

    reach_m = torch.cat([size_m[:, :2], size_m[:, 2:].clamp_max(_TOP_OBJECT_M)], -1)
    objects_m = rooms.uniform("objects", 3 * _N_OBJECTS).unflatten(-1, (-1, 3)) * reach_m[:, None]
    areas_m2 = rooms.log_uniform("furniture", 1, *_OBJECT_AREA_M2)
    areas_m2 = areas_m2 * rooms.log_normal("areas", _N_OBJECTS, 1, _OBJECT_AREA_SPREAD)
    around = normalize(rooms.normal("desk", 3 * _N_OBJECTS_BY_SPEAKER).unflatten(-1, (-1, 3)), dim=-1)
    radius_m = rooms.log_uniform("desk radius", _N_OBJECTS_BY_SPEAKER, *_DESK_RADIUS_M)
    objects_m[:, :_N_OBJECTS_BY_SPEAKER] = speaker_m[:, None] + radius_m[..., None] * around
    areas_m2[:, :_N_OBJECTS_BY_SPEAKER] *= _DESK_AREA_SHARE
    return IrregularRoom(
        size_m=size_m,
        bands_hz=bands_hz,
        reflection=(-loss[..., None] * tilt.exp()[:, None] / 2).exp(),
        scattering=rooms.uniform("scattering", 1, *_SCATTERING),
        shading=rooms.uniform("shading", 1, *_SHADING),
        unevenness_m=rooms.log_uniform("unevenness", 1, *_UNEVENNESS_M),
        objects_m=objects_m,
        object_areas_m2=areas_m2,
        lingering_share=rooms.log_uniform("lingering", 1, *_LINGERING_SHARE),
        lingering_factor=rooms.uniform("lingering factor", 1, *_LINGERING_FACTOR),
        build_up_s=rooms.log_uniform("build-up", 1, *_BUILD_UP_FLIGHTS) / hits_per_s(size_m).sum(-1, keepdim=True),
        diffuse_gain_db=_DIFFUSE_SPREAD_DB
        * (rooms.normal("diffuse", 1) + rooms.normal("diffuse bands", n_bands)).double(),
    )


def as_dry_halls(room: IrregularRoom, is_hall: torch.Tensor, rooms: Draws, speaker_m: torch.Tensor) -> IrregularRoom:
    """The rooms, with a tiled ceiling, a short reverberation and rows of desks where `is_hall` (batch, 1)."""
    log_reflection = room.reflection.log()
    log_reflection[:, 5] *= rooms.log_uniform("ceiling", 1, *_CEILING_FACTOR)
    t60_s = eyring_t60_s(room.size_m[:, None], log_reflection.exp().mT)
    colour = (t60_s / t60_s[:, room.bands_hz.index(1000), None]) ** _HALL_COLOUR_POWER
    log_reflection *= (t60_s / (colour * rooms.log_uniform("hall t60", 1, *_HALL_T60_S)))[:, None]

    # The rows start at the loudspeaker and run towards the further end wall. Those beyond them count as scattering.
    n_desks = _N_OBJECTS - _N_OBJECTS_BY_SPEAKER
    desk, spacing_m = torch.arange(n_desks, device=is_hall.device), rooms.uniform("desk spacing", 2, *_DESK_SPACING_M)
    along_m = (room.size_m / 2 - speaker_m)[:, :1].sign() * spacing_m[:, :1] * (1 + desk // _DESKS_IN_ROW)
    across_m = spacing_m[:, 1:] * (desk % _DESKS_IN_ROW - rooms.uniform("desk shift", 1, 0, _DESKS_IN_ROW - 1))
    floor_m = (speaker_m[:, None, :2] + torch.stack([along_m, across_m], -1)) % room.size_m[:, None, :2]
    desks_m = torch.cat([floor_m, rooms.uniform("desk heights", n_desks, *_DESK_HEIGHT_M)[..., None]], -1)
    objects_m, areas_m2 = room.objects_m.clone(), room.object_areas_m2.clone()
    objects_m[:, -n_desks:], areas_m2[:, -n_desks:] = desks_m, rooms.log_uniform("desk area", 1, *_DESK_AREA_M2)
    lingering_factor = rooms.uniform("lingering factor", 1, *_HALL_LINGERING_FACTOR)
    return replace(
        room,
        lingering_factor=lingering_factor.where(is_hall, room.lingering_factor),
        reflection=log_reflection.exp().where(is_hall[..., None], room.reflection),
        scattering=rooms.uniform("hall scattering", 1, *_HALL_SCATTERING).where(is_hall, room.scattering),
        objects_m=objects_m.where(is_hall[..., None], room.objects_m),
        object_areas_m2=areas_m2.where(is_hall, room.object_areas_m2),
    )
