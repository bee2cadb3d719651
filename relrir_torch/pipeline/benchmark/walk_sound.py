"""The benchmark's walks: rests at a room's measured places, joined by pauses in which the wearer is taken to move."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch

from relrir_torch.audio.clips import VoicedClips
from relrir_torch.audio.places import distance_groups
from relrir_torch.audio.recording import Recording
from relrir_torch.dsp import convolve_each, excerpt
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.generate.rooms.base import RIR_LEAD_TAPS
from relrir_torch.generate.rooms.measured import MeasuredRooms
from relrir_torch.identify.arrival import SHADOWED_THRESHOLD_DB, first_arrival
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.pipeline.benchmark.sound import SOUNDS, Case, far_recorder, played_sound
from relrir_torch.randomness import Draws

MIN_SPAN = 1.6  # A walk's longest distance is at least this many times its shortest.
WALKS_PER_ROOM = 2
N_RESTS = 5
REST_S = 4
PAUSE_S = 2


@dataclass(frozen=True)
class WalkCase:
    """The responses at which the wearer rests, in order, and the signal that is played there."""

    rests: tuple[Case, ...]
    signal: str
    seed: int

    @property
    def room(self) -> str:
        return self.rests[0].line.room

    @property
    def distances_m(self) -> np.ndarray:
        """At each rest."""
        return np.array([rest.line.distance_m for rest in self.rests])

    @property
    def middles_s(self) -> np.ndarray:
        """The middle of each rest, on the near clock."""
        return REST_S / 2 + (REST_S + PAUSE_S) * np.arange(len(self.rests))


def walk_cases(cases: list[Case], sound: str, walks_per_room: int = WALKS_PER_ROOM) -> list[WalkCase]:
    """The walks of each room whose distances span `MIN_SPAN`. `cases` are sorted by room and distance."""
    walks = []
    for _, in_room in itertools.groupby(cases, lambda case: case.line.room):
        places = list(in_room)
        if places[-1].line.distance_m >= MIN_SPAN * places[0].line.distance_m:
            signals = itertools.islice(itertools.cycle(SOUNDS[sound]), walks_per_room)
            seeds = itertools.count(places[0].seed)
            walks += [
                WalkCase(_route(places, seed), signal, seed) for signal, seed in zip(signals, seeds, strict=False)
            ]
    return walks


def _route(places: list[Case], seed: int) -> tuple[Case, ...]:
    """The nearest and the farthest distance, and then any. A distance comes again only once all have come."""
    draws = Draws(seed, torch.zeros(1, dtype=torch.int64))
    group = distance_groups([place.line.distance_m for place in places])
    shuffled = draws.uniform("places", len(places))[0].argsort().numpy()
    visit = np.array([(group[shuffled[:rank]] == group[index]).sum() for rank, index in enumerate(shuffled)])
    is_between = ~np.isin(group[shuffled], [0, group.max()])
    chosen = shuffled[np.lexsort((is_between, visit))][:N_RESTS]
    return tuple(places[chosen[rank]] for rank in draws.uniform("order", len(chosen))[0].argsort().tolist())


def record_walk(rooms: MeasuredRooms, walk: WalkCase, speech: VoicedClips) -> tuple[Recording, Recording]:
    """The near and the far device's files. The far one has noise, a clock and a gain of its own."""
    turns = []
    for number, rest in enumerate(walk.rests):
        scenes = rooms.scenes(Draws(0, torch.tensor([rest.index])), SAMPLE_RATE_HZ)
        rirs = [scenes.near_rir, scenes.far_rir]
        if not rest.line.keeps_delay:
            rirs = [_arriving_after(scenes.near_rir, 0), _arriving_after(scenes.far_rir, rest.line.distance_m)]
        played = played_sound(walk.signal, Draws(walk.seed, torch.tensor([number])), speech, REST_S)
        turns.append(torch.cat(convolve_each(torch.nn.functional.pad(played, (0, PAUSE_S * SAMPLE_RATE_HZ)), rirs)))
    near, far = torch.cat(turns, -1)
    recorded = far_recorder(Draws(walk.seed, torch.zeros(1, dtype=torch.int64))).capture(far, SAMPLE_RATE_HZ)
    return (
        Recording.from_samples(near, SAMPLE_RATE_HZ, "the near recording"),
        Recording.from_samples(recorded, SAMPLE_RATE_HZ, f"a walk in {walk.room}"),
    )


def _arriving_after(rir: torch.Tensor, distance_m: float) -> torch.Tensor:
    """The response (1, taps), moved so that its first arrival has flown that far."""
    wanted_tap = RIR_LEAD_TAPS + distance_m / SPEED_OF_SOUND_M_S * SAMPLE_RATE_HZ
    late_taps = first_arrival(rir, threshold_db=SHADOWED_THRESHOLD_DB) - wanted_tap
    return excerpt(rir, late_taps.round().long(), rir.shape[-1])
