"""The network on the relative response itself, which the paper's conclusion proposes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from relrir_torch.errors import require
from relrir_torch.generate.rows import Rows
from relrir_torch.models.base import Fit, Model, Weights
from relrir_torch.models.rirnet_layers import ResponseNetwork


def _loss(network: torch.nn.Module, distance_m: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
    log_distance, log_spread = network(*inputs).unbind(-1)
    error = (log_distance - distance_m.log()).abs()
    # The spread learns a Laplace scale for the error, without a say in the distance.
    return error.mean() + 0.02 * (error.detach() * (-log_spread).exp() + log_spread).mean()


@dataclass(frozen=True, kw_only=True)
class RirNet(Model):
    """Reads a `ResponseShape`, so by default it sees neither delay nor level.

    Attributes:
        sees_delay: Add the first arrival's time, which needs a shared clock.
        sees_level: Add the response's energy, which needs known gains.
        width: Of the convolutions. 0 reads the energy profile alone.
        epochs: All are run, under a one-cycle schedule, and the best one's weights are kept.
    """

    sees_delay: bool = False
    sees_level: bool = False
    width: int = 32
    epochs: int = 24
    batch_size: int = 64
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    can_fine_tune: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(
            min(self.epochs, self.batch_size - 3, self.learning_rate) > 0 and min(self.width, self.weight_decay) >= 0,
            "rirnet's settings must be positive, and its batch_size at least 4",
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return ("opening", "profile_db", *["first_arrival_m"] * self.sees_delay, *["level_db"] * self.sees_level)

    def network(self, weights: Weights | None = None) -> ResponseNetwork:
        """The torch module, new or with `weights`, in evaluation mode."""
        network = ResponseNetwork(self.width, self.sees_delay + self.sees_level)
        if weights:
            network.load_state_dict(weights)
        return network.eval()

    def _inputs(self, rows: Rows) -> list[torch.Tensor]:
        opening, profile_db, *extras = (torch.as_tensor(rows[name], dtype=torch.float32) for name in self.columns)
        if self.sees_delay:
            extras[0] = extras[0].clamp_min(0.01).log()
        return [opening, profile_db, torch.stack(extras, -1) if extras else opening[:, :0]]

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        from relrir_torch.training.lightning import Regime, fit_network

        require(len(train["distance_m"]) >= 2, "rirnet needs at least two training rows")
        network = self.network(self.fitted.weights if self.fitted else None)
        # In fine-tuning, a few rooms' statistics would overwrite those of the thousands seen before.
        network.frozen_statistics = self.fitted is not None
        tensors = [[torch.tensor(rows["distance_m"]).float(), *self._inputs(rows)] for rows in (train, validation)]
        regime = Regime(self.learning_rate / (10 if self.fitted else 1), self.batch_size, self.epochs, None, self.weight_decay)
        curve, used = fit_network(network, _loss, tensors[0], tensors[1], regime, device)
        return Fit(dict(network.state_dict()), {"device": used, "curve": curve})

    @torch.no_grad()
    def _outputs(self, weights: Weights, rows: Rows) -> np.ndarray:
        network, batches = self.network(weights), zip(*(each.split(512) for each in self._inputs(rows)), strict=True)
        return torch.cat([network(*batch) for batch in batches]).clamp(-7, 5).exp().numpy()

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self._outputs(weights, rows)[:, 0]

    def spread(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self._outputs(weights, rows)[:, 1]
