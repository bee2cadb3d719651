"""Step sizes: constant or scheduled, shared, per row or per sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeGuard

import torch
from torch.compiler import is_exporting

from relrir_torch.errors import require

PerRow = float | Sequence[float] | torch.Tensor
StepSize = PerRow | Sequence[tuple[int, PerRow]]


def per_row(name: str, value: PerRow, like: torch.Tensor) -> torch.Tensor:
    """One value, or one for each row of `like`, as a tensor of shape (batch,)."""
    if isinstance(value, Sequence) and any(isinstance(each, torch.Tensor) for each in value):
        # `as_tensor` would read these as plain numbers, and so cut off their gradients.
        value = torch.cat([torch.as_tensor(each, dtype=like.dtype, device=like.device).flatten() for each in value])
    values = torch.as_tensor(value, dtype=like.dtype, device=like.device)
    require(
        values.shape in ((), (1,), like.shape[:1]),
        f"{name} must be one number or one per row ({len(like)}), got shape {tuple(values.shape)}",
    )
    return values.expand(len(like))


def is_per_sample(value: object) -> TypeGuard[torch.Tensor]:
    """Whether a setting has a time axis. One axis alone always means rows."""
    return isinstance(value, torch.Tensor) and value.ndim == 2


def per_sample(name: str, value: PerRow, like: torch.Tensor) -> torch.Tensor:
    """One value, one for each row, or one for each sample of `like`, as a view of shape (batch, time)."""
    if not is_per_sample(value):
        return per_row(name, value, like)[:, None].expand(like.shape)
    require(
        all(size in (1, full) for size, full in zip(value.shape, like.shape, strict=True)),
        f"{name} per sample must broadcast to the signals' shape {tuple(like.shape)}, got {tuple(value.shape)}",
    )
    return value.to(like).expand(like.shape)


def check_step_size(step_size: float | torch.Tensor) -> None:
    """Raise outside the range in which a normalised filter converges. Zero freezes the filter."""
    if is_exporting():  # The estimator has checked its settings.
        return
    sizes = torch.as_tensor(step_size).detach().flatten()
    unstable = sizes[~((sizes >= 0) & (sizes < 2))]
    require(not len(unstable), f"step_size {unstable[:1].sum():g} is unstable: it must lie between 0 and 2")


@dataclass(frozen=True)
class Schedule:
    """Stage k has step sizes `sizes[:, k]` from sample `starts[k]` on."""

    starts: torch.Tensor
    sizes: torch.Tensor

    @classmethod
    def parse(cls, step_size: StepSize, like: torch.Tensor) -> "Schedule":
        """Read `ipnlms`'s `step_size` argument for the batch `like`."""
        stages: Any = step_size
        if not (isinstance(stages, Sequence) and stages and isinstance(stages[0], Sequence)):
            stages = [(0, step_size)]
        starts = [start for start, _ in stages]
        require(
            starts[0] == 0 and all(a < b and b == int(b) for a, b in pairwise(starts)),
            f"a step_size schedule must start at sample 0 and rise in whole samples, got starts {starts}",
        )
        sizes = torch.stack([per_row("step_size", size, like) for _, size in stages], -1)
        check_step_size(sizes)
        return cls(torch.tensor(starts, dtype=torch.int64, device=like.device), sizes)

    def at(self, sample: torch.Tensor) -> torch.Tensor:
        """The step size at each sample index, both of shape (batch, time)."""
        if len(self.starts) == 1:
            return self.sizes.expand(sample.shape)
        return self.sizes.gather(-1, torch.bucketize(sample, self.starts[1:], right=True))
