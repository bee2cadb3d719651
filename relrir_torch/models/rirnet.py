"""The network on the relative response itself, which the paper's conclusion proposes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from relrir_torch.errors import require
from relrir_torch.models.base import Prediction, Weights, over_microphones
from relrir_torch.models.neural import OneCycleModel, bounded_exp
from relrir_torch.models.rirnet_layers import ResponseNetwork
from relrir_torch.rows import Columns, Rows, in_memory
from relrir_torch.targets import Target

_SPREAD_LOSS_WEIGHT = 0.02  # small, so that the shared layers serve the distance first
_LEAST_INPUT_SCALE = 0.05  # keeps an input that barely varied in training from exploding in another room
_ROWS_AT_ONCE = 256  # their upsampled openings stay in the processor's cache


@dataclass(frozen=True, kw_only=True)
class RirNet(OneCycleModel):
    """Reads a `ResponseShape`, so by default it sees neither delay nor level.

    Attributes:
        sees_delay: Add the first arrival's time, which needs a shared clock.
        sees_level: Add the response's energy, which needs known gains.
        width: Of the network on each reflection. 0 reads the energy profile alone.
        input_noise: Blurs the inputs in training, so that it cannot lean on the simulator's fine detail.
        per_row_interval: Widen the interval where the network expects to be wrong. That expectation
            holds only in rooms like those of its training.
    """

    sees_delay: bool = False
    sees_level: bool = False
    width: int = 48
    input_noise: float = 0.0
    per_row_interval: bool = True
    epochs: int = 20
    batch_size: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            all(0 <= each < math.inf for each in (self.width, self.input_noise)), "rirnet's settings must be positive"
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return (
            "opening",
            "profile_db",
            *["first_arrival_m"] * self.sees_delay,
            *["level_db"] * self.sees_level,
        )

    def check_target(self) -> None:
        super().check_target()
        require(
            self.target.n_outputs == 1 and not self.target.compares_microphones,
            f"rirnet gives one number and does not compare microphones, so it cannot serve target={self.target.name}",
        )

    def new_network(self) -> ResponseNetwork:
        return ResponseNetwork(self.width, self.sees_delay + self.sees_level, self.input_noise)

    def module_inputs(self, batch: Columns) -> tuple[torch.Tensor, ...]:
        opening, profile_db, *extras = (torch.as_tensor(batch[name], dtype=torch.float32) for name in self.columns)
        extras = [over_microphones(each, 1) for each in extras]
        if self.sees_delay:
            extras[0] = extras[0].clamp_min(0.01).log()
        return opening, profile_db, torch.stack(extras, -1) if extras else opening.new_empty(len(opening), 0)

    def batches(self, rows: Rows) -> Iterator[tuple[torch.Tensor, ...]]:
        return zip(*(each.split(_ROWS_AT_ONCE) for each in self.module_inputs(rows)), strict=True)

    def training_columns(self, network: ResponseNetwork, rows: Rows) -> list[torch.Tensor]:
        """The labels, and then `ResponseNetwork.summarise` of all rows: the inputs of its `head`."""
        rows = in_memory(rows)
        parts = [network.summarise(*batch) for batch in self.batches(rows)]
        return [torch.tensor(rows[self.target.column]).float(), *map(torch.cat, zip(*parts, strict=True))]

    def standardise(self, network: ResponseNetwork, columns: list[torch.Tensor]) -> None:
        _, scalars, _ = columns
        network.mean.copy_(scalars.mean(0))
        network.scale.copy_(scalars.std(0, correction=0).clamp_min(_LEAST_INPUT_SCALE))

    @staticmethod
    def loss(target: Target, network: ResponseNetwork, *columns: torch.Tensor) -> torch.Tensor:
        labels, scalars, peaks = columns
        output, log_spread = network.head(scalars, peaks).unbind(-1)
        error = target.loss(output, labels)
        # The spread learns a Laplace scale for the error, without a say in the answer.
        return error.mean() + _SPREAD_LOSS_WEIGHT * (error.detach() * (-log_spread).exp() + log_spread).mean()

    def forward(self, network: ResponseNetwork, *inputs: torch.Tensor) -> torch.Tensor:
        """Answers and spreads, shape (batch, 2)."""
        output, log_spread = network(*inputs).unbind(-1)
        return torch.stack([self.target.decode(output.float()), bounded_exp(log_spread)], -1)

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self.outputs(weights, rows)[:, 0]

    def spread(self, weights: Weights, rows: Rows) -> np.ndarray | float:
        return self.outputs(weights, rows)[:, 1] if self.per_row_interval else 1.0

    def prediction(self, outputs: torch.Tensor, columns: Columns) -> Prediction:
        return Prediction(outputs[:, 0], outputs[:, 1] if self.per_row_interval else 1.0)
