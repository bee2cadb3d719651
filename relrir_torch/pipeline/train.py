"""One experiment: generate a data set, fit and test models, and write everything down."""

import functools
import operator
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
import yaml

from relrir_torch import environment
from relrir_torch.data.dataset import Dataset
from relrir_torch.data.floor_blocks import FloorBlocks
from relrir_torch.data.folds import split_for_run
from relrir_torch.device import resolve_device
from relrir_torch.errors import require
from relrir_torch.generate import FixedRoom, Recipe, Rows, Speech
from relrir_torch.generate.room import N_FOLDS, Room
from relrir_torch.models import DenseNetwork, Model, Preprocessing, Xgboost, save_model
from relrir_torch.models.exposure import Exposure
from relrir_torch.pipeline.evaluate import BASE_COLUMNS, BASELINES, Evaluation, evaluate
from relrir_torch.pipeline.paper_scene import paper_errors_pct
from relrir_torch.pipeline.run_files import RESULTS_VERSION, file_names, run_folder, write_figures, write_predictions
from relrir_torch.pipeline.unseen import corpora, exposure_of, unseen_folds, unseen_recipe
from relrir_torch.report.tables import text_table
from relrir_torch.report.tracking import log_results
from relrir_torch.storage import write_json, write_text

if TYPE_CHECKING:  # it needs the sound-file packages, which white noise in a simulated room does not
    from relrir_torch.data.measured import MeasuredRooms

MIN_POSITIONS = 20


def paper_models() -> dict[str, Model]:
    """The paper's two models."""
    return {"xgboost": Xgboost(), "dnn": DenseNetwork()}


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """One job, checked on construction.

    Attributes:
        models: By the name that results give them. Fitted networks are fine-tuned. Whether or not they
            are, fitted models are tested only on rows, rooms and clips that they have not seen.
        n_runs: Monte Carlo runs. Measured rooms ignore it: each is left out in turn.
        split: "folds", or "blocks" to hold out whole square metres of the floor.
        fit: False tests already fitted models as they are, on every fold.
        force: Also replace files in `out_dir` that no earlier run wrote.
        config: The settings that made this job, for `config.yaml` and W&B.
    """

    recipe: Recipe
    out_dir: Path
    cache_dir: Path
    models: Mapping[str, Model] = field(default_factory=paper_models)
    n_positions: int = 2000
    n_runs: int = 3
    split: str = "folds"
    fit: bool = True
    device: str = "auto"
    force: bool = False
    config: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        for name in ("out_dir", "cache_dir"):
            object.__setattr__(self, name, Path(getattr(self, name)).expanduser())
        self.generation_device()
        require(self.split in ("folds", "blocks"), f"split must be folds or blocks, got {self.split!r}")
        require(self.split == "folds" or isinstance(self.recipe.room, FixedRoom), "split=blocks needs one fixed room")
        require(self.models, "there is no model to train")
        for name, model in self.models.items():
            require(re.fullmatch(r"\w+", name) and name not in BASELINES, f"a model cannot be called {name!r}")
            require(not (self.fit and model.fitted) or model.can_fine_tune, f"{name} cannot be fine-tuned")
            require(self.fit or model.fitted, f"{name} has not been fitted, so it cannot be tested as it is")
        require(self.split == "folds" or self.fit, "split=blocks would do nothing, since nothing is trained")
        n_rows = self.dataset.n_positions
        require(n_rows >= MIN_POSITIONS, f"n_positions must be at least {MIN_POSITIONS}, to fill ten folds")
        self.recipe.room.check_positions(n_rows)
        require(
            self.recipe.room.measured or 1 <= self.n_runs <= N_FOLDS,
            f"n_runs must be 1 to {N_FOLDS}, got {self.n_runs}",
        )
        if self.fit:
            split_for_run(self.folds, 0)
        require(
            self.test_folds,
            "the model has seen the speech or the room of every fold: test it on another corpus or other rooms",
        )
        run_folder(self.out_dir).check(self.file_names(), self.force)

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
        # Only speech depends on a row's fold. Without it, both splits share their rows.
        return replace(recipe, room=self._split_room(recipe)) if corpora(recipe) else recipe

    def _split_room(self, recipe: Recipe) -> Room:
        room = self.recipe.room
        if self.split == "blocks" and isinstance(room, FixedRoom):
            return FloorBlocks(name=room.name, room=room, seed=recipe.seed)
        return room

    @functools.cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold."""
        return self._split_room(self.data_recipe).folds(torch.arange(self.n_positions)).numpy()

    @functools.cached_property
    def test_folds(self) -> list[int]:
        """The fold that each run tests."""
        testable = np.unique(self.folds)
        if self.seen != Exposure():
            testable = np.intersect1d(testable, unseen_folds(self.data_recipe, self.seen))
        return testable[: None if self.recipe.room.measured or not self.fit else self.n_runs].tolist()

    @property
    def dataset(self) -> Dataset:
        """The rows that it needs."""
        return Dataset(self.data_recipe, self.n_positions, self.cache_dir)

    def generation_device(self) -> torch.device:
        """Where rows are made. Under "auto" that can be the CPU while the models train on a GPU."""
        return self.recipe.estimator.choose_device(self.device, self.recipe.n_taps)


def describe_signal(recipe: Recipe) -> dict[str, Any]:
    """The signal's name and, for speech, its corpus and whether that is synthetic."""
    corpus = recipe.signal.corpus if isinstance(recipe.signal, Speech) else None
    about = {"corpus": corpus.description, "synthetic_speech": corpus.synthetic} if corpus else {}
    return {"signal": recipe.signal.name, **about}


def run_experiment(experiment: Experiment, wandb_run: Any = None) -> dict[str, Any]:
    """Do the job, fill `out_dir`, and return what `results.json` holds.

    An earlier run in `out_dir` is replaced whole. If the job is stopped, the folder holds its
    configuration and the models fitted so far, and no `results.json`.
    """
    recipe, dataset, device = experiment.data_recipe, experiment.dataset, resolve_device(experiment.device)
    title = f"{recipe.room.name} room, {recipe.signal.name}"
    folder = run_folder(experiment.out_dir)
    folder.check(experiment.file_names(), experiment.force)
    folder.start(experiment.file_names() if experiment.force else ())
    with folder.writing() as new:
        write_json(new / "versions.json", environment.versions(), RESULTS_VERSION)
        if experiment.config:
            write_text(
                new / "config.yaml", yaml.safe_dump(dict(experiment.config), sort_keys=False, allow_unicode=True)
            )
    if wandb_run and experiment.config:
        wandb_run.config.update(dict(experiment.config), allow_val_change=True)

    def save(name: str, model: Model) -> None:
        with folder.writing() as new:
            save_model(new / "models" / name, model, Preprocessing.of(recipe), title)

    def save_fitted(name: str, model: Model) -> None:
        learnt = exposure_of(recipe, np.setdiff1d(experiment.folds, experiment.test_folds[:1]))
        earlier = experiment.models[name]
        save(name, replace(model, exposure=earlier.exposure | learnt if earlier.fitted else learnt))

    started = time.perf_counter()
    n_generated = dataset.generate(experiment.generation_device())
    generated = time.perf_counter()
    rows = dataset.load({*BASE_COLUMNS, "made_on", *(name for m in experiment.models.values() for name in m.columns)})
    rows["fold"] = experiment.folds
    if not experiment.fit:
        for name, model in experiment.models.items():
            save(name, model)
    runs = experiment.test_folds
    evaluation = evaluate(rows, experiment.models, runs, device, recipe.seed, experiment.fit, save_fitted)
    reports = {name: dict(model.fitted.report) for name, model in evaluation.first_models.items() if model.fitted}
    curves = {name: report.pop("curve", []) for name, report in reports.items()}

    results = _results(experiment, rows, evaluation, reports) | {
        "hardware": environment.hardware(device),
        "dataset": {"key": dataset.key, "n_generated": n_generated, "recipe": recipe.identity()},
        "seconds": {"generation": generated - started, "models": time.perf_counter() - generated},
    }
    with folder.writing() as new:
        results["figures"] = write_figures(new, rows, evaluation, title, recipe.signal.analysis_rate_hz)
        write_predictions(new, rows, evaluation)
        write_json(new / "results.json", results, RESULTS_VERSION)
    if wandb_run:
        log_results(wandb_run, results, curves, experiment.out_dir)
    return results


def _results(experiment: Experiment, rows: Rows, evaluation: Evaluation, reports: dict[str, Any]) -> dict[str, Any]:
    recipe = experiment.data_recipe
    is_papers_method = experiment.split == "folds" and experiment.seen == Exposure()
    results = {
        "room": recipe.room.name,
        "simulated_room": not recipe.room.measured,
        **describe_signal(recipe),
        "n_positions": experiment.n_positions,
        "n_runs": len(experiment.test_folds),
        "n_tested": len(evaluation.tested),
        **evaluation.summary(),
        "validation_error_pct": evaluation.validation_error_pct,
        "paper_relative_error_pct": paper_errors_pct(recipe) if is_papers_method else {},
        "needs_shared_clock": {name: model.needs_shared_clock for name, model in experiment.models.items()}
        | {name: name != "mean" for name in BASELINES},
        "mean_npm_db": float(rows["npm_db"].mean()),
        "models": reports,
        "devices": {"generation": sorted(map(str, set(rows["made_on"])))}
        | {name: report.get("device", "cpu") for name, report in reports.items()},
    }
    if experiment.seen != Exposure():
        seen_folds = np.setdiff1d(experiment.folds, unseen_folds(recipe, experiment.seen))
        results["unseen"] = {"seed": recipe.seed, "folds_left_out": seen_folds.tolist()}
    if recipe.room.measured:
        room_names = cast("MeasuredRooms", recipe.room).room_names
        results["tested_rooms"] = [room_names[fold] for fold in experiment.test_folds]
    return results


def results_text(results: dict[str, Any]) -> str:
    """A job's errors for the terminal, beside the paper's if the scene is the paper's."""
    methods, papers = list(results["relative_error_pct"]), results["paper_relative_error_pct"]
    columns = {
        "method": methods,
        "error %": [results["relative_error_pct"][method]["mean"] for method in methods],
        "paper %": [papers.get(method, {}).get("mean") for method in methods],
        "error m": [results["error_m"][method]["mean"] for method in methods],
        "shared clock": ["yes" if results["needs_shared_clock"][method] else "no" for method in methods],
    }
    if all(value is None for value in columns["paper %"]):
        del columns["paper %"]
    corpus = f" from {results['corpus']}" if "corpus" in results else ""
    lines = [
        f"{results['room']} room ({'simulated' if results['simulated_room'] else 'measured'}), "
        f"{results['signal']}{corpus}",
        f"{results['n_positions']} positions, {results['n_tested']} tested in {results['n_runs']} run(s); "
        f"mean NPM {results['mean_npm_db']:.1f} dB",
    ]
    if unseen := results.get("unseen"):
        lines.append(f"The rows come from seed {unseen['seed']}, which the model has not seen.")
        if left_out := unseen["folds_left_out"]:
            lines.append(f"{len(left_out)} fold(s) are not tested, because it has seen their speech or their room.")
    return "\n".join([*lines, "", text_table(list(columns), zip(*columns.values(), strict=True))])
