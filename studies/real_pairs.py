"""Pairs of public recordings from real devices, by rules that were fixed before any of them was answered.

The files lie in a folder as OWNER/REPOSITORY/COMMIT/PATH, where the repositories are GitHub's and COMMIT has eight
digits. Every file that a pattern below matches is used. The near recording is always the signal that was played.
"""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import scipy.io
import soundfile

from relrir_torch.audio.recording import Recording
from relrir_torch.errors import require

_CAPE_TOWN = "RavoDavo/Acoustic-Triangulation-using-TDOA/bf1a8df0"
_CAPE_TOWN_MICS_M = {1: (0, 0), 2: (0, 6.31), 3: (3.68, 0), 4: (3.68, 6.31)}
_CAPE_TOWN_SPEAKERS_M = ((1.84, 3.155), (2.86, 3.17))
_ROBOTS = "xrgman/ThesisResearch/{commit}/recordings/convolution"
_HOSPITAL_RATE_HZ = 16_000


class RealPair(NamedTuple):
    """What was played, what a device recorded, and their distance if the authors wrote it down."""

    near: Recording
    far: Recording
    distance_m: float | None = None


def cape_town(folder: Path) -> Iterator[RealPair]:
    """Four Raspberry Pis hear a chirp from one place and then from another. Each file is cut midway between the two."""
    played = Recording.open(_files(folder, f"{_CAPE_TOWN}/chirp_0_15000_5s.wav")[0])
    for log in _files(folder, f"{_CAPE_TOWN}/Example_Recordings/X_2p86_Y_3p17stats*/results.txt"):
        text = log.read_text(encoding="utf-8")
        for number, mic_m in _CAPE_TOWN_MICS_M.items():
            first_s, second_s = map(float, re.findall(rf"(?:T1|Tsnd) mic{number}: ([\d.]+)s", text)[:2])
            path = log.with_name(f"pi{number}.wav")
            samples, rate_hz = soundfile.read(path)
            cut = round((first_s + played.duration_s + second_s) / 2 * rate_hz)
            for part, speaker_m in zip((samples[:cut], samples[cut:]), _CAPE_TOWN_SPEAKERS_M, strict=True):
                far = Recording.from_samples(part, rate_hz, f"{path} from {speaker_m}")
                yield RealPair(played, far, math.dist(speaker_m, mic_m))


def robots_first(folder: Path) -> Iterator[RealPair]:
    """The first of a robot's six microphones hears a chirp code two or three times. The distances are unconfirmed."""
    return _robots(folder, played_commit="a89c9e99", recorded_commit="19e1a569")


def robots_second(folder: Path) -> Iterator[RealPair]:
    """The same with another code. The published file is cut to its start, since later it is not what was played."""
    return _robots(folder, played_commit="ce4b4892", recorded_commit="19be2657", n_matching=16_384)


def _robots(folder: Path, played_commit: str, recorded_commit: str, n_matching: int = -1) -> Iterator[RealPair]:
    (code,) = _files(folder, f"{_ROBOTS.format(commit=played_commit)}/encoding1.wav")
    samples, rate_hz = soundfile.read(code, n_matching)
    played = Recording.from_samples(samples, rate_hz, str(code))
    for path in _files(folder, f"{_ROBOTS.format(commit=recorded_commit)}/los/*cm_*deg.wav"):
        yield RealPair(played, Recording.open(path), int(path.name.partition("cm")[0]) / 100)


def hospital(folder: Path) -> Iterator[RealPair]:
    """Noise in three rooms, in most takes with music from elsewhere."""
    for path in _files(folder, "scientist375/Noise-Cancellation-For-Hospital-Rooms/2008ee92/RoomMeasurements/*.mat"):
        take = scipy.io.loadmat(path)
        near, far = (Recording.from_samples(take[key][:, 0], _HOSPITAL_RATE_HZ, f"{path} {key}") for key in "xy")
        yield RealPair(near, far)


def calls(folder: Path) -> Iterator[RealPair]:
    """Devices hear speech from their own loudspeaker. Most hear a talker too, and some are moved.

    A take named "nearend_singletalk" holds only the talker, so it shares no sound and is no pair.
    """
    for repository in ("breizhn/DTLN-aec/9d24e128", "fjiang9/NKF-AEC/8ac58fb8"):
        for path in _files(folder, f"{repository}/**/*_lpb.wav"):
            if "nearend_singletalk" not in path.name:
                yield RealPair(Recording.open(path), Recording.open(path.with_name(path.name.replace("_lpb", "_mic"))))


def sweeps(folder: Path) -> Iterator[RealPair]:
    """A logarithmic sweep, recorded at two places in one room."""
    data = "jaakkopasanen/Impulcifer/a4b6d45b/data"
    played = Recording.open(_files(folder, f"{data}/sweep-seg-FL-mono-6.15s-*.wav")[0])
    for path in _files(folder, f"{data}/demo/room-FC-*.wav"):
        yield RealPair(played, Recording.open(path))


def _files(folder: Path, pattern: str) -> list[Path]:
    paths = sorted(folder.glob(pattern))
    require(paths, f"{folder} has no {pattern}")
    return paths


SETS: dict[str, Callable[[Path], Iterator[RealPair]]] = {
    each.__name__: each for each in (cape_town, robots_first, robots_second, hospital, calls, sweeps)
}
