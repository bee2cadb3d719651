"""Data loaders that fetch whole batches, where torch's default would fetch and stack single rows."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler, SequentialSampler

from relrir_torch.rows import count_rows, read_batch

Table = Mapping[str, Any]  # columns by name: arrays, tensors or lazy columns
Renew = Callable[[int], Table]  # the rows of an epoch after the first


def count_batches(n_rows: int, batch_size: int) -> int:
    """How many batches of nearly equal size an epoch has."""
    n_batches = math.ceil(n_rows / batch_size)
    # Batch normalisation cannot take a single row.
    return min(n_batches, n_rows // 2) if batch_size > 1 and n_rows > 1 else n_batches


class _BatchOrder(DistributedSampler, SequentialSampler):
    """Yields (epoch, indices) for batches of nearly equal size. Under DDP, the processes share them if `is_shared`.

    Its two bases keep Lightning from replacing it, which it would do under DDP and for `overfit_batches`.
    """

    def __init__(self, n_rows: int, batch_size: int, shuffle: bool, is_shared: bool) -> None:
        in_group = is_shared and torch.distributed.is_available() and torch.distributed.is_initialized()
        self.n_rows, self.n_batches = n_rows, count_batches(n_rows, batch_size)
        place: dict[str, Any] = {} if in_group else {"num_replicas": 1, "rank": 0}
        super().__init__(range(self.n_batches), shuffle=shuffle, **place)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        epoch = self.epoch
        self.epoch += 1  # Lightning sets it before each epoch, but a plain loop does not
        order = torch.randperm(self.n_rows) if self.shuffle else torch.arange(self.n_rows)
        if self.num_replicas > 1:
            shared = [order]
            torch.distributed.broadcast_object_list(shared)
            order = shared[0]
        batches = np.array_split(order.numpy(), self.n_batches)
        # Every process must take as many steps as the others, so the last step may repeat the first batches.
        for place in range(self.rank, self.total_size, self.num_replicas):
            yield epoch, batches[place % self.n_batches]


class _Batches(torch.utils.data.Dataset):
    def __init__(self, rows: Table, renew: Renew | None, device: torch.device) -> None:
        self.first_rows, self.renew, self.device = self._placed(rows, device), renew, device
        self.epoch, self.rows = 0, self.first_rows

    @staticmethod
    def _placed(rows: Table, device: torch.device) -> Table:
        """Tensors go to the device once, and not batch by batch."""
        return {name: each.to(device) if isinstance(each, torch.Tensor) else each for name, each in rows.items()}

    def __len__(self) -> int:
        return count_rows(self.rows)

    def __getitem__(self, key: tuple[int, np.ndarray]) -> dict[str, Any]:
        epoch, indices = key
        if self.renew and epoch != self.epoch:
            # Making the rows must not move torch's generator, or a resumed run would differ.
            with torch.random.fork_rng(devices=[]):
                self.epoch, self.rows = (
                    epoch,
                    self._placed(self.renew(epoch), self.device) if epoch else self.first_rows,
                )
        return read_batch(self.rows, indices, self.device)


def _as_it_is(batch: Any) -> Any:
    return batch


def batch_loader(
    rows: Table,
    batch_size: int,
    device: torch.device,
    *,
    shuffle: bool = False,
    is_shared: bool = True,
    renew: Renew | None = None,
    num_workers: int = 0,
) -> DataLoader:
    """A loader of dictionaries of tensors, which are read or simulated on `device`, or in workers on the CPU.

    Sharing the batches among the processes of DDP repeats a few. So rows that are scored are not `is_shared`, and
    every process reads them all.
    """
    return DataLoader(
        _Batches(rows, renew, torch.device("cpu") if num_workers else device),
        batch_size=None,
        sampler=_BatchOrder(count_rows(rows), batch_size, shuffle, is_shared),
        collate_fn=_as_it_is,
        num_workers=num_workers,
        generator=torch.Generator(),  # or the loader would take a number from torch's own at every epoch
    )
