"""What a job learns: a label, the transform that models learn it through, and a metric. See docs/targets.md."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from relrir_torch import named_code
from relrir_torch.errors import require
from relrir_torch.metrics import best_constant_m, errors_pct

_PAPER_FEATURES = ("t60_s", "c50_db", "drr_db", "srr_db", "sparseness")
_ROUNDING = 1e-3  # `check` takes differences below this share of the largest value for rounding.


@dataclass(frozen=True)
class Target:
    """A number that is learnt as it is, and judged by its absolute error. A subclass sets at least `label`.

    Labels and answers have shape (rows,), or (rows, values) if the label is a vector.

    Attributes:
        label: The name of a column, or the function of a column of one's own, with its `needs`.
        unit: That of `error`.
        n_outputs: How many numbers `encode` makes of one label.
        features: What the models on named features read by default.
        baselines: Columns that estimate the label without learning, by the names that results give them.
        compares_microphones: Whether it shows in how an array's microphones differ. If not, models average over them.
    """

    label: ClassVar[str | Callable[..., torch.Tensor]]
    unit: ClassVar[str] = ""
    n_outputs: ClassVar[int] = 1
    features: ClassVar[tuple[str, ...]] = _PAPER_FEATURES
    baselines: ClassVar[Mapping[str, str]] = {}
    compares_microphones: ClassVar[bool] = False

    def __post_init__(self) -> None:
        label = getattr(self, "label", None)
        require(isinstance(label, str) or callable(label), f"{self.name} needs a label: a column's name, or a function")
        require(
            isinstance(label, str) or hasattr(label, "needs"),
            f"the label of {self.name} must say what it is given, as in {self.column}.needs = ['room_size_m']",
        )

    @property
    def name(self) -> str:
        """What `target=` calls it."""
        kind = type(self)
        return kind.__name__.lower() if named_code.is_built_in(kind) else named_code.dotted_name(kind)

    @property
    def column(self) -> str:
        """The name of the label's column."""
        return self.label if isinstance(self.label, str) else self.label.__name__

    @property
    def own_columns(self) -> dict[str, Any]:
        """What a recipe's `features` must hold for its rows to have the label."""
        # A function in a class's body has become a method.
        return {} if isinstance(self.label, str) else {self.column: getattr(self.label, "__func__", self.label)}

    @property
    def output_shape(self) -> tuple[int, ...]:
        """That of one encoded label."""
        return () if self.n_outputs == 1 else (self.n_outputs,)

    def encode(self, labels: torch.Tensor) -> torch.Tensor:
        """The transform: what a model is to output for these labels, shape `(rows, *output_shape)`."""
        return labels

    def decode(self, outputs: torch.Tensor) -> torch.Tensor:
        """The answers that a model's outputs stand for."""
        return outputs

    def loss(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """What networks minimise, shape (rows,)."""
        miss = (outputs - self.encode(labels)).reshape(len(outputs), -1)
        return miss.norm(dim=-1) if self.output_shape else miss[:, 0].abs()

    def error(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """How wrong each answer is, in `unit`. Shape (rows,)."""
        return np.linalg.norm((answers - labels).reshape(len(labels), -1), axis=-1)

    def metric(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """What settings and the constant are chosen by, shape (rows,). Only for distance is it not `error`."""
        return self.error(answers, labels)

    def constant(self, labels: np.ndarray) -> Any:
        """The one answer with the least mean `metric` on these labels, among up to a thousand of them.

        That holds for any metric, so a subclass needs no formula for it.
        """
        candidates = labels[np.argsort(labels.reshape(len(labels), -1)[:, 0])][:: -(-len(labels) // 1000)]
        return min(
            np.unique(candidates, axis=0), key=lambda each: self.metric(np.full_like(labels, each), labels).mean()
        )

    def check(self, labels: np.ndarray) -> None:
        """Raise unless it can learn these labels."""
        require(len(labels), "fitting needs at least one row")
        values = torch.tensor(labels).double()
        outputs = self.encode(values)
        require(
            outputs.shape[1:] == self.output_shape,
            f"{self.name} has n_outputs = {self.n_outputs}, but encodes a label as shape {tuple(outputs.shape[1:])}",
        )
        require(outputs.isfinite().all(), f"{self.name} encodes some values of {self.column} as NaN or infinity")
        answers = self.decode(outputs)
        require(answers.shape == values.shape, f"{self.name} must decode to the shape of {self.column}")
        # The median passes over a few labels that `decode` holds within its range.
        require(
            (self.encode(answers) - outputs).abs().median() <= _ROUNDING * outputs.abs().max().clamp_min(1),
            f"the decode of {self.name} must undo its encode",
        )
        truth = values.numpy()
        of_right, of_wrong = self.metric(truth, truth), self.metric(np.roll(truth, 1, 0), truth)
        require(np.shape(of_right) == (len(labels),), f"{self.name} must give one error for each row")
        require(
            not np.any(of_wrong < of_right - _ROUNDING * np.abs(of_wrong).max()),
            f"the error of {self.name} must be least for the right answer, so it cannot have a sign or be a score",
        )

    def bounded(self, answers: np.ndarray) -> np.ndarray:
        """The answers, moved into the range that has a meaning."""
        return answers

    @property
    def has_interval(self) -> bool:
        """Whether answers have an order, so that the next three methods have a meaning."""
        return self.n_outputs == 1

    def deviation(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The least `half_width` with which each answer's `interval` covers its label, shape (rows,)."""
        return (self.encode(torch.tensor(answers)) - self.encode(torch.tensor(labels))).abs().numpy()

    def interval(self, answers: np.ndarray, half_width: np.ndarray) -> np.ndarray:
        """The ends (rows, 2) that lie `half_width` (rows,) from the answers, once all are encoded."""
        return self.ends(torch.tensor(answers), torch.tensor(half_width)).numpy()

    def ends(self, answers: torch.Tensor, half_width: torch.Tensor) -> torch.Tensor:
        """`interval` in torch, so that it can be exported."""
        outputs = self.encode(answers)
        return torch.stack([self.decode(outputs - half_width), self.decode(outputs + half_width)], -1).sort().values

    def covers(self, ends: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Whether each `interval` holds its label."""
        return (ends[:, 0] <= labels) & (labels <= ends[:, 1])


class Positive(Target):
    """A quantity above zero, which is learnt as its natural logarithm.

    Attributes:
        least: No answer is lower. A model that is linear in the label can answer below zero, which has no logarithm.
        log_range: Outputs are held within it, so that none overflows.
    """

    least: ClassVar[float] = 1e-12
    log_range: ClassVar[tuple[float, float]] = (-27, 27)

    def encode(self, labels: torch.Tensor) -> torch.Tensor:
        return labels.log()

    def decode(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.clamp(*self.log_range).exp()

    def check(self, labels: np.ndarray) -> None:
        require((labels > 0).all(), f"fitting needs positive values of {self.column}, but it is unknown or 0 in a row")
        super().check(labels)

    def bounded(self, answers: np.ndarray) -> np.ndarray:
        return np.maximum(answers, self.least)


class Angle(Target):
    """Degrees on a circle, which are learnt as their cosine and sine. An interval's ends may pass 0 or 360."""

    unit, n_outputs = "deg", 2

    def encode(self, labels: torch.Tensor) -> torch.Tensor:
        return torch.stack([labels.deg2rad().cos(), labels.deg2rad().sin()], -1)

    def decode(self, outputs: torch.Tensor) -> torch.Tensor:
        return torch.atan2(outputs[:, 1], outputs[:, 0]).rad2deg()

    def error(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.abs((answers - labels + 180) % 360 - 180)

    def bounded(self, answers: np.ndarray) -> np.ndarray:
        return answers % 360 % 360  # Rounding makes the first remainder of a tiny negative angle 360.

    @property
    def has_interval(self) -> bool:
        return True

    def deviation(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return Angle.error(self, answers, labels)

    def interval(self, answers: np.ndarray, half_width: np.ndarray) -> np.ndarray:
        return answers[:, None] + np.minimum(half_width, 180)[:, None] * [-1, 1]

    def covers(self, ends: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (labels - ends[:, 0]) % 360 <= ends[:, 1] - ends[:, 0]


class Classes(Target):
    """One of `n_outputs` classes, numbered from 0. Models output a score for each, and the highest wins."""

    unit, n_outputs = "% wrong", 2

    def encode(self, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.one_hot(labels.long(), self.n_outputs).float()

    def decode(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.argmax(-1).where(outputs.isfinite().all(-1), math.nan)

    def loss(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(outputs, labels.long(), reduction="none")

    def error(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return 100.0 * (answers != labels)

    def check(self, labels: np.ndarray) -> None:
        require(
            np.isin(labels, range(self.n_outputs)).all(),
            f"{self.name} has n_outputs = {self.n_outputs}, so {self.column} must hold whole numbers from 0 to "
            f"{self.n_outputs - 1}",
        )
        super().check(labels)


class Distance(Positive):
    """From the source to the far device. Its metric is the paper's relative error in percent, Eq. (11)."""

    label, unit = "distance_m", "m"
    baselines = {"gcc_phat": "gcc_phat_m", "first_arrival": "first_arrival_m"}  # noqa: RUF012
    least, log_range = 0.01, (-7, 5)  # 1 mm to 150 m

    def metric(self, answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return errors_pct(answers, labels)

    def constant(self, labels: np.ndarray) -> float:
        return best_constant_m(labels)


class Direction(Angle):
    """The source's azimuth, as the far device's array sees it."""

    label, features, compares_microphones = "azimuth_deg", ("arrival_direction",), True
    baselines = {"first_arrival": "arrival_azimuth_deg"}  # noqa: RUF012


class T60(Positive):
    """The room's true reverberation time."""

    label, unit, features = "true_t60_s", "s", (*_PAPER_FEATURES, "decay_fit_s")
    baselines = {"decay_fit": "decay_fit_s"}  # noqa: RUF012


class Volume(Positive):
    """The room's volume."""

    label, unit = "room_volume_m3", "m3"


DISTANCE = Distance()
TARGETS = {each.name: each for each in (DISTANCE, Direction(), T60(), Volume())}
