"""The reverberation time of a measured response, where its decay supports one."""

import torch

from relrir_torch.features.decay import decay_time_s

# A response shows its noise in two places: at its ending, and in its opening, before the sound arrives.
_ENDING_PARTS = 4  # The ending is the last of this many equal parts.
_ARRIVAL_MARGIN_TAPS = 64  # The opening stops this long before the arrival, whose pulse rings on both sides.
_MIN_OPENING_TAPS = 100  # The fit ignores an opening of no more taps than this, which is too short to judge from.
_OPENING_ALLOWANCE = 1.2  # The fit believes the ending unless that has over this many times the opening's power.

# What is fitted.
_DIRECT_SOUND_S = 0.005  # This much after the arrival is left out, since the direct sound is not reverberation.
_FIT_DB = (-2.0, -17.0)  # Only the top of the decay is fitted, because the noise soon makes the rest unreliable.
_MIN_REMAINING_SHARE = 1e-10  # Without its noise the curve can fall below zero, so it is floored at -100 dB.

# When a fit is believed.
_EARLY_S = (0.005, 0.035)  # The reverberation's starting level is its mean over this time after the first arrival.
_MIN_RANGE_DB = 15  # The fit covers 15 dB of the decay, so that much must lie above the noise.
_MIN_T60_S = 0.05  # A faster decay is the loudspeaker's ringing. The driest booths have about 0.1 s.
_MAX_T60_OVER_LENGTH = 3  # A slower one falls by under 20 dB within the response, so its end is not noise.
_MAX_DISAGREEMENT = 2  # The fit must agree within this factor with the fall from one block of the decay to the next.
_BLOCK_SHARE = 1 / 8  # The two compared blocks each last this share of the T60, over which the decay falls 7.5 dB.
_MIN_LATE_OVER_NOISE = 3  # The later of the compared blocks must have this many times the noise's power.


def noise_power(taps: torch.Tensor, arrival_tap: torch.Tensor) -> torch.Tensor:
    """The noise per tap of responses (batch, n_taps), from the end or, if that still rings, from before the sound."""
    power, n_before = taps.double().square(), arrival_tap.long() - _ARRIVAL_MARGIN_TAPS
    ending = power[:, -taps.shape[-1] // _ENDING_PARTS :].mean(-1)
    opening = (power * (torch.arange(taps.shape[-1], device=taps.device) < n_before[:, None])).sum(-1) / n_before
    return ending.minimum(opening).where(n_before > _ARRIVAL_MARGIN_TAPS, ending)


def decay_time_above_noise_s(taps: torch.Tensor, arrival_tap: torch.Tensor, sample_rate_hz: int) -> torch.Tensor:
    """The room's decay time from noisy responses (batch, n_taps), shape (batch,).

    Eq. (4) as the paper fits it mostly measures the estimate's noise, which fills every tap. This subtracts
    the noise's power before integrating, and fits only the first 15 dB of the reverberation.
    """
    power, index = taps.double().square(), torch.arange(taps.shape[-1], device=taps.device)
    before = index < arrival_tap[:, None] - _ARRIVAL_MARGIN_TAPS
    ending = power[:, -taps.shape[-1] // _ENDING_PARTS :].mean(-1)
    # The last taps still ring in a very live room. Those before the arrival never do, but are fewer.
    opening = torch.where(before.sum(-1) > _MIN_OPENING_TAPS, (power * before).sum(-1) / before.sum(-1), ending)
    after = index > arrival_tap[:, None] + _DIRECT_SOUND_S * sample_rate_hz
    noise = ending.minimum(_OPENING_ALLOWANCE * opening)
    remaining = ((power - noise[:, None]) * after).flip(-1).cumsum(-1).flip(-1)
    share = (remaining / remaining[:, :1].clamp_min(1e-300)).cummin(-1).values
    return decay_time_s(10 * share.clamp_min(_MIN_REMAINING_SHARE).log10(), sample_rate_hz, _FIT_DB)


def supported_t60_s(
    taps: torch.Tensor, arrival_tap: torch.Tensor, sample_rate_hz: int, removed_noise_power: float = 0.0
) -> float | None:
    """T60 of a response (1, n_taps), or None if the decay is too noisy, too short or not a steady fall.

    The decay must also stand above `removed_noise_power`, the noise in each tap that the estimator has kept out.
    """
    t60_s = float(decay_time_above_noise_s(taps, arrival_tap, sample_rate_hz))
    power = taps[0, int(arrival_tap) :].double().square()
    if not _MIN_T60_S <= t60_s <= _MAX_T60_OVER_LENGTH * len(power) / sample_rate_hz:
        return None
    noise = float(noise_power(taps, arrival_tap))
    start, stop = (round(time_s * sample_rate_hz) for time_s in _EARLY_S)
    if not power[start:stop].mean() > 10 ** (_MIN_RANGE_DB / 10) * (noise + removed_noise_power):
        return None
    block = round(_BLOCK_SHARE * t60_s * sample_rate_hz)
    first, second = (power[start + k * block :][:block].mean() - noise for k in (0, 1))
    if not second > _MIN_LATE_OVER_NOISE * (noise + removed_noise_power):
        return None
    fall_over_fitted = 10 * (first / second).log10() / (60 * _BLOCK_SHARE)
    return t60_s if 1 / _MAX_DISAGREEMENT <= fall_over_fitted <= _MAX_DISAGREEMENT else None
