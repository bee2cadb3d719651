"""The relative features over time, and the moments at which the acoustic path changed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from relrir_torch.applications.scenes.changes import STEP_S, WINDOW_S, Change, ChangeDetector
from relrir_torch.audio.recording import Source
from relrir_torch.errors import require
from relrir_torch.features import FEATURE_NAMES
from relrir_torch.identify import Wiener
from relrir_torch.identify.clock import Clock
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.align.alignment import align_loudest, common_span
from relrir_torch.ranging.align.search import search
from relrir_torch.ranging.clocks import ONE_WAY_CLOCKS, choose_clock
from relrir_torch.ranging.crossing import require_forwards
from relrir_torch.ranging.excerpt import Match, match_of, read_pair
from relrir_torch.ranging.judge.flight import naming_a_swap
from relrir_torch.ranging.judge.shared import align_shared, require_no_slip
from relrir_torch.ranging.listening import LEVELS_PER_S, BandRecording, listen_to_pair
from relrir_torch.ranging.path import LEAST_SQUARES, AcousticPath
from relrir_torch.ranging.response import Response
from relrir_torch.ranging.settings import PairSettings

# A response is estimated twice a second from little sound, so it is shorter and rougher than that of a distance.
_RESPONSE_TAPS = 8000  # This is 0.5 s at 16 kHz. A longer filter would fit more of the window's noise.
_REGULARISATION = 1e-3  # This damps the frequencies that a few seconds of speech leave empty.
_MAX_ITERATIONS = 8  # More would refine each response a little, and slow the whole analysis.
_PREPROCESSING = replace(
    LEAST_SQUARES,
    estimator=Wiener(regularisation=_REGULARISATION, max_iterations=_MAX_ITERATIONS),
    n_taps=_RESPONSE_TAPS,
)

_TYPICAL_LEVEL_QUANTILE = 0.98  # This gives the loudspeaker's level in spite of long pauses and of a short bang.
_PAUSE_DB = 25  # The loudspeaker counts as silent when it is this far below that level.
_MIN_SOUND_TO_TEST_S = 0.3  # A step with less sound says too little about the path.
_MIN_SOUNDING_SHARE = 0.6  # A window with less sound gives too noisy a response.
_MIN_DURATION_S = WINDOW_S + 2 * STEP_S  # One window gives a response, and two steps test it.


@dataclass(frozen=True)
class SceneAnalysis:
    """What happened to the path during a recording.

    Attributes:
        changes: The changes, in order of time.
        features: Lists of equal length for `time_s` and for each feature. An entry covers the 3 s around its time.
            A T60 that those seconds cannot support is None.
        clock: "shared" or "unknown".
        drift_ppm: How much faster the far clock was taken to run.
    """

    changes: list[Change]
    features: dict[str, list[float | None]]
    clock: str
    drift_ppm: float


def analyse_scene(
    near: Source,
    far: Source | None = None,
    *,
    clock: str | None = None,
    latency_ms: float | None = None,
    near_channel: int | None = None,
    far_channel: int | None = None,
) -> SceneAnalysis:
    """Follow the path through a recording. The files and arguments are as for `estimate_distance`.

    Every half second, a response from earlier sound must predict the new sound. Noise and talkers
    leave that prediction right, and only add to it; a move makes it wrong. After a change, the next
    can be found once the path has been steady for about 3 s.
    """
    settings = PairSettings(clock=choose_clock(clock, far is None, ONE_WAY_CLOCKS), latency_ms=latency_ms)
    near_sound, far_sound = listen_to_pair(near, far, near_channel, far_channel)
    alignment = naming_a_swap(partial(_align, settings=settings), near_sound, far_sound)

    features: dict[str, list[float | None]] = {name: [] for name in ("time_s", *FEATURE_NAMES)}
    detector = ChangeDetector()
    newest: AcousticPath | None = None
    for window, is_sounding in _windows(near_sound, far_sound, alignment):
        last_step_sound_s = is_sounding[-round(STEP_S * LEVELS_PER_S) :].sum() / LEVELS_PER_S
        if newest is not None and last_step_sound_s >= _MIN_SOUND_TO_TEST_S:
            last_step_time_s = (window.span.stop - STEP_S * window.rate_hz / 2) / window.rate_hz
            detector.update(newest, window.pair, last_step_time_s)
        # Through a pause the last good response stays, so a move in silence shows when the sound returns.
        if is_sounding.mean() >= _MIN_SOUNDING_SHARE:
            newest = AcousticPath.of(window, _PREPROCESSING)
            flight_s = newest.far_time_s - newest.near_time_s - (settings.latency_s or 0.0)
            features["time_s"].append(newest.near_time_s)
            for name, value in newest.features(flight_s if settings.mode.is_synchronised else 0.0).items():
                features[name].append(value)
    require(features["time_s"], f"{near_sound.name} never sounds for 2 s in 3, which a scene needs")
    return SceneAnalysis(detector.changes, features, settings.clock, 1e6 * alignment.clock.drift)


def _align(near: BandRecording, far: BandRecording, settings: PairSettings) -> Match:
    """A match whose clock and band serve for the whole of both recordings. It is that of the longest still time."""
    if settings.mode.is_synchronised:
        alignment = align_shared(near, far, settings.latency_s, may_move=True)
        require_no_slip(near, far, alignment.course)
    else:
        alignment = search(near, far, partial(align_loudest, near, far))
    require_forwards(alignment)
    match = match_of(alignment, Response.of(alignment).band_hz)
    match.require_band()
    AcousticPath.of(match, _PREPROCESSING).require_room(near.name, far.name)
    lag = round(match.clock.far_position(match.span.start)) - match.span.start
    return replace(match, clock=Clock(lag)) if settings.mode.is_synchronised else match


def _windows(near: BandRecording, far: BandRecording, alignment: Match) -> Iterator[tuple[Match, np.ndarray]]:
    """Each window that is not silent, and for every tenth of a second in it whether the loudspeaker sounds."""
    rate_hz = near.rate_hz
    step, length = round(STEP_S * rate_hz), round(WINDOW_S * rate_hz)
    common = common_span(near, far, alignment.clock.offset / rate_hz)
    require(
        len(common) >= _MIN_DURATION_S * rate_hz, f"the recordings are too short: a scene needs {_MIN_DURATION_S:g} s"
    )
    is_sounding = near.levels_db > np.quantile(near.levels_db, _TYPICAL_LEVEL_QUANTILE) - _PAUSE_DB
    for stop in ProgressBar(
        range(common.start + length, common.stop, step), "scene", unit="step", delay=2, leave=False
    ):
        start = stop - length
        window_is_sounding = is_sounding[start * LEVELS_PER_S // rate_hz : stop * LEVELS_PER_S // rate_hz]
        span = range(start, stop)
        window = replace(alignment, pair=read_pair(near, far, span, alignment.clock), span=span)
        if window_is_sounding.any() and window.pair.far.any():
            yield window, window_is_sounding
