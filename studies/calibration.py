"""How the error and the interval shrink as a room is calibrated on more positions."""

import numpy as np
import torch

from relrir_torch.audio.clips import N_FOLDS
from relrir_torch.audio.places import distance_groups
from relrir_torch.audio.recording import Recording
from relrir_torch.generate import EverydayRooms
from relrir_torch.generate.pairs import record
from relrir_torch.metrics import best_constant_m, mean_error_pct
from relrir_torch.models import CalibratedEchoNet, EchoNet, Model
from relrir_torch.pipeline.benchmark import Entrant
from relrir_torch.progress import ProgressBar
from relrir_torch.randomness import Draws
from relrir_torch.ranging.estimate import untimed_path
from relrir_torch.ranging.listening import listen_to_pair
from relrir_torch.ranging.untimed import with_volume
from relrir_torch.rows import Rows, count_rows, join_rows, take
from studies.context import SIGNALS, BySize, Context, Figures
from studies.general_rows import by_room, labelled_row, measured_rows
from studies.recordings import RATE_HZ, consumer_recipe
from studies.scoring import mean_figures, model_figures, over_splits

COUNTS = BySize(published=(1, 2, 3, 5, 10, 20), tiny=(1, 2))
N_DRAWS = BySize(published=24, tiny=2)  # of the positions to calibrate on, in each measured room
N_SIMULATED_ROOMS = BySize(published=12, tiny=1)
N_TEST_POSITIONS = BySize(published=10, tiny=2)  # in each simulated room
_MIN_DISTANCES_FOR_CURVE = 3  # With fewer, more positions only repeat the same ones.


def calibration(context: Context) -> Figures:
    """One position in every measured room, more in those that have them, and up to twenty in simulated rooms."""
    general, recordings = Entrant.open("general"), context.recordings
    rows = measured_rows(general, recordings)
    rooms, n_simulated = by_room(rows), context.sized(N_SIMULATED_ROOMS)
    simulated = [
        _simulated_rows(context, general, room)
        for room in ProgressBar(range(n_simulated), "simulated rooms", leave=False)
    ]
    told = {name: own for name, own in rooms.items() if own["room_volume_m3"][0]}
    untold = {name: with_volume(own, None) for name, own in rooms.items()}
    return {
        "n_refused": len(recordings.cases) - count_rows(rows),
        "nothing": _curves(context, general.model, untold, [with_volume(own, None) for own in simulated]),
        "volume": _curves(context, general.model, told, simulated),
    }


def calibrated(general: Model, rows: Rows) -> CalibratedEchoNet:
    """What `relrir calibrate` fits to these rows."""
    assert isinstance(general, EchoNet)
    return CalibratedEchoNet.around(general).fit(rows, rows)


def calibration_figures(model: Model, general: Model, test: Rows) -> Figures:
    """The figures of `relrir estimate --model` without a volume, which falls back on the general model's interval."""
    test = with_volume(test, None)
    return model_figures(model, test, general.interval_m(test))


def _curves(context: Context, general: Model, measured: dict[str, Rows], simulated: list[Rows]) -> Figures:
    counts, n_tested = context.sized(COUNTS), context.sized(N_TEST_POSITIONS)
    curve_rooms = [
        name
        for name, own in measured.items()
        if distance_groups(own["distance_m"]).max() + 1 >= _MIN_DISTANCES_FOR_CURVE
    ]

    def in_measured(name: str, count: int) -> Figures:
        draws = (_draw(measured[name], count, seed) for seed in range(context.sized(N_DRAWS)))
        return mean_figures([_figures(general, known, test) for known, test in draws])

    def in_simulated(rows: Rows, count: int) -> Figures:
        return _figures(general, take(rows, n_tested + np.arange(count)), take(rows, np.arange(n_tested)))

    by_count = {
        count: {name: in_measured(name, count) for name in (measured if count == 1 else curve_rooms)}
        for count in ProgressBar(counts, "calibrations", leave=False)
    }
    return {
        "one_position": over_splits(by_count[1], context.recordings),
        "measured_curve": [
            {"n_positions": count} | over_splits({name: rooms[name] for name in curve_rooms}, context.recordings)
            for count, rooms in by_count.items()
        ],
        "simulated_curve": [
            {"n_positions": count} | mean_figures([in_simulated(rows, count) for rows in simulated]) for count in counts
        ],
    }


def _draw(rows: Rows, count: int, seed: int) -> tuple[Rows, Rows]:
    """Up to `count` random recordings to calibrate on, and those of a distance that none of them has, to test on.

    The two ears of one head are two lines at one distance, and must not stand on both sides. In a room with a single
    distance, the test is on its other lines, in which the loudspeaker stands elsewhere.
    """
    generator, place = np.random.default_rng(seed), distance_groups(rows["distance_m"])
    if place.max():
        is_tested = place == seed % (place.max() + 1)
    else:
        is_tested = np.arange(len(place)) != generator.integers(len(place))
    return take(rows, generator.permutation(np.flatnonzero(~is_tested))[:count]), take(rows, is_tested)


def _figures(general: Model, known: Rows, test: Rows) -> Figures:
    return calibration_figures(calibrated(general, known), general, test) | {
        "general_error_pct": mean_error_pct(general.predict_m(test), test["distance_m"]),
        "constant_error_pct": mean_error_pct(best_constant_m(known["distance_m"]), test["distance_m"]),
    }


def _simulated_rows(context: Context, general: Entrant, room: int) -> Rows:
    """The positions of one room, read as the commands read them. The rooms take the signals in turn.

    A refusal stops the study, so no figure hides one.
    """
    n_positions = context.sized(N_TEST_POSITIONS) + context.sized(COUNTS)[-1]
    rooms = EverydayRooms(positions_per_room=n_positions, distance_m=(0.3, 8.0))
    recipe = consumer_recipe(context, list(SIGNALS)[room % len(SIGNALS)], rooms)
    indices = N_FOLDS * (room * n_positions + torch.arange(n_positions))  # The rows of one room are `N_FOLDS` apart.
    heard, volume_m3 = record(recipe, indices), float(rooms.volumes_m3(Draws(recipe.seed, indices))[0])
    parts = []
    for near, far, distance_m in zip(heard.pair.near, heard.pair.far, heard.scenes.distance_m.tolist(), strict=True):
        pair = Recording.from_samples(near, RATE_HZ, "near"), Recording.from_samples(far, RATE_HZ, "far")
        first, second = listen_to_pair(*pair, None, None)
        path = untimed_path(first, second, general.preprocessing)
        parts.append(labelled_row(general, path, distance_m, volume_m3))
    return join_rows(parts)
