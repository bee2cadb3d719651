"""Lightning's features work as they do there, or are refused in one line."""

import errno
import logging
import os
import signal
import subprocess
import sys
import time
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, EMAWeightAveraging, LambdaCallback, StochasticWeightAveraging
from pytorch_lightning.strategies import DDPStrategy
from torch.multiprocessing import ProcessRaisedException

from relrir_torch.errors import InputError
from relrir_torch.models import DenseNetwork, Network
from relrir_torch.training.lightning import TrainingSettings, fit_network
from relrir_torch.training.refusals import refusals_as_input_errors
from relrir_torch.training.run import TrainingRun
from tests.own_code import Normalised, StopAt, Task, TaskWithClass, mean_of_batch
from tests.training.test_trainer import NET, OWN, ROOT, SCENE

DENSE = DenseNetwork(features=("drr_db",), max_epochs=4, batch_size=8)
LIGHTNING = Network(inputs=["drr_db"], module=Task, epochs=4, batch_size=8)


def table(n_rows):
    distance_m = np.random.default_rng(n_rows).uniform(1, 4, n_rows).astype(np.float32)
    return {"distance_m": distance_m, "drr_db": 10 * np.log(distance_m)}


def fit(model, n_rows=40, **run):
    return replace(model, run=TrainingRun(**run)).fit(table(n_rows), table(9))


@pytest.mark.parametrize("model", [DENSE, LIGHTNING], ids=["plain", "lightning"])
@pytest.mark.parametrize(
    "averaging", [EMAWeightAveraging(decay=0.95), StochasticWeightAveraging(0.01, 2)], ids=["ema", "swa"]
)
def test_averaged_weights_are_the_ones_that_are_kept(model, averaging):
    left = {}  # what Lightning leaves in the module: the average

    def note(trainer, module):
        left.update({name.removeprefix("network."): each.clone() for name, each in module.state_dict().items()})

    fitted = fit(model, trainer={"callbacks": [averaging, LambdaCallback(on_train_end=note)]})
    curve = fitted.fitted.report["curve"]
    assert isinstance(averaging, StochasticWeightAveraging) or curve[-1] == min(curve)
    torch.testing.assert_close(fitted.weights, left)


@pytest.mark.parametrize("model", [DENSE, LIGHTNING], ids=["plain", "lightning"])
def test_before_a_late_average_starts_the_trained_weights_count(model):
    late = fit(model, trainer={"callbacks": [EMAWeightAveraging(decay=0.9, update_starting_at_step=15)]})
    never = fit(model, trainer={"callbacks": [EMAWeightAveraging(update_starting_at_step=99)]})
    plain = fit(model, trainer={"callbacks": []})
    torch.testing.assert_close(never.weights, plain.weights)
    curve, plain_curve = late.fitted.report["curve"], plain.fitted.report["curve"]
    assert curve[:3] == plain_curve[:3] and curve[3] != plain_curve[3]  # An epoch has five steps.


@pytest.mark.parametrize(
    "averaging", [EMAWeightAveraging(decay=0.9), StochasticWeightAveraging(0.01, 2)], ids=["ema", "swa"]
)
def test_an_average_resumes(averaging, tmp_path, monkeypatch, capsys):
    run = {"checkpoint": tmp_path / "a.ckpt", "trainer": {"callbacks": [averaging, StopAt(2)]}}
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="stopped"):
        patch.setenv("STOP", "1")
        fit(LIGHTNING, **run)
    torch.testing.assert_close(fit(LIGHTNING, **run).weights, fit(LIGHTNING, trainer=run["trainer"]).weights)
    assert "resuming after epoch 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("trainer", "cause"),
    [
        ({"callbacks": [EarlyStopping("val_loss")]}, "`val_loss` which is not available.*`validation_loss`"),
        ({"val_check_interval": 1000}, "must be less than or equal to the number of the training batches"),
        ({"overfit_batches": 0.01}, "Please increase"),
    ],
)
def test_what_lightning_refuses_during_a_training_is_bad_input(trainer, cause):
    with pytest.raises(InputError, match=cause):
        fit(DENSE, trainer=trainer)


@pytest.mark.parametrize(
    ("failing", "expected"),
    [
        (lambda: EarlyStopping("loss", mode="least"), "^dnn was refused by Lightning: `mode` can be"),
        (lambda: replace(DENSE, patience=0), "^the network's settings must be positive$"),
        (lambda: Path(__file__, "below a file").touch(), r"^\[Errno"),
        (lambda: torch.ones(2) @ torch.ones(3), None),
        (lambda: EarlyStopping("loss", min_delta=None), None),
    ],
    ids=["refusal", "bad input", "file", "own fault", "fault inside Lightning"],
)
def test_only_faults_in_a_process_of_ddp_keep_their_traceback(failing, expected):
    kind = InputError if expected else ProcessRaisedException
    with pytest.raises(kind, match=expected), refusals_as_input_errors("dnn"):
        try:
            failing()
        except Exception:
            raise ProcessRaisedException(f"\n\n-- Process 1 terminated:\n{traceback.format_exc()}", 1, 1) from None


@pytest.mark.parametrize("precision", ["16-true", "bf16-true", "64-true"])
def test_a_network_learns_at_any_true_precision(precision):
    plain, other = (fit(DENSE, trainer={"precision": each}).fitted.report["curve"] for each in ("32-true", precision))
    assert len(other) == len(plain) and min(other) < 2 * min(plain)


@pytest.mark.parametrize("averaging", [[], [StochasticWeightAveraging(0.01, 2)]], ids=["plain", "swa"])
def test_a_training_that_diverges_says_so_and_keeps_earlier_weights(averaging, capsys):
    def spoil(trainer, module):
        if trainer.current_epoch == 2:
            next(module.parameters()).data.fill_(np.nan)

    fitted = fit(LIGHTNING, trainer={"callbacks": [*averaging, LambdaCallback(on_train_epoch_start=spoil)]})
    assert all(each.isfinite().all() for each in fitted.weights.values()) and "diverged" in capsys.readouterr().err


def test_a_profiler_reports_and_the_default_logger_writes(tmp_path):
    reports, handler = [], logging.Handler()
    handler.emit = lambda record: reports.append(record.getMessage())
    logging.getLogger("pytorch_lightning").addHandler(handler)
    fit(DENSE, trainer={"profiler": "simple", "logger": True}, root_dir=tmp_path)
    logging.getLogger("pytorch_lightning").removeHandler(handler)
    assert any("Profiler Report" in each for each in reports)
    assert list(tmp_path.glob("lightning_logs/version_0/*"))


def test_overfitting_repeats_the_same_batches():
    seen = []
    watch = LambdaCallback(on_train_batch_start=lambda _, __, batch, index: seen.append(batch["drr_db"].tolist()))
    fit(LIGHTNING, trainer={"overfit_batches": 2, "callbacks": [watch]})
    assert seen == seen[:2] * 4 and seen[0] != seen[1]


def test_no_batch_has_a_single_row():
    assert len(fit(replace(LIGHTNING, module=Normalised, batch_size=2), n_rows=7).fitted.report["curve"]) == 4


def test_a_module_with_a_class_among_its_hyperparameters_resumes(tmp_path, monkeypatch, capsys):
    run = {"checkpoint": tmp_path / "a.ckpt", "trainer": {"callbacks": [StopAt(2)]}}
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="stopped"):
        patch.setenv("STOP", "1")
        fit(replace(LIGHTNING, module=TaskWithClass), **run)
    fit(replace(LIGHTNING, module=TaskWithClass), **run)
    assert "resuming after epoch 2" in capsys.readouterr().err


def test_a_state_that_cannot_be_resumed_shows_before_a_kill(tmp_path, caplog):
    class Keeper(pl.Callback):
        def state_dict(self):
            return {"folder": tmp_path}

    fit(LIGHTNING, checkpoint=tmp_path / "a.ckpt", trainer={"callbacks": [Keeper()]})
    assert caplog.text.count("it will start again: its state holds pathlib") == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("uuid.uuid4", lambda: type("Fixed", (), {"hex": "x"}))
    (tmp_path / ".x.partial.ckpt").symlink_to("/dev/full")
    with pytest.raises(OSError) as raised:
        fit(LIGHTNING, checkpoint=tmp_path / "a.ckpt")
    assert raised.value.errno == errno.ENOSPC


def test_under_a_strategy_object_in_joblibs_worker_the_validation_loss_is_that_of_one_process():
    from joblib import Parallel, delayed

    def curve():
        run = TrainingRun(trainer={"devices": 2, "strategy": DDPStrategy(), "callbacks": [EMAWeightAveraging()]})
        settings = TrainingSettings(1e-3, 8, 1, None, validation_batch_size=4)  # three batches for two processes
        columns = [torch.zeros(16)], [torch.arange(12.0)]
        return fit_network(torch.nn.Linear(1, 1, False), mean_of_batch, *columns, settings, torch.device("cpu"), run)[0]

    assert Parallel(2)([delayed(curve)()]) == [[5.5]]


def test_a_module_that_cannot_reach_ddps_processes_is_bad_input():
    network, columns = torch.nn.Linear(1, 1), [torch.zeros(16)]
    settings, run = TrainingSettings(1e-3, 8, 1, None), TrainingRun(trainer={"devices": 2})
    with pytest.raises(InputError, match=r"cannot be sent to other processes.*lambda"):
        fit_network(network, lambda *_: 0, columns, columns, settings, torch.device("cpu"), run)


def test_sigterm_stops_every_process_of_ddp(tmp_path):
    steps = tmp_path / "steps"
    words = *SCENE, *OWN, "trainer=ddp", "trainer.devices=2", "trainer.max_epochs=100000", "device=cpu"
    command = [sys.executable, "scripts/train.py", *words, f"out_dir={tmp_path / 'out'}"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "STEPS_FILE": str(steps)}
    job = subprocess.Popen(command, env=environment, cwd=ROOT, start_new_session=True)
    try:
        while not (steps.exists() and len(set(steps.read_text().split())) == 2):
            assert job.poll() is None
            time.sleep(0.1)
        job.terminate()
        assert job.wait(120) == 143
        for worker in set(steps.read_text().split()):
            with pytest.raises(ProcessLookupError):
                os.kill(int(worker), 0)
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["model=convnet", "trainer.precision=bf16-true"], "cannot run with trainer.precision=bf16-true"),
        (["+trainer.barebones=true"], "would hide the validation loss"),
        (["trainer.strategy=fsdp"], "trainer.strategy cannot be fsdp"),
        (["trainer.strategy={_target_:pytorch_lightning.strategies.FSDPStrategy}"], "cannot be FSDPStrategy"),
        ([NET.replace("response", "drr_db").replace(":10", ":1") % "tests.own_code.Normalised"], "batch_size=1"),
    ],
)
def test_what_cannot_work_gets_one_line_before_any_data(relrir, tmp_path, words, cause):
    status, _, error = relrir("train", *SCENE, *words, f"out_dir={tmp_path / 'out'}", f"cache_dir={tmp_path}")
    assert (status, error.count("\n")) == (2, 1) and cause in error, error
    assert not list(tmp_path.rglob("*.npz"))
