"""How much energy a response should have at each time and frequency, fitted to a noisy look at it.

The variance of each coefficient of its MDCT is gain(bin) · course(frame) · exp(-decay(bin) · time since the peak).
The course is common to all bins. It holds the silence before the sound, the direct sound, and any bend in the decay.
The three factors take turns at a step of Fisher scoring, which climbs the coefficients' Gaussian likelihood.
"""

from typing import NamedTuple

import torch
from torch.nn.functional import pad

_N_ROUNDS = 3
_TINY = 1e-18

# A factor is shared with the neighbours within these shares of its frequency, or of its time since the peak.
_GAIN_REACH, _DECAY_REACH, _COURSE_REACH = 0.1, 0.3, 0.3

_ONSET_FRAMES = 2  # The sound may begin this long before its peak.
_BEFORE_ALLOWANCE = 4.0  # The few frames before that may show this many times less than their noise, by chance.
_CHANCE_FLOOR = 1.2  # A floor up to this high is put down to chance.

_SIGMAS = 3.0  # A frame before the peak counts only by what it exceeds this many standard errors of pure noise.
_LEAST_EVIDENCE = 4.0  # A bin needs this log likelihood ratio over pure noise, and counts fully at twice as much.
_MOST_GAIN_FALL = 5.0  # in one step. While the course is still too slow, a step would overshoot below zero.

# Decays are of the energy, in nepers over the filter's length. A fall of 60 dB is 13.8.
_FIRST_DECAY, _DECAY_LIMITS = 8.0, (0.5, 150.0)
_MOST_DECAY_STEP = 1.6  # as a factor
_COMMON_DECAY_WEIGHT = 0.2  # A bin that shows little of its own decay takes that of all bins.
_FIRST_EARLY_COURSE = 0.03
_MOST_COURSE_STEP = 30.0
_BUILD_UP_FRAMES = 12  # From this long after the peak, about 0.1 s, the variance can only fall.


class Prior(NamedTuple):
    """What `fit_prior` found.

    Attributes:
        variance: Shape (batch, frames, bins). It is zero in a bin that shows nothing but noise.
        precision: That of the look, lowered where it has proved noisier than it was said to be.
    """

    variance: torch.Tensor
    precision: torch.Tensor


def fit_prior(seen: torch.Tensor, precision: torch.Tensor) -> Prior:
    """The variances that best explain a response's coefficients.

    Args:
        seen: The coefficients with their noise, shape (batch, frames, bins).
        precision: The inverse of that noise's variance, shape (batch, 1, bins).
    """
    power = seen.square() * precision
    # The logarithm lets many bins outvote a few loud ones. The last frames collect what belongs beyond the filter.
    peak = power[:, : max(power.shape[1] - 2, 1)].log1p().square().sum(-1, keepdim=True).argmax(1, keepdim=True)
    since_peak = torch.arange(seen.shape[1], device=seen.device)[:, None] - peak
    floor = _floor(power, since_peak)
    excess, precision = power / floor - 1, precision / floor  # The expected excess is each coefficient's SNR.
    time = since_peak.clamp_min(0).to(seen.dtype) / seen.shape[1]

    course, decay = _FIRST_EARLY_COURSE + (since_peak >= 0).to(seen.dtype), torch.full_like(precision, _FIRST_DECAY)
    falling = (-decay * time).exp()
    totals = (_near_bins(each.sum(1, keepdim=True), _GAIN_REACH) for each in (excess, course * falling * precision))
    gain = torch.div(*totals).clamp_min(0)
    for _ in range(_N_ROUNDS):
        gain = _next_gain(gain, course * falling * precision, excess)
        decay, regain = _next_decay(decay, gain * precision * course * falling, excess, time)
        gain, falling = gain * regain, (-decay * time).exp()
        course = course * _course_step(gain * precision * course * falling, excess, since_peak)
    variance, is_late = gain * course * falling, since_peak >= _BUILD_UP_FRAMES
    variance = variance * _belief(variance * precision, excess)
    # A sound that repeats leaves a copy of the response one period later, which no room would give.
    return Prior(variance.where(is_late, torch.inf).cummin(1).values.minimum(variance), precision)


def _floor(power: torch.Tensor, since_peak: torch.Tensor) -> torch.Tensor:
    """How many times its stated noise each bin holds both before the sound and at the end. Shape (batch, 1, bins).

    A hum that both microphones hear fits any delay, so it leaves no residual. Nor does all of a gain that varies.
    """
    is_before = (since_peak < -_ONSET_FRAMES).to(power.dtype)
    before = (power * is_before).sum(1, keepdim=True) / is_before.sum(1, keepdim=True).clamp_min(1)
    ending = power[:, -power.shape[1] // 4 :].mean(1, keepdim=True)
    before, ending, n_bins = _near_bins(torch.stack([before, ending, torch.ones_like(ending)]), _GAIN_REACH)
    return (ending.minimum(_BEFORE_ALLOWANCE * before) / (_CHANCE_FLOOR * n_bins)).clamp_min(1)


def _next_gain(gain: torch.Tensor, unit_snr: torch.Tensor, excess: torch.Tensor) -> torch.Tensor:
    """Shape (batch, 1, bins). `unit_snr` is each coefficient's SNR at a gain of one."""
    snr = gain * unit_snr
    n_known = (snr / (1 + snr)).square().sum(1, keepdim=True)
    log_sum = (n_known * (gain + _TINY).log()).sum(-1, keepdim=True)
    typical = (log_sum / (n_known.sum(-1, keepdim=True) + _TINY)).exp()
    # In these units a bin that is well known has the same say among its neighbours, whatever its gain.
    unit = gain + typical
    slope = unit * unit_snr / (1 + snr)
    weight = unit / typical * slope / (1 + snr)
    by_bin = [each.sum(1, keepdim=True) for each in (slope.square(), weight * excess, weight.square())]
    information, score, null_variance = _near_bins(torch.stack(by_bin), _GAIN_REACH)
    standard_error = (2 * null_variance + _TINY).sqrt()
    # A gain fades out once its standard error exceeds a typical gain, so chance cannot make a loud band of noise.
    return (typical * score).maximum(information * gain / _MOST_GAIN_FALL) / (information + standard_error)


def _belief(snr: torch.Tensor, excess: torch.Tensor) -> torch.Tensor:
    """Whether each bin holds a response at all, from 0 to 1, by the likelihood ratio. Shape (batch, 1, bins)."""
    evidence = ((1 + excess) * snr / (1 + snr) - snr.log1p()).sum(1, keepdim=True) / 2
    return (_near_bins(evidence, _GAIN_REACH) / _LEAST_EVIDENCE - 1).clamp(0, 1)


def _next_decay(
    decay: torch.Tensor, snr: torch.Tensor, excess: torch.Tensor, time: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """The decays, and the factors on the gains that keep the level where it is best known. Shapes (batch, 1, bins)."""
    weight = snr / (1 + snr).square()
    information = weight * snr
    pivot = (information * time).sum(1, keepdim=True) / (information.sum(1, keepdim=True) + 1e-6)
    curvature = (information * (time - pivot).square()).sum(1, keepdim=True)
    evidence = decay * curvature - (weight * (excess - snr) * (time - pivot)).sum(1, keepdim=True)
    common = (evidence.sum(-1, keepdim=True) + 1e-3 * _FIRST_DECAY) / (curvature.sum(-1, keepdim=True) + 1e-3)
    evidence, curvature = _near_bins(torch.stack([evidence, curvature]), _DECAY_REACH)
    fitted = (evidence + _COMMON_DECAY_WEIGHT * common) / (curvature + _COMMON_DECAY_WEIGHT)
    fitted = fitted.clamp(decay / _MOST_DECAY_STEP, decay * _MOST_DECAY_STEP).clamp(*_DECAY_LIMITS)
    return fitted, ((fitted - decay) * pivot).exp()


def _course_step(snr: torch.Tensor, excess: torch.Tensor, since_peak: torch.Tensor) -> torch.Tensor:
    """The factor on each frame's course, shape (batch, frames, 1). A late frame that shows nothing keeps its own."""
    weight, since_peak = snr / (1 + snr).square(), since_peak[..., 0]
    reach = (_COURSE_REACH * since_peak.clamp_min(0)).long()
    information, score = _sums_within(torch.stack([(weight * each).sum(-1) for each in (snr, excess)]), reach)
    early = (score - _SIGMAS * (2 * weight.square().sum(-1) + _TINY).sqrt()) / (information + _TINY)
    step = torch.where(since_peak < 0, early, (score + 1) / (information + 1))
    return step.clamp(1 / _MOST_COURSE_STEP, _MOST_COURSE_STEP)[..., None]


def _near_bins(values: torch.Tensor, share: float) -> torch.Tensor:
    """The sum of (..., bins) over each bin's neighbours within that share of its frequency."""
    return _sums_within(values, (share * torch.arange(values.shape[-1], device=values.device)).long())


def _sums_within(values: torch.Tensor, reach: torch.Tensor) -> torch.Tensor:
    """Along the last axis, the sum of the values that are at most `reach` places from each."""
    index, so_far = torch.arange(values.shape[-1], device=values.device), pad(values.double().cumsum(-1), (1, 0))
    start, stop = (index - reach).clamp_min(0), (index + reach + 1).clamp_max(len(index))
    ends = (so_far.gather(-1, each.expand_as(values)) for each in (stop, start))
    return torch.sub(*ends).to(values.dtype)
