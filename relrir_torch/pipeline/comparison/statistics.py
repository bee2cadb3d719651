"""The uncertainty of a job's mean, and of the difference between jobs that share their positions.

Two things make a mean uncertain. One is the choice of positions, of which those in one room or with one speech clip
count as one cluster (Liang and Zeger, 1986). The other is the luck of training, which shows only between Monte Carlo
runs. A test that ignored it would tell two training seeds apart, given enough positions.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
# One run shows nothing of its training's luck. Two trainings then differ by a smooth function of the position, whose
# mean is taken to be as uncertain as that of this many independent positions. docs/sweeps.md gives the check of that.
_POSITIONS_OF_ONE_TRAINING = 20


@dataclass(frozen=True)
class Sample:
    """One figure of one job, position by position. Each array has shape (positions,).

    Attributes:
        values: Such as each position's relative error.
        row: Equal in two jobs where they have the same position.
        cluster: Equal for positions that share a room or a speech clip.
        block: The Monte Carlo run, or the fold. No cluster lies in two, and the mean weighs them equally.
        is_trained: Whether each block's values come from a model that was trained for it.
    """

    values: np.ndarray
    row: np.ndarray
    cluster: np.ndarray
    block: np.ndarray
    is_trained: bool

    @functools.cached_property
    def block_means(self) -> dict[int, float]:
        """The mean of each block."""
        return {block: float(self.values[self.block == block].mean()) for block in np.unique(self.block).tolist()}

    @property
    def mean(self) -> float:
        """The figure itself."""
        return float(np.mean(list(self.block_means.values())))

    @functools.cached_property
    def influence(self) -> np.ndarray:
        """What each position adds to the mean's error, shape (positions,)."""
        _, block, sizes = np.unique(self.block, return_inverse=True, return_counts=True)
        return (self.values - self.mean) / (len(sizes) * sizes[block])


def _cluster_variance(cluster: np.ndarray, influence: np.ndarray) -> tuple[float, int]:
    """The variance of a mean if its clusters were drawn anew, and the degrees of freedom of that estimate."""
    sums = np.bincount(np.unique(cluster, return_inverse=True)[1], influence)
    return float(np.square(sums).sum() * len(sums) / max(len(sums) - 1, 1)), len(sums) - 1


def confidence_interval(sample: Sample) -> tuple[float, float] | None:
    """For the mean over new positions, rooms and clips, and wider if the runs disagree more. None with one cluster."""
    variance, n_freedoms = _cluster_variance(sample.cluster, sample.influence)
    if not n_freedoms:
        return None
    means = list(sample.block_means.values())
    if sample.is_trained and len(means) > 1:
        variance = max(variance, float(np.var(means, ddof=1)) / len(means))
    half_width = float(stats.t.ppf((1 + CONFIDENCE) / 2, n_freedoms)) * variance**0.5
    return sample.mean - half_width, sample.mean + half_width


def p_values_against_best(samples: Sequence[Sample]) -> list[float]:
    """For each job, the chance of so large a gap to the one with the least mean, if all were in truth alike.

    It is Tukey's test for randomised blocks, which allows for the best job having been picked from these same figures.
    A gap's variance is the largest of three: over its clusters, over its blocks, and over all the jobs' blocks.
    """
    best = min(samples, key=lambda sample: sample.mean)
    blocks = sorted(set.intersection(*(set(sample.block_means) for sample in samples)))
    table = np.array([[sample.block_means[block] for block in blocks] for sample in samples])
    n_jobs, n_blocks = table.shape

    def p_value(sample: Sample) -> float:
        if sample.mean == best.mean:
            return 1.0
        influence = np.concatenate([sample.influence, -best.influence])
        variance, n_freedoms = _cluster_variance(np.concatenate([sample.cluster, best.cluster]), influence)
        if n_blocks > 1:
            residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
            block_freedoms = (n_jobs - 1) * (n_blocks - 1)
            gaps = [sample.block_means[block] - best.block_means[block] for block in blocks]
            pooled = 2 * np.square(residuals).sum() / block_freedoms
            variance = max(variance, pooled / n_blocks, float(np.var(gaps, ddof=1)) / n_blocks)
            n_freedoms = min(block_freedoms, n_freedoms)
        elif sample.is_trained:
            by_position, n_others = _cluster_variance(np.concatenate([sample.row, best.row]), influence)
            variance = max(variance, by_position * (n_others + 1) / _POSITIONS_OF_ONE_TRAINING)
        if not n_freedoms:
            return 1.0
        gap_in_errors = (sample.mean - best.mean) / max(variance / 2, np.finfo(float).tiny) ** 0.5
        return float(stats.studentized_range.sf(min(gap_in_errors, 1e6), n_jobs, n_freedoms))

    return list(map(p_value, samples))
