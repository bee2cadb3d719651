"""The batched record of two microphones hearing one sound."""

from dataclasses import dataclass

import torch
from torch.compiler import is_exporting

from relrir_torch.errors import require

SPEED_OF_SOUND_M_S = 343.0


@dataclass(frozen=True)
class MicPair:
    """Simultaneous recordings on one clock.

    Attributes:
        near: The smart speaker's microphone, the paper's x, shape (batch, time).
        far: The wearable's microphone, the paper's y, shape (batch, time). An array gives (batch, mics, time).
        n_valid: Unpadded samples in each row, shape (batch,). Padding is zero.
        sample_rate_hz: The rate of both.
    """

    near: torch.Tensor
    far: torch.Tensor
    n_valid: torch.Tensor
    sample_rate_hz: int

    @classmethod
    def whole(cls, near: torch.Tensor, far: torch.Tensor, sample_rate_hz: int) -> "MicPair":
        """A pair without padding."""
        n_valid = torch.full(near.shape[:1], near.shape[-1], device=near.device)
        return cls(near, far, n_valid, sample_rate_hz)

    def trimmed(self) -> "MicPair":
        """The same pair with its padding set to zero again, after a filter has rung into it."""
        if not is_exporting() and (self.n_valid == self.near.shape[-1]).all():
            return self
        valid = torch.arange(self.near.shape[-1], device=self.near.device) < self.n_valid[:, None]
        valid = valid.to(self.near.dtype)  # once for both
        far_valid = valid[:, None] if self.is_array else valid
        return MicPair(self.near * valid, self.far * far_valid, self.n_valid, self.sample_rate_hz)

    @property
    def is_array(self) -> bool:
        """Whether `far` has a microphone axis."""
        return self.far.ndim == 3

    def each_microphone(self) -> "MicPair":
        """A pair with a row for each far microphone, in which a row's microphones follow each other."""
        if not self.is_array:
            return self
        near, n_valid = (each.repeat_interleave(self.far.shape[1], 0) for each in (self.near, self.n_valid))
        return MicPair(near, self.far.flatten(0, 1), n_valid, self.sample_rate_hz)

    def by_row(self, values: torch.Tensor) -> torch.Tensor:
        """Values for the rows of `each_microphone`, with this pair's own leading axes."""
        return values.unflatten(0, self.far.shape[:-1])


def check_signals(near: torch.Tensor, far: torch.Tensor) -> None:
    """Raise unless both are float tensors of one shape (batch, time), on one device."""
    require(
        near.ndim == 2 and near.shape == far.shape,
        f"near and far must share one shape (batch, time), got {tuple(near.shape)} and {tuple(far.shape)}",
    )
    require(
        near.dtype == far.dtype and near.dtype in (torch.float32, torch.float64),
        f"near and far must both be float32 or both float64, got {near.dtype} and {far.dtype}",
    )
    require(near.device == far.device, f"near is on {near.device} but far is on {far.device}")


def check_finite(**tensors: torch.Tensor) -> None:
    """Raise, naming the tensor and its row, if any value is NaN or infinite."""
    for name, tensor in tensors.items():
        # A finite sum proves every term finite, in one pass and with no temporary.
        if not (is_exporting() or tensor.sum().isfinite()):
            bad = (~torch.atleast_2d(tensor).isfinite()).nonzero()
            require(not len(bad), f"{name} holds NaN or infinite values, first in row {bad[:1, 0].sum()}")
