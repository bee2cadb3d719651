"""Whether the measured rooms lie within what the second network's simulator produces."""

import numpy as np
import torch

from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.echogram_summaries import decay_times_s
from relrir_torch.rows import Rows
from studies.context import BySize, Context, Figures
from studies.general_rows import by_room, measured_rows, open_any_sound
from studies.general_training import SCENE
from studies.scoring import over_splits

N_POSITIONS = BySize(published=1000, tiny=10)
_SOUND = " ".join(word for word in SCENE.split() if not word.startswith(("room", "devices")))
SIMULATORS = {"anything": SCENE, "furnished": f"room=furnished devices=consumer {_SOUND}"}
_USUAL_SHARES = (0.005, 0.995)  # Of the simulator's own values, 1% lie outside these quantiles.


def simulator_check(context: Context) -> Figures:
    """The share of each room's inputs that lies outside the simulator's middle 99%, beside `room=furnished`."""
    general, figures = open_any_sound(context), {}
    columns = [name for name in general.model.columns if name != VOLUME_COLUMN]
    rooms = {name: _inputs(rows, columns) for name, rows in by_room(measured_rows(general, context.recordings)).items()}
    for name, scene in SIMULATORS.items():
        simulated = _inputs(context.rows(f"{scene} n_positions={context.sized(N_POSITIONS)} seed=3", columns), columns)
        usual = {kind: np.quantile(values, _USUAL_SHARES, 0) for kind, values in simulated.items()}
        shares = {
            room: {
                f"{kind}_outside_pct": 100 * np.mean((inputs[kind] < low) | (inputs[kind] > high))
                for kind, (low, high) in usual.items()
            }
            for room, inputs in rooms.items()
        }
        figures[name] = over_splits(shares, context.recordings)
    return figures


def _inputs(rows: Rows, columns: list[str]) -> dict[str, np.ndarray]:
    """The model's columns, and the decay times of an echogram, which have a physical meaning."""
    inputs = {name: np.asarray(rows[name]) for name in columns}
    if "echogram_db" in inputs:
        inputs["decay_times"] = decay_times_s(torch.from_numpy(inputs["echogram_db"])).numpy()
    return inputs
