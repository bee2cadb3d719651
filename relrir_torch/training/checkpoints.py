"""Checkpoints from which a killed training goes on to exactly the weights that it would have reached."""

import logging
import random
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import TorchCheckpointIO

from relrir_torch.training.checkpoint_files import load_checkpoint, write_checkpoint

log = logging.getLogger(__name__)


class SafeCheckpointIO(TorchCheckpointIO):
    """Writes atomically, and reads nothing but tensors and plain data."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return load_checkpoint(Path(path))


class Resumable(pl.Callback):
    """Saves the whole state, random generators included, at the start of each epoch.

    Lightning's own checkpoints are taken at an epoch's end, before a scheduler has seen its validation loss.

    Args:
        path: None only seeds the generators, so that a training gives the same weights with and without a file.
        seed: Of the training.
    """

    def __init__(self, path: Path | None, seed: int) -> None:
        self.path, self.seed = path, seed
        self._resumed_generator: torch.Tensor | None = None
        self._is_saving = False

    def state_dict(self) -> dict[str, Any]:
        return {"generator": torch.get_rng_state()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._resumed_generator = state_dict["generator"]

    def on_save_checkpoint(self, trainer: pl.Trainer, module: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        if self._is_saving:  # Resuming needs none of these, and they may hold classes, which are not read back.
            checkpoint.pop(module.CHECKPOINT_HYPER_PARAMS_KEY, None)

    def _save(self, trainer: pl.Trainer, path: Path) -> None:
        self._is_saving = True
        trainer.save_checkpoint(path, weights_only=False)  # that is, with the optimiser
        self._is_saving = False
        is_first = trainer.current_epoch == 1 and trainer.is_global_zero
        if is_first and (unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(path)):
            log.warning("If this training is stopped, it will start again: its state holds %s", ", ".join(unsafe))

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        # Lightning takes a resumed epoch to be partly done, and would skip its validation or its scheduler's step.
        trainer.fit_loop.restarting = False

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self._resumed_generator is not None:
            torch.set_rng_state(self._resumed_generator)
            self._resumed_generator = None
        elif self.path and trainer.current_epoch:
            self._save(trainer, self.path)
        # Only the first process's CPU generator is saved. All the others start afresh in each epoch.
        entropy = np.random.SeedSequence([self.seed, trainer.current_epoch, trainer.global_rank])
        epoch_seed = int(entropy.generate_state(1)[0])
        random.seed(epoch_seed)
        np.random.seed(epoch_seed)
        if module.device.type == "cuda":
            torch.cuda.manual_seed(epoch_seed)
        if trainer.world_size > 1:
            torch.default_generator.manual_seed(epoch_seed)
