"""Simulated sound files with known answers, as phones would record them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from relrir_torch.audio.files import write_audio
from relrir_torch.dsp import convolve, resample
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.generate.rooms.base import RIR_LEAD_TAPS
from relrir_torch.randomness import Draws
from relrir_torch.simulate import Recorder, shoebox_rirs
from relrir_torch.simulate.recorder import take_turns

# The room is an ordinary living room, with the loudspeaker near one corner.
_ROOM_M = (7.0, 5.0, 2.8)
_T60_S = 0.45
_SPEAKER_M = (1.1, 1.2, 1.2)
_BEARINGS_RAD = (0.1, 0.7)  # At these bearings from the loudspeaker, places up to 5 m away are inside the room.
# Devices that take turns stand in a rough ring.
_RING_CENTRE_SHARE = 0.45  # Its centre is at this share of each of the room's sizes, off the axes of symmetry.
_RING_RADII_M = (1.3, 2.0)
_RING_JITTER = 0.4  # A device is moved along the ring by up to this share of the gap to the next one.

# The devices.
FILE_RATE_HZ = 48_000  # Phones record at this rate.
SPACING_M = 0.05  # Each device's microphone is this far above its loudspeaker.
# A device's clock and gain are off by up to these amounts, either way.
_OFFSET_S = 0.4
_DRIFT_PPM = 80
_GAIN_DB = 10
_FILE_PEAK = 0.5  # At the highest gain, a file peaks at this share of full scale.


@dataclass
class Studio:
    """Writes simulated recordings into `folder`. Places, sounds, clocks and noise all follow from `seed`."""

    folder: Path
    seed: int

    def __post_init__(self) -> None:
        self.generator = np.random.default_rng(self.seed)
        self._n_files = 0

    def new_seed(self) -> int:
        """A different seed with each call."""
        return int(self.generator.integers(2**31))

    def noise(self, duration_s: float) -> torch.Tensor:
        """A sound to play, shape (time,)."""
        draws = Draws(self.new_seed(), torch.zeros(1, dtype=torch.int64))
        return draws.normal("take", round(duration_s * SAMPLE_RATE_HZ))[0]

    def hear(self, sound: torch.Tensor, distances_m: Sequence[float]) -> torch.Tensor:
        """`sound` at the near microphone and then at each distance, shape (1 + distances, time)."""
        bearings_rad = self.generator.uniform(*_BEARINGS_RAD, len(distances_m))
        away_m = [(d * math.cos(b), d * math.sin(b), 0) for d, b in zip(distances_m, bearings_rad, strict=True)]
        return convolve(sound, _responses(_SPEAKER_M, np.add(_SPEAKER_M, [(0, 0, SPACING_M), *away_m])))

    def response(self, distance_m: float) -> torch.Tensor:
        """The room's response at that distance, from the moment that the sound leaves, shape (taps,)."""
        impulse = torch.zeros(round(_T60_S * SAMPLE_RATE_HZ))
        impulse[0] = 1
        return self.hear(impulse, [distance_m])[1, RIR_LEAD_TAPS:]

    def record(self, sound: torch.Tensor, shared_clock: bool = False, reference_rms: float | None = None) -> Path:
        """Write `sound` (time,) as a device would: with noise 20 dB down, and by default its own clock and gain."""
        errors = self.generator.uniform(-1, 1, 3) * (_OFFSET_S, _DRIFT_PPM, _GAIN_DB) * (not shared_clock)
        offset_s, drift_ppm, gain_db = errors.tolist()
        heard = Recorder(offset_s, drift_ppm, seed=self.new_seed()).capture(sound, SAMPLE_RATE_HZ, reference_rms)
        heard = resample(heard, SAMPLE_RATE_HZ, FILE_RATE_HZ)
        self._n_files += 1
        file = self.folder / f"take-{self._n_files}.wav"
        write_audio(file, heard * (_FILE_PEAK * 10 ** ((gain_db - _GAIN_DB) / 20) / heard.abs().max()), FILE_RATE_HZ)
        return file

    def record_one_way(self, duration_s: float, distances_m: Sequence[float], shared_clock: bool = False) -> list[Path]:
        """The near file, and a far one for each distance."""
        near, *fars = self.hear(self.noise(duration_s), distances_m)
        reference_rms = float(fars[0].std())
        return [self.record(near, True, reference_rms), *(self.record(far, shared_clock) for far in fars)]

    def record_turns(self, n_devices: int, turn_s: float) -> tuple[list[Path], np.ndarray]:
        """Let devices in a rough ring play in turn. Returns each one's file, and their places (devices, 3)."""
        angles_rad = 2 * np.pi * (np.arange(n_devices) + self.generator.uniform(0, _RING_JITTER, n_devices)) / n_devices
        outwards = np.stack([np.cos(angles_rad), np.sin(angles_rad), 0 * angles_rad], -1)
        radii_m = self.generator.uniform(*_RING_RADII_M, (n_devices, 1))
        places_m = np.multiply(_ROOM_M, _RING_CENTRE_SHARE) + radii_m * outwards
        rirs = torch.stack([_responses(place_m, np.add(places_m, (0, 0, SPACING_M))) for place_m in places_m.tolist()])
        heard, others_rms = take_turns([self.noise(turn_s) for _ in places_m], rirs, SAMPLE_RATE_HZ)
        files = [self.record(sound, reference_rms=rms) for sound, rms in zip(heard, others_rms, strict=True)]
        return files, places_m


def _responses(source_m: Sequence[float], mics_m: np.ndarray) -> torch.Tensor:
    n_taps = round(_T60_S * SAMPLE_RATE_HZ)
    return shoebox_rirs(
        _ROOM_M,
        source_m,
        torch.tensor(mics_m),
        t60_s=_T60_S,
        n_taps=n_taps,
        sample_rate_hz=SAMPLE_RATE_HZ,
        lead_taps=RIR_LEAD_TAPS,
    ).float()
