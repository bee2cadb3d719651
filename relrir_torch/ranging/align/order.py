"""Whose turn it is, where the levels cannot tell: a sound reaches its own device first.

The delay from the near recording to the far one is the clocks' offset plus the flight while the near device plays,
and less the flight while the far one does. So the sounds lie on two parallel lines, whose slope is the clocks' drift.
"""

import numpy as np
from scipy.fft import ifft

from relrir_torch.metrics import weighted_median, weighted_medians
from relrir_torch.ranging.align.alignment import loudest_span
from relrir_torch.ranging.align.course import MIN_STEP_S
from relrir_torch.ranging.align.drift import SEARCHED_DRIFT, TYPICAL_DRIFT
from relrir_torch.ranging.align.frames import FRAME_S, HOP_S, Frames, cut_frames, mean_power
from relrir_torch.ranging.align.search import LagCandidate
from relrir_torch.ranging.align.turns import Turns
from relrir_torch.ranging.listening import LEVELS_PER_S, BandRecording
from relrir_torch.ranging.refusals import no_turns, unrelated

_CELL_BINS = 40  # Whether there is sound is judged in cells of 125 Hz.
_BACKGROUND_QUANTILE = 0.1  # Noise is what a cell holds in this quietest share of the frames.
_OVER_BACKGROUND = 4  # A cell counts half if it is this many times its noise,
_QUIET_CELL_SHARE = 1e-2  # or 20 dB below the loudest at its frequency, where it may be an echo.
_MIN_PEAK_SIGMA = 6  # The highest of a frame's many delays reaches about 3.5 by chance.
_MIN_PEAK_SHARE = 0.3  # A frame whose peak is lower than this share of a clear frame's holds only echoes.
_CLEAR_QUANTILE = 0.75
_JUMP_WIDTHS = 2  # A delay jumps if it changes by this many widths of its peak. A slow sweep's peak is wide.
_MIN_DEVICE_SHARE = 0.05  # A line with less of the sound holds stray frames of the other, such as one note of a tune.
_N_DRIFTS = 601  # This many drifts are tried, most of them small. Around a typical one they are 2 ppm apart.
_TYPICAL_MISFIT_S = 1e-5  # A typical drift is as likely as sounds that lie this far from their lines.


def turns_by_order(near: BandRecording, far: BandRecording, candidate: LagCandidate) -> Turns:
    """The turns of both devices. If each plays only once at a few centimetres, drift may have exchanged them.

    Raises:
        NoMatch: At this lag the recordings do not share two sounds.
    """
    span = loudest_span(near, far, candidate)
    if len(span) < FRAME_S * near.rate_hz:
        raise unrelated(near.recording, far.recording)
    frames = cut_frames(near, far, span, candidate.lag_s)
    delay_s, width_s, sigma = _strongest_delays(frames)
    clear = np.flatnonzero(sigma > _MIN_PEAK_SIGMA)
    if not len(clear):
        raise unrelated(near.recording, far.recording)
    clear = clear[sigma[clear] > _MIN_PEAK_SHARE * np.quantile(sigma[clear], _CLEAR_QUANTILE)]
    # A sound lasts until a pause, or until its delay jumps.
    least_jump_s = np.maximum(_JUMP_WIDTHS * np.maximum(width_s[clear[1:]], width_s[clear[:-1]]), MIN_STEP_S)
    is_new = (np.diff(clear) > 1) | (np.abs(np.diff(delay_s[clear])) > least_jump_s)
    sounds = np.split(clear, np.flatnonzero(is_new) + 1)
    if len(sounds) < 2:
        raise no_turns(near.recording, far.recording)
    weight = np.array([(sigma[sound] ** 2).sum() for sound in sounds])
    is_late = _on_later_line(
        np.array([weighted_median(frames.time_s[sound], sigma[sound] ** 2) for sound in sounds]),
        np.array([weighted_median(delay_s[sound], sigma[sound] ** 2) for sound in sounds]),
        weight,
    )
    if not _MIN_DEVICE_SHARE < np.average(is_late, weights=weight) < 1 - _MIN_DEVICE_SHARE:
        raise no_turns(near.recording, far.recording)

    def levels(recording: BandRecording, is_chosen: np.ndarray, lag_s: float) -> np.ndarray:
        chosen = np.concatenate([sounds[k] for k in np.flatnonzero(is_chosen)])
        time_s = (np.arange(len(recording.levels_db)) + 0.5) / LEVELS_PER_S - lag_s
        return (np.abs(time_s[:, None] - frames.time_s[chosen]) <= HOP_S / 2).any(-1)

    is_near, is_far = levels(near, is_late, 0), levels(far, ~is_late, frames.lag_s)
    if not (is_near.any() and is_far.any()):
        raise no_turns(near.recording, far.recording)
    return Turns(is_near, is_far, contrast_db=0.0)


def _strongest_delays(frames: Frames) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The delay, width and height in standard deviations of each frame's highest peak. Both devices count alike."""
    cross = frames.far * frames.near.conj()
    power = np.sqrt(mean_power(frames.near, _CELL_BINS) * mean_power(frames.far, _CELL_BINS))
    floor = _OVER_BACKGROUND * np.quantile(power, _BACKGROUND_QUANTILE, 0) + _QUIET_CELL_SHARE * power.max(0)
    weight = power**2 / (power**2 + floor.astype(float) ** 2 + 1e-300)
    cross *= np.repeat(weight.astype(np.float32), _CELL_BINS, -1) / (np.abs(cross) + np.float32(1e-30))
    envelope = np.abs(ifft(cross, 2 * cross.shape[1], norm="forward"))
    delay_s = np.fft.fftfreq(envelope.shape[1], 1 / FRAME_S)[envelope.argmax(-1)]
    width_s = FRAME_S / (_CELL_BINS * weight.sum(-1) + 1)
    return delay_s, width_s, envelope.max(-1) / (np.linalg.norm(cross, axis=-1) + 1)


def _on_later_line(time_s: np.ndarray, delay_s: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Fit two parallel lines to the sounds' delays, and say which sounds lie on the later one. Shapes (sounds,).

    Every drift is tried, with every split of the sounds into earlier and later ones.
    """
    drifts = SEARCHED_DRIFT * np.linspace(-1, 1, _N_DRIFTS) ** 3
    left_s = delay_s - drifts[:, None] * time_s
    order = left_s.argsort(-1)
    left_s, weight = np.take_along_axis(left_s, order, -1), weight[order] / weight.sum()

    def misfit_s(part: slice) -> np.ndarray:
        median_s = weighted_medians(left_s[:, part], weight[:, part])[:, None]
        return (weight[:, part] * np.abs(left_s[:, part] - median_s)).sum(-1)

    splits = range(1, len(time_s))
    cost_s = np.stack([misfit_s(slice(split)) + misfit_s(slice(split, None)) for split in splits], -1)
    cost_s += _TYPICAL_MISFIT_S * np.abs(drifts[:, None]) / TYPICAL_DRIFT
    drift, split = np.unravel_index(cost_s.argmin(), cost_s.shape)
    return np.isin(np.arange(len(time_s)), order[drift, splits[split] :])
