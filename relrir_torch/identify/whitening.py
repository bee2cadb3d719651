"""Flattening the excitation's spectrum. One filter on both signals leaves their relation unchanged."""

import torch

from relrir_torch.dsp import convolve, delay, fft_size
from relrir_torch.pair import MicPair

WHITENINGS = ("none", "emphasis", "lpc")
_LPC_ORDER = 16


def _prediction_error_filter(near: torch.Tensor) -> torch.Tensor:
    n_fft = fft_size(near.shape[-1] + _LPC_ORDER)
    spectrum = torch.fft.rfft(near, n_fft)
    lags = torch.fft.irfft(spectrum * spectrum.conj(), n_fft)[:, : _LPC_ORDER + 1].double()
    lags = lags / lags[:, :1].clamp_min(1e-300)
    index = torch.arange(_LPC_ORDER, device=near.device)
    # The -20 dB floor stops bands that hold only the far microphone's noise from being raised.
    matrix = lags[:, (index[:, None] - index).abs()] + 1e-2 * torch.eye(_LPC_ORDER, device=near.device)
    return torch.nn.functional.pad(-torch.linalg.solve(matrix, lags[:, 1:]), (1, 0), value=1).to(near.dtype)


def whiten(pair: MicPair, kind: str) -> MicPair:
    """Filter both signals by 1 - 0.95z⁻¹ ("emphasis") or by the near one's linear predictor ("lpc")."""
    if kind == "none":
        return pair
    signals = torch.stack([pair.near, pair.far])
    if kind == "emphasis":
        signals = signals - 0.95 * delay(signals, 1)
    else:
        signals = convolve(signals, _prediction_error_filter(pair.near))
    return MicPair(signals[0], signals[1], pair.n_valid, pair.sample_rate_hz).trimmed()
