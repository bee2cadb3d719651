"""Jumps in a track that no wearer could make.

Samples that a recorder loses during a walk shift every later distance. So does a change from the direct sound to an
echo, or back. The sound cannot tell which side of such a jump is right, so the later intervals hold both.
"""

import itertools

import numpy as np

from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.ranging.judge.flight import allowance_m

MAX_SURE_WIDTH_M = 0.15  # A fix is sure if its interval, without the allowance, is narrower than this.
_MAX_SURPRISE_M = 0.12  # A sure fix continues a course if it is this close to where the two before it point.
_MIN_COURSE_FIXES = 9  # A course counts once it has lasted 1.4 s. The tracker may follow an echo for less.
_FITTED_FIXES = 4  # Each course is extended from this many fixes at its end.
_MAX_ACCELERATION_M_S2 = 1.5  # A wearer who turns or stops between two courses departs from them by this.


def widen_after_jumps(fixes: list[Fix]) -> tuple[list[Fix], list[str]]:
    """The fixes, with intervals that also hold the track as it would be without its jumps, and a note for each."""
    rows = np.array(fixes).reshape(-1, len(Fix._fields))
    time_s, distance_m, low_m, high_m = rows.T
    added_m, notes = find_jumps(time_s, distance_m, high_m - low_m - 2 * allowance_m(distance_m), np.zeros(0))
    rows[:, 2], rows[:, 3] = (low_m - added_m.clip(min=0)).clip(0), high_m - added_m.clip(max=0)
    return [Fix(*row) for row in rows.tolist()], notes


def find_jumps(
    time_s: np.ndarray, distance_m: np.ndarray, width_m: np.ndarray, paused_s: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """What the jumps so far have added to each fix, and a note for each. None is sought across one of `paused_s`."""
    added_m, notes = np.zeros(len(time_s)), []
    for before, after in itertools.pairwise(_courses(time_s, distance_m, width_m)):
        end, start = before[-_FITTED_FIXES:], after[:_FITTED_FIXES]
        if ((paused_s >= time_s[end[0]]) & (paused_s <= time_s[start[-1]])).any():
            continue
        middle_s, gap_s = (time_s[end[-1]] + time_s[start[0]]) / 2, time_s[start[0]] - time_s[end[-1]]
        was_m, is_m = (np.polyfit(time_s[each] - middle_s, distance_m[each], 1)[1] for each in (end, start))
        if abs(is_m - was_m) > _MAX_SURPRISE_M + _MAX_ACCELERATION_M_S2 * (gap_s / 2) ** 2:
            added_m[end[-1] + 1 :] += is_m - was_m
            notes.append(
                f"the track jumps by {is_m - was_m:+.2f} m at {middle_s:.1f} s: samples were lost or gained, or the "
                "tracker changed between the direct sound and an echo. Later intervals hold both"
            )
    return added_m, notes


def _courses(time_s: np.ndarray, distance_m: np.ndarray, width_m: np.ndarray) -> list[np.ndarray]:
    """The indices of each long run of sure fixes that follow from one another."""
    sure = np.flatnonzero(width_m < MAX_SURE_WIDTH_M)
    speed_m_s = np.diff(distance_m[sure]) / np.diff(time_s[sure])
    surprise_m = np.abs(np.diff(speed_m_s)) * np.diff(time_s[sure])[1:]
    runs = np.split(sure, np.flatnonzero(surprise_m > _MAX_SURPRISE_M) + 2)
    return [run for run in runs if len(run) >= _MIN_COURSE_FIXES]
