"""One experiment: generate a data set, fit and test models, and write everything down."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch

from relrir_torch import environment
from relrir_torch.data.dataset import Dataset
from relrir_torch.data.folds import floor_block_folds, split_for_run, take
from relrir_torch.device import resolve_device
from relrir_torch.errors import require
from relrir_torch.generate import PAPER_ROOMS, FixedRoom, Recipe, Rows, Speech
from relrir_torch.generate.room import N_FOLDS
from relrir_torch.models import DenseNetwork, Model, Preprocessing, RirNet, Xgboost, save_model
from relrir_torch.pipeline.evaluate import BASE_COLUMNS, BASELINES, Evaluation, evaluate
from relrir_torch.report import paper
from relrir_torch.report.reliance import reliance
from relrir_torch.report.run_figures import predicted_against_true
from relrir_torch.report.style import save_figure
from relrir_torch.report.tables import text_table, write_csv
from relrir_torch.report.tracking import log_results
from relrir_torch.storage import write_json

if TYPE_CHECKING:  # it needs the sound-file packages, which white noise in a simulated room does not
    from relrir_torch.data.measured import MeasuredRooms

RESULTS_VERSION = 1
MIN_POSITIONS = 20


def paper_models() -> dict[str, Model]:
    """The paper's two models."""
    return {"xgboost": Xgboost(), "dnn": DenseNetwork()}


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """One job, checked on construction.

    Attributes:
        models: By the name that results give them. Fitted networks are fine-tuned.
        n_runs: Monte Carlo runs. Measured rooms ignore it: each is left out in turn.
        split: "folds", or "blocks" to hold out whole square metres of the floor.
        fit: False tests already fitted models as they are.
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

    def __post_init__(self) -> None:
        self.generation_device()
        n_rows, room = self.dataset.n_positions, self.recipe.room
        require(n_rows >= MIN_POSITIONS, f"n_positions must be at least {MIN_POSITIONS}, to fill ten folds")
        require(1 <= self.n_runs <= N_FOLDS, f"n_runs must be 1 to {N_FOLDS}, got {self.n_runs}")
        require(self.split in ("folds", "blocks"), f"split must be folds or blocks, got {self.split!r}")
        require(self.split == "folds" or room.has_floor_plan, "split=blocks needs one fixed room")
        require(self.models, "there is no model to train")
        for name, model in self.models.items():
            require(re.fullmatch(r"\w+", name) and name not in BASELINES, f"a model cannot be called {name!r}")
            require(not (self.fit and model.fitted) or model.can_fine_tune, f"{name} cannot be fine-tuned")
        if self.fit:
            split_for_run(room.folds(torch.arange(n_rows)).numpy(), 0)

    @property
    def dataset(self) -> Dataset:
        """The rows that it needs."""
        return Dataset(self.recipe, self.n_positions, self.cache_dir)

    def generation_device(self) -> torch.device:
        """Where rows are made. Under "auto" that can be the CPU while the models train on a GPU."""
        return self.recipe.estimator.choose_device(self.device, self.recipe.n_taps)


def describe_signal(recipe: Recipe) -> dict[str, Any]:
    """The signal's name and, for speech, its corpus and whether that is synthetic."""
    corpus = recipe.signal.corpus if isinstance(recipe.signal, Speech) else None
    about = {"corpus": corpus.description, "synthetic_speech": corpus.synthetic} if corpus else {}
    return {"signal": recipe.signal.name, **about}


def run_experiment(experiment: Experiment, wandb_run: Any = None) -> dict[str, Any]:
    """Do the job, fill `out_dir`, and return what `results.json` holds."""
    recipe, dataset, device = experiment.recipe, experiment.dataset, resolve_device(experiment.device)
    experiment.out_dir.mkdir(parents=True, exist_ok=True)
    started = time.perf_counter()
    n_generated = dataset.generate(experiment.generation_device())
    generated = time.perf_counter()
    rows = dataset.load({*BASE_COLUMNS, "made_on", *(name for m in experiment.models.values() for name in m.columns)})
    if experiment.split == "blocks":
        rows["fold"] = floor_block_folds(rows["position_m"], recipe.seed)
    n_folds = len(np.unique(rows["fold"]))
    n_runs = n_folds if recipe.room.measured or not experiment.fit else min(experiment.n_runs, n_folds)
    evaluation = evaluate(rows, experiment.models, n_runs, device, recipe.seed, experiment.fit)
    reports = {name: dict(model.fitted.report) for name, model in evaluation.first_models.items() if model.fitted}
    curves = {name: report.pop("curve", []) for name, report in reports.items()}

    results = {
        "room": recipe.room.name,
        "simulated_room": not recipe.room.measured,
        **describe_signal(recipe),
        "n_positions": experiment.n_positions,
        "n_runs": n_runs,
        "n_tested": len(evaluation.tested),
        **evaluation.summary(),
        "paper_relative_error_pct": _paper_errors(recipe),
        "needs_shared_clock": {name: model.needs_shared_clock for name, model in experiment.models.items()}
        | {name: name != "mean" for name in BASELINES},
        "mean_npm_db": float(rows["npm_db"].mean()),
        "models": reports,
        "devices": {"generation": sorted(map(str, set(rows["made_on"])))}
        | {name: report.get("device", "cpu") for name, report in reports.items()},
        "hardware": environment.hardware(device),
        "dataset": {"key": dataset.key, "n_generated": n_generated, "recipe": recipe.identity()},
        "seconds": {"generation": generated - started, "models": time.perf_counter() - generated},
    }
    if recipe.room.measured:
        room_names = cast("MeasuredRooms", recipe.room).room_names
        results["tested_rooms"] = [room_names[fold] for fold in np.unique(rows["fold"])]
    results["figures"] = _write_outputs(experiment, rows, evaluation)
    write_json(experiment.out_dir / "results.json", results, RESULTS_VERSION)
    if wandb_run:
        log_results(wandb_run, results, curves, experiment.out_dir)
    return results


def _paper_errors(recipe: Recipe) -> dict[str, dict[str, float]]:
    """The paper's figures, if the room has the size and T60 of one of its three."""
    room = recipe.room
    for name, papers in PAPER_ROOMS.items():
        if isinstance(room, FixedRoom) and (room.size_m, room.t60_s, room.reflection) == (
            papers.size_m,
            papers.t60_s,
            None,
        ):
            return paper.errors_pct(name, recipe.signal.name)
    return {}


def _write_outputs(experiment: Experiment, rows: Rows, evaluation: Evaluation) -> list[str]:
    """Write versions, models, predictions and figures. Returns the figures' file names."""
    recipe, out_dir = experiment.recipe, experiment.out_dir
    title = f"{recipe.room.name} room, {recipe.signal.name}"
    write_json(out_dir / "versions.json", environment.versions(), RESULTS_VERSION)
    figures = {"predicted_vs_true.png": predicted_against_true(evaluation.distance_m, evaluation.predicted_m, title)}
    for name, model in evaluation.first_models.items():
        save_model(out_dir / "models" / name, model, Preprocessing.of(recipe), title)
        if isinstance(model, RirNet):
            test = take(rows, evaluation.tested[evaluation.run == 0][:1000])
            figures[f"{name}_reliance.png"] = reliance(model, test, recipe.signal.analysis_rate_hz)
    for name, figure in figures.items():
        save_figure(figure, out_dir / name)
    columns = {"row": rows["row"][evaluation.tested], "run": evaluation.run}
    columns |= dict(zip(("x_m", "y_m", "z_m"), rows["position_m"][evaluation.tested].T, strict=True))
    columns |= {"distance_m": evaluation.distance_m} | {f"{k}_m": v for k, v in evaluation.predicted_m.items()}
    for name, ends_m in evaluation.interval_m.items():
        columns |= {f"{name}_low_m": ends_m[:, 0], f"{name}_high_m": ends_m[:, 1]}
    write_csv(out_dir / "predictions.csv", list(columns), zip(*columns.values(), strict=True))
    return list(figures)


def results_text(results: dict[str, Any]) -> str:
    """A job's errors beside the paper's, for the terminal."""
    rows = [
        (
            method,
            error["mean"],
            results["paper_relative_error_pct"].get(method, {}).get("mean"),
            results["error_m"][method]["mean"],
            "yes" if results["needs_shared_clock"][method] else "no",
        )
        for method, error in results["relative_error_pct"].items()
    ]
    corpus = f" from {results['corpus']}" if "corpus" in results else ""
    return (
        f"{results['room']} room ({'simulated' if results['simulated_room'] else 'measured'}), "
        f"{results['signal']}{corpus}\n{results['n_positions']} positions, {results['n_tested']} tested in "
        f"{results['n_runs']} run(s); mean NPM {results['mean_npm_db']:.1f} dB\n\n"
        + text_table(("method", "error %", "paper %", "error m", "shared clock"), rows)
    )
