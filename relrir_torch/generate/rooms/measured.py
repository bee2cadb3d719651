"""Measured room responses from a manifest, in place of a simulated room."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import torch

from relrir_torch.audio.clips import N_FOLDS
from relrir_torch.audio.names import name_key
from relrir_torch.audio.places import Place
from relrir_torch.errors import InputError, require
from relrir_torch.features.room_volume import UNKNOWN_VOLUME_M3
from relrir_torch.generate.rooms import response_copies
from relrir_torch.generate.rooms.base import Room, Scenes, played_rir
from relrir_torch.generate.rooms.manifest import DIRECTION_COLUMNS, Measurement, read_manifest
from relrir_torch.generate.rooms.response_store import ResponseStore
from relrir_torch.mic_array import MicArray
from relrir_torch.progress import ProgressBar
from relrir_torch.randomness import Draws
from relrir_torch.simulate.pose import wrapped_deg
from relrir_torch.storage import fingerprint

_UNKNOWN_LABELS = "room_size_m", "source_position_m", "near_position_m", "source_heading_deg", "far_heading_deg"


@dataclass(frozen=True, kw_only=True)
class MeasuredRooms(Room):
    """Row i plays a new signal through line i mod n of the manifest. Each room is one fold.

    Attributes:
        manifest: A table of `file`, `room`, `distance_m` and optionally `near_file`, `room_volume_m3` and
            `delay_preserved`. Without a near response, the near signal is the one played. A SOFA file needs no
            `distance_m`. The manifest may also be one SOFA file or a folder of them, each of which is then a room.
            In a recipe with an array, a file's channels or receivers are its microphones, and the table may also
            have `azimuth_deg` and `elevation_deg`.
        up_to_m: Leave out lines farther than this.
        near_offset_m: From the loudspeaker to the microphone of each `near_file`.
    """

    manifest: Path
    up_to_m: float | None = None
    near_offset_m: float = 0.05
    _array: MicArray | None = field(default=None, repr=False)  # The recipe sets it, through `equipped`.
    measured: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "manifest", Path(self.manifest).expanduser())

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads the responses for itself, since they may take gigabytes."""
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    @functools.cached_property
    def _loaded(self) -> tuple[list[Measurement], ResponseStore]:
        return read_manifest(self.manifest, self.up_to_m, self._array)

    @functools.cached_property
    def measurements(self) -> list[Measurement]:
        """The responses in use. A room goes by the first spelling of its name, in lower case."""
        return self._loaded[0]

    @functools.cached_property
    def room_names(self) -> list[str]:
        """The rooms, in the order of their folds."""
        return sorted({line.room for line in self.measurements})

    @functools.cached_property
    def places(self) -> list[Place]:
        """Where each line was measured."""
        return [Place(name_key(line.room), "", line.distance_m) for line in self.measurements]

    @functools.cached_property
    def fingerprint(self) -> str:
        """Stands for the files' contents in cache keys."""
        lines = [line.identity for line in self.measurements]
        # More folds than usual are dealt other clips of speech.
        return fingerprint([lines, self.near_offset_m, *([self.n_folds] if self.n_folds > N_FOLDS else [])])

    @property
    def n_folds(self) -> int:
        return max(len(self.room_names), N_FOLDS)

    @property
    def filter_s(self) -> float:
        return 1.0

    @functools.cached_property
    def max_distance_m(self) -> float:
        return max(line.distance_m for line in self.measurements)

    @property
    def n_lines(self) -> int:
        return len(self.measurements)

    @functools.cached_property
    def _directions_deg(self) -> dict[str, torch.Tensor]:
        """The source's direction from each line's array, as far as every line gives it."""
        given = {name: [getattr(line, name) for line in self.measurements] for name in DIRECTION_COLUMNS}
        known = {name: torch.tensor(each, dtype=torch.float64) for name, each in given.items() if None not in each}
        return {name: wrapped_deg(each) if name == "azimuth_deg" else each for name, each in known.items()}

    @property
    def lacks(self) -> Collection[str]:
        return [name for name in (*_UNKNOWN_LABELS, *DIRECTION_COLUMNS) if name not in self._directions_deg]

    def equipped(self, array: MicArray | None, source: str | None) -> Room:
        require(
            source is None,
            "source=voice needs a simulated room, since measured responses have the source that they were measured "
            "with. To play speech through them, use signal=speech",
        )
        super().equipped(array, source)
        return self if array == self._array else replace(self, _array=array)

    def check(self, sample_rate_hz: int, air_absorption: bool) -> None:
        self._loaded[1].check_rates(sample_rate_hz)
        if self._copy_across_rooms:
            first, second = self._copy_across_rooms
            raise InputError(
                f"{self.manifest}, lines {first.line_number} and {second.line_number} list the same response "
                f"({first.file.name}, {second.file.name}) under the rooms {first.room!r} and {second.room!r}, so it "
                "would be both trained and tested on: remove one line, or give the rooms one name"
            )

    @functools.cached_property
    def contents(self) -> list[str]:
        """For each line, a short hash of the far response's sound, whatever file holds it."""
        return [line.content for line in self.measurements]

    @functools.cached_property
    def _copy_across_rooms(self) -> tuple[Measurement, Measurement] | None:
        """Two lines that give one response to different rooms."""
        if len(self.room_names) == 1:
            return None
        lines, first_with = self.measurements, dict[str, Measurement]()
        for line in lines:
            first = first_with.setdefault(line.content, line)
            if first.room != line.room:
                return first, line
        shown = ProgressBar(lines, "looking for copies", unit="response", delay=2, leave=False)
        responses = (self._loaded[1][line.far] for line in shown)
        found = response_copies.copy_across_rooms(responses, [line.room for line in lines])
        return found and (lines[found[0]], lines[found[1]])

    @functools.cached_property
    def _by_line(self) -> dict[str, torch.Tensor]:
        """What every batch asks for. Going through all lines each time would make long manifests slow."""
        lines, fold_of = self.measurements, {room: fold for fold, room in enumerate(self.room_names)}
        volumes_m3 = [line.room_volume_m3 or UNKNOWN_VOLUME_M3 for line in lines]
        return {
            "fold": torch.tensor([fold_of[line.room] for line in lines]),
            "volume_m3": torch.tensor(volumes_m3, dtype=torch.float64),
            "keeps_delay": torch.tensor([line.keeps_delay for line in lines]),
            **self._directions_deg,
        }

    def _of_rows(self, name: str, rows: torch.Tensor) -> torch.Tensor:
        return self._by_line[name].to(rows.device)[rows % self.n_lines]

    def folds(self, rows: torch.Tensor) -> torch.Tensor:
        return self._of_rows("fold", rows)

    def volumes_m3(self, draws: Draws) -> torch.Tensor:
        return self._of_rows("volume_m3", draws.rows)

    def keeps_delay(self, rows: torch.Tensor) -> torch.Tensor:
        return self._of_rows("keeps_delay", rows)

    def scenes(
        self, draws: Draws, sample_rate_hz: int, air_absorption: bool = False, array: MicArray | None = None
    ) -> Scenes:
        require(
            array == self._array, "measured rooms read an array's responses once `equipped` with it, as in a Recipe"
        )
        used, line_of_row = (draws.rows % self.n_lines).unique(return_inverse=True)
        lines = [self.measurements[line] for line in used.tolist()]
        near, far = (
            torch.stack([response(line, sample_rate_hz) for line in lines]).to(used.device)[line_of_row]
            for response in (self._near_response, self.far_response)
        )
        lengths_m = [(line.distance_m, 0 if line.near is None else self.near_offset_m) for line in lines]
        distance_m, offset_m = far.new_tensor(lengths_m, dtype=torch.float64)[line_of_row].T
        labels = {name: self._of_rows(name, draws.rows) for name in self._directions_deg}
        position_m = distance_m.new_zeros(len(far), 3)
        return Scenes(near, far, distance_m, offset_m, position_m, self.folds(draws.rows), labels=labels)

    def far_response(self, line: Measurement, sample_rate_hz: int) -> torch.Tensor:
        """The first two seconds of one of its `measurements`, with time zero at `RIR_LEAD_TAPS`.

        The shape is (taps,), or (mics, taps) for an array.
        """
        store = self._loaded[1]
        if self._array is None:
            return store.taps(line.far, sample_rate_hz)
        return torch.stack([store.taps(line.far + mic, sample_rate_hz) for mic in range(len(self._array))])

    def _near_response(self, line: Measurement, sample_rate_hz: int) -> torch.Tensor:
        store = self._loaded[1]
        if line.near is None:
            return played_rir(store.taps(line.far, sample_rate_hz))
        return store.taps(line.near, sample_rate_hz)
