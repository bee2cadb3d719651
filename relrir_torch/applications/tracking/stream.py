"""The tracker's input: chunks of two streams at their own rates, or two recordings that are read as such."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.audio.recording import Recording, Source
from relrir_torch.dsp import RESAMPLING_MARGIN_S, excerpt, read_resampled
from relrir_torch.errors import require
from relrir_torch.pair import check_finite
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.listening import BandRecording, listen_to_pair

_CHUNK_S = 5  # Files are read this much at a time, which bounds the memory and does not change the result.

Chunk = torch.Tensor | np.ndarray


def checked_chunks(near: Chunk, far: Chunk) -> tuple[torch.Tensor, torch.Tensor]:
    """The next samples of both streams, as float32 of shape (time,)."""
    near, far = (torch.as_tensor(chunk).detach().cpu().float() for chunk in (near, far))
    require(
        near.ndim == far.ndim == 1, f"chunks must have shape (time,), got {tuple(near.shape)} and {tuple(far.shape)}"
    )
    check_finite(near=near, far=far)
    return near, far


def listen_to_audible_pair(
    near: Source, far: Source | None, near_channel: int | None = None, far_channel: int | None = None
) -> list[BandRecording]:
    """`listen_to_pair`, for a sound that can be tracked."""
    pair = listen_to_pair(near, far, near_channel, far_channel)
    require(not pair[0].band.ultrasonic, "tracking needs audible sound: Doppler shifts blur the inaudible probe")
    return pair


def as_streams(near: Recording, far: Recording, n_samples: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """At least that many samples of both recordings, in chunks at `RATE_HZ`."""
    chunk = _CHUNK_S * RATE_HZ
    for start in ProgressBar(
        range(0, n_samples, chunk), "tracking", unit="s", unit_scale=_CHUNK_S, delay=5, leave=False
    ):
        yield near.read(start, chunk, RATE_HZ), far.read(start, chunk, RATE_HZ)


class StreamBuffer:
    """The samples of one stream that are still needed. Positions count from the stream's start, at `RATE_HZ`."""

    def __init__(self, sample_rate_hz: int) -> None:
        require(8000 <= sample_rate_hz <= 384_000, f"the sample rate must be 8 to 384 kHz, got {sample_rate_hz}")
        self._rate_hz = sample_rate_hz
        self._samples = torch.zeros(0)
        self._n_dropped = 0
        # The resampler needs sound on both sides of an excerpt, and starts where the two rates' samples coincide.
        common_period_s = 1 / math.gcd(sample_rate_hz, RATE_HZ)
        self._margin_s = 0.0 if sample_rate_hz == RATE_HZ else RESAMPLING_MARGIN_S + common_period_s

    def append(self, chunk: torch.Tensor) -> None:
        """Add the stream's next samples."""
        self._samples = torch.cat([self._samples, chunk])

    def can_read_to(self, stop: int) -> bool:
        """Whether enough of the stream has arrived to read up to `stop`."""
        return self._n_dropped + len(self._samples) >= (stop / RATE_HZ + self._margin_s) * self._rate_hz

    def read(self, start: int, stop: int) -> torch.Tensor:
        """An excerpt, shape (stop - start,). What comes before it is dropped, so no later read may start earlier."""
        samples = self.peek(start, stop)
        self.drop_before(start)
        return samples

    def peek(self, start: int, stop: int) -> torch.Tensor:
        """The same, but nothing is dropped."""
        return read_resampled(self._read_at_own_rate, self._rate_hz, RATE_HZ, start, stop - start)

    def drop_before(self, start: int) -> None:
        """Forget what no read from `start` on needs."""
        first_needed = math.floor((start / RATE_HZ - self._margin_s) * self._rate_hz) - 1
        n_spent = min(first_needed - self._n_dropped, len(self._samples))
        if n_spent > 0:
            self._n_dropped += n_spent
            self._samples = self._samples[n_spent:]

    def _read_at_own_rate(self, first: int, count: int) -> torch.Tensor:
        """`count` samples, with zeros for those that are not held."""
        index = first - self._n_dropped
        held = self._samples[max(index, 0) :][:count]
        never_empty = torch.nn.functional.pad(held, (0, 1))
        return excerpt(never_empty[None], torch.tensor([min(index, 0)]), count)[0]
