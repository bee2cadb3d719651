"""From a method's answers to its errors. Every room counts equally in every figure."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import stats

from relrir_torch.audio.places import distance_groups
from relrir_torch.audio.real_rooms import DEVELOPMENT_ROOMS, read_lines
from relrir_torch.metrics import errors_pct, fold_weights, weighted_median
from relrir_torch.models.base import COVERAGE

CONFIDENCE = 0.95
# A miss at one position is partly the room's, which other positions share, and partly that position's own.
_SHARED_PART_OF_MISS = 0.5
_DISTANCE_EDGES_M = (0, 0.75, 1.25, 1.75, 2.5, 3.5, 6, math.inf)  # They lie between the rooms' usual distances.


@dataclass(frozen=True)
class Answers:
    """A method's answer for each of some recordings.

    Attributes:
        values_m: The distance, and the low and the high end of its 90% interval, shape (recordings, 3).
        is_refused: Where the constant's answer stands in for its own.
    """

    values_m: np.ndarray
    is_refused: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "Answers":
        return Answers(self.values_m[which], self.is_refused[which])


@functools.cache
def constant_m() -> np.ndarray:
    """The best single answer in the development rooms, and the range that holds 90% of their distances."""
    lines = [line for line in read_lines() if line["room"] in DEVELOPMENT_ROOMS]
    distance_m = np.array([float(line["distance_m"]) for line in lines])
    weights = fold_weights(np.array([line["room"] for line in lines]))
    order = np.argsort(distance_m)
    ends = np.searchsorted(np.cumsum(weights[order]), [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2])
    return np.array([weighted_median(distance_m, weights / distance_m), *distance_m[order[ends]]])


def room_score(answers: Answers, distance_m: np.ndarray) -> dict[str, Any]:
    """The figures of one room's recordings."""
    return answer_figures(answers.values_m, distance_m) | {"n_refused": int(answers.is_refused.sum())}


def one_position_score(answers: Answers, distance_m: np.ndarray) -> dict[str, Any] | None:
    """A room's figures if the answers are corrected by their miss on one recording, and tested at other distances.

    Every recording takes its turn as that one. A room with a single distance has nothing to test on.
    """
    place = distance_groups(distance_m)
    if place.max() == 0:
        return None
    turns = []
    for given, others in enumerate(place[:, None] != place):
        correction = (distance_m[given] / answers.values_m[given, 0]) ** _SHARED_PART_OF_MISS
        turns.append(answer_figures(answers.values_m[others] * correction, distance_m[others]))
    means = {key: float(np.mean([turn[key] for turn in turns])) for key in turns[0]}
    return means | {"n_refused": int(answers.is_refused.sum())}


def answer_figures(values_m: np.ndarray, distance_m: np.ndarray) -> dict[str, float]:
    """The error, the coverage and the median interval factor of answers as in `Answers.values_m`."""
    answer_m, low_m, high_m = values_m.T
    return {
        "error_pct": float(errors_pct(answer_m, distance_m).mean()),
        "coverage_pct": 100 * float(np.mean((low_m <= distance_m) & (distance_m <= high_m))),
        "interval_factor": float(np.median(np.sqrt(high_m / low_m))),
    }


def over_rooms(scores: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The means of some rooms' figures. The error has Student's interval over rooms, unless there is only one."""
    errors = np.array([score["error_pct"] for score in scores])
    interval_pct = None
    if len(errors) > 1:
        half_width = stats.t.ppf((1 + CONFIDENCE) / 2, len(errors) - 1) * stats.sem(errors)
        interval_pct = [max(float(errors.mean() - half_width), 0.0), float(errors.mean() + half_width)]
    return {
        "error_pct": float(errors.mean()),
        "interval_pct": interval_pct,
        "coverage_pct": float(np.mean([score["coverage_pct"] for score in scores])),
        "interval_factor": float(np.median([score["interval_factor"] for score in scores])),
        "n_refused": sum(score["n_refused"] for score in scores),
        "n_rooms": len(scores),
    }


def by_distance(answers: dict[str, Answers], distance_m: np.ndarray, room: np.ndarray) -> list[dict[str, Any]]:
    """Each method's error in each range of distances that has recordings."""
    ranges = []
    for low_m, high_m in pairwise(_DISTANCE_EDGES_M):
        if (inside := (low_m < distance_m) & (distance_m <= high_m)).any():
            truth_m, weights = distance_m[inside], fold_weights(room[inside])
            errors = {name: errors_pct(each.values_m[inside, 0], truth_m) for name, each in answers.items()}
            ranges.append(
                {
                    "distance_m": [float(truth_m.min()), float(truth_m.max())],
                    "n_rooms": len(set(room[inside])),
                    "error_pct": {name: float(weights @ each) for name, each in errors.items()},
                }
            )
    return ranges
