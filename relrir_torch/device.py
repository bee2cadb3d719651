"""Choosing the device."""

import re

import torch

from relrir_torch.errors import require


def resolve_device(name: str | torch.device) -> torch.device:
    """Turn auto, cpu, cuda or cuda:N into a device that exists. CUDA is never swapped for the CPU."""
    name = str(name)
    require(
        re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", name),
        f"device must be auto, cpu, cuda or cuda:N, not {name}",
    )
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    require(torch.cuda.is_available(), f"device={name} was asked for, but torch finds no CUDA GPU")
    index = int(name.partition(":")[2] or torch.cuda.current_device())
    require(index < torch.cuda.device_count(), f"there is no {name}: {torch.cuda.device_count()} GPU(s) found")
    return torch.device("cuda", index)
