"""A distance from a model alone, and an interval that is honest about what that model has seen."""

import functools
from dataclasses import dataclass

import numpy as np

from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.features.room_volume import UNKNOWN_VOLUME_M3
from relrir_torch.models import CalibratedEchoNet, EchoNet, Model, RoomCalibration, load_model
from relrir_torch.models.domain import ANY_ROOM_M, IS_REAL
from relrir_torch.models.saved import GENERAL_MODEL_DIR
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.ranging.excerpt import Match
from relrir_torch.ranging.path import AcousticPath
from relrir_torch.rows import Rows, count_rows

GAIN_NOTE = "the model reads the level, so the devices' gains must be those that it was trained with"
NO_VOLUME_NOTE = "this model does not read the room's volume"
_TIME_ZERO_ROUNDS = 3  # of placing time zero by a model's own answer, which changes little after that


@dataclass(frozen=True)
class ModelAnswer:
    """What `answer` found. The fields are as in `Estimate`."""

    distance_m: float
    interval_m: tuple[float, float]
    method: str
    notes: list[str]


@functools.cache
def general_model() -> tuple[EchoNet, Preprocessing]:
    """The model that comes with the package."""
    model, preprocessing = load_model(GENERAL_MODEL_DIR)
    assert isinstance(model, EchoNet)
    return model, preprocessing


def with_volume(rows: Rows, room_volume_m3: float | None) -> Rows:
    """The rows, all with that volume."""
    return rows | {VOLUME_COLUMN: np.full(count_rows(rows), room_volume_m3 or UNKNOWN_VOLUME_M3, np.float32)}


def answer(
    path: AcousticPath, model: Model | None, far_name: str, room_volume_m3: float | None, *, as_general: bool = False
) -> ModelAnswer:
    """What `model` makes of a response that its own preprocessing gave.

    None is the general model. With `as_general`, the given model answers in its place.
    """
    is_general, preprocessing = as_general or model is None, path.preprocessing
    model = model or general_model()[0]
    is_calibration = isinstance(model, CalibratedEchoNet | RoomCalibration)
    if is_general or is_calibration:  # A trained model may have learnt from responses as noisy.
        path.require_above_noise(far_name)

    def rows_at(flight_s: float) -> Rows:
        return with_volume(path.rows(flight_s, model.columns), room_volume_m3) | {IS_REAL: np.array([True])}

    rows, needs, notes = rows_at(0.0), model.needs(preprocessing.features), []
    if needs.needs_clock and not preprocessing.aligned:
        for _ in range(_TIME_ZERO_ROUNDS):
            rows = rows_at(float(model.predict_m(rows)[0]) / SPEED_OF_SOUND_M_S)
        counted = "C50" if "c50_db" in model.columns else "its input"
        notes.append(f"the model counts {counted} from time zero, which was inferred from its own answer")
    if needs.needs_gain:
        notes.append(GAIN_NOTE)

    predicted_m, elsewhere_m = model.predict_m(rows), ANY_ROOM_M
    if not model.knows(rows, predicted_m)[0]:
        notes.append(_unknown_note(model, is_calibration))
        if not is_general:
            elsewhere_m, general_notes = _general_interval_m(path.match.first_channel, room_volume_m3)
            notes += general_notes
    elif not (model.domain or isinstance(model, CalibratedEchoNet)):
        notes.append("the model has no record of what it has seen, so its interval holds only in its own room")
    elif is_general:
        notes.append(_advice(model, rows))
    if room_volume_m3 and VOLUME_COLUMN not in model.columns:
        notes.append(NO_VOLUME_NOTE)
    low_m, high_m = model.interval_m(rows, predicted_m, elsewhere_m)[0].tolist()
    method = "general_model" if is_general else "calibrated_model" if is_calibration else "trained_model"
    return ModelAnswer(float(predicted_m[0]), (low_m, high_m), method, notes)


def _unknown_note(model: Model, is_calibration: bool) -> str:
    if model.domain and model.domain.spans_simulated_rooms:
        cause = "the model has seen only simulated rooms"
    elif not (model.domain or is_calibration):
        cause = "the model has no record of what it has seen"
    else:
        cause = f"this is unlike what the model was {'calibrated' if is_calibration else 'trained'} on"
    return f"{cause}, so its interval was widened: trust that, and not the distance"


def _general_interval_m(match: Match, room_volume_m3: float | None) -> tuple[tuple[float, float], list[str]]:
    """What the general model allows for that sound, and a note of its answer. It cannot read every sound."""
    general, preprocessing = general_model()
    if match.ultrasonic or match.pair.sample_rate_hz != preprocessing.sample_rate_hz:
        return ANY_ROOM_M, []
    path = AcousticPath.of(match, preprocessing)
    if not path.is_above_noise:
        return ANY_ROOM_M, []
    rows = with_volume(path.rows(columns=general.columns), room_volume_m3)
    predicted_m = general.predict_m(rows)
    low_m, high_m = general.interval_m(rows, predicted_m)[0].tolist()
    return (low_m, high_m), [f"the general model gives {predicted_m[0]:.2f} m"]


def _advice(general: Model, rows: Rows) -> str:
    """How to get a better answer. Without the volume, it shows the interval at the model's own guess of it."""
    assert isinstance(general, EchoNet)
    if rows[VOLUME_COLUMN][0]:
        return "`relrir calibrate` narrows the interval further, even from one position"
    guess_m3 = general.common_volume_m3(rows)
    now, told = (
        np.exp((general.interval_scale or 0) * general.spread(general.weights, each)[0])
        for each in (rows, with_volume(rows, guess_m3))
    )
    return (
        f"give --room-volume-m3 (length × width × height, to within a quarter) to narrow the interval from a factor "
        f"of {now:.1f} either way to about {told:.1f}"
    )
