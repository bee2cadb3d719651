import numpy as np
import pytest

from relrir_torch.applications import Tracker
from relrir_torch.dsp import resample
from tests.applications.tracking.shared_walk import WALK
from tests.scenes import RATE, SPACING_M, noise


@pytest.mark.parametrize("rate_hz", [RATE, 44_100])
def test_chunk_sizes_change_nothing_and_memory_stays_put(heard, rate_hz):
    near, far = (resample(each[5 * RATE : 9 * RATE], RATE, rate_hz) for each in heard)
    whole, tracker, fixes = Tracker(rate_hz).push(near, far), Tracker(rate_hz), []
    cuts = sorted([0, 1, 1, *np.random.default_rng(0).integers(0, len(near), 40)])
    for x, y in zip(near.tensor_split(cuts), far.tensor_split(cuts), strict=True):
        fixes += tracker.push(x.numpy(), y.numpy())
        assert len(tracker._tracker._near._samples) + len(tracker._tracker._far._samples) < rate_hz
    assert len(whole) > 20 and fixes == whole


def test_it_coasts_through_a_pause_and_ignores_a_bang(heard):
    near, far = (each.clone() for each in heard)
    near[8 * RATE : 9 * RATE], far[8 * RATE : 9 * RATE] = 0, 1e-4 * noise(1)
    far[3 * RATE : 3 * RATE + 4000] = near[3 * RATE - 20 : 3 * RATE + 3980]  # a perfect echo of a wrong distance
    time_s, distance_m, low_m, high_m = np.array(Tracker(RATE, near_offset_m=SPACING_M).push(near, far)).T
    truth_m, pause = WALK.distance_m(time_s).numpy(), (time_s > 8.15) & (time_s < 8.9)
    assert (np.diff((high_m - low_m)[pause]) > 0).all() and ((low_m < truth_m) & (truth_m < high_m))[pause].all()
    assert np.abs(distance_m - truth_m)[(time_s > 2.5) & (time_s < 4) | (time_s > 10)].max() < 0.1
