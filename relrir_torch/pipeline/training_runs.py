"""Giving each model of each Monte Carlo run its trainer, its checkpoint and its place in W&B."""

import contextlib
import hashlib
from typing import Any

import torch

from relrir_torch import named_code
from relrir_torch.data.dataset import Dataset
from relrir_torch.data.folds import Split
from relrir_torch.data.fresh import FreshRows
from relrir_torch.generate.own_code import code_fingerprint
from relrir_torch.models import Model
from relrir_torch.pipeline.experiment import Experiment
from relrir_torch.pipeline.reuse import result_key
from relrir_torch.randomness import Draws
from relrir_torch.training.run import TrainingRun

_CHECKPOINT_PATTERN = "*.run_*." + "[0-9a-f]" * 20 + ".*ckpt"
# These may change between a kill and the next start, as they normally only watch the training.
_WATCHING = ("callbacks", "logger", "profiler", "log_every_n_steps", "enable_progress_bar")
_WHERE_AND_WHEN = ("out_dir", "sweep_id", "force")  # These may differ when the same sweep is run again.


class TrainingRuns:
    """A checkpoint's name holds a hash of what its training depends on, so no other training resumes from it."""

    def __init__(self, experiment: Experiment, dataset: Dataset, seed: int, wandb_run: Any) -> None:
        self.experiment, self.dataset, self.seed, self.wandb_run = experiment, dataset, seed, wandb_run
        self.folder = experiment.out_dir / "checkpoints"

    def __call__(self, model_name: str, number: int, split: Split) -> TrainingRun:
        """The surroundings of that model in the run with that number."""
        job, name = self.experiment, f"{model_name}/run_{number}"
        if self.wandb_run:
            self.wandb_run.define_metric(f"{name}/*", step_metric=f"{name}/step")
        return TrainingRun(
            name=name,
            trainer=job.trainer,
            checkpoint=self.folder / f"{model_name}.run_{number}.{self._key(job.models[model_name], split)}.ckpt",
            root_dir=job.out_dir / "lightning" / name,
            wandb_run=self.wandb_run,
            fresh_rows=FreshRows(self.dataset, split.train) if job.fresh_rows else None,
        )

    def _key(self, model: Model, split: Split) -> str | None:
        rows = [self.dataset.key, self.dataset.cache.feature_keys, _digest(split.train), _digest(split.validation)]
        return result_key([rows, _training_identity(self.experiment, model), self.seed])

    def remove_checkpoints(self) -> None:
        """Once the job is finished, nothing is left to resume."""
        for path in self.folder.glob(_CHECKPOINT_PATTERN):
            path.unlink()
        with contextlib.suppress(OSError):  # it is absent, or holds other files
            self.folder.rmdir()


def job_key(experiment: Experiment) -> str | None:
    """A hash of all that a configured job's results depend on, the code of the package and of the user included."""
    dataset = experiment.dataset
    rows = [dataset.key, dataset.cache.feature_keys, dataset.n_positions, experiment.split, experiment.test_folds]
    models = [[name, _training_identity(experiment, model)] for name, model in experiment.models.items()]
    # Any setting counts, since one that is left out would let a job take the results of its neighbour in the sweep.
    settings = {key: value for key, value in (experiment.config or {}).items() if key not in _WHERE_AND_WHEN}
    # These two are no part of a data set's key, but they change what is scored.
    every_row = Draws(experiment.data_recipe.seed, torch.arange(dataset.n_positions))
    told = [dataset.recipe.room.volumes_m3(every_row), dataset.recipe.room.keeps_delay(every_row.rows)]
    return result_key([rows, models, settings, [_digest(each.numpy()) for each in told]])


def _training_identity(job: Experiment, model: Model) -> list[Any]:
    """What a model's training depends on, apart from its rows and its seed."""
    code = [type(model), *named_code.targets(model.settings)]
    own_code = [code_fingerprint(each) for each in code if not named_code.is_built_in(each)]
    weights = {name: _digest(each.double().numpy()) for name, each in (model.weights if model.fitted else {}).items()}
    trainer = {
        name: value if isinstance(value, str | int | float | None) else type(value).__name__
        for name, value in job.trainer.items()
        if name not in _WATCHING
    }
    return [type(model).__name__, named_code.to_json(model.settings), own_code, weights, trainer, job.fresh_rows]


def _digest(values: Any) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()
