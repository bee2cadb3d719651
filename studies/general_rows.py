"""The general model's networks, and their inputs in the benchmark's recordings."""

import numpy as np

from relrir_torch.errors import InputError
from relrir_torch.models import load_model
from relrir_torch.models.domain import IS_REAL
from relrir_torch.pipeline.benchmark import Entrant, Recordings
from relrir_torch.pipeline.benchmark.recordings import Heard
from relrir_torch.ranging.path import AcousticPath
from relrir_torch.ranging.untimed import any_sound_model, with_volume
from relrir_torch.rows import Rows, join_rows, take
from studies.context import Context


def open_any_sound(context: Context) -> Entrant:
    """The second network that a study left in `model_dir`, or else the one that comes with the package."""
    is_own = (context.model_dir / "model.json").exists()
    return Entrant(*(load_model(context.model_dir) if is_own else any_sound_model()), is_general=True)


def labelled_row(general: Entrant, path: AcousticPath, distance_m: float, volume_m3: float | None) -> Rows:
    """The model's inputs, as `relrir calibrate` takes them from a response. It refuses the same ones."""
    path.require_above_noise("the far device")
    labels = {"distance_m": np.array([distance_m]), IS_REAL: np.array([True])}
    return with_volume(path.rows(columns=general.model.columns), volume_m3) | labels


def measured_rows(general: Entrant, recordings: Recordings) -> Rows:
    """A `labelled_row` with its `room` for each case that is not refused."""

    def row(heard: Heard) -> Rows | None:
        line = heard.case.line
        try:
            path, _ = heard.timed_path(general.preprocessing)
            return labelled_row(general, path, line.distance_m, line.room_volume_m3) | {"room": np.array([line.room])}
        except InputError:
            return None

    return join_rows([each for each in recordings.map(row) if each])


def by_room(rows: Rows) -> dict[str, Rows]:
    """The `measured_rows` of each room."""
    return {name: take(rows, rows["room"] == name) for name in np.unique(rows["room"]).tolist()}
