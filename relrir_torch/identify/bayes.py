"""The most probable filter, given noise that the residual shows and a decay that is fitted. It is differentiable.

With y = x*h + v, noise v of covariance N, and a Gaussian prior on h of covariance P, it solves
(XᵀN⁻¹X + P⁻¹) h = XᵀN⁻¹y. P is diagonal in the response's MDCT. Both are learnt from the pair itself, which is known
as empirical Bayes. The noise's course over time enters as one Newton step from plain least squares, so the normal
matrix stays Toeplitz and the solver works at the filter's length, however long the signals are.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch.fft import irfft, rfft
from torch.nn.functional import adaptive_avg_pool1d, avg_pool1d, interpolate, pad

from relrir_torch.device.batches import in_parts
from relrir_torch.dsp import fft_size, with_real_ends
from relrir_torch.dsp.mdct import Mdct
from relrir_torch.errors import require
from relrir_torch.identify.decay_prior import fit_prior
from relrir_torch.identify.residual_noise import weigh_residual
from relrir_torch.identify.wiener import wiener
from relrir_torch.pair import MicPair

N_BINS = 128  # of the prior. At 16 kHz its cells are 62 Hz wide and 8 ms long.
_FIRST_ITERATIONS = 8  # Least squares has only to show the noise.
# The MDCT's outermost frames end abruptly, and would leak into every bin. They lie in this margin, and stay empty.
_MARGIN_TAPS = 3 * N_BINS // 2
_VAGUE_ENERGY = 3.0  # The first look expects this much energy of a response between signals of equal power.
_LEAST_SHOWN_SHARE = 0.1  # Where the data have less of a say than this in that look, nothing was played.
_ONSET_TAPS = 17  # The sound has arrived once its power over this many taps is well above the noise.
_ONSET_OVER_NOISE = 3.0
_TRACE = 1e-6  # Where no band shows a response, this share of least squares is returned.
_TINY = 1e-18  # Its square is still a float32.


class Posterior(NamedTuple):
    """What `bayes` found.

    Attributes:
        taps: Shape (batch, n_taps).
        known_db: How well each frequency is known, shape (batch, `N_BINS`): the energy that the prior expects there,
            over that of the error which remains. It is 0 dB where nothing was played or heard.
        noise_power: The variance of a tap's error where the response is strongest, shape (batch,). Least squares
            would leave that much in every tap.
    """

    taps: torch.Tensor
    known_db: torch.Tensor
    noise_power: torch.Tensor


class _NormalEquations:
    """XᵀN⁻¹X and XᵀN⁻¹y, for a response that has a margin at each end.

    Attributes:
        first: The least-squares response, shape (batch, taps).
        target: XᵀN⁻¹y, of the same shape.
        lags: The first row of the matrix, which is Toeplitz; likewise.
    """

    def __init__(self, pair: MicPair, n_taps: int) -> None:
        first = pad(wiener(pair, n_taps=n_taps, max_iterations=_FIRST_ITERATIONS), (0, -n_taps % N_BINS + _MARGIN_TAPS))
        correlate = partial(_weighted_correlations, n_taps, pair.sample_rate_hz)
        n_values = pair.near.shape[-1] + n_taps
        self.lags, self.target = in_parts(correlate, n_values, pair.near, pair.far, pair.n_valid, first).unbind(1)
        self.first = pad(first, (_MARGIN_TAPS, 0))
        self._spectrum = _even_spectrum(self.lags).to(self.lags.dtype.to_complex())  # or every step converts it

    def times(self, taps: torch.Tensor) -> torch.Tensor:
        """The matrix times a response (batch, taps)."""
        return _filtered(taps, self._spectrum)


def _even_spectrum(lags: torch.Tensor) -> torch.Tensor:
    """The spectrum of an autocorrelation (batch, lags), whose negative lags mirror these."""
    return 2 * rfft(lags, fft_size(2 * lags.shape[-1])).real - lags[:, :1]


def _filtered(taps: torch.Tensor, spectrum: torch.Tensor) -> torch.Tensor:
    return irfft(rfft(taps, 2 * (spectrum.shape[-1] - 1)) * spectrum)[:, : taps.shape[-1]]


def _weighted_correlations(
    n_taps: int, sample_rate_hz: int, near: torch.Tensor, far: torch.Tensor, n_valid: torch.Tensor, first: torch.Tensor
) -> torch.Tensor:
    """The first row of XᵀN⁻¹X, and XᵀN⁻¹y from a margin before time zero. Shape (batch, 2, lags)."""
    n_samples, n_lags = near.shape[-1], _MARGIN_TAPS + first.shape[-1]
    n_fft = fft_size(n_samples + n_lags)
    played = rfft(near, n_fft)
    explained = played * rfft(first, n_fft)
    residual = MicPair(near, far - irfft(explained)[:, :n_samples], n_valid, sample_rate_hz).trimmed().far
    noise = weigh_residual(MicPair(near, far, n_valid, sample_rate_hz), residual, n_taps)
    whitener = played.conj() * interpolate(1 / noise.power[:, None], played.shape[-1], mode="linear")[:, 0]
    # What rings on after the recording's end is filled in by least squares, as are the noisiest moments.
    heard = rfft(noise.weighted, n_fft).add_(explained)
    own, cross = irfft(with_real_ends(torch.stack([played, heard]).mul_(whitener)))
    cross = torch.cat([cross[:, -_MARGIN_TAPS:], cross[:, : n_lags - _MARGIN_TAPS]], -1)
    return torch.stack([own[:, :n_lags], cross], 1)


def bayes(pair: MicPair, *, n_taps: int, n_iterations: int = 6) -> Posterior:
    """The posterior of the filter that turns `pair.near` into `pair.far`, both of shape (batch, time).

    The signals' levels only scale it. It ends with `n_iterations` of conjugate gradients.
    """
    require(pair.near.numel(), f"the signals are empty: their shape is {tuple(pair.near.shape)}")
    root_n = pair.n_valid[:, None].clamp_min(1).to(pair.near.dtype).sqrt()
    near_rms, far_rms = ((each.norm(dim=-1, keepdim=True) / root_n).clamp_min(_TINY) for each in (pair.near, pair.far))
    equations = _NormalEquations(replace(pair, near=pair.near / near_rms, far=pair.far / far_rms), n_taps)
    mdct = Mdct(N_BINS, pair.near)
    seen, precision = _first_look(equations, mdct)
    prior, precision = fit_prior(seen[:, 1:-1], precision)
    prior = pad(prior, (0, 0, 1, 1))
    error_share = 1 / (1 + prior * precision)
    response = _solve(equations, mdct, prior, error_share * precision * seen, n_iterations)
    # All zeros have no features, so one row that is lost in noise would stop a whole data set.
    response = response.where(response.any(-1, keepdim=True), _TRACE * equations.first)

    known = (prior.sum(1) + _TINY) / ((prior * error_share).sum(1) + _TINY)
    noise = ((1 - error_share).square() / precision).mean(-1).amax(-1, keepdim=True)
    taps = _silent_before_onset(response[:, _MARGIN_TAPS : _MARGIN_TAPS + n_taps], noise)
    gain = far_rms / near_rms
    return Posterior(gain * taps, 10 * known.log10(), (gain.square() * noise)[:, 0])


def _first_look(equations: _NormalEquations, mdct: Mdct) -> tuple[torch.Tensor, torch.Tensor]:
    """What the data alone say of each coefficient (batch, frames, bins), and with what precision (batch, 1, bins).

    Least squares is unbounded where a sound has gaps, as between its harmonics. So this solves under a vague and even
    prior, and then divides that prior's pull out of each bin, as expectation propagation does (Minka, 2001).
    """
    n_taps = equations.first.shape[-1]
    vague = n_taps / _VAGUE_ENERGY
    power = _even_spectrum(equations.lags * (1 - torch.arange(n_taps, device=equations.lags.device) / n_taps))
    variance = 1 / (power.clamp_min(0) + vague)
    slope = equations.target - equations.times(equations.first) - vague * equations.first
    look = mdct(equations.first + _filtered(slope, variance))
    variance = adaptive_avg_pool1d(variance[:, None], N_BINS)
    shown = 1 - vague * variance
    is_played = (shown / _LEAST_SHOWN_SHARE - 1).clamp(0, 1)
    return is_played * look / shown.clamp_min(_LEAST_SHOWN_SHARE), is_played * shown / variance + 1e-6


def _solve(
    equations: _NormalEquations, mdct: Mdct, prior: torch.Tensor, start_over_prior: torch.Tensor, n_iterations: int
) -> torch.Tensor:
    """The taps, by conjugate gradients in the MDCT, where the matrix's diagonal is the preconditioner.

    The prior may be zero, so each vector is carried as P⁻¹ times itself, and P is never inverted.
    """

    def dot(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return (a * b).sum((1, 2), keepdim=True)

    error_share = 1 / (1 + prior * mdct.variances(equations.lags).clamp_min(0)[:, None])
    response = prior * start_over_prior
    residual = mdct(equations.target - equations.times(mdct.inverse(response))) - start_over_prior
    direction_over_prior, previous = torch.zeros_like(prior), torch.ones_like(prior[:, :1, :1])
    for _ in range(n_iterations):
        preconditioned = error_share * residual
        current = dot(residual, prior * preconditioned)
        direction_over_prior = preconditioned + current / (previous + _TINY) * direction_over_prior
        direction = prior * direction_over_prior
        change = mdct(equations.times(mdct.inverse(direction))) + direction_over_prior
        step = current / (dot(direction, change) + _TINY)
        response, residual, previous = response + step * direction, residual - step * change, current
    return mdct.inverse(response)


def _silent_before_onset(taps: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """The frames that hold the first arrival pass noise of that power (batch, 1) before it too. This fades it."""
    power = avg_pool1d(taps.square()[:, None], _ONSET_TAPS, 1, _ONSET_TAPS // 2)[:, 0]
    gate = (1 - _ONSET_OVER_NOISE * noise / (power + _TINY)).clamp_min(1e-3).cummax(-1).values
    return taps * gate / gate[:, -1:]
