"""An `EchoNet`, corrected for one room from any number of labelled positions.

The network's error in log distance is taken as a Gaussian process over the room (Rasmussen and Williams, "Gaussian
Processes for Machine Learning", 2006). One position mostly moves the room's scale, and further ones teach how the
error follows the answer and the early echoes. The same formula gives the interval at every count. Its overall size is
learnt from the positions too, which makes the interval Student's t.

Saved calibrations hold only for the numbers in this file, so changing one needs a new format version for saved models.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import torch
from scipy.special import stdtrit

from relrir_torch.audio.places import place_numbers
from relrir_torch.features.echogram import N_BANDS
from relrir_torch.features.echogram_summaries import (
    DECAY_BANDS,
    DIRECT_BANDS,
    decay_times_s,
    direct_over_late_db,
    early_ratios_db,
)
from relrir_torch.models.base import COVERAGE, DB_PER_NEPER, Fit, Model, Weights
from relrir_torch.models.echonet import EchoNet
from relrir_torch.models.echonet_layers import trust
from relrir_torch.rows import Rows, take

# A column that labelled rows may have: the half width, in log distance, of the 90% interval of an error that all share.
SCALE_DOUBT = "scale_doubt"
_NETWORK = "network."  # starts the names of the network's weights

# The network hedges towards the usual distance, since it knows neither the room nor the devices. A labelled position
# would take that for the room's error and pass it on to all others, so it is undone first.
_USUAL_DISTANCE_M = 1.8
# The `stretch` and `own_spreads` for each network of the general model. The second was not drawn to one distance.
_FOR_MAIN_NETWORK = (1.15, 0.77)
_FOR_ANY_SOUND = (1.05, 0.9)
# Within one room, the direct sound's plain share tells distances apart too, and errs otherwise than the network does.
_RATIO_SHARE = 0.3  # It has this much say in how the positions differ.
_RATIO_SHARE_SPREAD = 0.2  # That say varies by this much from room to room.

# The process's standard deviations, in log distance. We set them on a third of the measured rooms and in simulation.
_SCALE_SPREAD = 0.12  # of the whole room's error, if its volume is known
_GUESSED_SCALE_SPREAD = 0.3  # of the whole room's error, if the network has to guess its volume
_SLOPE_SPREAD = 0.1  # of the error's change when the answer grows by a factor of e
_ECHO_SPREAD_PER_DB = 0.012  # of its change when the early ratios move by 1 dB RMS
_SAME_PLACE_SHARE = 0.5  # Takes at one place share this much of what is left there.
_PRIOR_POSITIONS = 10  # These sizes count for as much as this many positions' errors.

_BAND_GROUPS = (2, 3, 4, 5)  # The bands are split here, since the outermost are too unsteady to stand alone.

_LEAST_TRUST = 0.8  # in a band whose decay is compared
_DECAY_SPREAD = 0.1  # of the logarithm of the decay time between positions in one room
_OTHER_ROOM_SPREADS = 2.5  # A decay time that is this far from the positions' is another room's.
_OTHER_VOLUME_RATIO = 1.6  # Two guesses at one volume differ by less.


@dataclass(frozen=True, kw_only=True)
class CalibratedEchoNet(Model):
    """The network's weights and the positions are saved with it, so it does not change when the general model does.

    It remembers the volume of the rows that it was fitted on. A row that gives its own overrules that.

    Attributes:
        width: This and the next two are the network's.
        stretch: The network's answers are moved this many times as far from the usual distance, in their logarithm.
        own_spreads: The standard deviation of what is left at each position, in units of the network's spread there.
    """

    width: int
    n_members: int
    reads_known_db: bool
    stretch: float
    own_spreads: float
    can_fine_tune: ClassVar[bool] = True

    @classmethod
    def around(cls, network: EchoNet) -> Self:
        """A calibration of that network, ready for `fit`."""
        weights = {_NETWORK + name: each for name, each in network.weights.items()}
        stretch, own_spreads = _FOR_ANY_SOUND if network.reads_known_db else _FOR_MAIN_NETWORK
        return cls(
            width=network.width,
            n_members=network.n_members,
            reads_known_db=network.reads_known_db,
            stretch=stretch,
            own_spreads=own_spreads,
            fitted=Fit(weights),
            exposure=network.exposure,
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self._acoustic_columns, "room_volume_m3")

    @property
    def _acoustic_columns(self) -> tuple[str, ...]:
        return ("echogram_db", *["known_db"] * self.reads_known_db)

    def learn(self, train: Rows, validation: Rows, device: torch.device, seed: int) -> Fit:
        positions = {
            name: torch.tensor(np.asarray(train[name])).float() for name in (*self._acoustic_columns, "distance_m")
        }
        volume_m3 = torch.tensor(train["room_volume_m3"]).float().median()
        place = torch.tensor(place_numbers(train["distance_m"], train.get("position", ())))
        shared = {"room_volume_m3": volume_m3, SCALE_DOUBT: torch.tensor(np.mean(train.get(SCALE_DOUBT, 0.0)))}
        return Fit(self.weights | positions | shared | {"place": place}, {"device": "cpu"})

    def fit(self, train: Rows, validation: Rows, device: torch.device | str = "cpu", seed: int = 0) -> Self:
        """The process gives its own interval and tells its own room, so it takes neither from the rows."""
        return replace(super().fit(train, validation, device, seed), interval_scale=1.0, domain=None)

    def infer(self, weights: Weights, rows: Rows) -> np.ndarray:
        return np.exp(self._posterior(weights, rows)[0])

    def spread(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self._posterior(weights, rows)[1]

    def knows(self, rows: Rows, predicted_m: np.ndarray) -> np.ndarray:
        """Whether each row seems to be from the same room: it decays alike, and gives no other volume."""
        n_known, both = len(self.weights["distance_m"]), self._joined(self.weights, rows)
        log_decay = decay_times_s(torch.from_numpy(both["echogram_db"])).log().numpy()
        trusted = np.ma.masked_where(_trust(both)[:, DECAY_BANDS] < _LEAST_TRUST, log_decay)
        departure = np.ma.median(abs(trusted[n_known:] - np.ma.median(trusted[:n_known], 0)), -1).filled(np.inf)
        is_known = departure < _OTHER_ROOM_SPREADS * _DECAY_SPREAD * np.sqrt((1 + 1 / n_known) / 2)
        told_m3, own_m3 = np.asarray(rows["room_volume_m3"]), float(self.weights["room_volume_m3"])
        is_other_volume = np.maximum(told_m3, own_m3) > _OTHER_VOLUME_RATIO * np.minimum(told_m3, own_m3)
        return is_known & ~(is_other_volume & (told_m3 * own_m3 > 0))

    def _posterior(self, weights: Weights, rows: Rows) -> np.ndarray:
        """Each row's log distance, and the half width of its 90% interval. Shape (2, rows)."""
        told_m3 = np.asarray(rows["room_volume_m3"])
        told_m3 = np.where(told_m3 > 0, told_m3, float(weights["room_volume_m3"]))
        found = np.zeros((2, len(told_m3)))
        for volume_m3 in np.unique(told_m3):
            alike = told_m3 == volume_m3
            found[:, alike] = self._at_volume(weights, self._joined(weights, rows, alike), float(volume_m3))
        return found

    def _joined(self, weights: Weights, rows: Rows, which: np.ndarray | slice = slice(None)) -> Rows:
        """What was heard at the labelled positions, and then in those of the rows."""
        return {
            name: np.concatenate([weights[name].numpy(), np.asarray(rows[name])[which]])
            for name in self._acoustic_columns
        }

    def _at_volume(self, weights: Weights, both: Rows, volume_m3: float) -> tuple[np.ndarray, np.ndarray]:
        own = {name.removeprefix(_NETWORK): each for name, each in weights.items() if name.startswith(_NETWORK)}
        network = EchoNet(
            width=self.width, n_members=self.n_members, reads_known_db=self.reads_known_db, fitted=Fit(own)
        )
        labels_m, echogram_db, trusts = (
            weights["distance_m"].double().numpy(),
            torch.from_numpy(both["echogram_db"]),
            _trust(both),
        )
        n_known = len(labels_m)
        told_m3 = np.full(len(echogram_db), volume_m3 or network.common_volume_m3(take(both, slice(n_known))))
        answers = network.answers(own, both | {"room_volume_m3": told_m3})
        log_guess = np.log(_USUAL_DISTANCE_M) + self.stretch * np.log(answers.distance_m / _USUAL_DISTANCE_M)
        by_ratio = -direct_over_late_db(echogram_db).numpy() / DB_PER_NEPER - log_guess[:, None]
        # A head's shadow moves that share too. It takes several positions to average that out, so one gives it no say.
        by_ratio = _departures(by_ratio, trusts[:, DIRECT_BANDS], n_known).mean(-1) * (1 - 1 / n_known)
        log_guess = log_guess + _RATIO_SHARE * by_ratio
        by_band_db = _departures(early_ratios_db(echogram_db).numpy(), trusts[..., None], n_known)
        ratios_db = np.hstack([group.mean(1) for group in np.split(by_band_db, _BAND_GROUPS, 1)])
        echoes = _ECHO_SPREAD_PER_DB * ratios_db / ratios_db.shape[1] ** 0.5
        varying = np.column_stack([_SLOPE_SPREAD * log_guess, _RATIO_SHARE_SPREAD * by_ratio, echoes])
        scale = np.full(len(varying), _SCALE_SPREAD if volume_m3 else _GUESSED_SCALE_SPREAD)
        known, new = np.split(np.column_stack([scale, varying - varying[:n_known].mean(0)]), [n_known])
        known_spread, new_spread = np.split(self.own_spreads * answers.spread.astype(float), [n_known])

        place = weights.get("place", weights["distance_m"]).numpy()  # format version 4 took each distance for a place
        alike = _SAME_PLACE_SHARE * (place[:, None] == place) + (1 - _SAME_PLACE_SHARE) * np.eye(n_known)
        precision = np.linalg.inv(known @ known.T + alike * np.outer(known_spread, known_spread))
        errors, shared = np.log(labels_m) - log_guess[:n_known], new @ known.T
        variance = np.square(new).sum(-1) + np.square(new_spread) - ((shared @ precision) * shared).sum(-1)
        n_freedoms = _PRIOR_POSITIONS + n_known
        size = (_PRIOR_POSITIONS + errors @ precision @ errors) / n_freedoms
        half_width = stdtrit(n_freedoms, (1 + COVERAGE) / 2) * np.sqrt(size * variance)
        return log_guess[n_known:] + shared @ precision @ errors, np.hypot(
            half_width, float(weights.get(SCALE_DOUBT, 0))
        )


def _trust(rows: Rows) -> np.ndarray:
    """How far each band of each row counts, shape (rows, bands)."""
    if "known_db" not in rows:
        return np.ones((len(rows["echogram_db"]), N_BANDS))
    return trust(torch.from_numpy(rows["known_db"])).numpy()


def _departures(by_band: np.ndarray, trusts: np.ndarray, n_known: int) -> np.ndarray:
    """Each row's values less the mean of the first `n_known` rows. That fades in a band which either did not hear."""
    total = trusts[:n_known].sum(0) + 1e-12
    return (by_band - (trusts * by_band)[:n_known].sum(0) / total) * trusts * trusts[:n_known].max(0)
