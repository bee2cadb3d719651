"""The part of the cache that holds one recipe's rows, which any number of runs can share."""

import atexit
import contextlib
import functools
import logging
import shutil
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from relrir_torch.data.builder import Order, ShardBuilder
from relrir_torch.data.first_rows import first_rows_hashes
from relrir_torch.data.shards import FORMAT_VERSION, SHARD_ROWS, ShardFolder, shard_rows
from relrir_torch.errors import InputError
from relrir_torch.features.column import Column, Storage, all_needs
from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.own import needed_features
from relrir_torch.generate.batching import cpu_batch_rows, gpu_batch_rows
from relrir_torch.generate.recipe import Recipe
from relrir_torch.progress import ProgressBar
from relrir_torch.randomness import Draws
from relrir_torch.rows import Rows
from relrir_torch.storage import fingerprint, write_json
from relrir_torch.storage.key import Key

# Is given the rows that are done, the rows that are needed, and the batch that was just made.
Progress = Callable[[int, int, Rows], object]
Wish = tuple["RowCache", Collection[str]]  # a recipe's cache, and the columns that are wanted of it
log = logging.getLogger(__name__)


class _Edited(Exception):
    """Something that the rows depend on has changed while they were being made."""


class RowCache:
    """The standard columns lie in one folder. Each separate column and each own feature has a folder inside it.

    Columns whose key cannot be hashed lie in a folder with a new name, which is removed when the program ends.
    """

    def __init__(self, recipe: Recipe, cache_dir: Path) -> None:
        self.recipe, self.cache_dir = recipe, cache_dir

    @functools.cached_property
    def key(self) -> Key:
        """What the standard columns depend on."""
        key = self.recipe.key()
        if key.has_own_code:
            key.settings["first_rows"] = fingerprint(first_rows_hashes(self.recipe, self.recipe.standard_columns))
        return key

    @functools.cached_property
    def _feature_keys(self) -> dict[str, Key]:
        features = self.recipe.features
        hashes = first_rows_hashes(self.recipe, list(features)) if features else {}
        return {
            name: Key({"feature": features[name], "first_rows": hashes[name], **self._keyed_needs(name)})
            for name in features
        }

    def _keyed_needs(self, name: str) -> dict[str, Any]:
        """What an own feature is computed from, as far as the standard columns' key does not hold it."""
        recipe = self.recipe
        needs: dict[str, Any] = {
            f"needs {other}": each for other, each in needed_features(recipe.features, [name]).items() if other != name
        }
        if VOLUME_COLUMN in all_needs(recipe.columns, [name]):
            lines = torch.arange(recipe.room.n_rows or recipe.room.n_lines or 1)
            needs["volumes"] = recipe.room.volumes_m3(Draws(recipe.seed, lines)).tolist()
        return needs

    @property
    def keys(self) -> list[Key]:
        """That of the standard columns, and then those of the own features."""
        return [self.key, *self._feature_keys.values()]

    @functools.cached_property
    def _once(self) -> str:
        return f"once-{uuid.uuid4().hex}"

    @property
    def standard(self) -> ShardFolder:
        """Where the standard columns are."""
        return ShardFolder(self.cache_dir / "datasets" / (self.key.digest or self._once), self.recipe.standard_columns)

    def folder_of(self, column: str) -> ShardFolder:
        """Where a column is. A folder of its own also holds the labels, to show that its rows are the same ones."""
        if self.recipe.columns.get(column, Column()).storage is not Storage.SEPARATE:
            return self.standard
        own_code = self._feature_keys[column].digest if column in self.recipe.features else None
        is_keyed = own_code or column not in self.recipe.features
        name = fingerprint([self.key.settings, column, own_code]) if is_keyed else self._once
        return ShardFolder(self.standard.folder / f"{column}.{name}", ("row", "distance_m", column))

    def fill(
        self,
        rows: range,
        shards: Sequence[int],
        columns: Collection[str],
        device: torch.device | str,
        progress: Progress,
        companions: Iterable[Wish] = (),
    ) -> int:
        """See that these shards of the data set `rows` hold the standard columns and the named ones.

        Args:
            companions: See `Dataset.generate`.

        Returns:
            How many shards of the standard columns this run made.
        """
        folders = self._folders(columns)
        missing = [shard for shard in shards if not all(folder.holds(shard) for folder in folders)]
        title = f"{self.recipe.room.name}, {self.recipe.signal.name}"
        try:
            made = set(
                self._make(folders, missing, len(shards), device, title, progress, companions) if missing else ()
            )
        except _Edited:  # Rows from before and after the edit must not mix, so all are made again, for this once.
            return self.fill(rows, shards, columns, device, progress)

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
        companions: Iterable[Wish],
    ) -> list[Path]:
        """Make the `missing` ones of `n_shards`. Returns the files that no other run made meanwhile."""
        chosen = self.recipe.estimator.choose_device(device, self.recipe.n_taps)
        for key in self.keys:
            if key.obstacle:
                log.warning("%s: what depends on your code is not kept for later, since %s", title, key.obstacle)
        for folder in folders:
            if folder.folder.name.endswith(self._once):
                atexit.register(shutil.rmtree, folder.folder, ignore_errors=True)
            for shard in missing:
                if folder.path(shard).exists() and not folder.holds(shard):
                    log.warning("%s is damaged and will be rebuilt", folder.path(shard))
        own, *others = self._orders(folders, missing, companions, device)
        recipes = [order.recipe for order in (own, *others)]
        batch_rows = min(
            cpu_batch_rows(each) if chosen.type == "cpu" else gpu_batch_rows(each, chosen) for each in recipes
        )
        done, total = (n_shards - len(missing)) * SHARD_ROWS, n_shards * SHARD_ROWS
        batch_sizes: list[int] = []

        def on_rows(batch: Rows) -> None:
            batch_sizes.append(len(batch["row"]))
            progress(done + sum(batch_sizes), total, batch)

        with ProgressBar(desc=title, total=total, initial=done, unit="row", smoothing=0, mininterval=1) as bar:
            made = ShardBuilder(own, chosen, batch_rows, bar, on_rows, self._check_files, others).build(missing)
        self._check_first_rows(made)
        return made

    def _orders(
        self, folders: list[ShardFolder], missing: list[int], companions: Iterable[Wish], device: torch.device | str
    ) -> list[Order]:
        """Its own order, and then one for each other recipe that can share its sound and lacks some of its shards."""
        self._write_recipe()
        wanted = {self.standard: (self.recipe, list(folders))}
        for cache, columns in companions if self._is_plain else ():
            with contextlib.suppress(InputError, OSError):  # Its own job will meet the fault again, and report it.
                if cache._is_plain and cache._sound(device) == self._sound(device):
                    lacking = [each for each in cache._folders(columns) if not all(map(each.holds, missing))]
                    if lacking:
                        cache._write_recipe()
                        wanted.setdefault(cache.standard, (cache.recipe, []))[1].extend(lacking)
        return [Order(recipe, list(dict.fromkeys(each))) for recipe, each in wanted.values()]

    def _write_recipe(self) -> None:
        write_json(self.standard.folder / "recipe.json", self.key.settings, FORMAT_VERSION)

    @property
    def _is_plain(self) -> bool:
        """Whether its rows are simulated by this package alone. Users' code may alter the sound that it is given."""
        return self.recipe.is_simulated and not (self.recipe.features or self.key.has_own_code or self.key.obstacle)

    def _sound(self, device: torch.device | str) -> tuple[dict[str, Any], torch.device]:
        """All that its sound depends on, and where that is simulated."""
        settings = {name: value for name, value in self.key.settings.items() if name != "estimator"}
        return settings, self.recipe.estimator.choose_device(device, self.recipe.n_taps)

    def _folders(self, columns: Collection[str]) -> list[ShardFolder]:
        return list(dict.fromkeys([self.standard, *map(self.folder_of, columns)]))

    def _check_files(self) -> None:
        for key in self.keys:
            if not key.obstacle and (path := key.edited_file(loaded_too=False)):
                key.obstacle = f"{path} changed while rows were made"
                raise _Edited

    def _check_first_rows(self, made: list[Path]) -> None:
        """Remove the files that were `made`, and raise, if the code now gives other rows than its keys say."""

        def first_rows() -> list[str | None]:
            return [key.settings.get("first_rows") for key in RowCache(self.recipe, self.cache_dir).keys]

        now = first_rows()
        pairs = zip(self.keys, now, strict=True)
        changed = [key for key, rows in pairs if not key.obstacle and rows != key.settings.get("first_rows")]
        # Code that never gives the same rows twice has not changed. It only gets a new key each time.
        if changed and now == first_rows():
            for path in made:
                path.unlink(missing_ok=True)
            for key in changed:
                key.obstacle = "something that it reads changed while rows were made"
            raise _Edited
