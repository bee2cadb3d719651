"""The benchmark's recordings, heard as `relrir estimate` and `relrir track` hear them with an unknown clock."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from relrir_torch.applications.tracking.delay import DEFAULT_RANGE_M
from relrir_torch.applications.tracking.walk.recorded import HeardWalk, hear_walk
from relrir_torch.audio.corpus import load_corpus
from relrir_torch.audio.real_rooms import DEVELOPMENT_ROOMS
from relrir_torch.device.threads import map_rows, serial_torch
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.errors import InputError, require
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.generate.rooms.measured import MeasuredRooms
from relrir_torch.generate.rooms.real import RealRooms
from relrir_torch.pipeline.benchmark.sound import DEFAULT_SOUND, Case, cases, record
from relrir_torch.pipeline.benchmark.walk_sound import WALKS_PER_ROOM, WalkCase, record_walk, walk_cases
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.estimate import room_path
from relrir_torch.ranging.judge.one_way import one_way_crossing
from relrir_torch.ranging.listening import listen_to_pair
from relrir_torch.ranging.path import AcousticPath
from relrir_torch.ranging.settings import PairSettings
from relrir_torch.storage import fingerprint


@dataclass(frozen=True)
class Heard:
    """A case with its crossing, or else with the reason why its recordings could not be aligned."""

    case: Case
    crossing: Crossing | None
    refusal: str = ""
    _paths: dict[Preprocessing, tuple[AcousticPath, float]] = field(default_factory=dict, repr=False)

    def timed_path(self, preprocessing: Preprocessing) -> tuple[AcousticPath, float]:
        """The response, which is estimated once for each preprocessing, and the CPU seconds that this took.

        Raises:
            InputError: `estimate` would refuse the recordings.
        """
        if self.crossing is None:
            raise InputError(self.refusal)
        if preprocessing not in self._paths:
            started = time.thread_time()
            self._paths[preprocessing] = room_path(self.crossing, preprocessing), time.thread_time() - started
        return self._paths[preprocessing]


@dataclass(frozen=True, kw_only=True)
class Recordings:
    """One pair of recordings for each measured response. A pair is made and aligned when it is first needed.

    Attributes:
        development_rooms: The names of those in which choices are made. The others are for testing.
        development_only: Play nothing in the test rooms.
        sound: One of `SOUNDS`.
        walks_per_room: In those whose distances differ enough.
        keep: Hold each aligned pair and its responses in memory, so that they serve several calls.
    """

    rooms: MeasuredRooms
    development_rooms: tuple[str, ...] = ()
    development_only: bool = False
    sound: str = DEFAULT_SOUND
    walks_per_room: int = WALKS_PER_ROOM
    keep: bool = True
    cache_dir: Path | str | None = None
    _kept: dict[Case | WalkCase, Any] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        require(self.cases, "a manifest's rooms are all for testing, so it has no development rooms")

    @classmethod
    def open(
        cls,
        manifest: Path | str | None = None,
        *,
        sound: str = DEFAULT_SOUND,
        keep: bool = True,
        cache_dir: Path | str | None = None,
    ) -> Self:
        """In the rooms of a manifest, which are all for testing, or else in the public ones."""
        rooms = MeasuredRooms(manifest=Path(manifest)) if manifest else RealRooms(cache_dir=cache_dir)
        rooms.check(SAMPLE_RATE_HZ, False)
        development = () if manifest else tuple(DEVELOPMENT_ROOMS)
        return cls(rooms=rooms, development_rooms=development, sound=sound, keep=keep, cache_dir=cache_dir)

    def development(self) -> Self:
        """Those of the development rooms alone. What either has aligned serves both."""
        return replace(self, development_only=True)

    @cached_property
    def cases(self) -> list[Case]:
        """What is played where."""
        every = cases(self.rooms, self.sound)
        return [case for case in every if not self.development_only or case.line.room in self.development_rooms]

    @cached_property
    def walks(self) -> list[WalkCase]:
        """Which walks are taken where."""
        return walk_cases(self.cases, self.sound, self.walks_per_room)

    @property
    def fingerprint(self) -> str:
        """Stands for all that the figures take from the rooms: their responses, distances and volumes."""
        return fingerprint([[case.line.identity, case.line.room_volume_m3] for case in self.cases])

    def split_of(self, room: str) -> str:
        """What the room is used for."""
        return "development" if room in self.development_rooms else "test"

    def map[Result](self, work: Callable[[Heard], Result]) -> list[Result]:
        """What `work` makes of each of the `cases`, on all cores."""
        speech = load_corpus(None, self.cache_dir)

        def hear(case: Case) -> Heard:
            try:
                return Heard(case, one_way_crossing(*listen_to_pair(*record(self.rooms, case, speech), None, None)))
            except InputError as error:
                return Heard(case, None, str(error))

        return self._map(self.cases, hear, lambda _, heard: work(heard), "recording")

    def map_walks[Result](self, work: Callable[[WalkCase, HeardWalk | None], Result]) -> list[Result]:
        """What `work` makes of each of the `walks`. It gets None for one that `relrir track` would refuse."""
        speech = load_corpus(None, self.cache_dir)

        def hear(walk: WalkCase) -> HeardWalk | None:
            try:
                near, far = listen_to_pair(*record_walk(self.rooms, walk, speech))
                return hear_walk(near, far, PairSettings(clock="unknown"), DEFAULT_RANGE_M, smooth=True)
            except InputError:
                return None

        return self._map(self.walks, hear, work, "walk")

    def _map[Key: (Case, WalkCase), Found, Result](
        self, keys: Sequence[Key], hear: Callable[[Key], Found], work: Callable[[Key, Found], Result], unit: str
    ) -> list[Result]:
        if not keys:
            return []
        bar = ProgressBar(desc="benchmark", total=len(keys), unit=unit, mininterval=1)

        def work_on(index: int) -> Result:
            torch.set_num_threads(1)  # each new thread starts with MKL's own default
            key = keys[index]
            heard = self._kept.get(key) or hear(key)
            if self.keep:
                self._kept[key] = heard
            result = work(key, heard)
            bar.update()
            return result

        with serial_torch() as n_threads, bar:
            return map_rows(work_on, len(keys), n_threads)
