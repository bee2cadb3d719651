"""Cutting a batch into parts that suit its device, and choosing between torch and Numba."""

import functools
from collections.abc import Callable

import torch
from torch.compiler import is_exporting

# A part's largest temporary holds about this many numbers. On the CPU that is what one core's caches hold; larger
# temporaries also cause page faults at every use. On a GPU it is enough to make the cost of a launch negligible.
_CPU_PART_VALUES = 2**20
_GPU_PART_VALUES = 2**27
_FREED_BLOCK_BYTES = 31 * 2**20  # This is just under the 32 MB up to which glibc adapts its thresholds.


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc reuse a batch's temporaries, instead of returning them to the system and faulting them in again.

    glibc keeps free memory up to twice the largest block that has been freed so far. This function therefore
    allocates one large block and frees it without touching it.
    """
    torch.empty(_FREED_BLOCK_BYTES, dtype=torch.uint8)


def suits_numba(*tensors: torch.Tensor) -> bool:
    """Whether a loop of `fused_numba` can replace torch. One recording does not repay loading Numba."""
    first = tensors[0]
    return (
        not is_exporting()
        and first.device.type == "cpu"
        and first.dtype in (torch.float32, torch.complex64)
        and first.ndim > 1
        and len(first) > 1
        and not any(tensor.requires_grad for tensor in tensors)
    )


def row_parts(n_rows: int, values_per_row: int, device: torch.device) -> list[slice]:
    """Nearly equal runs of rows, for work whose largest temporary has `values_per_row` numbers a row.

    No run is a single row if that can be helped: MKL takes twice as long for one long FFT as for two.
    """
    if is_exporting():  # The number of rows is not known yet.
        return [slice(None)]
    budget = _CPU_PART_VALUES * torch.get_num_threads() if device.type == "cpu" else _GPU_PART_VALUES
    n_parts = max(min(-(-n_rows * values_per_row // budget), n_rows // 2), 1)
    return [slice(part * n_rows // n_parts, (part + 1) * n_rows // n_parts) for part in range(n_parts)]


def in_parts(work: Callable[..., torch.Tensor], values_per_row: int, *tensors: torch.Tensor) -> torch.Tensor:
    """Compute `work(*tensors)` on one of the `row_parts` at a time. `work` must treat each row on its own."""
    parts = row_parts(len(tensors[0]), values_per_row, tensors[0].device)
    results = [work(*(tensor[rows] for tensor in tensors)) for rows in parts]
    return results[0] if len(results) == 1 else torch.cat(results)
