"""The whole paper: feature tables, their statistics, and the report."""

import functools
import hashlib
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from relrir_torch import environment
from relrir_torch.data import feature_table
from relrir_torch.data.dataset import Dataset, join_rows
from relrir_torch.data.folds import take
from relrir_torch.device import resolve_device, triton_obstacle
from relrir_torch.errors import InputError, require
from relrir_torch.generate import FixedRoom, Recipe, Rows, Speech
from relrir_torch.generate.recipe import GENERATOR_VERSION
from relrir_torch.generate.room import N_FOLDS
from relrir_torch.models import Model
from relrir_torch.pipeline.condition import condition_statistics
from relrir_torch.pipeline.convergence import convergence
from relrir_torch.pipeline.differences import explain_differences
from relrir_torch.pipeline.train import MIN_POSITIONS, RESULTS_VERSION, describe_signal, paper_models
from relrir_torch.report import paper
from relrir_torch.report.paper_page import write_paper_page
from relrir_torch.report.tables import text_table
from relrir_torch.storage import fingerprint, read_json, write_json

FURTHER_POSITIONS = 2000


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """A reproduction. It resumes from whatever an earlier one left in `out_dir` and the cache.

    Attributes:
        conditions: Recipes by "room.signal", which get every statistic.
        further: Recipes that get their errors only, at 2,000 positions at most.
        ablation_runs: Monte Carlo runs whose test errors go into the t-tests.
        tables_dir: Read `<name>.parquet` from here, whole, instead of generating.
        differences: Also run `explain_differences`.
    """

    conditions: Mapping[str, Recipe]
    out_dir: Path
    cache_dir: Path
    further: Mapping[str, Recipe] = field(default_factory=dict)
    models: Mapping[str, Model] = field(default_factory=paper_models)
    n_positions: int = 2000
    n_runs: int = 3
    ablation_runs: int = 1
    tables_dir: Path | None = None
    differences: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        resolve_device(self.device)
        require(self.conditions, "there is no room or no signal to reproduce")
        require(self.n_positions >= MIN_POSITIONS, f"n_positions must be at least {MIN_POSITIONS}")
        require(
            1 <= self.n_runs <= N_FOLDS and self.ablation_runs >= 1,
            "n_runs must be 1 to 10, ablation_runs at least 1",
        )
        for name, model in self.models.items():
            require(
                set(model.columns) <= set(feature_table.COLUMNS),
                f"{name} needs more than the feature tables hold",
            )
        for name, recipe in {**self.conditions, **self.further}.items():
            require(isinstance(recipe.room, FixedRoom), f"{name} is not one fixed room")
            if self.tables_dir:
                require(
                    (self.tables_dir / f"{name}.parquet").is_file(),
                    f"{self.tables_dir} has no {name}.parquet",
                )
            else:
                recipe.estimator.choose_device(self.device, recipe.n_taps)


def _table(job: Reproduction, name: str, recipe: Recipe) -> tuple[Rows, dict[str, Any]]:
    if job.tables_dir:
        return feature_table.read_table(job.tables_dir / f"{name}.parquet")
    n_positions = job.n_positions if name in job.conditions else min(job.n_positions, FURTHER_POSITIONS)
    path = job.out_dir / "tables" / f"{name}.parquet"
    _extend_table(path, recipe, n_positions, job)
    rows, about = feature_table.read_table(path)
    return take(rows, slice(n_positions)), about


def _extend_table(path: Path, recipe: Recipe, n_positions: int, job: Reproduction) -> None:
    """Generate only the rows that the table lacks. It stands for hours of work, and may outlive the cache."""
    parts, made_on = [], set()
    with suppress(InputError):  # absent or damaged
        rows, about = feature_table.read_table(path)
        if about["recipe"] == recipe.identity():
            parts, made_on = [rows], set(about.get("made_on", ["not recorded"]))
    n_kept = sum(len(part["fold"]) for part in parts)
    if n_kept >= n_positions:
        return
    dataset = Dataset(recipe, n_positions, job.cache_dir, skip=n_kept)
    dataset.generate(recipe.estimator.choose_device(job.device, recipe.n_taps))
    added = dataset.load([*feature_table.COLUMNS, "made_on"])
    made_on.update(added.pop("made_on").tolist())
    about = {**describe_signal(recipe), "recipe": recipe.identity(), "made_on": sorted(made_on)}
    feature_table.write_table(path, join_rows([*parts, added]), about)


def _remembered(path: Path, inputs: Any, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """`compute()`, unless `path` holds its result for the same inputs and library versions."""
    key = fingerprint([inputs, environment.versions()])
    if path.is_file() and (stored := read_json(path, RESULTS_VERSION))["key"] == key:
        return stored["result"]
    write_json(path, {"key": key, "result": (result := compute())}, RESULTS_VERSION)
    return result


def run_reproduction(job: Reproduction) -> dict[str, dict[str, Any]]:
    """Write `report.html`, `paper.json` and the feature tables. Returns each condition's statistics."""
    device, recipes = resolve_device(job.device), {**job.conditions, **job.further}
    seed = next(iter(recipes.values())).seed
    tables = {name: _table(job, name, recipe) for name, recipe in recipes.items()}
    settings = {name: [type(model).__name__, model.settings] for name, model in job.models.items()}
    statistics = {}
    for number, (name, (rows, about)) in enumerate(tables.items(), 1):
        print(f"Statistics {number}/{len(tables)}: {name}", file=sys.stderr)
        runs = job.n_runs, job.ablation_runs if name in job.conditions else 0
        compute = functools.partial(condition_statistics, rows, job.models, *runs, device, seed)
        inputs = [{key: hashlib.sha256(column.data).hexdigest() for key, column in rows.items()}, settings, runs, seed]
        statistics[name] = about | _remembered(job.out_dir / "statistics" / f"{name}.json", inputs, compute)
    # The figures below run the default IPNLMS whatever the conditions do, so they follow its kernel.
    figures_device = torch.device("cpu") if device.type == "cpu" or triton_obstacle(device) else device
    differences = None
    if job.differences:
        corpus = next((each.signal.corpus for each in recipes.values() if isinstance(each.signal, Speech)), None)
        compute = functools.partial(explain_differences, job.cache_dir, figures_device, seed, corpus)
        inputs = [GENERATOR_VERSION, seed, corpus and corpus.fingerprint]
        differences = _remembered(job.out_dir / "statistics" / "differences.json", inputs, compute)

    headline: dict[str, Any] = {"hardware": environment.hardware(device), "versions": environment.versions()}
    for name, result in statistics.items():
        node = functools.reduce(lambda parent, part: parent.setdefault(part, {}), name.split("."), headline)
        node |= {key: result[key] for key in ("n_positions", "n_runs", "corpus", "synthetic_speech") if key in result}
        node |= {
            method: {k: error[k] for k in ("mean", "variance")}
            for method, error in result["relative_error_pct"].items()
        }
    write_json(
        job.out_dir / "paper.json",
        headline | ({"differences": differences} if differences else {}),
        RESULTS_VERSION,
    )
    write_paper_page(
        job.out_dir / "report.html", statistics, convergence(figures_device, seed), differences, headline["hardware"]
    )
    return statistics


def summary_text(statistics: dict[str, dict[str, Any]]) -> str:
    """Mean relative errors by condition, with the paper's in brackets."""
    methods = list(next(iter(statistics.values()))["relative_error_pct"])
    rows = []
    for name, result in statistics.items():
        papers = paper.errors_pct(*name.split(".")[-2:])
        cells = [
            f"{result['relative_error_pct'][method]['mean']:.2f}"
            + (f" ({papers[method]['mean']})" if method in papers else "")
            for method in methods
        ]
        rows.append([name, result["n_positions"], *cells])
    return "Mean relative error in % (the paper's)\n\n" + text_table(["condition", "positions", *methods], rows)
