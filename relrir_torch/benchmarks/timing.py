"""Timing a piece of work."""

import time
from collections.abc import Callable, Mapping
from statistics import median

import torch


def seconds_each(
    works: Mapping[str, Callable[[], object]], device: torch.device, repeats: int = 5
) -> dict[str, float]:
    """Each one's median time after a warm-up. They take turns, so a machine's mood affects all alike."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(repeats + 1):
        for name, work in works.items():
            started = time.perf_counter()
            work()
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            times[name].append(time.perf_counter() - started)
    return {name: median(each[1:]) for name, each in times.items()}
