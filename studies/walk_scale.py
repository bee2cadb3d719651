"""How well a walk alone gives its scale, in simulated and in measured rooms, and how well it calibrates a room."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from relrir_torch.applications.tracking.delay import DEFAULT_RANGE_M
from relrir_torch.applications.tracking.walk.calibration import fit_walk
from relrir_torch.applications.tracking.walk.evidence import Evidence
from relrir_torch.applications.tracking.walk.posterior import infer_scale
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.recorded import HeardWalk
from relrir_torch.applications.tracking.walk.scale import Scale
from relrir_torch.errors import InputError
from relrir_torch.generate.walks import EverydayWalk, Gait
from relrir_torch.metrics import best_constant_m, mean_error_pct
from relrir_torch.pipeline.benchmark import Entrant, Recordings
from relrir_torch.pipeline.benchmark.scores import answer_figures, constant_m
from relrir_torch.pipeline.benchmark.walk_sound import PAUSE_S, REST_S, WalkCase
from relrir_torch.ranging.untimed import with_volume
from relrir_torch.rows import Rows, take
from studies.calibration import calibration_figures
from studies.context import SIGNALS, BySize, Context, Figures
from studies.everyday_walks import DURATION_S, TEST_SEED, circling, draw_walks, hear, standing
from studies.general_rows import measured_rows
from studies.scoring import mean_figures, over_splits

N_WALKS = BySize(published=120, tiny=2)
N_OTHER_WALKS = BySize(published=40, tiny=1)  # of each other kind
WALKS_PER_ROOM = BySize(published=6, tiny=1)
LENGTHS_S = BySize(published=(5, 10, 15, 20), tiny=(6,))
_RESTLESS = Gait(pause_s=(0.05, 0.3))
_STOOPING = Gait(posture_m=0.15)


def walk_scale(context: Context) -> Figures:
    """Every figure is for `--smooth`, with the general model that comes with the package."""
    n_walks, n_others = context.sized(N_WALKS), context.sized(N_OTHER_WALKS)

    def simulated(walks: Iterable[EverydayWalk], name: str, lengths_s: tuple[float, ...] = ()) -> list[Figures]:
        return [_simulated(walk, context.sized(DURATION_S), lengths_s) for walk in tqdm(list(walks), name, leave=False)]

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


class _ScalesOnTheWay:
    """Keeps the scale that a recording would give if it ended at each of some times."""

    def __init__(self, reader: RestReader, lengths_s: Iterable[float]) -> None:
        self.scales: dict[float, Scale | None] = dict.fromkeys(lengths_s)
        self._reader, self._due_s = reader, list(self.scales)

    def __call__(self, time_s: float, evidence: Evidence) -> None:
        if self._due_s and time_s >= self._due_s[0]:
            has_places = evidence.rests or evidence.passings
            self.scales[self._due_s.pop(0)] = (
                infer_scale(evidence, self._reader, DEFAULT_RANGE_M) if has_places else None
            )


def _simulated(walk: EverydayWalk, duration_s: float, lengths_s: tuple[float, ...]) -> Figures:
    reader = RestReader()
    early = _ScalesOnTheWay(reader, lengths_s)
    heard = hear(walk, early)
    time_s = np.array([each.time_s for each in heard.pseudoranges]) if heard else np.arange(duration_s)
    true_m = walk.distance_m(time_s).numpy()
    scales = early.scales | {duration_s: _final(heard, reader)}
    by_length = {
        length_s: track_figures(heard, scale, time_s[time_s <= length_s], true_m[time_s <= length_s])
        for length_s, scale in scales.items()
    }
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
    general = Entrant.open("general")
    rows = with_volume(measured_rows(general, recordings), None)
    found = recordings.map_walks(lambda walk, heard: _in_measured_room(walk, heard, general, rows))
    by_room: dict[str, list[Figures]] = {}
    for walk, figures in zip(recordings.walks, found, strict=True):
        by_room.setdefault(walk.room, []).append(figures)

    def gathered(key: str) -> Figures:
        rooms = {name: [each[key] for each in walks if each.get(key)] for name, walks in by_room.items()}
        return over_splits({name: over_walks(own) for name, own in rooms.items() if own}, recordings)

    return {
        "n_walks": len(found),
        "n_refused": sum(each["is_refused"] for each in found),
        "n_not_calibrated": sum("calibrated" not in each for each in found),
        **{key: gathered(key) for key in ("nothing", "volume", "general", "constant", "calibrated", "uncalibrated")},
        "by_rests": [{"n_rests": count} | gathered(f"{count} rests") for count in range(1, found[0]["n_rests"] + 1)],
    }


def _in_measured_room(walk: WalkCase, heard: HeardWalk | None, general: Entrant, rows: Rows) -> Figures:
    """A calibration is tested on the benchmark's recordings of the room's other responses."""
    times_s, true_m, reader = walk.middles_s, walk.distances_m, RestReader()
    figures = {"is_refused": not heard, "n_rests": len(true_m), "constant": track_figures(None, None, times_s, true_m)}
    for count in range(1, len(true_m) + 1):
        scale = _scale_until(heard, reader, count * (REST_S + PAUSE_S)) if heard else None
        figures[f"{count} rests"] = figures["nothing"] = track_figures(heard, scale, times_s[:count], true_m[:count])
    if volume_m3 := walk.rests[0].line.room_volume_m3:
        figures["volume"] = track_figures(heard, _final(heard, RestReader(None, volume_m3)), times_s, true_m)
    is_walked = np.isin(rows["content"], [rest.line.content for rest in walk.rests])
    figures["general"] = calibration_figures(general.model, general.model, take(rows, is_walked))
    others = take(rows, (rows["room"] == walk.room) & ~is_walked)
    if heard and len(others["room"]):
        try:
            figures["calibrated"] = calibration_figures(fit_walk(heard)[0], general.model, others)
        except InputError:
            return figures
        figures["uncalibrated"] = calibration_figures(general.model, general.model, others)
    return figures


def _final(heard: HeardWalk | None, reader: RestReader) -> Scale | None:
    return heard.final_scale(reader) if heard else None


def _scale_until(heard: HeardWalk, reader: RestReader, stop_s: float) -> Scale | None:
    rests = [rest for rest in heard.evidence.rests if rest.time_s < stop_s]
    earlier = Evidence(heard.evidence.speed_m_s, rests=rests)
    for place in heard.evidence.passings:
        if place.time_s < stop_s:
            earlier.add_passing(place)
    return infer_scale(earlier, reader, DEFAULT_RANGE_M) if rests or earlier.passings else None
