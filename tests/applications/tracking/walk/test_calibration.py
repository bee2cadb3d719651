import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

from relrir_torch.applications import calibrate_from_walk
from relrir_torch.errors import InputError
from relrir_torch.models import load_model
from relrir_torch.models.base import Fit
from relrir_torch.ranging import estimate_distance
from tests.applications.tracking.walk.scenes import OFFSET_S, recorded_walk, recordings, rests_at, unsynchronised
from tests.scenes import RATE, hear, noise


def test_one_recording_of_a_walk_calibrates_a_room_and_passes_on_its_doubt(relrir, tmp_path):
    near, far = rests_at(3.6, 0.7, 2.0, 1.1)
    soundfile.write(tmp_path / "walk.wav", torch.stack([near, far[: len(near)]], -1), RATE, "FLOAT")
    command = "calibrate", tmp_path / "walk.wav", "--out", tmp_path / "room"
    result = json.loads(relrir(*command, "--json")[1])
    assert result["distances_m"] == pytest.approx([3.6, 0.7, 2.0, 1.1], rel=0.2) and 1 < result["scale_factor"] < 1.5
    assert "--force" in relrir(*command)[2]

    pair = recordings(*unsynchronised(*hear(noise(4, 9), 2.8)))
    later = estimate_distance(*pair, clock="unknown", model=tmp_path / "room")
    assert later.method == "calibrated_model" and later.distance_m == pytest.approx(2.8, rel=0.18)

    model, _ = load_model(tmp_path / "room")
    taped = replace(model, fitted=Fit(model.weights | {"scale_doubt": torch.tensor(0.0)}))
    rows = later.path.rows(columns=model.columns) | {"room_volume_m3": np.zeros(1)}
    added = np.sqrt(model.spread(model.weights, rows) ** 2 - taped.spread(taped.weights, rows) ** 2)
    assert added == pytest.approx(np.log(result["scale_factor"]), rel=1e-4)


def test_lost_samples_between_two_rests_are_refused(tmp_path):
    near, far = recorded_walk()
    cut = round((OFFSET_S + 9) * RATE)
    with pytest.raises(InputError, match="may have lost samples"):
        calibrate_from_walk(*recordings(near, torch.cat([far[:cut], far[cut + 64 :]])), tmp_path / "room")


def test_a_wearer_who_stays_at_one_distance_calibrates_nothing(tmp_path):
    with pytest.raises(InputError, match="has 2 at one distance"):
        calibrate_from_walk(*recordings(*rests_at(2.0, 2.0)), tmp_path / "room")
    assert not (tmp_path / "room").exists()
