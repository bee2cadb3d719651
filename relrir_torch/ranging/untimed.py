"""A distance from a model alone, and an interval that is honest about what that model has seen."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from relrir_torch.errors import InputError
from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.echogram import in_bands
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.features.room_volume import UNKNOWN_VOLUME_M3
from relrir_torch.models import CalibratedEchoNet, EchoNet, Model, RoomCalibration, load_model
from relrir_torch.models.domain import ANY_ROOM_M, IS_REAL
from relrir_torch.models.echonet_layers import lack_of_bass
from relrir_torch.models.saved import ANY_SOUND_MODEL_DIR, GENERAL_MODEL_DIR
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.ranging.path import AcousticPath
from relrir_torch.rows import Rows, count_rows

GAIN_NOTE = "the model reads the level, so the devices' gains must be those that it was trained with"
NO_VOLUME_NOTE = "this model does not read the room's volume"
_MOST_LACK_OF_BASS = 0.5
TIME_ZERO_ROUNDS = 3  # of placing time zero by a model's own answer, which changes little after that


@dataclass(frozen=True)
class ModelAnswer:
    """What `answer` found. The fields are as in `Estimate`."""

    distance_m: float
    interval_m: tuple[float, float]
    method: str
    notes: list[str]


@functools.cache
def _shipped(folder: Path) -> tuple[EchoNet, Preprocessing]:
    model, preprocessing = load_model(folder)
    assert isinstance(model, EchoNet)
    return model, preprocessing


def general_model() -> tuple[EchoNet, Preprocessing]:
    """The general model's main network, which reads broadband sound by least squares."""
    return _shipped(GENERAL_MODEL_DIR)


def any_sound_model() -> tuple[EchoNet, Preprocessing]:
    """Its second network, which reads whatever bands `bayes` knows. It errs more in measured rooms."""
    return _shipped(ANY_SOUND_MODEL_DIR)


def suits_main_network(path: AcousticPath) -> torch.Tensor:
    """Whether the sound has bass, and its least-squares response is not mostly noise. Shape (batch,)."""
    known_db = path.estimated_by(any_sound_model()[1]).identified.known_db
    assert known_db is not None
    has_bass = lack_of_bass(in_bands(known_db)) < _MOST_LACK_OF_BASS
    return has_bass & path.estimated_by(general_model()[1]).is_above_noise


def general_network_for(path: AcousticPath) -> tuple[EchoNet, Preprocessing]:
    """The one of its two networks that answers for that sound."""
    return general_model() if suits_main_network(path) else any_sound_model()


def with_volume(rows: Rows, room_volume_m3: float | None) -> Rows:
    """The rows, all with that volume."""
    return rows | {VOLUME_COLUMN: np.full(count_rows(rows), room_volume_m3 or UNKNOWN_VOLUME_M3, np.float32)}


def answer(
    path: AcousticPath, model: Model | None, far_name: str, room_volume_m3: float | None, *, as_general: bool = False
) -> ModelAnswer:
    """What `model` makes of a response that its own preprocessing gave.

    None is the general model, which takes any response. With `as_general`, the given one answers as if it were that.
    """
    if model is None:
        return _general_answer(path, far_name, room_volume_m3)
    is_general, preprocessing = as_general, path.preprocessing
    is_calibration = isinstance(model, CalibratedEchoNet | RoomCalibration)
    if is_general or is_calibration:  # A trained model may have learnt from responses as noisy.
        path.require_above_noise(far_name)

    def rows_at(flight_s: float) -> Rows:
        return with_volume(path.rows(flight_s, model.columns), room_volume_m3) | {IS_REAL: np.array([True])}

    rows, needs, notes = rows_at(0.0), model.needs(preprocessing.features), []
    if needs.needs_clock and not preprocessing.aligned:
        for _ in range(TIME_ZERO_ROUNDS):
            rows = rows_at(float(model.predict_m(rows)[0]) / SPEED_OF_SOUND_M_S)
        counted = "C50" if "c50_db" in model.columns else "its input"
        notes.append(f"the model counts {counted} from time zero, which was inferred from its own answer")
    if needs.needs_gain:
        notes.append(GAIN_NOTE)

    predicted_m, elsewhere_m = model.predict_m(rows), ANY_ROOM_M
    if not model.knows(rows, predicted_m)[0]:
        notes.append(_unknown_note(model, is_calibration))
        if not is_general:
            elsewhere_m, general_notes = _general_interval_m(path, room_volume_m3)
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


def _general_answer(path: AcousticPath, far_name: str, room_volume_m3: float | None) -> ModelAnswer:
    """Without the volume, the main network's interval also takes in the second's.

    A network that guesses the volume may misjudge a whole room, and the two do so in different rooms.
    """
    network, preprocessing = general_network_for(path)
    found = answer(path.estimated_by(preprocessing), network, far_name, room_volume_m3, as_general=True)
    second, second_preprocessing = any_sound_model()
    if room_volume_m3 or network is second:
        return found
    rows = with_volume(path.estimated_by(second_preprocessing).rows(columns=second.columns), None)
    ends_m = (*found.interval_m, *second.interval(rows)[0].tolist())
    return replace(found, interval_m=(min(ends_m), max(ends_m)))


def _general_interval_m(path: AcousticPath, room_volume_m3: float | None) -> tuple[tuple[float, float], list[str]]:
    """What the general model allows for that sound, and a note of its answer. It cannot read every sound."""
    match, preprocessing = path.match, general_model()[1]
    if match.ultrasonic or match.pair.sample_rate_hz != preprocessing.sample_rate_hz:
        return ANY_ROOM_M, []
    try:
        own = AcousticPath.of(match.first_channel, preprocessing) if match.array else path
        found = _general_answer(own, "", room_volume_m3)
    except InputError:
        return ANY_ROOM_M, []
    return found.interval_m, [f"the general model gives {found.distance_m:.2f} m"]


def _advice(general: Model, rows: Rows) -> str:
    """How to get a better answer. Without the volume, it shows the interval at the network's own guess of it."""
    assert isinstance(general, EchoNet)
    if rows[VOLUME_COLUMN][0]:
        return "`relrir calibrate` lowers the error further, and with several positions it narrows the interval"
    told = with_volume(rows, general.common_volume_m3(rows))
    factor = np.exp((general.interval_scale or 0) * general.spread(general.weights, told)[0])
    return (
        "give --room-volume-m3 (length × width × height, to within a quarter) to narrow the interval to a factor of "
        f"about {factor:.1f} either way"
    )
