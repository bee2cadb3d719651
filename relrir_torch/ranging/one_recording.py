"""A distance from the far recording alone, by a model that reads nothing else."""

import numpy as np
import torch

from relrir_torch.audio.recording import Recording, Source, as_recording
from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.models import Model
from relrir_torch.models.domain import ANY_ROOM_M
from relrir_torch.pair import MicPair
from relrir_torch.ranging.listening import listen
from relrir_torch.ranging.untimed import GAIN_NOTE, NO_VOLUME_NOTE, ModelAnswer, with_volume


def hears_far_alone(model: Model) -> bool:
    """Whether the far waveform is all that it reads of the recordings."""
    return set(model.columns) - {VOLUME_COLUMN} == {"far"}


def answer_alone(
    source: Source, channel: int | None, model: Model, preprocessing: Preprocessing, room_volume_m3: float | None
) -> ModelAnswer:
    """What such a model makes of one recording. Of two channels the second is the far one, unless one is named."""
    recording, notes = as_recording(source, channel), []
    if channel is None and recording.n_channels > 1 and not isinstance(source, Recording):
        channel = 2 if recording.n_channels == 2 else 1
        recording = as_recording(source, channel) if channel > 1 else recording
        notes.append(f"the model heard only channel {channel}; --channel chooses another")
    rows = with_volume({"far": _loudest_part(recording, preprocessing)}, room_volume_m3)
    predicted_m, needs = model.predict_m(rows), model.needs(preprocessing.features)
    if needs.needs_clock:
        notes.append("the model's answers move with the sound's delay, which one recording does not give")
    if needs.needs_gain:
        notes.append(GAIN_NOTE)
    # A model tells the rooms that it knows by their responses, and one recording gives none.
    notes.append(
        "one recording does not show whether the model knows such a room, so its interval was widened: trust that, "
        "and not the distance"
    )
    if room_volume_m3 and VOLUME_COLUMN not in model.columns:
        notes.append(NO_VOLUME_NOTE)
    # A transform of one's own may reach below zero.
    ends_m = [*model.interval(rows, predicted_m)[0].clip(min=0).tolist(), *ANY_ROOM_M]
    return ModelAnswer(float(predicted_m[0]), (min(ends_m), max(ends_m)), "trained_model", notes)


def _loudest_part(recording: Recording, preprocessing: Preprocessing) -> np.ndarray:
    """The column `far` at the length that the model was trained on, shape (1, time). A shorter one ends in zeros."""
    (heard,) = listen(recording)
    rate_hz = heard.band.analysis_rate_hz
    preprocessing.check_sound(heard.band.ultrasonic, rate_hz)
    n_samples = preprocessing.n_samples or int(heard.duration_s * rate_hz)
    span = heard.loudest(n_samples * heard.rate_hz // rate_hz, range(len(heard)))
    sound = heard.read(span.start, span.stop)[None]
    far = heard.band.analysed(MicPair.whole(sound, sound, heard.rate_hz)).far[:, :n_samples]
    return torch.nn.functional.pad(far, (0, n_samples - far.shape[-1])).numpy()
