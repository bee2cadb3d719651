"""Shifting and cutting signals by whole samples."""

import torch
from torch.compiler import is_exporting

# Picking one of the signal's overlapping windows copies whole runs of samples, but needs a padded copy of the signal.
# That pays only if the signal is shorter than this many excerpts. Otherwise the samples are gathered one by one.
_MAX_EXCERPTS_TO_PAD = 8


def delay(signal: torch.Tensor, n_samples: int) -> torch.Tensor:
    """Shift later by a whole number of samples, keeping the length."""
    return torch.nn.functional.pad(signal, (n_samples, 0))[..., : signal.shape[-1]]


def excerpt(signal: torch.Tensor, start: torch.Tensor, length: int) -> torch.Tensor:
    """`length` samples from each row's own `start` (batch,), zero outside the signal (batch, time)."""
    may_unfold = not (signal.requires_grad or is_exporting())  # A gradient, or ONNX, would hold all the windows.
    if may_unfold and _MAX_EXCERPTS_TO_PAD * length > signal.shape[-1] and len(start) == len(signal):
        windows = torch.nn.functional.pad(signal, (length, length)).unfold(-1, length, 1)
        return windows[torch.arange(len(start), device=start.device), (start + length).clamp(0, windows.shape[1] - 1)]
    index = start[:, None] + torch.arange(length, device=signal.device)
    inside = (index >= 0) & (index < signal.shape[-1])
    return signal.gather(-1, index.clamp(0, signal.shape[-1] - 1)) * inside
