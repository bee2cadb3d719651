"""One's own recordings as a data set.

The rooms are in `generate.rooms`. This source of rows is here because it reads them with `ranging`, a later layer:
each pair is read exactly as `relrir estimate` will read the next one.
"""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch

from relrir_torch.audio.clips import N_FOLDS
from relrir_torch.audio.pair_table import LabelledPair, read_pairs
from relrir_torch.audio.places import Place, distance_groups
from relrir_torch.errors import InputError, require
from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.features.room_volume import UNKNOWN_VOLUME_M3
from relrir_torch.generate.row_source import Recordings
from relrir_torch.progress import ProgressBar
from relrir_torch.randomness import Draws
from relrir_torch.ranging.estimate import timed_rows, untimed_path
from relrir_torch.ranging.listening import listen_to_pair, open_pair
from relrir_torch.ranging.settings import PairSettings
from relrir_torch.rows import Rows, join_rows
from relrir_torch.storage import file_sha256, fingerprint

MAX_PAIRS = 100_000
_FEWEST_GROUPS = 3  # one each to train, to validate and to test on
_GROUPINGS = ("room", "position", "distance_m")


@dataclass(frozen=True, kw_only=True)
class RecordedPairs(Recordings, PairSettings):
    """Row i is line i of a table of `near`, `far` and `distance_m`.

    Attributes:
        manifest: The table.
        split_by: The column whose lines stay together in one fold: `room`, `position` or `distance_m`. By default it
            is the first of those that gives three groups. Each room is a fold. Positions and distances are dealt out
            to at most ten.
        clock: This and the other `PairSettings` are as for `estimate_distance`.
    """

    manifest: Path
    split_by: str | None = None
    clock: str = "unknown"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "manifest", Path(self.manifest).expanduser())
        require(
            self.split_by in (None, *_GROUPINGS),
            f"room.split_by must be one of {', '.join(_GROUPINGS)}, got {self.split_by!r}",
        )

    @functools.cached_property
    def pairs(self) -> list[LabelledPair]:
        """The table's lines."""
        return read_pairs(self.manifest, MAX_PAIRS)

    @functools.cached_property
    def places(self) -> list[Place]:
        """Where each line was recorded."""
        return [Place.of(pair.entry.cells, pair.distance_m) for pair in self.pairs]

    @property
    def n_rows(self) -> int:
        return len(self.pairs)

    @property
    def has_shared_clock(self) -> bool:
        return self.mode.timing is not None

    @property
    def filter_s(self) -> float:
        return 0.5  # the longest that the shortest usable recording, of 2 s, supports

    @property
    def max_distance_m(self) -> float:
        return max(pair.distance_m for pair in self.pairs)

    def _groups(self, column: str) -> list[str]:
        """Each line's group. Two rooms may have a position of the same name."""
        if column == "distance_m":
            numbers = distance_groups([pair.distance_m for pair in self.pairs])
            first_m = [self.pairs[line].distance_m for line in np.unique(numbers, return_index=True)[1]]
            return [f"{first_m[number]:g} m" for number in numbers]
        for pair in self.pairs:
            pair.entry.text(column)  # refuses an empty cell
        return [place.room if column == "room" else f"{place.room} {place.position}".strip() for place in self.places]

    @functools.cached_property
    def grouping(self) -> str:
        """The column that the folds follow."""
        present = [column for column in _GROUPINGS if any(pair.entry.cells[column] for pair in self.pairs)]
        require(self.split_by in (None, *present), f"{self.manifest} has no column {self.split_by}, or it is empty")
        candidates = [self.split_by] if self.split_by else present
        for column in candidates:
            if len(set(self._groups(column))) >= _FEWEST_GROUPS:
                return column
        raise InputError(
            f"{self.manifest} needs at least {_FEWEST_GROUPS} different values of {' or '.join(candidates)}, so that "
            "training, validation and test can each have their own"
        )

    @functools.cached_property
    def _fold_of_group(self) -> dict[str, int]:
        groups = self._groups(self.grouping)
        if self.grouping == "room":
            return {group: fold for fold, group in enumerate(sorted(set(groups)))}
        # Dealing them out by distance gives every fold near and far positions.
        by_distance = sorted(zip((pair.distance_m for pair in self.pairs), groups, strict=True))
        return {group: place % N_FOLDS for place, group in enumerate(dict.fromkeys(group for _, group in by_distance))}

    @functools.cached_property
    def _line_folds(self) -> list[int]:
        return [self._fold_of_group[group] for group in self._groups(self.grouping)]

    @property
    def room_names(self) -> list[str]:
        """The groups of each fold."""
        folds = range(max(self._line_folds) + 1)
        return [", ".join(group for group, own in self._fold_of_group.items() if own == fold) for fold in folds]

    @property
    def n_folds(self) -> int:
        return max(len(self.room_names), N_FOLDS)

    def folds(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.new_tensor(self._line_folds)[rows % self.n_rows]

    def volumes_m3(self, draws: Draws) -> torch.Tensor:
        volumes_m3 = [pair.room_volume_m3 or UNKNOWN_VOLUME_M3 for pair in self.pairs]
        return draws.rows.new_tensor(volumes_m3, dtype=torch.float64)[draws.rows % self.n_rows]

    @functools.cached_property
    def contents(self) -> list[str]:
        """For each line, a hash of the far recording's samples."""

        def digest(pair: LabelledPair) -> str:
            with pair.naming_its_line():
                return open_pair(pair.near, pair.far, self.near_channel, self.far_channel)[1].digest

        return [
            digest(pair) for pair in ProgressBar(self.pairs, "checking recordings", unit="pair", delay=2, leave=False)
        ]

    @functools.cached_property
    def fingerprint(self) -> str:
        """Stands for the files' contents, the folds and the settings in cache keys."""
        sha256 = functools.cache(file_sha256)
        lines = [(sha256(pair.near), pair.far and sha256(pair.far), pair.distance_m) for pair in self.pairs]
        settings = {each.name: getattr(self, each.name) for each in fields(PairSettings)}
        return fingerprint([lines, self._line_folds, settings])

    def check(self, sample_rate_hz: int, air_absorption: bool) -> None:
        self.grouping  # noqa: B018  # it raises at once if it is wrong, and reading files is slow
        first_lines: dict[str, int] = {}
        for pair, digest in zip(self.pairs, self.contents, strict=True):
            line = first_lines.setdefault(digest, pair.entry.line)
            require(line == pair.entry.line, f"{pair.entry.where}: the far recording is the same as on line {line}")

    def read_rows(self, rows: Sequence[int], preprocessing: Preprocessing, names: Collection[str]) -> Rows:
        read = {row: self._read_row(row, preprocessing, names) for row in set(rows)}
        return join_rows([read[row] for row in rows])

    def _read_row(self, row: int, preprocessing: Preprocessing, names: Collection[str]) -> Rows:
        pair, fold = self.pairs[row % self.n_rows], self._line_folds[row % self.n_rows]
        told = {"row": row, "fold": fold, "room_id": fold, "distance_m": pair.distance_m, "position_m": [0.0] * 3}
        told[VOLUME_COLUMN] = pair.room_volume_m3 or UNKNOWN_VOLUME_M3
        known = {name: np.array([value]) for name, value in told.items()}
        with pair.naming_its_line():
            near, far = listen_to_pair(
                pair.near, pair.far, self.near_channel, self.far_channel, may_be_brief=not self.has_shared_clock
            )
            if self.has_shared_clock:
                flight, distance_m = self.time_flight(near, far)
                read = timed_rows(flight, distance_m, preprocessing, names, **known)
            else:
                read = untimed_path(near, far, preprocessing).rows(0.0, names, **known)
        return read | known | {"clips": np.array([""])}
