"""Building Lightning's `Trainer` from a job's settings, and running it."""

import copy
import inspect
import logging
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.seed import isolate_rng

from relrir_torch.errors import InputError, Terminated, require
from relrir_torch.training.callbacks import BatchLoss, FollowUntilAveraging, KeepBest, Progress, RunLogger
from relrir_torch.training.checkpoint_files import read_checkpoint
from relrir_torch.training.checkpoints import Resumable, SafeCheckpointIO
from relrir_torch.training.processes import SendableList, spawning, supervising
from relrir_torch.training.refusals import refusals_as_input_errors
from relrir_torch.training.run import DIVERGED_AT_ONCE, TrainingRun


def _silence_lightning() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    for name in ("profilers", "callbacks"):  # These speak only if the user asks for them.
        logging.getLogger(f"pytorch_lightning.{name}").setLevel(logging.INFO)
    warnings.filterwarnings("ignore", module="pytorch_lightning")  # advice on loaders and loggers


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    with warnings.catch_warnings():
        _silence_lightning()
        yield


class _QuietWorker(pl.Callback):
    """Sets a process of DDP up as its parent is: quiet, and with its share of the threads."""

    def __init__(self) -> None:
        self.n_threads = torch.get_num_threads()

    def setup(self, trainer: pl.Trainer, module: pl.LightningModule, stage: str) -> None:
        if trainer.world_size > 1:
            _silence_lightning()
            torch.set_num_threads(max(self.n_threads // trainer.world_size, 1))
            # Only the first process joins the job's run. In the others, a user's `wandb.log` then does nothing.
            if (wandb := sys.modules.get("wandb")) and not wandb.run:
                wandb.init(mode="disabled")


def as_list(items: Any) -> list[Any]:
    """Callbacks, loggers or plugins, which may be given singly, in a list or by name."""
    if isinstance(items, Mapping):
        return list(items.values())
    return list(items) if isinstance(items, list | tuple) else [items] if items else []


def build_trainer(
    run: TrainingRun, device: torch.device, max_epochs: int = 1, callbacks: Sequence[pl.Callback] = ()
) -> pl.Trainer:
    """A trainer on `device`. Whatever `run.trainer` sets takes the place of the defaults, or is added to them."""
    given = {name: value for name, value in run.trainer.items() if value is not None}
    known = inspect.signature(pl.Trainer).parameters
    for name in given:
        require(name in known, f"unknown key trainer.{name}; the keys are those of Lightning's Trainer")
    require(given.get("num_nodes", 1) == 1, "trainer.num_nodes must be 1: spread jobs over machines with a sweep")
    require(not given.get("barebones"), "trainer.barebones would hide the validation loss, which chooses the epoch")
    for name in ("max_epochs", "log_every_n_steps"):
        count = given.get(name, 1)
        require(isinstance(count, int) and count >= 1, f"trainer.{name} must be a whole number from 1 up, got {count}")
    own_callbacks = copy.deepcopy(as_list(given.pop("callbacks", None)))
    for callback in own_callbacks:
        require(isinstance(callback, pl.Callback), f"trainer.callbacks holds {callback!r}, which is no Callback")
    logger = given.pop("logger", False)
    accelerator = given.pop("accelerator", device.type)
    devices = given.pop("devices", 1)
    if devices == 1 and device.type == "cuda" and accelerator != "cpu":
        devices = [device.index or 0]
    arguments: dict[str, Any] = {
        "max_epochs": -1 if "max_steps" in given else max_epochs,
        "accelerator": accelerator,
        "devices": devices,
        "strategy": spawning(given.pop("strategy", "auto"), devices),
        "callbacks": [*own_callbacks, *callbacks],
        # Without that environment, a Slurm job would be taken for one process of a distributed training.
        "plugins": [LightningEnvironment(), SafeCheckpointIO(), *as_list(given.pop("plugins", None))],
        "logger": logger is True or as_list(logger) or False,
        "profiler": copy.deepcopy(given.pop("profiler", None)),
        "default_root_dir": run.root_dir,
        "enable_checkpointing": any(isinstance(each, pl.callbacks.Checkpoint) for each in own_callbacks),
        "enable_progress_bar": any(isinstance(each, pl.callbacks.ProgressBar) for each in own_callbacks),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    try:
        with _quiet_lightning():
            trainer = pl.Trainer(**arguments | given)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError, ImportError) as error:
        raise InputError(f"Lightning refuses the trainer's settings: {error}") from error
    if trainer.strategy.launcher:
        trainer.callbacks = SendableList(trainer.callbacks)  # type: ignore[attr-defined]
    if run.wandb_run:
        trainer.loggers = [*trainer.loggers, RunLogger(run)]
    return trainer


def check_precision(network: torch.nn.Module, inputs: list[torch.Tensor], precision: Any, device: torch.device) -> None:
    """Raise unless `network`, which this converts, can go forward and back at the trainer's `precision`."""
    plugin = build_trainer(TrainingRun(trainer={"precision": precision}), device).precision_plugin
    try:
        with plugin.forward_context(), torch.backends.cudnn.flags(enabled=False):  # cuDNN's RNNs need training mode
            output = plugin.convert_module(network.to(device))(*plugin.convert_input([x.to(device) for x in inputs]))
        output.sum().backward()
    except (RuntimeError, TypeError, InputError) as error:
        raise InputError(f"{type(network).__name__} cannot run with trainer.precision={precision}: {error}") from error


def fit_module(
    module: pl.LightningModule,
    data: pl.LightningDataModule,
    device: torch.device,
    run: TrainingRun,
    *,
    max_epochs: int,
    callbacks: Sequence[pl.Callback] = (),
    validation_loss: BatchLoss | None = None,
) -> tuple[list[float], str]:
    """Train `module` in place, and leave it on the CPU with its best weights; see `KeepBest`.

    Returns:
        The validation loss of each epoch, and the device that Lightning really used.
    """
    with tempfile.TemporaryDirectory() as scratch:
        result_path = run.checkpoint.with_suffix(".best.ckpt") if run.checkpoint else Path(scratch, "best.ckpt")
        if result := read_checkpoint(result_path):
            print(f"{run.name}: already trained, by a run that was stopped later", file=sys.stderr)
        else:
            watching = (
                FollowUntilAveraging(),
                KeepBest(result_path, validation_loss),
                Progress(run.name),
                _QuietWorker(),
            )
            resumable = Resumable(run.checkpoint, torch.initial_seed())
            trainer = build_trainer(run, device, max_epochs, [*callbacks, FollowUntilAveraging(), *watching, resumable])
            _fit(trainer, module, data, run)
            result = read_checkpoint(result_path)
    if not result:
        raise InputError(DIVERGED_AT_ONCE)
    curve = run.checked_curve(result["curve"])
    module.cpu().float().load_state_dict(result["weights"])
    module.eval()
    return curve, result["device"]


def _fit(trainer: pl.Trainer, module: pl.LightningModule, data: pl.LightningDataModule, run: TrainingRun) -> None:
    stopped = run.checkpoint and read_checkpoint(run.checkpoint)
    if stopped:
        print(f"{run.name}: resuming after epoch {stopped['epoch']}", file=sys.stderr)
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with refusals_as_input_errors(run.name), _quiet_lightning(), isolate_rng(include_cuda=False), supervising():
            trainer.fit(module.train(), datamodule=data, ckpt_path=run.checkpoint if stopped else None)
    except SystemExit as exit:
        # Lightning turns Ctrl-C into status 1, and SIGTERM into status 0.
        if isinstance(exit.__context__, KeyboardInterrupt):
            signal.signal(signal.SIGINT, on_interrupt)
            raise KeyboardInterrupt from None
        if not trainer.received_sigterm:
            raise
    if trainer.received_sigterm:
        raise Terminated
