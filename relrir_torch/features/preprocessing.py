"""The settings by which two signals become a model's columns, in simulated rows and real recordings alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch

from relrir_torch.brief import brief_settings
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.errors import require
from relrir_torch.identify.arrival import SHADOWED_THRESHOLD_DB, THRESHOLD_DB, first_arrival
from relrir_torch.identify.estimators import Estimator
from relrir_torch.identify.first_pulse import first_pulse_tap

# A user's own column. It is given the responses and their pair, or what its `needs` name, and returns (batch, ...).
Feature = Callable[..., torch.Tensor]
# A pulse that lacks more than this share of the band at its low end has no clear peak, so its envelope is used.
_MOST_MISSING_LOW_SHARE = 0.05


@dataclass(frozen=True)
class Preprocessing:
    """How a model's inputs are made. It is saved with the model, so that recordings are treated as its rows were.

    Attributes:
        estimator: It gives the relative response.
        n_taps: The response's length.
        ultrasonic: Whether the sound is the inaudible band, shifted down, instead of 0 to 8 kHz.
        aligned: Whether the clocks were not shared, so that the first arrival stood in for time zero.
        decay_fit_db: The part of the decay curve that T60 is fitted to.
        sample_rate_hz: The rate at which the estimator runs.
        arrival_threshold_db: How far below the largest peak the first arrival may be, unless the estimator
            `knows_noise`.
        n_samples: The length of the columns `near` and `far`.
        features: The user's own features, by the names of their columns.
    """

    estimator: Estimator
    n_taps: int
    ultrasonic: bool = False
    aligned: bool = False
    decay_fit_db: tuple[float, float] = (-5.0, -60.0)
    sample_rate_hz: int = SAMPLE_RATE_HZ
    arrival_threshold_db: float = THRESHOLD_DB
    n_samples: int | None = None
    features: Mapping[str, Feature] = field(default_factory=dict, hash=False)

    def __repr__(self) -> str:
        return brief_settings(self)

    def first_arrival(self, taps: torch.Tensor, heard_band: tuple[float, float] = (0.0, 1.0)) -> torch.Tensor:
        """The tap at which each of the responses (batch, n_taps) first arrives, shape (batch,).

        `heard_band` is the part of the spectrum that was measured, as shares of the Nyquist frequency. A response
        whose estimator `knows_noise` shows that by itself, so its rows and its recordings are treated alike.
        """
        if self.estimator.knows_noise:
            return first_pulse_tap(taps, self.sample_rate_hz, 10 ** (SHADOWED_THRESHOLD_DB / 20))
        envelope = self.ultrasonic or heard_band[0] > _MOST_MISSING_LOW_SHARE
        return first_arrival(taps, threshold_db=self.arrival_threshold_db, envelope=envelope, band=heard_band)

    def check_sound(self, ultrasonic: bool, sample_rate_hz: int) -> None:
        """Raise unless a model with this preprocessing can read responses from that band, estimated at that rate."""
        bands = ("audible sound", "the inaudible probe")
        require(
            ultrasonic == self.ultrasonic,
            f"the model was made for {bands[self.ultrasonic]}, but it is given {bands[ultrasonic]}",
        )
        require(
            sample_rate_hz == self.sample_rate_hz,
            f"the model was trained at a sample rate of {self.sample_rate_hz} Hz, "
            f"but this sound is analysed at {sample_rate_hz} Hz",
        )
