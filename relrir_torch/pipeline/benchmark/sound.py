"""The benchmark's recordings. Each follows from its response alone, so two people get the same ones."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from scipy.signal import chirp, windows

from relrir_torch.audio.clips import VoicedClips
from relrir_torch.audio.recording import Recording
from relrir_torch.dsp import convolve_each
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.errors import require
from relrir_torch.generate.rooms.manifest import Measurement
from relrir_torch.generate.rooms.measured import MeasuredRooms
from relrir_torch.generate.speech import join_speech
from relrir_torch.randomness import Draws
from relrir_torch.simulate.recorder import Recorder

# Raise this with any change to the sounds, the rows or the scoring. Figures of two versions cannot be compared.
VERSION = 1
DEFAULT_SOUND = "mixed"
# Each sound, with the signals that take turns in it.
SOUNDS = {
    DEFAULT_SOUND: ("white", "speech"),
    "noise": ("white",),
    "speech": ("speech",),
    "chirp-1k": ("chirp-1k",),
    "chirp-4k": ("chirp-4k",),
}
_CHIRP_STARTS_HZ = {"chirp-1k": 1000, "chirp-4k": 4000}
_FADE_S = 0.01  # A chirp that started with a click would also play the band below it.
_DURATION_S = 8
_ECHO_S = 1  # The recordings go on for this long after the sound.
_SNR_DB = 20.0
_MAX_EARLY_START_S = 2.0  # The far device starts recording up to this long before the sound.
_MAX_DRIFT_PPM = 80.0
_MAX_GAIN_DB = 20.0
_SEED_DIGITS = 12  # of a response's hash


@dataclass(frozen=True)
class Case:
    """One line of the rooms' manifest, and the signal that is played through it."""

    index: int
    line: Measurement
    signal: str

    @property
    def seed(self) -> int:
        return int(self.line.content[:_SEED_DIGITS], 16)

    @property
    def draws(self) -> Draws:
        return Draws(self.seed, torch.zeros(1, dtype=torch.int64))


def cases(rooms: MeasuredRooms, sound: str = DEFAULT_SOUND) -> list[Case]:
    """One for each response. In each room the signals take turns, from the nearest response to the farthest."""
    require(sound in SOUNDS, f"the sound must be one of {', '.join(SOUNDS)}, got {sound!r}")
    lines = rooms.measurements
    order = sorted(range(len(lines)), key=lambda at: (lines[at].room, lines[at].distance_m, lines[at].content))
    return [
        Case(index, lines[index], signal)
        for _, indices in itertools.groupby(order, lambda at: lines[at].room)
        for index, signal in zip(indices, itertools.cycle(SOUNDS[sound]))
    ]


def record(rooms: MeasuredRooms, case: Case, speech: VoicedClips) -> tuple[Recording, Recording]:
    """The near and the far device's files. The far one has noise, a clock and a gain of its own."""
    near, far = at_microphones(rooms, case, speech)
    return (
        Recording.from_samples(near, SAMPLE_RATE_HZ, "the near recording"),
        Recording.from_samples(
            far_recorder(case.draws).capture(far, SAMPLE_RATE_HZ), SAMPLE_RATE_HZ, case.line.file.name
        ),
    )


def at_microphones(rooms: MeasuredRooms, case: Case, speech: VoicedClips) -> tuple[torch.Tensor, torch.Tensor]:
    """The near and the far sound before they are recorded, each of shape (time,)."""
    scenes = rooms.scenes(Draws(0, torch.tensor([case.index])), SAMPLE_RATE_HZ)
    played = torch.nn.functional.pad(
        played_sound(case.signal, case.draws, speech, _DURATION_S), (0, _ECHO_S * SAMPLE_RATE_HZ)
    )
    near, far = convolve_each(played, [scenes.near_rir, scenes.far_rir])
    return near[0], far[0]


def far_recorder(draws: Draws) -> Recorder:
    """The far device, which is the same for every sound."""
    start, drift, gain = draws.uniform("recorder", 3, -1, 1)[0].tolist()
    return Recorder(
        offset_s=_MAX_EARLY_START_S * abs(start),
        drift_ppm=_MAX_DRIFT_PPM * drift,
        gain_db=_MAX_GAIN_DB * gain,
        snr_db=_SNR_DB,
        seed=draws.seed,
    )


def played_sound(signal: str, draws: Draws, speech: VoicedClips, duration_s: int) -> torch.Tensor:
    """One of the signals of `SOUNDS`, shape (1, time)."""
    n_samples = duration_s * SAMPLE_RATE_HZ
    if signal == "speech":
        return join_speech(speech, draws, "source", draws.rows, n_samples, n_folds=1)[0]
    if signal == "white":
        return draws.normal("source", n_samples)
    time_s = np.arange(n_samples) / SAMPLE_RATE_HZ
    rising = chirp(time_s, _CHIRP_STARTS_HZ[signal], duration_s, SAMPLE_RATE_HZ / 2)
    return torch.from_numpy(rising * windows.tukey(n_samples, 2 * _FADE_S / duration_s)).float()[None]
