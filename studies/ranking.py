"""How often `relrir rank` finds the microphone that is nearest to the loudspeaker."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from relrir_torch.audio.clips import N_FOLDS
from relrir_torch.dsp import convolve
from relrir_torch.errors import require
from relrir_torch.generate import CONSUMER, FurnishedRooms, RandomRooms
from relrir_torch.generate.rooms.base import played_rir
from relrir_torch.generate.rooms.measured import Measurement
from relrir_torch.generate.rooms.random import DrawnRooms
from relrir_torch.generate.rooms.response_files import load_response
from relrir_torch.progress import ProgressBar
from relrir_torch.randomness import Draws
from studies.context import SIGNALS, BySize, Context, Figures
from studies.recordings import RATE_HZ, TEST_SEED, as_files, random_recorder, relrir, sound

N_MICROPHONES = BySize(published=6, tiny=2)
# The two signals take the groups in turn, so each of them gets half.
N_RANDOM_GROUPS = BySize(published=40, tiny=2)
N_FURNISHED_GROUPS = BySize(published=20, tiny=2)
N_GROUPS_PER_MEASURED_ROOM = BySize(published=6, tiny=1)
SOUND_S = BySize(published=8, tiny=4)

_CLEAR_WINNER_RATIO = 0.8  # the nearest must be 20% nearer than the next; in a closer race either answer serves
_MAX_EARLY_START_S = 1  # the search for a long offset has its own study, `unknown_clock`


@dataclass(frozen=True)
class MicrophoneGroup:
    """Several microphones that hear one loudspeaker.

    Attributes:
        near_rir: To the microphone at the loudspeaker, shape (taps,).
        far_rirs: To the microphones that are ranked, shape (microphones, taps).
        distances_m: Their distances from the loudspeaker, shape (microphones,).
    """

    near_rir: torch.Tensor
    far_rirs: torch.Tensor
    distances_m: np.ndarray


def ranking(context: Context) -> Figures:
    """The share of groups whose nearest microphone is ranked first, beside choosing the loudest and guessing."""
    n_microphones = context.sized(N_MICROPHONES)
    random = _simulated_groups(RandomRooms(positions_per_room=n_microphones))
    furnished = _simulated_groups(FurnishedRooms(positions_per_room=n_microphones))
    groups_by_rooms = {
        "random_rooms": list(itertools.islice(random, context.sized(N_RANDOM_GROUPS))),
        "furnished_rooms": list(itertools.islice(furnished, context.sized(N_FURNISHED_GROUPS))),
        "measured_rooms": _measured_groups(context),
    }
    return {
        rooms: {
            signal: _score_groups(context, groups[turn :: len(SIGNALS)], signal) for turn, signal in enumerate(SIGNALS)
        }
        for rooms, groups in groups_by_rooms.items()
    }


def _has_clear_winner(distances_m: np.ndarray) -> bool:
    nearest_m, next_m = np.sort(distances_m)[:2]
    return bool(nearest_m <= _CLEAR_WINNER_RATIO * next_m)


def _simulated_groups(rooms: DrawnRooms) -> Iterator[MicrophoneGroup]:
    """Groups without end, each in a room of its own."""
    devices = replace(CONSUMER, gain_db=0)  # the recorders add the gain
    for room in itertools.count():
        # The rows of one room are `N_FOLDS` apart.
        rows = N_FOLDS * (room * rooms.positions_per_room + torch.arange(rooms.positions_per_room))
        draws = Draws(TEST_SEED, rows)
        scenes = devices.alter_paths(rooms.scenes(draws, RATE_HZ), draws, RATE_HZ)
        if _has_clear_winner(scenes.distance_m.numpy()):
            yield MicrophoneGroup(scenes.near_rir[0], scenes.far_rir, scenes.distance_m.numpy())


def _measured_groups(context: Context) -> list[MicrophoneGroup]:
    generator = np.random.default_rng(0)
    return [
        _draw_measured_group(context, [line for line in context.measured.measurements if line.room == room], generator)
        for room in context.measured.room_names
        for _ in range(context.sized(N_GROUPS_PER_MEASURED_ROOM))
    ]


def _draw_measured_group(context: Context, lines: list[Measurement], generator: np.random.Generator) -> MicrophoneGroup:
    """One response for each of two or more of a room's distances. Few rooms have enough for a full group."""
    distances_m = np.unique([line.distance_m for line in lines])
    require(
        _has_clear_winner(distances_m[[0, -1]]),
        f"ranking needs two distances in each room that differ by {1 - _CLEAR_WINNER_RATIO:.0%}, "
        f"and {lines[0].room} has none",
    )
    largest_group = min(len(distances_m), context.sized(N_MICROPHONES))
    while True:
        chosen_m = generator.choice(distances_m, generator.integers(2, largest_group + 1), replace=False)
        if _has_clear_winner(chosen_m):
            break
    files = [generator.choice([str(line.file) for line in lines if line.distance_m == each_m]) for each_m in chosen_m]
    far_rirs = torch.stack([load_response(Path(file), RATE_HZ) for file in files])
    # The near signal is the one played, at about the level of the far ones.
    return MicrophoneGroup(played_rir(far_rirs[0]) * far_rirs.norm(dim=-1).mean(), far_rirs, chosen_m)


def _score_groups(context: Context, groups: list[MicrophoneGroup], signal: str) -> Figures:
    nearest_is_first, nearest_is_loudest = [], []
    for index, group in enumerate(ProgressBar(groups, signal, leave=False)):
        played = sound(context, signal, index, context.sized(SOUND_S))
        recordings = [
            random_recorder(index, f"microphone {k}", _MAX_EARLY_START_S).capture(far, RATE_HZ)
            for k, far in enumerate(convolve(played, group.far_rirs))
        ]
        with as_files([convolve(played, group.near_rir), *recordings]) as (near_file, *far_files):
            first_file = relrir("rank", near_file, *far_files).get("ranking", [None])[0]
        nearest = group.distances_m.argmin()
        nearest_is_first.append(first_file == str(far_files[nearest]))
        nearest_is_loudest.append(np.argmax([recording.square().mean() for recording in recordings]) == nearest)
    return {
        "n": len(groups),
        "nearest_first_pct": 100 * np.mean(nearest_is_first),
        "loudest_pct": 100 * np.mean(nearest_is_loudest),
        "chance_pct": 100 * np.mean([1 / len(group.distances_m) for group in groups]),
    }
