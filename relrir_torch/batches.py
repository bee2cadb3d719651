"""How a batch is best worked through on its device."""

import functools
from collections.abc import Callable

import torch

# On the CPU, about what a core's caches hold; larger temporaries also cost page faults at every use.
# On a GPU, enough to make a launch's cost negligible.
_PART_VALUES = {"cpu": 2**20, "cuda": 2**27}


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc reuse a batch's temporaries, instead of returning them to the system and faulting them in again.

    It keeps up to twice the largest block under 32 MB that has been freed, so this frees one, untouched.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def suits_numba(*tensors: torch.Tensor) -> bool:
    """Whether a loop of `fused_numba` can replace torch. One recording does not repay loading Numba."""
    first = tensors[0]
    return (
        first.device.type == "cpu"
        and first.dtype in (torch.float32, torch.complex64)
        and first.ndim > 1
        and len(first) > 1
        and not any(tensor.requires_grad for tensor in tensors)
    )


def row_parts(n_rows: int, values_per_row: int, device: torch.device) -> list[slice]:
    """Nearly equal runs of rows, for work whose largest temporary has `values_per_row` numbers a row.

    No run is a single row if that can be helped: MKL takes twice as long for one long FFT as for two.
    """
    budget = _PART_VALUES["cpu"] * torch.get_num_threads() if device.type == "cpu" else _PART_VALUES["cuda"]
    n_parts = max(min(-(-n_rows * values_per_row // budget), n_rows // 2), 1)
    return [slice(part * n_rows // n_parts, (part + 1) * n_rows // n_parts) for part in range(n_parts)]


def in_parts(work: Callable[..., torch.Tensor], values_per_row: int, *tensors: torch.Tensor) -> torch.Tensor:
    """`work(*tensors)`, for work that treats rows separately, done on one of `row_parts` at a time."""
    parts = row_parts(len(tensors[0]), values_per_row, tensors[0].device)
    results = [work(*(tensor[rows] for tensor in tensors)) for rows in parts]
    return results[0] if len(results) == 1 else torch.cat(results)
