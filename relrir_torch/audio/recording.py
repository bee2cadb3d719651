"""One channel of a recording, of any length, read in excerpts."""

import copy
import functools
import hashlib
import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from relrir_torch.audio.decode import decode, has_undeclared_delay
from relrir_torch.dsp import RESAMPLING_MARGIN_S, read_resampled
from relrir_torch.errors import require
from relrir_torch.progress import ProgressBar

_IN_MEMORY_BYTES = 2**25  # This holds about three minutes at 48 kHz. A longer recording goes to a temporary file.
_RATES_HZ = (8_000, 384_000)  # These are the rates that audio devices use, from a telephone's up.
_BLOCK_S = 5  # Sound is resampled, and kept, in blocks this long.
_CLIPPED_PEAK_SHARE = 0.9999  # The two ends of a 16-bit range differ by less than this.
_KEPT_BLOCKS = 20  # This covers a search for the clock offset, which reads 30 s of sound and 31 s on each side.


class Recording:
    """Samples at their own rate and level. Past 32 MB they wait in a temporary file, not in memory.

    Attributes:
        name: What messages call it.
        peak: The largest magnitude among its samples.
        digest: A hash, which is equal for recordings with equal samples.
        n_channels: How many channels the file had.
        file: The file, if it came from one.
    """

    def __init__(self, name: str, blocks: Iterable[tuple[np.ndarray, int]], channel: int = 1) -> None:
        """Keep one `channel`, counted from 1, of (frames, channels) blocks that come with their rate."""
        self.name, self.n_samples, self.peak = name, 0, 0.0
        self.file: Path | None = None
        self._store = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._store.close)
        self._blocks: dict[tuple[int, int], torch.Tensor] = {}  # The block that was read last comes last.
        digest = hashlib.sha256()
        for block, self.sample_rate_hz in blocks:
            self.n_channels = block.shape[1]
            require(1 <= channel <= self.n_channels, f"{name} has no channel {channel}: it has {self.n_channels}")
            samples = np.ascontiguousarray(block[:, channel - 1], np.float32)
            self._store.write(samples.data)
            digest.update(samples.data)
            self.n_samples += len(samples)
            self.peak = max(self.peak, float(np.abs(samples).max()))
        self.digest = digest.hexdigest()
        require(
            _RATES_HZ[0] <= self.sample_rate_hz <= _RATES_HZ[1],
            f"{name} is sampled at {self.sample_rate_hz} Hz; the bandwidth of 8 to 384 kHz sampling is needed",
        )

    @classmethod
    def open(cls, path: Path | str, channel: int = 1) -> "Recording":
        """Decode a sound file."""

        def blocks() -> Iterator[tuple[np.ndarray, int]]:
            with ProgressBar(desc=f"reading {Path(path).name}", unit="s", unit_scale=True, delay=2, leave=False) as bar:
                for block, rate_hz in decode(Path(path)):
                    bar.update(len(block) / rate_hz)
                    yield block, rate_hz

        recording = cls(str(path), blocks(), channel)
        recording.file = Path(path)
        return recording

    @classmethod
    def from_samples(
        cls, samples: torch.Tensor | np.ndarray, sample_rate_hz: int, name: str = "samples"
    ) -> "Recording":
        """Wrap samples of shape (time,)."""
        values = torch.as_tensor(samples).detach().cpu().float()
        require(values.ndim == 1 and len(values), f"{name} must have shape (time,), got {tuple(values.shape)}")
        require(values.isfinite().all(), f"{name} holds NaN or infinite samples")
        return cls(name, [(values.numpy()[:, None], sample_rate_hz)])

    def __repr__(self) -> str:
        return f"<Recording: {self.name}, {self.duration_s:.2f} s at {self.sample_rate_hz} Hz>"

    @property
    def duration_s(self) -> float:
        """The length by its own clock."""
        return self.n_samples / self.sample_rate_hz

    @functools.cached_property
    def is_constant(self) -> bool:
        """Whether all its samples are equal, as a dead microphone's are."""
        size = _BLOCK_S * self.sample_rate_hz
        blocks = (self._read(start, min(size, self.n_samples - start)) for start in range(0, self.n_samples, size))
        return all((block == self._read(0, 1)).all() for block in blocks)

    @functools.cached_property
    def has_undeclared_delay(self) -> bool:
        """Whether its file's codec starts the sound late by an amount that the file does not state."""
        return self.file is not None and has_undeclared_delay(self.file)

    def declared_at(self, sample_rate_hz: int) -> "Recording":
        """The same samples, as if their file declared another rate. They can be read as long as this one lives."""
        other = copy.copy(self)
        other.sample_rate_hz, other._blocks = sample_rate_hz, {}
        return other

    def until(self, stop_s: float) -> "Recording":
        """The same samples, as if the recorder had been stopped by then. They can be read as long as this one lives."""
        other = self.declared_at(self.sample_rate_hz)
        other.n_samples = min(round(stop_s * self.sample_rate_hz), self.n_samples)
        return other

    def is_from_file_of(self, other: "Recording") -> bool:
        """Whether both are channels of one file, and so have the same latency."""
        return self.file is not None and self.file == other.file

    @functools.cached_property
    def clipped_share(self) -> float:
        """The share of its samples that stay at its peak. It is 0 for a binary code, which has no other level."""
        n_flat = n_between = 0
        for start in range(0, self.n_samples, _BLOCK_S * self.sample_rate_hz):
            size = self._read(start, _BLOCK_S * self.sample_rate_hz).abs()
            at_peak = size >= _CLIPPED_PEAK_SHARE * self.peak
            n_flat += int((at_peak[1:] & at_peak[:-1]).sum())
            n_between += int((~at_peak & (size > 0)).sum())
        return n_flat / self.n_samples if n_between else 0.0

    def read(self, start: int, length: int, sample_rate_hz: int | None = None) -> torch.Tensor:
        """`length` samples from `start`, both counted at `sample_rate_hz`. Zero outside the recording."""
        if sample_rate_hz is None or sample_rate_hz == self.sample_rate_hz or length <= 0:
            return self._read(start, length)
        size = _BLOCK_S * sample_rate_hz
        firsts = range(start - start % size, start + length, size)
        return torch.cat(
            [self._block(first, sample_rate_hz)[max(start - first, 0) : start + length - first] for first in firsts]
        )

    def _block(self, first: int, sample_rate_hz: int) -> torch.Tensor:
        """One block at another rate. Every stage reads the same sound again, so the latest blocks are kept."""
        size, key = _BLOCK_S * sample_rate_hz, (first, sample_rate_hz)
        block = self._blocks.pop(key, None)
        if block is None:
            block = torch.zeros(size)
            # Farther outside the recording than the filter rings, there is nothing to compute.
            low = max(-math.ceil(RESAMPLING_MARGIN_S * sample_rate_hz) - first, 0)
            high = min(math.ceil((self.duration_s + RESAMPLING_MARGIN_S) * sample_rate_hz) - first, size)
            if low < high:
                block[low:high] = read_resampled(
                    self._read, self.sample_rate_hz, sample_rate_hz, first + low, high - low
                )
        self._blocks[key] = block
        if len(self._blocks) > _KEPT_BLOCKS:
            del self._blocks[next(iter(self._blocks))]
        return block

    def _read(self, start: int, length: int) -> torch.Tensor:
        samples = np.zeros(length, np.float32)
        first, last = max(start, 0), min(start + length, self.n_samples)
        if first < last:
            self._store.seek(4 * first)
            self._store.readinto(samples[first - start : last - start].data.cast("B"))
        return torch.from_numpy(samples)


Source = Recording | Path | str


def as_recording(source: Source, channel: int | None = None) -> Recording:
    """Pass a recording through, or open one `channel` of a file.

    The default is the first channel, because a mix of the channels would be comb-filtered.
    """
    return source if isinstance(source, Recording) else Recording.open(source, 1 if channel is None else channel)
