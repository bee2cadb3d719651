"""Signal operations that several stages share. Time is always the last axis."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import torch
import torchaudio
from scipy.fft import next_fast_len

from relrir_torch.batches import in_parts, row_parts, suits_numba
from relrir_torch.errors import require

SPLINE_KNOTS = 4  # for each sample
_SPLINE_LEAD_KNOTS = 4  # zeros before the first knot, for positions outside the signal
RESAMPLING_REACH_S = 0.02


def fft_size(n_samples: int) -> int:
    """An even, quickly transformed length of at least `n_samples`."""
    return 2 * next_fast_len((n_samples + 1) // 2, real=True)


def _frames(signal: torch.Tensor, n_frames: int, length: int, hop: int, lead: int = 0) -> torch.Tensor:
    """Frames (..., n_frames, length) from `lead` samples before the signal's start, zero outside it."""
    spare = (n_frames - 1) * hop + length - lead - signal.shape[-1]
    return torch.nn.functional.pad(signal, (lead, spare)).unfold(-1, length, hop)


def convolve(signal: torch.Tensor, taps: torch.Tensor) -> torch.Tensor:
    """Filter `signal` (..., time) by `taps` (..., n_taps), keeping the signal's length."""
    return convolve_each(signal, [taps])[0]


def convolve_each(signal: torch.Tensor, filters: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """`convolve` with each of several filters, by overlap-save. The signal is transformed once."""
    # torchaudio's fftconvolve transforms at the exact output length, which is often a slow one.
    n_samples, lead = signal.shape[-1], max(taps.shape[-1] for taps in filters) - 1
    # Shorter blocks would be mostly overlap, and longer ones leave the cache.
    n_fft = max(2 ** math.ceil(math.log2(2.5 * lead + 1)), 4096)
    if n_samples + lead <= 1.5 * n_fft:
        n_fft = fft_size(max(n_samples, 1) + lead)
    hop = n_fft - lead
    n_blocks = max(-(-n_samples // hop), 1)

    def filtered(signal: torch.Tensor, responses: Sequence[torch.Tensor]) -> Iterator[torch.Tensor]:
        spectra = torch.fft.rfft(_frames(signal, n_blocks, n_fft, hop, lead))
        return (torch.fft.irfft(spectra * response[..., None, :], n_fft)[..., lead:] for response in responses)

    responses = [torch.fft.rfft(taps, n_fft) for taps in filters]
    if signal.ndim == 2 and len(signal) > 1 and all(each.ndim <= 2 for each in responses):
        # A plain batch, which may be large.
        responses = [each.expand(len(signal), -1) for each in responses]
        kinds = [torch.promote_types(signal.dtype, taps.dtype) for taps in filters]
        blocks = [signal.new_empty(len(signal), n_blocks, hop, dtype=kind) for kind in kinds]
        for rows in row_parts(len(signal), n_blocks * n_fft, signal.device):
            for whole, part in zip(blocks, filtered(signal[rows], [each[rows] for each in responses]), strict=True):
                whole[rows] = part
    else:
        blocks = list(filtered(signal, responses))
    return [each.flatten(-2)[..., :n_samples] for each in blocks]


def correlations(near: torch.Tensor, far: torch.Tensor, n_lags: int) -> torch.Tensor:
    """Σ near[n]·near[n + lag] and Σ near[n]·far[n + lag] from lag zero on, shape (batch, 2, n_lags).

    Both signals (batch, time) are cut into blocks of at least `n_lags`, each transformed once. A near
    block then overlaps only its own block and the next.
    """
    hop = max(2 ** math.ceil(math.log2(n_lags)), 1024)
    n_blocks = max(-(-near.shape[-1] // hop), 1)
    delay_by_hop = 1 - 2 * (torch.arange(hop + 1, device=near.device) % 2).to(near.dtype.to_complex())

    def summed_spectra(*signals: torch.Tensor) -> torch.Tensor:
        spectra = [torch.fft.rfft(_frames(each, n_blocks, hop, hop), 2 * hop) for each in signals]
        weights = spectra[0].clone()
        weights[:, 1:].addcmul_(spectra[0][:, :-1], delay_by_hop)
        weights = weights.conj_physical_()
        return torch.stack([(weights * each).sum(1) for each in spectra], 1)

    return torch.fft.irfft(in_parts(summed_spectra, 2 * n_blocks * hop, near, far))[..., :n_lags]


def with_real_ends(spectrum: torch.Tensor) -> torch.Tensor:
    """Make the first and last bin of `spectrum` (..., bins) real, in place, as a real signal's are.

    The CPU's `irfft` ignores their imaginary parts, but cuFFT may read them.
    """
    spectrum.imag[..., :: spectrum.shape[-1] - 1].zero_()
    return spectrum


def keep_phases(spectra: torch.Tensor, floor_share: float = 0.0) -> torch.Tensor:
    """Bring the bins of `spectra` (batch, ...) to unit magnitude. They may be overwritten.

    Bins under about `floor_share` of their row's largest fade out instead, and zeros stay zero.
    """
    if suits_numba(spectra) and spectra.is_contiguous():
        from relrir_torch import fused_numba

        fused_numba.keep_phases(torch.view_as_real(spectra).flatten(1).numpy(), floor_share)
        return spectra
    if not floor_share:
        return spectra.sgn()
    size = spectra.abs()
    floor = floor_share * size.amax(tuple(range(1, size.ndim)), keepdim=True)
    return spectra * (size + floor).clamp_min(torch.finfo(size.dtype).tiny).reciprocal()


def resample(signal: torch.Tensor, from_hz: int, to_hz: int) -> torch.Tensor:
    """Change the sample rate with over 100 dB of alias rejection (torchaudio's default has 11 dB)."""
    # The polyphase kernel grows with the product of the reduced rates.
    require(from_hz * to_hz <= 4e6 * math.gcd(from_hz, to_hz) ** 2, f"{from_hz} Hz is not a usual sample rate")
    return _resampler(from_hz, to_hz, signal.dtype, signal.device)(signal)


@functools.lru_cache(maxsize=8)
def _resampler(from_hz: int, to_hz: int, dtype: torch.dtype, device: torch.device) -> torch.nn.Module:
    """Designing the filter takes longer than resampling a second of sound with it."""
    with torch.inference_mode(False):  # a later call may need gradients
        design = {"lowpass_filter_width": 64, "rolloff": 0.9476, "beta": 14.77}
        return torchaudio.transforms.Resample(from_hz, to_hz, "sinc_interp_kaiser", dtype=dtype, **design).to(device)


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
    # Picking one of the overlapping windows copies whole rows, but needs a padded copy of the signal.
    if 8 * length > signal.shape[-1] and len(start) == len(signal) and not signal.requires_grad:
        windows = torch.nn.functional.pad(signal, (length, length)).unfold(-1, length, 1)
        return windows[torch.arange(len(start), device=start.device), (start + length).clamp(0, windows.shape[1] - 1)]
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
    shifted = torch.fft.irfft(with_real_ends(spectrum[..., tenths * low_hz // 10 : tenths * high_hz // 10 + 1].clone()))
    ratio = 2 * (high_hz - low_hz) / sample_rate_hz
    return ratio * shifted[..., : round(ratio * signal.shape[-1])]


@functools.lru_cache(maxsize=2)
def _knot_filters(n_fft: int, device: torch.device) -> torch.Tensor:
    """The spectra that turn samples into each of the `SPLINE_KNOTS` interleaved sets of knots."""
    with torch.inference_mode(False):  # a later call may need gradients
        frequency = torch.fft.rfftfreq(n_fft, dtype=torch.float64) / SPLINE_KNOTS
        advance = 2 * math.pi * torch.arange(SPLINE_KNOTS)[:, None] * frequency
        filters = torch.complex(advance.cos(), advance.sin()) * frequency.sinc() ** -4
        return with_real_ends(filters).to(device, torch.complex64)


def spline_coefficients(signal: torch.Tensor) -> torch.Tensor:
    """A cubic B-spline through `signal` (..., time), for `spline_values`."""
    n_samples = signal.shape[-1]
    n_fft = fft_size(n_samples + 256)
    sets = torch.fft.irfft(torch.fft.rfft(signal, n_fft)[..., None, :] * _knot_filters(n_fft, signal.device), n_fft)
    knots = sets.new_empty(*signal.shape[:-1], _SPLINE_LEAD_KNOTS + SPLINE_KNOTS * n_samples + 5)
    knots[..., :_SPLINE_LEAD_KNOTS], knots[..., -5:] = 0, 0
    for phase in range(SPLINE_KNOTS):
        knots[..., _SPLINE_LEAD_KNOTS + phase : -5 : SPLINE_KNOTS] = sets[..., phase, :n_samples]
    return knots


def sample_at(signal: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """Band-limited values of `signal` (batch, time) at float64 `positions` (batch, n); zero outside it.

    The error is below -65 dB at every frequency.
    """
    return in_parts(
        lambda part, at: spline_values(spline_coefficients(part), at),
        2 * signal.shape[-1],  # larger parts than the knots would ask for, since each plans two long FFTs
        signal,
        positions,
    )


def spline_values(knots: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """`sample_at` for a signal whose `spline_coefficients` are used more than once."""
    if suits_numba(knots, positions) and positions.dtype == torch.float64 and len(knots) == len(positions):
        from relrir_torch import fused_numba

        values = knots.new_empty(positions.shape)
        arrays = knots.contiguous().numpy(), positions.contiguous().numpy()
        fused_numba.spline_values(*arrays, SPLINE_KNOTS, _SPLINE_LEAD_KNOTS, values.numpy())
        return values
    place = (positions * SPLINE_KNOTS + _SPLINE_LEAD_KNOTS).clamp(1, knots.shape[-1] - 3)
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
