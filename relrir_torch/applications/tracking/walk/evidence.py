"""What a walk has shown so far, in bounded memory."""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from relrir_torch.applications.tracking.walk.rest_reading import RestTiming
from relrir_torch.ranging.align.drift import TYPICAL_DRIFT
from relrir_torch.ranging.path import AcousticPath
from relrir_torch.rows import Rows

_MAX_PASSINGS = 400  # blocks, which is a minute of movement
_MAX_RESTS = 24
_LEAST_NEWS = 6  # The evidence is weighed again after this many passings, which is a second of movement,
_NEWS_SHARE = 0.15  # and once they have grown by this share.
_DRIFT_ERROR_FACTOR = 2  # Rests of one walk miss the drift alike, so their mean is this much less sure than it seems.
_LEAST_DRIFT_ERROR = 0.5e-6  # A clock's rate wanders by this much with its temperature.


@dataclass(frozen=True, eq=False)
class Waypoint:
    """A pseudorange at some time on the near clock, and the echoes' support there; see `echoes`."""

    time_s: float
    pseudorange_m: float
    support: np.ndarray


@dataclass(frozen=True, eq=False)
class Rest(Waypoint):
    """A place at which the wearer stood, with the response that models read."""

    timing: RestTiming
    path: AcousticPath

    @cached_property
    def rows(self) -> Rows:
        """One row, with what the general model's second network reads."""
        return self.path.rows(columns=("echogram_db", "known_db"))


@dataclass
class Evidence:
    """The places that the wearer passed, and those at which they rested. Each is in order of time."""

    speed_m_s: float
    passings: deque[Waypoint] = field(default_factory=lambda: deque(maxlen=_MAX_PASSINGS))
    rests: list[Rest] = field(default_factory=list)
    has_new_rest: bool = False
    n_new_passings: int = 0

    @property
    def has_news(self) -> bool:
        """Whether enough has come since `mark_as_weighed` to weigh it all again."""
        n_old = len(self.passings) - self.n_new_passings
        is_first = self.n_new_passings and not (n_old or self.rests)
        return bool(self.has_new_rest or is_first or self.n_new_passings >= max(_LEAST_NEWS, _NEWS_SHARE * n_old))

    def mark_as_weighed(self) -> None:
        """Count the news from here on."""
        self.has_new_rest, self.n_new_passings = False, 0

    def add_passing(self, place: Waypoint) -> None:
        """If there are too many, the oldest goes."""
        self.passings.append(place)
        self.n_new_passings += 1

    def add_rest(self, rest: Rest) -> None:
        """It replaces any earlier reading of the same sound. If there are too many, the most redundant one goes."""
        self.rests = [each for each in self.rests if each.time_s < rest.timing.start_s] + [rest]
        self.has_new_rest = True
        if len(self.rests) > _MAX_RESTS:
            drift_m_s = self.speed_m_s * self.drift()[0]
            range_m = np.array([each.pseudorange_m - drift_m_s * each.time_s for each in self.rests])
            to_later_m = [np.abs(range_m[index + 1 :] - range_m[index]).min() for index in range(_MAX_RESTS)]
            del self.rests[int(np.argmin(to_later_m))]

    def drift(self) -> tuple[float, float]:
        """The clocks' drift, and its standard error."""
        if not self.rests:
            return 0.0, TYPICAL_DRIFT
        drifts, errors = np.array([(each.timing.drift, each.timing.drift_error) for each in self.rests]).T
        weights = errors**-2
        mean = np.average(drifts, weights=weights)
        scatter = np.sqrt(np.average((drifts - mean) ** 2, weights=weights) / len(drifts))
        return float(mean), float(max(_DRIFT_ERROR_FACTOR * max(weights.sum() ** -0.5, scatter), _LEAST_DRIFT_ERROR))
