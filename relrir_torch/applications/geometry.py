"""Mapping devices from the distances between them."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from relrir_torch.applications.layout import Problem, align, is_determined, solve, uncertainty_m
from relrir_torch.audio.recording import Source, as_recording
from relrir_torch.errors import InputError, require
from relrir_torch.ranging.listening import listen
from relrir_torch.ranging.matching import NoMatch
from relrir_torch.ranging.path import check_lengths, speed_of_sound_m_s
from relrir_torch.ranging.timing import two_way_flight

MAX_DEVICES = 32
MAX_DISTANCES = MAX_DEVICES**2
Distance = tuple[str, str, float]
Anchors = Mapping[str, Sequence[float]]
_SUSPECTS = 15


@dataclass(frozen=True)
class Layout:
    """Where the devices are.

    Attributes:
        coordinates_m: By device. Without anchors the first is at the origin, the second on the x axis,
            the third towards +y and the fourth towards +z.
        uncertainty_m: Each device's expected RMS error.
        distances_m: The pairs that were used.
        outliers: Those that were left out because the others contradict them.
        residual_m: RMS misfit of the pairs used.
        notes: What remains open, such as a mirror image.
    """

    coordinates_m: dict[str, list[float]]
    uncertainty_m: dict[str, float]
    distances_m: list[Distance]
    outliers: list[Distance]
    residual_m: float
    notes: tuple[str, ...]


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _undetermined(problem: Problem, names: list[str]) -> InputError:
    n_dimensions = problem.fixed_m.shape[1]
    degrees = np.bincount(problem.links().ravel(), minlength=len(names))
    loose = [
        name for name, degree in zip(names, degrees, strict=True) if degree < min(n_dimensions + 1, len(names) - 1)
    ]
    cause = f"{', '.join(loose)} need(s) distances to more devices" if loose else "a part of it can swing or flip over"
    return InputError(f"the layout is not determined in {n_dimensions}-D: {cause}. Add pairs or anchors")


def locate_devices(
    distances_m: Sequence[Distance],
    *,
    dimensions: int = 3,
    anchors_m: Anchors | None = None,
    tolerance_m: float = 0.1,
) -> Layout:
    """Coordinates that fit pairwise distances. Pairs may be missing, repeated or, a few of them, wrong.

    Args:
        distances_m: (device, device, metres). Letter case in names makes no difference.
        dimensions: 2 or 3.
        anchors_m: Known coordinates of some devices.
        tolerance_m: The most that a sound measurement is off by.

    Raises:
        InputError: The layout is not determined, or the distances contradict each other beyond repair.
    """
    require(dimensions in (2, 3), f"dimensions must be 2 or 3, got {dimensions}")
    require(0 < tolerance_m < 10, f"the tolerance must be above 0 and below 10 m, got {tolerance_m}")
    spelling: dict[str, str] = {}
    for a, b, length_m in distances_m:
        require(
            _key(a) != _key(b) and 0 < length_m < np.inf,
            f"{a} to {b}, {length_m} m, is not a distance between two devices",
        )
        spelling |= {_key(name): name for name in (a, b) if _key(name) not in spelling}
    keys, names = list(spelling), list(spelling.values())
    require(2 <= len(names) <= MAX_DEVICES, f"a layout takes 2 to {MAX_DEVICES} devices, got {len(names)}")
    require(len(distances_m) <= MAX_DISTANCES, f"a layout takes at most {MAX_DISTANCES} distances")
    fixed_m = np.full((len(names), dimensions), np.nan)
    for name, point_m in (anchors_m or {}).items():
        require(_key(name) in keys, f"the anchor {name} is none of the devices: {', '.join(names)}")
        require(
            len(point_m) == dimensions and np.isfinite(point_m).all(),
            f"the anchor {name} needs {dimensions} coordinates",
        )
        fixed_m[keys.index(_key(name))] = point_m
    edges = np.array([[keys.index(_key(a)), keys.index(_key(b))] for a, b, _ in distances_m])
    problem = Problem(edges, np.array([length_m for *_, length_m in distances_m], float), fixed_m)
    if not is_determined(problem):
        raise _undetermined(problem, names)

    kept = [(names[a], names[b], float(length_m)) for (a, b), length_m in zip(edges, problem.lengths_m, strict=True)]
    outliers: list[Distance] = []
    layouts = solve(problem)
    while _misfit_m(problem, layouts[0]) > tolerance_m:
        require(len(outliers) <= len(kept) // 10, _contradiction(problem, layouts[0]))
        edge = _outlier(problem, layouts[0], tolerance_m, kept)
        outliers.append(kept.pop(edge))
        problem = problem.without(edge)
        layouts = solve(problem, also_from_m=layouts[0])

    points_m, residuals_m = layouts[0], problem.residuals_m(layouts[0])
    notes = _notes(problem, points_m)
    rivals = [
        other for other in layouts if _misfit_m(problem, other) < 2 * _misfit_m(problem, points_m) + tolerance_m / 10
    ]
    moved_m = np.max([np.linalg.norm(align(other, points_m) - points_m, axis=-1) for other in rivals], 0)
    flippers = ", ".join(name for name, shift_m in zip(names, moved_m, strict=True) if shift_m > 5 * tolerance_m)
    require(
        not flippers,
        f"the layout is not determined: another place fits as well for {flippers}. Add pairs or anchors",
    )
    noise_m = max(_misfit_m(problem, points_m) / 2, tolerance_m / 10)
    doubts_m = np.maximum(uncertainty_m(problem, points_m, noise_m), moved_m)
    if problem.free.all():
        axes, triangle = np.linalg.qr((points_m[1:] - points_m[0]).T, "complete")
        signs = np.ones(dimensions)
        signs[: len(triangle.diagonal())] = np.where(triangle.diagonal() < 0, -1, 1)
        points_m = (points_m - points_m[0]) @ axes * signs
    return Layout(
        dict(zip(names, (points_m.round(6) + 0.0).tolist(), strict=True)),
        dict(zip(names, doubts_m.tolist(), strict=True)),
        kept,
        outliers,
        float(np.sqrt(np.mean(residuals_m**2))),
        notes,
    )


def _misfit_m(problem: Problem, points_m: np.ndarray) -> float:
    """Roughly the error of one distance that would explain the residuals; fitting spreads it over many."""
    residuals_m, n_dimensions = problem.residuals_m(points_m), points_m.shape[1]
    n_unknown = problem.free.sum() * n_dimensions - problem.free.all() * n_dimensions * (n_dimensions + 1) // 2
    n_spare = max(len(residuals_m) - n_unknown, 1)
    return float(max(2 * np.sqrt((residuals_m**2).sum() / n_spare), np.abs(residuals_m).max()))


def _contradiction(problem: Problem, points_m: np.ndarray) -> str:
    n_dimensions = points_m.shape[1]
    return (
        f"no {n_dimensions}-D layout fits these distances (off by about {_misfit_m(problem, points_m):.2f} m): "
        "check them, or raise the tolerance" + (", or try 3-D" if n_dimensions == 2 else "")
    )


def _outlier(problem: Problem, points_m: np.ndarray, tolerance_m: float, pairs: list[Distance]) -> int:
    """The edge whose removal best reconciles the others."""
    suspects = np.argsort(-np.abs(problem.residuals_m(points_m)))[:_SUSPECTS]
    trials = {int(edge): rest for edge in suspects if is_determined(rest := problem.without(edge))}
    require(trials, _contradiction(problem, points_m))
    n_starts = 8 if len(points_m) <= 12 else 2
    misfits_m = {edge: _misfit_m(rest, solve(rest, n_starts, points_m)[0]) for edge, rest in trials.items()}
    best, *others = sorted(misfits_m, key=misfits_m.__getitem__)
    if others and misfits_m[others[0]] < min(1.5 * misfits_m[best] + 1e-3, tolerance_m):
        either = " or ".join(f"{pairs[edge][0]} to {pairs[edge][1]}" for edge in (best, others[0]))
        raise InputError(
            f"the layout is not determined: one distance is wrong, and it could be {either}. Measure again"
        )
    return best


def _notes(problem: Problem, points_m: np.ndarray) -> tuple[str, ...]:
    anchors_m, n_dimensions = points_m[~problem.free], points_m.shape[1]
    if not len(anchors_m):
        return ("without anchors, the layout may be moved, turned or mirrored as a whole",)
    n_spanned = np.linalg.matrix_rank(anchors_m - anchors_m.mean(0), tol=0.05)
    if n_spanned == n_dimensions or not problem.free.any():
        return ()
    freedom = "mirrored in" if n_spanned == n_dimensions - 1 else "turned about"
    return (
        f"the layout is not fully determined: it may be {freedom} the anchors' {('point', 'line', 'plane')[n_spanned]}",
    )


def locate_from_recordings(
    recordings: Sequence[Source],
    *,
    offset_m: float = 0.0,
    temperature_c: float = 20.0,
    channel: int | None = None,
    dimensions: int = 3,
    anchors_m: Anchors | None = None,
    tolerance_m: float = 0.1,
) -> Layout:
    """`locate_devices` from one unsynchronised recording per device, in which each plays in turn.

    Devices take their recordings' names; an anchor may leave out the folder and suffix. `offset_m` is
    every device's loudspeaker-to-microphone spacing.
    """
    require(
        2 <= len(recordings) <= MAX_DEVICES,
        f"a layout takes 2 to {MAX_DEVICES} recordings, got {len(recordings)}",
    )
    check_lengths(offset_m=offset_m)
    speed_m_s = speed_of_sound_m_s(temperature_c)
    listeners = listen(*(as_recording(source, channel) for source in recordings))
    require(len({_key(each.name) for each in listeners}) == len(listeners), "the recordings need different names")
    distances_m, failures = [], {}
    for a, b in tqdm(list(itertools.combinations(listeners, 2)), "ranging", unit="pair", delay=2, leave=False):
        try:
            distances_m.append((a.name, b.name, speed_m_s * two_way_flight(a, b).seconds + offset_m))
        except NoMatch as failure:
            failures[a.name, b.name] = failure
    for each in listeners:
        if not any(each.name in pair[:2] for pair in distances_m):
            cause = next(failure for pair, failure in failures.items() if each.name in pair)
            raise InputError(f"the layout is not determined: {each.name} gives no distance ({cause})")
    aliases = defaultdict(set)
    for each in listeners:
        for alias in (Path(each.name).name, Path(each.name).stem):
            aliases[_key(alias)].add(each.name)
    anchors_m = {min(aliases[_key(k)]) if len(aliases[_key(k)]) == 1 else k: v for k, v in (anchors_m or {}).items()}
    layout = locate_devices(distances_m, dimensions=dimensions, anchors_m=anchors_m, tolerance_m=tolerance_m)
    return replace(layout, notes=(*layout.notes, *(f"no distance from {a} to {b}" for a, b in failures)))
