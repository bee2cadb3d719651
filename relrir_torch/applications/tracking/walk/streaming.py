"""A walk while its samples arrive."""

from collections import deque

import torch

from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.applications.tracking.stream import StreamBuffer
from relrir_torch.applications.tracking.walk.listener import WalkListener
from relrir_torch.applications.tracking.walk.opening import rough_lag_s
from relrir_torch.applications.tracking.walk.posterior import infer_scale
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.scale import Scale, in_doubt, unscaled_fix
from relrir_torch.audio.recording import Recording
from relrir_torch.errors import InputError
from relrir_torch.ranging.align.search import MAX_OFFSET_S
from relrir_torch.ranging.listening import listen

_ATTEMPT_SAMPLES = 2 * RATE_HZ  # The sound is sought this often, while the wearer is lost,
_SEARCHED_SAMPLES = round((MAX_OFFSET_S + 6) * RATE_HZ)  # in this much of what came last.
_PIECE_SAMPLES = RATE_HZ // 25  # Both streams go on at 16 kHz in such pieces, so that chunk sizes change nothing.


class WalkTracker:
    """What `Tracker` does with an unknown clock. It gives no fix until it has found a sound in both streams."""

    def __init__(
        self, rates_hz: tuple[int, int], reader: RestReader, temperature_c: float, max_distance_m: float
    ) -> None:
        self._streams = [StreamBuffer(rate_hz) for rate_hz in rates_hz]
        self._reader, self._temperature_c, self._max_distance_m = reader, temperature_c, max_distance_m
        self._n_read = 0
        self._unmatched: deque[torch.Tensor] = deque(maxlen=_SEARCHED_SAMPLES // _PIECE_SAMPLES)
        self._listener: WalkListener | None = None
        self._start_s = 0.0  # The listener's time counts from here.
        self._scale: Scale | None = None
        self._latest_s = -1.0  # of the fixes that were given

    def push(self, near: torch.Tensor, far: torch.Tensor) -> list[Fix]:
        """Take the next samples of each stream, and return the fixes that they complete."""
        for stream, chunk in zip(self._streams, (near, far), strict=True):
            stream.append(chunk)
        fixes = []
        while all(stream.can_read_to(self._n_read + _PIECE_SAMPLES) for stream in self._streams):
            both = torch.stack([stream.read(self._n_read, self._n_read + _PIECE_SAMPLES) for stream in self._streams])
            self._n_read += _PIECE_SAMPLES
            if self._listener and (self._listener.ongoing_rest or not self._listener.n_unsure):
                self._unmatched.clear()
            else:
                self._unmatched.append(both)
                is_lost = not self._listener or self._listener.is_lost
                if is_lost and self._n_read % _ATTEMPT_SAMPLES == 0 and self._starts_anew():
                    both = torch.cat(list(self._unmatched), -1)
            if self._listener:
                fixes += self._follow(self._listener, both)
        return fixes

    def _starts_anew(self) -> bool:
        """Seek the sound. If it lies outside the listener's grid, as after a stream skipped, the old scale is void."""
        try:
            both = torch.cat(list(self._unmatched), -1)
            lag_s = rough_lag_s(*listen(*(Recording.from_samples(each, RATE_HZ) for each in both)))
        except InputError:
            return False
        if self._listener and self._listener.can_reach(lag_s):
            self._unmatched.clear()
            return False
        self._listener = WalkListener(
            (RATE_HZ, RATE_HZ),
            lag_s,
            temperature_c=self._temperature_c,
            max_distance_m=self._max_distance_m,
            previews=True,
        )
        self._start_s, self._scale = (self._n_read - both.shape[-1]) / RATE_HZ, None
        return True

    def _follow(self, listener: WalkListener, both: torch.Tensor) -> list[Fix]:
        fixes = []
        for block in listener.blocks(both[0], both[1]):
            if listener.evidence.has_news:
                self._scale = infer_scale(listener.evidence, self._reader, self._max_distance_m)
            tracked, rest = listener.pseudorange(block), listener.ongoing_rest
            fix = unscaled_fix(block.time_s)
            if self._scale:
                fix = self._scale.fix(rest.mended(tracked, listener.speed_m_s) if rest else tracked)
            if listener.is_lost and not rest:
                fix = in_doubt(fix)
            if self._start_s + fix.time_s > self._latest_s:  # A new listener hears again what the last one could not.
                self._latest_s = self._start_s + fix.time_s
                fixes.append(fix._replace(time_s=self._latest_s))
        return fixes
