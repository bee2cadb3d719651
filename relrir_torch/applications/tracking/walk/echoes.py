"""What the early echoes say about the distance, by geometry alone.

A level surface mirrors the loudspeaker. If the two devices are h₁ and h₂ from it, its echo comes by a path that is
longer than the distance d by τ, where τ(2d + τ) = 4·h₁·h₂. The right side stays the same while a wearable keeps its
height. So an echo that is followed along a walk gives d, without the heights. No echo is picked: each place supports
every τ to some degree, and that support is added up along every curve that the equation allows.
"""

import functools

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d
from scipy.signal import hilbert, resample
from scipy.special import log_softmax, logsumexp
from torch.nn.functional import pad

from relrir_torch.applications.tracking.grid import CELLS_PER_LAG, RATE_HZ, SPEEDS_M_S

N_CELLS = 560  # Echoes are sought up to 6 m behind the direct sound.
_FIRST_CELL = 28  # The first 30 cm hold the loudspeaker's own ringing, and the body's echoes.
_HEIGHTS_M = np.linspace(1, 6, 200)  # The values of 2·√(h₁·h₂) that are tried.
_HEIGHTS_LOG_NORMAL = (2.8, 0.3)  # Floors and ceilings of everyday rooms give about these.
_SAME_SURFACE_STEPS = 8  # Heights this few steps apart stand for one surface.
_DISTANCE_STEP_M = 0.01
_MAX_DISTANCE_M = 60

_LEAST_ECHO_SPEED_SHARE = 0.35  # A level surface's echo changes its delay by this to all of the direct sound's rate.
_MIN_ECHO_SIGMA = 4.5  # Chance seldom scores this high.
_PEAK_CELLS = 3  # A pulse is this wide.
_BACKGROUND_CELLS = 201  # An echo is judged against the 2 m around it.
# These were set in simulation and in the development rooms.
_PASSING_MOST_POWER = 12  # An echo counts no more for being stronger than this, over the median of its block.
_RESTING_MOST_POWER = 40
_TOLERANCE_CELLS = 5  # The wearable's bobbing moves an echo by this much.
_SEEN_SHARE = 0.5  # The echo shows at this share of the places.
_SECOND_SURFACE_SAY = 0.5
_NO_ECHO_ODDS = 0.12  # However well a curve fits, it may be a wall's, or the wearable's height may have changed.


def passing_support(scores: torch.Tensor, speed: int, cell: int) -> np.ndarray:
    """The support for each τ, shape (`N_CELLS`,), from a block's scores and the direct sound's indices in them."""
    still = len(SPEEDS_M_S) // 2
    slowest, fastest = sorted((still + round(_LEAST_ECHO_SPEED_SHARE * (speed - still)), speed))
    power = scores[slowest : fastest + 1, cell : cell + N_CELLS].square().amax(0).numpy()
    power = np.pad(power, (0, N_CELLS - len(power)), "median")
    return _support(np.minimum(power / (np.median(power[_FIRST_CELL:]) + 1e-30), _PASSING_MOST_POWER) ** 2)


def resting_support(taps: torch.Tensor, arrival_tap: float) -> np.ndarray:
    """The same from a response (taps,)."""
    early = taps[: round(arrival_tap) + N_CELLS].numpy()
    power = np.abs(hilbert(resample(early, CELLS_PER_LAG * len(early))))[round(CELLS_PER_LAG * arrival_tap) :] ** 2
    power = np.pad(power, (0, N_CELLS), "median")[:N_CELLS]
    # An estimator that knows its noise leaves zeros between the echoes.
    background = median_filter(power, _BACKGROUND_CELLS) + 1e-3 * power[_FIRST_CELL:].mean() + 1e-30
    return _support(np.minimum(power / background, _RESTING_MOST_POWER))


def side(scores: torch.Tensor) -> int:
    """1 if a block's strongest echo follows its strongest sound, -1 if it comes before it, and 0 if it shows none."""
    heights = pad(scores.abs().amax(0), (N_CELLS, N_CELLS))
    top = int(heights.argmax())
    before, after = heights[top - N_CELLS : top - _FIRST_CELL].max(), heights[top + _FIRST_CELL : top + N_CELLS].max()
    return int((after - before).sign()) if max(before, after) > _MIN_ECHO_SIGMA else 0


def _support(weights: np.ndarray) -> np.ndarray:
    """A log likelihood ratio, if the echo is at each τ in proportion to its weight. It is zero on average."""
    weights = uniform_filter1d(maximum_filter1d(weights.astype(float), _PEAK_CELLS), _TOLERANCE_CELLS)
    ratio = weights / (uniform_filter1d(weights, _BACKGROUND_CELLS) + 1e-30)
    support = np.log(1 - _SEEN_SHARE + _SEEN_SHARE * ratio.clip(0))
    support -= uniform_filter1d(support, _BACKGROUND_CELLS)
    support[:_FIRST_CELL] = support[-1] = 0
    return support.astype(np.float32)


@functools.cache
def _echo_cells(speed_m_s: float) -> np.ndarray:
    """The cell of τ for each distance and each of the heights. An echo beyond the last cell gets that one."""
    distance_m = np.arange(0, _MAX_DISTANCE_M, _DISTANCE_STEP_M)[:, None]
    extra_m = np.hypot(distance_m, _HEIGHTS_M) - distance_m
    return (extra_m / speed_m_s * RATE_HZ * CELLS_PER_LAG).round().clip(0, N_CELLS - 1).astype(np.int16)


def log_likelihood(
    distance_m: np.ndarray, support: np.ndarray, say: np.ndarray, is_rest: np.ndarray, speed_m_s: float
) -> np.ndarray:
    """How well level surfaces explain the places' echoes, for each candidate.

    Args:
        distance_m: Shape (..., places), with one candidate in each row.
        support: Shape (places, `N_CELLS`).
        say: Each place's weight, shape (places,).
        is_rest: Likewise.
        speed_m_s: Of sound.
    """
    # An echo that stays where it is, such as that off a wall behind the loudspeaker, would pass for a great distance.
    support = support.copy()
    for alike in filter(np.any, (is_rest, ~is_rest)):
        support[alike] = say[alike, None] * (support[alike] - np.average(support[alike], 0, say[alike]))
    cells = _echo_cells(speed_m_s)
    steps = (distance_m / _DISTANCE_STEP_M).round().clip(0, len(cells) - 1).astype(int)
    total = np.zeros((*distance_m.shape[:-1], len(_HEIGHTS_M)), np.float32)
    for place, own_support in enumerate(support):
        total += own_support.take(cells[steps[..., place]])

    median_m, spread = _HEIGHTS_LOG_NORMAL
    total += log_softmax(-((np.log(_HEIGHTS_M / median_m) / spread) ** 2) / 2 - np.log(_HEIGHTS_M))
    is_other = np.abs(np.arange(len(_HEIGHTS_M)) - total.argmax(-1)[..., None]) > _SAME_SURFACE_STEPS
    second = np.logaddexp(logsumexp(total, -1, is_other), 0)
    both = logsumexp(total, -1) + _SECOND_SURFACE_SAY * second
    return np.logaddexp(log_softmax(both) + np.log(both.size), np.log(_NO_ECHO_ODDS))
