"""A data set: the first rows of a recipe, made on demand."""

import functools
import math
import operator
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from relrir_torch.brief import brief
from relrir_torch.data.cache import Progress, RowCache, Wish
from relrir_torch.data.shards import SHARD_ROWS, ShardFolder, StoredColumn, read_shard
from relrir_torch.data.simulated import require_same_rows, simulated_columns
from relrir_torch.errors import require, require_kind
from relrir_torch.features.columns import LABEL_COLUMNS, VOLUME_COLUMN, WAVEFORM_COLUMNS
from relrir_torch.generate.example import Example
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.row_source import RowSource
from relrir_torch.randomness import Draws
from relrir_torch.rows import LazyColumn, Rows, floor_first_arrival, in_memory, read_batch
from relrir_torch.storage import cache_folder

if TYPE_CHECKING:
    import pandas

MAX_POSITIONS = 1_000_000
MAX_LOADED_BYTES = 2**27  # a whole response or a waveform column that is larger than this stays lazy


def needs_no_cache(columns: Collection[str]) -> bool:
    """Whether these are waveforms and labels alone. They need no estimator, so nothing is generated in advance."""
    labels = set(LABEL_COLUMNS) - {"npm_db", "clips"}  # One needs the estimator, and the other is text.
    return not set(columns).isdisjoint(WAVEFORM_COLUMNS) and set(columns) <= {*WAVEFORM_COLUMNS, *labels}


class Dataset(torch.utils.data.Dataset):
    """The first `n_positions` rows of a recipe. Data sets of any size share their rows in the cache.

    An item is a dictionary of one row's `columns`, so a `DataLoader` gives dictionaries of batches.

    Args:
        recipe: What makes the rows.
        n_positions: How many there are.
        cache_dir: By default, the cache that the commands use.
        skip: Leave out this many at the start.
        columns: What an item holds. By default, the standard columns and the recipe's own features.
        fold_room: Takes the place of the recipe's room in dealing the rows out to folds.
    """

    def __init__(
        self,
        recipe: Recipe,
        n_positions: int,
        cache_dir: Path | str | None = None,
        skip: int = 0,
        *,
        columns: Sequence[str] | None = None,
        fold_room: RowSource | None = None,
    ) -> None:
        require_kind(recipe, Recipe, "recipe", "a Recipe, such as Recipe(room=room)")
        require(
            isinstance(n_positions, int) and 1 <= n_positions <= MAX_POSITIONS,
            f"n_positions must be a whole number from 1 to the limit of {MAX_POSITIONS}, got {n_positions}",
        )
        n_positions = min(n_positions, recipe.room.n_rows or n_positions)
        require(0 <= skip < n_positions, f"skip must be 0 to n_positions - 1, got {skip} of {n_positions}")
        self.recipe, self.n_positions, self.skip, self.fold_room = recipe, n_positions, skip, fold_room
        self.columns = tuple(columns or (*recipe.standard_columns, *recipe.features))
        recipe.check_columns(self.columns)
        self.cache_dir = cache_folder(cache_dir)
        self.cache = RowCache(recipe, self.cache_dir)
        self.shards = range(skip // SHARD_ROWS, math.ceil(n_positions / SHARD_ROWS))
        self._complete: set[ShardFolder] = set()  # those that were found whole, and need no second check
        self._device: torch.device | str = "cpu"

    @property
    def identity(self) -> dict[str, Any]:
        """What the standard columns depend on. `generate` brings it up to date."""
        return self.cache.key.settings

    @property
    def folder(self) -> Path:
        """Where the shards are."""
        return self.cache.standard.folder

    @property
    def key(self) -> str:
        """The hash of `identity`."""
        return self.folder.name

    def path(self, shard: int) -> Path:
        """Where a shard is stored."""
        return self.cache.standard.path(shard)

    def folds(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The fold of each of its rows, or of the recipe's rows with these indices."""
        indices = torch.arange(self.skip, self.n_positions) if rows is None else torch.from_numpy(rows)
        return (self.fold_room or self.recipe.room).folds(indices).numpy()

    def generate(
        self,
        device: torch.device | str = "cpu",
        part: int = 0,
        n_parts: int = 1,
        progress: Progress = lambda done, total, batch: None,
        companions: Iterable["Dataset"] = (),
    ) -> int:
        """Make the missing shards, or every `n_parts`-th one from `part` on.

        Args:
            companions: Data sets that will be needed later. Those that differ from this one only in the estimator or
                in their columns get the same shards from the sound that is simulated now. They are looked at only if
                any rows are missing.

        Returns:
            The rows that were new to the cache. Rows that only gained a column do not count.
        """
        require(0 <= part < n_parts, f"part must be 0 to n_parts - 1, got {part} of {n_parts}")
        self.cache, self._device = RowCache(self.recipe, self.cache_dir), device
        vars(self).pop("_items", None)
        wishes = ((each.cache, each.columns) for each in companions)
        return SHARD_ROWS * self._fill(self.shards[part::n_parts], self.columns, progress, wishes)

    def ensure(self, columns: Collection[str], device: torch.device | str | None = None) -> None:
        """See that the cache holds these columns. By default they are made on the device that `generate` last used."""
        self._device = device or self._device
        if not self._complete >= {self.cache.standard, *map(self.cache.folder_of, columns)}:
            self._fill(self.shards, columns, lambda done, total, batch: None)

    def _fill(self, shards: range, columns: Collection[str], progress: Progress, wishes: Iterable[Wish] = ()) -> int:
        n_made = self.cache.fill(range(self.skip, self.n_positions), shards, columns, self._device, progress, wishes)
        if shards == self.shards:
            self._complete |= {self.cache.standard, *map(self.cache.folder_of, columns)}
        return n_made

    def load(self, columns: Collection[str] | None = None) -> Rows:
        """The named columns of all rows, or else the standard ones and its own `columns`.

        Whatever the cache lacks is generated first. Whole responses and waveforms come as a `LazyColumn` where an
        array would take over 128 MB.
        """
        everything = (*self.recipe.standard_columns, *self.recipe.features, *self.columns, "made_on")
        large = [name for name, column in self.recipe.columns.items() if column.is_large]
        rows = self.lazy_rows(list(dict.fromkeys(columns or everything)), lazy=large)
        return rows | in_memory({name: column for name, column in rows.items() if column.nbytes <= MAX_LOADED_BYTES})

    def lazy_rows(self, columns: Sequence[str], lazy: Collection[str] | None = None) -> Rows:
        """The named columns, those of `lazy` as a `LazyColumn`. By default, those are all that are not scalars."""
        self.recipe.check_columns(name for name in columns if name != "made_on")
        lazy = [name for name, column in self.recipe.columns.items() if not column.is_scalar] if lazy is None else lazy
        indices = np.arange(self.skip, self.n_positions)
        waveforms = [name for name in columns if name in WAVEFORM_COLUMNS]
        rows: dict[str, Any]
        if needs_no_cache(columns) and not self._complete:
            rows = simulated_columns(self.recipe, indices, [name for name in columns if name not in ("row", "fold")])
            rows |= {"row": indices}
        else:
            rows = self._stored([name for name in columns if name not in (*waveforms, VOLUME_COLUMN)], lazy)
            rows |= simulated_columns(self.recipe, indices, waveforms, rows["distance_m"])
        if VOLUME_COLUMN in columns:
            draws = Draws(self.recipe.seed, torch.from_numpy(indices))
            rows[VOLUME_COLUMN] = self.recipe.room.volumes_m3(draws).float().numpy()
        if "fold" in columns and (self.fold_room or "fold" not in rows):
            rows["fold"] = self.folds()
        # Shards of the first release can hold negative arrivals, and lie beside newer ones.
        return floor_first_arrival({name: rows[name] for name in columns})

    def _stored(self, columns: list[str], lazy: Collection[str]) -> dict[str, Any]:
        """The named columns from the cache, and `distance_m`."""
        self.ensure(columns)
        by_folder = {self.cache.standard: ["distance_m"]}
        for name in columns:
            by_folder.setdefault(self.cache.folder_of(name), ["distance_m"]).append(name)
        rows: dict[str, Any] = {}
        for folder, names in by_folder.items():
            first = read_shard(folder.path(self.shards[0]), ["row", *set(names).intersection(lazy)])
            row_shapes = {name: column.shape[1:] for name, column in first.items() if column.ndim > 1}
            own = self._read(folder, [name for name in names if name not in row_shapes])
            require_same_rows(own["distance_m"], rows.get("distance_m", own["distance_m"]))
            for name, row_shape in row_shapes.items():
                indices = np.arange(self.skip, self.n_positions)
                rows[name] = LazyColumn(StoredColumn(folder, name, row_shape), indices, row_shape)
            rows = own | rows
        return rows

    def _read(self, folder: ShardFolder, columns: list[str]) -> Rows:
        first = read_shard(folder.path(self.shards[0]), columns)
        # Filling in place keeps the peak at one copy. Strings vary in width, so they are joined.
        numbers = {
            name: np.empty((len(self.shards) * SHARD_ROWS, *column.shape[1:]), column.dtype)
            for name, column in first.items()
            if column.dtype.kind != "U"
        }
        strings: dict[str, list[np.ndarray]] = {name: [] for name in first if name not in numbers}
        for place, shard in enumerate(self.shards):
            for name, part in read_shard(folder.path(shard), list(first)).items():
                if name in numbers:
                    numbers[name][place * SHARD_ROWS : (place + 1) * SHARD_ROWS] = part
                else:
                    strings[name].append(part)
        rows = numbers | {name: np.concatenate(parts) for name, parts in strings.items()}
        own = slice(self.skip % SHARD_ROWS, self.n_positions - self.shards[0] * SHARD_ROWS)
        return {name: column[own] for name, column in rows.items()}

    def to_pandas(self) -> "pandas.DataFrame":
        """The scalar columns among the standard ones, its own `columns` and the own features.

        The position is `x_m`, `y_m` and `z_m`. An array's microphones have a column each, as in `drr_db_0`.
        """
        import pandas  # slow to import

        names = dict.fromkeys([*self.recipe.standard_columns, *self.recipe.features, *self.columns])
        wanted = [*(name for name in names if self.recipe.columns[name].is_scalar), *self.recipe.features]
        rows = self.lazy_rows([*wanted, "position_m"], lazy=self.recipe.features)
        table = {name: column for name, column in rows.items() if column.ndim == 1}
        if array := self.recipe.array:
            by_mic = {name: rows[name] for name in wanted if rows[name].shape[1:] == (len(array),)}
            for name, columns in in_memory(by_mic).items():
                table |= {f"{name}_{mic}": column for mic, column in enumerate(columns.T)}
        return pandas.DataFrame(table | dict(zip(("x_m", "y_m", "z_m"), rows["position_m"].T, strict=True)))

    def example(self, index: int = 0) -> Example:
        """The row of an item with its two waveforms, its response and its true distance, to plot or to play."""
        require(index in range(-len(self), len(self)), f"a data set of {len(self)} rows has no item {index!r}")
        return self.recipe.example(range(self.skip, self.n_positions)[int(index)])

    def __repr__(self) -> str:
        skipped = f" from row {self.skip}" if self.skip else ""
        return f"<Dataset: {len(self)} rows{skipped}, columns {brief(list(self.columns))}\n of {self.recipe!r}>"

    @functools.cached_property
    def _items(self) -> Rows:
        return self.lazy_rows(self.columns)

    def __len__(self) -> int:
        return self.n_positions - self.skip

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """A `DataLoader` asks for a whole batch through this, so that its rows are simulated together."""
        which = np.array([range(len(self))[operator.index(index)] for index in indices])
        batch = read_batch(self._items, which)
        return [{name: column[place] for name, column in batch.items()} for place in range(len(which))]
