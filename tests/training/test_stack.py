"""A stack of dense networks learns what Lightning teaches each of them alone."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from relrir_torch.errors import InputError
from relrir_torch.models import DenseNetwork, Xgboost
from relrir_torch.models.base import Lesson
from relrir_torch.pipeline.evaluate import evaluate
from relrir_torch.targets import Direction
from relrir_torch.training import stack
from relrir_torch.training.run import TrainingRun

# A high rate stalls, so that the halving and the early stopping both act.
MODEL = DenseNetwork(features=("drr_db", "c50_db"), widths=(8, 5), learning_rate=0.05, batch_size=16, patience=3)
WITH_LIGHTNING = TrainingRun(trainer={"log_every_n_steps": 50})


def table(n_rows):
    random = np.random.default_rng(n_rows)
    distance_m = random.uniform(1, 4, n_rows)
    rows = {"distance_m": distance_m, "drr_db": 10 * np.log(distance_m) + random.normal(0, 1, n_rows)}
    rows |= {"c50_db": random.normal(5, 2, n_rows), "azimuth_deg": 80 * distance_m}
    return {name: column.astype(np.float32) for name, column in rows.items()} | {"fold": np.arange(n_rows) % 10}


def lessons(run=lambda seed: TrainingRun()):
    """Their epochs differ in the number of steps, and their batches in size."""
    sizes = enumerate([(100, 20), (37, 31), (64, 9)])
    return [Lesson(table(n_train), table(n_validation), seed, run(seed)) for seed, (n_train, n_validation) in sizes]


@pytest.mark.parametrize(
    "model",
    [MODEL, replace(MODEL, log_target=False, max_epochs=3), replace(MODEL, target=Direction(), max_epochs=3), "tuned"],
    ids=["stops", "linear", "vector", "tuned"],
)
def test_each_member_follows_lightnings_course(model):
    model = replace(MODEL, max_epochs=3).fit(table(50), table(10)) if model == "tuned" else model
    together = model.fit_together(lessons())
    for lesson, fitted in zip(lessons(), together, strict=True):
        alone = replace(model, run=WITH_LIGHTNING).fit(lesson.train, lesson.validation, seed=lesson.seed)
        np.testing.assert_allclose(fitted.fitted.report["curve"], alone.fitted.report["curve"], rtol=1e-3)
        torch.testing.assert_close(fitted.weights, alone.weights, rtol=1e-3, atol=1e-4)
    assert model is not MODEL or len({len(each.fitted.report["curve"]) for each in together}) > 1


def test_a_stopped_stack_resumes_to_the_same_weights_and_logs_each_epoch_once(tmp_path, monkeypatch, capsys):
    logged = []

    def log(metrics):
        if len(logged) == stop_at:
            raise KeyboardInterrupt
        logged.append(metrics)

    def run(seed):
        return TrainingRun(name=f"run_{seed}", checkpoint=tmp_path / f"{seed}.ckpt", wandb_run=SimpleNamespace(log=log))

    monkeypatch.setattr(stack, "_SAVING_INTERVAL_S", 0)
    stop_at = 9
    with pytest.raises(KeyboardInterrupt):
        MODEL.fit_together(lessons(run))
    stop_at = None
    resumed = MODEL.fit_together(lessons(run))
    assert "run_2: resuming after epoch 3" in capsys.readouterr().err
    for seed, whole in enumerate(MODEL.fit_together(lessons())):
        torch.testing.assert_close(resumed[seed].weights, whole.weights, rtol=0, atol=0)
        key = f"run_{seed}/validation_loss"
        assert [each[key] for each in logged if key in each] == whole.fitted.report["curve"]


def test_a_stack_and_lightning_leave_each_others_checkpoints_alone(tmp_path):
    curves = [
        replace(MODEL, max_epochs=2, run=replace(run, checkpoint=tmp_path / "a.ckpt")).fit(table(40), table(9))
        for run in (TrainingRun(), WITH_LIGHTNING, TrainingRun())
    ]
    assert [len(each.fitted.report["curve"]) for each in curves] == [2, 2, 2]


def test_a_training_that_diverges_at_once_says_so():
    with pytest.raises(InputError, match="diverged at once"):
        replace(MODEL, learning_rate=1e30).fit_together(lessons())


@pytest.mark.parametrize("n_threads", [1, 4])
def test_xgboost_gives_each_run_the_trees_that_it_gets_alone(monkeypatch, n_threads):
    model = Xgboost(features=MODEL.features, max_depth=(2, 4))
    alone = [model.fit(each.train, each.validation, seed=each.seed) for each in lessons()]
    monkeypatch.setattr(torch, "get_num_threads", lambda: n_threads)
    for one, other in zip(alone, model.fit_together(lessons()), strict=True):
        assert one.fitted.report == other.fitted.report
        np.testing.assert_array_equal(one.predict(table(30)), other.predict(table(30)))


@pytest.mark.parametrize("kind", [DenseNetwork, Xgboost])
def test_a_subclass_keeps_its_own_way_to_learn(kind):
    seeds = []

    @dataclass(frozen=True, kw_only=True)
    class Own(kind):
        def learn(self, train, validation, device, seed):
            seeds.append(seed)
            return super().learn(train, validation, device, seed)

    evaluate(table(40), {"own": Own(features=MODEL.features, patience=1)}, 2, seed=5)
    assert seeds == [5, 6]
