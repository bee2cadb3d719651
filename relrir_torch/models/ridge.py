"""A linear model on the energy profile, simple enough to fit from a few recordings in one room."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from relrir_torch.errors import require
from relrir_torch.models.base import (
    Fit,
    Model,
    Prediction,
    Predictor,
    Weights,
    all_positive,
    column_matrix,
    over_microphones,
)
from relrir_torch.rows import Columns, Rows, as_tensor

# Neighbouring bands and spans of the profile are merged in groups of these sizes, so that there are few weights to fit.
_BAND_GROUPS = (3, 1, 1, 1, 1)  # Below 700 Hz a single band has too few room modes to be steady.
_SPAN_GROUPS = (1, 2, 2, 2, 2, 3)  # The direct sound keeps a span of its own.


def profile_ratios_db(profile_db: np.ndarray | torch.Tensor) -> torch.Tensor:
    """Each span's energy over its band's later energy, from `profile_db` (rows, 7, 12). Shape (rows, values).

    Within one band, the devices' frequency responses cancel as their gains do. An array's energies are averaged.
    """
    energy = over_microphones(10 ** (as_tensor(profile_db).double() / 10), 3)
    spans = torch.stack([part.sum(-1) for part in energy.split(list(_SPAN_GROUPS), -1)], -1)
    later = spans.flip(-1).cumsum(-1).flip(-1)[..., 1:]
    ratios_db = 10 * (spans[..., :-1] / later).log10()
    return torch.cat([part.mean(1) for part in ratios_db.split(list(_BAND_GROUPS), 1)], -1)


def fit_ridge(inputs: torch.Tensor, target: torch.Tensor, strengths: Sequence[float]) -> Fit:
    """Ridge regression (Hoerl and Kennard, 1970) of `target` (rows,) or (rows, outputs) on `inputs` (rows, values).

    It returns the weights `slope` and `offset` at the strength with the least leave-one-out error. That error has a
    closed form, so one singular value decomposition serves every strength.
    """
    mean, offset = inputs.mean(0), target.mean(0)
    left, singular, right = torch.linalg.svd(inputs - mean, full_matrices=False)
    centred = (target - offset).movedim(0, -1)
    projected = centred @ left

    def leave_one_out(strength: float) -> float:
        kept = singular.square() / (singular.square() + strength)
        leverage = left.square() @ kept + 1 / len(target)
        return float(((centred - (kept * projected) @ left.T) / (1 - leverage)).square().mean())

    strength = min(strengths, key=leave_one_out)
    slope = ((singular / (singular.square() + strength) * projected) @ right).movedim(-1, 0)
    return Fit({"slope": slope, "offset": offset - mean @ slope}, {"device": "cpu", "chosen": {"strength": strength}})


@dataclass(frozen=True, kw_only=True)
class ProfileRidge(Model):
    """Ridge regression of the encoded label on `profile_ratios_db`. It sees neither delay nor level.

    Profiles do not show how an array's microphones differ. For a target that needs that, it reads its features.
    """

    strengths: tuple[float, ...] = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
    follows_target: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(self.strengths and all_positive(*self.strengths), "the ridge strengths must be positive")

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.target.features) if self.target.compares_microphones else ("profile_db",)

    def _inputs(self, rows: Columns) -> torch.Tensor:
        if self.target.compares_microphones:
            return column_matrix(rows, self.columns, compares_microphones=True).double()
        return profile_ratios_db(rows["profile_db"])

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        wanted = self.target.encode(torch.tensor(train[self.target.column]).double()).double()
        return fit_ridge(self._inputs(train), wanted, self.strengths)

    def _answers(self, weights: Weights, rows: Columns) -> torch.Tensor:
        return self.target.decode(self._inputs(rows) @ weights["slope"] + weights["offset"])

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self._answers(weights, rows).numpy()

    def predictor(self) -> Predictor:
        return lambda columns: Prediction(self._answers(self.weights, columns))
