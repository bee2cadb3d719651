"""The true relative response, Eq. (10)."""

import torch

from relrir_torch.dsp import fft_size
from relrir_torch.errors import require


def true_relative_response(
    near_rir: torch.Tensor,
    far_rir: torch.Tensor,
    *,
    n_taps: int,
    lead_taps: int = 0,
    regularisation: float = 1e-6,
) -> torch.Tensor:
    """The filter that turns the near microphone's signal into the far one's, Eq. (10).

    It is causal only while the near response is minimum phase. What falls before the lead is dropped.

    Args:
        near_rir: Loudspeaker to near microphone, shape (batch or 1, taps).
        far_rir: Loudspeaker to far microphone, shape (batch, taps).
        n_taps: Length of the result.
        lead_taps: Taps before time zero.
        regularisation: Added to the near response's power spectrum, as a share of its mean, so that
            its nulls do not blow up.

    Returns:
        Shape (batch, n_taps).
    """
    energy = near_rir.square().sum(-1, keepdim=True)
    require((energy > 0).all(), "the near response is all zeros")
    n_fft = fft_size(2 * max(near_rir.shape[-1], far_rir.shape[-1], n_taps))
    near, far = torch.fft.rfft(near_rir, n_fft), torch.fft.rfft(far_rir, n_fft)
    ratio = far * near.conj() / ((near * near.conj()).real + regularisation * energy)
    return torch.fft.irfft(ratio, n_fft).roll(lead_taps, -1)[..., :n_taps]
