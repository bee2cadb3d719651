"""A data set generated on demand into a cache that runs can share."""

import logging
import math
import threading
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from relrir_torch.data.shards import (
    FORMAT_VERSION,
    SHARD_ROWS,
    is_intact,
    read_shard,
    shard_rows,
    write_shard,
)
from relrir_torch.errors import require
from relrir_torch.generate.batching import CPU_BATCH_ROWS, GPU_BATCHES_IN_FLIGHT, gpu_batch_rows, is_out_of_memory
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.rows import Rows, generate_rows
from relrir_torch.storage import fingerprint, write_json
from relrir_torch.threads import map_rows, serial_torch

MAX_POSITIONS = 1_000_000
log = logging.getLogger(__name__)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Stack tables that have the same columns."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Dataset:
    """The first `n_positions` rows of a recipe, less the first `skip`. Data sets of any size share their shards."""

    def __init__(self, recipe: Recipe, n_positions: int, cache_dir: Path | str, skip: int = 0) -> None:
        require(
            isinstance(n_positions, int) and 1 <= n_positions <= MAX_POSITIONS,
            f"n_positions must be a whole number from 1 to the limit of {MAX_POSITIONS}, got {n_positions}",
        )
        require(0 <= skip < n_positions, f"skip must be 0 to n_positions - 1, got {skip} of {n_positions}")
        self.recipe, self.n_positions, self.skip = recipe, n_positions, skip
        self.key = fingerprint(recipe.identity())
        self.folder = Path(cache_dir) / "datasets" / self.key
        self.shards = range(skip // SHARD_ROWS, math.ceil(n_positions / SHARD_ROWS))

    def path(self, shard: int) -> Path:
        """Where a shard is stored."""
        return self.folder / f"{shard:05d}.npz"

    def missing(self, shards: Sequence[int] | None = None) -> list[int]:
        """The shards that are absent or damaged."""
        shards = self.shards if shards is None else shards
        return [shard for shard in shards if not is_intact(self.path(shard), self.key, shard)]

    def generate(self, device: torch.device | str = "cpu", part: int = 0, n_parts: int = 1) -> int:
        """Make the missing shards, or every `n_parts`-th one from `part` on. Returns the rows made."""
        require(0 <= part < n_parts, f"part must be 0 to n_parts - 1, got {part} of {n_parts}")
        own = self.shards[part::n_parts]
        missing = self.missing(own)
        if not missing:
            return 0
        chosen = self.recipe.estimator.choose_device(device, self.recipe.n_taps)
        for shard in missing:
            if self.path(shard).exists():
                log.warning("%s is damaged and will be rebuilt", self.path(shard))
        write_json(self.folder / "recipe.json", self.recipe.identity(), FORMAT_VERSION)
        title = f"{self.recipe.room.name}, {self.recipe.signal.name}"
        done, total = (len(own) - len(missing)) * SHARD_ROWS, len(own) * SHARD_ROWS
        with tqdm(desc=title, total=total, initial=done, unit="row", smoothing=0, mininterval=1) as bar:
            return _Builder(self, chosen, bar).build(missing)

    def load(self, columns: Collection[str] | None = None) -> Rows:
        """The named columns of all rows, or every column. Call `generate` first."""
        first = read_shard(self.path(self.shards[0]), columns)
        # Filling in place keeps the peak at one copy. Strings vary in width, so they are joined.
        rows = {
            name: np.empty((len(self.shards) * SHARD_ROWS, *column.shape[1:]), column.dtype)
            for name, column in first.items()
            if column.dtype.kind != "U"
        }
        strings = []
        for place, shard in enumerate(self.shards):
            part = read_shard(self.path(shard), list(first))
            for name, column in rows.items():
                column[place * SHARD_ROWS : (place + 1) * SHARD_ROWS] = part.pop(name)
            strings.append(part)
        own = slice(self.skip % SHARD_ROWS, self.n_positions - self.shards[0] * SHARD_ROWS)
        return {name: column[own] for name, column in (rows | join_rows(strings)).items()}


class _Builder:
    """Generates shards under one lock file each, so that runs which share a cache share the work."""

    def __init__(self, dataset: Dataset, device: torch.device, bar: tqdm) -> None:
        self.dataset, self.device, self.bar = dataset, device, bar
        self.made_on = f"{device} ({dataset.recipe.estimator.backend_name(device, dataset.recipe.n_taps)})"
        self.batch_rows = CPU_BATCH_ROWS if device.type == "cpu" else gpu_batch_rows(dataset.recipe, device)
        self.stop = threading.Event()
        self.made: list[int] = []

    def build(self, shards: list[int]) -> int:
        with serial_torch() as n_threads:
            if self.device.type == "cuda" and len(shards) * SHARD_ROWS > self.batch_rows:
                # torch loads some CUDA libraries at their first use, which fails if two threads get there at once.
                generate_rows(self.dataset.recipe, shard_rows(shards[0])[:1], self.device)
            # First what nobody else is making; then wait for the rest, and make it if they died.
            for wait in (False, True):
                size = max(self.batch_rows // SHARD_ROWS, 1)
                groups = [shards[start : start + size] for start in range(0, len(shards), size)]
                left = map_rows(
                    lambda index, groups=groups, wait=wait: self._build_group(groups[index], wait),  # type: ignore[misc]
                    len(groups),
                    n_threads if self.device.type == "cpu" else GPU_BATCHES_IN_FLIGHT,
                    on_failure=self.stop.set,
                )
                shards = [shard for group in left for shard in group]
        return len(self.made) * SHARD_ROWS

    def _build_group(self, shards: list[int], wait: bool) -> list[int]:
        """Returns the shards that another run holds."""
        torch.set_num_threads(1)  # each new thread starts with MKL's own default
        with ExitStack() as locks:
            held = [shard for shard in shards if self._lock(shard, locks, wait)]
            todo = self.dataset.missing(held)
            self.bar.update((len(held) - len(todo)) * SHARD_ROWS)
            indices = [row for shard in todo for row in shard_rows(shard)]
            parts = []
            while indices and not self.stop.is_set():
                if rows := self._generate(indices[: self.batch_rows]):
                    parts.append(rows)
                    self.bar.update(len(rows["row"]))
                    indices = indices[len(rows["row"]) :]
            if todo and not indices:
                self._write(todo, join_rows(parts))
        return [shard for shard in shards if shard not in held]

    def _generate(self, indices: list[int]) -> Rows | None:
        """These rows, or None after halving the batch because they did not fit in memory."""
        try:
            return generate_rows(self.dataset.recipe, indices, self.device)
        except RuntimeError as error:
            if len(indices) == 1 or not is_out_of_memory(error):
                raise
        self.batch_rows = min(self.batch_rows, len(indices) // 2)
        if self.device.type == "cuda":
            # cuFFT allocates outside torch's pool, so what the failed batch held must go back to the driver.
            torch.cuda.empty_cache()
        return None

    def _lock(self, shard: int, locks: ExitStack, wait: bool) -> bool:
        lock = FileLock(self.dataset.folder / "locks" / f"{shard:05d}")
        while not self.stop.is_set():
            try:
                locks.enter_context(lock.acquire(timeout=1 if wait else 0))
                return True
            except Timeout:
                if not wait:
                    break
        return False

    def _write(self, shards: list[int], rows: Rows) -> None:
        for place, shard in enumerate(shards):
            own = {name: column[place * SHARD_ROWS :][:SHARD_ROWS] for name, column in rows.items()}
            write_shard(self.dataset.path(shard), own, self.dataset.key, self.made_on)
            self.made.append(shard)
