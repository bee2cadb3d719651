import numpy as np
import pytest
import torch

from relrir_torch.applications import Tracker
from relrir_torch.dsp import resample
from relrir_torch.errors import InputError
from tests.applications.tracking.walk.scenes import WALK, recorded_walk, unsynchronised
from tests.scenes import RATE, hear, noise


def held_samples(tracker):
    walk = tracker._tracker
    buffers = [*walk._streams]
    if listener := walk._listener:
        buffers += [listener._near, listener._far, listener.filter._near, listener.filter._far]
    return sum(each.numel() for each in walk._unmatched) + sum(len(buffer._samples) for buffer in buffers)


def test_the_live_tracker_finds_the_sound_and_the_scale_in_chunks_of_any_size():
    silence = 1e-4 * noise(3)
    near, far = (torch.cat([silence.roll(shift), each]) for shift, each in zip((0, 777), recorded_walk(), strict=True))
    near[: len(silence)] = 0
    far = resample(far, RATE, 3 * RATE)
    whole = Tracker(RATE, clock="unknown", far_rate_hz=3 * RATE).push(near, far)
    tracker, fixes, most_held = Tracker(RATE, clock="unknown", far_rate_hz=3 * RATE), [], 0
    for start in range(0, len(far) // 3, 1234):
        fixes += tracker.push(near[start : start + 1234].numpy(), far[3 * start : 3 * (start + 1234)].numpy())
        most_held = max(most_held, held_samples(tracker) * bool(fixes))
    np.testing.assert_allclose(fixes, whole, rtol=1e-3)
    time_s, distance_m, low_m, high_m = np.array(fixes).T
    true_m = WALK.distance_m(time_s - 3).numpy()
    assert ((low_m < true_m) & (true_m < high_m))[time_s > 3].mean() > 0.85
    assert (
        distance_m[-1] == pytest.approx(true_m[-1], rel=0.1) and high_m[-1] / low_m[-1] < 1.3**2 < high_m[0] / low_m[0]
    )
    assert most_held < 16 * RATE  # a rest, and the lag, of both streams


def test_streams_that_share_no_sound_give_no_fix_and_do_not_pile_up():
    tracker = Tracker(RATE, clock="unknown")
    assert tracker.push(noise(4), noise(4, 1)) == tracker.push(*torch.zeros(2, 100 * RATE)) == []
    assert held_samples(tracker) < 2 * 40 * RATE


def test_a_stream_that_skips_half_a_second_starts_a_new_walk():
    near, far = unsynchronised(*hear(noise(20), 2.0))
    fixes = Tracker(RATE, clock="unknown").push(near, torch.cat([far[: 6 * RATE], far[13 * RATE // 2 :]]))
    time_s, distance_m, low_m, high_m = np.array(fixes).T
    assert (np.diff(time_s) > 0).all() and ((low_m < 2) & (high_m > 2)).mean() > 0.85
    assert distance_m[-1] == pytest.approx(distance_m[25], rel=0.1) and distance_m[-1] != distance_m[0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"clock": "two-way"}, "the clock must be"),
        ({"clock": "unknown", "start_m": 2}, "start_clock"),
        ({"room_volume_m3": 50}, "need clock='unknown'"),
    ],
)
def test_wrong_settings_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        Tracker(RATE, **settings)
