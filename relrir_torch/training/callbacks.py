"""Watching a training: its best weights, its progress, and its metrics for W&B."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import StochasticWeightAveraging, WeightAveraging
from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from relrir_torch.progress import ProgressBar
from relrir_torch.training.checkpoint_files import write_checkpoint
from relrir_torch.training.run import TrainingRun

VALIDATION_LOSS = "validation_loss"
BatchLoss = Callable[[torch.nn.Module, Mapping[str, torch.Tensor]], torch.Tensor]


class KeepBest(pl.Callback):
    """Keeps the weights with the least validation loss, and at the end writes them to `result`.

    Under `WeightAveraging`, the averaged weights are validated and kept. `StochasticWeightAveraging` gives its average
    only at the end, so a training that reaches its end keeps that.

    Args:
        result: Under DDP the training runs in other processes, so a file carries its result back.
        loss: For a user's own module, whose steps may log anything or nothing. It is measured on the validation rows
            after each epoch. Without it, the module logs `validation_loss` itself.
    """

    def __init__(self, result: Path, loss: BatchLoss | None) -> None:
        self.result, self.loss = result, loss
        self._own_name = ""  # under which `loss` is logged
        self.curve: list[float] = []
        self.weights: dict[str, torch.Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"curve": self.curve, "weights": self.weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.curve, self.weights = state_dict["curve"], state_dict["weights"]

    def on_validation_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if not self.loss and not trainer.sanity_checking:
            with _averaged(trainer, module):
                self._note(module, float(trainer.callback_metrics[VALIDATION_LOSS]))

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self.loss:
            with _averaged(trainer, module):
                self._note(module, _validation_loss(trainer, module, self.loss))
            self._own_name = self._own_name or (
                "distance_loss" if VALIDATION_LOSS in trainer.callback_metrics else VALIDATION_LOSS
            )
            module.log(self._own_name, self.curve[-1])

    def _note(self, module: pl.LightningModule, loss: float) -> None:
        if loss < min(filter(math.isfinite, self.curve), default=math.inf):
            self.weights = _weights_on_cpu(module)
        self.curve.append(loss)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if trainer.is_global_zero and not trainer.received_sigterm:
            ends_averaged = _callbacks(trainer, StochasticWeightAveraging) and not trainer.should_stop
            has_diverged = not all(map(math.isfinite, self.curve))
            keeps_last = (ends_averaged and not has_diverged) or not self.curve  # validation may be switched off
            weights = _weights_on_cpu(module) if keeps_last else self.weights
            write_checkpoint(self.result, {"weights": weights, "curve": self.curve, "device": str(module.device)})


class FollowUntilAveraging(pl.Callback):
    """Until a `WeightAveraging` makes its first update, its average follows the weights that are trained.

    Lightning leaves the first weights there. With a late start, those would be validated, stop the training early
    for lack of progress, and be kept.
    """

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        for average in _callbacks(trainer, WeightAveraging):
            if not average._average_model.n_averaged:
                average._average_model.module.load_state_dict(module.state_dict())


def _callbacks(trainer: pl.Trainer, kind: type[pl.Callback]) -> list[Any]:
    return [each for each in trainer.callbacks if isinstance(each, kind)]  # type: ignore[attr-defined]


@contextmanager
def _averaged(trainer: pl.Trainer, module: pl.LightningModule) -> Iterator[None]:
    """Within the block, the module has the weights that Lightning validates with."""
    averages = _callbacks(trainer, WeightAveraging)
    for average in averages:
        average.on_validation_epoch_start(trainer, module)
    yield
    for average in reversed(averages):
        average.on_validation_epoch_end(trainer, module)


def _weights_on_cpu(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in module.state_dict().items()}


@torch.no_grad()
def _validation_loss(trainer: pl.Trainer, module: pl.LightningModule, loss: BatchLoss) -> float:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    sums = torch.zeros(2, dtype=torch.float64, device=module.device)  # of the losses, and of the rows
    for batch in trainer.datamodule.val_dataloader():  # type: ignore[attr-defined]
        with trainer.precision_plugin.forward_context():
            n_rows = len(next(iter(batch.values())))
            sums[0] += n_rows * loss(module, trainer.precision_plugin.convert_input(batch))
            sums[1] += n_rows
    for part, training in modes:
        part.training = training
    return trainer.strategy.broadcast(float(sums[0] / sums[1]))  # from the first process, whose weights are kept


class Progress(pl.Callback):
    """Shows the steps on the terminal, and logs the training loss and the learning rate.

    It logs every `log_every_n_steps` and at the end of each epoch. The loss is the mean since the last time.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._losses: list[torch.Tensor] = []

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._bar = ProgressBar(
            desc=self.name,
            total=trainer.estimated_stepping_batches,
            initial=trainer.global_step,
            unit="step",
            leave=False,
            delay=10,
            **({} if trainer.is_global_zero else {"disable": True}),
        )
        self._steps_shown = trainer.global_step

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, batch: Any, batch_index: int
    ) -> None:
        self._bar.update(trainer.global_step - self._steps_shown)
        self._steps_shown = trainer.global_step
        if not trainer.loggers:
            return
        if isinstance(outputs, Mapping) and "loss" in outputs:
            # Lightning has divided it among the batches whose gradients are accumulated.
            self._losses.append(outputs["loss"].detach() * trainer.accumulate_grad_batches)
        if trainer.is_last_batch or (batch_index + 1) % max(trainer.log_every_n_steps, 1) == 0:  # type: ignore[attr-defined]
            metrics = {"epoch": float(trainer.current_epoch)}
            if trainer.optimizers:
                metrics["learning_rate"] = float(trainer.optimizers[0].param_groups[0]["lr"])
            if self._losses:
                metrics["training_loss"], self._losses = float(torch.stack(self._losses).mean()), []
            for logger in trainer.loggers:
                logger.log_metrics(metrics, trainer.global_step)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._bar.close()


class RunLogger(WandbLogger):
    """Lightning's W&B logger, writing into the job's one run under the name of the model and its Monte Carlo run."""

    def __init__(self, run: TrainingRun) -> None:
        super().__init__(experiment=run.wandb_run)
        self._run_name = run.name

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        TrainingRun(name=self._run_name, wandb_run=self.experiment).log(metrics, step or 0)

    def log_hyperparams(self, params: Any) -> None:
        """The run already holds the job's whole configuration."""
