"""What code needs so that `torch.export` can trace it. A traced tensor has a shape, but no values to branch on."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_exporting

from relrir_torch.errors import require


def require_all(conditions: torch.Tensor, message: str) -> None:
    """`require` of every element. An exported graph cannot raise, so it marks bad rows by NaN instead."""
    if not is_exporting():
        require(conditions.all(), message)


def cache_tensors(make: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a function's last few results. Traced ones are not kept, since they would spoil every later call."""
    cached = functools.lru_cache(maxsize=2)(make)
    return functools.wraps(make)(lambda *arguments: (make if is_exporting() else cached)(*arguments))
