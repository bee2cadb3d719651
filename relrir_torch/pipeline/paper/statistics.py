"""Every statistic that the report shows of one room and signal."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.stats import binned_statistic_2d

from relrir_torch.data.folds import split_for_run
from relrir_torch.features import FEATURE_NAMES
from relrir_torch.metrics import means_by_distance
from relrir_torch.models import DenseNetwork, Model, Xgboost
from relrir_torch.pipeline.evaluate import Evaluation, evaluate
from relrir_torch.pipeline.paper.shap_values import shap_values
from relrir_torch.pipeline.paper.t_tests import compare_errors
from relrir_torch.rows import Rows, take

_SHAP_ROWS = 300  # SHAP values are slow to compute, and this many dots fill a figure.
_DISTANCE_BINS = 10  # The bins hold equal counts, so that no point of the curve rests on a few positions.
_POSITIONS_PER_CELL = 12  # The floor plan's cells are sized to average over about this many test positions.
_MIN_CELL_M = 0.25  # However many positions there are, the cells get no smaller than this.


def _listed(values: np.ndarray) -> list:
    """Nested lists, with None for the NaN of an empty bin."""
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def condition_statistics(
    rows: Rows, models: Mapping[str, Model], n_runs: int, ablation_runs: int, device: torch.device, seed: int
) -> dict[str, Any]:
    """Each method's errors over `n_runs` Monte Carlo runs.

    Unless `ablation_runs` is 0, the result also holds the features' correlations, their SHAP values, the errors by
    distance and over the floor, and the ablations. An ablation trains a model again without one of its features.
    """
    evaluation = evaluate(rows, models, n_runs, device, seed)
    result = {"n_positions": len(rows["fold"]), "n_runs": n_runs, "mean_npm_db": float(rows["npm_db"].mean())}
    result |= evaluation.summary()
    if not ablation_runs:
        return result
    split = split_for_run(rows["fold"], 0)
    train, shown = take(rows, split.train), take(rows, np.flatnonzero(split.test)[:_SHAP_ROWS])
    papers = {name: m for name, m in evaluation.first_models.items() if isinstance(m, Xgboost | DenseNetwork)}
    ablations: dict[str, dict] = {}
    for name, fitted in papers.items():
        with_pct = evaluation.metric(name)[evaluation.run < ablation_runs]
        for feature in fitted.features:
            kept = tuple(other for other in fitted.features if other != feature)
            reduced = replace(fitted, features=kept, fitted=None)
            without_pct = evaluate(rows, {name: reduced}, ablation_runs, device, seed).metric(name)
            ablations.setdefault(name, {})[feature] = compare_errors(with_pct, without_pct) | {"n": len(with_pct)}
    return result | {
        "correlations": _listed(np.corrcoef([rows[name] for name in (*FEATURE_NAMES, "distance_m")])),
        "shap": {name: shap_values(model, train, shown) for name, model in papers.items()},
        "ablations": ablations,
        **_where_errors_lie(rows, evaluation),
    }


def _where_errors_lie(rows: Rows, evaluation: Evaluation) -> dict[str, Any]:
    errors = {method: evaluation.metric(method) for method in evaluation.answers}
    curves = _listed(means_by_distance(evaluation.labels, [evaluation.labels, *errors.values()], _DISTANCE_BINS))
    x_m, y_m, _ = rows["position_m"][evaluation.tested].T
    cell_m = max(np.sqrt(_POSITIONS_PER_CELL * np.ptp(x_m) * np.ptp(y_m) / len(x_m)), _MIN_CELL_M)
    mapped = next(iter(errors))
    bins = [max(round(np.ptp(axis) / cell_m), 1) for axis in (x_m, y_m)]
    floor = binned_statistic_2d(x_m, y_m, errors[mapped], bins=bins)
    return {
        "by_distance": dict(zip(["distance_m", *errors], curves, strict=True)),
        "floor": {
            "method": mapped,
            "x_m": floor.x_edge.tolist(),
            "y_m": floor.y_edge.tolist(),
            "error_pct": _listed(floor.statistic),
        },
    }
