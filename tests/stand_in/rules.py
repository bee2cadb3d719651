"""What CUDA refuses, and when it makes the host wait. Operations are those of `torch.ops.aten`."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch._ops import OpOverload

from tests.stand_in.ledger import LAUNCHES, SYNCHRONISATIONS, UPLOADS

_COPIES = {"_to_copy", "copy_"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_TAKE_A_HOST_SCALAR = {"masked_fill", "masked_fill_", "fill_", "index_fill_", "where"}  # as pointwise ones do
_MATRIX_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "dot", "convolution"}
_READ_A_STATUS = {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_eig"}
_NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"}
# Imaginary parts below this share of a spectrum's norm change the signal by less than float32 rounding does.
_END_BIN_TOLERANCE = 1e-6

PINNED: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


def is_pinned(tensor: torch.Tensor) -> bool:
    """Whether the host memory was asked for as page-locked."""
    return not tensor.is_cuda and tensor.untyped_storage() in PINNED


def _name(operation: OpOverload) -> str:
    return operation.overloadpacket.__name__


def check(operation: OpOverload, args: Sequence[Any], tensors: list[torch.Tensor]) -> None:
    """Raise what CUDA raises for these arguments, of which `tensors` are all the tensors."""
    name = _name(operation)
    if name in _COPIES or not any(tensor.is_cuda for tensor in tensors):
        return
    if name in _INDEXING:
        # Indices may come from the host, and so may a single value to store.
        indexed, _, *rest = args
        placed = [indexed, *(each for each in tensors if each.is_cuda)]
        placed += [value for value in rest[:1] if value.ndim]
    elif torch.Tag.pointwise in operation.tags or name in _TAKE_A_HOST_SCALAR:
        placed = [tensor for tensor in tensors if tensor.is_cuda or tensor.ndim]
        placed += [args[0]] if name.endswith("_") else []
    else:
        placed = tensors
    if len(devices := {str(tensor.device) for tensor in placed}) > 1:
        found = " and ".join(sorted(devices))
        raise RuntimeError(f"Expected all tensors to be on the same device, but found {found} in {operation}")
    if name in _MATRIX_PRODUCTS and not (tensors[0].is_floating_point() or tensors[0].is_complex()):
        raise RuntimeError(f"{name} is not implemented on CUDA for {tensors[0].dtype}")


def events(operation: OpOverload, args: Sequence[Any], kwargs: dict[str, Any], target: torch.device) -> list[str]:
    """The synchronisations, uploads and launches of an operation whose result is on `target`."""
    name = _name(operation)
    if name == "_to_copy":
        # torch gives a non-blocking download page-locked memory to land in.
        return _copy_events(args[0].device, target, kwargs.get("non_blocking", False))
    if name == "copy_":
        destination, source, *non_blocking = args
        can_overlap = destination.is_cuda or is_pinned(destination)
        return _copy_events(source.device, destination.device, any(non_blocking) and can_overlap)
    if name in _INDEXING:
        indices = [index for index in args[1] if index is not None]
        uploads = [UPLOADS, SYNCHRONISATIONS] * sum(not index.is_cuda for index in indices)
        counted_masks = [SYNCHRONISATIONS] * sum(index.is_cuda and index.dtype == torch.bool for index in indices)
        return [*uploads, *counted_masks, LAUNCHES]
    if operation.is_view or torch.Tag.inplace_view in operation.tags or name in _NO_KERNEL:
        return []
    reads_values = torch.Tag.data_dependent_output in operation.tags or name in _READ_A_STATUS
    reads_a_size = torch.Tag.dynamic_output_shape in operation.tags and kwargs.get("output_size") is None
    return [SYNCHRONISATIONS] if reads_values or reads_a_size else [LAUNCHES]


def _copy_events(source: torch.device, destination: torch.device, non_blocking: bool) -> list[str]:
    if source.type == destination.type:
        return [LAUNCHES]
    return [UPLOADS] * (destination.type == "cuda") + [SYNCHRONISATIONS] * (not non_blocking)


def has_complex_end_bins(spectrum: torch.Tensor, axis: int, n_samples: int) -> bool:
    """Whether an `irfft` is given imaginary parts at 0 Hz or the Nyquist rate.

    The CPU ignores them and cuFFT may not, so the two would give different signals.
    """
    bins = spectrum.resolve_conj().movedim(axis, -1)
    ends = [0] if n_samples % 2 else [0, n_samples // 2]
    norms = torch.view_as_real(bins).norm(dim=(-2, -1))  # The norm of complex values is many times slower.
    return bool((bins[..., ends].imag.norm(dim=-1) > _END_BIN_TOLERANCE * norms).any())
