"""The software and hardware behind a result."""

import functools
import platform
from importlib import metadata
from pathlib import Path

import torch

_PACKAGES = (
    "relrir",
    "torch",
    "triton",
    "numba",
    "numpy",
    "scipy",
    "xgboost",
    "pytorch-lightning",
    "shap",
    "hydra-core",
)


def versions() -> dict[str, str]:
    """Python's version and those of the packages that affect results."""
    return {"python": platform.python_version(), **_package_versions()}


@functools.cache  # Reading every package's metadata is slow, and an upgrade does not change a running program.
def _package_versions() -> dict[str, str]:
    chosen = {each.name: each.version for each in metadata.distributions() if each.name.startswith(_PACKAGES)}
    return dict(sorted(chosen.items()))


def hardware(device: torch.device | str = "cpu") -> str:
    """The GPU's name, or the processor's with the threads in use."""
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    name = names[0].partition(":")[2].strip() if names else platform.processor()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} thread(s)"
