"""Errors against the true distance, from a job, the benchmark or any answers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from relrir_torch.errors import InputError, require
from relrir_torch.metrics import errors_pct, means_by_distance
from relrir_torch.pipeline.comparison.finished_run import FinishedRun
from relrir_torch.pipeline.results import Results
from relrir_torch.report.benchmark import marked_name, sound_text
from relrir_torch.report.run_figures import errors_figure
from relrir_torch.report.style import label, literal

_MOST_BINS = 10
_LEAST_IN_BIN = 4


def plot_errors(
    results: Mapping[str, Any] | Path | str, distance_m: ArrayLike | None = None, *, ax: Axes | None = None
) -> Figure:
    """Each method's mean relative error against the true distance. The legend gives its error over all distances.

    Args:
        results: What `run_experiment` or `run_benchmark` returned, or the folder of a `train` job. With `distance_m`,
            it is instead each method's answers in metres, by name.
        distance_m: The truth for those answers, shape (rows,).
        ax: Where to draw; see `relrir_torch.report.plots`.
    """
    if isinstance(results, Results | Path | str):
        require(distance_m is None, "a job's results bring their own distances")
        return _of_job(results, ax)
    if isinstance(results, Mapping) and "benchmark_version" in results:
        require(distance_m is None, "the benchmark's results bring their own distances")
        return _of_benchmark(dict(results), ax)
    if not isinstance(results, Mapping) or distance_m is None:
        raise InputError(
            "plot_errors takes a job's results or folder, the benchmark's results, or a dictionary of answers in "
            "metres together with distance_m"
        )
    truth_m = np.asarray(distance_m, float)
    require(
        results and truth_m.ndim == 1 and len(truth_m), "plot_errors needs answers, and distance_m of shape (rows,)"
    )
    errors = {
        str(name): errors_pct(each.numpy(force=True) if isinstance(each, torch.Tensor) else each, truth_m)
        for name, each in results.items()
    }
    for name, each in errors.items():
        require(np.isfinite(each).any() and not np.isinf(each).any(), f"{name} has an infinite error, or no answer")
    return _binned(truth_m, {f"{label(name)}: {np.nanmean(each):.1f}%": each for name, each in errors.items()}, "", ax)


def _of_job(results: Results | Path | str, ax: Axes | None) -> Figure:
    folder = results.folder if isinstance(results, Results) else Path(results).expanduser()
    require(
        (folder / "results.json").is_file(), f"{folder} is not the folder of a finished job: it has no results.json"
    )
    run = FinishedRun.read(folder)
    if isinstance(results, Results):
        require(run.results["error"] == results["error"], f"a later job has replaced these results in {folder}")
    require(run.scene.is_distance, f"this job has target={run.scene.target}, so it has no errors of distance")
    truth_m, errors = run.predictions["distance_m"], {}
    for name, error in run.results["relative_error_pct"].items():
        clock = " (shared clock)" if run.results["needs_shared_clock"][name] else ""
        errors[f"{label(name)}{clock}: {error['mean']:.1f}%"] = errors_pct(run.predictions[f"{name}_m"], truth_m)
    kind = "simulated" if run.results["simulated_room"] else "measured"
    return _binned(truth_m, errors, literal(f"{run.scene.room} room ({kind}), {run.scene.signal}"), ax)


def _binned(distance_m: np.ndarray, errors: dict[str, np.ndarray], title: str, ax: Axes | None) -> Figure:
    has_few_distances = len(np.unique(distance_m)) <= _MOST_BINS
    n_bins = _MOST_BINS if has_few_distances else min(len(distance_m) // _LEAST_IN_BIN, _MOST_BINS)
    middles_m, *curves = means_by_distance(distance_m, [distance_m, *errors.values()], n_bins)
    return errors_figure(middles_m, dict(zip(errors, curves, strict=True)), title, ax)


def _of_benchmark(figures: dict[str, Any], ax: Axes | None) -> Figure:
    ranges, split, curves = figures["by_distance"], figures["split"], {}
    for name, mean_pct in figures["relative_error_pct"].items():
        text = f"{label(marked_name(figures, name, split))}: {mean_pct:.1f}%"
        curves[text] = np.array([each["error_pct"][name] for each in ranges])
    title = f"Benchmark: {split} rooms, told nothing, {sound_text(figures)}"
    if any(marked_name(figures, name, split) != name for name in figures["models"]):
        title += "\n* has seen some of these rooms"
    return errors_figure(np.array([np.mean(each["distance_m"]) for each in ranges]), curves, title, ax)
