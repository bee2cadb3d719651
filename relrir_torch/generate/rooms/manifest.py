"""Reading a manifest of measured responses, and each file that it names once."""

import functools
import math
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from relrir_torch.audio.names import name_key
from relrir_torch.audio.sofa import SofaIndex, SofaResponse, is_sofa, read_sofa
from relrir_torch.audio.tables import Entry, is_blank, read_table, volume_of_each_room
from relrir_torch.errors import require
from relrir_torch.features.room_volume import is_room_volume
from relrir_torch.generate.rooms.response_files import (
    Response,
    checked_channels,
    read_channels,
    read_response,
    silences_s,
)
from relrir_torch.generate.rooms.response_store import ResponseStore
from relrir_torch.mic_array import MicArray
from relrir_torch.progress import ProgressBar
from relrir_torch.storage import file_sha256

_OPTIONAL_COLUMNS = ("distance_m", "near_file", "room_volume_m3", "delay_preserved")
DIRECTION_COLUMNS = ("azimuth_deg", "elevation_deg")  # These are read only for an array.
_SAME_PLACE_SHARE = 0.25  # A receiver that is off by this share of the array's radius is another microphone.


@dataclass(frozen=True)
class _Line:
    """A line of the manifest, or a file of a folder. A SOFA file's distance is 0, since it brings its own."""

    file: Path
    room: str
    line_number: int
    distance_m: float = 0.0
    near_file: Path | None = None
    room_volume_m3: float | None = None
    keeps_delay: bool = True
    azimuth_deg: float | None = None
    elevation_deg: float | None = None


@dataclass(frozen=True, kw_only=True)
class Measurement(_Line):
    """One response, or an array's. A line of the manifest that names a SOFA file gives one for each that it holds.

    Attributes:
        far: Its index in the store. An array's other channels follow it there.
        near: Likewise for the near response, if there is one.
        content: A short hash of its first channel's sound, whatever file holds it.
        identity: All that its rows depend on. Users' cache keys are made of this.
    """

    far: int
    near: int | None
    content: str
    identity: tuple[Any, ...]


def read_manifest(
    manifest: Path, up_to_m: float | None, array: MicArray | None = None
) -> tuple[list[Measurement], ResponseStore]:
    """The responses within `up_to_m` of a table, a SOFA file or a folder of them. It says what it leaves out."""
    entries = []
    if manifest.is_dir() or is_sofa(manifest):
        lines = [_Line(file, name_key(file.stem), number) for number, file in enumerate(_sofa_files(manifest), 1)]
    else:
        entries = read_table(manifest, ("file", "room"), _OPTIONAL_COLUMNS + (DIRECTION_COLUMNS if array else ()))
        lines = list(_listed_lines(entries))
    with ProgressBar(desc="reading responses", total=len(lines), unit="response", delay=2, leave=False) as bar:
        reader = _Reader(up_to_m, array, bar)
        for line in lines:
            (reader.read_sofa if is_sofa(line.file) else reader.read_sound)(line)
    require(reader.found, f"{manifest} has no line within {up_to_m} m")
    reader.store.finish()
    for column in DIRECTION_COLUMNS:
        lacking = [f"line {each.line_number}" for each in reader.found if getattr(each, column) is None]
        if 0 < len(lacking) < len(reader.found):
            reader.notes[f"lines without {column}, which leave all rows without that label"] = lacking
    claims = [(line.room, line.room_volume_m3, f"line {line.line_number}") for line in lines]
    volumes_m3 = volume_of_each_room(manifest, [*claims, *reader.sofa_volumes])
    if entries:
        entries[0].header.report()
    for note, names in reader.notes.items():
        print(f"{manifest}: {note}: {len(names)}, the first in {names[0]}", file=sys.stderr)
    return [replace(each, room_volume_m3=volumes_m3.get(name_key(each.room))) for each in reader.found], reader.store


def _sofa_files(manifest: Path) -> list[Path]:
    if not manifest.is_dir():
        return [manifest]
    # macOS leaves a hidden "._name.sofa" beside each file on a shared disk.
    files = sorted(file for file in manifest.iterdir() if is_sofa(file) and not file.name.startswith("."))
    require(files, f"{manifest} holds no SOFA files: give a table of file, room and distance_m")
    return files


def _listed_lines(entries: list[Entry]) -> Iterator[_Line]:
    header, spellings = entries[0].header, dict[str, str]()
    for entry in entries:
        name = " ".join(entry.text("room").casefold().split())
        file, room = entry.file("file"), spellings.setdefault(name_key(name), name)
        near_file = None if is_blank(entry.cells["near_file"]) else entry.file("near_file")
        if is_sofa(file):
            require(not near_file, f"{entry.where}: a SOFA file cannot have a near_file")
            for column in ("distance_m", *DIRECTION_COLUMNS):
                require(
                    is_blank(entry.cells[column]),
                    f"{entry.where}: leave {column} empty, since a SOFA file's own positions give it",
                )
        else:
            require(
                "distance_m" in header.columns,
                f"{header.table} has no header row with the column distance_m: it has {', '.join(header.cells)}",
            )
        distance_m = 0 if is_sofa(file) else entry.distance_m()
        keeps_delay = "delay_preserved" not in header.columns or _is_yes(entry.cells["delay_preserved"])
        direction_deg = entry.angle_deg("azimuth_deg", 360), entry.angle_deg("elevation_deg", 90)
        yield _Line(file, room, entry.line, distance_m, near_file, entry.room_volume_m3(), keeps_delay, *direction_deg)


def _is_yes(cell: str) -> bool:
    return cell.casefold() in ("yes", "y", "true", "1")  # A spreadsheet saves a tick box as TRUE.


@dataclass
class _Reader:
    """Gathers the lines' responses.

    Attributes:
        sofa_volumes: The claims for `volume_of_each_room` that SOFA files make.
        notes: For each thing that the user should know, the file of every response that it concerns.
    """

    up_to_m: float | None
    array: MicArray | None
    bar: ProgressBar
    store: ResponseStore = field(default_factory=ResponseStore)
    found: list[Measurement] = field(default_factory=list)
    sofa_volumes: list[tuple[str, float, str]] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._sha256 = functools.cache(file_sha256)
        self._read_near = functools.lru_cache(maxsize=16)(read_response)  # Many lines share one.
        self._n_mics = len(self.array) if self.array else None

    def read_sound(self, line: _Line) -> None:
        if self._is_wanted(line):
            far = read_channels(line.file, self._n_mics)
            self._add(line, far, self._read_near(line.near_file) if line.near_file else None)
        self.bar.update()

    def read_sofa(self, line: _Line) -> None:
        with closing(read_sofa(line.file, is_array=bool(self.array))) as responses:
            for each in responses:
                if not any(each.which):  # Only now is it known how many the line stands for.
                    self.bar.total += each.n_in_file - 1
                    self._note("Ambisonic channels after the first, which are left out", line, each.n_left_out)
                if is_room_volume(each.room_volume_m3):
                    self.sofa_volumes.append((line.room, each.room_volume_m3, f"the RoomVolume of {line.file.name}"))
                elif each.room_volume_m3 > 0:
                    self._note("responses whose RoomVolume no room has, which is ignored", line)
                if self._is_wanted(own := replace(line, distance_m=each.distance_m)):
                    receiver = "" if self.array else f", receiver {each.which.receiver + 1}"
                    name = f"{line.file} (measurement {each.which.measurement + 1}{receiver})"
                    far = checked_channels(each.samples, each.rate_hz, name, self._n_mics)
                    self._add(self._with_direction(own, each), far, None, each.which)
                self.bar.update()

    def _with_direction(self, line: _Line, response: SofaResponse) -> _Line:
        if self.array is None or response.receivers_m is None or response.emitter_m is None:
            return line
        offsets_m = self.array.offsets_m().numpy()
        gap_m, radius_m = (
            np.linalg.norm(each, axis=-1).max() for each in (response.receivers_m - offsets_m, offsets_m)
        )
        if gap_m > _SAME_PLACE_SHARE * radius_m:
            self._note("responses whose ReceiverPosition disagrees with array=, which is used", line)
        x, y, z = response.emitter_m
        azimuth, elevation = math.atan2(y, x), math.atan2(z, math.hypot(x, y))
        return replace(line, azimuth_deg=math.degrees(azimuth), elevation_deg=math.degrees(elevation))

    def _note(self, note: str, line: _Line, count: int = 1) -> None:
        if count:
            self.notes.setdefault(note, []).extend([line.file.name] * count)

    def _is_wanted(self, line: _Line) -> bool:
        if self.up_to_m is None or line.distance_m <= self.up_to_m:
            return True
        self._note(f"responses beyond room.up_to_m={self.up_to_m:g}, which are left out", line)
        return False

    def _add(self, line: _Line, far: list[Response], near: Response | None, which: SofaIndex | tuple[()] = ()) -> None:
        far_cut_s, near_cut_s = cuts_s = silences_s(far, near, line.distance_m)
        if far_cut_s != near_cut_s:
            self._note("responses that start late, whose silence is cut and whose timing is not scored", line)
            line = replace(line, keeps_delay=False)
        far = [channel.excerpt(far_cut_s) for channel in far]
        indices = [self.store.add(channel) for channel in far]
        direction_deg = (line.azimuth_deg, line.elevation_deg) if self.array else ()
        hashes = self._sha256(line.file), line.near_file and self._sha256(line.near_file)
        self.found.append(
            Measurement(
                **vars(line),
                far=indices[0],
                near=self.store.add(near.excerpt(near_cut_s)) if near else None,
                content=far[0].content(),
                identity=(
                    *hashes,
                    line.room,
                    line.distance_m,
                    *which,
                    *(cuts_s if any(cuts_s) else ()),
                    *direction_deg,
                ),
            )
        )
