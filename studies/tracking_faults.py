"""How often the intervals of `relrir track` hold the truth when the recordings have faults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from relrir_torch.dsp import convolve, resample
from relrir_torch.generate.rooms.base import RIR_LEAD_TAPS
from relrir_torch.generate.rooms.random import NEAR_OFFSET_M
from relrir_torch.generate.rooms.response_files import load_response
from relrir_torch.progress import ProgressBar
from relrir_torch.simulate import Recorder
from studies import fault_effects as effects
from studies import fault_sounds
from studies.context import BySize, Context, Figures
from studies.faults import WRONG_M
from studies.recordings import RATE_HZ, as_files, relrir
from studies.walks import random_walk

# The first is a still wearer in a measured room. The others are simulated walks.
CONDITIONS = (
    "measured_room",
    "none",
    "noise",
    "hum",
    "talker",
    "clipping",
    "automatic_gain",
    "unknown_clock",
    "not_still_at_start",
    "drift_under_shared",
    "lost_samples",
    "swapped",
)
N_TRACKS_PER_CONDITION = BySize(published=8, tiny=1)
# The tracker's checks were developed on the seeds 1 and 20,270,102. The published one was run only afterwards.
SEED = BySize(published=20_270_103, tiny=1)
DURATION_S = BySize(published=16, tiny=7)
_STILL_S = 5.0  # The wearer stands for this long at first, where the clock is unknown.
_USUAL_SNR_DB = (20, 35)
_MAX_DISTANCE_M = 25  # The measured rooms go up to 20 m.


@dataclass(frozen=True)
class _Outcome:
    """Each row's error in metres, and whether its interval holds the truth. Both are empty for a refusal."""

    errors_m: np.ndarray
    is_inside: np.ndarray


def tracking_faults(context: Context) -> Figures:
    """Refusals, and the share of rows that are inside their interval or wrong, in all and for each condition."""
    outcomes = {
        condition: [_track(context, condition, index) for index in range(context.sized(N_TRACKS_PER_CONDITION))]
        for condition in ProgressBar(CONDITIONS, "tracking faults", leave=False)
    }
    return {
        "seed": context.sized(SEED),
        "all": _score([each for group in outcomes.values() for each in group]),
        "by_condition": {condition: _score(group) for condition, group in outcomes.items()},
    }


def _score(outcomes: Sequence[_Outcome]) -> Figures:
    errors_m = np.concatenate([each.errors_m for each in outcomes])
    is_inside = np.concatenate([each.is_inside for each in outcomes])
    has_rows = len(errors_m) > 0
    return {
        "n": len(outcomes),
        "refused": sum(not len(each.errors_m) for each in outcomes),
        "n_rows": len(errors_m),
        "inside_interval_pct": 100 * is_inside.mean() if has_rows else None,
        "wrong_pct": 100 * np.mean((errors_m > WRONG_M) & ~is_inside) if has_rows else None,
        "median_cm": 100 * np.median(errors_m) if has_rows else None,
    }


def _track(context: Context, condition: str, index: int) -> _Outcome:
    rng = np.random.default_rng([context.sized(SEED), CONDITIONS.index(condition), index])
    duration_s = context.sized(DURATION_S)

    def speech() -> torch.Tensor:
        samples = fault_sounds.speech(rng, context.corpus, duration_s)
        return resample(torch.tensor(samples).float(), fault_sounds.RATE_HZ, RATE_HZ)

    sound = speech() if index % 2 else torch.tensor(rng.standard_normal(duration_s * RATE_HZ)).float()
    options: list[object] = ["--clock", "shared", "--near-offset-m", NEAR_OFFSET_M]
    if condition == "measured_room":
        line = context.measured.measurements[rng.integers(len(context.measured.measurements))]
        near, far = sound, convolve(sound, load_response(line.file, RATE_HZ))
        options[2:] = ["--latency-ms", 1000 * RIR_LEAD_TAPS / RATE_HZ, "--max-distance-m", _MAX_DISTANCE_M]
    else:
        still_s = {"unknown_clock": _STILL_S, "not_still_at_start": rng.uniform(0, 3)}.get(condition, rng.uniform(0, 5))
        walk = random_walk(int(rng.integers(2**31)), duration_s, still_s)
        near, far = walk.hear(sound)
        if condition in ("unknown_clock", "not_still_at_start"):
            options[1:2] = ["unknown", "--start-m", float(walk.distance_m([0.0]))]

    takes = _spoiled(rng, condition, near.double().numpy(), far.double().numpy(), speech().numpy())
    with as_files([torch.tensor(take) for take in takes]) as files:
        result = relrir("track", *files, *options)
    time_s, distance_m, low_m, high_m = (
        np.array(result.get(key, [])) for key in ("time_s", "distance_m", "low_m", "high_m")
    )
    if not result:
        return _Outcome(time_s, time_s.astype(bool))
    truth_m = line.distance_m if condition == "measured_room" else walk.distance_m(torch.tensor(time_s)).numpy()
    return _Outcome(np.abs(distance_m - truth_m), (low_m <= truth_m) & (truth_m <= high_m))


def _spoiled(
    rng: np.random.Generator, condition: str, near: np.ndarray, far: np.ndarray, talker: np.ndarray
) -> list[np.ndarray]:
    """The near and the far recording."""
    far_rms = effects.loud_rms(far, RATE_HZ)
    snr = effects.decibels(rng, *((0, 15) if condition == "noise" else _USUAL_SNR_DB))
    far = far + far_rms / snr * rng.standard_normal(len(far))
    if condition == "hum":
        hum = effects.hum(rng, len(far), RATE_HZ) * far_rms * effects.decibels(rng, -5, 20)
        near, far = near + hum, far + hum
    elif condition == "talker":
        far = far + talker[: len(far)] * far_rms / effects.loud_rms(talker, RATE_HZ) * effects.decibels(rng, -10, 5)
    elif condition == "clipping":
        near, far = effects.clipped(rng, near), effects.clipped(rng, far)
    elif condition == "automatic_gain":
        near, far = effects.automatic_gain(rng, near, RATE_HZ), effects.automatic_gain(rng, far, RATE_HZ)
    elif condition == "lost_samples":
        far = effects.lost_or_gained(rng, far, RATE_HZ, rng.uniform(0.1, 0.9) * len(far) / RATE_HZ)
    elif condition in ("unknown_clock", "not_still_at_start", "drift_under_shared"):
        offset_s = 0.0 if condition == "drift_under_shared" else rng.uniform(0, 3)
        recorder = Recorder(offset_s, math.copysign(rng.uniform(10, 100), rng.uniform(-1, 1)), snr_db=None)
        far = recorder.capture(torch.tensor(far).float(), RATE_HZ).numpy()
    return [far, near] if condition == "swapped" else [near, far]
