"""The network on the echogram, which is made to carry over from simulated rooms to real ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import nn

from relrir_torch.errors import require
from relrir_torch.features.room_volume import UNKNOWN_VOLUME_M3
from relrir_torch.models.base import Fit, Prediction, Weights, all_positive, over_microphones
from relrir_torch.models.echonet_layers import (
    TYPICAL_VOLUME_M3,
    EchogramNetwork,
    lack_of_bass,
    trust_in_views,
    views_db,
)
from relrir_torch.models.neural import OneCycleModel, bounded_exp
from relrir_torch.rows import Columns, Rows, as_tensor, in_memory
from relrir_torch.targets import Positive, Target

_TOLD_SHARE = 0.5  # Training tells the volume for this share of the rows.
_VOLUME_GUESS_SPREAD = 0.15  # The told volume's logarithm errs by this much, so that a guess within a quarter does.
# Errors in log distance below about this count by their square. Where a response fits both a near wearer in a small
# room and a far one in a large room, the answer then lies between them instead of jumping from one to the other.
_ROUNDING = 0.5
# These two weights are small, so that the shared layers serve the distance first.
_SPREAD_LOSS_WEIGHT = 0.07
_VOLUME_LOSS_WEIGHT = 0.2
_LEAST_INPUT_SCALE_DB = 1.0  # keeps an input that barely varied in training from exploding in another room
_ROWS_TO_STANDARDISE = 20_000
# What measured rooms may set after training, with the values that change nothing. The last two need `reads_known_db`.
NEUTRAL_FACTORS = {"distance_factor": 1.0, "spread_factor": 1.0, "bassless_factor": 1.0, "least_spread": 0.0}


class Answers(NamedTuple):
    """What the ensemble says of each row. Each has shape (rows,).

    Attributes:
        spread: The mean absolute error that it expects in the logarithm of its distance.
        volume_m3: Its own guess at the room's volume.
    """

    distance_m: np.ndarray
    spread: np.ndarray
    volume_m3: np.ndarray


def _without_factors(weights: Weights) -> Weights:
    return weights | {name: torch.full((2,), value) for name, value in NEUTRAL_FACTORS.items() if name in weights}


@dataclass(frozen=True, kw_only=True)
class EchoNet(OneCycleModel):
    """Reads an echogram, and the room's volume where that is known. It sees neither delay nor level.

    Attributes:
        width: Of each member's convolutions.
        n_members: The answer is the geometric mean of this many networks'.
        input_noise: Blurs the inputs in training, so that it cannot lean on the simulator's fine detail.
        reads_known_db: Whether it reads how well each band is known, which `estimator=bayes` tells.
    """

    width: int = 32
    n_members: int = 4
    input_noise: float = 0.8
    reads_known_db: bool = False
    epochs: int = 12
    batch_size: int = 256
    learning_rate: float = 4e-3
    weight_decay: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            all_positive(self.width, self.n_members) and 0 <= self.input_noise < math.inf,
            "echonet's settings must be positive",
        )
        require(self.n_members % 2 == 0, f"echonet's n_members must be even, got {self.n_members}")

    @property
    def columns(self) -> tuple[str, ...]:
        return ("echogram_db", "room_volume_m3", *["known_db"] * self.reads_known_db)

    def check_target(self) -> None:
        super().check_target()
        target = self.target
        require(
            isinstance(target, Positive) and target.n_outputs == 1 and not target.compares_microphones,
            f"echonet gives one positive number and does not compare microphones, so it cannot serve "
            f"target={target.name}",
        )

    def new_network(self) -> EchogramNetwork:
        return EchogramNetwork(self.width, self.n_members, self.input_noise, self.reads_known_db)

    def throwaway_network(self, weights: Weights | None = None) -> nn.Module:
        """The one with its own weights is kept, since building it takes longer than answering for one recording."""
        return self._own_network if self.fitted and weights is self.weights else super().throwaway_network(weights)

    @cached_property
    def _own_network(self) -> nn.Module:
        return super().throwaway_network(self.weights)

    def training_columns(self, network: EchogramNetwork, rows: Rows) -> list[torch.Tensor]:
        rows = in_memory({name: rows[name] for name in (*self.labels, *self.columns)})
        return [torch.as_tensor(column, dtype=torch.float32) for column in rows.values()]

    def standardise(self, network: EchogramNetwork, columns: list[torch.Tensor]) -> None:
        views = views_db(columns[1][:_ROWS_TO_STANDARDISE])
        weights = torch.ones_like(views[..., :1])
        if self.reads_known_db:  # What an unknown band holds says nothing about a known one's spread.
            weights = trust_in_views(over_microphones(columns[3][:_ROWS_TO_STANDARDISE], 2)) + 1e-6
        weights = weights / weights.sum(0)
        network.mean.copy_((weights * views).sum(0))
        network.scale.copy_((weights * (views - network.mean).square()).sum(0).sqrt().clamp_min(_LEAST_INPUT_SCALE_DB))

    @staticmethod
    def loss(target: Target, network: EchogramNetwork, *columns: torch.Tensor) -> torch.Tensor:
        labels, echogram_db, volume_m3, *known_db = columns
        if network.training:
            guess_m3 = volume_m3 * (_VOLUME_GUESS_SPREAD * torch.randn_like(volume_m3)).exp()
            told_m3 = guess_m3 * (torch.rand_like(volume_m3) < _TOLD_SHARE)
        else:
            told_m3 = volume_m3 * (torch.arange(len(volume_m3), device=volume_m3.device) % 2)
        output, log_spread, log_volume = network(echogram_db, told_m3, *known_db)
        error = (output - target.encode(labels)[:, None]).abs()
        # The spread learns a Laplace scale for the error, without a say in the distance.
        spread_loss = error.detach() * (-log_spread).exp() + log_spread
        volume_error = (log_volume - (volume_m3.clamp_min(1) / TYPICAL_VOLUME_M3).log()[:, None]).abs()
        volume_error = volume_error * (volume_m3 > 0)[:, None]
        rounded_error = (error.square() + _ROUNDING**2).sqrt()
        return (rounded_error + _SPREAD_LOSS_WEIGHT * spread_loss + _VOLUME_LOSS_WEIGHT * volume_error).mean()

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        """Factors that were set for the earlier weights do not hold for fine-tuned ones."""
        fit = super().learn(train, validation, device, seed)
        return replace(fit, weights=_without_factors(fit.weights))

    def rescaled(self, **factors: Sequence[float]) -> Self:
        """A copy with only these of the `NEUTRAL_FACTORS` set, each for rows without a volume and for rows with one."""
        given = {name: torch.tensor(each).float() for name, each in factors.items()}
        return replace(self, fitted=Fit(_without_factors(self.weights) | given))

    def forward(self, network: EchogramNetwork, *inputs: torch.Tensor) -> torch.Tensor:
        """The `Answers`, shape (batch, 3)."""
        outputs = network(*inputs).mean(-1).float()
        answer, (spread, volume) = self.target.decode(outputs[0]), bounded_exp(outputs[1:])
        is_told = (inputs[1] > 0).long()
        answer, spread = answer * network.distance_factor[is_told], spread * network.spread_factor[is_told]
        if self.reads_known_db:
            answer = answer * network.bassless_factor[is_told] ** lack_of_bass(inputs[2])
            spread = spread.maximum(network.least_spread[is_told])
        return torch.stack([answer, spread, volume * TYPICAL_VOLUME_M3], -1)

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self.outputs(weights, rows)[:, 0]

    def answers(self, weights: Weights, rows: Rows) -> Answers:
        """All that it says of these rows."""
        return Answers(*self.outputs(weights, rows).T)

    def common_volume_m3(self, rows: Rows) -> float:
        """Its guess at the volume of the one room that these rows are from. That is steadier than each one's."""
        rows = rows | {"room_volume_m3": np.full(len(rows["echogram_db"]), UNKNOWN_VOLUME_M3)}
        return float(np.exp(np.log(self.answers(self.weights, rows).volume_m3).mean()))

    def scores(self, rows: Rows, answers: np.ndarray | None = None) -> np.ndarray:
        return super().scores(rows, self._middles(rows, answers))

    def interval(self, rows: Rows, answers: np.ndarray | None = None) -> np.ndarray:
        return super().interval(rows, self._middles(rows, answers))

    def _middles(self, rows: Rows, answers: np.ndarray | None) -> np.ndarray:
        return (self.predict(rows) if answers is None else answers) / self._distance_factor(rows).numpy()

    def _distance_factor(self, columns: Columns) -> torch.Tensor:
        """Each row's. It leans low, as relative errors ask, so an interval lies around the answer without it."""
        return self.weights["distance_factor"][(as_tensor(columns["room_volume_m3"]) > 0).long()]

    def prediction(self, outputs: torch.Tensor, columns: Columns) -> Prediction:
        return Prediction(outputs[:, 0], outputs[:, 1], outputs[:, 0] / self._distance_factor(columns))

    def spread(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self.answers(weights, rows).spread
