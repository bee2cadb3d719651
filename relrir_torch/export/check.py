"""Simulated pairs, with what the package itself answers for them, to which an exported file is held."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from relrir_torch.audio.recording import Recording
from relrir_torch.dsp import convolve
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.export.formats import Inputs, Runner
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.ranging.estimate import Estimate, SavedModel, estimate_pair
from relrir_torch.ranging.listening import listen_to_pair
from relrir_torch.ranging.settings import PairSettings
from relrir_torch.ranging.untimed import with_volume
from relrir_torch.rows import Rows
from relrir_torch.simulate import Recorder, shoebox_rirs

MAX_DIFFERENCE = 0.02
_ROOM_M = (5.5, 4.2, 2.6)
_SPEAKER_M, _NEAR_M = (1.1, 1.3, 0.9), (1.1, 1.3, 0.95)
_FARS_M = ((2.0, 1.7, 1.3), (2.9, 2.4, 1.5), (4.2, 3.1, 1.2))
_EARLY_STARTS_S = (0.0, 0.012, 0.025)


def simulate_pairs(duration_s: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Noise at three places in one room: `near` and `far`, each of shape (3, time)."""
    n_samples, mics_m = round(duration_s * SAMPLE_RATE_HZ), [_NEAR_M, *_FARS_M]
    rirs = shoebox_rirs(
        _ROOM_M, _SPEAKER_M, mics_m, t60_s=0.45, n_taps=SAMPLE_RATE_HZ // 2, lead_taps=64, sample_rate_hz=SAMPLE_RATE_HZ
    )
    near, *fars = convolve(torch.randn(n_samples, generator=torch.Generator().manual_seed(0)), rirs)
    recorded = [
        Recorder(offset_s=start_s, seed=seed).capture(far, SAMPLE_RATE_HZ)[:n_samples]
        for seed, (start_s, far) in enumerate(zip(_EARLY_STARTS_S, fars, strict=True))
    ]
    return near.repeat(len(fars), 1), torch.stack(recorded)


@dataclass(frozen=True)
class Trial:
    """A file's inputs by name, and the distance and the interval's ends that it must give, shape (rows, 3)."""

    inputs: Inputs
    expected_m: np.ndarray

    def difference(self, run: Runner, may_jump: bool) -> float:
        """How far off the file is in its worst row, as a share. If the answers `may_jump`, one row is let off."""
        errors_m = np.abs(np.column_stack(run(self.inputs)) - self.expected_m)
        shares = np.sort((errors_m / self.expected_m.clip(min=self.expected_m[:, :1])).max(1))
        return float(shares[-2 if may_jump and np.isfinite(shares).all() else -1])


class Answers:
    """What `relrir estimate --clock unknown` makes of the pairs. None stands for the general model."""

    def __init__(self, saved: SavedModel | None, room_volume_m3: float | None, duration_s: float) -> None:
        self.saved, self.room_volume_m3 = saved, room_volume_m3
        self.near, self.far = simulate_pairs(duration_s)
        self.estimates = [self._estimate(near, far) for near, far in zip(self.near, self.far, strict=True)]

    def from_waveforms(self, own_interval: bool) -> Trial:
        """For the whole chain."""
        expected_m = np.array([(each.distance_m, *each.interval_m) for each in self.estimates])
        if own_interval:
            expected_m = self._with_own_interval(expected_m[:, 0])
        return Trial({"near": self.near, "far": self.far}, expected_m)

    def from_columns(self, names: Sequence[str]) -> Trial:
        """For the model alone."""
        assert self.saved
        inputs = {name: torch.tensor(self._rows[name]) for name in names}
        return Trial(inputs, self._with_own_interval(self.saved[0].predict_m(self._rows)))

    def _estimate(self, near: torch.Tensor, far: torch.Tensor) -> Estimate:
        files = Recording.from_samples(near, SAMPLE_RATE_HZ, "near"), Recording.from_samples(far, SAMPLE_RATE_HZ, "far")
        heard_near, heard_far = listen_to_pair(*files, None, None)
        return estimate_pair(heard_near, heard_far, PairSettings(clock="unknown"), self.saved, self.room_volume_m3)

    @cached_property
    def _rows(self) -> Rows:
        assert self.saved
        model, preprocessing = self.saved
        flights_s = [0.0 if preprocessing.aligned else each.distance_m / SPEED_OF_SOUND_M_S for each in self.estimates]
        rows = [
            with_volume(each.path.rows(flight_s, model.columns), self.room_volume_m3)
            for each, flight_s in zip(self.estimates, flights_s, strict=True)
            if each.path
        ]
        return {name: np.concatenate([each[name] for each in rows]) for name in model.columns}

    def _with_own_interval(self, distances_m: np.ndarray) -> np.ndarray:
        assert self.saved
        return np.column_stack([distances_m, self.saved[0].interval(self._rows, distances_m).clip(min=0)])
