"""`model=convnet` and `model=waveform`."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_models
from relrir_torch.data import Dataset, write_row
from relrir_torch.dsp import delay
from relrir_torch.generate import WhiteNoise
from relrir_torch.identify import Wiener, npm_db
from relrir_torch.metrics import best_constant_m, mean_error_pct
from relrir_torch.models import ConvNet, WaveformNet, save_model
from relrir_torch.models.waveform import LearntWiener
from relrir_torch.pair import MicPair
from relrir_torch.ranging import estimate_distance
from relrir_torch.rows import take
from tests.scenes import tiny_recipe

RECIPE = tiny_recipe(signal=WhiteNoise(duration_s=2.1))


@pytest.fixture(scope="module")
def dataset(cache_dir):
    return Dataset(RECIPE, 300, cache_dir)


@pytest.fixture(scope="module")
def rows(dataset):
    return dataset.load(["near", "far", "response", "distance_m", "profile_db"])


@pytest.fixture(scope="module")
def fitted(rows):
    models = build_models(compose("train", ["model=[convnet,waveform]", "model.waveform.module.n_taps=2400"]))
    models["convnet"] = replace(models["convnet"], batch_size=16, epochs=6)
    return {name: model.fit(take(rows, slice(240)), take(rows, slice(240, 270))) for name, model in models.items()}


@pytest.mark.parametrize("name", ["convnet", "waveform"])
def test_it_learns_and_measures_a_pair_of_files(fitted, rows, dataset, tmp_path, name):
    test = take(rows, slice(270, None))
    predicted_m = fitted[name].predict_m(test)
    constant_pct = mean_error_pct(best_constant_m(rows["distance_m"][:240]), test["distance_m"])
    assert mean_error_pct(predicted_m, test["distance_m"]) < 0.3 * constant_pct
    save_model(tmp_path, fitted[name], RECIPE.preprocessing)
    assert (
        '"relrir_torch.models.' + ("ConvNet" if name == "convnet" else "WaveformNet")
        in (tmp_path / "model.json").read_text()
    )
    found = estimate_distance(*write_row(dataset, 270, tmp_path), clock="unknown", model=tmp_path)
    assert found.distance_m == pytest.approx(predicted_m[0], rel=0.05) and not found.notes


@pytest.mark.parametrize(("name", "column"), [("convnet", "response"), ("waveform", "far")])
def test_it_sees_neither_delay_nor_level_nor_polarity(fitted, rows, name, column):
    plain = take(rows, slice(10))
    altered = plain | {column: -40 * delay(torch.from_numpy(plain[column]), 211).numpy()}
    np.testing.assert_allclose(fitted[name].predict_m(altered), fitted[name].predict_m(plain), rtol=0.02)
    assert not (fitted[name].needs({}).needs_clock or fitted[name].needs({}).needs_gain)


@pytest.mark.parametrize("option", ["sees_delay", "sees_level"])
def test_convnet_sees_what_it_is_asked_to(rows, option):
    response, network = torch.from_numpy(rows["response"][:4]), ConvNet(**{option: True}).eval()
    moved = [(network(each) - network(response)).abs().min() for each in (delay(response, 200), 10 * response)]
    assert (moved[0] > 10 * moved[1]) if option == "sees_delay" else (moved[1] > 10 * moved[0])
    (model,) = build_models(compose("train", ["model=convnet", f"model.convnet.module.{option}=true"])).values()
    model = replace(model, epochs=2, batch_size=16).fit(take(rows, slice(96)), take(rows, slice(96, 112)))
    assert (model.needs({}).needs_clock, model.needs({}).needs_gain) == (option == "sees_delay", option == "sees_level")


@torch.no_grad()
def test_the_learnt_estimator_is_wiener_with_more_regularisation(rows):
    near, far = (torch.nn.functional.normalize(torch.from_numpy(rows[name][:2])) for name in ("near", "far"))
    expected = Wiener(regularisation=0.5 + 1e-4)(MicPair.whole(near, far, 16_000), 2400)
    assert ((LearntWiener(2400, 0.5)(near, far) - expected).norm() / expected.norm()) < 0.01
    assert npm_db(expected, LearntWiener(2400, 1e-3)(near, far)).min() > -35


def test_the_gradient_of_the_learnt_regularisation_is_right_and_does_not_cancel(rows):
    near, far = (torch.from_numpy(rows[name][:2]).double() for name in ("near", "far"))
    network = WaveformNet(2400, regularisation=0.3).double().eval()
    network(near, far).sum().backward()
    change, slopes = network.estimator.log_change, []
    with torch.no_grad():
        for step in 1e-5 * torch.eye(7):
            answers = []
            for sign in (1, -1):
                change.copy_(sign * step)
                answers.append(network(near, far).sum())
            slopes.append((answers[0] - answers[1]) / 2e-5)
    # The first arrival's place passes no gradient, so the two agree only roughly.
    assert change.grad.abs().min() > 0 and torch.cosine_similarity(change.grad, torch.stack(slopes), 0) > 0.99
