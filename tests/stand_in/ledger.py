"""What the stand-in counts, by the line of the package that caused it."""

import sys
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

SYNCHRONISATIONS, UPLOADS, LAUNCHES = "synchronisations", "uploads", "launches"
COMPLEX_END_BINS = "irfft calls with complex end bins"


@dataclass
class Usage:
    """What a stretch of code did on the device.

    Attributes:
        events: For each kind of event, how often each source line caused it.
        peak_bytes: The most memory that tensors held at once, beyond what they held at the start.
        peak_at: The line that reached that peak.
    """

    events: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    peak_bytes: int = 0
    peak_at: str = ""

    def count(self, kind: str) -> int:
        """The events of one kind, from all lines."""
        return self.events[kind].total()


def _calling_line() -> str:
    """The package's innermost line on the stack, and its caller, since the first is often a shared helper."""
    frame, lines = sys._getframe(), []
    while frame and len(lines) < 2:
        _, inside, file = frame.f_code.co_filename.rpartition("/relrir_torch/")
        if inside and file != "errors.py":
            lines.append(f"{file}:{frame.f_lineno}")
        frame = frame.f_back
    return " from ".join(lines) or "outside the package"


class Ledger:
    """The counts of all threads and both devices."""

    def __init__(self) -> None:
        self.allocated_bytes = 0
        self._storages: set[int] = set()
        self._usage, self._starting_bytes = Usage(), 0
        self._lock = threading.RLock()  # the garbage collector may free a tensor while the lock is held

    @contextmanager
    def recording(self) -> Iterator[Usage]:
        """Yield the usage of the block, which is complete once the block ends."""
        self._usage, self._starting_bytes = Usage(), self.allocated_bytes
        try:
            yield self._usage
        finally:
            self._usage = Usage()

    def note(self, *kinds: str) -> None:
        """Count one event of each kind."""
        for kind in kinds:
            with self._lock:
                self._usage.events[kind][_calling_line()] += 1

    def hold(self, storage: torch.UntypedStorage) -> None:
        """Count a storage as device memory until it is freed. Views share theirs, which counts once."""
        with self._lock:
            if storage._cdata in self._storages:
                return
            self._storages.add(storage._cdata)
            weakref.finalize(storage, self._release, storage._cdata, storage.nbytes())
            self.allocated_bytes += storage.nbytes()
            if (added_bytes := self.allocated_bytes - self._starting_bytes) > self._usage.peak_bytes:
                self._usage.peak_bytes, self._usage.peak_at = added_bytes, _calling_line()

    def _release(self, key: int, n_bytes: int) -> None:
        with self._lock:
            self._storages.remove(key)
            self.allocated_bytes -= n_bytes


LEDGER = Ledger()
