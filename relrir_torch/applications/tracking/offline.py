"""Following a moving wearer through whole recordings."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from relrir_torch.applications.tracking.clock import opening_clock, shared_clock
from relrir_torch.applications.tracking.delay import (
    DEFAULT_RANGE_M,
    DelayTracker,
    FilteredBlock,
    Fix,
    ScoredBlock,
    Track,
    check_range,
)
from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.applications.tracking.jumps import widen_after_jumps
from relrir_torch.applications.tracking.rests import mend_at_rests
from relrir_torch.applications.tracking.smoothing import smoothed
from relrir_torch.applications.tracking.stream import as_streams, listen_to_audible_pair
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.recorded import track_walk
from relrir_torch.audio.recording import Source
from relrir_torch.audio.samples import Sound, as_sources
from relrir_torch.errors import InputError, require
from relrir_torch.identify.clock import Clock
from relrir_torch.models import Model
from relrir_torch.ranging.align.alignment import common_span
from relrir_torch.ranging.clocks import ONE_WAY_CLOCKS, choose_clock
from relrir_torch.ranging.estimate import SavedModel, open_model
from relrir_torch.ranging.judge.flight import naming_a_swap
from relrir_torch.ranging.listening import BandRecording
from relrir_torch.ranging.path import speed_of_sound_m_s
from relrir_torch.ranging.refusals import Backwards, channel_hint
from relrir_torch.ranging.settings import PairSettings

_MIN_RESTING_SHARE = 0.5  # A track with this share of its rows in rests stands, even if the tracker never locked on.
_MIN_FLIGHT_M = 0.03  # A track that mostly stays this close to no flight at all lies against the edge of the range.


def track_distance(
    near: Sound,
    far: Sound | None = None,
    *,
    sample_rate_hz: int | None = None,
    clock: str | None = None,
    start_m: float | None = None,
    smooth: bool = False,
    near_offset_m: float = 0.0,
    temperature_c: float = 20.0,
    latency_ms: float | None = None,
    max_distance_m: float = DEFAULT_RANGE_M,
    near_channel: int | None = None,
    far_channel: int | None = None,
    room_volume_m3: float | None = None,
    model: Path | str | SavedModel | Model | None = None,
    imports: Sequence[str] = (),
) -> Track:
    """The distance over time. The recordings, and the arguments not listed here, are as for `estimate_distance`.

    Args:
        clock: "shared" or "unknown".
        start_m: The distance while the wearer stands still for the first 5 s of sound. Without it, an unknown clock
            leaves the scale to the walk itself, and only then are `room_volume_m3` and `model` of use.
        smooth: Let later sound correct each fix too. By default that happens only while the wearer stands still.
        max_distance_m: The largest distance that is searched.

    Raises:
        InputError: The recordings cannot give a track; the message names the cause.
    """
    near, far_source = as_sources(near, far, sample_rate_hz, near_channel, far_channel)
    if isinstance(far_source, list):
        raise InputError("a track follows one far microphone: pass a single channel")
    far = far_source
    clock = choose_clock(clock, far is None, ONE_WAY_CLOCKS)
    settings = PairSettings(
        clock=clock, near_offset_m=near_offset_m, temperature_c=temperature_c, latency_ms=latency_ms
    )
    check_range(max_distance_m)
    if start_m is None and not settings.mode.is_synchronised:
        reader = RestReader(open_model(model, clock, imports), room_volume_m3)
        walk = partial(track_walk, reader=reader, settings=settings, max_distance_m=max_distance_m, smooth=smooth)
        return naming_a_swap(walk, *listen_to_audible_pair(near, far, near_channel, far_channel))
    require(
        not (room_volume_m3 or model or imports),
        "timing gives this track its scale, so it has no use for --room-volume-m3, --model or --import",
    )
    require(
        start_m is None or 0 < start_m < max_distance_m,
        f"--start-m must lie inside the range of {max_distance_m:g} m",
    )

    def track(near: BandRecording, far: BandRecording) -> Track:
        if settings.mode.is_synchronised:
            checked = shared_clock(near, far, settings.latency_s, near_offset_m)
        else:
            checked = opening_clock(near, far, start_m or 0, near_offset_m, settings.speed_m_s)
        tracker = DelayTracker(
            RATE_HZ,
            clock=checked.clock,
            start_m=start_m,
            near_offset_m=near_offset_m,
            temperature_c=temperature_c,
            max_distance_m=max_distance_m,
        )
        scored = _common_blocks(tracker, near, far, checked.clock)
        blocks = (FilteredBlock(time_s, scores, tracker.update(scores)) for time_s, scores in scored)
        fixes = [tracker.fix(b.time_s, b.belief) for b in (smoothed(tracker.motion, blocks) if smooth else blocks)]
        fixes, in_rest = mend_at_rests(fixes, near, far, checked, near_offset_m, settings.speed_m_s)
        distance_m = np.array([fix.distance_m for fix in fixes])
        require(
            (distance_m[in_rest] <= max_distance_m).all(),
            f"{far.name} is up to {distance_m.max(initial=0):.1f} m away: raise --max-distance-m",
        )
        is_found = tracker.has_locked and np.median(distance_m) > near_offset_m + _MIN_FLIGHT_M
        if not (is_found or in_rest.sum() > _MIN_RESTING_SHARE * len(fixes)):
            raise Backwards(
                f"{near.name} and {far.name} are unrelated, or too noisy to track within {max_distance_m:g} m"
                + channel_hint(near.recording, far.recording)
            )
        fixes, jumps = widen_after_jumps(fixes)
        fixes = [_widened(fix, checked.doubt_m(fix.time_s)) for fix in fixes]
        return Track(fixes, clock, checked.clock.offset / RATE_HZ, 1e6 * checked.clock.drift, (*checked.notes, *jumps))

    return naming_a_swap(track, *listen_to_audible_pair(near, far, near_channel, far_channel))


def start_clock(
    near: Source, far: Source, start_m: float, near_offset_m: float = 0.0, temperature_c: float = 20.0
) -> Clock:
    """The clock for a `Tracker`, from recordings that open with 5 s of sound while the wearer stands `start_m` away."""
    speed_m_s = speed_of_sound_m_s(temperature_c)
    opening = partial(opening_clock, start_m=start_m, near_offset_m=near_offset_m, speed_m_s=speed_m_s)
    return naming_a_swap(opening, *listen_to_audible_pair(near, far)).clock


def _widened(fix: Fix, doubt_m: float) -> Fix:
    return fix._replace(low_m=max(fix.low_m - doubt_m, 0.0), high_m=fix.high_m + doubt_m)


def _common_blocks(
    tracker: DelayTracker, near: BandRecording, far: BandRecording, far_clock: Clock
) -> Iterator[ScoredBlock]:
    """Feed both recordings to the tracker, and yield the blocks that both of them cover."""
    common = common_span(near, far, far_clock.offset / RATE_HZ)
    n_samples = max(common.stop, round(far_clock.far_position(common.stop)))
    for chunks in as_streams(near.recording, far.recording, n_samples):
        for time_s, scores in tracker.blocks(*chunks):
            if common.start <= time_s * RATE_HZ < common.stop:
                yield time_s, scores
