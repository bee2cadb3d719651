"""The whole paper: feature tables, their statistics, and the report."""

import functools
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from relrir_torch.audio.clips import N_FOLDS
from relrir_torch.data import feature_table
from relrir_torch.data.dataset import Dataset
from relrir_torch.device import environment, resolve_device, triton_obstacle
from relrir_torch.errors import require
from relrir_torch.generate import FixedRoom, Recipe, Speech
from relrir_torch.models import Model
from relrir_torch.pipeline.experiment import MIN_POSITIONS, paper_models
from relrir_torch.pipeline.paper import published
from relrir_torch.pipeline.paper.convergence import convergence
from relrir_torch.pipeline.paper.differences import explain_differences
from relrir_torch.pipeline.paper.page import write_paper_page
from relrir_torch.pipeline.paper.statistics import condition_statistics
from relrir_torch.pipeline.paper.table_folder import Table, extended_table, find_table
from relrir_torch.pipeline.paper_scene import paper_scene
from relrir_torch.pipeline.reuse import model_inputs, remembered, result_key
from relrir_torch.pipeline.run_folder import RunFolder, holding, set_aside
from relrir_torch.report.names import method_name
from relrir_torch.report.tables import text_table
from relrir_torch.rows import take
from relrir_torch.storage import RESULTS_VERSION, file_sha256, write_json

DEFAULT_POSITIONS = 2000  # This is a fifteenth of the paper's positions, so that a CPU can generate them.
FURTHER_POSITIONS = 2000  # A further condition gets only its errors, and so never has more positions than this.


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    """The settings of a reproduction. A condition is one room with one signal.

    A reproduction resumes from whatever an earlier one left in `out_dir` and the cache, and destroys none of it.

    Attributes:
        conditions: Recipes by "room.signal", which get every statistic.
        further: Recipes that get their errors only, at 2,000 positions at most.
        n_positions: Rows of each condition. None is 2,000, or the whole of each table in `tables_dir`.
        ablation_runs: Monte Carlo runs whose test errors go into the t-tests.
        tables_dir: Read the tables from here instead of generating them; see `find_table`.
        differences: Also run `explain_differences`.
    """

    conditions: Mapping[str, Recipe]
    out_dir: Path
    cache_dir: Path
    further: Mapping[str, Recipe] = field(default_factory=dict)
    models: Mapping[str, Model] = field(default_factory=paper_models)
    n_positions: int | None = None
    n_runs: int = 3
    ablation_runs: int = 1
    tables_dir: Path | None = None
    differences: bool = False
    device: str = "auto"

    def __post_init__(self) -> None:
        for name in ("out_dir", "cache_dir", "tables_dir"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Path(getattr(self, name)).expanduser())
        resolve_device(self.device)
        require(self.conditions, "there is no room or no signal to reproduce")
        if self.n_positions is not None:
            require(self.n_positions >= MIN_POSITIONS, f"n_positions must be at least {MIN_POSITIONS}")
            require(not self.tables_dir, "n_positions would do nothing with tables, which are read whole")
        require(1 <= self.n_runs <= N_FOLDS, f"n_runs must be 1 to {N_FOLDS}, got {self.n_runs}")
        require(1 <= self.ablation_runs <= self.n_runs, f"ablation_runs must be 1 to n_runs, got {self.ablation_runs}")
        for name, model in self.models.items():
            require(
                set(model.columns) <= set(feature_table.COLUMNS),
                f"{name} needs more than the feature tables hold",
            )
        for name in self.conditions:
            require(re.fullmatch(r"[^./]+\.[^./]+", name), f"a condition is named room.signal, not {name!r}")
        for name, recipe in self.recipes.items():
            require(isinstance(recipe.room, FixedRoom), f"{name} is not one fixed room")
            if self.tables_dir:
                self.table(name)
            else:
                recipe.estimator.choose_device(self.device, recipe.n_taps)

    @property
    def recipes(self) -> dict[str, Recipe]:
        """The conditions, and then the further ones."""
        return {**self.conditions, **self.further}

    def table(self, name: str) -> Table:
        """A condition's rows, which are generated unless a table holds them."""
        recipe = self.recipes[name]
        if self.tables_dir:
            table = find_table(self.tables_dir, name, recipe)
            if isinstance(recipe.signal, Speech) and not (recipe.signal.corpus.synthetic or self.differences):
                require(
                    table.identity["signal"].get("corpus") == recipe.identity()["signal"]["corpus"],
                    f"signal.corpus would do nothing, since {table.path} was made from {table.about.get('corpus')}",
                )
            return table
        n_positions = self.n_positions or DEFAULT_POSITIONS
        n_positions = n_positions if name in self.conditions else min(n_positions, FURTHER_POSITIONS)
        table = extended_table(self.out_dir / "tables", name, Dataset(recipe, n_positions, self.cache_dir), self.device)
        return replace(table, rows=take(table.rows, slice(n_positions)))


def run_reproduction(job: Reproduction) -> dict[str, dict[str, Any]]:
    """Write `report.html`, `paper.json` and the feature tables. Returns each condition's statistics."""
    with holding(job.out_dir):
        return _reproduce(job)


def _reproduce(job: Reproduction) -> dict[str, dict[str, Any]]:
    device, seed = resolve_device(job.device), next(iter(job.conditions.values())).seed
    tables = {name: job.table(name) for name in job.recipes}
    statistics = {}
    for number, (name, table) in enumerate(tables.items(), 1):
        print(f"Statistics {number}/{len(tables)}: {name}, from {table.path}", file=sys.stderr)
        statistics[name] = _statistics(job, name, table, device, seed)
    # The figures below run the default IPNLMS whatever the conditions do, so they follow its kernel.
    figures_device = torch.device("cpu") if device.type == "cpu" or triton_obstacle(device) else device
    differences = _differences(job, figures_device, seed) if job.differences else None
    curves, hardware = convergence(figures_device, seed), environment.hardware(device)

    content = {"hardware": hardware, "versions": environment.versions(), **_headline(statistics)}
    with RunFolder(job.out_dir, "paper").writing() as new:
        write_json(new / "paper.json", content | ({"differences": differences} if differences else {}), RESULTS_VERSION)
        write_paper_page(new / "report.html", statistics, curves, differences, hardware)
        earlier = [path for file in new.iterdir() if (path := job.out_dir / file.name).exists()]
        if any(path.is_dir() or file_sha256(path) != file_sha256(new / path.name) for path in earlier):
            print(f"The earlier report is now in {set_aside(earlier, job.out_dir)}", file=sys.stderr)
    return statistics


def _statistics(job: Reproduction, name: str, table: Table, device: torch.device, seed: int) -> dict[str, Any]:
    """A condition's statistics, which are computed again only if its rows, the models or the code have changed."""
    runs = job.n_runs, job.ablation_runs if name in job.conditions else 0
    models = [[label, model_inputs(model)] for label, model in job.models.items()]
    key = result_key(table.rows, models, runs, seed, device.type)
    compute = functools.partial(condition_statistics, table.rows, job.models, *runs, device, seed)
    about = table.about | {"table": table.path.name, "paper_scene": paper_scene(table.identity)}
    return about | remembered(job.out_dir / "statistics", name, key, compute)


def _differences(job: Reproduction, device: torch.device, seed: int) -> dict[str, Any]:
    corpus = next((each.signal.corpus for each in job.recipes.values() if isinstance(each.signal, Speech)), None)
    key = result_key(seed, corpus, device.type)
    compute = functools.partial(explain_differences, job.cache_dir, device, seed, corpus)
    return remembered(job.out_dir / "statistics", "differences", key, compute)


def _headline(statistics: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Each condition's size, source and errors, nested by the parts of its name."""
    headline: dict[str, Any] = {}
    for name, result in statistics.items():
        node = functools.reduce(lambda parent, part: parent.setdefault(part, {}), name.split("."), headline)
        facts = "n_positions", "n_runs", "table", "corpus", "synthetic_speech"
        node |= {key: result[key] for key in facts if key in result}
        node |= {
            method: {k: error[k] for k in ("mean", "variance")}
            for method, error in result["relative_error_pct"].items()
        }
    return headline


def summary_text(statistics: dict[str, dict[str, Any]]) -> str:
    """Mean relative errors by condition, with the paper's in brackets where the scene is the paper's."""
    methods = list(next(iter(statistics.values()))["relative_error_pct"])
    rows, title = [], "Mean relative error in %"
    for name, result in statistics.items():
        papers = published.errors_pct_beside(result)
        cells = [
            f"{result['relative_error_pct'][method]['mean']:.2f}"
            + (f" ({papers[method]['mean']})" if method in papers else "")
            for method in methods
        ]
        rows.append([name, result["n_positions"], *cells])
    if any(map(published.errors_pct_beside, statistics.values())):
        title += " (the paper's)"
    return f"{title}\n\n" + text_table(["condition", "positions", *map(method_name, methods)], rows)
