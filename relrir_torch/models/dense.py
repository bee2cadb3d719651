"""The paper's five-layer network, section 2.3."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import torch
from torch import nn

from relrir_torch.errors import require
from relrir_torch.models.base import Fit, Lesson, all_positive, standardiser
from relrir_torch.models.neural import NeuralModel
from relrir_torch.models.tabular import TabularModel
from relrir_torch.rows import Columns, Rows, in_memory, take
from relrir_torch.targets import Positive, Target
from relrir_torch.training.run import TrainingRun
from relrir_torch.training.stack import Member, fit_stack

_STEPS_PER_EPOCH = 50  # whatever the number of rows, so that the patience means the same at any size
_FEWEST_BATCH_ROWS = 16  # smaller batches give gradients that are mostly noise


class _Layers(nn.Sequential):
    """From features (batch, sizes[0]), which it standardises, to outputs (batch,) or (batch, n_outputs)."""

    def __init__(self, sizes: tuple[int, ...], n_outputs: int) -> None:
        hidden = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), nn.SiLU())]
        super().__init__(*hidden, nn.Linear(sizes[-1], n_outputs))
        self.mean, self.scale = nn.Buffer(torch.zeros(sizes[0])), nn.Buffer(torch.ones(sizes[0]))

    def standardised(self, features: torch.Tensor) -> torch.Tensor:
        return (features - self.mean) / self.scale

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return super().forward(self.standardised(features)).squeeze(-1)


@dataclass(frozen=True, kw_only=True)
class DenseNetwork(TabularModel, NeuralModel):
    """Four hidden layers and an output layer on standardised features, with MSE and early stopping.

    Attributes:
        log_target: Take the MSE of log distance; see `Xgboost`.
        batch_size: None gives about fifty steps an epoch, so that patience means the same at any size.
    """

    widths: tuple[int, ...] = (64, 64, 64, 64)
    log_target: bool = True
    learning_rate: float = 5e-3
    batch_size: int | None = None
    patience: int = 5
    max_epochs: int = 200
    _n_inputs: int = field(default=0, repr=False, compare=False)  # One feature may hold several numbers.

    def __post_init__(self) -> None:
        super().__post_init__()
        size = 1 if self.batch_size is None else self.batch_size
        require(
            all_positive(*self.widths, self.learning_rate, size, self.patience, self.max_epochs),
            "the network's settings must be positive",
        )

    def new_network(self) -> nn.Module:
        n_inputs = len(self.weights["mean"]) if self.fitted else self._n_inputs or len(self.features)
        return _Layers((n_inputs, *self.widths), self.target.n_outputs)

    @property
    def _transforms(self) -> bool:
        return self.log_target or not isinstance(self.target, Positive)

    def _sized(self, rows: Rows) -> Self:
        return replace(self, _n_inputs=self.feature_matrix(take(rows, slice(1))).shape[1])

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        if self.learns_together(self.run):
            return self.learn_together([Lesson(train, validation, seed, self.run)], device)[0]
        return NeuralModel.learn(self._sized(train), train, validation, device, seed)

    def learns_together(self, run: TrainingRun) -> bool:
        return type(self) is DenseNetwork and not run.needs_lightning  # A subclass may have other layers or losses.

    def learn_together(self, lessons: Sequence[Lesson], device: torch.device) -> list[Fit]:
        members = [self._sized(lesson.train)._member(lesson) for lesson in lessons]
        used = str(torch.empty(0, device=device).device)  # with its index
        return [
            Fit(dict(member.network.state_dict()), {"device": used, "curve": curve})
            for member, curve in zip(members, fit_stack(members, device), strict=True)
        ]

    def _member(self, lesson: Lesson) -> Member:
        with lesson.seeded():
            network, shuffling = self.network(self.fitted.weights if self.fitted else None), torch.get_rng_state()
        columns = [self.training_columns(network, rows) for rows in (lesson.train, lesson.validation)]
        if not self.fitted:
            self.standardise(network, columns[0])
        train, validation = (
            (network.standardised(inputs), wanted.reshape(len(wanted), -1)) for wanted, inputs in columns
        )
        return Member(
            network=network,
            train=train,
            validation=validation,
            shuffling=shuffling,
            run=lesson.run,
            learning_rate=self.first_learning_rate,
            **self.schedule(len(train[0])),
        )

    def rows_per_batch(self, n_rows: int) -> int:
        """The batch size for that many training rows."""
        return self.batch_size or max(n_rows // _STEPS_PER_EPOCH, _FEWEST_BATCH_ROWS)

    def schedule(self, n_rows: int) -> dict[str, Any]:
        return dict(batch_size=self.rows_per_batch(n_rows), max_epochs=self.max_epochs, patience=self.patience)

    def training_columns(self, network: nn.Module, rows: Rows) -> list[torch.Tensor]:
        rows = in_memory(rows)
        labels = torch.tensor(rows[self.target.column]).float()
        return [self.target.encode(labels) if self._transforms else labels, self.feature_matrix(rows)]

    def standardise(self, network: nn.Module, columns: list[torch.Tensor]) -> None:
        network.load_state_dict(standardiser(columns[1]), strict=False)

    @staticmethod
    def loss(target: Target, network: nn.Module, *columns: torch.Tensor) -> torch.Tensor:
        wanted, features = columns
        return nn.functional.mse_loss(network(features), wanted)

    def module_inputs(self, batch: Columns) -> list[torch.Tensor]:
        return [self.feature_matrix(batch)]

    def batches(self, rows: Rows) -> list[list[torch.Tensor]]:
        return [self.module_inputs(rows)]

    def forward(self, network: nn.Module, *inputs: torch.Tensor) -> torch.Tensor:
        output = network(*inputs)
        return self.target.decode(output) if self._transforms else output
