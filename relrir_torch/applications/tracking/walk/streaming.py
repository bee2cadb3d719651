"""A walk while its samples arrive."""

from contextlib import suppress

import torch

from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.applications.tracking.stream import StreamBuffer
from relrir_torch.applications.tracking.walk.listener import WalkListener
from relrir_torch.applications.tracking.walk.opening import rough_lag_s
from relrir_torch.applications.tracking.walk.posterior import infer_scale
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.scale import Scale, unscaled_fix
from relrir_torch.audio.recording import Recording
from relrir_torch.errors import InputError
from relrir_torch.ranging.align.search import MAX_OFFSET_S
from relrir_torch.ranging.listening import listen

_ATTEMPT_SAMPLES = 2 * RATE_HZ  # The sound is sought this often, until it is found,
_SEARCHED_SAMPLES = round((MAX_OFFSET_S + 6) * RATE_HZ)  # in this much of what came last.
_MAX_FRUITLESS_SAMPLES = 10 * RATE_HZ  # A lag that gives no evidence for this long was wrong, and is sought anew.
_PIECE_SAMPLES = RATE_HZ // 25  # Both streams go on at 16 kHz in such pieces, so that chunk sizes change nothing.


class WalkTracker:
    """What `Tracker` does with an unknown clock. It gives no fix until it has found a sound in both streams."""

    def __init__(
        self, rates_hz: tuple[int, int], reader: RestReader, temperature_c: float, max_distance_m: float
    ) -> None:
        self._streams = [StreamBuffer(rate_hz) for rate_hz in rates_hz]
        self._reader, self._temperature_c, self._max_distance_m = reader, temperature_c, max_distance_m
        self._n_read = self._found_at = 0
        self._unmatched = torch.zeros(2, 0)
        self._listener: WalkListener | None = None
        self._start_s = 0.0  # The listener's time counts from here.
        self._scale: Scale | None = None

    def push(self, near: torch.Tensor, far: torch.Tensor) -> list[Fix]:
        """Take the next samples of each stream, and return the fixes that they complete."""
        for stream, chunk in zip(self._streams, (near, far), strict=True):
            stream.append(chunk)
        fixes = []
        while self._can_read_to(stop := self._n_read + (_PIECE_SAMPLES if self._listener else _ATTEMPT_SAMPLES)):
            both = torch.stack([stream.read(self._n_read, stop) for stream in self._streams])
            self._n_read = stop
            fixes += self._follow(both if self._listener else self._search(both))
            if not self._scale and self._n_read > self._found_at + _MAX_FRUITLESS_SAMPLES:
                self._listener = None
        return fixes

    def _can_read_to(self, stop: int) -> bool:
        return all(stream.can_read_to(stop) for stream in self._streams)

    def _search(self, both: torch.Tensor) -> torch.Tensor:
        """Look for the sound in these samples (2, time) and the earlier ones. Returns them all."""
        both = self._unmatched = torch.cat([self._unmatched, both], -1)[:, -_SEARCHED_SAMPLES:]
        with suppress(InputError):
            self._listener = WalkListener(
                (RATE_HZ, RATE_HZ),
                rough_lag_s(*listen(*(Recording.from_samples(each, RATE_HZ) for each in both))),
                temperature_c=self._temperature_c,
                max_distance_m=self._max_distance_m,
                previews=True,
            )
            self._found_at = self._n_read
            self._start_s, self._unmatched = (self._n_read - both.shape[-1]) / RATE_HZ, torch.zeros(2, 0)
        return both

    def _follow(self, both: torch.Tensor) -> list[Fix]:
        listener, fixes = self._listener, []
        for block in listener.blocks(*both) if listener else ():
            assert listener
            if listener.evidence.has_news:
                self._scale = infer_scale(listener.evidence, self._reader, self._max_distance_m)
            tracked = listener.pseudorange(block)
            if listener.ongoing_rest:
                tracked = listener.ongoing_rest.mended(tracked, listener.speed_m_s)
            fix = self._scale.fix(tracked) if self._scale else unscaled_fix(block.time_s)
            fixes.append(fix._replace(time_s=self._start_s + fix.time_s))
        return fixes
