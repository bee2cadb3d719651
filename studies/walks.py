"""Random rooms with a wearer who walks, stands and turns."""

import functools
from dataclasses import dataclass
from typing import Any

import torch

from relrir_torch.dsp import convolve
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.generate.rooms.base import RIR_LEAD_TAPS, draw_position_m, played_rir
from relrir_torch.generate.rooms.random import MARGIN_M, NEAR_OFFSET_M, RandomRooms
from relrir_torch.generate.walks import Gait
from relrir_torch.randomness import Draws
from relrir_torch.simulate.geometry import Values
from relrir_torch.simulate.motion import Trajectory, moving_microphone

_OMNI = 0.8  # The body makes the wearable slightly directional: sound from behind is 4 dB weaker. See `Directivity`.
_RESPONSE_MARGIN_S = 0.2  # The near response lasts this much longer than the T60, since its tail starts late.


@dataclass(frozen=True)
class Walk:
    """A room from `RandomRooms`' ranges, its loudspeaker, and a wearer's course."""

    room_m: torch.Tensor
    t60_s: float
    speaker_m: torch.Tensor
    trajectory: Trajectory
    seed: int

    def distance_m(self, time_s: Values) -> torch.Tensor:
        """From the loudspeaker to the wearable at those times."""
        return (self.trajectory.mic_at(time_s) - self.speaker_m).norm(dim=-1)

    def hear(self, sound: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """`sound` (time,) at 16 kHz as the near microphone and the slightly directional wearable hear it."""
        x, y, z = self.speaker_m.tolist()
        room: dict[str, Any] = {"t60_s": self.t60_s, "sample_rate_hz": SAMPLE_RATE_HZ, "seed": self.seed}
        hear = functools.partial(moving_microphone, room_m=self.room_m, source_m=self.speaker_m, **room)
        # The near microphone stands still, so one response serves for the whole sound.
        pulse = played_rir(sound.new_zeros(round((self.t60_s + _RESPONSE_MARGIN_S) * SAMPLE_RATE_HZ)))
        near_rir = hear(sound=pulse, trajectory=Trajectory.start([x, y, z + NEAR_OFFSET_M]))
        near = convolve(torch.nn.functional.pad(sound, (0, RIR_LEAD_TAPS)), near_rir)[RIR_LEAD_TAPS:]
        return near, hear(sound=sound, trajectory=self.trajectory, omni=_OMNI)


def random_walk(
    seed: int,
    duration_s: float,
    still_s: float = 0.0,
    pause_s: tuple[float, float] = (0.1, 2.0),
    top_speed_m_s: float = 1.0,
) -> Walk:
    """Draw a room, and a wearer who stands still and then walks from goal to goal.

    Args:
        seed: Fixes the room and the walk.
        duration_s: Legs are added until the walk lasts this long.
        still_s: How long the wearer stands before the first leg.
        pause_s: The range of the pause after each leg.
        top_speed_m_s: The highest speed of a leg.
    """
    draws = Draws(seed, torch.zeros(1, dtype=torch.int64))
    (room_m,), (t60_s,) = RandomRooms().draw_room(draws, [f"walk's room {k}" for k in range(4)])
    speaker_m = draw_position_m(draws, "walk's speaker", room_m[None], MARGIN_M)[0]
    gait = Gait(still_s=still_s, pause_s=pause_s, top_speed_m_s=top_speed_m_s, posture_m=0, reach_m=torch.inf)
    course = gait.course(draws, room_m, speaker_m, duration_s)
    return Walk(room_m, float(t60_s), speaker_m, course, seed)
