"""IPNLMS in plain torch. This is the definition that the kernels are tested against."""

import torch

from relrir_torch.identify.adaptive.block import Block


def adapt(block: Block) -> tuple[torch.Tensor, torch.Tensor]:
    """Run Eq. (6)-(9) over a block. Returns taps (batch, n_taps) and error (batch, time)."""
    taps, alpha = block.taps, block.alpha[:, None]
    n_taps, n_samples = taps.shape[-1], block.far.shape[-1]
    newest_first = block.near.flip(-1)
    errors = []
    for n in range(n_samples):
        x = newest_first[:, n_samples - 1 - n :][:, :n_taps]
        error = block.far[:, n] - (taps * x).sum(-1)  # Eq. (6)
        size = taps.abs()
        proportion = (1 + alpha) / (2 * size.sum(-1, keepdim=True) + block.eps)
        kx = ((1 - alpha) / (2 * n_taps) + proportion * size) * x  # Eq. (8), (9)
        denominator = (x * kx).sum(-1) + block.delta[:, n]
        # The denominator is zero only where Kx is, and such a sample moves no tap and passes no gradient.
        gain = block.step_size[:, n] * error / torch.where(denominator > 0, denominator, torch.inf)
        taps = taps + gain[:, None] * kx  # Eq. (7)
        errors.append(error)
    return taps, torch.stack(errors, -1)
