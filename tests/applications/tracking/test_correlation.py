import pytest
import torch

from relrir_torch.applications.tracking.delay import DelayTracker
from relrir_torch.applications.tracking.grid import SPEEDS_M_S
from relrir_torch.dsp import sample_at
from tests.scenes import RATE, noise


@pytest.mark.parametrize("speed_m_s", [-1.2, 0.0, 0.7])
def test_the_highest_score_is_at_the_true_distance_and_speed(speed_m_s):
    near, tracker = noise(1), DelayTracker(RATE)
    samples = torch.arange(RATE, dtype=torch.float64)
    delay_samples = (3 + speed_m_s * samples / RATE) / 343 * RATE
    time_s, scores = list(tracker.blocks(near, sample_at(near[None], (samples - delay_samples)[None])[0]))[3]
    speed, cell = torch.unravel_index(scores.argmax(), scores.shape)
    assert SPEEDS_M_S[speed].item() == pytest.approx(speed_m_s, abs=0.11)
    assert tracker.metres(cell).item() == pytest.approx(3 + speed_m_s * time_s, abs=0.011)


def test_unrelated_sounds_score_with_a_standard_deviation_of_one():
    _, scores = list(DelayTracker(RATE).blocks(noise(1), noise(1, 1)))[3]
    assert scores.std().item() == pytest.approx(1, abs=0.1)
