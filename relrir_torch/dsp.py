"""Signal operations that several stages share. Time is always the last axis."""

import math
from collections.abc import Callable, Sequence

import torch
import torchaudio.functional as audio
from scipy.fft import next_fast_len

from relrir_torch.errors import require

SPLINE_KNOTS = 4
RESAMPLING_REACH_S = 0.02


def fft_size(n_samples: int) -> int:
    """An even, quickly transformed length of at least `n_samples`."""
    return 2 * next_fast_len((n_samples + 1) // 2, real=True)


def convolve(signal: torch.Tensor, taps: torch.Tensor) -> torch.Tensor:
    """Filter `signal` (..., time) by `taps` (..., n_taps), keeping the signal's length."""
    # torchaudio's fftconvolve transforms at the exact output length, which is often a slow one.
    n_fft = fft_size(signal.shape[-1] + taps.shape[-1] - 1)
    spectrum = torch.fft.rfft(signal, n_fft) * torch.fft.rfft(taps, n_fft)
    return torch.fft.irfft(spectrum, n_fft)[..., : signal.shape[-1]]


def resample(signal: torch.Tensor, from_hz: int, to_hz: int) -> torch.Tensor:
    """Change the sample rate with over 100 dB of alias rejection (torchaudio's default has 11 dB)."""
    # The polyphase kernel grows with the product of the reduced rates.
    require(from_hz * to_hz <= 4e6 * math.gcd(from_hz, to_hz) ** 2, f"{from_hz} Hz is not a usual sample rate")
    return audio.resample(
        signal,
        from_hz,
        to_hz,
        resampling_method="sinc_interp_kaiser",
        lowpass_filter_width=64,
        rolloff=0.9476,
        beta=14.77,
    )


def read_resampled(
    read: Callable[[int, int], torch.Tensor], from_hz: int, to_hz: int, start: int, length: int
) -> torch.Tensor:
    """Samples `start` to `start + length` of a long signal at `to_hz`, as if all of it had been resampled.

    `read(first, count)` gives its samples at `from_hz`. It is asked for up to `RESAMPLING_REACH_S` more
    on each side, rounded out to a moment that is a sample at both rates.
    """
    if from_hz == to_hz:
        return read(start, length)
    step_from, step_to = (rate // math.gcd(from_hz, to_hz) for rate in (from_hz, to_hz))
    reach = math.ceil(RESAMPLING_REACH_S * to_hz)
    first, last = (start - reach) // step_to, -(-(start + length + reach) // step_to)
    samples = resample(read(first * step_from, (last - first) * step_from), from_hz, to_hz)
    return samples[start - first * step_to :][:length]


def delay(signal: torch.Tensor, n_samples: int) -> torch.Tensor:
    """Shift later by a whole number of samples, keeping the length."""
    return torch.nn.functional.pad(signal, (n_samples, 0))[..., : signal.shape[-1]]


def excerpt(signal: torch.Tensor, start: torch.Tensor, length: int) -> torch.Tensor:
    """`length` samples from each row's own `start` (batch,), zero outside the signal (batch, time)."""
    index = start[:, None] + torch.arange(length, device=signal.device)
    inside = (index >= 0) & (index < signal.shape[-1])
    return signal.gather(-1, index.clamp(0, signal.shape[-1] - 1)) * inside


def parabolic_offset(values: torch.Tensor, peak: torch.Tensor) -> torch.Tensor:
    """How far the true maximum of each row of `values` lies from its index `peak`, within ±0.5."""
    before, at, after = excerpt(values, peak - 1, 3).unbind(-1)
    curvature = (2 * at - before - after).clamp_min(torch.finfo(values.dtype).tiny)
    return (0.5 * (after - before) / curvature).clamp(-0.5, 0.5)


def band_weights(centres_hz: Sequence[float], n_fft: int, sample_rate_hz: int, device: torch.device) -> torch.Tensor:
    """Zero-phase band filters that cross-fade between centres and sum to one, shape (n_bands, bins)."""
    octaves = torch.fft.rfftfreq(n_fft, 1 / sample_rate_hz, device=device).log2()
    centres = torch.tensor(centres_hz, device=device, dtype=octaves.dtype).log2()[:, None]
    risen = (math.pi / 2 * ((octaves - centres[:-1]) / centres.diff(dim=0)).clamp(0, 1)).sin().square()
    ones = torch.ones_like(octaves)[None]
    return -torch.cat([ones, risen, 0 * ones]).diff(dim=0)


def high_pass_response(frequency_hz: torch.Tensor, cutoff_hz: float | torch.Tensor) -> torch.Tensor:
    """The complex response of a causal second-order Butterworth high-pass filter."""
    s = 1j * frequency_hz / cutoff_hz
    return s * s / (s * s + math.sqrt(2) * s + 1)


def shift_band_down(signal: torch.Tensor, sample_rate_hz: int, low_hz: int, high_hz: int) -> torch.Tensor:
    """Move a band down to start at 0 Hz, at the rate 2·(high_hz - low_hz) that it then fills."""
    # Whole tenths of a second put both band edges exactly on a bin.
    tenths = fft_size(math.ceil(10 * signal.shape[-1] / sample_rate_hz) + 1)
    spectrum = torch.fft.rfft(signal, tenths * sample_rate_hz // 10)
    shifted = torch.fft.irfft(spectrum[..., tenths * low_hz // 10 : tenths * high_hz // 10 + 1])
    ratio = 2 * (high_hz - low_hz) / sample_rate_hz
    return ratio * shifted[..., : round(ratio * signal.shape[-1])]


def spline_coefficients(signal: torch.Tensor) -> torch.Tensor:
    """A cubic B-spline through `signal` (..., time), for `spline_values`."""
    n_fft = fft_size(signal.shape[-1] + 256)
    frequency = torch.fft.rfftfreq(n_fft, device=signal.device) / SPLINE_KNOTS
    spectrum = torch.fft.rfft(signal, n_fft) * (SPLINE_KNOTS / frequency.sinc() ** 4)
    spectrum[..., -1] /= 2  # the Nyquist bin becomes an ordinary one, with a mirror image
    knots = torch.fft.irfft(spectrum, SPLINE_KNOTS * n_fft)[..., : SPLINE_KNOTS * signal.shape[-1]]
    return torch.nn.functional.pad(knots, (4, 5))


def sample_at(signal: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """Band-limited values of `signal` (batch, time) at float64 `positions` (batch, n); zero outside it.

    The error is below -65 dB at every frequency.
    """
    return spline_values(spline_coefficients(signal), positions)


def spline_values(knots: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """`sample_at` for a signal whose `spline_coefficients` are used more than once."""
    place = (positions * SPLINE_KNOTS + 4).clamp(1, knots.shape[-1] - 3)
    index = place.long()
    t = (place - index).to(knots.dtype)
    a, b, c, d = (knots.gather(-1, index + step) for step in (-1, 0, 1, 2))
    return (a + 4 * b + c + t * (3 * (c - a) + t * (3 * (a + c) - 6 * b + t * (d - a + 3 * (b - c))))) / 6


def minimum_phase(log_magnitude: torch.Tensor) -> torch.Tensor:
    """The causal spectrum (..., bins) of least delay that has this natural-log magnitude."""
    cepstrum = torch.fft.irfft(log_magnitude)
    half = cepstrum.shape[-1] // 2
    fold = torch.cat([cepstrum.new_ones(1), cepstrum.new_full((half - 1,), 2), cepstrum.new_ones(1)])
    return torch.fft.rfft(cepstrum[..., : half + 1] * fold, 2 * half).exp()
