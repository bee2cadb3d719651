"""What turns a pseudorange into a distance with an interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.applications.tracking.walk.rest_reading import Pseudorange
from relrir_torch.models.base import COVERAGE
from relrir_torch.models.domain import ANY_ROOM_M

ENDS = ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)  # of an interval, as quantiles
END_SIGMAS = float(ndtri(ENDS[1]))
LEAST_DISTANCE_M = 0.05


@dataclass(frozen=True)
class Scale:
    """The bias that one subtracts from a pseudorange. It changes at a steady rate.

    Attributes:
        time_s: When the biases hold.
        bias_m: The candidates, shape (candidates,).
        rate_m_s: The rate of each, which is the drift times the speed of sound.
        probability: Of each.
        best: The bias and the rate that give the answers.
        rate_doubt_m_s: The standard error of the rate that the candidates leave out.
        heard_until_s: The time of the latest evidence.
    """

    time_s: float
    bias_m: np.ndarray
    rate_m_s: np.ndarray
    probability: np.ndarray
    best: tuple[float, float]
    rate_doubt_m_s: float
    heard_until_s: float

    def best_bias_m(self, time_s: float) -> float:
        """What the answer at that time subtracts."""
        return self.best[0] + self.best[1] * (time_s - self.time_s)

    def doubt_m(self, time_s: float) -> tuple[float, float]:
        """How far the 90% interval of the scale alone reaches below and above the answer at that time."""
        later_s = time_s - self.time_s
        longer_m = self.best_bias_m(time_s) - (self.bias_m + self.rate_m_s * later_s)
        low_m, high_m = quantiles(longer_m, self.probability, ENDS)
        drifted_m = END_SIGMAS * self.rate_doubt_m_s * later_s
        return math.hypot(min(low_m, 0), drifted_m), math.hypot(max(high_m, 0), drifted_m)

    def fix(self, tracked: Pseudorange, shorter_m: float = 0.0, longer_m: float = 0.0) -> Fix:
        """The distance, with an interval that holds the doubts of the scale and the pseudorange, and those margins."""
        distance_m, (below_m, above_m) = (
            tracked.middle_m - self.best_bias_m(tracked.time_s),
            self.doubt_m(tracked.time_s),
        )
        # A filter that hears only noise spreads over its grid, and then slides to the nearer edge.
        if tracked.high_m - tracked.low_m > ANY_ROOM_M[1] or distance_m <= LEAST_DISTANCE_M:
            return unscaled_fix(tracked.time_s)
        low_m = distance_m - math.hypot(below_m, tracked.middle_m - tracked.low_m) - shorter_m
        high_m = distance_m + math.hypot(above_m, tracked.high_m - tracked.middle_m) + longer_m
        return Fix(tracked.time_s, float(distance_m), float(max(low_m, LEAST_DISTANCE_M)), float(high_m))


def unscaled_fix(time_s: float) -> Fix:
    """All that can be said without any evidence."""
    return Fix(time_s, math.sqrt(math.prod(ANY_ROOM_M)), *ANY_ROOM_M)


def in_doubt(fix: Fix) -> Fix:
    """A fix of a filter that has lost the wearer. It may still be right, but any room's range is possible too."""
    return fix._replace(low_m=min(fix.low_m, ANY_ROOM_M[0]), high_m=max(fix.high_m, ANY_ROOM_M[1]))


def quantiles(values: np.ndarray, weights: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Of weighted values (n,). Each one's weight is spread to both of its sides."""
    order = np.argsort(values)
    so_far = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(np.multiply(shares, weights.sum()), so_far, values[order])
