"""What every model shares: fitting into a copy, checked inputs, and a calibrated interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from relrir_torch.brief import brief_settings
from relrir_torch.errors import InputError, require
from relrir_torch.features.column import Column
from relrir_torch.features.columns import COLUMNS
from relrir_torch.features.own import columns_with
from relrir_torch.features.preprocessing import Feature, Preprocessing
from relrir_torch.mic_array import MicArray
from relrir_torch.models.domain import ANY_ROOM_M, IS_REAL, Domain
from relrir_torch.models.exposure import UNRECORDED, Exposure
from relrir_torch.models.sensitivity import PROBED_COLUMNS, Sensitivity, measure_sensitivity
from relrir_torch.named_code import is_built_in
from relrir_torch.rows import Columns, LazyColumn, Rows, as_tensor
from relrir_torch.targets import DISTANCE, Target
from relrir_torch.training.run import TrainingRun

COVERAGE = 0.9
CALIBRATED = "calibrated on"  # starts what a saved calibration says about itself
DB_PER_NEPER = 8.686  # turns the natural logarithm of a distance into decibels
_CPU = torch.device("cpu")
Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Fit:
    """What training produced.

    Attributes:
        weights: All that predicting needs, as CPU tensors.
        report: Facts for results.json: `device`, a validation `curve`, chosen settings.
    """

    weights: Weights
    report: dict[str, Any] = field(default_factory=dict)


class Prediction(NamedTuple):
    """What a model makes of a batch of rows, as tensors of shape (batch,).

    Attributes:
        spread: As in `Model.spread`.
        middle: What the interval lies around, if that is not the answer.
    """

    answer: torch.Tensor
    spread: torch.Tensor | float = 1.0
    middle: torch.Tensor | None = None


Predictor = Callable[[Columns], Prediction]


@dataclass(frozen=True)
class Lesson:
    """What one Monte Carlo run gives a model to learn from."""

    train: Rows
    validation: Rows
    seed: int
    run: TrainingRun

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", self.seed % 2**31)  # XGBoost takes no larger one.

    @contextmanager
    def seeded(self) -> Iterator[None]:
        """Within the block, torch's generator starts from the seed."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            yield


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A dataclass whose fields are its settings. Subclasses add `columns`, `learn` and `infer`.

    Attributes:
        target: What it learns. Jobs fill it in.
        array: The far device's microphones in the rows that it was fitted on. Jobs fill it in.
        fitted: None until `fit`, which returns a fitted copy.
        interval_scale: The 90% interval reaches this many times `spread` either way, after the target's transform.
        domain: The kind of response that it learnt distances from. Outside it, the interval is wider.
        sensitivity: Whether its answers move with the delay and the level. `fit` measures that.
        exposure: The data that a fitted model has seen. Jobs fill it in; `fit` alone cannot know.
        preprocessing: How its inputs were made, if it was opened from a file. A job makes them in the same way.
        run: The trainer, the checkpoint and the logging that `fit` is to use. Jobs fill it in.
        inference_device: Where a network predicts. That is the CPU, until `fit` or `to` sets another.
        validation_error: The mean of the target's metric on the rows that `fit` validated on.
        follows_target: Whether `learn` and `infer` follow `target`. If not, it serves distance alone.
        can_fine_tune: Whether `learn` goes on from the weights that it has.
        can_renew_rows: Whether `learn` uses `run.fresh_rows`.
    """

    target: Target = field(default=DISTANCE, repr=False, compare=False)
    array: MicArray | None = field(default=None, repr=False, compare=False)
    fitted: Fit | None = field(default=None, repr=False, compare=False)
    interval_scale: float | None = field(default=None, repr=False, compare=False)
    domain: Domain | None = field(default=None, repr=False, compare=False)
    sensitivity: Sensitivity | None = field(default=None, repr=False, compare=False)
    exposure: Exposure = field(default=UNRECORDED, repr=False, compare=False)
    preprocessing: Preprocessing | None = field(default=None, repr=False, compare=False)
    run: TrainingRun = field(default_factory=TrainingRun, repr=False, compare=False)
    inference_device: torch.device = field(default=_CPU, repr=False, compare=False)
    validation_error: float | None = field(default=None, repr=False, compare=False)
    follows_target: ClassVar[bool] = False
    can_fine_tune: ClassVar[bool] = False
    can_renew_rows: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        """`dataclass` would replace an inherited `__repr__`, but leaves one that the class itself holds."""
        super().__init_subclass__(**options)
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        settings, state = brief_settings(self, never=("inputs", "features")), "fitted" if self.fitted else "not fitted"
        return f"<{settings}: {self.target.column} from {', '.join(self.columns)}; {state}>"

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]:
        """The columns that it reads."""

    @abstractmethod
    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        """Train on `columns` and `labels`. torch's generator is already seeded."""

    @abstractmethod
    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        """One answer for each row, like the label: for distance in metres, shape (rows,)."""

    def predictor(self) -> Predictor:
        """`infer` and `spread` of the fitted model as a function in torch alone, which can be exported."""
        raise InputError(
            f"{type(self).__name__} answers in NumPy, which cannot be exported: give it a `predictor`, as "
            "docs/export.md describes"
        )

    def predictor_in(self, room_volume_m3: float | None) -> Predictor:
        """The `predictor` for rows that all give that volume, or all give none."""
        return self.predictor()

    def learns_together(self, run: TrainingRun) -> bool:
        """Whether it has a `learn_together` that serves such runs."""
        return False

    def learn_together(self, lessons: Sequence[Lesson], device: torch.device) -> list[Fit]:
        """What `learn` gives for each lesson, in less time than one after another would take."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[str, ...]:
        """The columns that only training reads. The target's comes first."""
        return (self.target.column,)

    @property
    def averages_microphones(self) -> bool:
        """Whether, once fitted, it can read any array or a single microphone. Of users' code, that is not known."""
        is_ours = is_built_in(type(self)) and set(self.columns) <= COLUMNS.keys()
        return is_ours and self.follows_target and not self.target.compares_microphones

    def check_target(self) -> None:
        """Raise unless it can serve its target."""
        kind, target = type(self).__name__, self.target
        require(
            self.follows_target or target.column == DISTANCE.column,
            f"{kind} learns only distances, so it cannot serve target={target.name}; see follows_target in "
            "docs/targets.md",
        )
        require(
            target.column not in self.columns,
            f"{kind} reads {target.column}, which gives the answer to target={target.name} away",
        )

    def spread(self, weights: Weights, rows: Rows) -> np.ndarray | float:
        """How uncertain each row is, relative to the others."""
        return 1.0

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that make an unfitted model like this one."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.compare}

    def needs(self, features: Mapping[str, Feature]) -> Column:
        """What it asks of the devices. `features` are the user's own, by name.

        That is all that its inputs ask, unless its answers were found not to move with them.
        """
        columns, seen = columns_with(features), self.sensitivity or Sensitivity()
        needs_clock = needs_gain = False
        for name in self.columns:
            column = columns.get(name, columns["response"])  # An unknown one may need as much.
            needs_clock |= column.needs_clock and (seen.sees_delay or name not in PROBED_COLUMNS)
            needs_gain |= column.needs_gain and (seen.sees_level or name not in PROBED_COLUMNS)
        return Column(needs_clock=needs_clock, needs_gain=needs_gain)

    def with_sensitivity(self, rows: Rows, labels: np.ndarray) -> Self:
        """A copy whose `sensitivity` was measured on some of these rows; see `measure_sensitivity`."""

        def answer(changed: Rows) -> np.ndarray:
            return self.target.bounded(np.asarray(self.infer(self.weights, changed)))

        return replace(self, sensitivity=measure_sensitivity(answer, self.columns, rows, self.target, labels))

    def to(self, device: torch.device | str) -> Self:
        """A copy that predicts on that device."""
        return replace(self, inference_device=torch.device(device))

    @property
    def weights(self) -> Weights:
        """The fitted weights."""
        if self.fitted is None:
            raise InputError(f"this {type(self).__name__} has not been fitted")
        return self.fitted.weights

    def fit(self, train: Rows, validation: Rows, device: torch.device | str = "cpu", seed: int = 0) -> Self:
        """A copy trained on `train`, with stopping, choices and the interval taken from `validation`."""
        lesson = self._checked(Lesson(train, validation, seed, self.run))
        with lesson.seeded():
            fit = self.learn(train, validation, torch.device(device), lesson.seed)
        return self._with_fit(fit, lesson, device)

    def fit_together(self, lessons: Sequence[Lesson], device: torch.device | str = "cpu") -> list[Self]:
        """What `fit` gives for each lesson, for a model that `learns_together`."""
        fits = self.learn_together([self._checked(lesson) for lesson in lessons], torch.device(device))
        return [self._with_fit(fit, lesson, device) for fit, lesson in zip(fits, lessons, strict=True)]

    def _checked(self, lesson: Lesson) -> Lesson:
        self.check_target()
        for rows in (lesson.train, lesson.validation):
            _check_columns(rows, [*self.columns, *self.labels])
            self.target.check(np.asarray(rows[self.target.column]))
        return lesson

    def _with_fit(self, fit: Fit, lesson: Lesson, device: torch.device | str) -> Self:
        target, train, validation = self.target, lesson.train, lesson.validation
        exposure = self.exposure | UNRECORDED if self.fitted else UNRECORDED
        domain = Domain.of(train) if target.column == DISTANCE.column else None
        fitted = replace(self.to(device), fitted=fit, domain=domain, exposure=exposure, run=TrainingRun())
        answers, labels = fitted.predict(validation), np.asarray(validation[target.column])
        # Answers of shape (rows, 1) would broadcast against the labels, and still give a believable error.
        require(
            answers.shape == labels.shape,
            f"{type(self).__name__} must answer in the shape of {target.column}, {labels.shape}, got {answers.shape}",
        )
        return replace(
            fitted.with_sensitivity(validation, np.asarray(train[target.column])),
            interval_scale=conformal_scale(fitted.scores(validation, answers)) if target.has_interval else None,
            validation_error=float(target.metric(answers, labels).mean()),
        )

    def predict(self, rows: Rows) -> np.ndarray:
        """The answers to its target, in the label's unit and shape."""
        _check_columns(rows, self.columns)
        answers = np.asarray(self.infer(self.weights, rows))
        require(np.isfinite(answers).all(), f"the {type(self).__name__} answers with NaN or infinite values")
        return self.target.bounded(answers)

    def require_distance(self) -> None:
        """Raise unless its answers are distances in metres."""
        require(
            self.target.column == DISTANCE.column,
            f"this model was trained with target={self.target.name}, so it gives no distance",
        )

    def predict_m(self, rows: Rows) -> np.ndarray:
        """Distances, at least 1 cm, shape (rows,). A model of another target refuses."""
        self.require_distance()
        return DISTANCE.bounded(self.predict(rows))

    def scores(self, rows: Rows, answers: np.ndarray | None = None) -> np.ndarray:
        """Each labelled row's error in units of its `spread`. Pass the `answers` if they are already known."""
        answers = self.predict(rows) if answers is None else answers
        return self.target.deviation(answers, np.asarray(rows[self.target.column])) / self.spread(self.weights, rows)

    def knows(self, rows: Rows, predicted_m: np.ndarray) -> np.ndarray:
        """Whether each row and its answer are like those that it was fitted on.

        Without a `domain` it cannot tell, so it vouches for no row of a job or a recording, which all say whether
        they are real. A bare table is taken to be like its own. So is any row for a calibration, which is made for
        the user's one room.
        """
        return self.recognises(rows, as_tensor(predicted_m)).numpy()

    def recognises(self, columns: Columns, predicted_m: torch.Tensor) -> torch.Tensor:
        """`knows` in torch."""
        if self.domain:
            return self.domain.knows(columns, predicted_m)
        return torch.full_like(predicted_m, IS_REAL not in columns or self.is_calibration, dtype=torch.bool)

    @property
    def is_calibration(self) -> bool:
        """Whether `calibrate` saved it."""
        return bool(self.fitted and self.fitted.report.get("about", "").startswith(CALIBRATED))

    def interval(self, rows: Rows, answers: np.ndarray | None = None) -> np.ndarray:
        """The 90% interval's ends for rows like its own, shape (rows, 2). Pass the `answers` if they are known."""
        require(self.target.has_interval, f"the answers to target={self.target.name} have no interval")
        answers = self.predict(rows) if answers is None else answers
        half_width = (self.interval_scale or 0) * self.spread(self.weights, rows)
        return self.target.interval(answers.astype(float), np.full(len(answers), half_width, float))

    def interval_m(
        self, rows: Rows, predicted_m: np.ndarray | None = None, elsewhere_m: ArrayLike = ANY_ROOM_M
    ) -> np.ndarray:
        """A distance's 90% interval for any rows, shape (rows, 2). Pass `predicted_m` if it is already known.

        Its errors say nothing about a row that it does not know. There the interval also takes in `elsewhere_m`,
        which has shape (2,) or (rows, 2).
        """
        self.require_distance()
        predicted_m = self.predict_m(rows) if predicted_m is None else predicted_m
        own_m = self.interval(rows, predicted_m).clip(min=0)  # A transform of one's own may reach below zero.
        widened_m = np.where([True, False], np.minimum(own_m, elsewhere_m), np.maximum(own_m, elsewhere_m))
        return np.where(self.knows(rows, predicted_m)[:, None], own_m, widened_m)


def all_positive(*settings: float) -> bool:
    """Whether each is above zero and finite. `min` would let a NaN through."""
    return all(0 < setting < math.inf for setting in settings)


def conformal_scale(scores: np.ndarray) -> float:
    """The score that a new row stays under with 90% probability, by split conformal prediction.

    With fewer than nine scores, it is their largest.
    """
    rank = min(math.ceil(COVERAGE * (len(scores) + 1)), len(scores))
    return float(np.sort(scores)[rank - 1])


def _check_columns(rows: Rows, columns: Sequence[str]) -> None:
    for name in columns:
        require(name in rows, f"the model reads a column {name!r}, which the data lack")
        is_checked = isinstance(rows[name], LazyColumn)  # when its rows are made
        require(is_checked or np.isfinite(rows[name]).all(), f"the column {name!r} holds NaN or infinite values")


def over_microphones(values: torch.Tensor, ndim: int) -> torch.Tensor:
    """The mean over an array's microphones, if `values` have that axis. Without it they have `ndim` axes."""
    return values.mean(1) if values.ndim > ndim else values


def column_matrix(rows: Columns, columns: Sequence[str], compares_microphones: bool = False) -> torch.Tensor:
    """Columns flattened side by side, float32, shape (rows, values).

    A built-in scalar that each microphone has gives their mean and, if they are compared, each one's departure from it.
    """
    parts = []
    for name in columns:
        values = as_tensor(rows[name]).reshape(len(rows[name]), -1).float()
        if name in COLUMNS and COLUMNS[name].is_scalar and values.shape[1] > 1:
            mean = values.mean(1, keepdim=True)
            values = torch.cat([mean, values - mean], 1) if compares_microphones else mean
        parts.append(values)
    return torch.cat(parts, -1)


def standardiser(values: torch.Tensor) -> Weights:
    """The `mean` and `scale` of training values (rows, values). A constant column gets scale 1."""
    deviation = values.std(0, correction=0)
    return {"mean": values.mean(0), "scale": torch.where(deviation > 1e-6, deviation, 1.0)}


def standardised(values: torch.Tensor, weights: Weights) -> torch.Tensor:
    """Apply a `standardiser`."""
    return (values - weights["mean"]) / weights["scale"]
