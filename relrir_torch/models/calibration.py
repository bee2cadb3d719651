"""The calibrations of format version 1: a `RirNet`, corrected for one room. New ones are `CalibratedEchoNet`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from relrir_torch.models.base import DB_PER_NEPER, Fit, Model, Prediction, Predictor, Weights
from relrir_torch.models.ridge import fit_ridge, profile_ratios_db
from relrir_torch.models.rirnet import RirNet
from relrir_torch.rows import Columns, Rows

_PREFIX = "network."  # of the names of the network's weights


@dataclass(frozen=True, kw_only=True)
class RoomCalibration(Model):
    """Ridge regression of the network's error in log distance, on its answer and the energy profile.

    With few recordings that only rescales the network; with more, it learns the room. The network's
    weights are saved with it, so a calibration does not change when the shipped model does.
    """

    width: int
    strengths: tuple[float, ...] = (10.0, 30.0, 100.0, 300.0, 1e3, 1e4)
    can_fine_tune: ClassVar[bool] = True
    is_calibration: ClassVar[bool] = True

    @property
    def columns(self) -> tuple[str, ...]:
        return ("opening", "profile_db")

    def _network(self, weights: Weights) -> Predictor:
        own = {name.removeprefix(_PREFIX): value for name, value in weights.items() if name.startswith(_PREFIX)}
        return RirNet(width=self.width, fitted=Fit(own)).predictor()

    @torch.no_grad()
    def _inputs(self, network: Predictor, rows: Columns) -> tuple[torch.Tensor, torch.Tensor]:
        guess = network(rows).answer.double().log()
        # In decibels, like the other inputs.
        return guess, torch.cat([DB_PER_NEPER * guess[:, None], profile_ratios_db(rows["profile_db"])], -1)

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        guess, inputs = self._inputs(self._network(self.weights), train)
        ridge = fit_ridge(inputs, torch.tensor(train["distance_m"]).double().log() - guess, self.strengths)
        return Fit(self.weights | ridge.weights, ridge.report)

    def _answers(self, weights: Weights, network: Predictor, rows: Columns) -> torch.Tensor:
        guess, inputs = self._inputs(network, rows)
        return (guess + inputs @ weights["slope"] + weights["offset"]).exp()

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self._answers(weights, self._network(weights), rows).numpy()

    def predictor(self) -> Predictor:
        network = self._network(self.weights)
        return lambda columns: Prediction(self._answers(self.weights, network, columns))
