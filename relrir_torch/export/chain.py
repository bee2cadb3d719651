"""What `relrir estimate --clock unknown` does, as torch modules that can be traced.

`relrir_torch.ranging.untimed` takes one pair, and computes only what its case needs. These compute every case for a
batch, from the same parts, and then choose for each row.
"""

from typing import NamedTuple

import torch
from torch import nn

from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.export.alignment import aligned
from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.features.room_volume import UNKNOWN_VOLUME_M3
from relrir_torch.identify.clock import Clock
from relrir_torch.models import Model
from relrir_torch.models.domain import ANY_ROOM_M, COLUMN, IS_REAL
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.ranging.excerpt import Match
from relrir_torch.ranging.path import AcousticPath
from relrir_torch.ranging.untimed import TIME_ZERO_ROUNDS, any_sound_model, general_model, suits_main_network
from relrir_torch.rows import Columns
from relrir_torch.targets import DISTANCE


class _Answer(NamedTuple):
    """Distances (batch,), their intervals (batch, 2) after and before widening, and which rows could be read."""

    distance_m: torch.Tensor
    interval_m: torch.Tensor
    own_interval_m: torch.Tensor
    is_usable: torch.Tensor


def _hull(first_m: torch.Tensor, second_m: torch.Tensor) -> torch.Tensor:
    """The intervals (batch, 2) that take in both."""
    return torch.stack([first_m.minimum(second_m)[:, 0], first_m.maximum(second_m)[:, 1]], -1)


def _any_room_m() -> torch.Tensor:
    return torch.tensor([ANY_ROOM_M])


class _OneModel:
    """A model in a room of one volume."""

    def __init__(self, model: Model, preprocessing: Preprocessing, room_volume_m3: float | None) -> None:
        self.model, self.preprocessing, self.room_volume_m3 = model, preprocessing, room_volume_m3
        self.predict, self.is_calibration = model.predictor_in(room_volume_m3), model.is_calibration
        self.needs_time_zero = model.needs(preprocessing.features).needs_clock and not preprocessing.aligned
        self.measured = [name for name in model.columns if name != VOLUME_COLUMN]

    def told(self, like: torch.Tensor) -> dict[str, torch.Tensor]:
        """The columns that are not measured, for as many rows as `like` has."""
        volume_m3 = torch.full(like.shape[:1], self.room_volume_m3 or UNKNOWN_VOLUME_M3, dtype=torch.float32)
        return {VOLUME_COLUMN: volume_m3, IS_REAL: torch.ones_like(volume_m3, dtype=torch.bool)}

    def from_columns(self, columns: Columns) -> tuple[torch.Tensor, torch.Tensor]:
        """The distances, and their intervals for rows like the model's own."""
        answer, spread, middle = self.predict(columns)
        distance_m = answer.clamp_min(DISTANCE.least).float()
        half_width = (self.model.interval_scale or 0) * spread * torch.ones_like(distance_m)
        ends_m = self.model.target.ends(distance_m if middle is None else middle, half_width)
        return distance_m, ends_m.clamp_min(0).float()

    def from_path(self, path: AcousticPath, elsewhere_m: torch.Tensor | None) -> _Answer:
        """Where it does not know a response, the interval also takes in `elsewhere_m`, if that is given."""
        path, told = path.estimated_by(self.preprocessing), self.told(path.taps)

        def columns_at(flight_s: float | torch.Tensor) -> Columns:
            made = path.columns(flight_s, **told)
            return told | {name: made[name] for name in (*self.measured, COLUMN)}

        columns = columns_at(0.0)
        for _ in range(TIME_ZERO_ROUNDS * self.needs_time_zero):
            columns = columns_at(self.from_columns(columns)[0] / SPEED_OF_SOUND_M_S)
        distance_m, own_m = self.from_columns(columns)
        ends_m = own_m
        if elsewhere_m is not None:
            ends_m = own_m.where(self.model.recognises(columns, distance_m)[:, None], _hull(own_m, elsewhere_m))
        # A trained model may have learnt from responses that are mostly noise.
        return _Answer(distance_m, ends_m, own_m, path.is_above_noise if self.is_calibration else told[IS_REAL])


class _GeneralModel:
    """Its two networks, and the choice between them."""

    def __init__(self, room_volume_m3: float | None) -> None:
        self.main, self.second = (_OneModel(*each(), room_volume_m3) for each in (general_model, any_sound_model))
        self.preprocessing = self.second.preprocessing

    def from_path(self, path: AcousticPath, elsewhere_m: torch.Tensor | None) -> _Answer:
        main, second = (each.from_path(path, elsewhere_m) for each in (self.main, self.second))
        main_ends_m = main.interval_m if self.main.room_volume_m3 else _hull(main.interval_m, second.own_interval_m)
        is_main = suits_main_network(path)
        return _Answer(
            main.distance_m.where(is_main, second.distance_m),
            main_ends_m.where(is_main[:, None], second.interval_m),
            main.own_interval_m.where(is_main[:, None], second.own_interval_m),
            is_main | path.estimated_by(self.second.preprocessing).is_above_noise,
        )


class FromWaveforms(nn.Module):
    """The whole chain. None stands for the general model.

    Args:
        saved: The model and its preprocessing.
        room_volume_m3: As in `estimate_distance`.
        n_samples: Of longer waveforms it reads the loudest so many. Shorter ones are padded.
        widens: Whether the interval takes in the general model's for a response that the model does not know.
    """

    def __init__(
        self, saved: tuple[Model, Preprocessing] | None, room_volume_m3: float | None, n_samples: int, widens: bool
    ) -> None:
        super().__init__()
        self.n_samples, self.widens = n_samples, widens
        self.own = _OneModel(*saved, room_volume_m3) if saved else _GeneralModel(room_volume_m3)
        self.general = _GeneralModel(room_volume_m3) if saved and widens else None

    def forward(self, near: torch.Tensor, far: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From (batch, time) to `distance_m` (batch,) and `interval_m` (batch, 2). A row that is refused is NaN."""
        pair, is_usable = aligned(near, far, self.n_samples)
        match = Match(pair, range(self.n_samples), Clock(0), SAMPLE_RATE_HZ, band=(0.0, 1.0), ultrasonic=False)
        path = AcousticPath.of(match, self.own.preprocessing)
        elsewhere_m = _any_room_m() if self.widens else None
        if self.general:
            general = self.general.from_path(path, elsewhere_m)
            elsewhere_m = general.interval_m.where(general.is_usable[:, None], _any_room_m())
        found = self.own.from_path(path, elsewhere_m)
        is_usable = is_usable & found.is_usable & path.has_room
        return found.distance_m.where(is_usable, torch.nan), found.interval_m.where(is_usable[:, None], torch.nan)


class FromColumns(nn.Module):
    """The chain's end: a model with its own interval. Its inputs are the columns that `names` lists."""

    def __init__(self, saved: tuple[Model, Preprocessing], room_volume_m3: float | None) -> None:
        super().__init__()
        self.own = _OneModel(*saved, room_volume_m3)
        self.names = self.own.measured

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """`distance_m` (batch,) and `interval_m` (batch, 2)."""
        return self.own.from_columns(dict(zip(self.names, inputs, strict=True)) | self.own.told(inputs[0]))
