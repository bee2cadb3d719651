"""The posterior of the pseudorange's bias and drift, on a grid.

The constants were set in simulation and in the benchmark's development rooms.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from relrir_torch.applications.tracking.grid import RATE_HZ, STEP_SAMPLES
from relrir_torch.applications.tracking.walk import echoes
from relrir_torch.applications.tracking.walk.evidence import Evidence, Waypoint
from relrir_torch.applications.tracking.walk.reading import Readings, RestReader
from relrir_torch.applications.tracking.walk.scale import (
    END_SIGMAS,
    ENDS,
    LEAST_DISTANCE_M,
    Scale,
    quantiles,
    unscaled_fix,
)

# The grid.
_N_BIASES = 128  # They put the nearest place at distances that are 4% apart.
_LEAST_NEAREST_M = 0.1
_NEAREST_QUANTILE = 0.05  # This share of the time may seem nearer still, as when the filter is a voice's period early.
_BLOCK_S = STEP_SAMPLES / RATE_HZ
_DRIFT_SIGMAS = 2.5  # Drifts are tried this far to either side.
_DRIFT_STEP_M = 0.1  # Two neighbouring drifts differ by this much at the ends of the evidence.
_MAX_DRIFT_STEPS = 12  # to either side
_LEAST_PROBABILITY = 1e-6  # A scale does not keep less likely candidates.

# Places at nearly one distance repeat each other's errors, so each is weighted by a power of their number.
_SAME_DISTANCE_M = 0.125
_READING_POWER = -0.25
_PASSING_POWER = -0.5
_PASSING_SAY = 0.7
_RESTING_SAY = 2.0

_LEAST_LEVEL_SPREAD = 0.05  # A narrower level would fall between the candidates.

# The ratios: `Readings.relative` is a line in the log distance, with Student's t scatter.
_SLOPE = 0.93
_SLOPE_SPREAD = 0.12  # of its logarithm, from room to room
_SLOPE_SIGMAS = np.arange(-2, 3)
_SCATTER = 0.17
_SCATTER_PRIOR_RESTS = 4  # That size counts for as much as this many rests' own scatter.
_OUTLYING_SCATTER = 0.3  # A larger miss counts by its size and not its square, since a body may be in the way.

_FULL_WALK_M = 0.5  # The answer of a wearer who has moved less than this leans partly as the model's own does.


@dataclass(frozen=True)
class Candidates:
    """The grid of drifts and biases, with what each kind of evidence says of every point.

    Attributes:
        time_s: When the biases hold.
        heard_until_s: The time of the latest place.
        bias_m: Shape (drifts, biases).
        rate_m_s: The drift times the speed of sound, shape (drifts,).
        rate_error_m_s: Its standard error.
        readings: Of the rests, if the model could read any.
        log_m: The log distances of those rests or else of all places, shape (drifts, biases, places).
        level: Their mean, shape (drifts, biases).
        terms: Log likelihoods of that shape, by name. "level" includes the prior.
        lean: The answer is the median under weights of the distance to the power of minus this.
    """

    time_s: float
    heard_until_s: float
    bias_m: np.ndarray
    rate_m_s: np.ndarray
    rate_error_m_s: float
    readings: Readings | None
    log_m: np.ndarray
    level: np.ndarray
    terms: dict[str, np.ndarray]
    lean: float

    @classmethod
    def of(cls, evidence: Evidence, readings: Readings | None, max_distance_m: float) -> Self:
        """The evidence must hold a place."""
        rests = readings.rests if readings else evidence.rests
        places: list[Waypoint] = [*rests, *evidence.passings]
        is_rest = np.arange(len(places)) < len(rests)
        time_s, pseudorange_m = np.array([(place.time_s, place.pseudorange_m) for place in places]).T
        middle_s = (time_s.min() + time_s.max()) / 2
        rate_m_s, rate_error_m_s = evidence.speed_m_s * np.array(evidence.drift())
        range_m = pseudorange_m - rate_m_s * (time_s - middle_s)
        n_alike = np.concatenate([_n_alike(range_m[is_rest]), _n_alike(range_m[~is_rest])])
        say = np.where(is_rest, _RESTING_SAY / n_alike, _PASSING_SAY * n_alike**_PASSING_POWER)

        sigmas = _drift_sigmas(rate_error_m_s * np.ptp(time_s) / 2)
        ranges_m = range_m - np.outer(sigmas * rate_error_m_s, time_s - middle_s)
        heard_s = np.array(
            [rest.timing.stop_s - rest.timing.start_s for rest in rests] + [_BLOCK_S] * len(evidence.passings)
        )
        nearest_m = np.quantile(ranges_m, _NEAREST_QUANTILE, -1, keepdims=True, weights=heard_s, method="inverted_cdf")
        bias_m = nearest_m - np.geomspace(_LEAST_NEAREST_M, max_distance_m, _N_BIASES)
        distance_m = np.maximum(ranges_m[:, None] - bias_m[..., None], LEAST_DISTANCE_M)

        # The rests share most of the model's error, so their mean is no surer than one of them.
        weights = n_alike[is_rest] ** _READING_POWER if readings else say
        log_m = np.log(distance_m[..., : len(weights)])
        level = np.average(log_m, -1, weights)
        answer, low, high = np.average(readings.answers, 0, weights) if readings else np.log(unscaled_fix(0)[1:])
        centre, spread = (low + high) / 2, max((high - low) / 2 / END_SIGMAS, _LEAST_LEVEL_SPREAD)
        stretch = np.gradient(level, axis=-1)  # of the level, for which each candidate stands
        support = np.stack([place.support for place in places])
        terms = {
            "level": np.log(stretch) - ((level - centre) / spread) ** 2 / 2 - sigmas[:, None] ** 2 / 2,
            "ratios": _ratios_log_likelihood(log_m, readings.relative, weights) if readings else 0 * level,
            "echoes": echoes.log_likelihood(distance_m, support, say, is_rest, evidence.speed_m_s),
        }
        # A lean of 1 gives the least relative error. A wearer who stays put gets the model's own answer instead.
        walked = min(np.ptp(np.quantile(range_m, ENDS, weights=heard_s, method="inverted_cdf")) / _FULL_WALK_M, 1)
        lean = walked + (1 - walked) * (centre - answer) / spread**2
        rates_m_s = rate_m_s + sigmas * rate_error_m_s
        return cls(middle_s, time_s.max(), bias_m, rates_m_s, rate_error_m_s, readings, log_m, level, terms, lean)

    def scale(self, log_probability: np.ndarray) -> Scale:
        """Summarise a posterior of shape (drifts, biases), which need not be normalised."""
        bias_m, rate_m_s = self.bias_m.ravel(), np.repeat(self.rate_m_s, _N_BIASES)
        probability, leaning = softmax(log_probability).ravel(), softmax(log_probability - self.lean * self.level)
        is_kept = probability > _LEAST_PROBABILITY
        return Scale(
            time_s=self.time_s,
            bias_m=bias_m[is_kept],
            rate_m_s=rate_m_s[is_kept],
            probability=probability[is_kept],
            best=(float(quantiles(bias_m, leaning.ravel(), [0.5])[0]), float(probability @ rate_m_s)),
            rate_doubt_m_s=self.rate_error_m_s / len(self.rate_m_s),
            heard_until_s=self.heard_until_s,
        )


def infer_scale(evidence: Evidence, reader: RestReader, max_distance_m: float) -> Scale:
    """Weigh all the evidence, which must hold a place."""
    evidence.mark_as_weighed()
    candidates = Candidates.of(evidence, reader(evidence.rests), max_distance_m)
    return candidates.scale(np.sum(list(candidates.terms.values()), 0))


def _drift_sigmas(drifted_m: float) -> np.ndarray:
    """The drifts to try, in standard errors, if one of those amounts to this much at the ends of the evidence."""
    n_steps = min(round(_DRIFT_SIGMAS * drifted_m / _DRIFT_STEP_M), _MAX_DRIFT_STEPS)
    return np.linspace(-_DRIFT_SIGMAS, _DRIFT_SIGMAS, 2 * n_steps + 1) if n_steps > 1 else np.zeros(1)


def _ratios_log_likelihood(log_m: np.ndarray, relative: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How well candidates (..., rests) have the ratios that were read. The room's own factor is left free."""
    slopes = _SLOPE * np.exp(_SLOPE_SPREAD * _SLOPE_SIGMAS)
    misses = relative - log_m[..., None, :] * slopes[:, None]
    misses -= np.average(misses, -1, weights, keepdims=True)
    squares = 2 * _OUTLYING_SCATTER * (np.hypot(_OUTLYING_SCATTER, misses) - _OUTLYING_SCATTER)
    n_freedoms = _SCATTER_PRIOR_RESTS + weights.sum() - weights @ weights / weights.sum()
    by_slope = -n_freedoms / 2 * np.log(_SCATTER_PRIOR_RESTS * _SCATTER**2 + squares @ weights)
    return logsumexp(by_slope - _SLOPE_SIGMAS**2 / 2, -1)


def _n_alike(range_m: np.ndarray) -> np.ndarray:
    """For each place, how many lie at about its distance, itself included."""
    return np.exp(-(((range_m[:, None] - range_m) / _SAME_DISTANCE_M) ** 2) / 2).sum(-1)
