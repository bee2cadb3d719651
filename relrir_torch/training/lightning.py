"""Training a plain torch module with Lightning."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytorch_lightning as pl
import torch

from relrir_torch.data.datamodule import RowsDataModule
from relrir_torch.data.loaders import Table
from relrir_torch.training.callbacks import VALIDATION_LOSS
from relrir_torch.training.run import TrainingRun
from relrir_torch.training.settings import ADAM_EPS, PLATEAU_EPOCHS, PLATEAU_FACTOR, PLATEAU_SHARE, TrainingSettings
from relrir_torch.training.trainer import fit_module

Columns = Sequence[Any]  # tensors, arrays or lazy columns, with one entry for each row
Loss = Callable[..., torch.Tensor]  # is called with the network, and then a batch of each column
_WARM_UP_SHARE = 0.15  # of the steps, in a one-cycle schedule
_FEWEST_SCHEDULED_STEPS = 10  # with fewer, the warm-up would have no step


class LossTask(pl.LightningModule):
    """Minimises `loss(network, *columns)`."""

    def __init__(self, network: torch.nn.Module, loss: Loss, settings: TrainingSettings) -> None:
        super().__init__()
        self.network, self.loss, self.settings = network, loss, settings

    def training_step(self, batch: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return self.loss(self.network, *batch.values())

    def validation_step(self, batch: Mapping[str, torch.Tensor]) -> None:
        columns = list(batch.values())
        loss = self.loss(self.network, *columns)
        self.log(VALIDATION_LOSS, loss, batch_size=len(columns[0]), sync_dist=self.trainer.world_size > 1)

    def configure_optimizers(self) -> Any:
        rate, schedulers = self.settings.learning_rate, torch.optim.lr_scheduler
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = not (self.trainer.gradient_clip_val and str(self.trainer.precision).endswith("mixed"))
        fused = fused and all(parameter.is_floating_point() for parameter in self.parameters())
        # In float16, small gradients have squares of zero, and dividing by the usual eps would then blow them up.
        eps = 1e-3 if self.trainer.precision == "16-true" else ADAM_EPS
        optimizer = torch.optim.AdamW(
            self.parameters(), rate, eps=eps, weight_decay=self.settings.weight_decay, fused=fused
        )
        schedule: dict[str, Any]
        if self.settings.patience is None:
            n_steps = max(int(self.trainer.estimated_stepping_batches), _FEWEST_SCHEDULED_STEPS)
            one_cycle = schedulers.OneCycleLR(optimizer, rate, n_steps, pct_start=_WARM_UP_SHARE)
            schedule = {"scheduler": one_cycle, "interval": "step"}
        else:
            halving = schedulers.ReduceLROnPlateau(
                optimizer, factor=PLATEAU_FACTOR, patience=PLATEAU_EPOCHS, threshold=PLATEAU_SHARE
            )
            schedule = {"scheduler": halving, "monitor": VALIDATION_LOSS, "strict": False}
        return {"optimizer": optimizer, "lr_scheduler": schedule}


def _numbered(columns: Columns) -> Table:
    return {str(place): column for place, column in enumerate(columns)}


def _numbered_for_epoch(renew: Callable[[int], Columns], epoch: int) -> Table:
    return _numbered(renew(epoch))


def fit_network(
    network: torch.nn.Module,
    loss: Loss,
    train: Columns,
    validation: Columns,
    settings: TrainingSettings,
    device: torch.device,
    run: TrainingRun | None = None,
    renew: Callable[[int], Columns] | None = None,
) -> tuple[list[float], str]:
    """Train `network` in place, and leave it on the CPU with its best weights.

    Args:
        run: Pass a model's `self.run` to get the job's trainer, checkpoints and logging.
        renew: Gives the training columns of each epoch after the first.

    Returns:
        The validation loss of each epoch, and the device that Lightning really used.
    """
    data = RowsDataModule(
        _numbered(train),
        _numbered(validation),
        settings.batch_size,
        settings.validation_batch_size,
        renew and functools.partial(_numbered_for_epoch, renew),
    )
    stopping = [] if settings.patience is None else [_StopOnPlateau(settings.patience)]
    task = LossTask(network, loss, settings)
    return fit_module(task, data, device, run or TrainingRun(), max_epochs=settings.max_epochs, callbacks=stopping)


class _StopOnPlateau(pl.callbacks.EarlyStopping):
    """A class of its own, so that its state is kept apart from that of a user's `EarlyStopping`."""

    def __init__(self, patience: int) -> None:
        super().__init__(VALIDATION_LOSS, patience=patience, strict=False)
