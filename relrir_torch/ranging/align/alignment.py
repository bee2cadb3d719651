"""One device's sound in two recordings, put on one clock."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import ifft

from relrir_torch.ranging.align.course import Course, follow_delay
from relrir_torch.ranging.align.drift import MAX_DRIFT, without_direct_sound
from relrir_torch.ranging.align.frames import FRAME_S, Frames, Phases, cut_frames, sounding_phases
from relrir_torch.ranging.align.search import MAX_EXCERPT_SAMPLES, LagCandidate
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.refusals import Conclusive, unrelated

_MIN_PEAK_OVER_CHANCE = 25  # A peak needs this many times the power of chance, which reaches about 10 at one lag.
_CHANCE_S = (0.005, 0.04)  # The power over this time before the peak, and that after it, each estimate chance.
_BEFORE_ANY_ECHO_S = (0.04, 0.08)  # This time before the peak estimates chance even if the peak is an echo.
_MIN_CHANCE_SHARE = 0.25  # Chance is at least this share of the median power, which a live room's echoes raise.
_EDGE_S = 0.02  # The correlation's rises and falls are measured between two spans of this length.
_STEEPER_RATIO = 1.5  # The steepest fall and the steepest rise differ if one is this many times the other, in power.
_ECHO_S = (0.002, 0.1)  # Where rise and fall are alike, the echoes are summed over this time on each side of the peak.
_ECHO_ENERGY_RATIO = 2  # One side of the peak holds the echoes if it has this many times the other's energy.
_MIN_EXCESS_OVER_NOISE = 0.5  # Echoes count only if they add this share to the noise.


@dataclass(frozen=True)
class Alignment:
    """The sound of the near device's loudspeaker, in its own recording and in the far one.

    Attributes:
        span: The samples of the near recording that were analysed.
        is_own: For each of its levels, whether the near device plays. None if no other device does.
        strongest_s: The delay of the strongest sound, at the course's centre and without its steps.
        may_move: Whether other paths are expected, and no reason to refuse the one that was kept.
        echo_side: 1 if the room's echo follows the sound, -1 if it comes before it, and 0 if neither shows.
        shared: The near samples in which both recordings hold the same sound, if those differ from `span`. They may
            lie outside the near recording, which then counts as silent.
    """

    near: BandRecording
    far: BandRecording
    span: range
    is_own: np.ndarray | None
    frames: Frames
    phases: Phases
    course: Course
    strongest_s: float
    may_move: bool
    echo_side: int
    shared: range | None = None

    @property
    def backwards(self) -> bool:
        """Whether the echo comes before the sound, as it does with near and far exchanged."""
        return self.echo_side < 0

    def between(self, near: BandRecording, far: BandRecording) -> "Alignment":
        """The same alignment for other channels of the two devices, which share its drift and its steps."""
        frames = cut_frames(near, far, self.span, self.frames.lag_s, self.is_own)
        return replace(self, near=near, far=far, frames=frames.take(np.isin(frames.hops, self.frames.hops)))


def common_span(near: BandRecording, far: BandRecording, lag_s: float) -> range:
    """The near samples that the far recording covers too, if it lags by `lag_s`."""
    lag = round(lag_s * near.rate_hz)
    return range(len(near))[max(-lag, 0) : max(len(far) - lag, 0)]


def loudest_span(near: BandRecording, far: BandRecording, candidate: LagCandidate) -> range:
    """The loudest excerpt around a candidate's window that both recordings hold."""
    # The far recording may cover only a part of the window, so the excerpt may move by half its length.
    common, margin = common_span(near, far, candidate.lag_s), MAX_EXCERPT_SAMPLES // 2
    within = range(max(common.start, candidate.window.start - margin), min(common.stop, candidate.window.stop + margin))
    return near.loudest(MAX_EXCERPT_SAMPLES, within)


def align_loudest(
    near: BandRecording, far: BandRecording, candidate: LagCandidate, may_move: bool = False
) -> Alignment:
    """`align` the `loudest_span`."""
    return align(near, far, loudest_span(near, far, candidate), candidate.lag_s, may_move=may_move)


def align(
    near: BandRecording,
    far: BandRecording,
    span: range,
    lag_s: float,
    is_own: np.ndarray | None = None,
    may_move: bool = False,
) -> Alignment:
    """Follow the delay through `span` of the near recording, given the lag to within about 40 ms.

    If a device `may_move`, only the echoes are followed, and the result is that of its longest rest.

    Raises:
        NoMatch: The excerpts share no sound, or their clocks drift too fast.
    """
    if len(span) < FRAME_S * near.rate_hz:
        raise unrelated(near.recording, far.recording)
    frames = cut_frames(near, far, span, lag_s, is_own)
    if not (frames.near.any() and frames.far.any()):
        raise unrelated(near.recording, far.recording)
    frames, phases = sounding_phases(frames, near.focus_hz)
    course = follow_delay(without_direct_sound(phases) if may_move else phases)
    total = phases.advanced(course.delay_s)[course.is_kept].sum(0)
    power = np.abs(ifft(total, 2 * len(total))) ** 2
    top = int(power.argmax())
    power = np.roll(power, -top)
    chance = min(*_beside_peak(power, _CHANCE_S), _beside_peak(power, _BEFORE_ANY_ECHO_S)[0])
    if not power[0] > _MIN_PEAK_OVER_CHANCE * max(chance, _MIN_CHANCE_SHARE * np.median(power)):
        raise unrelated(near.recording, far.recording)
    if abs(course.drift) > MAX_DRIFT:
        raise Conclusive(
            f"the clocks of {near.name} and {far.name} drift apart by {1e6 * abs(course.drift):.0f} ppm, where "
            f"{1e6 * MAX_DRIFT:.0f} ppm can be undone: check the files' sample rates, and that no device moved"
        )
    strongest_s = frames.lag_s + float(np.fft.fftfreq(len(power), 1 / FRAME_S)[top])
    return Alignment(near, far, span, is_own, frames, phases, course, strongest_s, may_move, _echo_side(power))


def _beside_peak(power: np.ndarray, times_s: tuple[float, float]) -> tuple[float, float]:
    """The mean of a circular correlation over a span of time before its first point, and over the same after it."""
    first, last = (round(time_s / FRAME_S * len(power)) for time_s in times_s)
    return float(power[-last:-first].mean()), float(power[first:last].mean())


def _echo_side(power: np.ndarray) -> int:
    """`Alignment.echo_side` of a circular correlation, whose peak is its first point.

    A room's response begins abruptly and dies away slowly, whichever arrival is the strongest. In a dry room it does
    both abruptly, but there the peak is the direct sound. Exchanging the files mirrors either sign.
    """
    length = round(_EDGE_S / FRAME_S * len(power))
    running = np.cumsum(np.r_[power, power[:length]], dtype=float)
    sums = running[length:] - running[:-length] + 1e-9 * running[-1]
    rise = sums / np.roll(sums, length)
    fall_over_rise = float(1 / rise.min() / rise.max())
    noise = min(_beside_peak(power, (_ECHO_S[1], FRAME_S / 2)))
    before, after = (each - noise for each in _beside_peak(power, _ECHO_S))
    if fall_over_rise < 1 / _STEEPER_RATIO:
        return 1
    # The phase transform mirrors a lone echo, which softens the rise. So a steep fall alone is not enough.
    if fall_over_rise > _STEEPER_RATIO and before > _STEEPER_RATIO * after:
        return -1
    is_clear = max(before, after) > max(_ECHO_ENERGY_RATIO * min(before, after), _MIN_EXCESS_OVER_NOISE * noise)
    return int(np.sign(after - before)) if is_clear else 0
