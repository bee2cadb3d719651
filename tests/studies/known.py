"""What the tests of the studies know without running them: the rooms, the published figures and the constant."""

import json
from typing import NamedTuple

import numpy as np
import pytest
import soundfile
import torch

from relrir_torch.audio.real_rooms import read_lines
from relrir_torch.simulate import shoebox_rirs
from studies.catalogue import STUDIES
from studies.context import PUBLISHED_RESULTS_DIR
from tests.scenes import RATE, SPEAKER_M, at_distance


class Room(NamedTuple):
    size_m: tuple[float, float, float]
    t60_s: float
    distances_m: tuple[float, ...]


ROOMS = {
    "bedroom": Room((4.0, 3.0, 2.5), 0.2, (0.6, 1.0, 1.7)),
    "kitchen": Room((5.0, 4.0, 2.6), 0.3, (0.8, 1.5, 2.6)),
    "lounge": Room((6.0, 4.5, 2.7), 0.4, (1.3, 2.2, 3.9)),
}
MANIFEST_DISTANCES_M = [distance_m for room in ROOMS.values() for distance_m in room.distances_m]


def write_rooms(folder, rooms, place=at_distance):
    for name, room in rooms.items():
        mics_m = torch.stack([place(distance_m) for distance_m in room.distances_m])
        taps = {"n_taps": round(room.t60_s * RATE), "sample_rate_hz": RATE, "lead_taps": 0}
        for index, rir in enumerate(shoebox_rirs(room.size_m, SPEAKER_M, mics_m, t60_s=room.t60_s, **taps)):
            soundfile.write(folder / f"{name}{index}.wav", rir, RATE, "FLOAT")
    return write_manifest(folder / "rooms.csv", rooms)


def write_manifest(path, rooms):
    lines = [
        f"{name}{index}.wav,{name},{distance_m},{np.prod(room.size_m)}"
        for name, room in rooms.items()
        for index, distance_m in enumerate(room.distances_m)
    ]
    path.write_text("\n".join(["file,room,distance_m,room_volume_m3", *lines]))
    return path


def published(study):
    return json.loads((PUBLISHED_RESULTS_DIR / STUDIES[study].file).read_text())[study]


def key_paths(figures):
    """The keys down to each value. Measured rooms count as one, because their names come from the manifest."""
    room_names = {*ROOMS, *(line["room"] for line in read_lines())}

    def below(value, path):
        if isinstance(value, dict):
            return set().union(*(below(v, (*path, "ROOM" if k in room_names else k)) for k, v in value.items()))
        return set().union(*(below(item, path) for item in value)) if isinstance(value, list) and value else {path}

    return below(figures, ())


def as_published(value):
    """Equal to `value` after rounding to the four digits of a result file."""
    return pytest.approx(value, rel=1e-3)


def error_pct(answers_m, truths_m):
    return 100 * np.mean(np.abs(np.divide(answers_m, truths_m) - 1))


def searched_constant_m(distances_m):
    """The best constant, found by trying each distance. The error is piecewise linear, so one of them is best."""
    return min(distances_m, key=lambda answer_m: error_pct(answer_m, distances_m))


def constants_without_each_m(distances_m):
    return np.array([searched_constant_m(np.delete(distances_m, case)) for case in range(len(distances_m))])
