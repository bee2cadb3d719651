"""The excerpt that models and features read: both signals in one band, resampled onto one clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from relrir_torch.dsp.bands import INAUDIBLE_BAND_HZ
from relrir_torch.errors import require
from relrir_torch.identify.clock import GUARD_TAPS, Clock, on_near_clock
from relrir_torch.mic_array import MicArray
from relrir_torch.pair import MicPair
from relrir_torch.ranging.align.alignment import Alignment
from relrir_torch.ranging.align.course import Course
from relrir_torch.ranging.align.frames import HOP_S
from relrir_torch.ranging.coherence import coherent_band
from relrir_torch.ranging.listening import LEVELS_PER_S, MIN_BANDWIDTH_HZ, MIN_DURATION_S, BandRecording

FULL_EXCERPT_S = 2.048  # This is four times a filter of 8,192 taps.

_INTERPOLATION_MARGIN_SAMPLES = 256  # Reading between far samples needs neighbours on both sides of the excerpt.
_DRIFT_SIGMAS = 3  # A drift within this many standard errors of zero is not worth resampling for.
_BEFORE_TURN_LEVELS = 2  # This many tenths of a second are kept before each turn, for its quiet start.
_AFTER_TURN_LEVELS = 5  # This many tenths of a second are kept after each turn, for its echo.


@dataclass(frozen=True)
class Match:
    """An excerpt of one sound in both recordings.

    Attributes:
        pair: A batch of one at the analysis rate. The far signal's strongest sound is about `GUARD_TAPS` late.
        span: The samples of the near recording that the excerpt covers.
        clock: Which sample of the far recording stands beside each of those in `pair`.
        rate_hz: The rate at which `span` and `clock` count.
        band: The part of the analysis band that both devices heard well, as shares of the Nyquist frequency.
            It is None if the sound lay outside the analysis band, which then holds only noise.
        ultrasonic: Whether the analysis band is the inaudible one.
        arrival_s: How late the first arrival is in `pair`, if it was timed.
        array: The far microphones, if `pair` has several.
    """

    pair: MicPair
    span: range
    clock: Clock
    rate_hz: int
    band: tuple[float, float] | None
    ultrasonic: bool
    arrival_s: float | None = None
    array: MicArray | None = None

    @classmethod
    def joined(cls, channels: Sequence["Match"], array: MicArray) -> "Match":
        """The excerpts of all of an array's channels, from one alignment, with a microphone axis."""
        pair = replace(channels[0].pair, far=torch.stack([each.pair.far for each in channels], 1))
        arrival_s = float(np.median([each.arrival_s or 0.0 for each in channels]))
        return replace(channels[0], pair=pair, arrival_s=arrival_s, array=array)

    @property
    def first_channel(self) -> "Match":
        """The same with one far microphone."""
        return replace(self, pair=replace(self.pair, far=self.pair.far[:, 0]), array=None) if self.array else self

    def require_band(self) -> None:
        """Raise unless the sound is in the analysis band. Timing does not need that, but models do."""
        require(self.band, "too little of the sound lies in the band that models read: play sound below 8 kHz")


def match_of(alignment: Alignment, band_hz: tuple[float, float], delay_s: float | None = None) -> Match:
    """The excerpt of an alignment. Where the delay steps, it is the longest part between two steps.

    Args:
        alignment: Of the two recordings.
        band_hz: The frequencies that both heard well.
        delay_s: The first arrival's `Arrival.delay_s`, if it is known.
    """
    near, course, rate_hz = alignment.near, alignment.course, alignment.near.rate_hz
    if shared := alignment.shared:
        # Silence in both says nothing false before the sound. After it, it would say that the room has no echo.
        span = range(min(shared.start, shared.stop - round(FULL_EXCERPT_S * rate_hz)), shared.stop)
        is_used: torch.Tensor | None = torch.arange(span.start, span.stop) >= shared.start
    else:
        heard = steady_span(alignment)
        if alignment.is_own is not None and not (course.steps or course.moved_share):
            heard = range(heard.start, heard.stop + _AFTER_TURN_LEVELS * rate_hz // LEVELS_PER_S)
        span = range(heard.start, max(heard.stop, heard.start + round(MIN_DURATION_S * rate_hz)))
        is_used = None if alignment.is_own is None else _around_turns(alignment.is_own, span, heard, rate_hz)
    clock, late_s = clock_of(alignment, span)
    pair, timed_band = read_pair(near, alignment.far, span, clock, is_used), _shares_of_analysis_band(near, band_hz)
    return Match(
        pair=pair,
        span=span,
        clock=clock,
        rate_hz=rate_hz,
        band=timed_band and (coherent_band(pair) or timed_band),
        ultrasonic=near.band.ultrasonic,
        arrival_s=None if delay_s is None else delay_s + late_s,
    )


def steady_span(alignment: Alignment) -> range:
    """The near samples of the longest part of the alignment in which the delay does not step or move."""
    course, span, rate_hz = alignment.course, alignment.span, alignment.near.rate_hz
    if not (course.steps or course.moved_share):
        return span
    first_s, last_s = course.time_s[_in_longest_run(course)][[0, -1]]
    return range(max(span.start, round((first_s - HOP_S) * rate_hz)), min(span.stop, round(last_s * rate_hz)))


def clock_of(alignment: Alignment, span: range) -> tuple[Clock, float]:
    """The clock that makes the strongest sound `GUARD_TAPS` late in `span`, and what it adds to a measured delay."""
    near, course, rate_hz = alignment.near, alignment.course, alignment.near.rate_hz
    middle = (span.start + span.stop) / 2
    added_s = course.shift_s[_in_longest_run(course)][0] + course.drift * (middle / rate_hz - course.centre_s)
    lag, drift = round((alignment.strongest_s + added_s) * rate_hz), course.drift
    if abs(drift) <= _DRIFT_SIGMAS * course.drift_error:
        drift = 0.0
    lag -= round(GUARD_TAPS * rate_hz / near.band.analysis_rate_hz)
    return Clock(lag - drift * middle, drift), added_s - lag / rate_hz


def _in_longest_run(course: Course) -> np.ndarray:
    return course.is_kept & (course.run == np.bincount(course.run[course.is_kept]).argmax())


def read_pair(
    near: BandRecording, far: BandRecording, span: range, clock: Clock, is_used: torch.Tensor | None = None
) -> MicPair:
    """`span` of the near recording and the far samples that `clock` puts beside it, zero where not `is_used`."""
    margin, far_start = _INTERPOLATION_MARGIN_SAMPLES, clock.far_position(span.start)
    far_samples = far.read(int(far_start) - margin, int(clock.far_position(span.stop)) + margin)
    aligned = on_near_clock(far_samples, Clock(far_start - int(far_start) + margin, clock.drift), slice(0, len(span)))
    signals = torch.stack([near.read(span.start, span.stop), aligned])
    if is_used is not None:
        signals *= is_used
    return near.band.analysed(MicPair.whole(signals[:1], signals[1:], near.rate_hz))


def _around_turns(is_own: np.ndarray, span: range, heard: range, rate_hz: int) -> torch.Tensor:
    """For each sample of `span`, whether it belongs to a turn in `heard`. The other device plays in between."""
    is_near_turn = np.convolve(is_own, np.ones(_BEFORE_TURN_LEVELS + 1 + _AFTER_TURN_LEVELS))[_BEFORE_TURN_LEVELS:] > 0
    samples = np.arange(span.start, span.stop)
    levels = (samples // (rate_hz // LEVELS_PER_S)).clip(0, len(is_near_turn) - 1)
    return torch.from_numpy(is_near_turn[levels] & (samples < heard.stop))


def _shares_of_analysis_band(near: BandRecording, band_hz: tuple[float, float]) -> tuple[float, float] | None:
    width_hz = near.band.analysis_rate_hz / 2
    lowest_hz = INAUDIBLE_BAND_HZ[0] if near.band.ultrasonic else 0
    low_hz, high_hz = np.clip(np.subtract(band_hz, lowest_hz), 0, width_hz).tolist()
    return (low_hz / width_hz, high_hz / width_hz) if high_hz - low_hz >= MIN_BANDWIDTH_HZ else None
