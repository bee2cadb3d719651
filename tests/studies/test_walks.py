"""The studies of walks that have no start distance."""

import numpy as np
import torch

from relrir_torch.generate.walks import Gait
from studies.everyday_walks import circling, draw_walks, standing
from tests.scenes import SPEAKER_M
from tests.studies.known import ROOMS, write_rooms

# A walk rests at five responses, and its calibration is tested on the sixth.
WALKED_ROOMS = {
    name: room._replace(distances_m=np.linspace(room.distances_m[0], room.distances_m[-1], 6).round(2).tolist())
    for name, room in ROOMS.items()
}


def at_one_height(distance_m):
    """A walk's echoes are read on the assumption that the wearable stays at one height."""
    return torch.tensor(SPEAKER_M) + distance_m * torch.tensor([0.8, 0.6, 0])


def test_walk_scale(run_study, tmp_path):
    figures = run_study("walk_scale", "--measured", write_rooms(tmp_path, WALKED_ROOMS, at_one_height))
    measured = {name: figures["measured"][name]["test"]["error_pct"] for name in ("nothing", "constant")}
    assert measured["nothing"] < measured["constant"] / 2
    factors = [each["test"]["interval_factor"] for each in figures["measured"]["by_rests"]]
    assert factors[-1] < factors[0]
    assert [each["length_s"] for each in figures["simulated"]["all"]["by_length"]] == [6, 12]


def test_walk_design(run_study):
    figures = run_study("walk_design")
    factors = [figures[name]["development"]["interval_factor"] for name in ("level", "level_and_ratios")]
    assert factors[1] < factors[0] and figures["sequence_model"] != figures["all"]


def test_the_kinds_of_walk_are_what_their_names_say(tiny):
    time_s = np.arange(0, 12, 0.1)
    for walk in draw_walks(tiny, 1, Gait(), 3):
        usual_m, standing_m, circling_m = (each.distance_m(time_s) for each in (walk, standing(walk), circling(walk)))
        assert usual_m.max() >= 1.6 * usual_m.min() and np.ptp(standing_m.numpy()) == 0
        assert np.ptp(circling_m.numpy()) < 1e-6 < circling(walk).trajectory.mic_m.std(0).max() / 1e5
