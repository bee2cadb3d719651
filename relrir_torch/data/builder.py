"""Making shards under one lock file each, so that runs which share a cache share the work."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from relrir_torch.data.shards import SHARD_ROWS, ShardFolder, shard_rows, write_shard
from relrir_torch.device.threads import map_rows, serial_torch
from relrir_torch.generate.batching import GPU_BATCHES_IN_FLIGHT, is_out_of_memory
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.rows import generate_rows
from relrir_torch.progress import ProgressBar
from relrir_torch.rows import Rows, join_rows


@dataclass(frozen=True, eq=False)
class Order:
    """The folders that a recipe's rows are wanted in."""

    recipe: Recipe
    folders: Sequence[ShardFolder]


@dataclass
class _Work:
    """The folders of an order that lack each of some shards, and the batches of their rows that are made so far."""

    order: Order
    lacking: dict[int, list[ShardFolder]]
    batches: list[Rows] = field(default_factory=list)

    @classmethod
    def left(cls, order: Order, shards: Iterable[int]) -> "_Work":
        lacking = {shard: [folder for folder in order.folders if not folder.holds(shard)] for shard in shards}
        return cls(order, {shard: folders for shard, folders in lacking.items() if folders})

    @property
    def columns(self) -> list[str]:
        names = (name for folders in self.lacking.values() for folder in folders for name in folder.columns)
        return list(dict.fromkeys(names))


class ShardBuilder:
    """Fills a data set's folders. One pass over a shard's rows serves every folder that lacks it.

    Args:
        order: Its first folder holds the locks.
        batch_rows: The rows to make at once. It halves when memory runs out.
        on_rows: Is given each batch as it is made.
        before_writing: Raises if the rows that were just made must not be stored.
        companions: Their recipes differ only in the estimator. Where they lack the same shards, they get theirs
            from the same sound. Their locks are not taken, which at worst doubles another run's work.
    """

    def __init__(
        self,
        order: Order,
        device: torch.device,
        batch_rows: int,
        bar: ProgressBar,
        on_rows: Callable[[Rows], object],
        before_writing: Callable[[], None],
        companions: Sequence[Order] = (),
    ) -> None:
        self.order, self.companions, self.device, self.batch_rows = order, companions, device, batch_rows
        self.bar, self.on_rows, self.before_writing = bar, on_rows, before_writing
        self.stop = threading.Event()
        self.made: list[Path] = []
        self._failed: set[Order] = set()

    def build(self, shards: list[int]) -> list[Path]:
        """See that these shards exist. Returns the files that this run made, and no other."""
        with serial_torch() as n_threads:
            if self.device.type == "cuda" and len(shards) * SHARD_ROWS > self.batch_rows:
                # torch loads some CUDA libraries at their first use, which fails if two threads get there at once.
                self._generate([shard_rows(shards[0])[0]], *self._work(shards[:1]))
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
            own, others = self._work(held)
            self.bar.update((len(held) - len(own.lacking)) * SHARD_ROWS)
            indices = [row for shard in own.lacking for row in shard_rows(shard)]
            while indices and not self.stop.is_set():
                if n_made := self._add_batch(indices[: self.batch_rows], own, others):
                    self.bar.update(n_made)
                    self.on_rows(own.batches[-1])
                    indices = indices[n_made:]
            if own.lacking and not indices:
                self.before_writing()
                self.made += self._write(own)
                for work in others:
                    if work.order not in self._failed:
                        with suppress(OSError):
                            self._write(work)
        return [shard for shard in shards if shard not in held]

    def _work(self, shards: list[int]) -> tuple[_Work, list[_Work]]:
        """What is left of these shards, and the work of each companion that lacks all of that too."""
        own = _Work.left(self.order, shards)
        others = (_Work.left(order, own.lacking) for order in self.companions)
        return own, [work for work in others if work.lacking and work.lacking.keys() == own.lacking.keys()]

    def _add_batch(self, indices: list[int], own: _Work, others: list[_Work]) -> int:
        """Returns how many rows were made. That is none after halving the batch, because they did not fit in memory."""
        try:
            batches = self._generate(indices, own, others)
        except RuntimeError as error:
            if len(indices) == 1 or not is_out_of_memory(error):
                raise
        else:
            for work, batch in batches:
                work.batches.append(batch)
            return len(indices)
        self.batch_rows = min(self.batch_rows, len(indices) // 2)
        if self.device.type == "cuda":
            # cuFFT allocates outside torch's pool, so what the failed batch held must go back to the driver.
            torch.cuda.empty_cache()
        return 0

    def _generate(self, indices: list[int], own: _Work, others: list[_Work]) -> list[tuple[_Work, Rows]]:
        sound: dict[str, Any] = {}
        batches = [(own, generate_rows(own.order.recipe, indices, self.device, own.columns, sound))]
        for work in others:
            try:
                if work.order not in self._failed:
                    batches.append((work, generate_rows(work.order.recipe, indices, self.device, work.columns, sound)))
            except Exception as error:
                if len(indices) > 1 and isinstance(error, RuntimeError) and is_out_of_memory(error):
                    raise
                # Its own job will meet the fault again, and report it.
                self._failed.add(work.order)
        return batches

    def _lock(self, shard: int, locks: ExitStack, wait: bool) -> bool:
        lock = FileLock(self.order.folders[0].folder / "locks" / f"{shard:05d}")
        while not self.stop.is_set():
            try:
                locks.enter_context(lock.acquire(timeout=1 if wait else 0))
                return True
            except Timeout:
                if not wait:
                    break
        return False

    def _write(self, work: _Work) -> list[Path]:
        recipe, rows = work.order.recipe, join_rows(work.batches)
        made_on = f"{self.device} ({recipe.estimator.backend_name(self.device, recipe.n_taps)})"
        for place, (shard, folders) in enumerate(work.lacking.items()):
            for each in folders:
                own = {name: rows[name][place * SHARD_ROWS :][:SHARD_ROWS] for name in each.columns}
                write_shard(each.path(shard), own, each.folder.name, made_on)
        return [each.path(shard) for shard, folders in work.lacking.items() for each in folders]
