"""Monte Carlo runs over folds, for models and baselines alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from relrir_torch.data.folds import Split, split_for_run
from relrir_torch.errors import require
from relrir_torch.features.columns import FLIGHT_COLUMNS
from relrir_torch.metrics import fold_weights, weighted_median
from relrir_torch.models import Model, domain
from relrir_torch.models.base import Lesson
from relrir_torch.progress import ProgressBar
from relrir_torch.rows import Rows, floor_first_arrival, join_rows, take
from relrir_torch.targets import DISTANCE, Angle, Classes, Target
from relrir_torch.training.run import TrainingRun

CONSTANTS = ("constant", "mean")  # Only distance has the second, which is the paper's baseline.
_RUNS_TOGETHER = 10  # Measured rooms have a run for each room, and each run has a copy of the rows.


@dataclass(frozen=True)
class Evaluation:
    """Test predictions of all runs, one after another.

    Attributes:
        tested: Index of each prediction's row, shape (predictions,).
        run: The run that made it.
        labels: Its truth.
        answers: By method, each shaped as `labels`. A timed baseline is NaN where the delay was not kept.
        intervals: By model, each of shape (predictions, 2), if the target has any.
        first_models: The models of the first run.
        validation_error: By model, in the target's metric; see `evaluate`.
    """

    target: Target
    tested: np.ndarray
    run: np.ndarray
    labels: np.ndarray
    answers: dict[str, np.ndarray]
    intervals: dict[str, np.ndarray]
    first_models: dict[str, Model]
    validation_error: dict[str, float]

    def metric(self, method: str) -> np.ndarray:
        """The target's metric for each prediction that the method made. For distance, that is Eq. (11)."""
        return self.target.metric(*self._answered_pairs(method))

    def errors(self, method: str) -> np.ndarray:
        """The error of each of those in the target's unit."""
        return self.target.error(*self._answered_pairs(method))

    def answered(self, method: str) -> np.ndarray:
        """Which predictions the method made."""
        return ~np.isnan(self.answers[method]).reshape(len(self.run), -1).any(-1)

    def _answered_pairs(self, method: str) -> tuple[np.ndarray, np.ndarray]:
        answered = self.answered(method)
        return self.answers[method][answered].astype(float), self.labels[answered].astype(float)

    def summary(self) -> dict[str, Any]:
        """`error` and `interval`, each by method. Distance also has `relative_error_pct` and `error_m`.

        Every run counts equally in all of them, however many rows it tests. One run has no variance.
        """
        errors, sizes, metrics, intervals = {}, {}, {}, {}
        for method in self.answers:
            miss, run = self.errors(method), self.run[self.answered(method)]
            weights = fold_weights(run)
            sizes[method] = {
                "mean": weights @ miss,
                "median": _median(miss, weights),
                "rms": np.sqrt(weights @ miss**2),
            }
            errors[method] = _by_run(miss, run) | sizes[method]
            metrics[method] = _by_run(self.metric(method), run)
        weights, is_distance = fold_weights(self.run), self.target == DISTANCE
        for method, ends in self.intervals.items():
            intervals[method] = {
                "coverage_pct": 100 * np.average(self.target.covers(ends, self.labels), weights=weights),
                "median_width_m" if is_distance else "median_width": _median(ends[:, 1] - ends[:, 0], weights),
            }
        of_distance = {"relative_error_pct": metrics, "error_m": sizes} if is_distance else {}
        return of_distance | {"error": errors, "interval": intervals}


def _by_run(values: np.ndarray, run: np.ndarray) -> dict[str, Any]:
    runs = [float(values[run == each].mean()) for each in np.unique(run)]
    return {
        "mean": float(np.mean(runs)),
        "variance": float(np.var(runs, ddof=1)) if len(runs) > 1 else None,
        "runs": runs,
    }


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """Like the ordinary median, it lies halfway between two middle values."""
    return (weighted_median(values, weights) - weighted_median(-values, weights)) / 2


def evaluate(
    rows: Rows,
    models: Mapping[str, Model],
    runs: int | Sequence[int],
    device: torch.device | str = "cpu",
    seed: int = 0,
    fit: bool = True,
    on_first_fit: Callable[[str, Model], object] = lambda name, model: None,
    training_run: Callable[[str, int, Split], TrainingRun] | None = None,
    fixed_split: Split | None = None,
) -> Evaluation:
    """Each run fits on its training folds and predicts its test fold; see `split_for_run`.

    The validation error is there to choose settings by, so it comes from the validation folds that no
    run tests. Only if every fold is tested does it come from all of them.

    Args:
        models: All must have the same target.
        runs: The fold that each run tests, or a number of runs, which test the first folds.
        fit: False uses the models as they are. The constant and the mean distance always come from other
            folds, unless there are none.
        on_first_fit: Is given each model of the first run as soon as it is fitted.
        training_run: Gives the `TrainingRun` of a model's name, a run's number and its split.
        fixed_split: The models are fitted once, on its training rows, and every run tests those same models.
    """
    target = next((model.target for model in models.values()), DISTANCE)
    require(all(model.target == target for model in models.values()), "the models must have the same target")
    folds, present = rows["fold"], np.unique(rows["fold"])
    places = range(runs) if isinstance(runs, int) else np.searchsorted(present, runs).tolist()
    tested, predicted, intervals = [], [], []
    validated: dict[int, dict[str, Any]] = {}  # each model's validation error, by the validation fold
    first_models: dict[str, Model] = {}
    if fit:
        splits = [fixed_split] if fixed_split else [split_for_run(folds, place) for place in places]
        seeds, fits = [seed + place for place in places], {}
        for name, model in models.items():
            surroundings = [training_run(name, *each) if training_run else model.run for each in enumerate(splits)]
            fits[name] = _fitted(model, rows, list(zip(splits, seeds, surroundings, strict=False)), device)
    else:
        models = {name: _measured(model.to(device), rows) for name, model in models.items()}
    for number, place in enumerate(ProgressBar(places, desc="Monte Carlo runs", unit="run", leave=False, delay=2)):
        is_tested = folds == present[place]
        if not fit:
            is_known = is_tested if is_tested.all() else ~is_tested
            fitted = dict(models)
        elif number < len(splits):
            is_known, fitted = splits[number].train, {}
            for name in models:
                fitted[name] = next(fits[name])
                if not number:
                    on_first_fit(name, fitted[name])
            validation_fold = folds[splits[number].validation][0]
            validated[validation_fold] = {name: model.validation_error for name, model in fitted.items()}
        test = take(rows, is_tested)
        answers = {name: model.predict(test) for name, model in fitted.items()}
        tested.append(np.flatnonzero(is_tested))
        predicted.append(answers | _baselines(target, test, rows[target.column][is_known]))
        intervals.append({name: _interval(fitted[name], test, answers[name]) for name in fitted if target.has_interval})
        first_models = first_models or fitted
    index = np.concatenate(tested)
    run = np.repeat(np.arange(len(tested)), [len(part) for part in tested])
    untested = [errors for fold, errors in validated.items() if fold not in folds[index]] or validated.values()
    validation_error = {name: float(np.mean([errors[name] for errors in untested])) for name in models if fit}
    answers = {name: each for name, each in join_rows(predicted).items() if not np.isnan(each).all()}
    labels = rows[target.column][index]
    return Evaluation(target, index, run, labels, answers, join_rows(intervals), first_models, validation_error)


def _fitted(
    model: Model, rows: Rows, runs: Sequence[tuple[Split, int, TrainingRun]], device: torch.device | str
) -> Iterator[Model]:
    """The model as each run fits it, given the run's split, seed and surroundings."""
    if all(model.learns_together(run) for *_, run in runs):
        # Several runs' rows are in memory at once, so other models' inputs stay out.
        rows = {name: rows[name] for name in (*model.columns, *model.labels, *domain.READ_COLUMNS) if name in rows}
        for start in range(0, len(runs), _RUNS_TOGETHER):
            some = runs[start : start + _RUNS_TOGETHER]
            yield from model.fit_together(
                [Lesson(take(rows, split.train), take(rows, split.validation), seed, run) for split, seed, run in some],
                device,
            )
    else:
        for split, seed, run in runs:
            yield replace(model, run=run).fit(take(rows, split.train), take(rows, split.validation), device, seed)


def _measured(model: Model, rows: Rows) -> Model:
    """A model whose weights did not come from `fit` has no `sensitivity` yet."""
    return model if model.sensitivity else model.with_sensitivity(rows, rows[model.target.column])


def _interval(model: Model, rows: Rows, answers: np.ndarray) -> np.ndarray:
    """Only a distance's interval is widened where the model does not know the row."""
    return (model.interval_m if model.target.column == DISTANCE.column else model.interval)(rows, answers)


def _baselines(target: Target, test: Rows, known: np.ndarray) -> dict[str, np.ndarray]:
    """The answers of the constants, and of those baselines that the rows allow. `known` are the training labels."""
    test = floor_first_arrival(test)  # a stored feature table may hold negative arrivals
    shape, answers = test[target.column].shape, {}
    for method, name in target.baselines.items():
        if name in test:
            answers[method] = _consensus(target, test[name]) if test[name].ndim > len(shape) else test[name]
            require(answers[method].shape == shape, f"the baseline {method} must have the shape of {target.column}")
            if name in FLIGHT_COLUMNS and "keeps_delay" in test:
                answers[method] = np.where(test["keeps_delay"], answers[method], np.nan)
    answers["constant"] = np.full(shape, target.constant(known.astype(float)))
    return answers | ({"mean": np.full(shape, known.mean())} if target == DISTANCE else {})


def _consensus(target: Target, answers: np.ndarray) -> np.ndarray:
    """One answer from those of an array's microphones, (rows, mics, ...). A stray one does not spoil the others."""
    if isinstance(target, Angle | Classes):  # They have no order, and so no median.
        return np.array([target.constant(each) for each in answers])
    return np.median(answers, 1)
