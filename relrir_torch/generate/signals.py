"""What the loudspeaker plays."""

import copy
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import torch

from relrir_torch.clips import FRAME_SAMPLES, N_FOLDS, SAMPLE_RATE_HZ, VoicedClips
from relrir_torch.dsp import shift_band_down
from relrir_torch.errors import require
from relrir_torch.pair import MicPair
from relrir_torch.randomness import Draws

MAX_DURATION_S = 600.0
INAUDIBLE_BAND_HZ = (15_000, 20_000)


@dataclass(frozen=True, kw_only=True)
class Signal(ABC):
    """A source of waveforms."""

    duration_s: float = 8.0
    name: str = field(default="custom", compare=False)
    simulation_rate_hz: ClassVar[int] = SAMPLE_RATE_HZ
    analysis_rate_hz: ClassVar[int] = SAMPLE_RATE_HZ
    ultrasonic: ClassVar[bool] = False  # needs air absorption, and arrivals taken from the envelope
    n_folds: ClassVar[int] = N_FOLDS  # the room's choice, not a setting: see `for_folds`

    def __post_init__(self) -> None:
        require(
            0.3 <= self.duration_s <= MAX_DURATION_S,
            f"signal.duration_s must be 0.3 to {MAX_DURATION_S:g}, got {self.duration_s}",
        )

    @property
    def n_samples(self) -> int:
        """Length at the simulation's rate."""
        return round(self.duration_s * self.simulation_rate_hz)

    @abstractmethod
    def waveforms(self, draws: Draws, folds: torch.Tensor) -> tuple[torch.Tensor, list[str]]:
        """What is played, shape (batch, n_samples), and the clips that each row used."""

    def for_folds(self, n_folds: int) -> Self:
        """This signal with its material dealt out to that many folds."""
        dealt = copy.copy(self)
        object.__setattr__(dealt, "n_folds", n_folds)
        return dealt

    def to_analysis_rate(self, recording: torch.Tensor) -> torch.Tensor:
        """What the estimator is given of a recording (..., time)."""
        return recording

    def analysed(self, pair: MicPair) -> MicPair:
        """Both recordings of a pair at the analysis rate."""
        n_valid = (pair.n_valid * (self.analysis_rate_hz / self.simulation_rate_hz)).round().long()
        near, far = self.to_analysis_rate(pair.near), self.to_analysis_rate(pair.far)
        return MicPair(near, far, n_valid.clamp_max(near.shape[-1]), self.analysis_rate_hz).trimmed()


@dataclass(frozen=True, kw_only=True)
class WhiteNoise(Signal):
    """Gaussian white noise."""

    name: str = field(default="white", compare=False)

    def waveforms(self, draws: Draws, folds: torch.Tensor) -> tuple[torch.Tensor, list[str]]:
        return draws.normal("source", self.n_samples), [""] * len(folds)


@dataclass(frozen=True, kw_only=True)
class InaudibleProbe(Signal):
    """Noise from 15 to 20 kHz, which the estimator sees shifted to 0-5 kHz at 10 kHz (section 3.1)."""

    name: str = field(default="inaudible", compare=False)
    simulation_rate_hz: ClassVar[int] = 48_000
    analysis_rate_hz: ClassVar[int] = 2 * (INAUDIBLE_BAND_HZ[1] - INAUDIBLE_BAND_HZ[0])
    ultrasonic: ClassVar[bool] = True

    def waveforms(self, draws: Draws, folds: torch.Tensor) -> tuple[torch.Tensor, list[str]]:
        noise = draws.normal("source", self.n_samples)
        frequency_hz = torch.fft.rfftfreq(self.n_samples, 1 / self.simulation_rate_hz, device=noise.device)
        inside = (frequency_hz >= INAUDIBLE_BAND_HZ[0]) & (frequency_hz <= INAUDIBLE_BAND_HZ[1])
        return torch.fft.irfft(torch.fft.rfft(noise) * inside, self.n_samples), [""] * len(folds)

    def to_analysis_rate(self, recording: torch.Tensor) -> torch.Tensor:
        return shift_band_down(recording, self.simulation_rate_hz, *INAUDIBLE_BAND_HZ)


@dataclass(frozen=True, kw_only=True)
class Speech(Signal):
    """Voiced frames of a fold's clips, joined up to the first frame boundary at or past `duration_s`.

    Attributes:
        corpus: From `load_corpus`. A folder or "ljspeech" is loaded through the default cache.
    """

    corpus: VoicedClips
    duration_s: float = 10.0
    name: str = field(default="speech", compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "corpus", as_clips(self.corpus))

    @property
    def n_samples(self) -> int:
        return FRAME_SAMPLES * math.ceil(super().n_samples / FRAME_SAMPLES)

    def waveforms(self, draws: Draws, folds: torch.Tensor) -> tuple[torch.Tensor, list[str]]:
        return join_speech(self.corpus, draws, "speech", folds, self.n_samples, self.n_folds)


def as_clips(corpus: VoicedClips | Path | str | None) -> VoicedClips:
    """A corpus as it is, or loaded from what `load_corpus` takes."""
    if corpus is not None and not isinstance(corpus, Path | str):
        return corpus
    from relrir_torch.audio.corpus import load_corpus  # all else here works without the sound-file packages

    return load_corpus(corpus)


def join_speech(
    corpus: VoicedClips, draws: Draws, purpose: str, folds: torch.Tensor, n_samples: int, n_folds: int = N_FOLDS
) -> tuple[torch.Tensor, list[str]]:
    """For each row, its fold's clips in random order, from a random frame of the first.

    Returns:
        Waveforms of shape (batch, n_samples), and each row's clip names joined by "|".
    """
    device, n_frames = draws.rows.device, math.ceil(n_samples / FRAME_SAMPLES)
    bounds = torch.tensor(corpus.bounds, device=device) // FRAME_SAMPLES
    n_clips = len(bounds) - 1
    require(
        n_clips >= n_folds,
        f"each of the {n_folds} rooms or folds needs speech of its own, but the corpus has only {n_clips} clips",
    )
    lots = draws.uniform(purpose, 1 + math.ceil(n_clips / n_folds))
    own = folds[:, None] % n_folds + torch.arange(0, n_clips, n_folds, device=device)
    exists = own < n_clips
    # A row cannot need more clips than frames. A fold with too little speech starts again.
    turn = torch.arange(n_frames, device=device)
    order = lots[:, 1:].where(exists, math.inf).argsort(-1).gather(-1, turn % exists.sum(-1, keepdim=True))
    clips = own.gather(-1, order)

    first, stop = bounds[clips], bounds[clips + 1]
    first[:, 0] += (lots[:, 0] * (stop - first)[:, 0]).long()
    filled = (stop - first).cumsum(-1)
    place = torch.searchsorted(filled, turn.repeat(len(folds), 1), right=True)
    # Each frame is read and uploaded once, however many rows use it.
    frames, frame_of_row = ((stop - filled).gather(-1, place) + turn).unique(return_inverse=True)
    samples = corpus.read_frames(frames.cpu()).to(device)[frame_of_row].flatten(1)[:, :n_samples]
    n_used = place[:, -1].cpu().numpy() + 1
    names = np.array(corpus.names, dtype=object)[clips[:, : n_used.max()].cpu().numpy()]
    return samples / 32768, ["|".join(row[:count]) for row, count in zip(names, n_used, strict=True)]
