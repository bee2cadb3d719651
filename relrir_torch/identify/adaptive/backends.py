"""Choosing and loading an IPNLMS backend."""

import functools
import importlib
import importlib.util
import logging
import os
from collections.abc import Callable

import torch

from relrir_torch.errors import require
from relrir_torch.identify.adaptive.block import Block

Backend = Callable[[Block], tuple[torch.Tensor, torch.Tensor]]

MAX_TRITON_TAPS = 49_152  # three quarters of a multiprocessor's registers
_MODULES = {"reference": "reference", "numba": "cpu_numba", "triton": "gpu_triton"}
log = logging.getLogger(__name__)


def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


@functools.cache
def _announce_slow_path(reason: str) -> None:
    log.warning("IPNLMS is using the plain torch reference, which is far slower than a kernel: %s.", reason)


def choose_backend(name: str, device: torch.device, dtype: torch.dtype, n_taps: int, needs_grad: bool = False) -> str:
    """Resolve "auto", or check that the named backend can run on such tensors."""
    require(name == "auto" or name in _MODULES, f"backend must be auto, {', '.join(_MODULES)}; got {name!r}")
    if name == "reference":
        return name
    kernel = name if name != "auto" else "numba" if device.type == "cpu" else "triton"
    if needs_grad:
        obstacle = "the kernels give no gradients"
    elif kernel == "numba":
        obstacle = "" if device.type == "cpu" else f"the tensors are on {device}, not the CPU"
    elif not _has_triton():
        obstacle = "Triton is not installed"
    elif device.type != "cuda" and os.environ.get("TRITON_INTERPRET") != "1":
        obstacle = f"Triton needs CUDA tensors (or TRITON_INTERPRET=1), and these are on {device}"
    elif n_taps > MAX_TRITON_TAPS:
        obstacle = f"the Triton kernel holds at most {MAX_TRITON_TAPS} taps"
    else:
        obstacle = "" if dtype == torch.float32 else f"the Triton kernel takes float32, not {dtype}"
    if not obstacle:
        return kernel
    require(name == "auto", f"backend {name!r} cannot run: {obstacle}")
    _announce_slow_path(obstacle)
    return "reference"


def load_backend(name: str) -> Backend:
    """Import a backend only when it is used: Numba and Triton are slow to load."""
    return importlib.import_module(f"{__package__}.{_MODULES[name]}").adapt
