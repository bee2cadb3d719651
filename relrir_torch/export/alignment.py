"""The last step of aligning two waveforms, as a graph whose work does not depend on their values.

`relrir_torch.ranging.align` searches whole recordings and mends their faults, which no graph can. This starts from
waveforms that already roughly agree, and ends with the same excerpt.
"""

import torch
from torch.nn.functional import pad

from relrir_torch.dsp import excerpt, spline_coefficients, spline_values
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.identify.clock import GUARD_TAPS
from relrir_torch.identify.drift import DriftFinder
from relrir_torch.identify.offset import FRAME, frame_phases
from relrir_torch.pair import MicPair
from relrir_torch.ranging.listening import MIN_DURATION_S
from relrir_torch.ranging.path import loudest_part

_MAX_LAG_SAMPLES = FRAME // 4  # Beyond this quarter of a second, the frames' windows overlap too little.
_MIN_PEAK_OVER_RMS = 5  # Among a frame's lags, chance gives a peak of about 3.
_MIN_GAIN_FROM_DRIFT = 1.02  # A drift is undone only if that raises the peak so much. Otherwise it is chance.
_FADE_SAMPLES = 80  # Two abrupt starts or ends would match each other like a click.


def aligned(near: torch.Tensor, far: torch.Tensor, n_samples: int) -> tuple[MicPair, torch.Tensor]:
    """The loudest `n_samples` of waveforms (batch, time) on one clock, with the strongest sound `GUARD_TAPS` late.

    Returns:
        The pair, which is padded to `n_samples`, and whether each row is finite, long enough and holds one sound.
    """
    is_finite = (near.isfinite() & far.isfinite()).all(-1)
    n_valid = torch.ones_like(near, dtype=torch.int64).sum(-1).clamp_max(n_samples)
    near, far = (pad(each.where(is_finite[:, None], 0.0), (0, n_samples)) for each in (near, far))
    pair = loudest_part(MicPair.whole(near, far, SAMPLE_RATE_HZ), n_samples)
    far, correlation = _without_drift(pair.near, pair.far, n_valid)

    peak, place = correlation.max(-1)
    lag = place - FRAME * (place >= FRAME // 2)
    is_shared = (peak > _MIN_PEAK_OVER_RMS * correlation.square().mean(-1).sqrt()) & (lag.abs() < _MAX_LAG_SAMPLES)
    start = (-lag).clamp_min(0)
    signals = excerpt(pair.near, start, n_samples), excerpt(far, start + lag - GUARD_TAPS, n_samples)
    is_usable = is_finite & is_shared & (n_valid >= MIN_DURATION_S * SAMPLE_RATE_HZ)
    return MicPair(*signals, n_valid - lag.abs(), SAMPLE_RATE_HZ).trimmed(), is_usable


def _without_drift(near: torch.Tensor, far: torch.Tensor, n_valid: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """`far` at the near clock's rate, and the envelope of its circular correlation with `near`, (batch, `FRAME`)."""
    ticks = torch.arange(near.shape[-1])
    fade = ((ticks + 1).minimum(n_valid[:, None] - ticks) / _FADE_SAMPLES).clamp(0, 1)
    drift_of, knots = DriftFinder(near * fade), spline_coefficients(far)

    def resampled(drift: torch.Tensor) -> torch.Tensor:
        return spline_values(knots, ticks + drift[:, None] * (ticks - n_valid[:, None] // 2))

    def correlation(signal: torch.Tensor) -> torch.Tensor:
        ((hop, conjugates),) = drift_of.conjugates.items()
        return torch.fft.ifft((frame_phases(signal * fade, n_valid, hop) * conjugates).sum(1), FRAME).abs()

    # Speech is not centred in its frames, which skews the first pass by a few percent of the drift.
    drift = drift_of(far * fade)
    steady = resampled(drift + drift_of(resampled(drift) * fade))
    before, after = correlation(far), correlation(steady)
    drifts = after.amax(-1, keepdim=True) > _MIN_GAIN_FROM_DRIFT * before.amax(-1, keepdim=True)
    return steady.where(drifts, far), after.where(drifts, before)
