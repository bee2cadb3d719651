"""How often `relrir estimate` measures, refuses or is wrong, over random sounds and faults."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import fft, ndimage

from relrir_torch.audio.files import read_audio
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.progress import ProgressBar
from studies.context import BySize, Context, Figures
from studies.fault_pairs import CAUSE_OF_REFUSAL, FAULTS, SOUND_NAMES, FaultyPair, make_pair
from studies.fault_sounds import RATE_HZ
from studies.recordings import answer_or_refusal
from studies.scoring import leave_one_out_constants_m

N_PAIRS = BySize(published=800, tiny=8)
# The method was developed on seeds 1 to 4 and 20,270,104. The published seed was first run when it was finished.
SEED = BySize(published=20_270_205, tiny=1)
CLOSE_M = 0.4  # Pairs that are closer than this are also counted on their own.
WRONG_M = 0.25  # An answer is wrong if it is off by more than this, and the truth is outside its interval.

_BASELINE_OWN_DB = 10  # The baseline takes a device to play where its recording is within this of its loudest,
_BASELINE_LEVEL_S = 0.3  # measured over this time.
_BASELINE_SMOOTHING_HZ = 100  # It whitens by the cross-spectrum's magnitude, smoothed over this width.
_BASELINE_MAX_FLIGHT_S = 0.1  # It looks for the highest peak only among flights up to this.
_BASELINE_SEARCH_S = 0.06  # It looks this far before the highest peak for one of half that height.


@dataclass(frozen=True)
class Outcome:
    """One pair and the answers to it. A refusal is NaN."""

    pair: FaultyPair
    answer_m: float
    interval_m: Sequence[float]
    baseline_m: float
    refusal: str = ""


def faults(context: Context) -> Figures:
    """The campaign's figures over all pairs, and by fault, sound, room and clock. A pair counts under each fault."""
    outcomes = [_measure(context, index) for index in ProgressBar(range(context.sized(N_PAIRS)), "faults", leave=False)]
    truths_m = np.array([each.pair.distance_m for each in outcomes])
    constant_errors_m = np.abs(leave_one_out_constants_m(truths_m) - truths_m)
    fault_free = [each for each in outcomes if each.pair.faults == ("none",)]
    return {
        "seed": context.sized(SEED),
        "all": score(outcomes),
        "measurable": score([each for each in outcomes if CAUSE_OF_REFUSAL.keys().isdisjoint(each.pair.faults)]),
        "close": score([each for each in outcomes if each.pair.distance_m < CLOSE_M]),
        "refused_by_name": {
            fault: sum(cause in each.refusal for each in outcomes if fault in each.pair.faults)
            for fault, cause in CAUSE_OF_REFUSAL.items()
        },
        "constant": {
            "off_pct": 100 * np.mean(constant_errors_m > WRONG_M),
            "median_cm": 100 * np.median(constant_errors_m),
        },
        "by_fault": {fault: score([each for each in outcomes if fault in each.pair.faults]) for fault in FAULTS},
        "by_sound": {sound: score([each for each in outcomes if each.pair.sound == sound]) for sound in SOUND_NAMES},
        "without_faults": {
            f"{rooms}, {clock}": score(
                [each for each in fault_free if (each.pair.rooms, each.pair.clock) == (rooms, clock)]
            )
            for rooms in ("simulated", "measured")
            for clock in ("shared", "two-way")
        },
    }


def score(outcomes: Sequence[Outcome]) -> Figures:
    """Counts of pairs, and errors of those that were measured. The baseline never refuses, and has no interval."""
    measured = [each for each in outcomes if not math.isnan(each.answer_m)]
    errors_m = np.array([abs(each.answer_m - each.pair.distance_m) for each in measured])
    is_inside = np.array([each.interval_m[0] <= each.pair.distance_m <= each.interval_m[1] for each in measured], bool)
    baseline_errors_m = np.array([abs(each.baseline_m - each.pair.distance_m) for each in outcomes])

    def median_cm(lengths_m: Sequence[float] | np.ndarray) -> float | None:
        return float(100 * np.median(lengths_m)) if len(lengths_m) else None

    return {
        "n": len(outcomes),
        "measured": len(measured),
        "refused": len(outcomes) - len(measured),
        "wrong": int(((errors_m > WRONG_M) & ~is_inside).sum()),
        "inside_interval": int(is_inside.sum()),
        "off": int((errors_m > WRONG_M).sum()),
        "median_cm": median_cm(errors_m),
        "median_interval_width_cm": median_cm([np.ptp(each.interval_m) for each in measured]),
        "baseline_off": int((baseline_errors_m > WRONG_M).sum()),
        "baseline_median_cm": median_cm(baseline_errors_m),
    }


def _measure(context: Context, index: int) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        pair = make_pair(context, context.sized(SEED), index, Path(folder))
        offsets = "--near-offset-m", pair.spacing_m, "--far-offset-m", pair.spacing_m
        result, refusal = answer_or_refusal("estimate", *pair.files, "--clock", pair.clock, *offsets)
        answer = result.get("distance_m", math.nan), result.get("interval_m", ())
        return Outcome(pair, *answer, baseline_m(pair), refusal)


def baseline_m(pair: FaultyPair) -> float:
    """The strongest simple method: one whitened correlation for each direction, and its first strong peak.

    For two-way, each device's loud moments are its turns, and are blanked when the other's are looked for.
    """
    near, far = (read_audio(file)[0][0].numpy() for file in pair.files)
    if pair.clock == "shared":
        return pair.spacing_m + SPEED_OF_SOUND_M_S * _first_peak_s(near, far, 0, _BASELINE_MAX_FLIGHT_S)
    near_own, far_own = (samples * _is_loud(samples) for samples in (near, far))
    outward_s = _first_peak_s(near_own, far - far_own, -math.inf, math.inf)
    back_s = _first_peak_s(far_own, near - near_own, -outward_s, 2 * _BASELINE_MAX_FLIGHT_S - outward_s)
    return pair.spacing_m + SPEED_OF_SOUND_M_S * (outward_s + back_s) / 2


def _is_loud(samples: np.ndarray) -> np.ndarray:
    power = ndimage.uniform_filter1d(samples.astype(float) ** 2, round(_BASELINE_LEVEL_S * RATE_HZ))
    return power > power.max() * 10 ** (-_BASELINE_OWN_DB / 10)


def _first_peak_s(played: np.ndarray, heard: np.ndarray, earliest_s: float, latest_s: float) -> float:
    n_fft = fft.next_fast_len(len(played) + len(heard), real=True)
    cross = fft.rfft(heard, n_fft) * fft.rfft(played, n_fft).conj()
    size = ndimage.uniform_filter1d(np.abs(cross), round(_BASELINE_SMOOTHING_HZ * n_fft / RATE_HZ))
    envelope = np.roll(np.abs(fft.ifft(cross / (size + 1e-3 * size.max() + 1e-30), n_fft)), len(played))
    delay_s = (np.arange(n_fft) - len(played)) / RATE_HZ
    envelope *= (delay_s >= earliest_s) & (delay_s <= latest_s)
    top = int(envelope.argmax())
    start = max(top - round(_BASELINE_SEARCH_S * RATE_HZ), 0)
    part = np.r_[envelope[start : top + 1], 0]
    first = start + int(((part[:-1] >= envelope[top] / 2) & (part[:-1] >= part[1:])).argmax())
    return float(delay_s[first])
