"""The sounds that ranging systems play: sweeps, codes and bursts of noise.

Each function takes every row's band, `band_hz` (batch, 2), and the float64 moments `time_s` (time,) of the samples.
It returns float32 sound of shape (batch, time), which may spill over the band's edges.
"""

import math

import torch

from relrir_torch.randomness import Draws

_N_SYMBOLS = 8192  # A code repeats after this many symbols, which is two seconds at the fastest rate.
_SYMBOL_S = (0.004, 0.1)  # The length of each tone or chirp of a code.
_N_TONES = (4, 64)
_BURST_PERIOD_S = (0.05, 1.0)
_BURST_DUTY = (0.15, 0.8)


def sweeps(draws: Draws, band_hz: torch.Tensor, time_s: torch.Tensor, sweep_s: torch.Tensor) -> torch.Tensor:
    """Linear chirps and exponential sweeps, up or down, which cross the band in `sweep_s` (batch, 1) and then stop."""
    first_hz, last_hz = band_hz.flip(-1).where(draws.chance("sweeps down", 0.25), band_hz).split(1, -1)
    done = (time_s / sweep_s).clamp_max(1)
    growth = (last_hz / first_hz).log()
    exponential = first_hz * (growth * done).expm1() / growth
    linear = done * (first_hz + (last_hz - first_hz) / 2 * done)
    return sine(sweep_s * exponential.where(draws.chance("sweep is exponential", 0.45), linear))


def phase_codes(draws: Draws, band_hz: torch.Tensor, time_s: torch.Tensor) -> torch.Tensor:
    """A carrier in the middle of the band that takes one of two or four phases. Its main lobe fills the band."""
    n_phases = 2 + 2 * draws.chance("has four phases", 0.5)
    lots = _symbol_lots(draws, time_s * band_hz.diff() / 2)
    return sine(band_hz.mean(-1, keepdim=True) * time_s + (lots * n_phases).floor() / n_phases)


def frequency_codes(draws: Draws, band_hz: torch.Tensor, time_s: torch.Tensor) -> torch.Tensor:
    """A tone that hops among evenly spaced frequencies, with no jump in phase."""
    n_tones = draws.log_uniform("tones", 1, *_N_TONES).round()
    lots = _symbol_lots(draws, time_s / draws.log_uniform("symbol length", 1, *_SYMBOL_S))
    frequency_hz = band_hz[:, :1] + band_hz.diff() * ((lots * n_tones).floor() + 0.5) / n_tones
    return sine(frequency_hz.cumsum(-1) * time_s[1])


def chirp_codes(draws: Draws, band_hz: torch.Tensor, time_s: torch.Tensor) -> torch.Tensor:
    """Short linear chirps across the band, each of which goes up or down at random."""
    symbols = time_s / draws.log_uniform("symbol length", 1, *_SYMBOL_S)
    height = symbols.frac().where(_symbol_lots(draws, symbols) < 0.5, 1 - symbols.frac())
    return sine((band_hz[:, :1] + band_hz.diff() * height).cumsum(-1) * time_s[1])


def noise_bursts(draws: Draws, band_hz: torch.Tensor, time_s: torch.Tensor) -> torch.Tensor:
    """White noise that is switched on and off in half of the rows, and steady in the others."""
    duty = draws.uniform("burst duty", 1, *_BURST_DUTY).where(draws.chance("has bursts", 0.5), 1)
    is_on = (time_s / draws.log_uniform("burst period", 1, *_BURST_PERIOD_S)).frac() < duty
    return draws.normal("source", len(time_s)) * is_on


def sine(cycles: torch.Tensor) -> torch.Tensor:
    """The float32 sine of a float64 phase. Whole cycles are dropped first, since float32 could not count them."""
    return (2 * math.pi * cycles.frac().float()).sin()


def _symbol_lots(draws: Draws, symbols: torch.Tensor) -> torch.Tensor:
    """A uniform number for each sample, which changes whenever `symbols` (batch, time) passes a whole number."""
    return draws.uniform("symbols", _N_SYMBOLS).gather(-1, symbols.long() % _N_SYMBOLS)
