"""The base of every model that is a torch module: how it is built, trained and run."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from relrir_torch.errors import InputError, require
from relrir_torch.models.base import Fit, Model, Prediction, Predictor, Weights, all_positive
from relrir_torch.rows import Columns, Rows, iter_batches
from relrir_torch.targets import DISTANCE, Target
from relrir_torch.training.settings import TrainingSettings

_FINE_TUNING_SLOWDOWN = 10  # divides the learning rate, so that a fitted network keeps what it has learnt


def bounded_exp(log_outputs: torch.Tensor) -> torch.Tensor:
    """A network's outputs from their logarithms, as float32."""
    return log_outputs.float().clamp(*DISTANCE.log_range).exp()


@dataclass(frozen=True, kw_only=True)
class NeuralModel(Model):
    """A subclass says what its module is, what that is fed, and what it is to minimise."""

    learning_rate: float
    follows_target: ClassVar[bool] = True
    can_fine_tune: ClassVar[bool] = True
    can_renew_rows: ClassVar[bool] = True

    @property
    def rows_at_once(self) -> int:
        """How many rows it predicts at a time."""
        return 1024

    @property
    def first_learning_rate(self) -> float:
        """`learning_rate`, or less when fine-tuning."""
        return self.learning_rate / (_FINE_TUNING_SLOWDOWN if self.fitted else 1)

    @abstractmethod
    def new_network(self) -> nn.Module:
        """The torch module, with random weights."""

    @abstractmethod
    def training_columns(self, network: Any, rows: Rows) -> list[Any]:
        """The labels and then the inputs, as `loss` takes them."""

    @staticmethod
    @abstractmethod
    def loss(target: Target, network: Any, *columns: Any) -> torch.Tensor:
        """What training minimises, given a batch of each of the `training_columns`."""

    @abstractmethod
    def schedule(self, n_rows: int) -> dict[str, Any]:
        """The `TrainingSettings` for that many training rows, apart from the learning rate."""

    @abstractmethod
    def forward(self, network: Any, *inputs: torch.Tensor) -> torch.Tensor:
        """The answers to one of the `batches`. A subclass that says more than those takes them out in `infer`."""

    def standardise(self, network: Any, columns: list[Any]) -> None:
        """Fit a new network's scaling of its inputs to the `training_columns`, if it has one."""

    def module_inputs(self, batch: Columns) -> Sequence[torch.Tensor]:
        """The inputs of `forward`."""
        return [batch[name].float() for name in self.columns]

    def batches(self, rows: Rows) -> Iterable[Sequence[torch.Tensor]]:
        """The `module_inputs`, a few rows at a time."""
        for batch in iter_batches(
            {name: rows[name] for name in self.columns}, self.rows_at_once, self.inference_device
        ):
            yield self.module_inputs(batch)

    def network(self, weights: Weights | None = None) -> Any:
        """The torch module, new or with `weights`, in evaluation mode."""
        network = self.new_network()
        if weights:
            try:
                network.load_state_dict(weights)
            except RuntimeError as error:
                name = f"{type(network).__module__}.{type(network).__name__}"
                raise InputError(f"the saved weights do not fit {name} as it is now: {error}") from error
        return network.eval()

    def throwaway_network(self, weights: Weights | None = None) -> nn.Module:
        """`network`, without the effect that initialising it has on torch's generator."""
        with torch.random.fork_rng(devices=[]):
            return self.network(weights)

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        network = self.network(self.fitted.weights if self.fitted else None)
        curve, used = self.train_network(network, train, validation, device)
        return Fit(dict(network.state_dict()), {"device": used, "curve": curve})

    def train_network(
        self, network: nn.Module, train: Rows, validation: Rows, device: torch.device
    ) -> tuple[list[float], str]:
        """Train it in place. The result is that of `fit_network`."""
        from relrir_torch.training.lightning import fit_network

        prepare = functools.partial(self.training_columns, network)
        learning, watched = prepare(train), prepare(validation)
        if not self.fitted:
            self.standardise(network, learning)
        settings = TrainingSettings(self.first_learning_rate, **self.schedule(len(learning[0])))
        loss = functools.partial(self.loss, self.target)
        return fit_network(network, loss, learning, watched, settings, device, self.run, self.renewal(prepare))

    def renewal[Prepared](self, prepare: Callable[[Rows], Prepared]) -> Callable[[int], Prepared] | None:
        """`fit_network`'s `renew`, if the job asks for fresh rows. `prepare` turns rows into the training columns."""
        draw = self.run.fresh_rows
        return draw and functools.partial(_prepared_fresh_rows, draw, [*self.columns, *self.labels], prepare)

    @torch.no_grad()
    def outputs(self, weights: Weights, rows: Rows) -> np.ndarray:
        """`forward` of all rows."""
        device = self.inference_device
        network = self.throwaway_network(weights).to(device)
        answers = [self.forward(network, *(each.to(device) for each in batch)) for batch in self.batches(rows)]
        return torch.cat(answers).cpu().numpy()

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self.outputs(weights, rows)

    def predictor(self) -> Predictor:
        network = self.throwaway_network(self.weights).cpu()
        return lambda columns: self.prediction(self.forward(network, *self.module_inputs(columns)), columns)

    def prediction(self, outputs: torch.Tensor, columns: Columns) -> Prediction:
        """What the `outputs` of `forward` stand for."""
        return Prediction(outputs)


def _prepared_fresh_rows[Prepared](
    draw: Callable[[int, Sequence[str]], Rows], columns: list[str], prepare: Callable[[Rows], Prepared], epoch: int
) -> Prepared:
    return prepare(draw(epoch, columns))


@dataclass(frozen=True, kw_only=True)
class OneCycleModel(NeuralModel):
    """Runs all its epochs with AdamW under a one-cycle schedule, and keeps the best one's weights.

    Attributes:
        epochs: The trainer's `max_epochs`, if it is set, takes its place.
        learning_rate: The schedule's peak.
    """

    epochs: int
    batch_size: int
    weight_decay: float

    def __post_init__(self) -> None:
        require(
            all_positive(self.epochs, self.batch_size, self.learning_rate) and 0 <= self.weight_decay < math.inf,
            "the network's settings must be positive",
        )

    def schedule(self, n_rows: int) -> dict[str, Any]:
        return dict(batch_size=self.batch_size, max_epochs=self.epochs, patience=None, weight_decay=self.weight_decay)
