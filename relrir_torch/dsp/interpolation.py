"""Values and peaks between the samples of a signal."""

import math

import torch

from relrir_torch.device.batches import in_parts, suits_numba
from relrir_torch.dsp.shifts import excerpt
from relrir_torch.dsp.spectra import fft_size, with_real_ends
from relrir_torch.tracing import cache_tensors

# The signal is upsampled to this many knots for each sample, so that a cubic is accurate up to the Nyquist frequency.
SPLINE_KNOTS = 4
# Zeros before the first knot and after the last give positions outside the signal the value zero.
_SPLINE_LEAD_KNOTS = 4
_SPLINE_TAIL_KNOTS = 5
_WRAP_GUARD_SAMPLES = 256  # This much padding keeps the signal's end from ringing round into its start.


def parabolic_offset(values: torch.Tensor, peak: torch.Tensor) -> torch.Tensor:
    """How far the maximum of each row of `values` lies from its index `peak`, from -0.5 to 0.5 samples.

    The maximum is that of a parabola through the peak and its two neighbours.
    """
    before, at, after = excerpt(values, peak - 1, 3).unbind(-1)
    curvature = (2 * at - before - after).clamp_min(torch.finfo(values.dtype).tiny)
    return (0.5 * (after - before) / curvature).clamp(-0.5, 0.5)


@cache_tensors
def _knot_filters(n_fft: int, device: torch.device) -> torch.Tensor:
    """The spectra that turn samples into each of the `SPLINE_KNOTS` interleaved sets of knots."""
    with torch.inference_mode(False):  # A later call may need gradients.
        frequency = torch.fft.rfftfreq(n_fft, dtype=torch.float64) / SPLINE_KNOTS
        advance = 2 * math.pi * torch.arange(SPLINE_KNOTS)[:, None] * frequency
        # A cubic B-spline is a low-pass filter with the response sinc⁴, which the knots make up for.
        filters = torch.complex(advance.cos(), advance.sin()) * frequency.sinc() ** -4
        return with_real_ends(filters).to(device, torch.complex64)


def spline_coefficients(signal: torch.Tensor) -> torch.Tensor:
    """The knots (..., knots) of a cubic B-spline through `signal` (..., time), which `spline_values` reads."""
    n_samples = signal.shape[-1]
    n_fft = fft_size(n_samples + _WRAP_GUARD_SAMPLES)
    sets = torch.fft.irfft(torch.fft.rfft(signal, n_fft)[..., None, :] * _knot_filters(n_fft, signal.device), n_fft)
    knots = sets.new_empty(*signal.shape[:-1], _SPLINE_LEAD_KNOTS + SPLINE_KNOTS * n_samples + _SPLINE_TAIL_KNOTS)
    knots[..., :_SPLINE_LEAD_KNOTS], knots[..., -_SPLINE_TAIL_KNOTS:] = 0, 0
    for phase in range(SPLINE_KNOTS):
        knots[..., _SPLINE_LEAD_KNOTS + phase : -_SPLINE_TAIL_KNOTS : SPLINE_KNOTS] = sets[..., phase, :n_samples]
    return knots


def sample_at(signal: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """Band-limited values of `signal` (batch, time) at float64 `positions` (batch, n); zero outside it.

    The error is below -65 dB at every frequency.
    """
    return in_parts(
        lambda part, at: spline_values(spline_coefficients(part), at),
        2 * signal.shape[-1],  # This is less than the knots take: parts are kept large, as each plans two long FFTs.
        signal,
        positions,
    )


def spline_values(knots: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    """`sample_at` for a signal whose `spline_coefficients` are used more than once."""
    if suits_numba(knots, positions) and positions.dtype == torch.float64 and len(knots) == len(positions):
        from relrir_torch.dsp import fused_numba

        values = knots.new_empty(positions.shape)
        arrays = knots.contiguous().numpy(), positions.contiguous().numpy()
        fused_numba.spline_values(*arrays, SPLINE_KNOTS, _SPLINE_LEAD_KNOTS, values.numpy())
        return values
    place = (positions * SPLINE_KNOTS + _SPLINE_LEAD_KNOTS).clamp(1, knots.shape[-1] - 3)
    index = place.long()
    t = (place - index).to(knots.dtype)
    a, b, c, d = (knots.gather(-1, index + step) for step in (-1, 0, 1, 2))
    return (a + 4 * b + c + t * (3 * (c - a) + t * (3 * (a + c) - 6 * b + t * (d - a + 3 * (b - c))))) / 6
