"""Random rooms as people live and work in them, with devices wherever people put them.

These are the rooms of the general model. The ranges are wide on purpose: a model learns to ignore what varies.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from relrir_torch.dsp import convolve
from relrir_torch.errors import require
from relrir_torch.generate.rooms.base import RIR_LEAD_TAPS, Scenes, draw_position_m
from relrir_torch.generate.rooms.everyday_devices import (
    draw_listening_speaker,
    draw_loudspeaker,
    draw_talker,
    draw_wearable,
    nearby_echoes,
    plain_device,
)
from relrir_torch.generate.rooms.everyday_furnishing import as_dry_halls, draw_furnishing
from relrir_torch.generate.rooms.layout import CLEARANCE_M, Layout
from relrir_torch.generate.rooms.random import MARGIN_M, DrawnRooms, RandomRooms, Range
from relrir_torch.mic_array import MicArray
from relrir_torch.randomness import Draws
from relrir_torch.simulate.irregular import irregular_rirs
from relrir_torch.simulate.placed_device import PlacedDevice

_RESPONSE_S = 1.0
OCTAVES_HZ = (125, 250, 500, 1000, 2000, 4000, 8000, 16_000)  # Those up to half the sample rate are used.

# A pair that ends in _LOG_NORMAL is a median, and the standard deviation of the natural logarithm.
# The room's shape.
_VOLUME_LIMITS_M3 = (8, 20_000)  # A smaller room has no space for the devices.
_VOLUME_M3_LOG_NORMAL = (100, 0.9)  # Most rooms lie between a bedroom and a classroom.
_ANY_VOLUME_SHARE = 0.2  # This share of the rooms have any volume in the range, from booths to churches.
_HEIGHT_M_LOG_NORMAL = (2.85, 0.12)  # This is the height of a room of the median volume.
_HEIGHT_POWER = (0.1, 0.3)  # The height grows with such a power of the volume: little in offices, more in halls.
_MIN_HEIGHT_M = 2.0
_ASPECT = (1, 2)  # The length is this many times the width.
_CORRIDOR_SHARE = 0.08  # This share of the rooms are corridors or stairways.
_CORRIDOR_ASPECT = (2, 7)  # A corridor's length is this many times its width.
_MIN_WIDTH_M = 1.4
_HALL_VOLUME_M3 = (150, 2000)  # Dry halls range from classrooms to lecture halls and open offices.
_HALL_HEIGHT_M = (2.6, 3.4)  # This is the height of the smallest.
_HALL_HEIGHT_POWER = (0.0, 0.25)  # An open office is no higher for being large, but a lecture hall is.

# Where the devices are.
_SPEAKER_HEIGHT_M = (0.7, 1.8)  # The mean of two draws, since most are at the height of someone who sits.
_ANY_HEIGHT_SHARE = 0.2  # This share of the loudspeakers are anywhere from the floor to a high shelf.
_ANY_HEIGHT_M = (0.1, 1.9)
_SPEAKER_MARGIN_M = 0.6  # A loudspeaker that stands free is at least this far from the walls.
_AT_WALL_SHARE = 0.3  # This share of the loudspeakers stand against a wall.
_WALL_GAP_M = (0.05, 0.5)  # A loudspeaker against a wall leaves this gap.
_DISTANCE_M_LOG_NORMAL = (1.8, 0.6)  # Most wearers are across a table or a room of the median volume.
_DISTANCE_POWER = 0.15  # The usual distance grows with this power of the volume.
_ANY_DISTANCE_SHARE = 0.15  # This share of the wearers are at any distance in the range.
_LEAST_SPREAD_DISTANCE_M = 0.3
_SPREAD_REACH = 0.9  # Spread distances reach this share of the room's length.
_SPREAD_FAR_SHARE = 0.2  # Few rooms hold long distances, so this share is drawn from the far half of the reach.
_HEIGHT_DIFFERENCE_M = (0.03, 0.6)  # The spread of the wearable's height around the loudspeaker's.
_WEARABLE_MARGIN_M = 0.1
_CANDIDATES = 64  # This many places are drawn for the wearable, and the first that is inside the room is taken.
_BEARINGS = 8  # This many of the wearable's candidate places share a distance.
_NEAR_OFFSET_M = (0.015, 0.12)  # The near microphone is this far above the loudspeaker, or half as far as the wearable.
_LOOSE_OFFSET_M = (0.12, 0.5)  # A loose one is this far away in any direction, or again half as far as the wearable.

# What objects within a hand's width add to the sound, relative to it.
BODY_ECHOES_DB = (-45.0, -5.0)  # to all that reaches the wearable
_DIRECT_ECHOES_DB = (-45.0, -6.0)  # to the direct sound alone, as it bends round a cabinet or a head
_CASE_ECHOES_DB = (-30.0, -4.0)  # to the near microphone's, through the device's own case
_TOUCHING_M = 0.25  # A wearable this close may share a case or a table with the loudspeaker, which then carries sound.
_TOUCHING_DB = 12.0  # The direct sound's echoes may be this much stronger for a touching wearable.
_BLOCKED_SHARE = 0.05  # In this share of the rows, something stands in the line of sight.
_BLOCKED_DB = (2.0, 10.0)  # An obstacle takes this much of the direct sound.


@dataclass(frozen=True, kw_only=True)
class EverydayRooms(DrawnRooms):
    """Rooms from booths to halls, with loudspeakers that beam and face anywhere, tables, walls close by and bodies.

    Attributes:
        volume_m3: The least and the most. Most rooms have 30 to 300 m³, as far as that allows.
        distance_m: Likewise for the wearable's distance, which is mostly 0.8 to 4 m.
        bare_share: This share of the rooms are the empty shoeboxes of `RandomRooms` instead, with its own ranges.
            The next three are shares of the rest.
        dry_hall_share: This share of the rooms are large and dry, with an absorbent ceiling and rows of desks.
        spread_distance_share: In this share of the rows, the distance favours no value from 0.3 m to the far wall.
        loose_near_share: In this share of the rooms, the near microphone lies 12 to 50 cm from the loudspeaker.
    """

    volume_m3: Range = (8.0, 8000.0)
    distance_m: Range = (0.05, 12.0)
    bare_share: float | None = None
    dry_hall_share: float | None = None
    spread_distance_share: float | None = None
    loose_near_share: float | None = None

    @property
    def filter_s(self) -> float:
        return _RESPONSE_S

    @property
    def max_distance_m(self) -> float:
        return max(self.distance_m[1], self._bare_rooms.max_distance_m if self.bare_share else 0)

    @property
    def _bare_rooms(self) -> RandomRooms:
        return RandomRooms(positions_per_room=self.positions_per_room)

    def check(self, sample_rate_hz: int, air_absorption: bool) -> None:
        self.check_ranges(volume_m3=self.volume_m3, distance_m=self.distance_m)
        least_m3, most_m3 = _VOLUME_LIMITS_M3
        require(
            least_m3 <= self.volume_m3[0] and self.volume_m3[1] <= most_m3,
            f"room.volume_m3 must lie within {least_m3} to {most_m3}",
        )
        require(0.02 <= self.distance_m[0] <= 0.5, "room.distance_m must start at 0.02 to 0.5 m")
        require(self.distance_m[1] <= 30, "room.distance_m must end at 30 m or less")
        for name in ("bare_share", "dry_hall_share", "spread_distance_share", "loose_near_share"):
            require(0 <= (getattr(self, name) or 0) <= 1, f"room.{name} must be 0 to 1, got {getattr(self, name)}")
        require(
            not self.dry_hall_share or self._hall_volume_m3[0] <= self._hall_volume_m3[1],
            f"room.dry_hall_share needs room.volume_m3 to include some of {_HALL_VOLUME_M3[0]} to {_HALL_VOLUME_M3[1]}",
        )

    @property
    def _hall_volume_m3(self) -> Range:
        return max(_HALL_VOLUME_M3[0], self.volume_m3[0]), min(_HALL_VOLUME_M3[1], self.volume_m3[1])

    def _is_dry_hall(self, rooms: Draws) -> torch.Tensor:
        return rooms.chance("is dry hall", self.dry_hall_share or 0)

    def volumes_m3(self, draws: Draws) -> torch.Tensor:
        return self._bare_rooms.volumes_m3(draws).where(
            self._is_bare(draws), self.size_m(self.room_draws(draws)).prod(-1)
        )

    def _is_bare(self, draws: Draws) -> torch.Tensor:
        return self.room_draws(draws).chance("is bare", self.bare_share or 0)[:, 0]

    def scenes(
        self,
        draws: Draws,
        sample_rate_hz: int,
        air_absorption: bool = False,
        array: MicArray | None = None,
        source: str | None = None,
    ) -> Scenes:
        scenes = self._everyday_scenes(draws, sample_rate_hz, array, source)
        (bare_rows,) = self._is_bare(draws).nonzero(as_tuple=True)
        if not len(bare_rows):
            return scenes
        bare = Draws(draws.seed, draws.rows[bare_rows])
        return scenes.with_rows(bare_rows, self._bare_rooms.scenes(bare, sample_rate_hz, air_absorption, array, source))

    def _everyday_scenes(self, draws: Draws, sample_rate_hz: int, array: MicArray | None, source: str | None) -> Scenes:
        """The air always absorbs in these, band by band."""
        rooms, bands_hz = self.room_draws(draws), [hz for hz in OCTAVES_HZ if hz <= sample_rate_hz / 2]
        size_m = self.size_m(rooms)
        speaker_m = draw_speaker_m(rooms, size_m)
        wearer_m = self._wearables_m(draws, size_m, speaker_m)
        distance_m = (wearer_m - speaker_m).norm(dim=-1, keepdim=True)
        mic_height_m = rooms.log_uniform("near offset", 1, *_NEAR_OFFSET_M).minimum(distance_m / 2)
        speaker_mic_m = speaker_m + mic_height_m * speaker_m.new_tensor([0, 0, 1])
        near_offset_m, near_beaming = mic_height_m, torch.zeros_like(mic_height_m)
        if self.loose_near_share and not source:
            is_loose = rooms.chance("near is loose", self.loose_near_share)
            loose_offset_m = rooms.log_uniform("loose offset", 1, *_LOOSE_OFFSET_M).minimum(distance_m / 2)
            speaker_mic_m = _beside_m(rooms, size_m, speaker_m, loose_offset_m).where(is_loose, speaker_mic_m)
            near_offset_m = loose_offset_m.where(is_loose, near_offset_m)
            near_beaming = is_loose * loose_offset_m / _LOOSE_OFFSET_M[1]
        layout = Layout.draw(draws, size_m, speaker_m, speaker_mic_m, wearer_m, array, source)
        room = draw_furnishing(rooms, size_m, speaker_m, bands_hz)
        if self.dry_hall_share:
            room = as_dry_halls(room, self._is_dry_hall(rooms), rooms, speaker_m)

        near_mic = plain_device(layout.near_m, len(bands_hz))
        case, body = (rooms, "case", _CASE_ECHOES_DB), (draws, "body", BODY_ECHOES_DB)
        if layout.is_voice:
            emitter = near_emitter = draw_talker(draws, layout.source, bands_hz)
            far_mic = draw_listening_speaker(rooms, layout.far, len(bands_hz))
            near_echoes, far_echoes = body, case
        else:
            emitter = draw_loudspeaker(rooms, draws, speaker_m, layout.far.position_m, room.frequency_hz)
            # Right at the loudspeaker no beam has formed yet. A loose microphone meets more, the further it is.
            near_emitter = replace(emitter, back_db=emitter.back_db * near_beaming)
            far_mic = draw_wearable(draws, layout.far, speaker_m, room.frequency_hz)
            near_echoes, far_echoes = case, body
        n_taps = RIR_LEAD_TAPS + round(self.filter_s * sample_rate_hz)

        def respond(name: str, source: PlacedDevice, mic: PlacedDevice) -> tuple[torch.Tensor, torch.Tensor]:
            sampling: dict[str, Any] = {"n_taps": n_taps, "lead_taps": RIR_LEAD_TAPS, "sample_rate_hz": sample_rate_hz}
            return irregular_rirs(
                room, source, mic, draws, name, pose=layout.far if mic is far_mic else None, **sampling
            )

        def other_source(name: str = "talker") -> tuple[torch.Tensor, torch.Tensor]:
            other_m = draw_position_m(draws, name, size_m, MARGIN_M, emitter.position_m, far_mic.position_m)
            other = plain_device(other_m, len(bands_hz))
            to_near, to_far = respond(f"{name} near", other, near_mic), respond(f"{name} far", other, far_mic)
            return torch.add(*to_near), torch.add(*to_far)

        near = torch.add(*respond("near", near_emitter, near_mic))
        direct, reflected = respond("far", emitter, far_mic)
        far = _obstructed(direct, draws, layout, distance_m, sample_rate_hz) + reflected
        scenes = layout.facing(emitter.axis, far_mic.axis).scenes(
            convolve(near, nearby_echoes(*near_echoes, sample_rate_hz)),
            convolve(far, nearby_echoes(*far_echoes, sample_rate_hz, layout)),
            room.t60_s,
        )
        # The offset that was drawn is exact, whereas the difference of two positions is rounded.
        near_offset_m = scenes.near_offset_m if layout.is_voice else near_offset_m[:, 0]
        return replace(scenes, near_offset_m=near_offset_m, room_id=rooms.rows, other_source=other_source)

    def size_m(self, rooms: Draws) -> torch.Tensor:
        """Each row's length, width and height, shape (batch, 3)."""
        usual_m3 = rooms.log_normal("volume", 1, *_VOLUME_M3_LOG_NORMAL)
        volume_m3 = _mostly(usual_m3, rooms, "volume", self.volume_m3, _ANY_VOLUME_SHARE)
        growth = (volume_m3 / _VOLUME_M3_LOG_NORMAL[0]) ** rooms.uniform("height power", 1, *_HEIGHT_POWER)
        height_m = (rooms.log_normal("height", 1, *_HEIGHT_M_LOG_NORMAL) * growth).clamp_min(_MIN_HEIGHT_M)
        is_corridor = rooms.chance("is corridor", _CORRIDOR_SHARE)
        if self.dry_hall_share:
            is_hall, hall_m3 = self._is_dry_hall(rooms), rooms.log_uniform("hall volume", 1, *self._hall_volume_m3)
            growth = (hall_m3 / _HALL_VOLUME_M3[0]) ** rooms.uniform("hall height power", 1, *_HALL_HEIGHT_POWER)
            height_m = (rooms.uniform("hall height", 1, *_HALL_HEIGHT_M) * growth).where(is_hall, height_m)
            volume_m3, is_corridor = hall_m3.where(is_hall, volume_m3), is_corridor & ~is_hall
        height_m = height_m.minimum(volume_m3 / _MIN_WIDTH_M**2)
        corridor, usual = rooms.log_uniform("corridor", 1, *_CORRIDOR_ASPECT), rooms.log_uniform("aspect", 1, *_ASPECT)
        aspect = corridor.where(is_corridor, usual)
        width_m = (volume_m3 / height_m / aspect).sqrt().clamp_min(_MIN_WIDTH_M)
        return torch.cat([volume_m3 / height_m / width_m, width_m, height_m], -1)

    def _wearables_m(self, draws: Draws, size_m: torch.Tensor, speaker_m: torch.Tensor) -> torch.Tensor:
        """Where the wearable is in each row, shape (batch, 3)."""
        growth = (size_m.prod(-1, keepdim=True) / _VOLUME_M3_LOG_NORMAL[0]) ** _DISTANCE_POWER
        usual_m = growth * draws.log_normal("distance", _CANDIDATES, *_DISTANCE_M_LOG_NORMAL)
        distance_m = _mostly(usual_m, draws, "distance", self.distance_m, _ANY_DISTANCE_SHARE)
        if self.spread_distance_share:
            is_spread = draws.chance("distance is spread", self.spread_distance_share)
            distance_m = self._spread_distances_m(draws, size_m).where(is_spread, distance_m)
        # Several bearings are tried at each distance, since people stand where there is room.
        distance_m = distance_m[:, ::_BEARINGS].repeat_interleave(_BEARINGS, -1)
        bearing = draws.uniform("bearing", _CANDIDATES, 0, 2 * math.pi)
        rise_m = draws.log_uniform("height spread", 1, *_HEIGHT_DIFFERENCE_M) * draws.normal("rise", _CANDIDATES)
        # The last candidate is a level step towards the room's middle, which always fits.
        distance_m[:, -1], rise_m[:, -1] = self.distance_m[0], 0
        bearing[:, -1] = torch.atan2(*(size_m / 2 - speaker_m)[:, [1, 0]].T)
        elevation = torch.atan2(rise_m, distance_m)
        direction = [elevation.cos() * bearing.cos(), elevation.cos() * bearing.sin(), elevation.sin()]
        places_m = speaker_m[:, None] + distance_m[..., None] * torch.stack(direction, -1)
        is_inside = ((places_m >= _WEARABLE_MARGIN_M) & (places_m <= size_m[:, None] - _WEARABLE_MARGIN_M)).all(-1)
        is_inside[:, -1] = True
        return places_m[torch.arange(len(places_m), device=places_m.device), is_inside.byte().argmax(-1)]

    def _spread_distances_m(self, draws: Draws, size_m: torch.Tensor) -> torch.Tensor:
        """Candidates (batch, candidates) whose logarithms are about uniform over all rooms together."""
        reach_m = _SPREAD_REACH * size_m[:, :1]
        most_m = reach_m.clamp(*self.distance_m)
        least_m = (most_m / 2).where(draws.chance("is far", _SPREAD_FAR_SHARE), _LEAST_SPREAD_DISTANCE_M)
        least_m = least_m.clamp(*self.distance_m)
        return least_m * (most_m / least_m) ** draws.uniform("spread distance", _CANDIDATES)


def _beside_m(rooms: Draws, size_m: torch.Tensor, speaker_m: torch.Tensor, offset_m: torch.Tensor) -> torch.Tensor:
    """A place `offset_m` (batch, 1) from the loudspeaker and no lower, unless a wall or the ceiling mirrors it."""
    step_m = offset_m * rooms.direction("loose direction")
    step_m[:, 2] = step_m[:, 2].abs()
    is_inside = (speaker_m + step_m >= CLEARANCE_M) & (speaker_m + step_m <= size_m - CLEARANCE_M)
    return speaker_m + step_m.where(is_inside, -step_m)


def _obstructed(
    direct: torch.Tensor, draws: Draws, layout: Layout, distance_m: torch.Tensor, sample_rate_hz: int
) -> torch.Tensor:
    """The direct sound at the far microphones, once it has bent round what is close by or in the line of sight."""
    touching_db = _TOUCHING_DB * (distance_m < _TOUCHING_M) * (not layout.is_voice)
    direct = convolve(direct, nearby_echoes(draws, "direct", _DIRECT_ECHOES_DB, sample_rate_hz, layout, touching_db))
    blocked_db = draws.chance("blocked", _BLOCKED_SHARE) * draws.uniform("blocked loss", 1, *_BLOCKED_DB)
    gain = 10 ** (blocked_db.float() / -20)
    return direct * (gain[..., None] if layout.far.array else gain)


def _mostly(usual: torch.Tensor, draws: Draws, purpose: str, span: Range, any_share: float) -> torch.Tensor:
    """`usual` (batch, count), except that a share of them, and any outside `span`, are drawn log-uniformly in it."""
    count = usual.shape[-1]
    is_usual = (draws.uniform(f"is usual {purpose}", count) >= any_share) & (usual >= span[0]) & (usual <= span[1])
    return usual.where(is_usual, draws.log_uniform(f"any {purpose}", count, *span))


def draw_speaker_m(rooms: Draws, size_m: torch.Tensor) -> torch.Tensor:
    """Where the loudspeaker stands in rooms of these sizes, shape (batch, 3)."""
    place_m = _SPEAKER_MARGIN_M + rooms.uniform("speaker", 2) * (size_m[:, :2] - 2 * _SPEAKER_MARGIN_M)
    # Each of two walls gets half of the share, so a few loudspeakers stand in a corner.
    is_at_wall = rooms.uniform("is at wall", 2) < _AT_WALL_SHARE / 2
    place_m = rooms.log_uniform("wall gap", 2, *_WALL_GAP_M).where(is_at_wall, place_m)
    height_m = rooms.uniform("any height", 1, *_ANY_HEIGHT_M).where(
        rooms.chance("is at any height", _ANY_HEIGHT_SHARE),
        rooms.uniform("speaker height", 2, *_SPEAKER_HEIGHT_M).mean(-1, keepdim=True),
    )
    return torch.cat([place_m, height_m], -1)
