"""A time of flight, and what all clock modes require of one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from relrir_torch.errors import InputError
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.judge.sample_rate import naming_a_wrong_rate
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.refusals import Backwards, Swapped, unclear

MAX_DISTANCE_M = 30  # Few rooms are longer, so a longer delay comes from the clocks and not from the flight.
MAX_FLIGHT_S = MAX_DISTANCE_M / SPEED_OF_SOUND_M_S
_MAX_DOUBT_M = 3.0  # If the stretches and bands of a sound disagree by more, it is unknown which peak is the arrival.

# The interval of a timed distance allows for these, besides the timing's own precision.
_SPEED_MARGIN = 0.02  # This share of the distance covers the air's temperature, and a tape that is not straight.
_PLACE_MARGIN_M = 0.1  # Sound may leave and enter the devices this far from where a tape would be held.


@dataclass(frozen=True)
class Flight:
    """A time of flight.

    Attributes:
        seconds: The time that the near loudspeaker's sound takes from the near microphone to the far one.
        early_s: How much shorter the evidence allows it to be.
        late_s: How much longer.
        offset_s: What the far clock reads when the near one reads zero.
        drift: The far clock's rate divided by the near one's, minus one.
        outward: The near device's sound on its way to the far one.
        notes: What was mended, and what could not be checked.
        back: The far device's sound on its way to the near one, if it plays too.
    """

    seconds: float
    early_s: float
    late_s: float
    offset_s: float
    drift: float
    outward: Crossing
    notes: tuple[str, ...]
    back: Crossing | None = None


def allowance_m[Metres: (float, np.ndarray)](distance_m: Metres) -> Metres:
    """How far a tape's distance may be from a timed one, however precise the timing is."""
    return _PLACE_MARGIN_M + _SPEED_MARGIN * distance_m


def require_agreement(crossing: Crossing) -> Crossing:
    """Return the crossing, unless its evidence leaves the first arrival open."""
    doubt_m = SPEED_OF_SOUND_M_S * crossing.arrival.disagreement_s
    if doubt_m > _MAX_DOUBT_M:
        near, far = crossing.alignment.near.recording, crossing.alignment.far.recording
        raise unclear(near, far, f"differs by {doubt_m:.1f} m between parts of the sound")
    return crossing


def naming_a_swap[Result](
    measure: Callable[[BandRecording, BandRecording], Result], near: BandRecording, far: BandRecording
) -> Result:
    """`measure` a pair. If its sound runs backwards, say that the files are swapped only if exchanging them works."""
    try:
        with naming_a_wrong_rate(near, far):
            return measure(near, far)
    except Backwards as failure:
        try:
            measure(far, near)
        except InputError:
            raise failure from None
    raise Swapped(f"{far.name} is the nearer to the loudspeaker: near and far are swapped")
