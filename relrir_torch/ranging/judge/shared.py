"""The time of flight under a shared clock, and the checks that the clock really is shared."""

import math
from functools import partial

from relrir_torch.errors import require
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.ranging.align.alignment import Alignment, align_loudest
from relrir_torch.ranging.align.course import Course
from relrir_torch.ranging.align.search import search
from relrir_torch.ranging.crossing import NOTED_MOVED_SHARE, Crossing, require_one_path
from relrir_torch.ranging.excerpt import match_of
from relrir_torch.ranging.judge import latency
from relrir_torch.ranging.judge.crosstalk import leaks_s, without_crosstalk
from relrir_torch.ranging.judge.flight import MAX_DISTANCE_M, MAX_FLIGHT_S, Flight, naming_a_swap, require_agreement
from relrir_torch.ranging.judge.splice import require_whole_sweep
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.path import LEAST_SQUARES, AcousticPath
from relrir_torch.ranging.refusals import Backwards, ambiguous
from relrir_torch.ranging.response import Response

_ECHO_MARGIN_S = 0.02  # The strongest sound may be an echo that comes this long after the longest flight.
_EARLY_MARGIN_S = 0.00025  # The strongest sound may come this long before time zero, since alignment is no finer.

_NEGLIGIBLE_DRIFT = 2e-6  # This equals a speed of 0.7 mm/s, which even a hand that holds a device still can have.
_DRIFT_SIGMAS = 3  # A drift is real if it exceeds this many of its standard errors.
_MAX_SLIP_S = 0.1 / SPEED_OF_SOUND_M_S  # Clocks that slip by over 10 cm of flight do not count as shared.


def shared_flight(near: BandRecording, far: BandRecording, latency_s: float | None, near_offset_m: float) -> Flight:
    """The first arrival's delay, less the far recording's latency. A latency of None is 0, unless that is doubtful."""
    return naming_a_swap(partial(_flight, latency_s=latency_s, near_offset_m=near_offset_m), near, far)


def shared_flight_to(flight: Flight, channel: BandRecording, latency_s: float | None, near_offset_m: float) -> Flight:
    """The flight to another microphone of the far device, whose latency has been checked already."""
    alignment = flight.outward.alignment
    return flight_of(alignment.between(alignment.near, channel), latency_s or 0.0, near_offset_m)


def align_shared(near: BandRecording, far: BandRecording, latency_s: float | None, may_move: bool = False) -> Alignment:
    """Align two recordings, and raise unless the delay between them can be a flight through a room."""
    if latency.is_in_question(near, far, latency_s):
        latency.require_declared_delay(near)
        latency.require_declared_delay(far)
    zero_s = latency_s or 0.0
    expected_s = zero_s - _ECHO_MARGIN_S, zero_s + MAX_FLIGHT_S + _ECHO_MARGIN_S
    alignment = search(near, far, partial(align_loudest, near, far, may_move=may_move), expected_s=expected_s)
    flight_s = alignment.strongest_s + alignment.course.first_shift_s - zero_s
    if flight_s < -_EARLY_MARGIN_S - _slip_s(alignment.course):
        raise _too_early(near, far, flight_s)
    if not alignment.backwards:
        _require_within_a_room(near, far, flight_s, _ECHO_MARGIN_S)
    if abs(alignment.strongest_s) < _EARLY_MARGIN_S:  # Without any delay, one file may be a copy of the other.
        AcousticPath.of(match_of(alignment, (0, math.inf)), LEAST_SQUARES).require_room(near.name, far.name)
    return alignment


def _slip_s(course: Course, time_s: float | None = None) -> float:
    """How far the clocks have drifted apart since the recordings began, by default at the course's centre."""
    is_real = abs(course.drift) > max(_NEGLIGIBLE_DRIFT, _DRIFT_SIGMAS * course.drift_error)
    return abs(course.drift) * (course.centre_s if time_s is None else time_s) if is_real else 0.0


def require_no_slip(near: BandRecording, far: BandRecording, course: Course, time_s: float | None = None) -> None:
    """Raise if the clocks have drifted too far apart to count as shared."""
    require(
        _slip_s(course, time_s) < _MAX_SLIP_S,
        f"{near.name} and {far.name} drift apart by {1e6 * course.drift:.0f} ppm, so they share no clock or a device "
        "moved. Use --clock two-way or unknown",
    )


def _flight(near: BandRecording, far: BandRecording, latency_s: float | None, near_offset_m: float) -> Flight:
    alignment = align_shared(near, far, latency_s)
    require_whole_sweep(alignment)
    require_one_path(alignment)
    require_no_slip(near, far, alignment.course)
    return flight_of(alignment, latency_s, near_offset_m)


def flight_of(alignment: Alignment, latency_s: float | None, near_offset_m: float) -> Flight:
    """The flight in one aligned excerpt. Where its delay steps, the clock was shared before the first step."""
    near, far, course, zero_s = alignment.near, alignment.far, alignment.course, latency_s or 0.0
    response, notes = Response.of(alignment), []
    for leak_s in leaks_s(alignment, response, latency_s, near_offset_m):
        response = without_crosstalk(alignment, response, leak_s)
        notes.append(f"crosstalk carries {near.name} into {far.name} without delay; it was taken out")
    crossing = require_agreement(Crossing.of(alignment, response))
    arrival, slipped_s = crossing.arrival, _slip_s(course)
    flight_s = arrival.delay_s + course.first_shift_s - zero_s
    if flight_s < -arrival.late_s - slipped_s:
        raise _too_early(near, far, flight_s)
    _require_within_a_room(near, far, flight_s)
    if arrival.period_s and not flight_s - arrival.period_s < 0 < flight_s + arrival.period_s - MAX_FLIGHT_S:
        raise ambiguous(near.recording, arrival.period_s)
    if latency.is_in_question(near, far, latency_s):
        latency.require_fitting_shape(crossing, SPEED_OF_SOUND_M_S * flight_s)
    notes += crossing.notes
    early_s, late_s = arrival.early_s + slipped_s, arrival.late_s + slipped_s
    if course.glitches:
        notes.append("the distance is that before the first jump")
        goes_both_ways = len({step.size_s > 0 for step in course.glitches}) > 1
        if goes_both_ways or course.moved_share > NOTED_MOVED_SHARE:
            notes.append("another source may have made the sound before it, so the interval holds both sides")
            early_s += course.first_shift_s - float(course.shift_s.min())
            late_s += float(course.shift_s.max()) - course.first_shift_s
    return Flight(flight_s, early_s, late_s, zero_s, course.drift, crossing, tuple(notes))


def _too_early(near: BandRecording, far: BandRecording, flight_s: float) -> Backwards:
    impossible = ", an impossible delay for a shared clock" if flight_s < -MAX_FLIGHT_S else ""
    return Backwards(
        f"the sound reaches {far.name} {-1000 * flight_s:.2f} ms before {near.name}{impossible}: the latency is "
        "wrong, or another sound is louder. Give --latency-ms, or use another --clock"
    )


def _require_within_a_room(near: BandRecording, far: BandRecording, flight_s: float, margin_s: float = 0.0) -> None:
    require(
        flight_s <= MAX_FLIGHT_S + margin_s,
        f"{far.name} lags {near.name} by {1000 * flight_s:.1f} ms, an impossible delay for a shared clock (over "
        f"{MAX_DISTANCE_M} m of flight). Give a known latency with --latency-ms, or use another --clock",
    )
