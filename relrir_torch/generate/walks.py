"""A wearer who walks, turns and stands in an everyday room, and what the two devices record meanwhile."""

import math
from dataclasses import dataclass, replace

import torch

from relrir_torch.dsp import convolve
from relrir_torch.errors import require
from relrir_torch.generate.pairs import record
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.rooms.base import played_rir
from relrir_torch.generate.rooms.everyday import BODY_ECHOES_DB, OCTAVES_HZ, EverydayRooms, draw_speaker_m
from relrir_torch.generate.rooms.everyday_devices import draw_loudspeaker, draw_worn_microphone, nearby_echoes
from relrir_torch.generate.rooms.everyday_furnishing import draw_furnishing
from relrir_torch.randomness import Draws
from relrir_torch.simulate.geometry import Values
from relrir_torch.simulate.motion import Trajectory
from relrir_torch.simulate.moving_irregular import carried_microphone

MIC_OFFSET_M = 0.2  # The wearable is this far in front of the wearer's axis, so that turning on the spot moves it.
_HEIGHT_M = (0.9, 1.6)  # It is worn anywhere from the hip to the head.
_GOAL_CLEARANCE_M = 0.6  # Goals are this far from the walls and from the loudspeaker.
_PATH_CLEARANCE_M = 0.5  # A leg may not pass closer than this to the loudspeaker.
_PATH_POINTS = 50  # That is checked at this many points along the leg.
_MIN_LEG_M = 0.5  # The wearable moves at least this far in a leg, whichever way the wearer faces at its ends.
_MIN_SPEED_SHARE = 0.6  # Each leg's speed lies between this share of the top speed and all of it.
_MIN_STILL_S = 0.01  # The wearer first stands for at least this long, because a movement must take time.
# Many goals are rejected, so far more are drawn than a walk can use: this many, and more for each second.
_SPARE_GOALS = 1000
_GOALS_PER_S = 20


@dataclass(frozen=True, kw_only=True)
class Gait:
    """How a wearer goes from one random goal to the next, in straight legs.

    Attributes:
        still_s: How long they stand before the first leg.
        pause_s: The range of the pause after each leg.
        top_speed_m_s: The highest speed of a leg.
        posture_m: The standard deviation of the wearable's height from goal to goal.
        reach_m: No goal is farther than this from the loudspeaker.
    """

    still_s: float = 0.0
    pause_s: tuple[float, float] = (0.5, 4.0)
    top_speed_m_s: float = 1.0
    posture_m: float = 0.015
    reach_m: float = 7.0

    def course(self, draws: Draws, room_m: torch.Tensor, speaker_m: torch.Tensor, duration_s: float) -> Trajectory:
        """Legs are added until they last that long, if the room has space for any. Both positions have shape (3,)."""
        n_goals = _SPARE_GOALS + _GOALS_PER_S * math.ceil(duration_s)
        goals_m = _GOAL_CLEARANCE_M + draws.uniform("goals", 3 * n_goals).view(-1, 3) * (room_m - 2 * _GOAL_CLEARANCE_M)
        goals_m[:, 2] = draws.uniform("wearer's height", 1, *_HEIGHT_M)[0]
        goals_m[:, 2] += self.posture_m * draws.normal("posture", n_goals)[0]
        away_m = (goals_m - speaker_m).norm(dim=-1)
        goals_m = goals_m[(away_m > _GOAL_CLEARANCE_M) & (away_m < self.reach_m)]
        require(len(goals_m), "the room has no space for a wearer")
        speeds = draws.uniform("speeds", n_goals, _MIN_SPEED_SHARE * self.top_speed_m_s, self.top_speed_m_s)[0].tolist()
        pauses_s = draws.uniform("pauses", n_goals, *self.pause_s)[0].tolist()

        course = Trajectory.start(goals_m[0].tolist(), mic_offset_m=MIC_OFFSET_M).stand(max(self.still_s, _MIN_STILL_S))
        for goal_m, speed_m_s, pause_s in zip(goals_m[1:], speeds, pauses_s, strict=False):
            if course.duration_s >= duration_s:
                break
            line_m = course.body_m[-1].lerp(goal_m, torch.linspace(0, 1, _PATH_POINTS, dtype=torch.float64)[:, None])
            is_long = (line_m[-1] - line_m[0]).norm() >= _MIN_LEG_M + 2 * MIC_OFFSET_M
            if is_long and (line_m - speaker_m).norm(dim=-1).min() > _PATH_CLEARANCE_M:
                course = course.walk_to(goal_m.tolist(), speed_m_s).stand(pause_s)
        return course


@dataclass(frozen=True)
class EverydayWalk:
    """A walk through the room of one row of a recipe, whose signal, noise and devices it takes too.

    The loudspeaker stays as it stands. It faces the wearer's first place, or anywhere.
    """

    recipe: Recipe
    row: int
    trajectory: Trajectory

    @classmethod
    def draw(cls, recipe: Recipe, row: int, gait: Gait | None = None) -> "EverydayWalk":
        """A random walk that lasts as long as the recipe's signal."""
        _, size_m, speaker_m = _room_of(recipe, row)
        duration_s = recipe.signal.n_samples / recipe.signal.simulation_rate_hz
        draws = Draws(recipe.seed, torch.tensor([row]))
        return cls(recipe, row, (gait or Gait()).course(draws, size_m[0], speaker_m[0], duration_s))

    @property
    def speaker_m(self) -> torch.Tensor:
        """Shape (3,)."""
        return _room_of(self.recipe, self.row)[2][0]

    @property
    def room_m(self) -> torch.Tensor:
        """Shape (3,)."""
        return _room_of(self.recipe, self.row)[1][0]

    @property
    def room_volume_m3(self) -> float:
        return float(self.room_m.prod())

    def distance_m(self, time_s: Values) -> torch.Tensor:
        """From the loudspeaker to the wearable, at those times of the near recording."""
        return (self.trajectory.mic_at(time_s) - self.speaker_m).norm(dim=-1)

    def record(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The near and the far recording, each of shape (time,), at the signal's simulation rate."""
        recipe, draws = self.recipe, Draws(self.recipe.seed, torch.tensor([self.row]))
        rate_hz, (rooms, size_m, speaker_m) = recipe.signal.simulation_rate_hz, _room_of(recipe, self.row)
        room = draw_furnishing(rooms, size_m, speaker_m, [hz for hz in OCTAVES_HZ if hz <= rate_hz / 2])
        loudspeaker = draw_loudspeaker(rooms, draws, speaker_m, self.trajectory.mic_m[:1], room.frequency_hz)
        mic = draw_worn_microphone(draws, self.trajectory.mic_m[:1], room.frequency_hz)
        # The row's own scene gives the near microphone and any other source. Its far response keeps only the body.
        scenes = recipe.scenes(draws)
        body = convolve(played_rir(scenes.far_rir), nearby_echoes(draws, "body", BODY_ECHOES_DB, rate_hz))

        def through_the_room(sound: torch.Tensor) -> torch.Tensor:
            sampling = {"n_taps": body.shape[-1], "sample_rate_hz": rate_hz}
            return carried_microphone(sound[0], room, loudspeaker, mic, self.trajectory, draws, **sampling)[None]

        pair = record(recipe, draws.rows, replace(scenes, far_rir=body), through_the_room).pair
        return pair.near[0], pair.far[0]


def _room_of(recipe: Recipe, row: int) -> tuple[Draws, torch.Tensor, torch.Tensor]:
    """The room's draws, its size and its loudspeaker's position."""
    room = recipe.room
    require(
        isinstance(room, EverydayRooms)
        and not (room.bare_share or room.dry_hall_share or recipe.array or recipe.source),
        "a walk needs room=everyday without bare rooms or dry halls, one far microphone, and a loudspeaker that plays",
    )
    assert isinstance(room, EverydayRooms)
    rooms = room.room_draws(Draws(recipe.seed, torch.tensor([row])))
    size_m = room.size_m(rooms)
    return rooms, size_m, draw_speaker_m(rooms, size_m)
