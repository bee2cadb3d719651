"""What one block of sound says about the delay and its rate of change.

At 1 m/s the delay moves by 47 samples a second, which washes out any long correlation. So short frames are
correlated, and their correlations are summed along every straight course that the delay could take. The frames are
weighted by frequency, as in Knapp and Carter, "The generalized correlation method for estimation of time delay", 1976.
"""

import math

import numpy as np
import torch
from torch.fft import irfft, rfft
from torch.nn.functional import avg_pool1d, interpolate, pad

from relrir_torch.applications.tracking.grid import CELLS_PER_LAG, LAGS_PER_STEP, STEP_SAMPLES
from relrir_torch.dsp import fft_size

_FRAME_SAMPLES = 512  # In these 32 ms, the delay of a wearer at 1 m/s moves by only 1.5 samples.
_HOP_SAMPLES = _FRAME_SAMPLES // 2
BLOCK_SAMPLES = STEP_SAMPLES + _FRAME_SAMPLES - _HOP_SAMPLES  # The last frame extends past the step.
_FFT_PADDING_SAMPLES = 64  # These zeros keep a correlation from wrapping around when it is shifted.

_POWER_SMOOTHING_BINS = 5  # A frame's power is averaged over this many bins, so that no chance dip gets a huge weight.
_POWER_FLOOR_RATIO = 1e-7  # Bins more than 70 dB below the strongest are empty, and are not amplified further.

# The level of chance at a delay is taken from the median correlation around it.
_CHANCE_RADIUS_CELLS = 64  # This is much wider than a peak, so that the peak does not raise its own level of chance.
# The median changes slowly, so these three strides save time by computing it from a sample.
_CHANCE_SPEED_STRIDE = 3
_CHANCE_CELL_STRIDE = 2
_CHANCE_HOP_CELLS = 16
_MEDIAN_OVER_SIGMA = 0.6745  # This is the median magnitude of a standard normal variable.


class Correlator:
    """Scores every state of the grid for a block. Cell k is a lag of k / `CELLS_PER_LAG` - `NEGATIVE_LAGS` samples."""

    def __init__(self, n_lags: int) -> None:
        self.n_lags = n_lags
        self.n_cells = CELLS_PER_LAG * n_lags
        self._n_fft = fft_size(_FRAME_SAMPLES + n_lags + _FFT_PADDING_SAMPLES)
        self._window = torch.hann_window(_FRAME_SAMPLES)

        # For each speed and frame, a phase ramp undoes the delay's change since the middle of the block.
        steps_from_middle = (torch.arange(STEP_SAMPLES // _HOP_SAMPLES) + 0.5) * _HOP_SAMPLES / STEP_SAMPLES - 0.5
        frequency = torch.fft.rfftfreq(self._n_fft)
        ramps = (-2j * math.pi * LAGS_PER_STEP[:, None, None] * steps_from_middle[:, None] * frequency).exp()
        # The taper holds a peak's sidelobes down, so that they do not pass for earlier arrivals.
        taper = (math.pi * frequency).cos().clamp_min(0).sqrt()
        self._steering = ramps * taper  # Its shape is (speeds, frames, bins).

    def __call__(self, near: torch.Tensor, far: torch.Tensor) -> torch.Tensor:
        """The scores: signed correlations in standard deviations of chance, shape (speeds, cells).

        Args:
            near: From `n_lags - NEGATIVE_LAGS` samples before the block to `NEGATIVE_LAGS` samples after it.
            far: The block, shape (BLOCK_SAMPLES,).
        """
        near_frames = near.unfold(0, _FRAME_SAMPLES + self.n_lags, _HOP_SAMPLES)
        far_frames = _weighted(far.unfold(0, _FRAME_SAMPLES, _HOP_SAMPLES) * self._window)
        cross = rfft(near_frames, self._n_fft) * rfft(far_frames, self._n_fft).conj()
        # The longer inverse transform interpolates between lags. It gives the longest delay first.
        by_speed = irfft((self._steering * cross).sum(1), CELLS_PER_LAG * self._n_fft)
        correlation = by_speed[:, 1 : self.n_cells + 1].flip(-1)
        return correlation / _chance_level(correlation)


def _weighted(frames: torch.Tensor) -> torch.Tensor:
    """Frames (frames, samples) with each frequency divided by its own power.

    Reverberation is the noise here, and it grows with that power. The weighting therefore favours onsets, where the
    direct sound has arrived and its echoes have not.
    """
    spectra = rfft(frames)
    power = avg_pool1d(
        spectra.abs().square(),
        _POWER_SMOOTHING_BINS,
        stride=1,
        padding=_POWER_SMOOTHING_BINS // 2,
        count_include_pad=False,
    )
    return irfft(spectra / (power + _POWER_FLOOR_RATIO * power.max() + 1e-30))


def _chance_level(correlation: torch.Tensor) -> torch.Tensor:
    """The standard deviation that chance alone gives the correlation at each delay, shape (1, cells).

    It is estimated locally, because around an onset chance is much higher at some delays than at others. It is never
    taken to be lower than at the typical delay.
    """
    radius = _CHANCE_RADIUS_CELLS
    magnitude = pad(correlation[::_CHANCE_SPEED_STRIDE].abs(), (radius, radius), "reflect")
    neighbourhoods = magnitude.unfold(-1, 2 * radius, _CHANCE_HOP_CELLS)[..., ::_CHANCE_CELL_STRIDE]
    samples = neighbourhoods.transpose(0, 1).flatten(1).numpy()
    middle = (samples.shape[-1] - 1) // 2
    medians = torch.from_numpy(np.partition(samples, middle)[:, middle])  # several times as fast as torch's median
    medians = interpolate(medians[None, None], correlation.shape[-1], mode="linear", align_corners=True)[0]
    return (medians.maximum(medians.median()) / _MEDIAN_OVER_SIGMA).clamp_min(1e-30)
