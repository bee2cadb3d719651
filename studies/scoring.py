"""Scores that several studies share."""

import numpy as np
from numpy.typing import ArrayLike

from relrir_torch.metrics import best_constant_m
from relrir_torch.models import Model
from relrir_torch.models.domain import ANY_ROOM_M
from relrir_torch.pipeline.benchmark import Recordings
from relrir_torch.pipeline.benchmark.scores import answer_figures
from relrir_torch.rows import Rows
from studies.context import Figures

# A refusal counts as an error of 10 km. That is worse than any answer, and still finite, as JSON requires.
_REFUSAL_M = 1e4


def error_quantiles_cm(answers_m: ArrayLike, truths_m: ArrayLike) -> dict[str, float]:
    """The median and the 95th percentile of the absolute errors. An answer of NaN stands for a refusal."""
    errors_m = np.nan_to_num(np.abs(np.subtract(answers_m, truths_m)), nan=_REFUSAL_M)
    median_cm, p95_cm = 100 * np.quantile(errors_m, [0.5, 0.95])
    return {"median_cm": median_cm, "p95_cm": p95_cm}


def coverage_pct(intervals_m: ArrayLike, truths_m: np.ndarray) -> float:
    """The share of intervals (cases, 2) that hold their true distance (cases,)."""
    low_m, high_m = np.transpose(intervals_m)
    return float(100 * np.mean((low_m <= truths_m) & (truths_m <= high_m)))


def model_figures(model: Model, rows: Rows, elsewhere_m: ArrayLike = ANY_ROOM_M) -> Figures:
    """The benchmark's figures of a model on one room's labelled rows. `elsewhere_m` is as in `Model.interval_m`."""
    answers_m = model.predict_m(rows)
    return answer_figures(
        np.column_stack([answers_m, model.interval_m(rows, answers_m, elsewhere_m)]), rows["distance_m"]
    )


def mean_figures(figures: list[Figures]) -> Figures:
    """The mean of each figure."""
    return {key: np.mean([each[key] for each in figures]) for key in figures[0]} if figures else {}


def over_splits(by_room: dict[str, Figures], recordings: Recordings) -> Figures:
    """The figures of each room, with their means over the test rooms and over the development rooms."""
    splits: dict[str, list[Figures]] = {}
    for name, figures in by_room.items():
        splits.setdefault(recordings.split_of(name), []).append(figures)
    return {split: mean_figures(own) | {"n_rooms": len(own)} for split, own in splits.items()} | {"rooms": by_room}


def leave_one_out_constants_m(distance_m: np.ndarray) -> np.ndarray:
    """The constant baseline's answer to each case, fitted on all the other cases. Both shapes are (cases,)."""
    return np.array([best_constant_m(np.delete(distance_m, case)) for case in range(len(distance_m))])


def azimuth_errors_deg(answers_deg: ArrayLike, truths_deg: ArrayLike) -> np.ndarray:
    """The angles between them, from 0 to 180."""
    return np.abs((np.subtract(answers_deg, truths_deg) + 180) % 360 - 180)


def azimuth_figures(
    answers_deg: ArrayLike, truths_deg: ArrayLike, doubts_deg: ArrayLike | None = None
) -> dict[str, float]:
    """The median and the mean error. With the intervals' half-widths, also their coverage and their median."""
    errors_deg = azimuth_errors_deg(answers_deg, truths_deg)
    figures = {"median_deg": float(np.median(errors_deg)), "mean_deg": float(errors_deg.mean())}
    if doubts_deg is None:
        return figures
    coverage = float(np.mean(errors_deg <= np.asarray(doubts_deg)))
    return figures | {"coverage_pct": 100 * coverage, "median_doubt_deg": float(np.median(np.asarray(doubts_deg)))}
