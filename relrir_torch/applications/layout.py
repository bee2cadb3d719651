"""Coordinates from some of the distances between points."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import least_squares
from scipy.sparse.csgraph import shortest_path


@dataclass(frozen=True)
class Problem:
    """Points 0 to n - 1, of which some are fixed.

    Attributes:
        edges: Pairs of points, shape (edges, 2).
        lengths_m: Their measured distances, shape (edges,).
        fixed_m: Known coordinates, NaN for free points, shape (points, dimensions).
    """

    edges: np.ndarray
    lengths_m: np.ndarray
    fixed_m: np.ndarray

    @property
    def free(self) -> np.ndarray:
        """Mask of shape (points,)."""
        return np.isnan(self.fixed_m[:, 0])

    def without(self, edge: int) -> "Problem":
        """The same with one distance left out."""
        return Problem(np.delete(self.edges, edge, 0), np.delete(self.lengths_m, edge), self.fixed_m)

    def residuals_m(self, points_m: np.ndarray) -> np.ndarray:
        """Fitted minus measured, shape (edges,)."""
        return np.linalg.norm(points_m[self.edges[:, 0]] - points_m[self.edges[:, 1]], axis=-1) - self.lengths_m

    def links(self) -> np.ndarray:
        """The edges, with every pair of fixed points added, since their distances are known too."""
        anchors = np.flatnonzero(~self.free)
        between = np.stack(np.triu_indices(len(anchors), 1), -1)
        return np.unique(np.sort(np.concatenate([self.edges, anchors[between]]), -1), axis=0)


def _rigidity_matrix(edges: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """How each edge's length changes with each coordinate, shape (edges, points, dimensions)."""
    along = points_m[edges[:, 0]] - points_m[edges[:, 1]]
    along /= np.linalg.norm(along, axis=-1, keepdims=True) + 1e-12
    matrix = np.zeros((len(edges), *points_m.shape))
    matrix[np.arange(len(edges)), edges[:, 0]], matrix[np.arange(len(edges)), edges[:, 1]] = along, -along
    return matrix


def is_determined(problem: Problem) -> bool:
    """Whether these pairs fix points in general position, up to moving or mirroring them all.

    That holds when every pair is known, or when some equilibrium stress has a matrix of rank
    n - d - 1 (generic global rigidity). Otherwise a part can swing, or flip over.
    """
    (n_points, n_dimensions), links = problem.fixed_m.shape, problem.links()
    if len(links) == n_points * (n_points - 1) // 2:
        return True
    generator = np.random.default_rng(0)
    points = generator.normal(size=problem.fixed_m.shape)
    stresses = null_space(_rigidity_matrix(links, points).reshape(len(links), -1).T, rcond=1e-9)
    lengths = np.linalg.norm(points[links[:, 0]] - points[links[:, 1]], axis=-1)
    matrix = np.zeros((n_points, n_points))
    matrix[links[:, 0], links[:, 1]] = stresses @ generator.normal(size=stresses.shape[1]) / lengths
    matrix += matrix.T
    rank = np.linalg.matrix_rank(np.diag(matrix.sum(1)) - matrix, tol=1e-8)
    return bool(n_points > n_dimensions + 1 and rank == n_points - n_dimensions - 1)


def align(points_m: np.ndarray, target_m: np.ndarray) -> np.ndarray:
    """Rotate, mirror and move points onto those rows of `target_m` that are not NaN."""
    known = ~np.isnan(target_m[:, 0])
    centre_m, goal_m = points_m[known].mean(0), target_m[known].mean(0)
    left, _, right = np.linalg.svd((points_m[known] - centre_m).T @ (target_m[known] - goal_m))
    return (points_m - centre_m) @ left @ right + goal_m


def _scaling_guess(problem: Problem) -> np.ndarray:
    """Classical multidimensional scaling, with shortest paths in place of missing distances."""
    n_points, n_dimensions = problem.fixed_m.shape
    known_m = np.nan_to_num(np.linalg.norm(problem.fixed_m[:, None] - problem.fixed_m, axis=-1))
    known_m[problem.edges[:, 0], problem.edges[:, 1]] = problem.lengths_m
    centring = np.eye(n_points) - 1 / n_points
    values, vectors = np.linalg.eigh(-centring @ shortest_path(known_m, directed=False) ** 2 @ centring / 2)
    guess_m = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :n_dimensions]
    return np.pad(guess_m, ((0, 0), (0, n_dimensions - guess_m.shape[1])))


def solve(problem: Problem, n_starts: int = 12, also_from_m: np.ndarray | None = None) -> list[np.ndarray]:
    """Least-squares layouts from several starts, the best first. The problem must be connected."""
    free, generator, guess_m = problem.free, np.random.default_rng(0), _scaling_guess(problem)
    if not free.any():
        return [problem.fixed_m]

    def placed(values: np.ndarray) -> np.ndarray:
        points_m = problem.fixed_m.copy()
        points_m[free] = values.reshape(free.sum(), -1)
        return points_m

    spreads = [0.01, *np.linspace(0.2, 2, n_starts - 1)]
    starts = [guess_m + spread * guess_m.std() * generator.normal(size=guess_m.shape) for spread in spreads]
    starts = [start if free.all() else align(start, problem.fixed_m) for start in starts]
    fits = [
        least_squares(
            lambda values: problem.residuals_m(placed(values)),
            start[free].ravel(),
            lambda values: _rigidity_matrix(problem.edges, placed(values))[:, free].reshape(len(problem.edges), -1),
            ftol=1e-6,
            max_nfev=60,
        )
        for start in starts + ([] if also_from_m is None else [also_from_m])
    ]
    return [placed(fit.x) for fit in sorted(fits, key=lambda fit: fit.cost)]


def uncertainty_m(problem: Problem, points_m: np.ndarray, noise_m: float) -> np.ndarray:
    """Each point's RMS error for distances that are off by `noise_m`, to first order. Shape (points,)."""
    (n_points, n_dimensions), free = points_m.shape, problem.free
    _, singular, right = np.linalg.svd(
        _rigidity_matrix(problem.edges, points_m)[:, free].reshape(len(problem.edges), -1)
    )
    # Turning or moving the whole layout changes no distance, and is no error.
    n_axes = min(n_dimensions, n_points - 1)
    n_anchored = min((~free).sum(), n_axes + 1)
    n_loose = (n_axes + 1 - n_anchored) * (n_axes - n_anchored) // 2 if n_anchored else n_axes * (n_axes + 1) // 2
    kept = min(free.sum() * n_axes - n_loose, len(singular))
    # Across a flat layout the first order vanishes, and the error goes as the root of the noise.
    floor = np.sqrt(noise_m / problem.lengths_m.mean())
    variance = ((right[:kept] / np.hypot(singular[:kept, None], floor)) ** 2).sum(0)
    result_m = np.zeros(n_points)
    result_m[free] = noise_m * np.sqrt(variance.reshape(-1, n_dimensions).sum(-1))
    return result_m
