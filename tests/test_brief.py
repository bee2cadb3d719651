"""How settings, models and results print."""

import functools
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

from relrir_torch import Dataset, Network, load_model
from relrir_torch.applications.tracking.delay import Fix, Track
from relrir_torch.brief import brief
from relrir_torch.generate import Devices, Speech
from relrir_torch.models import ProfileRidge
from relrir_torch.models.saved import GENERAL_MODEL_DIR
from relrir_torch.ranging import Calibration, Estimate
from tests.scenes import tiny_recipe

ROOM = "room=FixedRoom(size_m=(4.0, 3.0, 2.5), t60_s=0.15)"


@dataclass(frozen=True, kw_only=True)
class Weighted(ProfileRidge):
    prior: np.ndarray = field(default_factory=lambda: np.zeros(400))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (object(), "<object>"),
        (torch.nn.Sequential(torch.nn.ReLU()), "<Sequential>"),
        (torch.zeros(3, 900), "<Tensor of shape (3, 900)>"),
        (list(range(100)), "[0, 1, 2, 3, 4, 5, 6, 7, ...]"),
        ({"mine": brief}, "{'mine': brief}"),
    ],
)
def test_nothing_prints_as_an_address_or_at_length(value, text):
    assert brief(value) == text


def test_a_recipe_shows_what_was_chosen(corpus):
    recipe = tiny_recipe(signal=Speech(corpus=corpus), devices=Devices(gain_db=6), snr_db=30)
    signal = f"signal=Speech(corpus=<{corpus.description}>)"
    assert repr(recipe) == f"Recipe({ROOM}, {signal}, estimator=Wiener(), devices=Devices(gain_db=6))"
    assert len(repr(recipe.signal)) < 200


def test_a_data_set_prints_without_making_rows(tmp_path):
    text = repr(Dataset(tiny_recipe(), 70, tmp_path, skip=20, columns=["drr_db"]))
    assert text.startswith("<Dataset: 50 rows from row 20, columns ['drr_db']") and ROOM in text
    assert not list(tmp_path.rglob("*.npz"))


def test_a_model_shows_its_inputs_and_whether_it_is_fitted():
    network = Network(inputs=["response"], module=functools.partial(torch.nn.Linear, 8, out_features=1), epochs=3)
    assert (
        repr(network) == "<Network(epochs=3, module=Linear(8, out_features=1)): distance_m from response; not fitted>"
    )
    assert repr(Weighted(prior=np.ones(500))).startswith("<Weighted(prior=<ndarray of shape (500,)>): distance_m from")
    opened = repr(load_model(GENERAL_MODEL_DIR))
    assert "; fitted>" in opened and len(opened) < 500


def test_results_show_their_figures_and_notes():
    track = Track([Fix(0.16 * step, 1 + step / 100, 0, 9) for step in range(201)], "unknown", 0, 0, ("it jumps",))
    assert repr(track) == "<Track: 201 fixes, 0.0 to 32.0 s, 1.00 to 3.00 m, clock unknown>\nnote: it jumps"
    estimate = Estimate(2.5, (2.4, 2.6), "two_way", "two-way", 0, 0, {}, None, 2.0, arrival=None)
    assert repr(estimate).startswith("<Estimate: 2.500 m, 90% interval 2.400 to 2.600 m, model 2.000 m, method two_way")
    calibration = repr(Calibration(400, 2, 10, 50, None, 1.3, None, [1, 3] * 200, scale_factor=1.2))
    assert "1.00 to 3.00 m; errors: calibrated 10.0%, constant 50.0%;" in calibration and "of 1.20" in calibration
