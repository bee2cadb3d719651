"""The part of the cache that holds one recipe's rows, which any number of runs can share."""

import functools
import logging
import sys
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from relrir_torch.data.builder import ShardBuilder
from relrir_torch.data.identity import feature_fingerprints, rows_identity
from relrir_torch.data.shards import FORMAT_VERSION, SHARD_ROWS, ShardFolder, shard_rows
from relrir_torch.errors import InputError
from relrir_torch.features.columns import SEPARATE_COLUMNS
from relrir_torch.generate.batching import CPU_BATCH_ROWS, gpu_batch_rows
from relrir_torch.generate.recipe import Recipe
from relrir_torch.rows import Rows
from relrir_torch.storage import fingerprint, write_json

# Is given the rows that are done, the rows that are needed, and the batch that was just made.
Progress = Callable[[int, int, Rows], object]
log = logging.getLogger(__name__)


class RowCache:
    """The standard columns lie in one folder. Each separate column and each own feature has a folder inside it."""

    def __init__(self, recipe: Recipe, cache_dir: Path) -> None:
        self.recipe, self.cache_dir = recipe, cache_dir

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """What the standard columns depend on; see `rows_identity`."""
        return rows_identity(self.recipe)

    @functools.cached_property
    def feature_keys(self) -> dict[str, str]:
        """What each own feature depends on besides; see `feature_fingerprints`."""
        return feature_fingerprints(self.recipe)

    @property
    def standard(self) -> ShardFolder:
        """Where the standard columns are."""
        return ShardFolder(self.cache_dir / "datasets" / fingerprint(self.identity), self.recipe.standard_columns)

    def folder_of(self, column: str) -> ShardFolder:
        """Where a column is. A folder of its own also holds the labels, to show that its rows are the same ones."""
        if column not in (*SEPARATE_COLUMNS, *self.recipe.features):
            return self.standard
        own_code = self.feature_keys[column] if column in self.recipe.features else None
        key = fingerprint([self.identity, column, own_code])
        return ShardFolder(self.standard.folder / f"{column}.{key}", ("row", "distance_m", column))

    def fill(
        self,
        rows: range,
        shards: Sequence[int],
        columns: Collection[str],
        device: torch.device | str,
        progress: Progress,
    ) -> int:
        """See that these shards of the data set `rows` hold the standard columns and the named ones.

        Returns:
            How many shards of the standard columns this run made.
        """
        folders = list(dict.fromkeys([self.standard, *map(self.folder_of, columns)]))
        missing = [shard for shard in shards if not all(folder.holds(shard) for folder in folders)]
        title = f"{self.recipe.room.name}, {self.recipe.signal.name}"
        made = set(self._make(folders, missing, len(shards), device, title, progress) if missing else ())

        def count(some: Sequence[int]) -> int:
            return sum(min(each.stop, rows.stop) - max(each.start, rows.start) for each in map(shard_rows, some))

        new = [shard for shard in shards if folders[0].path(shard) in made]
        print(f"{title}: {count(shards) - count(new)} of {count(shards)} rows came from the cache", file=sys.stderr)
        return len(new)

    def _make(
        self,
        folders: list[ShardFolder],
        missing: list[int],
        n_shards: int,
        device: torch.device | str,
        title: str,
        progress: Progress,
    ) -> list[Path]:
        """Make the `missing` ones of `n_shards`. Returns the files that no other run made meanwhile."""
        chosen = self.recipe.estimator.choose_device(device, self.recipe.n_taps)
        for shard in missing:
            for folder in folders:
                if folder.path(shard).exists() and not folder.holds(shard):
                    log.warning("%s is damaged and will be rebuilt", folder.path(shard))
        write_json(folders[0].folder / "recipe.json", self.identity, FORMAT_VERSION)
        batch_rows = CPU_BATCH_ROWS if chosen.type == "cpu" else gpu_batch_rows(self.recipe, chosen)
        done, total = (n_shards - len(missing)) * SHARD_ROWS, n_shards * SHARD_ROWS
        batch_sizes: list[int] = []

        def on_rows(batch: Rows) -> None:
            batch_sizes.append(len(batch["row"]))
            progress(done + sum(batch_sizes), total, batch)

        with tqdm(desc=title, total=total, initial=done, unit="row", smoothing=0, mininterval=1) as bar:
            made = ShardBuilder(self.recipe, folders, chosen, batch_rows, bar, on_rows).build(missing)
        if self._code_has_changed():
            for path in made:
                path.unlink(missing_ok=True)
            raise InputError(f"{title}: your code or a file that it reads changed while rows were made; run again")
        return made

    def _code_has_changed(self) -> bool:
        """Code that never gives the same rows twice has not changed. It only gets a new key each time."""

        def keys(cache: RowCache) -> tuple[dict, dict]:
            return cache.identity, cache.feature_keys

        now = keys(RowCache(self.recipe, self.cache_dir))
        return now != keys(self) and now == keys(RowCache(self.recipe, self.cache_dir))
