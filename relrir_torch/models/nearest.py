"""A baseline that only memorises: the label of the most similar training response."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from relrir_torch.models.base import Fit, Model, Prediction, Predictor, Weights, column_matrix, over_microphones
from relrir_torch.rows import Columns, Rows, as_tensor

# The envelope is the RMS over this many taps: 1 ms at 16 kHz, in which sound travels 34 cm.
_WINDOW_TAPS = 16
_HOP_TAPS = 8  # The windows overlap by half.
_ROWS_AT_ONCE = 256  # This many rows at a time are compared with the training set, which bounds the memory.


@dataclass(frozen=True, kw_only=True)
class NearestNeighbour(Model):
    """Compares the opening's envelope in half-millisecond steps, so that close positions look alike.

    Openings do not show how an array's microphones differ. For a target that needs that, it compares its features.
    """

    follows_target: ClassVar[bool] = True

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.target.features) if self.target.compares_microphones else ("opening",)

    def _envelopes(self, rows: Columns) -> torch.Tensor:
        if self.target.compares_microphones:
            return column_matrix(rows, self.columns, compares_microphones=True)
        power = over_microphones(as_tensor(rows["opening"]).float().square(), 2)
        return torch.nn.functional.avg_pool1d(power, _WINDOW_TAPS, _HOP_TAPS).sqrt()

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        label = self.target.column
        weights = {"envelopes": self._envelopes(train), label: torch.tensor(train[label])}
        return Fit(weights, {"device": "cpu"})

    def _answers(self, weights: Weights, envelopes: torch.Tensor) -> torch.Tensor:
        # Left to itself, `cdist` chooses its method by the number of rows, which an exported model does not know.
        apart = torch.cdist(envelopes, weights["envelopes"], compute_mode="use_mm_for_euclid_dist")
        return weights[self.target.column][apart.argmin(-1)]

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        return torch.cat([self._answers(weights, part) for part in self._envelopes(rows).split(_ROWS_AT_ONCE)]).numpy()

    def predictor(self) -> Predictor:
        return lambda columns: Prediction(self._answers(self.weights, self._envelopes(columns)))
