"""Rows: the table that data sets store and models read. docs/data.md lists its columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

# Columns by name. The first axis of each column has one entry per row. A very large column is a `LazyColumn`.
Rows = dict[str, np.ndarray]
Columns = Mapping[str, Any]  # likewise, but each may also be a tensor
Index = np.ndarray | slice
_CPU = torch.device("cpu")
_CHUNK_ROWS = 50  # read at once when whole columns are wanted, which bounds the temporaries


class LazyColumn(NDArrayOperatorsMixin):
    """A float32 column that reads or simulates its rows only when they are indexed. It behaves as an array does.

    Args:
        read: Gives the rows with the indices (n,) as a tensor on a device.
        indices: What `read` calls each of this column's rows.
        row_shape: The shape of one row.
    """

    dtype = np.dtype(np.float32)

    def __init__(
        self, read: Callable[[np.ndarray, torch.device], torch.Tensor], indices: np.ndarray, row_shape: tuple[int, ...]
    ) -> None:
        self.read, self.indices, self.shape = read, indices, (len(indices), *row_shape)
        self.ndim, self.nbytes = len(self.shape), int(np.prod(self.shape)) * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"LazyColumn(shape={self.shape})"

    def __getitem__(self, key: Any) -> np.ndarray:
        which, *within = key if isinstance(key, tuple) else (key,)
        if which is Ellipsis:
            which, within = slice(None), [..., *within]
        indices = self.indices[np.asarray(which) if isinstance(which, torch.Tensor) else which]
        if not indices.size:
            return np.empty((0, *self.shape[1:]), self.dtype)[:, *within]
        chunks = np.split(indices.ravel(), range(_CHUNK_ROWS, indices.size, _CHUNK_ROWS))
        values = np.concatenate([self.read(chunk, _CPU).numpy()[:, *within].copy() for chunk in chunks])
        return values.reshape(indices.shape + values.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = (each[:] if isinstance(each, LazyColumn) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)


def take(rows: Mapping[str, Any], which: Index) -> Rows:
    """The rows that a mask, an array of indices or a slice selects. Lazy columns stay lazy."""

    def part(column: Any) -> Any:
        is_lazy = isinstance(column, LazyColumn)
        return LazyColumn(column.read, column.indices[which], column.shape[1:]) if is_lazy else column[which]

    return {name: part(column) for name, column in rows.items()}


def as_tensor(column: Any) -> torch.Tensor:
    """A tensor as it is, or a copy of any other column, which may be lazy or read-only."""
    return column if isinstance(column, torch.Tensor) else torch.tensor(np.asarray(column))


def count_rows(rows: Mapping[str, Any]) -> int:
    """How many rows a table has."""
    return len(next(iter(rows.values())))


def read_batch(rows: Mapping[str, Any], which: Index, device: torch.device = _CPU) -> dict[str, Any]:
    """Some rows of every column, as tensors on `device`. A column of text becomes a list."""

    def read(column: Any) -> Any:
        if isinstance(column, LazyColumn):
            return column.read(column.indices[which], device)
        if isinstance(column, np.ndarray) and column.dtype.kind == "U":
            return column[which].tolist()
        return torch.as_tensor(column[which], device=device)

    return {name: read(column) for name, column in rows.items()}


def iter_batches(rows: Mapping[str, Any], batch_rows: int, device: torch.device = _CPU) -> Iterator[dict[str, Any]]:
    """`read_batch` of all rows, in order."""
    for start in range(0, count_rows(rows), batch_rows):
        yield read_batch(rows, slice(start, start + batch_rows), device)


def in_memory(rows: Mapping[str, Any]) -> Rows:
    """The same table with arrays in place of its lazy columns. Columns that are simulated together cost one pass."""
    lazy = {name: column for name, column in rows.items() if isinstance(column, LazyColumn)}
    arrays = {name: np.empty(column.shape, column.dtype) for name, column in lazy.items()}
    for number, batch in enumerate(iter_batches(lazy, _CHUNK_ROWS) if lazy else ()):
        for name, values in batch.items():
            arrays[name][number * _CHUNK_ROWS :][:_CHUNK_ROWS] = values.numpy()
    return {**rows, **arrays}


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Tables that have the same columns, one after another."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def floor_first_arrival(rows: Rows) -> Rows:
    """The rows with `first_arrival_m`, if they have it, raised to at least 0 m.

    The sound seems to come before time zero if the wearable's clock starts late, or if noise passes for it.
    """
    return {name: column.clip(0) if name == "first_arrival_m" else column for name, column in rows.items()}
