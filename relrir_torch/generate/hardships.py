"""Drawing what only some recordings suffer: tiny loudspeakers, rumble, hum, and the far device's own processing."""

import math

import torch

from relrir_torch.dsp import fft_size, with_real_ends
from relrir_torch.randomness import Draws
from relrir_torch.simulate import processing
from relrir_torch.simulate.loudspeaker import steep_low_cut

_TINY_LOW_CUT_HZ = (400, 1500)

RUMBLE_DB = (-15, 15)  # This is relative to the far signal, as the hum's level is.
_RUMBLE_TOP_HZ = (100, 300)
_RUMBLE_PEAK_HZ = (15, 80)  # The rumble falls by 6 dB an octave on both sides of this,
_RUMBLE_ORDER = (3, 8)  # and past its top with this further power of the frequency.
HUM_DB = (-30, 5)
_MAINS_ERROR = 0.002  # The mains and the recorder's clock differ from 50 or 60 Hz by up to this share.
_N_HUM_HARMONICS = 30
_HUM_ORDER = (0.5, 2)  # The harmonics' amplitudes are random, and fall with this power of their number.

_SUPPRESSION_DB = (6, 20)
_GAIN_REACTION_S = (0.05, 1.5)
_GAIN_RANGE_DB = (4, 15)
_CODEC_TOP_HZ = (3400, 8000)  # The higher of two draws is taken, since few codecs are as narrow as a telephone's.
_CODEC_SNR_DB = (8, 25)


def tiny_loudspeakers(draws: Draws, sample_rate_hz: int) -> torch.Tensor:
    """The low cut of each row's loudspeaker as a filter, shape (batch, taps)."""
    return steep_low_cut(draws.log_uniform("tiny low cut", 1, *_TINY_LOW_CUT_HZ).float(), sample_rate_hz)


def rumble(draws: Draws, n_samples: int, sample_rate_hz: int) -> torch.Tensor:
    """The noise of ventilation and traffic at two places, at any level. Shape (batch, 2, n_samples)."""
    n_fft = fft_size(n_samples)
    frequency_hz = torch.fft.rfftfreq(n_fft, 1 / sample_rate_hz, device=draws.rows.device)
    over_peak = frequency_hz / draws.log_uniform("rumble peak", 1, *_RUMBLE_PEAK_HZ).float()
    over_top = frequency_hz / draws.log_uniform("rumble top", 1, *_RUMBLE_TOP_HZ).float()
    fall = (-draws.uniform("rumble order", 1, *_RUMBLE_ORDER).float() * over_top.clamp_min(1).log()).exp()
    gain = over_peak / (1 + over_peak.square()) * fall
    return _sound(_random_bins(draws, "rumble", len(frequency_hz)) * gain[:, None], n_samples)


def hum(draws: Draws, n_samples: int, sample_rate_hz: int) -> torch.Tensor:
    """50 or 60 Hz with its harmonics at two places, at any level. Shape (batch, 2, n_samples)."""
    n_fft, number = fft_size(n_samples), torch.arange(1, _N_HUM_HARMONICS + 1, device=draws.rows.device)
    mains_hz = (50 + 10 * draws.chance("has 60 Hz", 0.5)) * (1 + draws.uniform("mains", 1, -_MAINS_ERROR, _MAINS_ERROR))
    gain = number ** -draws.uniform("hum order", 1, *_HUM_ORDER).float()
    lines = _random_bins(draws, "hum", _N_HUM_HARMONICS) * gain[:, None]
    places = (number * mains_hz * n_fft / sample_rate_hz).round().long()[:, None].expand_as(lines)
    return _sound(lines.new_zeros(len(lines), 2, n_fft // 2 + 1).scatter(-1, places, lines), n_samples)


def noise_suppressed(sound: torch.Tensor, draws: Draws, sample_rate_hz: int) -> torch.Tensor:
    """The recording (batch, mics, time) after each row's own suppressor."""
    return processing.noise_suppressed(sound, draws.uniform("suppression", 1, *_SUPPRESSION_DB).float(), sample_rate_hz)


def automatically_gained(sound: torch.Tensor, draws: Draws, sample_rate_hz: int) -> torch.Tensor:
    """The recording (batch, mics, time) after each row's own automatic gain."""
    reaction_s = draws.log_uniform("gain reaction", 1, *_GAIN_REACTION_S)
    range_db = draws.uniform("gain range", 1, *_GAIN_RANGE_DB)
    return processing.automatically_gained(sound, reaction_s, range_db, sample_rate_hz)


def coded(sound: torch.Tensor, draws: Draws, sample_rate_hz: int) -> torch.Tensor:
    """The recording (batch, mics, time) after each row's own codec."""
    white = draws.normal("codec noise", math.prod(sound.shape[1:])).reshape(sound.shape)
    top_hz = draws.uniform("codec top", 2, *_CODEC_TOP_HZ).amax(-1, keepdim=True).float()
    return processing.coded(sound, white, top_hz, draws.uniform("codec snr", 1, *_CODEC_SNR_DB).float(), sample_rate_hz)


def _random_bins(draws: Draws, purpose: str, n_bins: int) -> torch.Tensor:
    """Complex normal numbers for two places, shape (batch, 2, n_bins)."""
    return torch.complex(*draws.normal(purpose, 4 * n_bins).unflatten(-1, (2, 2, n_bins)).unbind(1))


def _sound(spectrum: torch.Tensor, n_samples: int) -> torch.Tensor:
    return torch.fft.irfft(with_real_ends(spectrum))[..., :n_samples]
