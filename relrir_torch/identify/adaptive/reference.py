"""IPNLMS in plain torch. This is the definition that the kernels are tested against."""

import torch

from relrir_torch.identify.adaptive.block import Block


def adapt(block: Block) -> tuple[torch.Tensor, torch.Tensor]:
    """Run Eq. (6)-(9) over a block. Returns taps (batch, n_taps) and error (batch, time)."""
    taps, n_samples = block.taps, block.far.shape[-1]
    newest_first = block.near.flip(-1)
    errors = []
    for n in range(n_samples):
        x = newest_first[:, n_samples - 1 - n :][:, : taps.shape[-1]]
        taps, error = _step(taps, x, block.far[:, n], block.step_size[:, n], block.delta[:, n], block.alpha, block.eps)
        errors.append(error)
    return taps, torch.stack(errors, -1)


def adapt_in_graph(block: Block) -> tuple[torch.Tensor, torch.Tensor]:
    """`adapt` as one loop of an exported graph, which stops at the padding. The errors are left as zeros."""
    by_sample = torch.stack([block.far, block.step_size, block.delta]).permute(2, 0, 1).contiguous()
    newest_first, n_samples, alpha, eps = block.near.flip(-1), block.n_valid.max(), block.alpha.clone(), block.eps
    first_window = torch.arange(block.taps.shape[-1], device=alpha.device) + block.far.shape[-1] - 1

    def next_sample(n: torch.Tensor, taps: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = newest_first.gather(-1, (first_window - n).expand_as(taps))
        far, step_size, delta = by_sample.index_select(0, n[None])[0]
        return n + 1, _step(taps, x, far, step_size, delta, alpha, eps)[0]

    _, taps = torch.while_loop(lambda n, taps: n < n_samples, next_sample, (torch.zeros_like(n_samples), block.taps))
    return taps, torch.zeros_like(block.far)


def _step(
    taps: torch.Tensor,
    x: torch.Tensor,
    far: torch.Tensor,
    step_size: torch.Tensor,
    delta: torch.Tensor,
    alpha: torch.Tensor,
    eps: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The taps after one sample, and its error. `taps` and `x` have shape (batch, n_taps), and the rest (batch,)."""
    error = far - (taps * x).sum(-1)  # Eq. (6)
    size, alpha = taps.abs(), alpha[:, None]
    proportion = (1 + alpha) / (2 * size.sum(-1, keepdim=True) + eps)
    kx = ((1 - alpha) / (2 * taps.shape[-1]) + proportion * size) * x  # Eq. (8), (9)
    denominator = (x * kx).sum(-1) + delta
    # The denominator is zero only where Kx is, and such a sample moves no tap and passes no gradient.
    gain = step_size * error / torch.where(denominator > 0, denominator, torch.inf)
    return taps + gain[:, None] * kx, error  # Eq. (7)
