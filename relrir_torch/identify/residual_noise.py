"""The noise that a filter's residual shows, by band and by moment."""

from typing import NamedTuple

import torch
from torch.nn.functional import pad

from relrir_torch.dsp.mdct import Mdct
from relrir_torch.pair import MicPair

# The comments are for 16 kHz.
_N_BINS = 256  # The noise's spectrum is measured in steps of 31 Hz, which sets a hum apart.
_CELL = (4, 8)  # Its course is followed in cells of this many frames and bins: 64 ms and 250 Hz.
_STEADY_QUANTILE = 0.35  # of a band's cells. Talkers take many of the louder ones.
_CHANCE_EXCESS = 1.8  # Steady noise seldom rises this far above that.
_MOST_WEIGHT = 2.0  # Beyond this, the correction of a quiet moment could overshoot by more than it mends.
# No bin's noise is taken for less than this share of the far signal's power. Below it, rounding and the filter's own
# error pass for a response in bands where nothing was played.
_LEAST_SHARE = 1e-5
_TINY = 1e-18  # Its square is still a float32.


class ResidualNoise(NamedTuple):
    """What `weigh_residual` found.

    Attributes:
        weighted: The residual with its noisy moments turned down and its quiet ones up, shape (batch, time).
        power: The spectrum of the steady noise that would hide the response as much, shape (batch, bins). The bins'
            centres divide 0 Hz to the Nyquist frequency evenly, and white noise gives its variance in each.
    """

    weighted: torch.Tensor
    power: torch.Tensor


def weigh_residual(pair: MicPair, residual: torch.Tensor, n_taps: int) -> ResidualNoise:
    """The noise in the `residual` (batch, time) that a least-squares filter leaves of signals of unit power."""
    mdct, cell_samples = Mdct(_N_BINS, residual), _CELL[0] * _N_BINS
    padding = (0, -residual.shape[-1] % cell_samples)
    coefficients = mdct(pad(residual, padding))
    power, played = coefficients.square(), _by_cell(mdct(pad(pair.near, padding)).square())
    # Padding, and what a recorder has muted, say nothing about the noise.
    is_live = pad(pair.far, padding).unflatten(-1, (-1, cell_samples)).abs().amax(-1, keepdim=True) > 0
    is_live |= ~is_live.any(1, keepdim=True)

    # Each bin counts alike in its cell, or a hum would hide all else there.
    level = _by_cell(power / (power.mean(1, keepdim=True) + _LEAST_SHARE)) + _LEAST_SHARE
    # A filter fits away the noise that follows a chirp or a burst. So no moment counts as quieter than a usual one.
    steady = level.where(is_live, torch.nan).nanquantile(_STEADY_QUANTILE, 1, keepdim=True)
    precision = steady / torch.maximum(level / _CHANCE_EXCESS, steady)
    played = played + _TINY
    mean_precision = (played * precision).sum(1, keepdim=True) / played.sum(1, keepdim=True)

    weights = (precision / mean_precision).clamp_max(_MOST_WEIGHT)
    steady_power = _scaled(power, precision).sum(1) / (_CELL[0] * is_live.sum(1))
    unfitted_share = (1 - n_taps / pair.n_valid[:, None]).clamp_min(0.1)
    noise = _scaled(steady_power[:, None], 1 / mean_precision, 1)[:, 0] / unfitted_share
    return ResidualNoise(mdct.inverse(_scaled(coefficients, weights))[:, : residual.shape[-1]], noise + _LEAST_SHARE)


def _by_cell(values: torch.Tensor) -> torch.Tensor:
    """The mean of (batch, frames, bins) in each cell."""
    return values.unflatten(1, (-1, _CELL[0])).mean(2).unflatten(2, (-1, _CELL[1])).mean(3)


def _scaled(values: torch.Tensor, by_cell: torch.Tensor, n_frames: int = _CELL[0]) -> torch.Tensor:
    """Values (batch, frames, bins), each multiplied by its cell's factor."""
    factors = by_cell.repeat_interleave(_CELL[1], -1)[:, :, None]
    return (values.unflatten(1, (-1, n_frames)) * factors).flatten(1, 2)
