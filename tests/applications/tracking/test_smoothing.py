import numpy as np

from relrir_torch.applications.tracking import smoothing
from relrir_torch.applications.tracking.delay import DelayTracker, FilteredBlock
from tests.applications.tracking.shared_walk import WALK
from tests.scenes import RATE, SPACING_M


def smoothed(near, far):
    tracker = DelayTracker(RATE, near_offset_m=SPACING_M)
    blocks = (FilteredBlock(time_s, scores, tracker.update(scores)) for time_s, scores in tracker.blocks(near, far))
    return np.array([tracker.fix(each.time_s, each.belief) for each in smoothing.smoothed(tracker.motion, blocks)])


def test_later_sound_narrows_the_interval_at_the_end_of_a_pause(heard):
    near, far = (each.clone() for each in heard)
    near[8 * RATE : 9 * RATE] = 0
    causal = np.array(DelayTracker(RATE, near_offset_m=SPACING_M).push(near, far))
    last_silent = np.flatnonzero(causal[:, 0] < 8.9)[-1]
    time_s, _, low_m, high_m = smoothed(near, far)[last_silent]
    assert low_m < float(WALK.distance_m([time_s])) < high_m
    assert high_m - low_m < np.ptp(causal[last_silent, 2:]) / 2


def test_several_passes_give_what_one_pass_does(heard, monkeypatch):
    in_one_pass = smoothed(*heard)
    monkeypatch.setattr(smoothing, "_BLOCKS_PER_PASS", 7)
    np.testing.assert_allclose(smoothed(*heard), in_one_pass, atol=1e-4)
