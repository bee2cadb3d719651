"""The modules that are exported, run plainly and held to `estimate_distance`."""

from pathlib import Path

import numpy as np
import pytest
import torch
import xgboost

from relrir_torch.export.chain import FromWaveforms
from relrir_torch.identify import Bayes
from relrir_torch.models import (
    DenseNetwork,
    NearestNeighbour,
    ProfileRidge,
    RirNet,
    Xgboost,
    load_model,
)
from relrir_torch.models.trees import Trees
from relrir_torch.ranging.untimed import any_sound_model
from tests.export.reference import estimated_m
from tests.scenes import RATE, noise

STORED = Path(__file__).parents[1] / "stored"


@torch.no_grad()
def chain_m(near, far, folder=None, room_volume_m3=None, seconds=6):
    chain = FromWaveforms(folder and load_model(folder), room_volume_m3, seconds * RATE, widens=True)
    return np.column_stack(chain(near, far))


@pytest.mark.parametrize("room_volume_m3", [None, 70.0])
def test_the_general_model_answers_as_in_estimate(pairs, room_volume_m3):
    expected_m = estimated_m(*pairs(5), room_volume_m3=room_volume_m3)
    np.testing.assert_allclose(chain_m(*pairs(5), room_volume_m3=room_volume_m3), expected_m, rtol=0.02)


def test_what_only_the_second_network_does_not_know_widens_no_interval(pairs, monkeypatch):
    second = any_sound_model()[0]
    recognises = type(second).recognises
    monkeypatch.setattr(type(second), "recognises", lambda self, *rows: recognises(self, *rows) & (self is not second))
    near, far = (each[:1] for each in pairs(5))
    np.testing.assert_allclose(chain_m(near, far), estimated_m(near, far), rtol=0.02)


def test_sound_without_bass_goes_to_the_second_network_as_in_estimate(pairs):
    def above_3_khz(signals):
        return torch.fft.irfft(torch.fft.rfft(signals) * (torch.fft.rfftfreq(signals.shape[-1], 1 / RATE) > 3000))

    near, far = (above_3_khz(each[:1]) for each in pairs(5))
    far = far + 0.01 * far.std() * noise(5, seed=9)
    np.testing.assert_allclose(chain_m(near, far)[:, 0], estimated_m(near, far)[:, 0], rtol=0.02)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (DenseNetwork(), {}),
        (RirNet(), {"aligned": True}),
        (ProfileRidge(), {"estimator": Bayes()}),
        (NearestNeighbour(), {"aligned": True}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_trained_model_answers_as_in_estimate(trained, pairs, model, options):
    folder = trained(model, **options)
    np.testing.assert_allclose(chain_m(*pairs(5), folder), estimated_m(*pairs(5), model=folder), rtol=0.02)


@pytest.mark.parametrize("version", ["version_1", "version_4"])
def test_a_stored_calibration_answers_as_in_estimate(pairs, version):
    folder = STORED / version / "calibration"
    np.testing.assert_allclose(chain_m(*pairs(5), folder), estimated_m(*pairs(5), model=folder), rtol=0.02)


def test_under_two_seconds_is_nan(pairs):
    assert np.isnan(chain_m(*(each[:, : 2 * RATE - 1] for each in pairs(5)))).all()


def test_of_a_longer_pair_it_reads_the_loudest_part(pairs):
    padded = (torch.nn.functional.pad(each, (7 * RATE, 3 * RATE)) for each in pairs(5))
    np.testing.assert_allclose(chain_m(*padded, seconds=5), chain_m(*pairs(5), seconds=5), rtol=0.02)


def test_trees_answer_as_xgboost_does():
    inputs = torch.randn(300, 4)
    labels = inputs[:, 0].sin() + inputs[:, 1] * inputs[:, 2]
    booster = xgboost.train({"max_depth": 5}, xgboost.DMatrix(inputs[:200].numpy(), labels[:200].numpy()), 30)
    np.testing.assert_allclose(Trees.of(booster)(inputs), booster.inplace_predict(inputs.numpy()), atol=1e-5)


def test_the_boosted_models_predictor_is_its_own_answer():
    generator = np.random.default_rng(0)
    rows = {name: generator.normal(size=80).astype(np.float32) for name in Xgboost().columns}
    rows["distance_m"] = np.exp(rows[Xgboost().columns[0]] / 2)
    model = Xgboost().fit(rows, rows)
    answers = model.predictor()({name: torch.tensor(column) for name, column in rows.items()}).answer
    np.testing.assert_allclose(answers, model.predict(rows), rtol=1e-5)
