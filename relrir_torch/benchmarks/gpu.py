"""The GPU kernel beside eager torch, torch.compile and CUDA graphs; and generation from end to end."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from relrir_torch.benchmarks.timing import seconds_each
from relrir_torch.generate import PAPER_ROOMS, Recipe, generate_rows
from relrir_torch.generate.batching import gpu_batch_rows
from relrir_torch.identify import ipnlms

Step = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
_BASELINE_SAMPLES = 64


def torch_step(taps: torch.Tensor, x: torch.Tensor, far: torch.Tensor) -> torch.Tensor:
    """One sample of Eq. (6)-(9) at μ = 0.3, α = 0 and δ = 0.01, as one would write it without a kernel."""
    size = taps.abs()
    kx = (0.5 / taps.shape[-1] + size / (2 * size.sum(-1, keepdim=True) + 1e-6)) * x
    return taps + (0.3 * (far - (taps * x).sum(-1)) / ((x * kx).sum(-1) + 0.01))[:, None] * kx


def ipnlms_speeds(
    device: torch.device, batch: int = 2112, n_taps: int = 20_000, n_samples: int = 32_000
) -> dict[str, Any]:
    """Tera tap-updates per second. 2,112 filters are sixteen for each of an H100's multiprocessors."""
    near, far = torch.randn(2, batch, max(n_samples, n_taps + _BASELINE_SAMPLES), device=device)

    def loop(step: Step) -> Callable[[], torch.Tensor]:
        def run() -> torch.Tensor:
            taps = near.new_zeros(batch, n_taps)
            for n in range(_BASELINE_SAMPLES):
                taps = step(taps, near[:, n : n + n_taps], far[:, n])
            return taps

        return run

    works: dict[str, Callable[[], object]] = {
        "kernel": lambda: ipnlms(near[:, :n_samples], far[:, :n_samples], n_taps=n_taps),
        "eager_torch": loop(torch_step),
    }
    if device.type == "cuda":
        compiled = loop(torch.compile(torch_step, dynamic=False))
        compiled()  # compiling cannot happen inside a capture
        torch.cuda.synchronize(device)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            compiled()
        works |= {"torch_compile": compiled, "torch_compile_in_cuda_graph": graph.replay}
    rates = {
        name: batch * n_taps * (n_samples if name == "kernel" else _BASELINE_SAMPLES) / seconds / 1e12
        for name, seconds in seconds_each(works, device).items()
    }
    speed_up = rates["kernel"] / rates["eager_torch"]
    return {"batch": batch, "n_taps": n_taps, "tera_tap_updates_per_s": rates, "times_eager_torch": speed_up}


def generation_time(device: torch.device, n_positions: int = 30_000) -> dict[str, Any]:
    """Seconds from geometry to features in the large room. Compiling is timed apart, and nothing is written."""
    recipe, started = Recipe(room=PAPER_ROOMS["large"]), time.perf_counter()
    generate_rows(recipe, range(2), device)
    warm = time.perf_counter()
    batch = gpu_batch_rows(recipe, device) if device.type == "cuda" else n_positions
    for first in range(0, n_positions, batch):
        generate_rows(recipe, range(first, min(first + batch, n_positions)), device)
    return {
        "n_positions": n_positions,
        "batch": batch,
        "first_use_s": warm - started,
        "seconds": time.perf_counter() - warm,
    }


def measure(device: torch.device) -> Iterator[tuple[str, Any]]:
    """Each result as it becomes known."""
    with torch.cuda.device(device):
        yield "ipnlms", ipnlms_speeds(device)
        torch.cuda.empty_cache()
        yield "large_room", generation_time(device)
