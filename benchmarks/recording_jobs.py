"""The commands that read sound files, as jobs. Each takes a `Studio` and how many times the small input to make."""

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from scipy import signal, stats
from scipy.spatial.distance import pdist

from benchmarks.scaling import Job
from benchmarks.takes import FILE_RATE_HZ, SPACING_M, Studio
from relrir_torch.applications import analyse_scene, locate_from_recordings, rank_microphones, track_distance
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.ranging import Estimate, calibrate, estimate_distance
from studies.walks import random_walk

BASELINE = "decode each file, resample it to 16 kHz and cross-correlate each pair once, with soundfile and SciPy"
# The inputs.
_SOUND_S = 10  # Where the sound's length grows, the small input is this long.
_WALK_S = 20  # A walk needs this long to give its own scale.
_SHORT_SOUND_S = 4  # Where the number of files or turns grows, each is this long.
_DISTANCES_M = (0.6, 4.5)  # Wearables are placed within this range, which fits in the studio's room.
_MOVE_M = (1.5, 2.5)  # In the job `scene`, the wearable moves from the first distance to the second.
_MOVED_AT_SHARE = 0.75  # It moves this late in the sound, since a change is found only after some seconds of rest.

# What counts as a right answer.
_TIMED_TO_M = 0.05  # A distance from timing must be this close, which is about two taps at 16 kHz.
_LEAST_RANK_CORRELATION = 0.8  # A ranking must agree with the true order by this much, in Spearman's correlation.
_LOCKING_S = 2.0  # Far away in a live room, the tracker needs this long to tell the direct sound from an echo.
_TRACKED_SHARE = 0.9  # After that, this share of its distances must be right.
_CHANGE_WITHIN_S = 1.0  # A change must be reported this close to its true time.


def _correlate(*pairs: Sequence[Path]) -> Callable[[Any], object]:
    """The `BASELINE` for these pairs of files."""

    def read(file: Path) -> np.ndarray:
        return signal.resample_poly(soundfile.read(file, dtype="float32")[0], SAMPLE_RATE_HZ, FILE_RATE_HZ)

    def baseline(_answer: Any) -> object:
        sounds = {file: read(file) for file in set(itertools.chain(*pairs))}
        return [signal.correlate(sounds[far], sounds[near], method="fft").argmax() for near, far in pairs]

    return baseline


def _timed(error_m: float) -> dict[str, Any]:
    return {"error_m": float(error_m), "right": bool(error_m < _TIMED_TO_M)}


def estimate_shared(studio: Studio, times: int) -> Job:
    """`relrir estimate --clock shared`."""
    distance_m = studio.generator.uniform(*_DISTANCES_M)
    near, far = studio.record_one_way(_SOUND_S * times, [distance_m], shared_clock=True)
    return Job(
        f"two files of {_SOUND_S * times} s",
        lambda: estimate_distance(near, far, clock="shared", near_offset_m=SPACING_M),
        _correlate((near, far)),
        lambda answer: _timed(abs(answer.distance_m - distance_m)),
    )


def estimate_two_way(studio: Studio, times: int) -> Job:
    """`relrir estimate --clock two-way`."""
    (near, far), places_m = studio.record_turns(2, _SOUND_S * times / 2)
    return Job(
        f"two files with turns of {_SOUND_S * times / 2:g} s",
        lambda: estimate_distance(near, far, clock="two-way", near_offset_m=SPACING_M, far_offset_m=SPACING_M),
        _correlate((near, far)),
        lambda answer: _timed(abs(answer.distance_m - math.dist(*places_m))),
    )


def estimate_unknown(studio: Studio, times: int) -> Job:
    """`relrir estimate --clock unknown`. The general model is right if its interval holds the truth."""
    distance_m = studio.generator.uniform(*_DISTANCES_M)
    near, far = studio.record_one_way(_SOUND_S * times, [distance_m])

    def judge(answer: Estimate) -> dict[str, Any]:
        low_m, high_m = answer.interval_m
        return {"error_m": abs(answer.distance_m - distance_m), "right": low_m < distance_m < high_m}

    return Job(
        f"two files of {_SOUND_S * times} s",
        lambda: estimate_distance(near, far, clock="unknown"),
        _correlate((near, far)),
        judge,
    )


def calibrate_room(studio: Studio, times: int) -> Job:
    """`relrir calibrate`. It is right if it cross-validates to under half of a constant's error."""
    distances_m = np.geomspace(*_DISTANCES_M, 4 * times).tolist()
    pairs = [studio.record_one_way(_SHORT_SOUND_S, [distance_m]) for distance_m in distances_m]
    manifest = studio.folder / "manifest.csv"
    lines = [f"{near.name},{far.name},{length_m:.3f}" for (near, far), length_m in zip(pairs, distances_m, strict=True)]
    manifest.write_text("\n".join(["near,far,distance_m", *lines]))
    return Job(
        f"{len(pairs)} pairs of files of {_SHORT_SOUND_S} s",
        lambda: calibrate(manifest, studio.folder / "model", overwrite=True),
        _correlate(*pairs),
        lambda answer: {"error_pct": answer.error_pct, "right": answer.error_pct < answer.constant_error_pct / 2},
    )


def track(studio: Studio, times: int) -> Job:
    """`relrir track --clock shared`. The error is the 90th percentile over the rows, once it has locked on."""
    walk = random_walk(studio.new_seed(), _SOUND_S * times, still_s=1)
    heard = walk.hear(studio.noise(_SOUND_S * times))
    near, far = (studio.record(each, True, float(heard[1].std())) for each in heard)

    def judge(answer: Any) -> dict[str, Any]:
        time_s, distance_m, _, _ = np.array(answer.fixes).T
        errors_m = np.abs(distance_m - walk.distance_m(torch.tensor(time_s)).numpy())
        return _timed(np.quantile(errors_m[time_s > _LOCKING_S], _TRACKED_SHARE))

    return Job(
        f"a walk of {_SOUND_S * times} s",
        lambda: track_distance(near, far, clock="shared", near_offset_m=SPACING_M),
        _correlate((near, far)),
        judge,
    )


def track_walk(studio: Studio, times: int) -> Job:
    """`relrir track --clock unknown` with nothing given. The last interval must hold the truth, and be narrow."""
    walk = random_walk(studio.new_seed(), _WALK_S * times, pause_s=(1, 3))
    heard = walk.hear(studio.noise(_WALK_S * times))
    near, far = studio.record(heard[0], True, float(heard[1].std())), studio.record(heard[1])

    def judge(answer: Any) -> dict[str, Any]:
        time_s, distance_m, low_m, high_m = answer.fixes[-1]
        true_m = float(walk.distance_m([time_s]))
        return {"error_pct": 100 * abs(distance_m / true_m - 1), "right": low_m < true_m < high_m < 2 * low_m}

    return Job(
        f"a walk of {_WALK_S * times} s",
        lambda: track_distance(near, far, clock="unknown"),
        _correlate((near, far)),
        judge,
    )


def rank(studio: Studio, times: int) -> Job:
    """`relrir rank`. Many microphones are too close in distance to be ordered exactly."""
    distances_m = studio.generator.permutation(np.geomspace(*_DISTANCES_M, 3 * times)).tolist()
    near, *fars = studio.record_one_way(_SHORT_SOUND_S, distances_m)

    def judge(answer: Any) -> dict[str, Any]:
        correlation = float(stats.spearmanr([answer.ranking.index(str(far)) for far in fars], distances_m).statistic)
        return {"rank_correlation": correlation, "right": correlation > _LEAST_RANK_CORRELATION}

    return Job(
        f"{len(fars)} microphones, files of {_SHORT_SOUND_S} s",
        lambda: rank_microphones(near, fars),
        _correlate(*((near, far) for far in fars)),
        judge,
    )


def geometry_from_recordings(studio: Studio, times: int) -> Job:
    """`relrir geometry` on one file per device. The pairs are what grows, and the error is the worst pair's."""
    n_devices = round((1 + math.sqrt(1 + 8 * 3 * times)) / 2)  # These devices have about 3·times pairs.
    files, places_m = studio.record_turns(n_devices, _SHORT_SOUND_S)

    def judge(answer: Any) -> dict[str, Any]:
        return _timed(np.abs(pdist([answer.coordinates_m[str(file)] for file in files]) - pdist(places_m)).max())

    return Job(
        f"{n_devices} devices ({math.comb(n_devices, 2)} pairs) with turns of {_SHORT_SOUND_S} s",
        lambda: locate_from_recordings(files, offset_m=SPACING_M, dimensions=2),
        _correlate(*itertools.combinations(files, 2)),
        judge,
    )


def scene(studio: Studio, times: int) -> Job:
    """`relrir scene --clock unknown`, on a microphone that is moved once."""
    duration_s = _SOUND_S * times
    moved_s = _MOVED_AT_SHARE * duration_s
    near, here, there = studio.hear(studio.noise(duration_s), _MOVE_M)
    far = torch.where(torch.arange(len(here)) < moved_s * SAMPLE_RATE_HZ, here, there)
    files = studio.record(near, True, float(far.std())), studio.record(far)

    def judge(answer: Any) -> dict[str, Any]:
        found = [each.kind == "moved" and abs(each.time_s - moved_s) < _CHANGE_WITHIN_S for each in answer.changes]
        return {"changes_s": [each.time_s for each in answer.changes], "moved_s": moved_s, "right": found == [True]}

    return Job(f"two files of {duration_s} s", lambda: analyse_scene(*files, clock="unknown"), _correlate(files), judge)
