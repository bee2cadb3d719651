"""What every backend receives: one run of samples, with all that does not depend on the taps."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Block:
    """A run of samples for a batch of filters.

    Attributes:
        taps: The filters before the run, shape (batch, n_taps). Backends leave it untouched.
        near: The n_taps - 1 earlier samples and then the run, shape (batch, n_taps - 1 + time).
        far: Shape (batch, time).
        step_size: Eq. (7)'s μ for each sample, zero in padding, shape (batch, time).
        delta: Eq. (7)'s δ for each sample, shape (batch, time).
        energy: ‖x(n)‖² for each sample, shape (batch, time).
        alpha: Eq. (9)'s α, shape (batch,).
        eps: Eq. (9)'s ε.
        n_seen: Samples before the run, shape (batch,).
        n_valid: Samples of the run that are not padding, shape (batch,).
    """

    taps: torch.Tensor
    near: torch.Tensor
    far: torch.Tensor
    step_size: torch.Tensor
    delta: torch.Tensor
    energy: torch.Tensor
    alpha: torch.Tensor
    eps: float
    n_seen: torch.Tensor
    n_valid: torch.Tensor

    def denominator_floor(self) -> torch.Tensor:
        """The part of Eq. (7)'s denominator known in advance, (1-α)/(2L)·‖x‖² + δ, shape (batch, time).

        The kernels add the rest, (1+α)/(2‖h‖₁+ε)·Σ|h|x².
        """
        uniform_gain = (1 - self.alpha) / (2 * self.taps.shape[-1])
        return torch.addcmul(self.delta, uniform_gain[:, None], self.energy)
