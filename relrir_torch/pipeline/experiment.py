"""What a training job is to do, and which rows and folds that takes."""

import functools
import operator
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from relrir_torch.audio.clips import N_FOLDS
from relrir_torch.brief import brief_settings
from relrir_torch.data.dataset import Dataset
from relrir_torch.data.folds import Split, split_for_run
from relrir_torch.device import resolve_device
from relrir_torch.errors import InputError, require, require_kind
from relrir_torch.features.columns import COLUMNS, WAVEFORM_COLUMNS
from relrir_torch.generate import FixedRoom, Recipe
from relrir_torch.generate.rooms.floor_blocks import FloorBlocks
from relrir_torch.generate.row_source import RowSource
from relrir_torch.models import DenseNetwork, Model, Xgboost
from relrir_torch.models.exposure import Exposure
from relrir_torch.models.saved import describe_model
from relrir_torch.named_code import instantiate
from relrir_torch.pipeline.evaluate import CONSTANTS
from relrir_torch.pipeline.job_folders import file_names
from relrir_torch.pipeline.labels import check_inputs, check_label
from relrir_torch.pipeline.named_rooms import named_split
from relrir_torch.pipeline.unseen import unseen_folds, unseen_recipe
from relrir_torch.storage import cache_folder
from relrir_torch.targets import DISTANCE, Target
from relrir_torch.training.run import TrainingRun

MIN_POSITIONS = 20
# Recorded pairs lack `npm_db`.
BASE_COLUMNS = ("row", "fold", "position_m", "distance_m", "npm_db")
_NEW_PLACES_ADVICE = (
    ". Name other rooms in a column `room`. To test new places in a room that it knows, set room.split_by=position "
    "or distance_m"
)


def paper_models() -> dict[str, Model]:
    """The paper's two models."""
    return {"xgboost": Xgboost(), "dnn": DenseNetwork()}


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """One job, checked on construction.

    Attributes:
        out_dir: The folder for its models and results.
        cache_dir: By default, the cache that the commands use.
        models: By the name that results give them. Fitted networks are fine-tuned. Whether or not they
            are, fitted models are tested only on rows, rooms and clips that they have not seen. A model that
            was opened from a file brings its preprocessing, which takes the place of the recipe's. A fitted one
            also brings its array, unless the recipe has one.
        target: What the models learn. By default it is the first model's, which is distance unless it was set.
        n_positions: The rows. Measured rooms raise it to use every response. Recorded pairs use each line once.
        n_runs: Monte Carlo runs. Measured rooms ignore it: each is left out in turn.
        split: "folds", or "blocks" to hold out whole square metres of the floor.
        train_rooms: With `validation_rooms` and `test_rooms`, one fixed split of real rooms; see `named_split`.
        benchmark: End with the real-room benchmark of the saved models. A manifest replaces the public rooms.
        fit: False tests already fitted models as they are, on every fold.
        trainer: Arguments of Lightning's `Trainer`, for every network. Each may be an object or a spec of one.
        training_seed: Varies the training on the same rows. By default it is the recipe's seed.
        fresh_rows: After the first epoch, networks train on new rows every epoch; see `FreshRows`.
        force: Also replace files in `out_dir` that no earlier run wrote.
        config: The settings that made this job, for `config.yaml` and W&B.
    """

    recipe: Recipe
    out_dir: Path
    cache_dir: Path = field(default_factory=cache_folder)
    models: Mapping[str, Model] = field(default_factory=paper_models)
    target: Target | None = None
    n_positions: int = 2000
    n_runs: int = 3
    split: str = "folds"
    train_rooms: tuple[str, ...] = ()
    validation_rooms: tuple[str, ...] = ()
    test_rooms: tuple[str, ...] = ()
    benchmark: bool | Path = False
    fit: bool = True
    device: str = "auto"
    trainer: Mapping[str, Any] = field(default_factory=dict)
    training_seed: int | None = None
    fresh_rows: bool = False
    force: bool = False
    config: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        require_kind(self.recipe, Recipe, "recipe", "a Recipe, such as Recipe(room=room)")
        require_kind(self.models, Mapping, "models", 'a dictionary by name, such as {"mine": model}')
        for name, model in self.models.items():
            require_kind(model, Model, f"the model {name}", "a Model, such as Network(module=YourTorchClass)")
        for name in ("out_dir", "cache_dir"):
            require_kind(getattr(self, name), Path | str, name, "a folder's path")
            object.__setattr__(self, name, Path(getattr(self, name)).expanduser())
        require(self.models, "there is no model to train")
        object.__setattr__(self, "models", self._aimed_models())
        object.__setattr__(self, "recipe", self._prepared_recipe())
        if self.recipe.room.n_rows:
            object.__setattr__(self, "n_positions", self.recipe.room.n_rows)
        n_asked, n_lines = self.n_positions, self.recipe.room.n_lines
        if 0 < n_asked < n_lines:
            object.__setattr__(self, "n_positions", n_lines)
        self.generation_device()
        require(self.split in ("folds", "blocks"), f"split must be folds or blocks, got {self.split!r}")
        require(self.split == "folds" or isinstance(self.recipe.room, FixedRoom), "split=blocks needs one fixed room")
        target = self.learnt
        require(
            not target.compares_microphones or self.recipe.array,
            f"target={target.name} needs several microphones on the far device, such as array=circle",
        )
        taken = (*CONSTANTS, *target.baselines)
        for name, model in self.models.items():
            require(re.fullmatch(r"\w+", name) and name not in taken, f"a model cannot be called {name!r}")
            require(not (self.fit and model.fitted) or model.can_fine_tune, f"{name} cannot be fine-tuned")
            require(self.fit or model.fitted, f"{name} has not been fitted, so it cannot be tested as it is")
            model.check_target()
            self.recipe.check_inputs(model.columns)
            self.recipe.check_columns(self.columns_of(model))
            check_inputs(model, self.recipe)
            describe_model(model, self.recipe.preprocessing)
        self._check_training()
        require(self.split == "folds" or self.fit, "split=blocks would do nothing, since nothing is trained")
        n_rows = self.dataset.n_positions
        is_recorded = not self.recipe.is_simulated
        require(
            is_recorded or n_rows >= MIN_POSITIONS, f"n_positions must be at least {MIN_POSITIONS}, to fill ten folds"
        )
        require(
            self.recipe.room.measured or 1 <= self.n_runs <= N_FOLDS,
            f"n_runs must be 1 to {N_FOLDS}, got {self.n_runs}",
        )
        if self.fit and not self.named_split:
            split_for_run(self.folds, 0)
        require(
            self.test_folds,
            "the model has seen speech, noise or the room of every fold: test it on another corpus or other rooms"
            + (_NEW_PLACES_ADVICE if is_recorded else ""),
        )
        if target != DISTANCE:  # Every room knows it, and one fixed position is a way to study an estimator.
            self.recipe.check_columns(name for name in target.baselines.values() if name not in COLUMNS)
            check_label(target, self.data_recipe, self.folds, self.fit)
        if self.benchmark:
            self._check_benchmark()
        if n_asked < n_lines:
            print(f"n_positions is raised from {n_asked} to {n_lines}, to use every response", file=sys.stderr)

    def __repr__(self) -> str:
        return brief_settings(self, always=("models", "n_positions", "n_runs"), never=("config",))

    @property
    def learnt(self) -> Target:
        """The target of all its models."""
        return self.target or next(iter(self.models.values())).target

    def columns_of(self, model: Model) -> list[str]:
        """What the rows must hold for a model. One that is only tested needs no label but its target's."""
        return [*model.columns, *(model.labels if self.fit else [model.target.column])]

    def _aimed_models(self) -> dict[str, Model]:
        target = self.learnt
        for name, model in self.models.items():
            require(
                model.target == target or (model.target == DISTANCE and not model.fitted),
                f"{name} has target={model.target.name}, but the job has target={target.name}",
            )
        return {name: m if m.target == target else replace(m, target=target) for name, m in self.models.items()}

    def _prepared_recipe(self) -> Recipe:
        """The recipe with the preprocessing and the array that the saved models bring, and the target's own label."""
        recipe, prepared = self.recipe, []
        for name, function in self.learnt.own_columns.items():
            require(recipe.features.get(name, function) is function, f"features.{name} has the label's name")
            recipe = replace(recipe, features={**recipe.features, name: function})
        fitted = {name: model for name, model in self.models.items() if model.fitted}
        recipe = replace(recipe, array=recipe.array or next((m.array for m in fitted.values() if m.array), None))
        for name, model in fitted.items():
            require(
                model.array == recipe.array or model.averages_microphones,
                f"{name} was fitted on {f'the array {model.array.name}' if model.array else 'one far microphone'}, and "
                "cannot read another array",
            )
        # Two devices' clocks must be aligned to be read at all. A model that learns without time zero forgets it.
        must_align = recipe.devices.aligns or (self.fit and recipe.preprocessing.aligned)
        for model in self.models.values():
            if brought := model.preprocessing:
                brought = replace(brought, aligned=brought.aligned or must_align)
                if set(WAVEFORM_COLUMNS).isdisjoint(model.columns):  # Their length would only change the cache's key.
                    brought = replace(brought, n_samples=recipe.preprocessing.n_samples)
                prepared.append(recipe.prepared_as(brought))
        require(
            all(each.preprocessing == prepared[0].preprocessing for each in prepared),
            "the saved models make their inputs in different ways, so each needs a job of its own",
        )
        return prepared[0] if prepared else recipe

    def _check_training(self) -> None:
        if self.fresh_rows:
            renews = self.fit and any(model.can_renew_rows for model in self.models.values())
            require(renews, "fresh_rows would do nothing, since no network is trained")
            require(self.recipe.is_simulated, "recorded pairs cannot give fresh rows")
        if any(value is not None for value in self.trainer.values()):
            from relrir_torch.training.trainer import build_trainer  # other jobs may do without Lightning

            build_trainer(TrainingRun(trainer=instantiate(self.trainer)), resolve_device(self.device))

    def _check_benchmark(self) -> None:
        from relrir_torch.pipeline.benchmark import reading  # other jobs do without the sound-file packages

        for name, model in self.models.items():
            try:
                reading.check_entrant(replace(model, array=self.recipe.array), self.recipe.preprocessing)
            except InputError as error:
                raise InputError(f"the benchmark cannot test {name}: {error}") from error
        _ = self.benchmark_recordings  # A wrong manifest is refused before any training.

    def file_names(self) -> list[str]:
        """What it may write into `out_dir`."""
        return [name for name in file_names(self.models) if self.config or name != "config.yaml"]

    @functools.cached_property
    def seen(self) -> Exposure:
        """What the models that are already fitted have seen."""
        return functools.reduce(operator.or_, (m.exposure for m in self.models.values() if m.fitted), Exposure())

    @functools.cached_property
    def data_recipe(self) -> Recipe:
        """What is generated: `recipe`, but with data that the fitted models have not seen."""
        recipe = unseen_recipe(self.recipe, self.seen, self.fit) if self.seen != Exposure() else self.recipe
        # Only clips depend on a row's fold. Without them, both splits share their rows.
        return replace(recipe, room=self._split_room(recipe)) if recipe.corpora else recipe

    def _split_room(self, recipe: Recipe) -> RowSource:
        room = self.recipe.room
        if self.split == "blocks" and isinstance(room, FixedRoom):
            return FloorBlocks(name=room.name, room=room, seed=recipe.seed)
        return room

    @functools.cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold."""
        return self.dataset.folds()

    @functools.cached_property
    def named_split(self) -> Split | None:
        """The one split that all runs share, if rooms are named for it."""
        names = self.train_rooms, self.validation_rooms, self.test_rooms
        return named_split(self.recipe.room, self.folds, *names, trains=self.fit) if any(names) else None

    @property
    def learnt_folds(self) -> np.ndarray:
        """The folds that the first run's models train or validate on."""
        if split := self.named_split:
            return np.unique(self.folds[split.train | split.validation])
        return np.setdiff1d(self.folds, self.test_folds[:1])

    @property
    def benchmark_manifest(self) -> Path | None:
        """The benchmark's rooms, unless they are the public ones."""
        return None if isinstance(self.benchmark, bool) else self.benchmark

    @functools.cached_property
    def benchmark_recordings(self) -> str:
        """A hash of what the benchmark's rooms hold, so that an edited manifest makes another job."""
        from relrir_torch.pipeline.benchmark import Recordings

        return Recordings.open(self.benchmark_manifest, cache_dir=self.cache_dir).fingerprint

    @functools.cached_property
    def test_folds(self) -> list[int]:
        """The fold that each run tests."""
        testable = np.unique(self.folds)
        if self.named_split:
            testable = np.unique(self.folds[self.named_split.test])
        if self.seen != Exposure():
            testable = np.intersect1d(testable, unseen_folds(self.data_recipe, self.seen))
        return testable[: None if self.recipe.room.measured or not self.fit else self.n_runs].tolist()

    @property
    def dataset(self) -> Dataset:
        """The rows and the columns that it needs. Own features are made even if no model reads them."""
        recipe, split_room = self.data_recipe, self._split_room(self.data_recipe)
        base = (name for name in BASE_COLUMNS if name in recipe.standard_columns)
        baselines = (name for name in self.learnt.baselines.values() if name in recipe.columns)
        read = (name for model in self.models.values() for name in self.columns_of(model))
        columns = list(dict.fromkeys([*base, *baselines, *read, *recipe.features]))
        fold_room = None if split_room == recipe.room else split_room
        return Dataset(recipe, self.n_positions, self.cache_dir, columns=columns, fold_room=fold_room)

    def generation_device(self) -> torch.device:
        """Where rows are made. Under "auto" that can be the CPU while the models train on a GPU."""
        return self.recipe.estimator.choose_device(self.device, self.recipe.n_taps)
