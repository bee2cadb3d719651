"""What a comparison reads from the folder of one finished job, of this release or an earlier one."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from relrir_torch.errors import InputError
from relrir_torch.metrics import errors_pct
from relrir_torch.pipeline.comparison.statistics import Sample
from relrir_torch.report.comparison import Scene
from relrir_torch.report.headline import headline_key
from relrir_torch.rows import Rows, take
from relrir_torch.storage import RESULTS_VERSION, read_json

_WHOLE_COLUMNS = ("row", "run", "fold", "clip")
_SAME_PLACE_M = 1e-4  # A CPU and a GPU round a position differently.


@dataclass(frozen=True)
class FinishedRun:
    """The files of a job's `out_dir`.

    Attributes:
        config: Empty for a job that was started from Python.
        predictions: The tested rows, in rising order.
        positions: Every row, tested or not. A job of release 0.1.0 did not record them.
    """

    folder: Path
    results: dict[str, Any]
    config: dict[str, Any]
    predictions: Rows
    positions: Rows

    @classmethod
    def read(cls, folder: Path) -> "FinishedRun":
        """Raises `InputError` if a file is damaged."""
        results = read_json(folder / "results.json", RESULTS_VERSION)
        if headline_key(results) not in results:
            raise InputError(f"{folder / 'results.json'} is not that of a training job")
        path = folder / "config.yaml"
        try:
            config = dict(yaml.safe_load(path.read_text(encoding="utf-8"))) if path.is_file() else {}
        except (yaml.YAMLError, ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged") from error
        positions = _read_rows(folder / "positions.csv") if (folder / "positions.csv").is_file() else {}
        return cls(folder, results, config, _read_rows(folder / "predictions.csv"), positions)

    @property
    def scene(self) -> Scene:
        """Earlier releases knew only one target."""
        results = self.results
        return Scene(results["room"], results["signal"], results.get("target", "distance"), results.get("unit", "m"))

    def rows_shared_with(self, other: "FinishedRun", rows: np.ndarray) -> np.ndarray:
        """Those of the `other`'s rows that this job tested too, at the same place of the same room."""
        rows = np.intersect1d(rows, self.predictions["row"])
        (own_m, own_rooms), (other_m, other_rooms) = self._places(rows), other._places(rows)
        return rows[(np.abs(own_m - other_m) < _SAME_PLACE_M).all(0) & (own_rooms == other_rooms)]

    def _places(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Position and distance, shape (4, rows), and the names of measured rooms, shape (rows,)."""
        tested = _only(self.predictions, rows)
        # Recorded pairs, which have no NPM, name their folds after the way in which they were split.
        has_names = "tested_rooms" in self.results and self.results["mean_npm_db"] is not None
        names = np.array(self.results["tested_rooms"])[tested["run"]] if has_names else np.full(len(rows), "")
        return np.array([tested[name] for name in ("x_m", "y_m", "z_m", "distance_m")]), names

    def errors(self, method: str, rows: np.ndarray) -> Sample:
        """The target's metric at each of these rows that a method answered."""
        tested = _only(self.predictions, rows)
        if self.scene.is_distance:
            values = errors_pct(tested[f"{method}_m"], tested["distance_m"])
        else:
            values = tested[f"{method}_error"]
        answered = ~np.isnan(values)
        return self._sample(values[answered], tested["row"][answered], tested["run"][answered])

    def npm_db(self, rows: np.ndarray | None) -> Sample | None:
        """The estimator's misalignment at these rows, or at all, if it was recorded."""
        if "npm_db" not in self.positions:
            return None
        chosen = self.positions if rows is None else _only(self.positions, rows)
        return self._sample(chosen["npm_db"], chosen["row"], chosen["fold"])

    def _sample(self, values: np.ndarray, row: np.ndarray, fold: np.ndarray) -> Sample:
        # Jobs that skip some folds number the rest differently, but a fold's first row is the same in all.
        fold = _at_first_of_its_kind(row, fold)
        clip = self.positions["clip"][row] if self.positions else np.full(len(row), -1)
        # A saved model that has heard all but a few clips is tested on those, so several folds play the same one.
        return Sample(values, row, fold, np.where(clip < 0, fold, _at_first_of_its_kind(fold, clip)))


def _at_first_of_its_kind(values: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """For each row, the value of the first row that is of the same kind."""
    _, first, place = np.unique(kind, return_index=True, return_inverse=True)
    return values[first[place]]


def _only(table: Rows, rows: np.ndarray) -> Rows:
    return take(table, np.isin(table["row"], rows))


def _read_rows(path: Path) -> Rows:
    """A table that a job wrote, in the order of its column `row`. Empty cells become NaN."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            names = next(csv.reader(file))
            table = np.loadtxt(file, delimiter=",", converters=lambda cell: float(cell or "nan"), ndmin=2)
        columns = dict(zip(names, table[table[:, names.index("row")].argsort()].T, strict=True))
    except (OSError, ValueError, StopIteration) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return {name: each.astype(int) if name in _WHOLE_COLUMNS else each for name, each in columns.items()}
