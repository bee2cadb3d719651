"""The trainer's settings, resuming, and DDP."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch

from relrir_torch.data import Dataset
from relrir_torch.models import DenseNetwork, Network, RirNet, load_model
from relrir_torch.rows import take
from relrir_torch.training.run import TrainingRun
from tests.own_code import Net, StopAt, Task
from tests.scenes import TINY, tiny_recipe

ROOT = Path(__file__).parents[2]
SCENE = [*TINY.split()[:-1], "estimator=wiener"]
NET = "+model.mine={_target_:relrir_torch.models.Network,inputs:[response],batch_size:10,module:{_target_:%s}}"
OWN = ["model=ridge", NET % "tests.own_code.Net"]


@pytest.fixture(scope="module")
def folds(cache_dir):
    rows = Dataset(tiny_recipe(), 100, cache_dir).load(
        ["distance_m", "response", *DenseNetwork().columns, *RirNet().columns]
    )
    return take(rows, slice(80)), take(rows, slice(80, None))


def digest(folder, model="mine"):
    return json.loads((folder / "models" / model / "model.json").read_text())["weights_sha256"]


def test_a_lightning_module_keeps_its_own_steps_and_optimiser(folds):
    fitted = Network(inputs=["drr_db"], module=Task, epochs=5, batch_size=80).fit(*folds)
    inputs, target = np.stack([folds[0]["drr_db"] / 10, np.ones(80)], -1), np.log(folds[0]["distance_m"])
    line = np.zeros(2)
    for epoch in range(5):
        line -= 0.1 * 0.9**epoch * 2 * inputs.T @ (inputs @ line - target) / 80
    np.testing.assert_allclose(
        [fitted.weights["line.weight"].item(), fitted.weights["line.bias"].item()], line, rtol=1e-4
    )


def test_a_callback_can_watch_the_validation_loss_of_a_module_that_has_no_validation_step(folds):
    stopping = pl.callbacks.EarlyStopping("validation_loss", min_delta=9, patience=2)
    model = Network(inputs=["drr_db"], module=Task, run=TrainingRun(trainer={"callbacks": [stopping]}))
    assert [len(model.fit(*folds).fitted.report["curve"]) for _ in range(2)] == [3, 3]


@pytest.mark.parametrize(
    ("model", "epoch"),
    [
        (Network(inputs=["response"], module=Net, epochs=5, batch_size=16), 2),
        (Network(inputs=["drr_db"], module=Task, epochs=5, batch_size=16), 2),
        (RirNet(epochs=5, batch_size=16, input_noise=0.1), 2),
        # A high rate stalls, so that its scheduler and its early stopping act on both sides of the stop.
        *[(DenseNetwork(learning_rate=0.05), epoch) for epoch in (3, 4, 5, 6)],
    ],
)
def test_a_stopped_training_resumes_to_the_same_weights(folds, tmp_path, monkeypatch, capsys, model, epoch):
    whole = replace(model, run=TrainingRun(trainer={"callbacks": []})).fit(*folds)
    resumable = replace(model, run=TrainingRun(checkpoint=tmp_path / "a.ckpt", trainer={"callbacks": [StopAt(epoch)]}))
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="stopped"):
        patch.setenv("STOP", "1")
        resumable.fit(*folds)
    resumed = resumable.fit(*folds)
    assert f"resuming after epoch {epoch}" in capsys.readouterr().err
    assert resumed.fitted.report["curve"] == whole.fitted.report["curve"]
    torch.testing.assert_close(resumed.weights, whole.weights, rtol=0, atol=0)


def test_a_damaged_checkpoint_or_one_that_would_run_code_is_not_used(folds, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    model = Network(inputs=["drr_db"], module=Task, epochs=2)
    torch.save(Trap(), tmp_path / "a.ckpt")
    (tmp_path / "a.best.ckpt").write_bytes(b"half")
    fitted = replace(model, run=TrainingRun(checkpoint=tmp_path / "a.ckpt")).fit(*folds)
    assert fitted.fitted.report == model.fit(*folds).fitted.report and not (tmp_path / "ran").exists()


def in_new_interpreter(*words, cwd, env):
    command, variables = [sys.executable, *words], os.environ | env
    return subprocess.run(command, env=variables, cwd=cwd, start_new_session=True, capture_output=True, text=True)


def run_job(python, folder, *words, kill_at_step=0):
    """Returns the exit status, and the process of each training step."""
    steps = folder.with_suffix(".steps")
    steps.write_text("")
    environment = {"PYTHONPATH": str(ROOT), "STEPS_FILE": str(steps), "KILL_AT_STEP": str(kill_at_step)}
    run = python("scripts/train.py", *words, f"out_dir={folder}", cwd=ROOT, env=environment)
    assert run.returncode in (0, -signal.SIGKILL), run.stderr
    return run.returncode, steps.read_text().split()


def test_a_job_killed_in_its_third_epoch_resumes_there_and_keeps_its_history(python, tmp_path):
    from tests.wandb_files import history

    words = *SCENE, *OWN, "trainer.max_epochs=4", "n_runs=2", "fresh_rows=true"
    assert run_job(python, tmp_path / "whole", *words)[0] == 0  # Rounding follows a process's thread count.
    # An epoch has four steps. The second Monte Carlo run is killed in its tenth.
    assert run_job(python, tmp_path / "killed", *words, "logger=wandb", kill_at_step=26)[0] == -signal.SIGKILL
    logged = history(tmp_path / "killed")
    assert len(logged["mine/run_0/validation_loss"]) == 4 and len(logged["mine/run_1/validation_loss"]) == 2
    status, steps = run_job(in_new_interpreter, tmp_path / "killed", *words)  # It shares no seed with the other two.
    assert (status, len(steps)) == (0, 8) and not (tmp_path / "killed/checkpoints").exists()
    assert digest(tmp_path / "killed") == digest(tmp_path / "whole")
    assert (tmp_path / "killed/predictions.csv").read_text() == (tmp_path / "whole/predictions.csv").read_text()


@pytest.mark.usefixtures("unrendered")
def test_other_settings_do_not_resume_from_a_checkpoint(relrir, tmp_path, monkeypatch):
    words = *SCENE, *OWN, "trainer.max_epochs=3", "trainer.callbacks=[{_target_:tests.own_code.StopAt,epoch:2}]"
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="stopped"):
        patch.setenv("STOP", "1")
        relrir("train", *words, f"out_dir={tmp_path}")
    status, _, error = relrir("train", *words, "+model.mine.learning_rate=0.01", f"out_dir={tmp_path}")
    assert status == 0 and "resuming" not in error


def test_two_processes_share_the_batches_and_average_their_gradients(python, tmp_path, cache_dir):
    from tests.wandb_files import history

    task = (NET % "tests.own_code.LoggingTask").replace("response", "drr_db").replace(":10", ":20")
    words = *SCENE, "model=dnn", task, "trainer=ddp", "trainer.devices=2", "trainer.max_epochs=2", "device=cpu"
    _, steps = run_job(python, tmp_path / "ddp", *words, "logger=wandb")
    assert len(steps) == 4 and len(set(steps)) == 2
    # Two processes with half of the rows each must take the steps of one process with all of them.
    rows = Dataset(tiny_recipe(room=replace(tiny_recipe().room, size_m=(5, 3.5, 2.5))), 50, cache_dir).load()
    train, validation = take(rows, rows["fold"] > 1), take(rows, rows["fold"] == 1)
    alone = Network(inputs=["drr_db"], module=Task, epochs=2, batch_size=40).fit(train, validation)
    torch.testing.assert_close(load_model(tmp_path / "ddp/models/mine")[0].weights, alone.weights)
    assert len(history(tmp_path / "ddp")["dnn/run_0/validation_loss"]) == 2
    assert history(tmp_path / "ddp")["own_rank"] == [0, 0]


@pytest.mark.usefixtures("unrendered")
def test_the_trainers_settings_and_seed_reach_the_built_in_networks(relrir, tmp_path):
    def run(*words):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        assert (
            relrir("train", *SCENE, "model=[dnn,rirnet]", "trainer.max_epochs=2", *words, f"out_dir={folder}")[0] == 0
        )
        return (
            digest(folder, "dnn"),
            digest(folder, "rirnet"),
            json.loads((folder / "results.json").read_text())["dataset"]["key"],
        )

    plain = run()
    assert run("training_seed=0") == plain
    mixed = ["trainer.precision=bf16-mixed", "trainer.gradient_clip_val=1"]
    for words in (["training_seed=1"], ["trainer.max_epochs=3"], mixed, ["trainer.precision=64"], ["fresh_rows=true"]):
        dnn, rirnet, key = run(*words)
        assert dnn != plain[0] and rirnet != plain[1] and key == plain[2], words
    run("trainer.callbacks={keep:{_target_:pytorch_lightning.callbacks.ModelCheckpoint,monitor:validation_loss}}")
    assert len(list(tmp_path.glob("*/lightning/*/run_0/checkpoints/*.ckpt"))) == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["trainer.max_epoch=3"], "did you mean trainer.max_epochs"),
        (["+trainer.epochs=3"], "unknown key trainer.epochs"),
        (["trainer.max_epochs=0"], "from 1 up"),
        (["trainer.precision=12"], "Lightning refuses"),
        (["trainer.strategy=fastest"], "Lightning refuses"),
        (["trainer.callbacks=[{_target_:no.Such}]"], "cannot be imported"),
        (["fresh_rows=true", "model=xgboost"], "would do nothing"),
        ([NET % "tests.own_code.Column"], "must return log distance of shape (batch,)"),
        ([NET % "tests.own_code.Net,depth:3"], "unexpected keyword argument 'depth'"),
        ([NET % "torch.nn.Linear,in_features:3,out_features:1"], "fails on the inputs response (2, 2400)"),
        ([NET.replace("response", "responce") % "tests.own_code.Net"], "there is no column 'responce'"),
        ([NET.replace("response", "distance_m") % "tests.own_code.Net"], "gives the answer away"),
        (["+model.mine={_target_:tests.own_code.Net}"], "goes under `module`"),
    ],
)
def test_a_wrong_setting_gets_one_line_before_any_work(relrir, tmp_path, words, cause):
    status, _, error = relrir("train", *SCENE, *words, f"out_dir={tmp_path / 'out'}", f"cache_dir={tmp_path}")
    assert (status, error.count("\n")) == (2, 1) and cause in error, error
    assert not list(tmp_path.rglob("*.*"))
