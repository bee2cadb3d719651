"""Distance errors, the constant baseline, and filter misalignment."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from relrir_torch.errors import require


def relative_error_pct(predicted_m: torch.Tensor, distance_m: torch.Tensor) -> torch.Tensor:
    """Relative error of each estimate in percent, Eq. (11). All shapes are (batch,)."""
    # A (batch, 1) prediction would broadcast, and still average to a believable number.
    require(
        predicted_m.shape == distance_m.shape,
        f"shapes differ: {tuple(predicted_m.shape)} and {tuple(distance_m.shape)}",
    )
    require((distance_m > 0).all(), "distance_m must be positive")
    return 100 * (predicted_m - distance_m).abs() / distance_m


def errors_pct(predicted_m: ArrayLike, distance_m: ArrayLike) -> np.ndarray:
    """`relative_error_pct` of arrays (rows,), in float64. A single prediction stands for every row."""
    predicted, truth = (torch.tensor(np.asarray(values, np.float64)) for values in (predicted_m, distance_m))
    return relative_error_pct(predicted if predicted.ndim else predicted.expand_as(truth), truth).numpy()


def mean_error_pct(predicted_m: ArrayLike, distance_m: ArrayLike) -> float:
    """The mean of `errors_pct`, which is the figure that the paper reports."""
    return float(errors_pct(predicted_m, distance_m).mean())


def means_by_distance(distance_m: np.ndarray, columns: Sequence[np.ndarray], n_bins: int) -> np.ndarray:
    """The means of columns (rows,) in bins of distance that hold equal counts, shape (columns, bins).

    With no more distances than bins, each has its own. NaN is left out, and is the mean of an empty bin.
    """
    inner_edges_m = np.unique(distance_m)[1:]
    if len(inner_edges_m) >= n_bins:
        inner_edges_m = np.unique(np.quantile(distance_m, np.linspace(0, 1, n_bins + 1)))[1:-1]
    is_inside = np.searchsorted(inner_edges_m, distance_m, "right")[:, None] == np.arange(len(inner_edges_m) + 1)
    values = np.array(columns, np.float64)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(values) @ is_inside / (~np.isnan(values) @ is_inside.astype(float))


def fold_weights(fold: np.ndarray) -> np.ndarray:
    """Each row's share in a job's averages, shape (rows,). Every fold or measured room counts equally."""
    _, place, sizes = np.unique(fold, return_inverse=True, return_counts=True)
    return 1 / (len(sizes) * sizes[place])


def weighted_medians(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Along the last axis, the least of the values that has half of the weight at or below it.

    NumPy's weighted quantile gives the same, but loops over the other axes in Python.
    """
    order = values.argsort(-1)
    weight_so_far = np.take_along_axis(weights, order, -1).cumsum(-1)
    middle = (weight_so_far < weight_so_far[..., -1:] / 2).sum(-1, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, -1), -1)[..., 0]


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """The same for one list of values, (rows,)."""
    return float(weighted_medians(values, weights))


def best_constant_m(distance_m: ArrayLike) -> float:
    """The constant baseline: the one answer that has the least mean relative error on these distances (rows,).

    Eq. (11) divides each miss by its distance, so that answer is their median under weights of 1 / distance.
    """
    rising_m = np.sort(np.asarray(distance_m, np.float64))
    require(len(rising_m) and rising_m[0] > 0, "a constant needs positive distances")
    return weighted_median(rising_m, 1 / rising_m)


def npm_db(true_taps: torch.Tensor, taps: torch.Tensor) -> torch.Tensor:
    """Normalised projection misalignment: the share of the truth that no scaling of `taps` explains.

    Args:
        true_taps: Shape (..., n_taps).
        taps: The estimate, shape (..., n_taps).

    Returns:
        Shape (...), from 0 dB (an empty or orthogonal estimate) down to -300 dB.
    """
    require(true_taps.shape[-1] == taps.shape[-1], f"lengths differ: {true_taps.shape[-1]} and {taps.shape[-1]}")
    truth, estimate = true_taps.double(), taps.double()
    true_energy = truth.square().sum(-1)
    require((true_energy > 0).all(), "the true response is all zeros")
    scale = (truth * estimate).sum(-1) / estimate.square().sum(-1).clamp_min(1e-300)
    missed = (truth - scale[..., None] * estimate).square().sum(-1)
    return (10 * (missed / true_energy).clamp_min(1e-30).log10()).to(taps.dtype)
