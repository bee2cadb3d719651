import numpy as np
import pytest
import torch

from relrir_torch.applications.tracking.walk import echoes
from tests.scenes import RATE, noise

SHIFTS_M = np.linspace(-0.9, 3, 79)


def log_likelihood(distance_m, extra_m):
    """Of every shift, for responses with one echo that much behind the direct sound."""
    responses = 0.01 * noise(0.1 * len(distance_m)).view(len(distance_m), -1)
    taps = torch.arange(responses.shape[1]) - 100
    responses += taps.sinc() + 0.3 * (taps - torch.tensor(extra_m / 343 * RATE)[:, None]).sinc()
    support = np.stack([echoes.resting_support(each, 100.0) for each in responses])
    everywhere = np.ones(len(distance_m))
    return echoes.log_likelihood(distance_m + SHIFTS_M[:, None], support, 2 * everywhere, everywhere > 0, 343)


@pytest.mark.parametrize(("speaker_m", "wearable_m"), [(1.0, 1.5), (1.7, 1.2)])
def test_the_floors_echo_gives_the_distance_without_the_heights(speaker_m, wearable_m):
    along_floor_m = np.linspace(1, 4, 9)
    direct_m, mirrored_m = (np.hypot(along_floor_m, speaker_m + side * wearable_m) for side in (-1, 1))
    found = log_likelihood(direct_m, mirrored_m - direct_m)
    assert SHIFTS_M[found.argmax()] == pytest.approx(0, abs=0.11) and found.max() > found[SHIFTS_M > 1].max() + 3


def test_an_echo_that_keeps_its_delay_is_not_taken_for_a_great_distance():
    found = log_likelihood(np.linspace(1, 4, 9), np.full(9, 0.8))
    assert found[-1] < np.median(found) + 1


def test_one_distance_says_nothing():
    assert np.ptp(log_likelihood(np.full(9, 2.0), np.full(9, 1.3))) < 1e-3
