"""Monte Carlo runs over folds, for models and baselines alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from relrir_torch.data.dataset import join_rows
from relrir_torch.data.folds import split_for_run, take
from relrir_torch.generate.rows import Rows
from relrir_torch.metrics import relative_error_pct
from relrir_torch.models import Model

BASELINES = ("gcc_phat", "first_arrival", "mean")
BASE_COLUMNS = ("row", "fold", "position_m", "distance_m", "gcc_phat_m", "first_arrival_m", "npm_db")


@dataclass(frozen=True)
class Evaluation:
    """Test predictions of all runs, one after another.

    Attributes:
        tested: Index of each prediction's row, shape (predictions,).
        run: The run that made it.
        distance_m: Its truth.
        predicted_m: By method, each of shape (predictions,).
        interval_m: By model, each of shape (predictions, 2).
        first_models: The models of run 0.
    """

    tested: np.ndarray
    run: np.ndarray
    distance_m: np.ndarray
    predicted_m: dict[str, np.ndarray]
    interval_m: dict[str, np.ndarray]
    first_models: dict[str, Model]

    def errors_pct(self, method: str) -> np.ndarray:
        """Eq. (11) for each prediction."""
        return relative_error_pct(
            torch.tensor(self.predicted_m[method]).double(), torch.tensor(self.distance_m)
        ).numpy()

    def summary(self) -> dict[str, Any]:
        """`relative_error_pct`, `error_m` and `interval`, each by method. One run has no variance."""
        relative, metres, intervals = {}, {}, {}
        for method, predicted_m in self.predicted_m.items():
            errors, miss_m = self.errors_pct(method), np.abs(predicted_m - self.distance_m).astype(float)
            runs = [float(errors[self.run == run].mean()) for run in np.unique(self.run)]
            variance = float(np.var(runs, ddof=1)) if len(runs) > 1 else None
            relative[method] = {"mean": float(np.mean(runs)), "variance": variance, "runs": runs}
            metres[method] = {
                "mean": miss_m.mean(),
                "median": np.median(miss_m),
                "rms": np.sqrt(np.mean(miss_m**2)),
            }
        for method, ends_m in self.interval_m.items():
            covered = (ends_m[:, 0] <= self.distance_m) & (self.distance_m <= ends_m[:, 1])
            intervals[method] = {
                "coverage_pct": 100 * covered.mean(),
                "median_width_m": float(np.median(np.diff(ends_m))),
            }
        return {"relative_error_pct": relative, "error_m": metres, "interval": intervals}


def evaluate(
    rows: Rows,
    models: Mapping[str, Model],
    n_runs: int,
    device: torch.device | str = "cpu",
    seed: int = 0,
    fit: bool = True,
) -> Evaluation:
    """Run k fits on its training folds and predicts fold k; see `split_for_run`.

    With `fit=False` the models are used as they are. The mean baseline always comes from other folds,
    unless there are none.
    """
    tested, predicted, intervals = [], [], []
    first_models: dict[str, Model] = {}
    folds = rows["fold"]
    for run in tqdm(range(n_runs), desc="Monte Carlo runs", unit="run", leave=False, delay=2):
        if fit:
            split = split_for_run(folds, run)
            known, unknown = split.train, split.test
            train, validation = take(rows, split.train), take(rows, split.validation)
            fitted = {name: model.fit(train, validation, device, seed + run) for name, model in models.items()}
            del train, validation
        else:
            unknown = folds == np.unique(folds)[run]
            known, fitted = unknown if unknown.all() else ~unknown, dict(models)
        test = take(rows, unknown)
        mean_m = np.full(unknown.sum(), rows["distance_m"][known].mean())
        baselines = dict(zip(BASELINES, (test["gcc_phat_m"], test["first_arrival_m"], mean_m), strict=True))
        tested.append(np.flatnonzero(unknown))
        predicted.append({name: model.predict_m(test) for name, model in fitted.items()} | baselines)
        intervals.append({name: model.interval_m(test) for name, model in fitted.items()})
        first_models = first_models or fitted
    index = np.concatenate(tested)
    runs = np.repeat(np.arange(n_runs), [len(part) for part in tested])
    return Evaluation(index, runs, rows["distance_m"][index], join_rows(predicted), join_rows(intervals), first_models)
