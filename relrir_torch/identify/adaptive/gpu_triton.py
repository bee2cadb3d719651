"""Launching the Triton kernels, once they have proved themselves on the device."""

import functools
import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad

from relrir_torch.identify.adaptive import reference
from relrir_torch.identify.adaptive.block import Block
from relrir_torch.identify.adaptive.gpu_kernels import resident_kernel, streaming_kernel

# Two registers a tap, of the 255 that a thread may have. Eight such warps fill a multiprocessor.
_MAX_RESIDENT_DEPTH, _MAX_RESIDENT_WARPS = 90, 8
_CHECK_SAMPLES = 8


@dataclass(frozen=True)
class Plan:
    """The kernel for one filter length, with its compile-time settings."""

    kernel: Any
    options: dict[str, int]
    constants: dict[str, int]


def plan(n_taps: int) -> Plan:
    """The fewest warps that hold the filter: the reduction's cost is then spread over the most taps."""
    n_warps = 2 ** max(math.ceil(math.log2(n_taps / (32 * _MAX_RESIDENT_DEPTH))), 0)
    resident = n_warps <= _MAX_RESIDENT_WARPS
    n_warps = n_warps if resident else 16
    threads = 32 * n_warps
    depth = math.ceil(n_taps / threads)
    constants = {"N_TAPS": n_taps, "THREADS": threads, "DEPTH": depth, "UNROLL": 4 if resident else 1}
    options = {"num_warps": n_warps, "maxnreg": min(65536 // threads, 255)}
    return Plan(resident_kernel if resident else streaming_kernel, options, constants)


def adapt(block: Block) -> tuple[torch.Tensor, torch.Tensor]:
    """Run Eq. (6)-(9) over a block in one launch."""
    self_check(block.taps.device, block.taps.shape[-1])
    return _launch(block)


def _launch(block: Block) -> tuple[torch.Tensor, torch.Tensor]:
    (batch, n_taps), n_samples = block.taps.shape, block.far.shape[-1]
    chosen = plan(n_taps)
    spare = -n_samples % chosen.constants["UNROLL"]  # their step size is zero, so they change nothing
    capacity = chosen.constants["THREADS"] * chosen.constants["DEPTH"]
    taps = block.taps.clone(memory_format=torch.contiguous_format)
    near = pad(block.near, (capacity - n_taps + 1, spare)).contiguous()
    drive = pad(torch.stack([block.far, block.step_size, block.denominator_floor()], -1), (0, 0, 0, spare))
    error = taps.new_empty(batch, n_samples + spare)
    tensors = taps, near, drive.contiguous(), error, block.alpha.contiguous()
    scalars = block.eps, n_samples + spare, chosen.constants["DEPTH"]
    with torch.cuda.device(taps.device) if taps.is_cuda else nullcontext():
        chosen.kernel[(batch,)](*tensors, *scalars, **chosen.options, **chosen.constants)
    return taps, error[:, :n_samples]


@functools.cache
def self_check(device: torch.device, n_taps: int) -> None:
    """Compare the kernel compiled for this device and length with the reference; raise on a mismatch."""
    generator = torch.Generator().manual_seed(0)
    taps, near, far = (
        torch.randn(2, length, generator=generator).to(device)
        for length in (n_taps, n_taps - 1 + _CHECK_SAMPLES, _CHECK_SAMPLES)
    )
    taps /= math.sqrt(n_taps)
    energy = near.double().square().unfold(-1, n_taps, 1).sum(-1)
    steps, deltas = torch.full_like(far, 0.5), torch.full_like(energy, 0.01)
    counts = torch.full((2,), _CHECK_SAMPLES, device=device)
    block = Block(taps, near, far, steps, deltas, energy, far.new_tensor([0, -0.5]), 1e-6, 0 * counts, counts)
    (got_taps, got_error), (want_taps, want_error) = _launch(block), reference.adapt(block)
    # The taps are judged against their change, which is small beside the taps themselves.
    mismatch = torch.maximum(
        (got_taps - want_taps).abs().max() / (want_taps - taps).abs().max(),
        (got_error - want_error).abs().max() / want_error.abs().max(),
    )
    if not mismatch < 1e-3:
        raise RuntimeError(
            f"the Triton IPNLMS kernel failed its self-check on {device} at {n_taps} taps (off by "
            f"{mismatch:.1e}). Use backend='reference' (estimator.backend=reference) or the CPU."
        )
