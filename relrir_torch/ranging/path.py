"""The acoustic path as models and features read it: the response of an excerpt, in their band."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from relrir_torch.dsp import excerpt
from relrir_torch.errors import InputError, require
from relrir_torch.features import FEATURE_NAMES
from relrir_torch.features.column import Column, Storage, Values
from relrir_torch.features.columns import COLUMNS
from relrir_torch.features.decay import decay_curve_db
from relrir_torch.features.echogram import in_bands
from relrir_torch.features.own import columns_with
from relrir_torch.features.paths import Paths
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.identify import Bayes, Wiener
from relrir_torch.identify.arrival import SHADOWED_THRESHOLD_DB
from relrir_torch.identify.clock import GUARD_TAPS
from relrir_torch.identify.estimators import Identified
from relrir_torch.pair import SPEED_OF_SOUND_M_S, MicPair
from relrir_torch.ranging.excerpt import Match
from relrir_torch.ranging.reverberation import noise_power, supported_t60_s
from relrir_torch.rows import Rows

# One second of response, from which the features are taken.
DEFAULT_PREPROCESSING = Preprocessing(Bayes(), 16_000, aligned=True)
# The same with its noise left in, where that is to be seen.
LEAST_SQUARES = Preprocessing(Wiener(), 16_000, aligned=True, arrival_threshold_db=SHADOWED_THRESHOLD_DB)
_NO_ROOM_DRR_DB = 28.0  # No room is this dry, so such a pair is one recording and its copy.
MIN_SAMPLES_PER_TAP = 4  # A filter longer than a quarter of the signal would fit the noise.
_MAX_NOISE_SHARE = 0.5  # Models need less of the energy to be noise. Speech at 20 dB SNR gives under 0.2.
_MIN_KNOWN_DB = 2.0  # If the estimator tells it, they need one band to be known this well. Chance gives about 1 dB.
_MAX_EARLY_S = 0.0005  # A peak that comes longer than this before the timed arrival is an error of the filter.
# A peak that comes longer than this after the timed arrival is later than the strongest sound can be.
_MAX_LATE_S = 0.06


def speed_of_sound_m_s(temperature_c: float) -> float:
    """343 m/s at 20 °C, rising with the root of absolute temperature."""
    require(-40 <= temperature_c <= 60, f"the temperature must be -40 to 60 °C, got {temperature_c}")
    return SPEED_OF_SOUND_M_S * ((temperature_c + 273.15) / 293.15) ** 0.5


def check_lengths(**lengths_m: float) -> None:
    """Raise unless each loudspeaker-to-microphone spacing is from 0 to 2 m."""
    for name, length_m in lengths_m.items():
        require(0 <= length_m <= 2, f"{name} must be 0 to 2 m, got {length_m}")


@dataclass(frozen=True)
class AcousticPath:
    """A response of shape (1, n_taps), estimated by `preprocessing`.

    An array's `Match` gives (mics, n_taps). Only `rows` and `timed_pair` serve that. An exported model has a batch of
    pairs, and uses only what returns tensors.
    """

    match: Match
    preprocessing: Preprocessing
    identified: Identified
    _others: dict[Preprocessing, "AcousticPath"] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, match: Match, preprocessing: Preprocessing = DEFAULT_PREPROCESSING) -> "AcousticPath":
        """Estimate the response."""
        # The excerpt delays the far signal by GUARD_TAPS, which a model that was trained without alignment never saw.
        wanted_taps = preprocessing.n_taps + (0 if preprocessing.aligned else GUARD_TAPS)
        n_taps = min(wanted_taps, match.pair.near.shape[-1] // MIN_SAMPLES_PER_TAP)
        return cls(match, preprocessing, preprocessing.estimator.identify(match.pair, n_taps))

    def estimated_by(self, preprocessing: Preprocessing) -> "AcousticPath":
        """The response of the same excerpt by another preprocessing. Each is estimated only once."""
        if preprocessing == self.preprocessing:
            return self
        if preprocessing not in self._others:
            self._others[preprocessing] = self.of(self.match, preprocessing)
        return self._others[preprocessing]

    @property
    def taps(self) -> torch.Tensor:
        """The response."""
        return self.identified.taps.flatten(0, -2)

    @cached_property
    def arrival_tap(self) -> torch.Tensor:
        """The first arrival as a model finds it in training, unless timing has ruled that peak out. Shape (1,).

        Only a response that holds its estimate's noise peaks too early. Any may peak too late, where the far device
        plays the same sound.
        """
        match, rate_hz = self.match, self.match.pair.sample_rate_hz
        in_band = replace(self.preprocessing, ultrasonic=match.ultrasonic, sample_rate_hz=rate_hz)
        tap = in_band.first_arrival(self.taps, match.band or (0, 1))
        if match.arrival_s is None:
            return tap
        timed_tap = self.preprocessing.estimator.lead_taps + match.arrival_s * rate_hz
        late_s = (tap - timed_tap) / rate_hz
        is_late_enough = (late_s > -_MAX_EARLY_S) | self.preprocessing.estimator.knows_noise
        return tap.where(is_late_enough & (late_s < _MAX_LATE_S), timed_tap)

    @property
    def near_time_s(self) -> float:
        """The middle of the excerpt, on the near clock."""
        return (self.match.span.start + self.match.span.stop) / 2 / self.match.rate_hz

    @property
    def far_time_s(self) -> float:
        """When the sound of that moment first arrives, on the far clock."""
        late_s = (float(self.arrival_tap) - self.preprocessing.estimator.lead_taps) / self.match.pair.sample_rate_hz
        return self.match.clock.far_position((self.near_time_s + late_s) * self.match.rate_hz) / self.match.rate_hz

    @property
    def decay_db(self) -> torch.Tensor:
        """The energy that remains after each tap, Eq. (3), shape (n_taps,)."""
        return decay_curve_db(self.taps)[0]

    def rows(self, flight_s: float = 0.0, columns: Collection[str] = (), **known: np.ndarray) -> Rows:
        """One row, with time zero `flight_s` before the first arrival.

        It has the standard columns that are read from a response, and those of `columns` that follow from the
        recordings and the `known` columns.
        """
        made = self.columns(flight_s, **{name: torch.as_tensor(column) for name, column in known.items()})
        standard = (name for name, column in COLUMNS.items() if column.storage is Storage.STANDARD)
        wanted = [*(name for name in standard if COLUMNS[name].needs == ("paths",)), *columns]
        return {name: made[name].numpy() for name in wanted if made.can_give(name)}

    def columns(self, flight_s: float | torch.Tensor = 0.0, **known: torch.Tensor) -> Values:
        """The columns of `rows` as tensors, each computed when it is first read."""
        preprocessing, zeros = self.preprocessing, torch.zeros_like(self.match.pair.n_valid)
        # A model that was trained without alignment saw filters whose time zero is at their lead.
        first_tap = zeros if preprocessing.aligned else self._first_tap(flight_s)
        response = excerpt(self.taps, first_tap.expand(len(self.taps)), preprocessing.n_taps)
        taps = self.taps if preprocessing.aligned else response
        own_zero_tap = (self.arrival_tap - flight_s * self.match.pair.sample_rate_hz).round().long()
        zero_tap = own_zero_tap if preprocessing.aligned else preprocessing.estimator.lead_taps
        given = {"row": zeros, "preprocessing": preprocessing}
        given |= {
            "response": self.match.pair.by_row(response),
            **({"array": self.match.array} if self.match.array else {}),
        }
        if self.identified.known_db is not None:
            given["known_bins_db"] = self.identified.known_db
        given["paths"] = Paths(taps, self.match.pair, self.arrival_tap - first_tap, zero_tap, preprocessing)
        sound = {
            "pair": Column(lambda: self._pair_from(first_tap)),
            "loudest": Column(lambda pair: loudest_part(pair, preprocessing.n_samples or pair.near.shape[-1])),
            "near": Column(lambda loudest: loudest.near),
            "far": Column(lambda loudest: loudest.far),
        }
        return Values(columns_with(preprocessing.features) | sound, **given | known)

    def timed_pair(self, flight_s: float) -> MicPair:
        """The signals as devices with one clock would have recorded them, if the sound flew for that long."""
        return self._pair_from(self._first_tap(flight_s))

    def _first_tap(self, flight_s: float | torch.Tensor) -> torch.Tensor:
        """Where a filter on a shared clock would begin, shape (batch,). An array's microphones share it."""
        arrival_tap = self.arrival_tap.quantile(0.5, 0, keepdim=True) if self.match.pair.is_array else self.arrival_tap
        zero_tap = arrival_tap - flight_s * self.match.pair.sample_rate_hz
        return zero_tap.round().long() - self.preprocessing.estimator.lead_taps

    def _pair_from(self, first_tap: torch.Tensor) -> MicPair:
        """The far signal moves with the response. That leaves its end unknown, so the near one ends there too."""
        pair = self.match.pair
        far = _far_excerpt(pair, first_tap, pair.far.shape[-1])
        return replace(pair, far=far, n_valid=pair.n_valid - first_tap.clamp_min(0)).trimmed()

    def features(self, flight_s: float = 0.0) -> dict[str, float | None]:
        """The five features for people to read: as in `rows`, but with T60 taken above the noise.

        A feature that the recordings cannot support is None.
        """
        if self.match.band is None or (self.identified.known_db is not None and not self.is_above_noise):
            return dict.fromkeys(FEATURE_NAMES)
        rows = self.rows(flight_s)
        features: dict[str, float | None] = {name: float(rows[name][0]) for name in FEATURE_NAMES}
        removed_noise_power = 0.0 if self.identified.noise_power is None else float(self.identified.noise_power.mean())
        rate_hz = self.match.pair.sample_rate_hz
        return features | {"t60_s": supported_t60_s(self.taps, self.arrival_tap, rate_hz, removed_noise_power)}

    @property
    def noise_share(self) -> torch.Tensor:
        """The share of the response's energy that is the estimate's own noise, shape (batch,)."""
        return noise_power(self.taps, self.arrival_tap) / self.taps.double().square().mean(-1)

    @property
    def is_above_noise(self) -> torch.Tensor:
        """Whether the general model or a calibration can read it, shape (batch,)."""
        if self.identified.known_db is None:
            return self.noise_share < _MAX_NOISE_SHARE
        return in_bands(self.identified.known_db).flatten(1).amax(-1) > _MIN_KNOWN_DB

    def require_above_noise(self, far_name: str) -> None:
        """Raise unless it `is_above_noise`."""
        if self.is_above_noise:
            return
        if self.identified.known_db is None:
            cause = f"{float(self.noise_share):.0%} of the response at {far_name} is noise or other sound, which this "
            cause += "model cannot tell from echoes"
        else:
            cause = f"in no band does the response at {far_name} rise above the noise or other sound"
        raise InputError(f"{cause}. Play broadband sound for longer or louder, or use --clock two-way")

    @property
    def has_room(self) -> torch.Tensor:
        """Whether a room lies between the recordings, so that neither is only a copy of the other. Shape (batch,)."""
        # With the noise kept out, a room whose echoes lie under it would look like a copy.
        path = self.estimated_by(LEAST_SQUARES) if self.preprocessing.estimator.knows_noise else self
        return path.columns()["drr_db"] < _NO_ROOM_DRR_DB

    def require_room(self, near_name: str, far_name: str) -> None:
        """Raise unless it `has_room`."""
        require(
            self.has_room,
            f"{near_name} and {far_name} are the same recording, or copies of one: no room lies between them",
        )


def loudest_part(pair: MicPair, n_samples: int) -> MicPair:
    """The `n_samples` in which the near signal is loudest. A shorter pair is padded with zeros."""
    energy = pair.near.double().square().cumsum(-1)
    start = torch.zeros_like(pair.n_valid)
    if energy.shape[-1] > n_samples:
        start = (energy[:, n_samples:] - energy[:, :-n_samples]).argmax(-1)
    return MicPair.whole(
        excerpt(pair.near, start, n_samples), _far_excerpt(pair, start, n_samples), pair.sample_rate_hz
    )


def _far_excerpt(pair: MicPair, start: torch.Tensor, n_samples: int) -> torch.Tensor:
    far = pair.far.flatten(0, -2)
    return pair.by_row(excerpt(far, start.expand(len(far)), n_samples))
