"""Real noise from a folder of recordings, which comes from one place in the room or from all sides."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from relrir_torch.audio.clips import VoicedClips
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.errors import require
from relrir_torch.generate.rooms.base import Room
from relrir_torch.generate.row_source import RowSource
from relrir_torch.generate.signals import Signal
from relrir_torch.randomness import Draws
from relrir_torch.simulate.coherence import diffuse_noise

CLIP_PREFIX = "noise:"  # marks the noise's clips in the column `clips`
_WINDOW_SAMPLES = 1024  # Diffuse noise follows the recording in steps of 32 ms and 16 Hz.
_HOP_SAMPLES = _WINDOW_SAMPLES // 2


@dataclass(frozen=True, kw_only=True)
class Noise:
    """Recorded noise that all microphones hear, besides their own noise of `snr_db`. Each fold has its own clips.

    Attributes:
        corpus: A folder of recordings, or what `load_noise` gives.
        field: "point" plays it from a random place in each row's room. "diffuse" makes it come from all sides.
        level_db: Its level at the far device, relative to the signal there.
        spread_db: Each row's level is drawn uniformly within ± this.
        share: The share of the rows that have it. None means all.
    """

    corpus: VoicedClips
    field: Literal["diffuse", "point"] = "diffuse"
    level_db: float = -10.0
    spread_db: float = 0.0
    share: float | None = None

    def __post_init__(self) -> None:
        require(self.field in ("diffuse", "point"), f"noise.field must be diffuse or point, got {self.field!r}")
        require(-100 <= self.level_db <= 40, f"noise.level_db must be -100 to 40, got {self.level_db}")
        require(0 <= self.spread_db <= 60, f"noise.spread_db must be 0 to 60, got {self.spread_db}")
        require(self.corpus is not None, "noise.corpus must name a folder of recordings")
        if isinstance(self.corpus, Path | str):
            from relrir_torch.audio.corpus import load_noise  # all else here works without the sound-file packages

            object.__setattr__(self, "corpus", load_noise(self.corpus))

    def check(self, room: RowSource, signal: Signal) -> None:
        """Raise unless it can be added to that signal in that room."""
        require(isinstance(room, Room), "noise.corpus cannot be added to recorded pairs")
        require(
            signal.simulation_rate_hz == SAMPLE_RATE_HZ,
            f"noise.corpus is played at {SAMPLE_RATE_HZ} Hz, so it needs an audible signal at that rate",
        )
        require(
            self.field == "diffuse" or not room.measured,
            "noise.field=point needs a simulated room, since a measured one has no response from the noise's place: "
            "use noise.field=diffuse",
        )
        n_clips, n_folds = len(self.corpus.names), room.n_folds
        require(
            n_clips >= n_folds,
            f"each of the {n_folds} rooms needs noise of its own, but the corpus has only {n_clips} clips: "
            f"load it with relrir_torch.audio.corpus.load_noise(folder, n_folds={n_folds})",
        )


def from_all_sides(
    sound: torch.Tensor, draws: Draws, offsets_m: torch.Tensor | None, sample_rate_hz: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """A diffuse field with the spectrogram of `sound` (batch, time), at the near microphone and at the far device.

    One recording cannot give the independent sounds of a diffuse field: its parts differ in spectrum, and those of a
    hum are not independent. So white noise with the field's coherence is given the recording's level at each time and
    frequency. The near microphone is too far from the others to be coherent with them.

    Returns:
        Shape (batch, time), and the same again or, for an array's `offsets_m` (mics, 3), (batch, mics, time).
    """
    n_samples, window = sound.shape[-1], torch.hann_window(_WINDOW_SAMPLES, device=sound.device)
    # With whole hops, two windows cover the last samples too. The fading end of one alone would be amplified.
    n_padded = n_samples + -n_samples % _HOP_SAMPLES

    def spectrogram(signal: torch.Tensor) -> torch.Tensor:
        return torch.stft(signal, _WINDOW_SAMPLES, _HOP_SAMPLES, window=window, return_complex=True)

    magnitude = spectrogram(torch.nn.functional.pad(sound, (0, n_padded - n_samples))).abs()

    def shaped(white: torch.Tensor) -> torch.Tensor:
        return torch.istft(spectrogram(white) * magnitude, _WINDOW_SAMPLES, _HOP_SAMPLES, window=window)[:, :n_samples]

    near = shaped(draws.normal("diffuse noise, near", n_padded))
    if offsets_m is None:
        return near, shaped(draws.normal("diffuse noise, far", n_padded))
    white = draws.normal("diffuse noise, far", len(offsets_m) * n_padded).unflatten(1, (-1, n_padded))
    return near, torch.stack([shaped(each) for each in diffuse_noise(white, offsets_m, sample_rate_hz).unbind(1)], 1)
