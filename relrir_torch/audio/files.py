"""Whole sound files in and out."""

from pathlib import Path

import numpy as np
import soundfile
import torch

from relrir_torch.audio.decode import decode
from relrir_torch.errors import require
from relrir_torch.storage import atomic_path


def read_audio(path: Path | str) -> tuple[torch.Tensor, int]:
    """Samples of shape (channels, time) at their stored level, and the sample rate."""
    blocks, rates_hz = zip(*decode(Path(path)), strict=True)
    return torch.from_numpy(np.concatenate(blocks).T), rates_hz[0]


def write_audio(path: Path | str, samples: torch.Tensor, sample_rate_hz: int) -> None:
    """Write samples (time,) or (channels, time) within ±1 as 24-bit WAV or FLAC, atomically."""
    path = Path(path)
    require(path.suffix.lower() in (".wav", ".flac"), f"{path} must end in .wav or .flac")
    require(samples.abs().max() <= 1, f"the samples for {path} would clip")
    with atomic_path(path) as temporary:
        soundfile.write(temporary, torch.atleast_2d(samples).T.cpu().numpy(), sample_rate_hz, "PCM_24")
