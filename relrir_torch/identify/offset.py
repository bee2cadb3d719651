"""How well two recordings match at each lag, whatever their clocks' drift."""

import numpy as np
import torch
from torch.fft import irfft, rfft
from torch.nn.functional import pad

from relrir_torch.dsp import keep_phases
from relrir_torch.tracing import cache_tensors

FRAME = 16384  # A drift of 150 ppm smears a Hann frame of this many samples by only about one sample.
_HOP = FRAME // 4  # One pair of frames scores this many lags, over which the two windows still overlap well.
_SMOOTHING_LAGS = 128  # Scores are averaged over this many lags, which gathers the early reflections of one arrival.
_ROUNDING_SHARE = 1e-5  # Bins this far below the largest hold only rounding error, and would resemble each other.
_CHANCE_STRIDE_LAGS = 8  # The level of chance is a median, for which one lag in this many is enough.
_MEDIAN_OF_SQUARED_NORMAL = 0.455  # Dividing the median of squared Gaussian noise by this gives its variance.
_SILENT_POWER = 1e-12  # A pair of frames whose correlation has less power than this is left out as silent.
_MIN_FRAME_PAIRS = 4  # Fewer pairs are scored as if there were this many, so that a brief overlap cannot win by luck.


def frame_phases(signal: torch.Tensor, n_valid: torch.Tensor, hop: int) -> torch.Tensor:
    """Unit-magnitude spectra of Hann frames centred on 0, hop, 2·hop... of `signal` (batch, time).

    Returns:
        Shape (batch, frames, bins). Frames centred past a row's `n_valid` are zero.
    """
    frames = pad(signal, (FRAME // 2, FRAME // 2)).unfold(-1, FRAME, hop)
    centred = hop * torch.arange(frames.shape[1], device=signal.device) <= n_valid[:, None]
    windowed = (frames.detach() * _window(signal.device)).mul_(centred[..., None].to(signal.dtype))
    return keep_phases(rfft(windowed), _ROUNDING_SHARE)


@cache_tensors
def _window(device: torch.device) -> torch.Tensor:
    return torch.hann_window(FRAME).to(device)


def _lower_median(values: torch.Tensor) -> torch.Tensor:
    """The median along the last axis, which is kept. On the CPU, NumPy's selection is vectorised and torch's is not."""
    middle = (values.shape[-1] - 1) // 2
    if values.device.type != "cpu":
        return values.sort(-1).values[..., middle, None]
    return torch.from_numpy(np.partition(values.detach().numpy(), middle)[..., middle, None])


def offset_scores(near: torch.Tensor, far: torch.Tensor, n_valid: torch.Tensor, max_lag: int) -> torch.Tensor:
    """How much better than chance `far` matches `near` at each lag, in either polarity.

    Frames are correlated one by one and their energies added, so that drift does no harm.

    Args:
        near: Shape (batch, time), zero in any padding.
        far: Likewise.
        n_valid: The unpadded samples of each row, shape (batch,).
        max_lag: Lags run from minus this many samples to plus this many.

    Returns:
        Standard deviations, shape (batch, 2·max_lag + 1).
    """
    near_frames = frame_phases(near, n_valid, 2 * _HOP).conj_physical_()
    far_frames = frame_phases(far, n_valid, _HOP)
    max_shift = round(max_lag / _HOP)
    scores = near.new_zeros(len(near), 2 * max_shift + 1, _HOP)
    for place, shift in enumerate(range(-max_shift, max_shift + 1)):
        # Near frame k meets far frame 2k + shift, which gives the lags within half a hop of shift·hop.
        skipped = max(-(shift // 2), 0)
        later = far_frames[:, 2 * skipped + shift :: 2][:, : max(near_frames.shape[1] - skipped, 0)]
        if not later.shape[1]:
            continue
        correlation = irfft(later * near_frames[:, skipped : skipped + later.shape[1]])
        # Chance is judged from the same pair of frames, which makes it right for speech too.
        stride = _CHANCE_STRIDE_LAGS
        sample = torch.cat([correlation[..., -_HOP::stride], correlation[..., :_HOP:stride]], -1)
        chance = _lower_median(sample.square_()) / _MEDIAN_OF_SQUARED_NORMAL
        sounds = chance > _SILENT_POWER
        power = torch.cat([correlation[..., -_HOP // 2 :], correlation[..., : _HOP // 2]], -1).square_()
        n_pairs = sounds.sum(1)
        excess = power.mul_(sounds / chance.clamp_min(_SILENT_POWER)).sum(1) - n_pairs
        scores[:, place] = excess / (2 * n_pairs.clamp_min(_MIN_FRAME_PAIRS) / _SMOOTHING_LAGS).sqrt()
    half = _SMOOTHING_LAGS // 2
    running = pad(scores.flatten(1), (half + 1, half)).cumsum(-1, dtype=torch.float64)
    smooth = (running[:, 2 * half + 1 :] - running[:, : -2 * half - 1]) / (2 * half + 1)
    first = max_shift * _HOP + _HOP // 2 - max_lag
    # A last lag exactly between two shifts lies one past the scores.
    return pad(smooth, (0, 1), value=-torch.inf)[:, first : first + 2 * max_lag + 1]
