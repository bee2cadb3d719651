"""Reading a stretch in which the wearer seems to stand still, as `estimate_distance` would."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.fft import ifft

from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.audio.recording import Recording
from relrir_torch.errors import require
from relrir_torch.ranging.align.alignment import Alignment, align
from relrir_torch.ranging.align.drift import TYPICAL_DRIFT
from relrir_torch.ranging.align.frames import FRAME_S
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.estimate import room_path
from relrir_torch.ranging.excerpt import FULL_EXCERPT_S, steady_span
from relrir_torch.ranging.judge.flight import require_agreement
from relrir_torch.ranging.listening import listen
from relrir_torch.ranging.path import DEFAULT_PREPROCESSING, AcousticPath

# A wearer who circles the loudspeaker keeps the delay too. Only at rest do the echoes agree from moment to moment.
_MAX_DRIFT_ERROR = 20e-6
_LATE_ECHOES_S = (0.01, 0.05)  # In a dry hall the floor's echo agrees on a circle too, but these do not.
_MIN_LATE_CORRELATION = 0.25  # between the two halves of a rest. A circle gives under 0.15.
_SAME_PEAK_M = 0.03  # A pseudorange this close to the rest's is on the same peak, and stays as it is.


class Pseudorange(NamedTuple):
    """The far clock's lag behind the near one, times the speed of sound, with the ends of its 90% interval."""

    time_s: float
    middle_m: float
    low_m: float
    high_m: float


@dataclass(frozen=True)
class RestTiming:
    """When a rest was, on the near clock, and what it showed of the clocks.

    Attributes:
        pseudorange: Of its first arrival. The Bayes filter hears too little at a time to find a faint one.
        drift: The far clock's rate over the near one's, minus one. The echoes give it, so creeping does not.
        drift_error: Its standard error.
    """

    start_s: float
    stop_s: float
    pseudorange: Pseudorange
    drift: float
    drift_error: float

    def mended(self, tracked: Pseudorange, speed_m_s: float) -> Pseudorange:
        """A pseudorange from within the rest, or the rest's own if that one is on another peak or is less sure."""
        time_s, *own_m = self.pseudorange
        own = Pseudorange(tracked.time_s, *np.add(own_m, speed_m_s * self.drift * (tracked.time_s - time_s)).tolist())
        is_surer = tracked.high_m - tracked.low_m < own.high_m - own.low_m
        return tracked if is_surer and abs(tracked.middle_m - own.middle_m) < _SAME_PEAK_M else own


def read_rest(
    near: torch.Tensor, far: torch.Tensor, near_start: int, far_start: int, lag_s: float, speed_m_s: float
) -> tuple[RestTiming, AcousticPath]:
    """The longest rest in two excerpts (time,) of one length, and its response.

    Args:
        near: At `RATE_HZ`.
        far: Likewise.
        near_start: Where the excerpt starts in its stream.
        far_start: Likewise.
        lag_s: Of the far stream behind the near one, to within about 40 ms.
        speed_m_s: Of sound.

    Raises:
        InputError: The excerpts hold no rest, or none that a model can read.
    """
    n_silent = max(round(FULL_EXCERPT_S * RATE_HZ) - len(near), 0)
    start_s, shift_s = (near_start - n_silent) / RATE_HZ, (far_start - near_start) / RATE_HZ
    padded = (torch.nn.functional.pad(each - each.mean(), (n_silent, 0)) for each in (near, far))
    pair = listen(*map(Recording.from_samples, padded, (RATE_HZ, RATE_HZ), ("the near sound", "the far sound")))
    span = range(n_silent, n_silent + len(near) - max(round((lag_s - shift_s) * RATE_HZ), 0))
    alignment = align(pair[0], pair[1], span, lag_s - shift_s, may_move=True)
    course, steady = alignment.course, steady_span(alignment)
    require(_is_still(alignment, steady), "the wearer did not stand still for long enough")
    crossing = require_agreement(Crossing.of(replace(alignment, shared=steady)))
    path = room_path(crossing, DEFAULT_PREPROCESSING)
    path.require_above_noise("the far device")

    middle_s, arrival = (steady.start + steady.stop) / 2 / RATE_HZ, crossing.arrival
    step_s = np.interp(middle_s, course.time_s, course.shift_s)
    middle_m = speed_m_s * (shift_s + arrival.delay_s + step_s + course.drift * (middle_s - course.centre_s))
    ends_m = middle_m - speed_m_s * arrival.early_s, middle_m + speed_m_s * arrival.late_s
    pseudorange = Pseudorange(start_s + middle_s, middle_m, *ends_m)
    times_s = start_s + steady.start / RATE_HZ, start_s + steady.stop / RATE_HZ
    # The course draws its drift towards zero, as suits one rest alone. That bias would not average out over several.
    drift = course.drift / (1 - (course.drift_error / TYPICAL_DRIFT) ** 2)
    return RestTiming(*times_s, pseudorange, drift, course.drift_error), path


def _is_still(alignment: Alignment, steady: range) -> bool:
    course, phases = alignment.course, alignment.phases
    is_inside = (course.time_s >= steady.start / RATE_HZ) & (course.time_s <= steady.stop / RATE_HZ)
    if course.drift_error > _MAX_DRIFT_ERROR or not is_inside.any():
        return False
    correlations = ifft(phases.advanced(course.delay_s)[is_inside])
    first, last = (round(time_s / FRAME_S * correlations.shape[1]) for time_s in _LATE_ECHOES_S)
    late = np.roll(correlations, -np.abs(correlations.sum(0)).argmax(), -1)[:, first:last]
    # Neighbouring frames overlap, so one is left out between the halves. Each lag counts alike, however strong.
    before, after = late[: len(late) // 2].sum(0), late[len(late) // 2 + 1 :].sum(0)
    turns = after * before.conj() / (np.abs(before) ** 2 + np.abs(after) ** 2 + 1e-30)
    return bool(2 * turns.real.mean() > _MIN_LATE_CORRELATION)
