"""Checking a track where the wearer stands still, with the first arrival that `estimate_distance` would find.

The tracker hears 0.16 s at a time. Behind a head, or far away in a live room, that is too little to tell a faint
direct sound from the echo after it. A rest of some seconds is enough.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from relrir_torch.applications.tracking.clock import CheckedClock
from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.applications.tracking.grid import RATE_HZ, STEP_SAMPLES
from relrir_torch.ranging.align.alignment import align
from relrir_torch.ranging.align.frames import FRAME_S
from relrir_torch.ranging.align.search import MAX_EXCERPT_SAMPLES
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.judge.flight import allowance_m, require_agreement
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.refusals import NoMatch

_MEDIAN_FIXES = 5  # A median over 0.8 s ignores the tracker's brief jumps to a neighbouring peak.
_MAX_STILL_CHANGE_M = 0.04  # The wearer rests where two such medians, one after the other, differ by less than this.
_MIN_REST_FIXES = 15  # A rest shorter than these 2.4 s has too little sound to overrule the tracker.
_SAME_PEAK_M = 0.03  # A fix this close to the rest's distance is on the same peak, and stays as it is.


def mend_at_rests(
    fixes: list[Fix],
    near: BandRecording,
    far: BandRecording,
    checked: CheckedClock,
    near_offset_m: float,
    speed_m_s: float,
) -> tuple[list[Fix], np.ndarray]:
    """The fixes, with those that a rest contradicts replaced, and a mask of those that lie in a rest."""
    rows, clock = np.array(fixes).reshape(-1, len(Fix._fields)), checked.clock
    time_s, tracked_m = rows[:, 0], rows[:, 1].copy()
    clock_delay_s = clock.offset / RATE_HZ + clock.drift * time_s
    in_rest = np.zeros(len(fixes), bool)

    def mend(rest: Crossing) -> None:
        course, arrival = rest.alignment.course, rest.arrival
        delay_s = arrival.delay_s + course.first_shift_s + course.drift * (time_s - course.centre_s)
        rest_m = (near_offset_m + speed_m_s * (delay_s - clock_delay_s)).clip(0)
        is_covered = _is_covered(rest, time_s) & ~in_rest
        low_m = rest_m - speed_m_s * arrival.early_s - allowance_m(rest_m)
        high_m = rest_m + speed_m_s * arrival.late_s + allowance_m(rest_m)
        is_wrong = is_covered & (np.abs(rest_m - tracked_m) > _SAME_PEAK_M)
        rows[is_wrong, 1:] = np.stack([rest_m, low_m.clip(0), high_m], -1)[is_wrong]
        in_rest[is_covered] = True

    if checked.rest and _is_covered(checked.rest, time_s).sum() >= _MIN_REST_FIXES:
        mend(checked.rest)
    for run in _still_runs(tracked_m, in_rest.copy()):
        span = range(round(time_s[run[0]] * RATE_HZ), round(time_s[run[-1]] * RATE_HZ))
        lag_s = np.median(clock_delay_s[run] + (tracked_m[run] - near_offset_m) / speed_m_s)
        with suppress(NoMatch):
            mend(require_agreement(Crossing.of(align(near, far, span, float(lag_s)))))
    return [Fix(*row) for row in rows.tolist()], in_rest


def _is_covered(rest: Crossing, time_s: np.ndarray) -> np.ndarray:
    """Whether each time lies between two frames of the rest, with no frame of another path between them."""
    course = rest.alignment.course
    is_other = ~course.is_kept
    is_other[[0, -1]] = False  # The outer frames may fail only because a recording ends in them.
    if course.steps or not course.is_timed.any():
        return np.zeros(len(time_s), bool)
    is_telling, timed_s = course.is_timed | is_other, course.time_s[course.is_timed]
    is_between = np.interp(time_s, course.time_s[is_telling], course.is_timed[is_telling]) == 1
    return is_between & (time_s > timed_s[0] - FRAME_S) & (time_s < timed_s[-1] + FRAME_S)


def _still_runs(distance_m: np.ndarray, is_done: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of each long run of fixes in which the distance stays the same, in parts that fit one excerpt."""
    if len(distance_m) < _MIN_REST_FIXES:
        return
    medians_m = np.median(sliding_window_view(np.pad(distance_m, _MEDIAN_FIXES, "edge"), _MEDIAN_FIXES), -1)
    change_m = np.abs(medians_m[_MEDIAN_FIXES + 1 :] - medians_m[: len(distance_m)])
    still = np.flatnonzero((change_m < _MAX_STILL_CHANGE_M) & ~is_done)
    for run in np.split(still, np.flatnonzero(np.diff(still) > 1) + 1):
        if len(run) >= _MIN_REST_FIXES:
            yield from np.array_split(run, 1 + len(run) * STEP_SAMPLES // MAX_EXCERPT_SAMPLES)
