"""An `EchoNet`, corrected for one room from any number of labelled positions.

The network's error in log distance is taken as a Gaussian process over the room (Rasmussen and Williams, "Gaussian
Processes for Machine Learning", 2006). One position mostly moves the room's scale, and further ones teach how the
error follows the answer and the early echoes. The same formula gives the interval at every count. Its overall size is
learnt from the positions too, which makes the interval Student's t.

Saved calibrations hold only for the numbers in this file, so changing one needs a new format version for saved models.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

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
from relrir_torch.models.base import COVERAGE, DB_PER_NEPER, Fit, Model, Prediction, Predictor, Weights
from relrir_torch.models.echonet import EchoNet
from relrir_torch.models.echonet_layers import trust
from relrir_torch.rows import Columns, Rows, as_tensor, take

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
        return self._posterior(weights, rows)[0]

    def spread(self, weights: Weights, rows: Rows) -> np.ndarray:
        return self._posterior(weights, rows)[1]

    def predictor_in(self, room_volume_m3: float | None) -> Predictor:
        return _Process(self, self.weights, room_volume_m3 or float(self.weights["room_volume_m3"]))

    def recognises(self, columns: Columns, predicted_m: torch.Tensor) -> torch.Tensor:
        """Whether each row seems to be from the same room: it decays alike, and gives no other volume."""
        own, new = (_trusted_log_decays(each) for each in (self.weights, self._heard(columns)))
        departure = (new - own.nanquantile(0.5, 0)).abs().nanquantile(0.5, -1)
        is_known = departure < _OTHER_ROOM_SPREADS * _DECAY_SPREAD * ((1 + 1 / len(own)) / 2) ** 0.5
        told_m3, own_m3 = as_tensor(columns["room_volume_m3"]), self.weights["room_volume_m3"]
        is_other_volume = told_m3.maximum(own_m3) > _OTHER_VOLUME_RATIO * told_m3.minimum(own_m3)
        return is_known & ~(is_other_volume & (told_m3 * own_m3 > 0))

    def _heard(self, columns: Columns) -> Weights:
        return {name: as_tensor(columns[name]).float() for name in self._acoustic_columns}

    @torch.no_grad()
    def _posterior(self, weights: Weights, rows: Rows) -> np.ndarray:
        """Each row's distance, and the half width of its 90% interval in log distance. Shape (2, rows)."""
        told_m3 = np.asarray(rows["room_volume_m3"])
        told_m3 = np.where(told_m3 > 0, told_m3, float(weights["room_volume_m3"]))
        found = np.zeros((2, len(told_m3)))
        for volume_m3 in np.unique(told_m3):
            alike = told_m3 == volume_m3
            found[:, alike] = _Process(self, weights, float(volume_m3))(take(rows, alike))[:2]
        return found


class _Evidence(NamedTuple):
    """What each row says by itself.

    Attributes:
        log_guess: The network's log distance, stretched, shape (rows,).
        by_ratio: How far from that the direct sound's share puts it, shape (rows, bands).
        early_db: The `early_ratios_db`.
        trust: How far each band counts, shape (rows, bands).
        spread: The standard deviation of the error that is the row's own, shape (rows,).
    """

    log_guess: torch.Tensor
    by_ratio: torch.Tensor
    early_db: torch.Tensor
    trust: torch.Tensor
    spread: torch.Tensor


class _Process:
    """The `Predictor` of a calibration in a room of one volume, which is 0 if it is unknown."""

    @torch.no_grad()
    def __init__(self, model: CalibratedEchoNet, weights: Weights, volume_m3: float) -> None:
        own = {name.removeprefix(_NETWORK): each for name, each in weights.items() if name.startswith(_NETWORK)}
        network = EchoNet(
            width=model.width, n_members=model.n_members, reads_known_db=model.reads_known_db, fitted=Fit(own)
        )
        self.model, self.network = model, network.predictor()
        self.told_m3 = volume_m3 or network.common_volume_m3({k: v.numpy() for k, v in model._heard(weights).items()})
        self.scale_spread = _SCALE_SPREAD if volume_m3 else _GUESSED_SCALE_SPREAD
        self.scale_doubt = float(weights.get(SCALE_DOUBT, 0))
        self.labelled = self._evidence(weights)
        log_guess, varying = self._guess(self.labelled)
        self.mean_varying = varying.mean(0)
        self.regressors, spread = self._regressors(varying), self.labelled.spread

        place = weights.get("place", weights["distance_m"])  # format version 4 took each distance for a place
        alike = _SAME_PLACE_SHARE * (place[:, None] == place) + (1 - _SAME_PLACE_SHARE) * torch.eye(len(place))
        self.precision = (self.regressors @ self.regressors.T + alike * spread.outer(spread)).inverse()
        self.errors = weights["distance_m"].double().log() - log_guess
        n_freedoms = _PRIOR_POSITIONS + len(place)
        size = float(_PRIOR_POSITIONS + self.errors @ self.precision @ self.errors) / n_freedoms
        self.reach = float(stdtrit(n_freedoms, (1 + COVERAGE) / 2)) * size**0.5  # in standard deviations

    def __call__(self, columns: Columns) -> Prediction:
        """Its `spread` is the half width of the 90% interval."""
        evidence = self._evidence(columns)
        log_guess, varying = self._guess(evidence)
        regressors = self._regressors(varying)
        shared = regressors @ self.regressors.T
        gains = shared @ self.precision
        variance = regressors.square().sum(-1) + evidence.spread.square() - (gains * shared).sum(-1)
        half_width = (self.reach**2 * variance + self.scale_doubt**2).sqrt()
        return Prediction((log_guess + (gains * self.errors).sum(-1)).exp(), half_width)

    def _evidence(self, columns: Columns) -> _Evidence:
        heard = self.model._heard(columns)
        echogram_db = heard["echogram_db"]
        found = self.network(heard | {"room_volume_m3": echogram_db.new_full(echogram_db.shape[:1], self.told_m3)})
        log_guess = math.log(_USUAL_DISTANCE_M) + self.model.stretch * (found.answer.double() / _USUAL_DISTANCE_M).log()
        by_ratio = -direct_over_late_db(echogram_db) / DB_PER_NEPER - log_guess[:, None]
        spread = self.model.own_spreads * torch.as_tensor(found.spread).double()
        return _Evidence(log_guess, by_ratio, early_ratios_db(echogram_db).double(), _trust(heard).double(), spread)

    def _guess(self, evidence: _Evidence) -> tuple[torch.Tensor, torch.Tensor]:
        """The log distance before any label (rows,), and what its error may follow, in spreads (rows, values)."""
        labelled = self.labelled
        by_ratio = _departures(
            evidence.by_ratio, evidence.trust[:, DIRECT_BANDS], labelled.by_ratio, labelled.trust[:, DIRECT_BANDS]
        )
        # A head's shadow moves that share too. It takes several positions to average that out, so one gives it no say.
        by_ratio = by_ratio.mean(-1) * (1 - 1 / len(labelled.trust))
        log_guess = evidence.log_guess + _RATIO_SHARE * by_ratio
        early_db = _departures(
            evidence.early_db, evidence.trust[..., None], labelled.early_db, labelled.trust[..., None]
        )
        ratios_db = torch.cat([group.mean(1) for group in early_db.tensor_split(_BAND_GROUPS, 1)], -1)
        echoes = _ECHO_SPREAD_PER_DB * ratios_db / ratios_db.shape[1] ** 0.5
        slopes = torch.stack([_SLOPE_SPREAD * log_guess, _RATIO_SHARE_SPREAD * by_ratio], -1)
        return log_guess, torch.cat([slopes, echoes], -1)

    def _regressors(self, varying: torch.Tensor) -> torch.Tensor:
        """The room's scale comes first."""
        return torch.nn.functional.pad(varying - self.mean_varying, (1, 0), value=self.scale_spread)


def _trust(heard: Weights) -> torch.Tensor:
    """How far each band of each row counts, shape (rows, bands)."""
    return trust(heard["known_db"]) if "known_db" in heard else torch.ones(len(heard["echogram_db"]), N_BANDS)


def _trusted_log_decays(heard: Weights) -> torch.Tensor:
    """Shape (rows, bands). It is NaN in a band that was not heard well."""
    return decay_times_s(heard["echogram_db"]).log().where(_trust(heard)[:, DECAY_BANDS] >= _LEAST_TRUST, torch.nan)


def _departures(
    by_band: torch.Tensor, trusts: torch.Tensor, labelled: torch.Tensor, labelled_trusts: torch.Tensor
) -> torch.Tensor:
    """Each row's values less the mean of the `labelled` ones. That fades in a band which either did not hear."""
    mean = (labelled_trusts * labelled).sum(0) / (labelled_trusts.sum(0) + 1e-12)
    return (by_band - mean) * trusts * labelled_trusts.amax(0)
