"""How well a walk alone gives its scale, in simulated and in measured rooms, and how well it calibrates a room."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from relrir_torch.applications.tracking.delay import DEFAULT_RANGE_M
from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.applications.tracking.walk.calibration import fit_walk
from relrir_torch.applications.tracking.walk.evidence import Evidence
from relrir_torch.applications.tracking.walk.posterior import infer_scale
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.recorded import HeardWalk
from relrir_torch.applications.tracking.walk.scale import Scale
from relrir_torch.errors import InputError
from relrir_torch.generate.walks import EverydayWalk, Gait
from relrir_torch.metrics import best_constant_m, mean_error_pct
from relrir_torch.models import Model
from relrir_torch.pipeline.benchmark import Recordings
from relrir_torch.pipeline.benchmark.recordings import Heard
from relrir_torch.pipeline.benchmark.scores import answer_figures, constant_m
from relrir_torch.pipeline.benchmark.walk_sound import PAUSE_S, REST_S, WalkCase
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.path import DEFAULT_PREPROCESSING
from relrir_torch.ranging.untimed import answer
from studies.context import SIGNALS, BySize, Context, Figures
from studies.everyday_walks import DURATION_S, TEST_SEED, circling, draw_walks, hear, standing
from studies.scoring import mean_figures, over_splits

N_WALKS = BySize(published=120, tiny=2)
N_OTHER_WALKS = BySize(published=40, tiny=1)  # of each other kind
WALKS_PER_ROOM = BySize(published=6, tiny=1)
LENGTHS_S = BySize(published=(5, 10, 20), tiny=(6,))
_RESTLESS = Gait(pause_s=(0.05, 0.3))
_STOOPING = Gait(posture_m=0.15)

Single = tuple[Heard, tuple[float, ...]]  # one of the benchmark's recordings, and an answer with its interval


def walk_scale(context: Context) -> Figures:
    """Every figure is for `--smooth`, with the general model that comes with the package."""
    n_walks, n_others = context.sized(N_WALKS), context.sized(N_OTHER_WALKS)

    def simulated(walks: Iterable[EverydayWalk], name: str, lengths_s: tuple[float, ...] = ()) -> list[Figures]:
        return [
            _simulated(walk, context.sized(DURATION_S), lengths_s)
            for walk in ProgressBar(list(walks), name, leave=False)
        ]

    usual = simulated(draw_walks(context, TEST_SEED, Gait(), n_walks), "walks", context.sized(LENGTHS_S))
    some = list(draw_walks(context, TEST_SEED, Gait(), n_others))
    others = {
        "no_rests": draw_walks(context, TEST_SEED, _RESTLESS, n_others),
        "changing_height": draw_walks(context, TEST_SEED, _STOOPING, n_others),
        "standing": map(standing, some),
        "circling": map(circling, some),
    }
    return {
        "simulated": {
            "all": _summary(usual),
            **{signal: _summary(usual[turn :: len(SIGNALS)]) for turn, signal in enumerate(SIGNALS)},
            **{name: _summary(simulated(walks, name)) for name, walks in others.items()},
        },
        "measured": _measured(replace(context.recordings, walks_per_room=context.sized(WALKS_PER_ROOM))),
    }


def track_figures(heard: HeardWalk | None, scale: Scale | None, time_s: np.ndarray, true_m: np.ndarray) -> Figures:
    """At the fixes nearest to these times. The factor is the last one's. A refusal is scored as the constant."""
    values_m = np.tile(constant_m(), (len(time_s), 1))
    if heard and scale:
        fixes = np.array(heard.track([(0.0, scale)]).fixes)
        values_m = fixes[np.abs(fixes[:, :1] - time_s).argmin(0), 1:]
    return answer_figures(values_m, true_m) | {"interval_factor": np.sqrt(values_m[-1, 2] / values_m[-1, 1])}


def _simulated(walk: EverydayWalk, duration_s: float, lengths_s: tuple[float, ...]) -> Figures:
    """Each length is that of the same recordings, cut short."""
    reader, (near, far), by_length = RestReader(), walk.record(), {}
    for length_s in (*lengths_s, duration_s):
        heard = hear(near[: round(length_s * RATE_HZ)], far[: round(length_s * RATE_HZ)])
        time_s = np.array([each.time_s for each in heard.pseudoranges]) if heard else np.arange(length_s)
        true_m = walk.distance_m(time_s).numpy()
        by_length[length_s] = track_figures(heard, _final(heard, reader), time_s, true_m)
    told = _final(heard, RestReader(None, walk.room_volume_m3))
    readings = heard and reader(heard.evidence.rests)
    rests_m = readings and walk.distance_m([rest.time_s for rest in readings.rests]).numpy()
    return {
        "is_refused": not heard,
        "true_m": true_m,
        "by_length": by_length,
        "volume": track_figures(heard, told, time_s, true_m),
        "general": readings and answer_figures(np.exp(readings.answers), np.asarray(rests_m)),
    }


def _summary(walks: list[Figures]) -> Figures:
    """The general model alone is scored at the rests. The constant is the best one for these very walks."""
    best_m = best_constant_m(np.concatenate([walk["true_m"] for walk in walks]))
    by_length = {length_s: [walk["by_length"][length_s] for walk in walks] for length_s in walks[0]["by_length"]}
    general = [walk["general"] for walk in walks if walk["general"]]
    return {
        "n_walks": len(walks),
        "n_refused": sum(walk["is_refused"] for walk in walks),
        "nothing": over_walks(by_length[max(by_length)]),
        "volume": over_walks([walk["volume"] for walk in walks]),
        "by_length": [{"length_s": length_s} | over_walks(each) for length_s, each in by_length.items()],
        "n_with_rests": len(general),
        "general_error_pct": np.mean([each["error_pct"] for each in general]) if general else None,
        "constant_error_pct": np.mean([mean_error_pct(best_m, walk["true_m"]) for walk in walks]),
    }


def over_walks(figures: list[Figures]) -> Figures:
    """The mean error and coverage, and the median error and factor."""
    error_pct, factor = (np.median([each[key] for each in figures]) for key in ("error_pct", "interval_factor"))
    return mean_figures(figures) | {"median_error_pct": error_pct, "interval_factor": factor}


def _measured(recordings: Recordings) -> Figures:
    singles = recordings.map(lambda heard: (heard, _single_m(heard, None)))
    found = recordings.map_walks(lambda walk, heard: _in_measured_room(walk, heard, singles))
    by_room: dict[str, list[Figures]] = {}
    for walk, figures in zip(recordings.walks, found, strict=True):
        by_room.setdefault(walk.room, []).append(figures)

    def gathered(key: str) -> Figures:
        rooms = {name: [each[key] for each in walks if each.get(key)] for name, walks in by_room.items()}
        return over_splits({name: over_walks(own) for name, own in rooms.items() if own}, recordings)

    return {
        "n_walks": len(found),
        "n_refused": sum(each["is_refused"] for each in found),
        "n_not_calibrated": sum(each["is_not_calibrated"] for each in found),
        **{key: gathered(key) for key in ("nothing", "volume", "general", "constant", "calibrated", "uncalibrated")},
        "by_rests": [{"n_rests": count} | gathered(f"{count} rests") for count in range(1, found[0]["n_rests"] + 1)],
    }


def _single_m(heard: Heard, model: Model | None) -> tuple[float, ...]:
    """What `relrir estimate` answers with a calibration, or else with the general model."""
    try:
        path, _ = heard.timed_path(model.preprocessing if model and model.preprocessing else DEFAULT_PREPROCESSING)
        found = answer(path, model, "the far device", None)
    except InputError:
        return tuple(constant_m())
    return found.distance_m, *found.interval_m


def _single_figures(singles: list[Single]) -> Figures:
    return answer_figures(
        np.array([each for _, each in singles]), np.array([h.case.line.distance_m for h, _ in singles])
    )


def _in_measured_room(walk: WalkCase, heard: HeardWalk | None, singles: list[Single]) -> Figures:
    """A calibration is tested on the benchmark's recordings of the room's other responses.

    If it is refused, the general model answers in its place.
    """
    times_s, true_m, reader = walk.middles_s, walk.distances_m, RestReader()
    figures = {"is_refused": not heard, "n_rests": len(true_m), "constant": track_figures(None, None, times_s, true_m)}
    for count in range(1, len(true_m) + 1):
        scale = _scale_until(heard, reader, count * (REST_S + PAUSE_S)) if heard else None
        figures[f"{count} rests"] = figures["nothing"] = track_figures(heard, scale, times_s[:count], true_m[:count])
    if volume_m3 := walk.rests[0].line.room_volume_m3:
        figures["volume"] = track_figures(heard, _final(heard, RestReader(None, volume_m3)), times_s, true_m)
    in_room = [each for each in singles if each[0].case.line.room == walk.room]
    others = [each for each in in_room if each[0].case not in walk.rests]
    figures["general"] = _single_figures([each for each in in_room if each[0].case in walk.rests])
    model = None
    with suppress(InputError):
        model = fit_walk(heard)[0] if heard else None
    if others:
        figures["calibrated"] = _single_figures([(each, _single_m(each, model)) for each, _ in others])
        figures["uncalibrated"] = _single_figures(others)
    return figures | {"is_not_calibrated": not model}


def _final(heard: HeardWalk | None, reader: RestReader) -> Scale | None:
    return heard.final_scale(reader) if heard else None


def _scale_until(heard: HeardWalk, reader: RestReader, stop_s: float) -> Scale | None:
    rests = [rest for rest in heard.evidence.rests if rest.time_s < stop_s]
    earlier = Evidence(heard.evidence.speed_m_s, rests=rests)
    for place in heard.evidence.passings:
        if place.time_s < stop_s:
            earlier.add_passing(place)
    return infer_scale(earlier, reader, DEFAULT_RANGE_M) if rests or earlier.passings else None
