import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import chirp

from relrir_torch.applications import track_distance
from relrir_torch.applications.tracking.walk import recorded
from relrir_torch.dsp import convolve
from relrir_torch.errors import InputError
from relrir_torch.generate import WhiteNoise
from relrir_torch.generate.walks import EverydayWalk, Gait
from relrir_torch.ranging import estimate_distance
from relrir_torch.simulate import Recorder
from studies.everyday_walks import circling
from tests.applications.tracking.shared_walk import WALK as BARE_WALK
from tests.applications.tracking.walk.scenes import (
    DRIFT_PPM,
    OFFSET_S,
    RECIPE,
    WALK,
    recorded_walk,
    recordings,
    rests_at,
    unsynchronised,
)
from tests.scenes import RATE, SPEAKER_M, at_distance, hear, noise, responses, speech

SHORT = replace(RECIPE, signal=WhiteNoise(duration_s=10))


def track(near, far, **settings):
    return track_distance(*recordings(near, far), clock="unknown", **settings)


def beside_the_truth(fixes, walk=WALK):
    time_s, distance_m, low_m, high_m = np.array(fixes).T
    true_m = walk.distance_m(time_s).numpy()
    return np.abs(distance_m / true_m - 1), (low_m < true_m) & (true_m < high_m), np.sqrt(high_m / low_m)


def test_the_command_needs_no_start_and_its_interval_closes(relrir, tmp_path):
    for name, signal in zip(("near", "far"), recorded_walk(), strict=True):
        soundfile.write(tmp_path / f"{name}.wav", signal, RATE, "FLOAT")
    status, printed, _ = relrir("track", tmp_path / "near.wav", tmp_path / "far.wav", "--clock", "unknown", "--json")
    found = json.loads(printed)
    errors, holds, factors = beside_the_truth(
        np.transpose([found[key] for key in ("time_s", "distance_m", "low_m", "high_m")])
    )
    assert status == 0 and errors[-1] < 0.1 and holds.mean() > 0.85 and factors[5] > 2 and factors[-1] < 1.3
    assert found["drift_ppm"] == pytest.approx(DRIFT_PPM, abs=5) and found["offset_s"] == pytest.approx(
        OFFSET_S, abs=0.005
    )


@pytest.mark.parametrize("stretch_s", [60, 4])
def test_smoothing_gives_the_whole_track_the_final_scale(stretch_s, monkeypatch):
    monkeypatch.setattr(recorded, "_SMOOTHED_STRETCH_S", stretch_s)
    errors, holds, factors = beside_the_truth(track(*recorded_walk(), smooth=True).fixes)
    assert errors.mean() < 0.1 and holds.mean() > 0.85 and factors[:20].max() < 1.3


def test_rests_that_silence_joins_give_the_scale():
    distances_m = np.array([3.6, 0.7, 2.0, 1.1])
    found = track(*rests_at(*distances_m), smooth=True)
    time_s, distance_m, low_m, high_m = np.array(found.fixes).T
    at = np.searchsorted(time_s, 1.5 + 5.5 * np.arange(4))
    np.testing.assert_allclose(np.diff(distance_m[at]), np.diff(distances_m), atol=0.05)
    assert np.abs(distance_m[at] / distances_m - 1).mean() < 0.12 and not found.notes
    assert (low_m[at] < distances_m).all() and (distances_m < high_m[at]).all()


@pytest.mark.parametrize("volume_m3", [None, 73])
def test_a_wearer_who_never_moves_gets_what_estimate_gives(volume_m3):
    pair = unsynchronised(*hear(noise(6), 2.5))
    alone = estimate_distance(*recordings(*pair), clock="unknown", room_volume_m3=volume_m3)
    fixes = track(*pair, room_volume_m3=volume_m3).fixes
    for fix in (fixes[3], fixes[30]):
        assert fix[1:] == pytest.approx((alone.distance_m, *alone.interval_m), rel=0.05)


def test_speech_in_a_dry_room_still_shows_a_rest(corpus):
    rirs = responses(SPEAKER_M, torch.stack([at_distance(0.05), at_distance(0.5)]), t60_s=0.12)
    near, far = convolve(speech(corpus, 4), rirs)
    assert recorded.NO_REST_NOTE not in track(near, Recorder(0.5, 40).capture(far, RATE)).notes


def test_circling_the_loudspeaker_is_no_rest_and_narrows_nothing():
    walk = circling(EverydayWalk.draw(SHORT, 0))
    found = track(*unsynchronised(*walk.record()), smooth=True)
    _, holds, factors = beside_the_truth(found.fixes, walk)
    assert holds.all() and factors.min() > 2 and recorded.NO_REST_NOTE in found.notes


def test_the_intervals_hold_the_walk_although_samples_were_lost():
    near, far = recorded_walk()
    cut = round((OFFSET_S + 9) * RATE)
    found = track(near, torch.cat([far[:cut], far[cut + 160 :]]), smooth=True)
    assert beside_the_truth(found.fixes)[1].mean() > 0.85 and "jumps by -3." in found.notes[0]


@pytest.mark.parametrize("smooth", [False, True])
def test_noise_before_and_after_the_sound_gives_no_narrow_interval(smooth):
    clean = torch.nn.functional.pad(hear(noise(4), 2.5), (4 * RATE, 7 * RATE))
    noisy = (each + 0.03 * each.max() / 4 * noise(15.5, seed) for seed, each in enumerate(clean, 1))
    found = track(*unsynchronised(*noisy), smooth=smooth)
    _, _, low_m, high_m = np.array(found.fixes).T
    assert ((low_m < 2.5) & (high_m > 2.5)).mean() > 0.95 and "could not be followed" in found.notes[-1]


@pytest.mark.parametrize("drift_ppm", [-300, 450])
def test_a_large_drift_is_not_taken_for_movement(drift_ppm):
    near, far = hear(noise(6), 2.5)
    found = track(near, Recorder(0.5, drift_ppm).capture(far, RATE), smooth=True)
    assert found.drift_ppm == pytest.approx(drift_ppm, abs=5) and np.ptp(np.array(found.fixes)[3:-3, 1]) < 0.03


def test_a_repeated_sweep_is_believed_only_at_rest():
    sweep = torch.from_numpy(chirp(np.arange(RATE) / RATE, 100, 1, 7500)).float()
    near, far = unsynchronised(*BARE_WALK.hear(sweep.repeat(12)))
    found = track(near, far, smooth=True)
    assert beside_the_truth(found.fixes, BARE_WALK)[1].mean() > 0.85 and "sweep" in found.notes[-1]


def test_bad_pairs_and_options_are_refused():
    near, far = (each[: 9 * RATE] for each in recorded_walk())
    restless = unsynchronised(*EverydayWalk.draw(SHORT, 0, Gait(pause_s=(0.05, 0.1))).record())
    for pair, settings, cause in [
        ((far, near), {}, "swapped"),
        (restless[::-1], {}, "swapped"),
        ((near, noise(9)), {}, "unrelated"),
        ((near, far), {"room_volume_m3": -3}, "volume"),
        ((near, far), {"room_volume_m3": 50, "start_m": 2}, "no use for --room-volume-m3"),
        (rests_at(3.6, 0.7), {"max_distance_m": 3}, "raise --max-distance-m"),
        ((near, far), {"max_distance_m": 0}, "max_distance_m"),
    ]:
        with pytest.raises(InputError, match=cause):
            track(*pair, **settings)
