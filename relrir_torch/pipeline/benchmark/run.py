"""Playing every case to every model, and gathering the figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from relrir_torch.errors import require, require_kind
from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.generate.rooms.real import RealRooms
from relrir_torch.models import Model
from relrir_torch.models.neural import NeuralModel
from relrir_torch.pipeline.benchmark import scores
from relrir_torch.pipeline.benchmark.reading import Entrant, Reading
from relrir_torch.pipeline.benchmark.recordings import Recordings
from relrir_torch.pipeline.benchmark.scores import Answers
from relrir_torch.pipeline.benchmark.sound import DEFAULT_SOUND, VERSION
from relrir_torch.pipeline.unseen import rooms_in_view
from relrir_torch.report.benchmark import main_table_text

CONSTANT = "constant"


class BenchmarkResults(dict[str, Any]):
    """The benchmark's figures. They print as its main table."""

    def __repr__(self) -> str:
        return main_table_text(self)


def run_benchmark(
    models: Mapping[str, Path | str | Entrant],
    manifest: Path | str | None = None,
    *,
    sound: str = DEFAULT_SOUND,
    development: bool = False,
    imports: Sequence[str] = (),
    cache_dir: Path | str | None = None,
) -> BenchmarkResults:
    """The benchmark's figures, as `relrir benchmark --json` prints them.

    Args:
        models: By name, a saved model's folder, "general", or a model in memory.
        manifest: Measured rooms of your own, which are all for testing. By default the public rooms are fetched.
        sound: One of `SOUNDS`.
        development: Score the development rooms alone, and play nothing in the test rooms.
        imports: The modules of your own that the models need.
    """
    entrants = _entrants(models, imports)  # A wrong model is refused before any room is fetched.
    recordings = Recordings.open(manifest, sound=sound, keep=False, cache_dir=cache_dir)
    return score_models(entrants, recordings.development() if development else recordings)


def score_models(models: Mapping[str, Path | str | Entrant], recordings: Recordings) -> BenchmarkResults:
    """`run_benchmark` on recordings that may serve several calls."""
    entrants, rooms = _entrants(models), recordings.rooms
    by_case = recordings.map(lambda heard: {name: each.read(heard) for name, each in entrants.items()})
    readings = {name: [each[name] for each in by_case] for name in entrants}
    for name, own in readings.items():
        require(any(each.untold_m for each in own), f"{name} answered for no recording. The first: {own[0].refusal}")
    by_walk = recordings.map_walks(lambda *walk: {name: each.follow(*walk) for name, each in entrants.items()})
    walked = {name: _answers([rest for each in by_walk for rest in each[name]]) for name in entrants}
    figures = {
        "benchmark_version": VERSION,
        "manifest": None if isinstance(rooms, RealRooms) else str(rooms.manifest),
        "recordings": recordings.fingerprint,
        "sound": recordings.sound,
        **_score(recordings, readings, walked),
        "models": {name: _describe(each.model, readings[name], recordings) for name, each in entrants.items()},
    }
    return BenchmarkResults(figures)


def _entrants(models: Mapping[str, Path | str | Entrant], imports: Sequence[str] = ()) -> dict[str, Entrant]:
    require_kind(models, Mapping, "models", 'a dictionary by name, such as {"general": "general"}')
    for name, each in models.items():
        require_kind(each, Path | str | Entrant, f"the model {name}", "a folder, or Entrant(model, preprocessing)")
    require(models, "there is no model to benchmark")
    require(CONSTANT not in models, f"a model cannot be called {CONSTANT!r}: name it with NAME=FOLDER")
    return {name: each if isinstance(each, Entrant) else Entrant.open(each, imports) for name, each in models.items()}


def _describe(model: Model, readings: list[Reading], recordings: Recordings) -> dict[str, Any]:
    scored_rooms = {case.line.room for case in recordings.cases}
    network = model.throwaway_network(model.weights) if isinstance(model, NeuralModel) else None
    return {
        "n_parameters": sum(each.numel() for each in network.parameters()) if network is not None else None,
        "weights_bytes": sum(each.nbytes for each in model.weights.values()),
        "seconds_per_recording": float(np.median([each.seconds for each in readings if each.seconds is not None])),
        "reads_volume": VOLUME_COLUMN in model.columns,
        "seen_rooms": [room for room in rooms_in_view(recordings.rooms, model.exposure) if room in scored_rooms],
        "first_refusal": next((each.refusal for each in readings if each.refusal), None),
    }


def _answers(values_m: Sequence[tuple[float, ...] | None]) -> Answers:
    filled_m = [each or scores.constant_m() for each in values_m]
    return Answers(np.array(filled_m), np.array([each is None for each in values_m]))


def _score(recordings: Recordings, readings: dict[str, list[Reading]], walked: dict[str, Answers]) -> dict[str, Any]:
    played = recordings.cases
    room, distance_m = np.array([case.line.room for case in played]), np.array([c.line.distance_m for c in played])
    constant = {CONSTANT: _answers([tuple(scores.constant_m())] * len(played))}
    untold = {name: _answers([each.untold_m for each in own]) for name, own in readings.items()} | constant
    told = {name: _answers([each.told_m for each in own]) for name, own in readings.items()} | constant
    rests = [rest.line for walk in recordings.walks for rest in walk.rests]
    rest_room, rest_m = np.array([line.room for line in rests]), np.array([line.distance_m for line in rests])
    walked = walked | {CONSTANT: _answers([tuple(scores.constant_m())] * len(rests))}

    by_room: dict[str, dict[str, Any]] = {}
    for name in np.unique(room).tolist():
        own = np.flatnonzero(room == name)
        volume_m3, truth_m = played[own[0]].line.room_volume_m3, distance_m[own]
        at = np.flatnonzero(rest_room == name)
        given: dict[str, Any] = {
            "nothing": {method: scores.room_score(each[own], truth_m) for method, each in untold.items()},
            "volume": {method: volume_m3 and scores.room_score(each[own], truth_m) for method, each in told.items()},
            "one_position": {method: scores.one_position_score(each[own], truth_m) for method, each in untold.items()},
            "walk": {method: len(at) and scores.room_score(each[at], rest_m[at]) for method, each in walked.items()},
        }
        by_room[name] = {
            "split": recordings.split_of(name),
            "n_recordings": len(own),
            "room_volume_m3": volume_m3,
            "given": {what: methods for what, methods in given.items() if methods[CONSTANT]},
        }

    table: dict[str, dict[str, Any]] = {}
    for split in ("test", "development"):
        for what in given:
            rooms = [
                each["given"][what] for each in by_room.values() if each["split"] == split and what in each["given"]
            ]
            if rooms:
                means = {method: scores.over_rooms([each[method] for each in rooms]) for method in untold}
                table.setdefault(split, {})[what] = means
    main_split = next(iter(table))  # the test rooms, unless nothing was played in them
    is_main = np.array([recordings.split_of(name) == main_split for name in room])
    main = {method: each[is_main] for method, each in untold.items()}
    return {
        "split": main_split,
        "relative_error_pct": {method: each["error_pct"] for method, each in table[main_split]["nothing"].items()},
        "constant_m": float(scores.constant_m()[0]),
        "table": table,
        "rooms": by_room,
        "by_distance": scores.by_distance(main, distance_m[is_main], room[is_main]),
    }
