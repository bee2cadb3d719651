"""Making shards under one lock file each, so that runs which share a cache share the work."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from relrir_torch.data.shards import SHARD_ROWS, ShardFolder, shard_rows, write_shard
from relrir_torch.device.threads import map_rows, serial_torch
from relrir_torch.generate.batching import GPU_BATCHES_IN_FLIGHT, is_out_of_memory
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.rows import generate_rows
from relrir_torch.progress import ProgressBar
from relrir_torch.rows import Rows, join_rows


class ShardBuilder:
    """Fills a data set's folders. One pass over a shard's rows serves every folder that lacks it.

    Args:
        folders: The first holds the locks.
        batch_rows: The rows to make at once. It halves when memory runs out.
        on_rows: Is given each batch as it is made.
        before_writing: Raises if the rows that were just made must not be stored.
    """

    def __init__(
        self,
        recipe: Recipe,
        folders: Sequence[ShardFolder],
        device: torch.device,
        batch_rows: int,
        bar: ProgressBar,
        on_rows: Callable[[Rows], object],
        before_writing: Callable[[], None],
    ) -> None:
        self.recipe, self.folders, self.device, self.batch_rows = recipe, folders, device, batch_rows
        self.bar, self.on_rows, self.before_writing = bar, on_rows, before_writing
        self.made_on = f"{device} ({recipe.estimator.backend_name(device, recipe.n_taps)})"
        self.stop = threading.Event()
        self.made: list[Path] = []

    def build(self, shards: list[int]) -> list[Path]:
        """See that these shards exist. Returns the files that this run made, and no other."""
        with serial_torch() as n_threads:
            if self.device.type == "cuda" and len(shards) * SHARD_ROWS > self.batch_rows:
                # torch loads some CUDA libraries at their first use, which fails if two threads get there at once.
                generate_rows(self.recipe, shard_rows(shards[0])[:1], self.device)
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
        return self.made

    def _build_group(self, shards: list[int], wait: bool) -> list[int]:
        """Returns the shards that another run holds."""
        torch.set_num_threads(1)  # each new thread starts with MKL's own default
        with ExitStack() as locks:
            held = [shard for shard in shards if self._lock(shard, locks, wait)]
            lacking = {shard: [folder for folder in self.folders if not folder.holds(shard)] for shard in held}
            todo = {shard: folders for shard, folders in lacking.items() if folders}
            columns = dict.fromkeys(name for folders in todo.values() for each in folders for name in each.columns)
            self.bar.update((len(held) - len(todo)) * SHARD_ROWS)
            indices = [row for shard in todo for row in shard_rows(shard)]
            parts = []
            while indices and not self.stop.is_set():
                if rows := self._generate(indices[: self.batch_rows], list(columns)):
                    parts.append(rows)
                    self.bar.update(len(rows["row"]))
                    self.on_rows(rows)
                    indices = indices[len(rows["row"]) :]
            if todo and not indices:
                self.before_writing()
                self._write(todo, join_rows(parts))
        return [shard for shard in shards if shard not in held]

    def _generate(self, indices: list[int], columns: list[str]) -> Rows | None:
        """These rows, or None after halving the batch because they did not fit in memory."""
        try:
            return generate_rows(self.recipe, indices, self.device, columns)
        except RuntimeError as error:
            if len(indices) == 1 or not is_out_of_memory(error):
                raise
        self.batch_rows = min(self.batch_rows, len(indices) // 2)
        if self.device.type == "cuda":
            # cuFFT allocates outside torch's pool, so what the failed batch held must go back to the driver.
            torch.cuda.empty_cache()
        return None

    def _lock(self, shard: int, locks: ExitStack, wait: bool) -> bool:
        lock = FileLock(self.folders[0].folder / "locks" / f"{shard:05d}")
        while not self.stop.is_set():
            try:
                locks.enter_context(lock.acquire(timeout=1 if wait else 0))
                return True
            except Timeout:
                if not wait:
                    break
        return False

    def _write(self, todo: dict[int, list[ShardFolder]], rows: Rows) -> None:
        for place, (shard, folders) in enumerate(todo.items()):
            for each in folders:
                own = {name: rows[name][place * SHARD_ROWS :][:SHARD_ROWS] for name in each.columns}
                write_shard(each.path(shard), own, each.folder.name, self.made_on)
                self.made.append(each.path(shard))
