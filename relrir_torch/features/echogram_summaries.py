"""A few steady numbers from an echogram: how fast the room decays, and how the early sound is spread over time.

All are read from the echogram that is not equalised.
"""

import bisect

import torch

from relrir_torch.dsp import fit_decay_line
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.features.echogram import N_BANDS, SPAN_EDGES_TAPS

DECAY_BANDS = slice(1, 6)  # 250 Hz to 4 kHz. Speech and small loudspeakers leave the others to the noise.
_NOISE_SPANS = 2  # The first spans end 8 ms before the arrival, and hold only noise.
_DECAY_FROM_S = 0.015  # By then the reverberation has built up.
_MIN_OVER_NOISE = 4  # A span counts while its power is this many times the noise's.
_DECAY_RANGE_DB = 30  # A span counts while it is within this much of the reverberation's start.
_DECAY_TIME_LIMITS_S = (0.05, 10.0)

_EARLY_EDGES_S = (0.002, 0.006, 0.02, 0.06, 0.16)  # Later spans would hold the noise of an estimate from speech.
DIRECT_BANDS = slice(2, 5)  # 500 Hz to 2 kHz. Below, the pulse is too long; above, loudspeakers beam.
_DIRECT_END_S = 0.0015
_LATE_S = (0.02, 0.16)


def _span_at(time_s: float) -> int:
    return bisect.bisect_left(SPAN_EDGES_TAPS, time_s * SAMPLE_RATE_HZ)


def decay_times_s(echogram_db: torch.Tensor) -> torch.Tensor:
    """The T60 in five bands of echograms (batch, 2, 8, spans), from a line through each decay above its noise.

    It is about the same all over a room. The result has shape (batch, 5).
    """
    edges_s = echogram_db.new_tensor(SPAN_EDGES_TAPS) / SAMPLE_RATE_HZ
    power, first = 10 ** (echogram_db[:, 0, DECAY_BANDS] / 10) / edges_s.diff(), _span_at(_DECAY_FROM_S)
    noise = power[..., :_NOISE_SPANS].mean(-1, keepdim=True).minimum(power[..., -_NOISE_SPANS:].mean(-1, keepdim=True))
    power, width_s, time_s = power[..., first:], edges_s.diff()[first:], (edges_s[1:] + edges_s[:-1])[first:] / 2
    # A dip between two reflections must not end the fit, so the spans are judged by the loudest one still to come.
    ceiling = power.flip(-1).cummax(-1).values.flip(-1)
    end = (_MIN_OVER_NOISE * noise).maximum(ceiling[..., :1] * 10 ** (-_DECAY_RANGE_DB / 10))
    # A response that is still ringing at its end shows no noise. At least its first 10 dB are always fitted.
    weight = width_s * (ceiling >= end.minimum(ceiling[..., :1] / 10))
    # The end may be reverberation and not noise, so at most half of a span's power is taken away.
    level_db = 10 * (power - noise).maximum(power / 2).log10()
    fall, spread = fit_decay_line(time_s, level_db, weight)
    shortest_s, longest_s = _DECAY_TIME_LIMITS_S
    return 60 / (fall / (spread + 1e-30)).clamp(60 / longest_s, 60 / shortest_s)


def early_ratios_db(echogram_db: torch.Tensor) -> torch.Tensor:
    """The energy up to four times after the arrival, each over the energy that follows it. Shape (batch, bands, 4)."""
    so_far = (10 ** (echogram_db[:, 0, :N_BANDS, _NOISE_SPANS:] / 10)).cumsum(-1)
    so_far = so_far[..., [_span_at(time_s) - _NOISE_SPANS - 1 for time_s in _EARLY_EDGES_S]]
    return 10 * (so_far[..., :-1] / (so_far[..., -1:] - so_far[..., :-1] + 1e-6)).log10()


def direct_over_late_db(echogram_db: torch.Tensor, late_s: tuple[float, float] = _LATE_S) -> torch.Tensor:
    """The direct sound's energy over the late reverberation's, which is alike all over a room. Shape (batch, 3)."""
    energy = 10 ** (echogram_db[:, 0, DIRECT_BANDS] / 10)
    direct, late = energy[..., _NOISE_SPANS : _span_at(_DIRECT_END_S)], energy[..., slice(*map(_span_at, late_s))]
    return 10 * (direct.sum(-1) / late.sum(-1)).log10()
