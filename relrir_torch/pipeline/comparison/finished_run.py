"""What a comparison reads from the folder of one finished job, of this release or an earlier one."""

import contextlib
import csv
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from relrir_torch.data.shards import SHARD_ROWS, ShardFolder, read_shard
from relrir_torch.errors import InputError
from relrir_torch.metrics import errors_pct
from relrir_torch.pipeline.comparison.statistics import Sample
from relrir_torch.pipeline.run_files import RESULTS_VERSION, position_columns
from relrir_torch.rows import Rows, join_rows, take
from relrir_torch.storage import cache_folder, read_json

_WHOLE_COLUMNS = ("row", "run", "fold", "room_id", "clip")


@dataclass(frozen=True)
class FinishedRun:
    """A job's `out_dir`."""

    folder: Path

    @functools.cached_property
    def results(self) -> dict[str, Any]:
        """The content of `results.json`."""
        return read_json(self.folder / "results.json", RESULTS_VERSION)

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        """The content of `config.yaml`. A job that was started from Python has none."""
        path = self.folder / "config.yaml"
        try:
            return dict(yaml.safe_load(path.read_text(encoding="utf-8"))) if path.is_file() else {}
        except (yaml.YAMLError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged") from error

    def errors(self, method: str) -> Sample:
        """A method's relative error at each position that it answered."""
        tested = take(self._predictions, ~np.isnan(self._predictions[f"{method}_m"]))
        errors = errors_pct(tested[f"{method}_m"], tested["distance_m"])
        cluster = self._clusters(tested["row"], tested["run"])
        return Sample(errors, tested["row"], cluster, tested["run"], is_trained=method in self.results["models"])

    def npm_db(self) -> Sample | None:
        """The estimator's misalignment at every position, tested or not, where that is known."""
        positions = self._positions
        if positions is None or "npm_db" not in positions:
            return None
        row = positions["row"]
        return Sample(positions["npm_db"], row, self._clusters(row, positions["fold"]), 0 * row, is_trained=False)

    def _clusters(self, row: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """Rows of different folds never share a room or a clip, so a fold can always stand in for its clusters."""
        positions = self._positions
        if positions is None:
            room = self.results["dataset"]["recipe"]["room"]
            shares_nothing = "corpus" not in self.results and isinstance(room, dict) and room["kind"] == "FixedRoom"
            return row if shares_nothing or len(np.unique(fold)) == 1 else fold
        if len(np.unique(positions["room_id"])) > 1:
            return positions["room_id"][row]
        # A row that plays noise has no clip.
        return np.where(positions["clip"][row] >= 0, -1 - positions["clip"][row], row)

    @functools.cached_property
    def _predictions(self) -> Rows:
        return _read_numbers(self.folder / "predictions.csv")

    @functools.cached_property
    def _positions(self) -> Rows | None:
        """The content of `positions.csv`. A job of release 0.1.0 wrote none, but its rows may still be in its cache."""
        if (self.folder / "positions.csv").is_file():
            return _read_numbers(self.folder / "positions.csv")
        key, n_rows = self.results["dataset"]["key"], self.results["n_positions"]
        shards = ShardFolder(cache_folder(self.config.get("cache_dir")) / "datasets" / key, ())
        with contextlib.suppress(OSError, KeyError, ValueError):
            columns = ["row", "fold", "room_id", "clips", "npm_db"]
            rows = join_rows([read_shard(shards.path(shard), columns) for shard in range(-(-n_rows // SHARD_ROWS))])
            return position_columns(take(rows, slice(n_rows)))
        return None


def _read_numbers(path: Path) -> Rows:
    """A table that a job wrote. Empty cells become NaN."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            names = next(csv.reader(file))
            table = np.loadtxt(file, delimiter=",", converters=lambda cell: float(cell or "nan"), ndmin=2)
        columns = dict(zip(names, table.T, strict=True))
    except (OSError, ValueError, StopIteration) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return {name: each.astype(int) if name in _WHOLE_COLUMNS else each for name, each in columns.items()}
