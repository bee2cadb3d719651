"""The paper's time-of-flight baseline."""

import torch

from relrir_torch.dsp import fft_size
from relrir_torch.errors import require
from relrir_torch.pair import SPEED_OF_SOUND_M_S, MicPair

FRAME_S = 0.3


def gcc_phat_frames(near: torch.Tensor, far: torch.Tensor) -> torch.Tensor:
    """Phase-transform cross-correlation of frames (..., frame).

    Returns:
        Shape (..., 2·frame - 1), from lag -(frame - 1) on. A positive lag means `far` is later.
    """
    frame = near.shape[-1]
    n_fft = fft_size(2 * frame)
    cross = torch.fft.rfft(far, n_fft) * torch.fft.rfft(near, n_fft).conj()
    return torch.fft.irfft(cross.sgn(), n_fft).roll(frame - 1, -1)[..., : 2 * frame - 1]


def gcc_phat_distance_m(pair: MicPair, frame_s: float = FRAME_S) -> torch.Tensor:
    """The lag of each frame's largest correlation as a distance, averaged over frames (section 3.3).

    It needs a shared clock. Silent frames are left out. Returns shape (batch,).
    """
    frame = round(frame_s * pair.sample_rate_hz)
    require((pair.n_valid >= frame).all(), f"GCC-PHAT needs at least {frame_s} s of signal")
    height, lag = gcc_phat_frames(pair.near.unfold(-1, frame, frame), pair.far.unfold(-1, frame, frame)).max(-1)
    used = (torch.arange(lag.shape[-1], device=lag.device) < pair.n_valid[:, None] // frame) & (height > 0)
    require(used.any(-1).all(), "GCC-PHAT got only silence")
    mean_lag = ((lag - frame + 1) * used).sum(-1) / used.sum(-1)
    return mean_lag * SPEED_OF_SOUND_M_S / pair.sample_rate_hz
