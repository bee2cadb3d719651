"""The base of models on named scalar features."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from relrir_torch.errors import require
from relrir_torch.features import FEATURE_NAMES
from relrir_torch.features.column import Column
from relrir_torch.features.columns import COLUMNS, LABEL_COLUMNS
from relrir_torch.models.base import Model, column_matrix
from relrir_torch.rows import Columns
from relrir_torch.targets import Direction


class _TargetsFeatures(tuple[str, ...]):
    """Features that nobody chose, so that `replace(model, target=...)` takes the new target's."""


@dataclass(frozen=True, kw_only=True)
class TabularModel(Model):
    """Any scalar column will do as a feature, and so will `arrival_direction` and a column of one's own.

    Attributes:
        features: By default, or as `("auto",)`, they are the target's. Those of distance are the paper's five.
    """

    features: tuple[str, ...] = _TargetsFeatures(FEATURE_NAMES)
    follows_target: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if isinstance(self.features, _TargetsFeatures) or self.features == ("auto",):
            object.__setattr__(self, "features", _TargetsFeatures(self.target.features))
        require(self.features, "a model needs at least one feature")
        for name in self.features:
            is_scalar = COLUMNS.get(name, Column()).is_scalar or name in Direction.features
            require(is_scalar and name not in LABEL_COLUMNS, f"features must be among the measured scalars, not {name}")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.features

    def feature_matrix(self, rows: Columns) -> torch.Tensor:
        """The features side by side, shape (rows, values)."""
        return column_matrix(rows, self.features, self.target.compares_microphones)
