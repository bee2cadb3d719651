"""Whether the measured rooms lie within what the general model's simulator produces."""

import numpy as np
import torch

from relrir_torch.features.echogram_summaries import decay_times_s, early_ratios_db
from relrir_torch.rows import Rows
from studies.context import BySize, Context, Figures
from studies.general_training import SCENE
from studies.measured_sound import measured_sound

N_POSITIONS = BySize(published=3000, tiny=10)
_SOUND = " ".join(word for word in SCENE.split() if not word.startswith(("room", "devices")))
SIMULATORS = {"everyday": SCENE, "furnished": f"room=furnished devices=consumer {_SOUND}"}
_USUAL_SHARES = (0.005, 0.995)  # Of the simulator's own values, 1% lie outside these quantiles.


def simulator_check(context: Context) -> Figures:
    """The share of each room's inputs that lies outside the simulator's middle 99%, beside `room=furnished`."""
    sound, figures = measured_sound(context), {}
    for name, scene in SIMULATORS.items():
        simulated = _inputs(context.rows(f"{scene} n_positions={context.sized(N_POSITIONS)} seed=3", ["echogram_db"]))
        is_outside = {}
        for kind, values in _inputs(sound.rows).items():
            low, high = np.quantile(simulated[kind], _USUAL_SHARES, 0)
            is_outside[f"{kind}_outside_pct"] = (values < low) | (values > high)
        by_room = {
            room: {key: 100 * each[sound.rows["fold"] == fold].mean() for key, each in is_outside.items()}
            for fold, room in enumerate(sound.room_names)
        }
        figures[name] = sound.over_rooms(by_room)
    return figures


def _inputs(rows: Rows) -> dict[str, np.ndarray]:
    """The echogram's cells, and two summaries of them that have a physical meaning."""
    echogram_db = torch.from_numpy(rows["echogram_db"])
    summaries = {
        "cells": echogram_db,
        "decay_times": decay_times_s(echogram_db),
        "early_ratios": early_ratios_db(echogram_db),
    }
    return {kind: values.numpy() for kind, values in summaries.items()}
