"""Eighteen measured rooms from five public databases: fetching them, and converting them to a manifest.

`real_rooms.csv` has a line for each response, with its labels, its source file and that file's checksum.
"""

import csv
import functools
import io
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from filelock import FileLock
from scipy.io import loadmat

from relrir_torch.audio.download import PublishedFile, fetch_file
from relrir_torch.errors import InputError
from relrir_torch.progress import ProgressBar
from relrir_torch.storage import atomic_path, cache_folder, file_sha256, write_text

LINES_FILE = Path(__file__).with_suffix(".csv")
MIRROR_VARIABLE = "RELRIR_ROOMS_URL"  # names another server that has the files at the same paths
_GITHUB_FILES_URL = "https://raw.githubusercontent.com"
_KEPT_S = 2  # No row reads more of a response.
# The general model was designed with these rooms in view. The others are for testing.
DEVELOPMENT_ROOMS = ("air_booth", "air_office", "r3vival", "reverb_mediumroom1", "reverb_smallroom2", "surrey_room_c")


@dataclass(frozen=True)
class Database:
    """Where a database's files are on GitHub, and whose they are.

    Attributes:
        keeps_delay: Whether its responses start when the sound leaves.
    """

    repository: str
    commit: str
    credit: str
    keeps_delay: bool


DATABASES = {
    "air": Database(
        "ShotaroUeji/creating_sofa_air",
        "5c08d22238f6842091b63d9593d52853a4b4e47f",
        "The Aachen Impulse Response database: M. Jeub, M. Schäfer and P. Vary, RWTH Aachen University. MIT licence.",
        keeps_delay=True,
    ),
    "r3vival": Database(
        "facebookresearch/R3VIVAL",
        "0dca1929d6c119641284ccb34c06abafa3e0edce",
        "R3VIVAL: S. V. Amengual Garí and others, Meta Reality Labs. CC BY 4.0.",
        keeps_delay=False,
    ),
    "surrey": Database(
        "philgzl/iosr-real-brirs-wav",
        "9790a1beca053a7ca76a5a0d455fc70526e2775f",
        "The IoSR's binaural responses of real rooms: C. Hummersone, University of Surrey. MIT licence.",
        keeps_delay=False,
    ),
    "dechorate": Database(
        "Chutlhu/dEchorate",
        "d3e664f1e7a7d46241d7f7b3b3761448686b9537",
        "dEchorate: D. Di Carlo, S. Gannot and others. MIT licence.",
        keeps_delay=True,
    ),
    "reverb2014": Database(
        "MihawkHu/DCASE2020_task1",
        "23b6777e91c91c1f08338fdd9721f081c00b5a22",
        "The REVERB Challenge 2014: its organisers. Reportedly Apache 2.0, in OpenSLR 28; we have not checked.",
        keeps_delay=False,
    ),
}


@functools.cache
def read_lines() -> list[dict[str, str]]:
    """The lines of `LINES_FILE`. Reading them needs no download."""
    return list(csv.DictReader(LINES_FILE.read_text(encoding="utf-8").splitlines()))


def real_rooms_manifest(cache_dir: Path | str | None = None) -> Path:
    """The rooms' manifest in the cache. The first call fetches and converts them, and every call credits them."""
    cache_dir = cache_folder(cache_dir)
    manifest = cache_dir / "real_rooms" / file_sha256(LINES_FILE)[:16] / "manifest.csv"
    if not manifest.exists():  # It is written last, so a read-only cache needs no lock.
        manifest.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(manifest.parent.parent / ".lock"):
            if not manifest.exists():
                _fetch(cache_dir / "downloads")
                _convert(cache_dir / "downloads", manifest)
    _credit_once()
    return manifest


@functools.cache
def _credit_once() -> None:
    print("The real rooms come from:", *(each.credit for each in DATABASES.values()), sep="\n  ", file=sys.stderr)


def _source(downloads: Path, line: dict[str, str]) -> Path:
    """A clone of the repository puts the file at the same place as a download."""
    return downloads / DATABASES[line["database"]].repository / line["path"]


def _fetch(downloads: Path) -> None:
    files, server = {}, os.environ.get(MIRROR_VARIABLE, _GITHUB_FILES_URL).rstrip("/")
    for line in read_lines():
        database = DATABASES[line["database"]]
        url = f"{server}/{database.repository}/{database.commit}/{line['path']}"
        files[_source(downloads, line)] = PublishedFile(line["path"], url, int(line["n_bytes"]), line["sha256"])
    n_bytes = sum(file.n_bytes for file in files.values())
    try:
        with ProgressBar(desc="fetching the real rooms", total=n_bytes, unit="B", unit_scale=True, delay=1) as bar:
            for path, file in files.items():
                fetch_file(file, path, bar)
    except InputError as error:
        lacking = {line["database"] for line in read_lines() if not _source(downloads, line).exists()}
        places = [
            f"\n  https://github.com/{each.repository} at commit {each.commit} into {downloads / each.repository}"
            for name, each in DATABASES.items()
            if name in lacking
        ]
        advice = ". Or fetch these elsewhere, and copy each one's files:" if places else ""
        raise InputError(f"{error}{advice}{';'.join(places)}") from error


def _convert(downloads: Path, manifest: Path) -> None:
    """One mono file for each line, at the source's own rate and gain."""
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["file", "room", "distance_m", "room_volume_m3", "delay_preserved"])
    for number, line in enumerate(ProgressBar(read_lines(), "converting", unit="response", delay=1, leave=False)):
        channels, rate_hz = _read_channels(_source(downloads, line))
        name = f"{number:03d}_{line['room']}.wav"
        with atomic_path(manifest.with_name(name)) as temporary:
            soundfile.write(temporary, channels[: _KEPT_S * rate_hz, int(line["channel"]) - 1], rate_hz, "FLOAT")
        keeps_delay = "yes" if DATABASES[line["database"]].keeps_delay else "no"
        writer.writerow([name, line["room"], line["distance_m"], line["room_volume_m3"], keeps_delay])
    write_text(manifest, table.getvalue())


def _read_channels(path: Path) -> tuple[np.ndarray, int]:
    """The samples (taps, channels) and their rate."""
    if path.suffix == ".wav":
        return soundfile.read(path, always_2d=True)
    content = loadmat(path, squeeze_me=True)
    if "h_air" in content:
        return content["h_air"][:, None], int(content["air_info"]["fs"])
    return content["rirs"], int(content["fs"])
