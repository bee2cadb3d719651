"""Choosing where IPNLMS runs, and loading that backend."""

import functools
import logging
import os
from collections.abc import Callable

import torch

from relrir_torch.device import resolve_device, triton_is_installed, triton_obstacle
from relrir_torch.errors import require
from relrir_torch.identify.adaptive import gradient, reference
from relrir_torch.identify.adaptive.block import Block

Backend = Callable[[Block], tuple[torch.Tensor, torch.Tensor]]

MAX_TRITON_TAPS = 49_152  # The kernel keeps each tap in a register, and this is 75% of a multiprocessor's.
_BACKENDS = ("reference", "numba", "triton")
log = logging.getLogger(__name__)


@functools.cache
def _announce_slow_path(reason: str) -> None:
    log.warning("IPNLMS is using the plain torch reference, which is far slower than a kernel: %s.", reason)


def kernel_obstacle(kernel: str, device: torch.device, dtype: torch.dtype, n_taps: int) -> str:
    """Why the "numba" or "triton" kernel cannot run on such tensors, or "" if it can."""
    if kernel == "numba":
        return "" if device.type == "cpu" else f"the tensors are on {device}, not the CPU"
    if device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        return f"Triton needs CUDA tensors (or TRITON_INTERPRET=1), and these are on {device}"
    if n_taps > MAX_TRITON_TAPS:
        return f"the Triton kernel holds at most {MAX_TRITON_TAPS} taps, not {n_taps}"
    if dtype != torch.float32:
        return f"the Triton kernel takes float32, not {dtype}"
    if device.type == "cuda":
        return triton_obstacle(device)
    return "" if triton_is_installed() else "Triton is not installed"


def choose_backend(name: str, device: torch.device, dtype: torch.dtype, n_taps: int) -> str:
    """Resolve "auto", or check that the named backend can run on such tensors."""
    require(name == "auto" or name in _BACKENDS, f"backend must be auto, {', '.join(_BACKENDS)}; got {name!r}")
    if name == "reference":
        return name
    kernel = name if name != "auto" else "numba" if device.type == "cpu" else "triton"
    obstacle = kernel_obstacle(kernel, device, dtype, n_taps)
    if not obstacle:
        return kernel
    require(name == "auto", f"backend {name!r} cannot run: {obstacle}")
    _announce_slow_path(obstacle)
    return "reference"


@functools.cache
def _announce_cpu(reason: str) -> None:
    log.warning("IPNLMS is using the CPU's kernel instead of the GPU: %s.", reason)


def choose_device(device_name: str | torch.device, backend: str, n_taps: int) -> torch.device:
    """Where a job that is free to place its float32 signals should run IPNLMS.

    Nobody gets the slow reference without asking for it: when the GPU's kernel cannot run, "auto"
    gives the CPU and says why, and a CUDA device that was asked for by name is refused.

    Raises:
        InputError: There is no such device, or the backend cannot run on it.
    """
    device, is_free = resolve_device(device_name), device_name == "auto"
    if is_free and backend == "numba":
        device = torch.device("cpu")
    wants_triton = backend == "auto" and device.type == "cuda"
    if wants_triton and (obstacle := kernel_obstacle("triton", device, torch.float32, n_taps)):
        require(
            is_free,
            f"IPNLMS has no kernel on {device}: {obstacle}. Use device=auto or device=cpu, or "
            "estimator.backend=reference to run it slowly on the GPU",
        )
        _announce_cpu(obstacle)
        device = torch.device("cpu")
    choose_backend(backend, device, torch.float32, n_taps)
    return device


def load_backend(name: str) -> Backend:
    """Import a backend only when it is used: Numba and Triton are slow to load."""
    if name == "numba":
        from relrir_torch.identify.adaptive import cpu_backward, cpu_numba

        return functools.partial(gradient.adapt, cpu_numba.adapt, cpu_backward.reverse)
    if name == "triton":
        from relrir_torch.identify.adaptive import gpu_backward, gpu_triton

        return functools.partial(gradient.adapt, gpu_triton.adapt, gpu_backward.reverse)
    return reference.adapt
