"""Following a moving wearer while the samples arrive."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from relrir_torch.applications.tracking.delay import DEFAULT_RANGE_M, DelayTracker, Fix, check_range
from relrir_torch.applications.tracking.stream import Chunk, checked_chunks
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.streaming import WalkTracker
from relrir_torch.errors import require
from relrir_torch.identify.clock import Clock
from relrir_torch.ranging.estimate import open_model
from relrir_torch.ranging.path import check_lengths, speed_of_sound_m_s


class Tracker:
    """A causal tracker. Push chunks of any size, and get a `Fix` for every 0.16 s, about 0.1 s late.

    Memory is bounded while both streams are fed at the same pace, and chunk sizes do not change the result.

    Args:
        sample_rate_hz: The near stream's rate, and the far stream's too unless `far_rate_hz` is given.
        clock: The default is a shared clock. With "unknown", the walk itself gives the scale, and the first fixes come
            once 2 s or more of sound have been found in both streams. A `Clock`, as from `start_clock`, says which far
            sample is simultaneous with each near one, both counted at 16 kHz.
        start_m: The distance when the sound begins, if it and the clock are known.
        near_offset_m: The distance from the loudspeaker to the near microphone.
        temperature_c: The air's temperature, which sets the speed of sound.
        max_distance_m: The largest distance that is searched. The computing time grows with it.
        far_rate_hz: The far stream's rate.
        room_volume_m3: This and the next two are as for `estimate_distance`, and only serve an unknown clock.
    """

    def __init__(
        self,
        sample_rate_hz: int,
        *,
        clock: Clock | Literal["unknown", "shared"] | None = None,
        start_m: float | None = None,
        near_offset_m: float = 0.0,
        temperature_c: float = 20.0,
        max_distance_m: float = DEFAULT_RANGE_M,
        far_rate_hz: int | None = None,
        room_volume_m3: float | None = None,
        model: Path | str | None = None,
        imports: Sequence[str] = (),
    ) -> None:
        check_lengths(near_offset_m=near_offset_m)
        check_range(max_distance_m)
        speed_of_sound_m_s(temperature_c)  # An impossible temperature is refused now, and not at the first sound.
        require(
            isinstance(clock, Clock) or clock in (None, "shared", "unknown"),
            f"the clock must be 'shared', 'unknown' or a Clock, got {clock!r}",
        )
        self._tracker: DelayTracker | WalkTracker
        if clock == "unknown":
            require(start_m is None, "to use start_m with an unknown clock, give clock=start_clock(near, far, start_m)")
            reader = RestReader(open_model(model, "unknown", imports), room_volume_m3)
            rates_hz = sample_rate_hz, far_rate_hz or sample_rate_hz
            self._tracker = WalkTracker(rates_hz, reader, temperature_c, max_distance_m)
            return
        require(not (room_volume_m3 or model or imports), "room_volume_m3, model and imports need clock='unknown'")
        self._tracker = DelayTracker(
            sample_rate_hz,
            clock=clock if isinstance(clock, Clock) else None,
            start_m=start_m,
            near_offset_m=near_offset_m,
            temperature_c=temperature_c,
            max_distance_m=max_distance_m,
            far_rate_hz=far_rate_hz,
        )

    def push(self, near: Chunk, far: Chunk) -> list[Fix]:
        """Take the next samples of each stream, shape (time,), and return the fixes that they complete."""
        return self._tracker.push(*checked_chunks(near, far))
