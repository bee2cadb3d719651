"""How the devices of `EverydayRooms` face, beam and stand."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch.nn.functional import normalize

from relrir_torch.generate.rooms.echoes import draw_echoes
from relrir_torch.generate.rooms.layout import CLEARANCE_M, Layout
from relrir_torch.generate.rooms.random import Range
from relrir_torch.randomness import Draws
from relrir_torch.simulate.placed_device import PlacedDevice
from relrir_torch.simulate.pose import Pose
from relrir_torch.simulate.voice import voice_back_gain

# Behind a device, the loss rises with frequency to a top value, and is half of that at a corner frequency. With 30 dB
# and 1 kHz it is 6 dB at 250 Hz and 24 dB at 4 kHz, as behind a studio monitor. Smaller devices have higher corners.
_SPEAKER_BACK_DB = (14.0, 34.0)
_SPEAKER_CORNER_HZ = (600, 4000)
_ROUND_SPEAKER_SHARE = 0.15  # This share of the loudspeakers radiate all round, like many smart speakers.
_ROUND_SPEAKER_BACK_DB = (0.0, 10.0)  # Such a loudspeaker loses only this much behind it.
_BEAM_SHAPE = (0.65, 1.15)
_FACING_ANYWHERE_SHARE = 0.35  # This share of the loudspeakers face anywhere, and the others face the wearable.
_AIM_SPREAD = (0.03, 0.6)  # An aim at the wearable is off by a random vector of about this length.
_UPRIGHT = (1, 1, 0.4)  # A device that faces anywhere still mostly faces along the floor.

_WORN_SHARE = 0.55  # These microphones are on a head or a body, which shades them from one side.
_BODY_BACK_DB = (8.0, 26.0)
_BODY_CORNER_HZ = (700, 3000)
_BARE_BACK_DB = (0.0, 5.0)  # A microphone that is not worn has only its own case behind it.
_SIDEWAYS_SHARE = 0.5  # An ear points to the side when its owner faces the loudspeaker.
_BEAM_RIPPLE = 0.2  # of the logarithm of the loss in each band

_SPEAKER_ON_TABLE_SHARE = 0.3
_WEARABLE_ON_TABLE_SHARE = 0.2
_TABLE_GAP_M = (0.01, 0.45)  # from a phone that lies on it to the head of someone who sits at it
_N_UPRIGHTS = 2  # Each device has up to this many upright surfaces beside it.
_UPRIGHT_SHARE = 0.25  # Each upright surface is there with this chance.
_UPRIGHT_GAP_M = (0.05, 1.0)  # An upright surface is this far from its device.
_LEAST_MOUTH_GAP_M = 0.2  # Nobody talks with their mouth closer to a table or a screen.
_SURFACE_REFLECTION = (0.6, 1.0)
_ECHO_DECAY_MS = (0.15, 2.5)  # The echoes of objects next to a device decay with such a time constant.


def plain_device(position_m: torch.Tensor, n_bands: int) -> PlacedDevice:
    """A device at `position_m` (batch, 3) that has no beam and no surface beside it."""
    ones, axis = torch.ones_like(position_m[:, :1]), normalize(torch.ones_like(position_m), dim=-1)
    return PlacedDevice(
        position_m=position_m,
        axis=axis,
        back_db=0 * ones.expand(-1, n_bands),
        beam_shape=ones,
        surface_normal=axis[:, None],
        surface_gap_m=ones,
        surface_reflection=0 * ones,
    )


def draw_loudspeaker(
    rooms: Draws, draws: Draws, position_m: torch.Tensor, wearable_m: torch.Tensor, bands_hz: torch.Tensor
) -> PlacedDevice:
    """Each room has one loudspeaker, which each row turns anew. Both positions have shape (batch, 3)."""
    aimed = normalize(wearable_m - position_m, dim=-1)
    aimed = aimed + draws.log_uniform("aim spread", 1, *_AIM_SPREAD) * draws.normal("aim", 3)
    axis = _anywhere(draws, "speaker").where(draws.chance("faces anywhere", _FACING_ANYWHERE_SHARE), aimed)
    back_db = rooms.uniform("round back", 1, *_ROUND_SPEAKER_BACK_DB).where(
        rooms.chance("is round", _ROUND_SPEAKER_SHARE), rooms.uniform("speaker back", 1, *_SPEAKER_BACK_DB)
    )
    beaming = _beaming(rooms, "speaker", plain_device(position_m, 1), axis, back_db, _SPEAKER_CORNER_HZ, bands_hz)
    return _among_surfaces(rooms, "speaker", beaming, _SPEAKER_ON_TABLE_SHARE)


def draw_wearable(draws: Draws, pose: Pose, speaker_m: torch.Tensor, bands_hz: torch.Tensor) -> PlacedDevice:
    """The far device of each row, bare or on a body. An array's body is behind it."""
    position_m = pose.position_m
    anywhere, ahead = _anywhere(draws, "wearable"), normalize(speaker_m - position_m, dim=-1)
    sideways = anywhere - ahead * (anywhere * ahead).sum(-1, keepdim=True)
    axis = pose.ahead if pose.array else sideways.where(draws.chance("is sideways", _SIDEWAYS_SHARE), anywhere)
    back_db = draws.uniform("body back", 1, *_BODY_BACK_DB).where(
        draws.chance("is worn", _WORN_SHARE), draws.uniform("bare back", 1, *_BARE_BACK_DB)
    )
    shaded = _beaming(draws, "wearable", plain_device(position_m, 1), axis, back_db, _BODY_CORNER_HZ, bands_hz)
    return _clear_of_surfaces(_among_surfaces(draws, "wearable", shaded, _WEARABLE_ON_TABLE_SHARE), pose)


def draw_worn_microphone(draws: Draws, position_m: torch.Tensor, bands_hz: torch.Tensor) -> PlacedDevice:
    """A far device that a body shades, and that has no surface beside it. Whoever wears it sets its axis."""
    device, back_db = plain_device(position_m, 1), draws.uniform("body back", 1, *_BODY_BACK_DB)
    return _beaming(draws, "wearable", device, device.axis, back_db, _BODY_CORNER_HZ, bands_hz)


def draw_talker(draws: Draws, pose: Pose, bands_hz: Sequence[float]) -> PlacedDevice:
    """The wearer's mouth."""
    mouth = plain_device(pose.position_m, len(bands_hz))
    back_db = -20 * pose.position_m.new_tensor(voice_back_gain(bands_hz)).log10()
    mouth = replace(mouth, axis=pose.ahead, back_db=back_db.expand_as(mouth.back_db))
    mouth = _among_surfaces(draws, "wearable", mouth, _WEARABLE_ON_TABLE_SHARE)
    return replace(mouth, surface_gap_m=mouth.surface_gap_m.clamp_min(_LEAST_MOUTH_GAP_M))


def draw_listening_speaker(rooms: Draws, pose: Pose, n_bands: int) -> PlacedDevice:
    """The smart speaker as the far device. It stands as it does when it plays, and its microphones are on top."""
    speaker = replace(plain_device(pose.position_m, n_bands), axis=pose.ahead)
    return _clear_of_surfaces(_among_surfaces(rooms, "speaker", speaker, _SPEAKER_ON_TABLE_SHARE), pose)


def nearby_echoes(
    draws: Draws,
    name: str,
    level_db: Range,
    sample_rate_hz: int,
    layout: Layout | None = None,
    raised_db: torch.Tensor | float = 0.0,
) -> torch.Tensor:
    """`draw_echoes`, with a level in that range plus `raised_db` (batch, 1)."""
    decay_ms = draws.log_uniform(f"{name} echo decay", 1, *_ECHO_DECAY_MS)
    drawn_db = draws.uniform(f"{name} echo level", 1, *level_db) + raised_db
    return draw_echoes(draws, f"{name} echoes", decay_ms, drawn_db, sample_rate_hz, layout)


def _clear_of_surfaces(device: PlacedDevice, pose: Pose) -> PlacedDevice:
    """The device, with any surface that would cut through its array moved back."""
    if pose.array is None:
        return device
    depth_m = -(pose.offsets_m[:, None] * device.surface_normal[:, :, None]).sum(-1).amin(-1)
    return replace(device, surface_gap_m=device.surface_gap_m.maximum(depth_m + CLEARANCE_M))


def _anywhere(draws: Draws, name: str) -> torch.Tensor:
    direction = draws.direction(f"{name} axis")
    return direction * direction.new_tensor(_UPRIGHT)


def _beaming(
    draws: Draws,
    name: str,
    device: PlacedDevice,
    axis: torch.Tensor,
    top_back_db: torch.Tensor,
    corner_hz: Range,
    bands_hz: torch.Tensor,
) -> PlacedDevice:
    rise = bands_hz / (bands_hz + draws.log_uniform(f"{name} corner", 1, *corner_hz))
    return replace(
        device,
        axis=normalize(axis, dim=-1),
        back_db=top_back_db * rise * draws.log_normal(f"{name} beam ripple", len(bands_hz), 1, _BEAM_RIPPLE),
        beam_shape=draws.uniform(f"{name} beam shape", 1, *_BEAM_SHAPE),
    )


def _among_surfaces(draws: Draws, name: str, device: PlacedDevice, table_share: float) -> PlacedDevice:
    """The device, perhaps above a table, and perhaps beside screens, cupboards or partitions."""
    is_on_table = draws.chance(f"{name} is on table", table_share)
    is_beside = draws.uniform(f"{name} is beside", _N_UPRIGHTS) < _UPRIGHT_SHARE
    turn = draws.uniform(f"{name} upright turn", _N_UPRIGHTS, 0, 2 * math.pi)
    upright_normal = torch.stack([turn.cos(), turn.sin(), 0 * turn], -1)
    table_normal = turn.new_tensor([0, 0, 1]).expand(len(turn), 1, 3)
    table_gap_m = draws.log_uniform(f"{name} table gap", 1, *_TABLE_GAP_M)
    upright_gap_m = draws.uniform(f"{name} upright gap", _N_UPRIGHTS, *_UPRIGHT_GAP_M)
    reflection = draws.uniform(f"{name} surfaces", 1 + _N_UPRIGHTS, *_SURFACE_REFLECTION)
    return replace(
        device,
        surface_normal=torch.cat([table_normal, upright_normal], 1),
        surface_gap_m=torch.cat([table_gap_m, upright_gap_m], -1),
        surface_reflection=reflection * torch.cat([is_on_table, is_beside], -1),
    )
