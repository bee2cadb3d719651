"""A walk in whole recordings: the checks that need all of it, and scales that may come from later sound."""

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from relrir_torch.applications.tracking.delay import FilteredBlock, Track
from relrir_torch.applications.tracking.grid import RATE_HZ, STEP_SAMPLES
from relrir_torch.applications.tracking.jumps import find_jumps
from relrir_torch.applications.tracking.smoothing import smoothed
from relrir_torch.applications.tracking.stream import as_streams
from relrir_torch.applications.tracking.walk.evidence import Evidence
from relrir_torch.applications.tracking.walk.listener import LOST_BLOCKS, WalkListener
from relrir_torch.applications.tracking.walk.opening import rough_lag_s
from relrir_torch.applications.tracking.walk.posterior import infer_scale
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.rest_reading import Pseudorange, RestTiming
from relrir_torch.applications.tracking.walk.scale import Scale, in_doubt
from relrir_torch.errors import InputError, require
from relrir_torch.ranging.align.alignment import common_span
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.refusals import Backwards, channel_hint
from relrir_torch.ranging.settings import PairSettings

_SMOOTHED_STRETCH_S = 60  # The evidence holds this much movement, so a longer walk needs several final scales.
_PAUSE_BLOCKS = 5  # In a pause of these 0.8 s, the wearer may go anywhere.
_MIN_BACKWARD_VOTES = 5
NO_REST_NOTE = "the wearer never stood still for long enough to measure the clocks' drift, or to ask the model"
_NOTED_LOST_S = 2
LOST_NOTE = (
    "the wearer could not be followed for {:.0f} s, and those intervals take in any room's range. The sound was too "
    "faint then, or a sweep, or it had stopped, or many samples were lost"
)
_FARTHEST_QUANTILE = 0.95  # The filter may follow an echo for a while.

# Each scale with the time from which it holds, in order.
Scales = Sequence[tuple[float, Scale]]


@dataclass(frozen=True)
class HeardWalk:
    """All that a walk gives without a model.

    Attributes:
        pseudoranges: One for every 0.16 s.
        is_lost: For each, whether the filter had lost the wearer, and no rest says where the wearer was.
        paused_s: The times of those that lie in a long pause of the sound.
        evidence: At the walk's end.
    """

    pseudoranges: list[Pseudorange]
    is_lost: np.ndarray
    paused_s: np.ndarray
    evidence: Evidence
    settings: PairSettings
    max_distance_m: float

    def final_scale(self, reader: RestReader) -> Scale:
        """From all the evidence."""
        return infer_scale(self.evidence, reader, self.max_distance_m)

    def jumps(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        """The pseudoranges' times, and what `find_jumps` gives for them."""
        time_s, middle_m, low_m, high_m = np.array(self.pseudoranges).T
        return time_s, *find_jumps(time_s, middle_m, np.where(self.is_lost, np.inf, high_m - low_m), self.paused_s)

    def track(self, scales: Scales) -> Track:
        """The distances. Those before the first scale's time take that scale too."""
        time_s, jumped_m, notes = self.jumps()
        starts_s, fixes = [start_s for start_s, _ in scales], []
        for tracked, is_lost, own_jump_m in zip(self.pseudoranges, self.is_lost, jumped_m.tolist(), strict=True):
            scale = scales[max(bisect.bisect_right(starts_s, tracked.time_s) - 1, 0)][1]
            # The scale may have come from the walk's start, or from as far as it had been heard.
            shifts_m = 0, own_jump_m, own_jump_m - float(np.interp(scale.heard_until_s, time_s, jumped_m))
            fix = scale.fix(tracked, max(shifts_m), -min(shifts_m))
            fixes.append(in_doubt(fix) if is_lost else fix)
        final, speed_m_s = scales[-1][1], self.settings.speed_m_s
        offset_s = (final.best_bias_m(0) + self.settings.near_offset_m) / speed_m_s
        notes += [] if self.evidence.rests else [NO_REST_NOTE]
        if (lost_s := self.is_lost.sum() * STEP_SAMPLES / RATE_HZ) > _NOTED_LOST_S:
            notes.append(LOST_NOTE.format(lost_s))
        return Track(fixes, self.settings.clock, offset_s, 1e6 * final.best[1] / speed_m_s, tuple(notes))


def hear_walk(
    near: BandRecording,
    far: BandRecording,
    settings: PairSettings,
    max_distance_m: float,
    smooth: bool,
    on_block: Callable[[float, Evidence], None] = lambda *_: None,
) -> HeardWalk:
    """Follow the pseudorange through both recordings. `on_block` gets each block's time, and the evidence by then.

    Raises:
        InputError: The recordings share no sound that can be followed. It is `Backwards` if exchanging them may help.
    """
    lag_s = rough_lag_s(near, far)
    rests: list[RestTiming] = []
    failures: list[InputError] = []
    states: list[tuple[bool, int]] = []  # whether each block is silent, and the listener's `n_unsure` after it
    listener = WalkListener(
        (RATE_HZ, RATE_HZ),
        lag_s,
        temperature_c=settings.temperature_c,
        max_distance_m=max_distance_m,
        previews=False,
        on_rest=lambda found: failures.append(found) if isinstance(found, InputError) else rests.append(found),
    )
    common = common_span(near, far, lag_s)

    def filtered() -> Iterator[FilteredBlock]:
        for chunks in as_streams(near.recording, far.recording, common.stop + max(round(lag_s * RATE_HZ), 0) + RATE_HZ):
            for block in listener.blocks(*chunks):
                if common.start <= block.time_s * RATE_HZ < common.stop:
                    states.append((block.scores is None, listener.n_unsure))
                    on_block(block.time_s, listener.evidence)
                    yield block

    blocks = smoothed(listener.filter.motion, filtered()) if smooth else filtered()
    pseudoranges = [listener.pseudorange(block) for block in blocks]
    listener.end_rest()
    backwards = [each for each in failures if isinstance(each, Backwards)]
    if len(backwards) > len(rests) or (not rests and listener.echo_side_votes < -_MIN_BACKWARD_VOTES):
        raise Backwards(f"the room's echo comes before the sound, so {near.name} is not the one beside the loudspeaker")
    if not (rests or (listener.filter.has_locked and listener.evidence.passings)):
        cause = "are too noisy to track, or hold only sweeps" + channel_hint(near.recording, far.recording)
        raise Backwards(
            f"{near.name} and {far.name} {cause}" + "".join(f". At a rest: {each}" for each in failures[:1])
        )

    time_s = np.array([each.time_s for each in pseudoranges])
    is_silent, n_unsure = np.array(states).T
    # Each stretch begins where the filter is sure. All of a long one is lost, from its start.
    stretch = np.cumsum(n_unsure == 0)
    is_lost = np.isin(stretch, stretch[n_unsure >= LOST_BLOCKS]) & (n_unsure > 0)
    for rest in rests:
        for index in range(*np.searchsorted(time_s, [rest.start_s, rest.stop_s])):
            pseudoranges[index], is_lost[index] = rest.mended(pseudoranges[index], settings.speed_m_s), False
    is_paused = np.convolve(is_silent, np.ones(_PAUSE_BLOCKS), "same") == _PAUSE_BLOCKS
    return HeardWalk(pseudoranges, is_lost, time_s[is_paused], listener.evidence, settings, max_distance_m)


def track_walk(
    near: BandRecording,
    far: BandRecording,
    *,
    reader: RestReader,
    settings: PairSettings,
    max_distance_m: float,
    smooth: bool,
) -> Track:
    """`track_distance` with an unknown clock and no start distance."""
    scales: list[tuple[float, Scale]] = []

    def add(start_s: float, evidence: Evidence) -> None:
        """A rest that has just been read lends its scale to all of its own fixes."""
        if not smooth and evidence.rests and evidence.has_new_rest:
            start_s = min(start_s, evidence.rests[-1].timing.start_s)
        while scales and scales[-1][0] >= start_s:
            scales.pop()
        scales.append((start_s, infer_scale(evidence, reader, max_distance_m)))

    def on_block(time_s: float, evidence: Evidence) -> None:
        due_s = (scales[-1][0] if scales else 0) + _SMOOTHED_STRETCH_S if smooth else 0
        if evidence.has_news and time_s > due_s:
            add(time_s, evidence)

    heard = hear_walk(near, far, settings, max_distance_m, smooth, on_block)
    add(heard.pseudoranges[-1].time_s, heard.evidence)
    places, final = [*heard.evidence.rests, *heard.evidence.passings], scales[-1][1]
    farthest_m = np.quantile(
        [each.pseudorange_m - final.best_bias_m(each.time_s) for each in places], _FARTHEST_QUANTILE
    )
    require(
        farthest_m <= max_distance_m,
        f"{far.name} is up to {farthest_m:.1f} m away, unless a recorder lost samples: raise --max-distance-m",
    )
    return heard.track(_from_later_sound(scales) if smooth else scales)


def _from_later_sound(scales: Scales) -> Scales:
    """Each stretch takes the scale at its own end, or a later one if that is surer even there."""
    chosen, best = [], scales[-1][1]
    starts_s = [-math.inf, *(time_s for time_s, _ in scales[:-1])]
    for start_s, (stop_s, own) in reversed(list(zip(starts_s, scales, strict=True))):
        middle_s = (max(start_s, 0) + stop_s) / 2
        best = min(best, own, key=lambda scale: sum(scale.doubt_m(middle_s)))
        chosen.append((start_s, best))
    return chosen[::-1]
