import csv

import numpy as np
import pytest
import soundfile
import torch

from relrir_torch.applications import Tracker, start_clock, track_distance
from relrir_torch.dsp import convolve
from relrir_torch.errors import InputError
from relrir_torch.ranging import Recording, estimate_distance
from relrir_torch.simulate import Recorder
from tests.applications.tracking.shared_walk import WALK
from tests.scenes import RATE, SPACING_M, noise


def recordings(*signals):
    return [Recording.from_samples(signal, RATE, name) for signal, name in zip(signals, ("near", "far"), strict=True)]


def misses_m(fixes):
    time_s, distance_m, _, _ = np.array(fixes).T
    return np.abs(distance_m - WALK.distance_m(time_s).numpy())[time_s > 5]


@pytest.mark.parametrize("smooth", [False, True])
def test_a_walk_is_followed_with_a_shared_clock(heard, smooth):
    fixes = track_distance(*recordings(*heard), clock="shared", near_offset_m=SPACING_M, smooth=smooth).fixes
    assert np.ptp(np.array(fixes)[:, 1]) > 1 and len(fixes) >= 5 * 12
    assert np.quantile(misses_m(fixes), 0.9) < 0.05


def test_an_unknown_clock_is_set_by_the_start_distance(heard, relrir, tmp_path):
    far, start_m = Recorder(2.3, -70, 10, None).capture(heard[1], RATE), float(WALK.distance_m([0.0]))
    for name, signal in (("near", heard[0]), ("far", far)):
        soundfile.write(tmp_path / f"{name}.wav", signal, RATE, "FLOAT")
    command = "track", tmp_path / "near.wav", tmp_path / "far.wav", "--clock", "unknown", "--near-offset-m", SPACING_M
    assert relrir(*command, "--start-m", start_m, "--out", tmp_path / "t.csv", "--plot", tmp_path / "t.png")[0] == 0
    header, *rows = csv.reader((tmp_path / "t.csv").read_text().splitlines())
    assert header == ["time_s", "distance_m", "low_m", "high_m"] and np.median(misses_m(np.array(rows, float))) < 0.02
    clock = start_clock(*recordings(heard[0][: 6 * RATE], far[: 9 * RATE]), start_m, SPACING_M)
    assert np.median(misses_m(Tracker(RATE, clock=clock, near_offset_m=SPACING_M).push(heard[0], far))) < 0.02


def test_bad_pairs_are_refused(heard):
    near, far = heard
    for pair, cause in [
        ((far, near), "swapped"),
        ((near, noise(12)), "unrelated"),
        ((near, far.roll(RATE)), "impossible delay"),
    ]:
        with pytest.raises(InputError, match=cause):
            track_distance(*recordings(*pair), clock="shared")
    with pytest.raises(InputError, match="NaN"):
        Tracker(RATE).push(near, far * torch.nan)


def test_a_drifting_clock_is_not_taken_for_a_shared_one(heard):
    with pytest.raises(InputError, match=r"drift apart by (79|80|81) ppm"):
        track_distance(*recordings(heard[0], Recorder(0, 80, snr_db=None).capture(heard[1], RATE)), clock="shared")


def test_a_wearer_who_does_not_stand_still_at_first_is_refused(heard):
    near, far = (each[4 * RATE :] for each in heard)
    with pytest.raises(InputError, match="must stand still"):
        track_distance(*recordings(near, far), clock="unknown", start_m=float(WALK.distance_m([4.0])))


def test_crosstalk_and_a_step_at_rest_are_named(heard):
    near, far = heard
    for spoiled, cause in [(far + 0.03 * near, "crosstalk"), (torch.cat([far[:40_000], far[40_020:]]), "lost samples")]:
        with pytest.raises(InputError, match=cause):
            track_distance(*recordings(near, spoiled), clock="shared")


def test_at_rest_a_faint_direct_sound_is_found_as_estimate_finds_it():
    sound = noise(5)
    response = 0.05 * noise(0.3, 1) * torch.exp(-torch.arange(4800) / 1500) * (torch.arange(4800) > 940)
    response[[900, 930]] = torch.tensor([0.16, 1.0])
    pair = recordings(sound, convolve(sound, response))
    expected_m = 900 / RATE * 343
    assert estimate_distance(*pair, clock="shared", latency_ms=0).distance_m == pytest.approx(expected_m, abs=0.005)
    fixes = track_distance(*pair, clock="shared", latency_ms=0, max_distance_m=25).fixes
    assert [fix.distance_m for fix in fixes] == pytest.approx([expected_m] * len(fixes), abs=0.03)
    with pytest.raises(InputError, match="raise --max-distance-m"):
        track_distance(*pair, clock="shared", latency_ms=0)
