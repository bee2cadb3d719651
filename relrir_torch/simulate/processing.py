"""Imitations of what phones and headsets do to a recording. None of them is any product's algorithm.

Each takes sound of shape (batch, mics, time) and settings of shape (batch, 1), and keeps the sound's shape and timing.
"""

import torch
from torch.nn.functional import avg_pool2d, interpolate, pad

from relrir_torch.dsp import convolve

_HOP_S = 0.016  # Frames are twice as long.
_NOISE_SMOOTHING = (5, 9)  # The noise is the least power over time, in means of this many bins and frames,
_MINIMUM_BIAS = 2.0  # times this, since the least of many means lies below the true one.
_SIGNAL_SMOOTHING = (3, 3)
_CODEC_BAND_BINS = 9  # A codec's noise follows the sound's power in bands of about 280 Hz.


def noise_suppressed(sound: torch.Tensor, depth_db: torch.Tensor, sample_rate_hz: int) -> torch.Tensor:
    """A Wiener gain in each bin and frame, against whatever is steady there. It takes at most `depth_db` away."""
    spectra = _spectrogram(sound, sample_rate_hz)
    power = _power(spectra)
    noise = _MINIMUM_BIAS * _smoothed(power, _NOISE_SMOOTHING).amin(-1, keepdim=True)
    gain = 1 - noise / _smoothed(power, _SIGNAL_SMOOTHING).clamp_min(torch.finfo(power.dtype).tiny)
    return _waveform(spectra * gain.maximum(10 ** (-depth_db[..., None, None] / 20)), sound.shape[-1])


def automatically_gained(
    sound: torch.Tensor, reaction_s: torch.Tensor, range_db: torch.Tensor, sample_rate_hz: int
) -> torch.Tensor:
    """One gain for all microphones, within ±`range_db`, which brings the recent power to the recording's mean.

    The recent power forgets with the time constant `reaction_s`, and starts at that mean.
    """
    n_samples, hop = sound.shape[-1], round(_HOP_S * sample_rate_hz)
    power = pad(sound.square().mean(1), (0, -n_samples % hop)).unflatten(-1, (-1, hop)).mean(-1).double()
    power = power / power.mean(-1, keepdim=True).clamp_min(torch.finfo(power.dtype).tiny)
    kept = (-_HOP_S / reaction_s.double()).exp()
    recent = 1 + convolve(power - 1, (1 - kept) * kept ** torch.arange(power.shape[-1], device=sound.device))
    limit = 10 ** (range_db.double() / 10)
    gain = recent.clamp(1 / limit, limit).rsqrt().to(sound.dtype)
    return sound * interpolate(gain[:, None], scale_factor=hop, mode="linear")[..., :n_samples]


def coded(
    sound: torch.Tensor, white: torch.Tensor, top_hz: torch.Tensor, snr_db: torch.Tensor, sample_rate_hz: int
) -> torch.Tensor:
    """As if through a lossy codec: nothing above `top_hz`, and noise `snr_db` below the sound in each band and frame.

    `white` is standard normal noise of the sound's shape, which stands in for the error of quantising.
    """
    spectra, errors = _spectrogram(sound, sample_rate_hz), _spectrogram(white, sample_rate_hz)
    share = 10 ** (-snr_db[..., None, None] / 10) / _power(errors).mean((-2, -1), keepdim=True)
    spectra = spectra + errors * (share * _smoothed(_power(spectra), (_CODEC_BAND_BINS, 1))).sqrt()
    frequency_hz = torch.linspace(0, sample_rate_hz / 2, spectra.shape[-2], device=sound.device)
    return _waveform(spectra * (frequency_hz <= top_hz)[:, None, :, None], sound.shape[-1])


def _spectrogram(sound: torch.Tensor, sample_rate_hz: int) -> torch.Tensor:
    """Shape (batch, mics, bins, frames). Whole hops let two windows cover the last samples too."""
    hop = round(_HOP_S * sample_rate_hz)
    padded, window = pad(sound, (0, -sound.shape[-1] % hop)), torch.hann_window(2 * hop, device=sound.device)
    spectra = torch.stft(padded.flatten(0, 1), 2 * hop, hop, window=window, return_complex=True)
    return spectra.unflatten(0, sound.shape[:2])


def _waveform(spectra: torch.Tensor, n_samples: int) -> torch.Tensor:
    hop = spectra.shape[-2] - 1
    sound = torch.istft(spectra.flatten(0, 1), 2 * hop, hop, window=torch.hann_window(2 * hop, device=spectra.device))
    return sound[:, :n_samples].unflatten(0, spectra.shape[:2])


def _power(spectra: torch.Tensor) -> torch.Tensor:
    return spectra.real.square() + spectra.imag.square()


def _smoothed(power: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    """The mean over `size` bins and frames around each."""
    return avg_pool2d(power, size, stride=1, padding=(size[0] // 2, size[1] // 2), count_include_pad=False)
