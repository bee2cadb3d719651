import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import hilbert

from relrir_torch.generate.rooms.everyday_devices import draw_loudspeaker, draw_worn_microphone, plain_device
from relrir_torch.generate.rooms.everyday_furnishing import draw_furnishing
from relrir_torch.randomness import Draws
from relrir_torch.simulate import Trajectory
from relrir_torch.simulate.irregular import irregular_rirs
from relrir_torch.simulate.moving_irregular import carried_microphone
from tests.scenes import RATE, noise

DRAWS, SPEAKER_M = Draws(4, torch.tensor([0])), torch.tensor([[1.0, 2.0, 1.5]]).double()
ROOM = draw_furnishing(DRAWS, torch.tensor([[8.0, 4.0, 3.0]]).double(), SPEAKER_M, [125 * 2**k for k in range(7)])
SAMPLING = {"n_taps": 8000, "sample_rate_hz": RATE}
AWAY = Trajectory.start([2, 2, 1.5]).walk_to([7, 2, 1.5], 1.0)


def test_standing_still_gives_the_static_room_with_both_beams():
    course = Trajectory.start([3.0, 1.2, 1.1], heading_rad=2.0)
    source = draw_loudspeaker(DRAWS, DRAWS, SPEAKER_M, course.mic_m, ROOM.frequency_hz)
    mic = replace(draw_worn_microphone(DRAWS, course.mic_m, ROOM.frequency_hz), axis=course.facing)
    pulse = torch.zeros(9000)
    pulse[1000] = 1
    heard = carried_microphone(pulse, ROOM, source, mic, course, DRAWS, **SAMPLING)[1000:]
    static = torch.add(*irregular_rirs(ROOM, source, mic, DRAWS, "far", lead_taps=0, **SAMPLING))[0]
    assert (heard - static)[:125].norm() < 0.2 * static[:125].norm()
    for span in (slice(125, 2000), slice(2000, 6000)):  # Only the noise is drawn anew. Its bass would vary most.
        assert 20 * (heard[span].diff().norm() / static[span].diff().norm()).log10() == pytest.approx(0, abs=1)


def test_walking_away_lowers_the_pitch():
    dead = replace(ROOM, reflection=0 * ROOM.reflection + 1e-4, object_areas_m2=0 * ROOM.object_areas_m2)
    dead = replace(dead, diffuse_gain_db=dead.diffuse_gain_db - 100)
    tone, device = (
        (2 * math.pi * 2000 / RATE * torch.arange(5 * RATE).double()).sin().float(),
        plain_device(SPEAKER_M, 7),
    )
    analytic = hilbert(carried_microphone(tone, dead, device, device, AWAY, DRAWS, **SAMPLING))[2 * RATE : 4 * RATE]
    frequency_hz = np.diff(np.unwrap(np.angle(analytic))[::640]) * RATE / (2 * np.pi * 640)
    np.testing.assert_allclose(frequency_hz, 2000 * (1 - 1 / 343), atol=0.2)
    assert abs(analytic[RATE]) == pytest.approx(1 / (4 * np.pi * (AWAY.mic_at([3.0])[0, 0].item() - 1)), rel=0.02)


def test_moving_keeps_the_reverberations_power():
    device, sound = plain_device(SPEAKER_M, 7), noise(4.5)
    moving = carried_microphone(sound, ROOM, device, device, AWAY, DRAWS, **SAMPLING)
    still = carried_microphone(
        sound, ROOM, device, device, Trajectory.start(AWAY.mic_at([4.0])[0].tolist()), DRAWS, **SAMPLING
    )
    assert 20 * (moving[-RATE:].norm() / still[-RATE:].norm()).log10() == pytest.approx(0, abs=1)
