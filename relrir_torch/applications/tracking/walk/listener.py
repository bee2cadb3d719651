"""Following the pseudorange through two streams, and gathering the evidence for its bias."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from relrir_torch.applications.tracking.correlation import BLOCK_SAMPLES
from relrir_torch.applications.tracking.delay import DelayTracker, FilteredBlock
from relrir_torch.applications.tracking.grid import RATE_HZ, SPEEDS_M_S, quantile_cells
from relrir_torch.applications.tracking.jumps import MAX_SURE_WIDTH_M
from relrir_torch.applications.tracking.stream import StreamBuffer
from relrir_torch.applications.tracking.walk import echoes
from relrir_torch.applications.tracking.walk.evidence import Evidence, Rest, Waypoint
from relrir_torch.applications.tracking.walk.rest_reading import Pseudorange, RestTiming, read_rest
from relrir_torch.errors import InputError
from relrir_torch.identify.clock import Clock
from relrir_torch.ranging.path import speed_of_sound_m_s

_FOLLOWING_S = 120  # The grid's middle follows the wearer with this time constant, so that no drift takes them off it.

_MIN_SURE_SIGMA = 4  # The filter is sure of a block if its interval is narrow, and the block scores this much there.
# In a sweep, a Doppler shift looks like a delay. So a sure block must also fill several bands at once.
_BAND_BINS = 88  # This is 500 Hz.
_BAND_RANGE_DB = 35
_MIN_SURE_BANDS = 5
_CLOSE_S = 0.9  # Two sure blocks within this time show that the wearer is heard.
LOST_BLOCKS = 30  # The wearer is lost after these 5 s of sound of which the filter is unsure.
_PEAK_RADIUS_CELLS = 3
_MAX_SURPRISE_M = 0.05  # A passing counts if it lies this close to where the block before it pointed.

_SLOW_M_S = 0.15
_STILL_PROBABILITY = 0.5  # A block may belong to a rest if it is this likely to be slow,
_MOVING_PROBABILITY = 0.2  # and a sure block ends the rest if it is less likely than this.
_MAX_CREEP_M_S = 0.07  # So does a steady change of this size beyond the clocks' drift.
_MAX_UNMEASURED_CREEP_M_S = 0.2  # Until a rest has measured that drift, it may itself amount to this.
_CREEP_BLOCKS = 4  # The median over these ignores a hop to a neighbouring peak.
_SETTLING_BLOCKS = 2  # A rest's first and last blocks may hold movement.
_MAX_GAP_S = 1.0  # A longer pause in the sound ends a rest, since the wearer may move in it.
_MIN_REST_S = 0.9
_PREVIEW_S = (1.6, 3.2)  # A rest that goes on is read at these lengths, for those who cannot wait for its end.
_MAX_REST_S = 8.0  # A longer rest is read in parts.


class _Sighting(NamedTuple):
    """What the filter made of one sounding block."""

    time_s: float
    pseudorange_m: float
    speed_m_s: float
    is_sure: bool
    origin_m: float


class WalkListener:
    """Takes both streams, and keeps their `evidence` up to date.

    Args:
        rates_hz: Of the near and the far stream.
        lag_s: From `rough_lag_s`.
        temperature_c: The air's.
        max_distance_m: The grid reaches this far to either side of that lag.
        previews: Also read a rest before it has ended.
        on_rest: Is told of each rest that is read, or why a still stretch could not be.

    Attributes:
        ongoing_rest: The latest reading of the rest in which the wearer still stands.
        n_unsure: The sounding blocks since the filter was last sure of two close together.
        echo_side_votes: How many more passings had their second peak after the strongest than before it. That shows
            exchanged streams.
    """

    def __init__(
        self,
        rates_hz: tuple[int, int],
        lag_s: float,
        *,
        temperature_c: float,
        max_distance_m: float,
        previews: bool,
        on_rest: Callable[[RestTiming | InputError], None] = lambda _: None,
    ) -> None:
        self.speed_m_s = speed_of_sound_m_s(temperature_c)
        self.evidence = Evidence(self.speed_m_s)
        self.filter = DelayTracker(
            rates_hz[0],
            clock=Clock(RATE_HZ * (lag_s - max_distance_m / self.speed_m_s)),
            temperature_c=temperature_c,
            max_distance_m=2 * max_distance_m,
            far_rate_hz=rates_hz[1],
        )
        self.ongoing_rest: RestTiming | None = None
        self.echo_side_votes = 0
        self._middle_m, self._on_rest = max_distance_m, on_rest
        self._previews_s = _PREVIEW_S if previews else ()
        self._near, self._far = map(StreamBuffer, rates_hz)
        self._origin_m = self.speed_m_s * lag_s - max_distance_m
        self.n_unsure, self._sure_s = 0, -math.inf
        self._latest: _Sighting | None = None
        self._still: list[_Sighting] = []

    def blocks(self, near: torch.Tensor, far: torch.Tensor) -> Iterator[FilteredBlock]:
        """Take the next samples, and yield each block that they complete once its evidence is in."""
        self._near.append(near)
        self._far.append(far)
        for time_s, scores in self.filter.blocks(near, far):
            lag = self.filter.clock.far_position(time_s * RATE_HZ) - time_s * RATE_HZ
            self._origin_m = self.speed_m_s * lag / RATE_HZ
            block = FilteredBlock(time_s, scores, self.filter.update(scores), self._origin_m)
            if self._still and time_s - self._still[-1].time_s > _MAX_GAP_S:
                self.end_rest()
            following_m_s = 0.0
            if scores is not None and (sighting := self._take_in(block, scores)).is_sure:
                following_m_s = (sighting.pseudorange_m - block.origin_m - self._middle_m) / _FOLLOWING_S
            drift = self.evidence.drift()[0] + following_m_s / self.speed_m_s
            self.filter.clock = Clock(lag - drift * time_s * RATE_HZ, drift)
            oldest = self._still[0] if self._still else block
            for buffer, start in zip((self._near, self._far), self._starts(oldest), strict=True):
                buffer.drop_before(start - BLOCK_SAMPLES)
            yield block

    @property
    def is_lost(self) -> bool:
        """Whether the filter has heard nothing of the wearer for long, as in mere noise."""
        return self.n_unsure >= LOST_BLOCKS

    def can_reach(self, lag_s: float) -> bool:
        """Whether the grid now covers that lag."""
        return 0 < self.speed_m_s * lag_s - self._origin_m < 2 * self._middle_m

    def pseudorange(self, block: FilteredBlock) -> Pseudorange:
        """What a block's belief says."""
        return Pseudorange(block.time_s, *(block.origin_m + self.filter.quantiles_m(block.belief).double()).tolist())

    def end_rest(self, n_moving: int = 0) -> None:
        """Read any rest that is under way, without its last `n_moving` blocks. The streams' end calls for this too."""
        self._read(self._still[: len(self._still) - n_moving])
        self._still, self.ongoing_rest = [], None

    def _take_in(self, block: FilteredBlock, scores: torch.Tensor) -> _Sighting:
        tracked, cell = self.pseudorange(block), round(float(quantile_cells(block.belief, [0.5])))
        peak = slice(max(cell - _PEAK_RADIUS_CELLS, 0), cell + _PEAK_RADIUS_CELLS + 1)
        speed = int(block.belief[:, peak].sum(1).argmax())
        is_narrow, sigma = tracked.high_m - tracked.low_m < MAX_SURE_WIDTH_M, float(scores[speed, peak].abs().max())
        is_sure = is_narrow and sigma > _MIN_SURE_SIGMA and self._is_broadband(block)
        sighting = _Sighting(block.time_s, tracked.middle_m, float(SPEEDS_M_S[speed]), is_sure, block.origin_m)
        self._watch_for_rests(sighting, float(block.belief[SPEEDS_M_S.abs() < _SLOW_M_S].sum()))
        # Mere noise makes the filter sure of one block now and then, but seldom of two close together.
        self.n_unsure = 0 if is_sure and block.time_s - self._sure_s < _CLOSE_S else self.n_unsure + 1
        self._sure_s = block.time_s if is_sure else self._sure_s
        if is_sure and len(self._still) <= _SETTLING_BLOCKS and self._latest and _continues(self._latest, sighting):
            support = echoes.passing_support(scores, speed, cell)
            self.evidence.add_passing(Waypoint(block.time_s, tracked.middle_m, support))
            self.echo_side_votes += echoes.side(scores)
        self._latest = sighting
        return sighting

    def _is_broadband(self, block: FilteredBlock) -> bool:
        start, _ = self._starts(block)
        sound = self._near.peek(start, start + BLOCK_SAMPLES).diff()
        power = torch.fft.rfft(sound * torch.hann_window(len(sound))).abs().square().view(-1, _BAND_BINS).sum(-1)
        return int((power > power.max() * 10 ** (-_BAND_RANGE_DB / 10)).sum()) >= _MIN_SURE_BANDS

    def _creeps(self, sighting: _Sighting) -> bool:
        recent = [(each.time_s, each.pseudorange_m) for each in (*self._still, sighting) if each.is_sure]
        step_s, step_m = np.diff(recent[-_CREEP_BLOCKS:], axis=0).T
        most_m_s = _MAX_CREEP_M_S if self.evidence.rests else _MAX_UNMEASURED_CREEP_M_S
        drift_m_s = self.speed_m_s * self.evidence.drift()[0]
        return len(recent) >= _CREEP_BLOCKS and abs(np.median(step_m / step_s) - drift_m_s) > most_m_s

    def _watch_for_rests(self, sighting: _Sighting, slow_probability: float) -> None:
        if sighting.is_sure and (slow_probability < _MOVING_PROBABILITY or self._creeps(sighting)):
            self.end_rest(_SETTLING_BLOCKS)
        elif slow_probability > _STILL_PROBABILITY:
            before_s = _length_s(self._still)
            self._still.append(sighting)
            if any(before_s < length_s <= _length_s(self._still) for length_s in (*self._previews_s, _MAX_REST_S)):
                self._read(self._still)
            if _length_s(self._still) >= _MAX_REST_S:
                del self._still[:-1]

    def _read(self, still: list[_Sighting]) -> None:
        if _length_s(still) < _MIN_REST_S:
            return
        (near_start, far_start), lasts = self._starts(still[0]), self._starts(still[-1])
        length = min(lasts[0] - near_start, lasts[1] - far_start) + BLOCK_SAMPLES
        near, far = self._near.peek(near_start, near_start + length), self._far.peek(far_start, far_start + length)
        lag_s = float(np.median([each.pseudorange_m for each in still])) / self.speed_m_s
        try:
            timing, path = read_rest(near, far, near_start, far_start, lag_s, self.speed_m_s)
        except InputError as failure:
            self.ongoing_rest = None
            self._on_rest(failure.with_traceback(None))
            return
        support = echoes.resting_support(path.taps[0], float(path.arrival_tap))
        self.evidence.add_rest(Rest(timing.pseudorange.time_s, timing.pseudorange.middle_m, support, timing, path))
        self.ongoing_rest = timing
        self._on_rest(timing)

    def _starts(self, block: _Sighting | FilteredBlock) -> tuple[int, int]:
        """Where a block begins in the near stream and in the far one."""
        start = round(block.time_s * RATE_HZ - BLOCK_SAMPLES / 2)
        return start, math.floor(start + block.origin_m / self.speed_m_s * RATE_HZ)


def _length_s(still: list[_Sighting]) -> float:
    return still[-1].time_s - still[0].time_s + BLOCK_SAMPLES / RATE_HZ if still else 0.0


def _continues(before: _Sighting, after: _Sighting) -> bool:
    moved_m = (before.speed_m_s + after.speed_m_s) / 2 * (after.time_s - before.time_s)
    return abs(after.pseudorange_m - before.pseudorange_m - moved_m) < _MAX_SURPRISE_M
