"""The Bayes filter on two streams whose clocks have been related."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch

from relrir_torch.applications.tracking.correlation import BLOCK_SAMPLES, Correlator
from relrir_torch.applications.tracking.grid import (
    CELLS_PER_LAG,
    NEGATIVE_LAGS,
    RATE_HZ,
    STEP_SAMPLES,
    normalised,
    quantile_cells,
)
from relrir_torch.applications.tracking.likelihood import direct_sound_likelihood
from relrir_torch.applications.tracking.motion_model import MotionModel
from relrir_torch.applications.tracking.stream import StreamBuffer
from relrir_torch.brief import with_notes
from relrir_torch.errors import require
from relrir_torch.identify.clock import Clock, on_near_clock
from relrir_torch.ranging.judge.flight import MAX_DISTANCE_M, allowance_m
from relrir_torch.ranging.path import speed_of_sound_m_s

DEFAULT_RANGE_M = 12.0

_PAUSE_DB = 30  # The loudspeaker counts as silent when it is this far below the loudest recent block.
_LOUDEST_KEPT_PER_STEP = 0.97  # The loudest block's power fades by 0.8 dB a second, so a lowered volume is heard.
_INTERPOLATION_MARGIN_SAMPLES = 64  # Reading between far samples needs neighbours on both sides of the block.
_START_SIGMA_M = 0.03  # A given start distance is taken to be as good as a tape measure's.
_LOCKED_LOG_ODDS_PER_BLOCK = 0.5  # Unrelated streams give 0 or less. A higher limit refuses noisy tracks too.
_MEDIAN_AND_INTERVAL = [0.5, 0.05, 0.95]

# A block's time in seconds and its scores from `Correlator`, which are None in a pause.
ScoredBlock = tuple[float, torch.Tensor | None]


class FilteredBlock(NamedTuple):
    """A `ScoredBlock` with the belief after it.

    Attributes:
        origin_m: The pseudorange at the grid's zero, for a walk whose grid moves.
    """

    time_s: float
    scores: torch.Tensor | None
    belief: torch.Tensor
    origin_m: float = 0.0


class Fix(NamedTuple):
    """One row of a track: the middle of its block on the near clock, the distance, and its 90% interval."""

    time_s: float
    distance_m: float
    low_m: float
    high_m: float


@dataclass(frozen=True)
class Track:
    """A wearer's distance over time.

    Attributes:
        fixes: One distance and interval for every 0.16 s.
        clock: "shared" or "unknown".
        offset_s: What the far clock was taken to read when the near one read zero.
        drift_ppm: How much faster the far clock was taken to run.
        notes: What could not be checked, and where the track jumps.
    """

    fixes: list[Fix]
    clock: str
    offset_s: float
    drift_ppm: float
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        parts = [f"{len(self.fixes)} fixes"]
        if distances_m := [fix.distance_m for fix in self.fixes]:
            parts.append(f"{self.fixes[0].time_s:.1f} to {self.fixes[-1].time_s:.1f} s")
            parts.append(f"{min(distances_m):.2f} to {max(distances_m):.2f} m")
        return with_notes(f"<Track: {', '.join(parts)}, clock {self.clock}>", self.notes)


def check_range(max_distance_m: float) -> None:
    """Raise unless a tracker can search that far."""
    require(
        1 <= max_distance_m <= MAX_DISTANCE_M, f"max_distance_m must be 1 to {MAX_DISTANCE_M}, got {max_distance_m}"
    )


class DelayTracker:
    """What `Tracker` does once it has a clock. The arguments are the same."""

    def __init__(
        self,
        sample_rate_hz: int,
        *,
        clock: Clock | None = None,
        start_m: float | None = None,
        near_offset_m: float = 0.0,
        temperature_c: float = 20.0,
        max_distance_m: float = DEFAULT_RANGE_M,
        far_rate_hz: int | None = None,
    ) -> None:
        self._near = StreamBuffer(sample_rate_hz)
        self._far = StreamBuffer(far_rate_hz or sample_rate_hz)
        self.clock = clock or Clock(0)
        self._near_offset_m = near_offset_m
        self._m_per_lag = speed_of_sound_m_s(temperature_c) / RATE_HZ
        # The grid has as many spare lags beyond the largest distance as before zero.
        self._correlator = Correlator(math.ceil(max_distance_m / self._m_per_lag) + 2 * NEGATIVE_LAGS)
        self.motion = MotionModel(self._correlator.n_cells)
        self.belief = self.motion.uniform
        self._start_m = start_m
        self._n_blocks = 0
        self._n_sounding_blocks = 0
        self._loudest_power = 0.0
        self._log_odds = 0.0

    def push(self, near: torch.Tensor, far: torch.Tensor) -> list[Fix]:
        """Take the next samples of each stream, shape (time,), and return the fixes that they complete."""
        return [self.fix(time_s, self.update(scores)) for time_s, scores in self.blocks(near, far)]

    def blocks(self, near: torch.Tensor, far: torch.Tensor) -> Iterator[ScoredBlock]:
        """The first half of `push`: take the samples, and yield the time and scores of each completed block."""
        self._near.append(near)
        self._far.append(far)
        while True:
            start = self._n_blocks * STEP_SAMPLES
            samples = self._read_block(start)
            if samples is None:
                return
            self._n_blocks += 1
            yield (start + BLOCK_SAMPLES / 2) / RATE_HZ, self._score(*samples)

    def _read_block(self, start: int) -> tuple[torch.Tensor, torch.Tensor] | None:
        """What `Correlator` needs of both streams, on the near clock, or None if it has not all arrived."""
        near_stop = start + BLOCK_SAMPLES + NEGATIVE_LAGS
        far_position = self.clock.far_position(start)
        far_start = math.floor(far_position) - _INTERPOLATION_MARGIN_SAMPLES
        far_stop = math.ceil(self.clock.far_position(start + BLOCK_SAMPLES)) + _INTERPOLATION_MARGIN_SAMPLES
        if not (self._near.can_read_to(near_stop) and self._far.can_read_to(far_stop)):
            return None
        near = self._near.read(start + NEGATIVE_LAGS - self._correlator.n_lags, near_stop)
        far = self._far.read(far_start, far_stop)
        return near, on_near_clock(far, Clock(far_position - far_start, self.clock.drift), slice(0, BLOCK_SAMPLES))

    def _score(self, near: torch.Tensor, far: torch.Tensor) -> torch.Tensor | None:
        power = float(near.diff().square().mean())  # Differencing discounts rumble.
        self._loudest_power = max(power, _LOUDEST_KEPT_PER_STEP * self._loudest_power)
        is_sounding = power > self._loudest_power * 10 ** (-_PAUSE_DB / 10) and far.any()
        return self._correlator(near - near.mean(), far - far.mean()) if is_sounding else None

    def update(self, scores: torch.Tensor | None) -> torch.Tensor:
        """The second half of `push`: move the belief one block on, weigh it by that block's scores, and return it."""
        self.belief = self.motion.step(self.belief) if self._start_m is None else self._belief_around(self._start_m)
        if scores is not None:
            likelihood = direct_sound_likelihood(scores)
            posterior = self.belief * likelihood
            # This compares how well the belief predicted the block with how well a uniform one would have.
            self._log_odds += math.log(posterior.sum() / likelihood.mean())
            self._n_sounding_blocks += 1
            self.belief = normalised(posterior)
            self._start_m = None  # The start distance holds only until the first sound.
        return self.belief

    def _belief_around(self, distance_m: float) -> torch.Tensor:
        cells = torch.arange(self._correlator.n_cells, dtype=torch.float64)
        z_scores = (self.metres(cells) - distance_m) / _START_SIGMA_M
        return normalised(self.motion.uniform * (-0.5 * z_scores**2).exp())

    @property
    def has_locked(self) -> bool:
        """Whether the track has predicted the sound better than chance, which it cannot with unrelated streams."""
        return self._log_odds > _LOCKED_LOG_ODDS_PER_BLOCK * self._n_sounding_blocks

    def metres(self, cell: torch.Tensor) -> torch.Tensor:
        """The distances that cells of the grid stand for."""
        return (cell / CELLS_PER_LAG - NEGATIVE_LAGS) * self._m_per_lag + self._near_offset_m

    def quantiles_m(self, belief: torch.Tensor) -> torch.Tensor:
        """A belief's median distance, and the ends of its 90% interval."""
        return self.metres(quantile_cells(belief, _MEDIAN_AND_INTERVAL))

    def fix(self, time_s: float, belief: torch.Tensor) -> Fix:
        """Summarise a belief as one row.

        The interval is widened by one lag each way, for the width of a peak, and by the allowance that every timed
        distance has.
        """
        median_m, low_m, high_m = self.quantiles_m(belief).clamp_min(0).tolist()
        margin_m = self._m_per_lag + allowance_m(median_m)
        return Fix(time_s, median_m, max(low_m - margin_m, 0.0), high_m + margin_m)
