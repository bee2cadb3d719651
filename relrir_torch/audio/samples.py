"""Sound that a caller gives as NumPy arrays or tensors, in place of files."""

from collections.abc import Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from relrir_torch.audio.recording import Recording, Source
from relrir_torch.errors import InputError, require
from relrir_torch.mic_array import MAX_MICROPHONES

Samples = np.ndarray | torch.Tensor
Sound = Source | Samples


def as_sources(
    near: Sound,
    far: Sound | Sequence[Sound] | None,
    sample_rate_hz: int | None,
    near_channel: int | None = None,
    far_channel: int | None = None,
) -> tuple[Source, Source | list[Source] | None]:
    """Files and recordings as they are, and samples as recordings. Several far channels become a list."""
    if isinstance(far, Samples) and far.ndim == 2 and 1 < len(far) <= min(MAX_MICROPHONES, far.shape[1]):
        far = list(far)
    fars = [] if far is None else list(far) if isinstance(far, list | tuple) else [far]
    for name, sounds, channel in (("near", [near], near_channel), ("far", fars, far_channel)):
        require(
            channel is None or not any(isinstance(each, Samples) for each in sounds),
            f"{name}_channel chooses among a file's channels: of samples, pass only the channel that you want",
        )
    require(
        sample_rate_hz is None or not all(isinstance(each, Source) for each in (near, *fars)),
        "sample_rate_hz is only for arrays and tensors, since a file or a Recording has its own rate",
    )
    first = _as_source(near, sample_rate_hz, "near")
    if isinstance(far, list | tuple):
        return first, [_as_source(each, sample_rate_hz, f"far channel {n}") for n, each in enumerate(far, 1)]
    return first, None if far is None else _as_source(far, sample_rate_hz, "far")


def _as_source(sound: Any, sample_rate_hz: int | None, name: str) -> Source:
    if isinstance(sound, Source | PathLike):
        return sound if isinstance(sound, Source) else Path(sound)
    require(
        isinstance(sound, Samples),
        f"{name} must be a file, a Recording, a NumPy array or a tensor, got {type(sound).__name__}",
    )
    return Recording.from_samples(as_channel(sound, name), checked_rate_hz(sample_rate_hz, name), name)


def checked_rate_hz(sample_rate_hz: Any, name: str) -> int:
    """The rate that came with the samples that messages call `name`."""
    if sample_rate_hz is None:
        raise InputError(f"{name} is given as samples, so their rate is needed: pass sample_rate_hz, such as 16000")
    require(
        isinstance(sample_rate_hz, Real) and float(sample_rate_hz) > 0 and float(sample_rate_hz).is_integer(),
        f"sample_rate_hz must be a positive whole number, got {sample_rate_hz!r}",
    )
    return int(sample_rate_hz)


def as_channel(samples: Samples, name: str) -> torch.Tensor:
    """One channel as float32, shape (time,). Readers of sound files also give it as (1, time) or (time, 1).

    Integers are scaled as in a sound file, so that they have the same level as one.
    """
    is_real = not samples.is_complex() if isinstance(samples, torch.Tensor) else samples.dtype.kind in "iuf"
    require(is_real, f"{name} must hold real numbers, got {samples.dtype}")
    require(
        samples.squeeze().ndim == 1,
        f"{name} must be one channel of shape (time,), got {tuple(samples.shape)}: index the one that you want",
    )
    if isinstance(samples, torch.Tensor):
        samples = (samples.float() if samples.is_floating_point() else samples).numpy(force=True)
    values = samples.astype(np.float32).squeeze()
    if samples.dtype.kind in "iu":
        limits = np.iinfo(samples.dtype)
        full_scale = (limits.max - limits.min + 1) / 2
        values = (values - (limits.min + full_scale)) / full_scale
    return torch.from_numpy(values)
