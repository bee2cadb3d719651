"""A run replaces its own earlier output whole and nothing else, and a stopped one keeps what it has done."""

import csv
import json
import signal
from pathlib import Path

import pytest

from relrir_torch.models import ProfileRidge, load_model
from relrir_torch.pipeline.job_folders import run_folder
from tests.scenes import TINY

pytestmark = pytest.mark.usefixtures("unrendered")

ROOT = Path(__file__).parents[2]
SCENE = [*TINY.split()[:-1], "estimator=wiener"]


def visible(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path.as_posix().partition("-")[0] for path in files if not path.parts[0].startswith(".")}


def fail_to_fit(*_):
    raise RuntimeError("no fit")


@pytest.mark.parametrize("with_ledger", [True, False], ids=["this release's", "the first release's"])
def test_a_rerun_replaces_the_run_whole_and_leaves_other_files(relrir, tmp_path, with_ledger):
    assert relrir("train", *SCENE, "model=[nearest,rirnet]", f"out_dir={tmp_path}")[0] == 0
    if not with_ledger:
        (tmp_path / ".run_files.json").unlink()
        (tmp_path / "dataset.json").unlink()
        (tmp_path / "positions.csv").unlink()
    for name in ("notes.txt", "models/nearest/notes.txt"):
        (tmp_path / name).write_text("mine")
    assert relrir("train", *SCENE, "model=ridge", f"out_dir={tmp_path}")[0] == 0
    assert visible(tmp_path) == {
        *("config.yaml", "versions.json", "dataset.json", "results.json", "predictions.csv", "predicted_vs_true.png"),
        "positions.csv",
        *("models/ridge/model.json", "models/ridge/weights", "notes.txt", "models/nearest/notes.txt"),
    }
    assert not (tmp_path / "models/rirnet").exists() and not (tmp_path / ".replaced_run").exists()


@pytest.mark.parametrize("name", ["config.yaml", "results.json", "predictions.csv", "models/ridge/model.json"])
def test_someone_elses_file_is_replaced_only_by_force(relrir, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    words = *SCENE, "model=ridge", f"out_dir={tmp_path}"
    for _ in ("before any run", "edited after one"):
        (tmp_path / name).write_text('{"mine": 1}')
        before = visible(tmp_path)
        status, _, error = relrir("train", *words)
        assert status == 2 and "force=true" in error and name in error
        assert (tmp_path / name).read_text() == '{"mine": 1}' and visible(tmp_path) == before
        assert relrir("train", *words, "force=true")[0] == 0 and "mine" not in (tmp_path / name).read_text()


def test_a_failed_rerun_shows_no_earlier_result_but_has_not_lost_it(relrir, tmp_path, monkeypatch):
    assert relrir("train", *SCENE, "model=nearest", f"out_dir={tmp_path}")[0] == 0
    earlier = (tmp_path / "results.json").read_text()
    monkeypatch.setattr(ProfileRidge, "learn", fail_to_fit)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="no fit"):
            relrir("train", *SCENE, "model=ridge", "seed=3", f"out_dir={tmp_path}")
        assert visible(tmp_path) == {"config.yaml", "versions.json", "dataset.json"}
        assert "seed: 3" in (tmp_path / "config.yaml").read_text()
        assert (tmp_path / ".replaced_run/results.json").read_text() == earlier


def test_a_stopped_runs_models_and_forced_files_are_kept_until_a_run_finishes(relrir, tmp_path, monkeypatch):
    words, kept = (*SCENE, f"out_dir={tmp_path}"), tmp_path / ".replaced_run/unfinished"
    (tmp_path / "predictions.csv").write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr(ProfileRidge, "learn", fail_to_fit)
        for models in ("[nearest,ridge]", "ridge", "ridge"):
            with pytest.raises(RuntimeError, match="no fit"):
                relrir("train", *words, f"model={models}", "force=true")
    assert visible(tmp_path) == {"config.yaml", "versions.json", "dataset.json"}
    assert load_model(kept / "models/nearest")[0].fitted and (kept / "predictions.csv").read_text() == "mine"
    assert relrir("train", *words, "model=ridge")[0] == 0 and not kept.parent.exists()


def test_a_sweeps_refused_job_keeps_no_earlier_result_and_its_table_is_protected(relrir, tmp_path):
    words = "-m", *TINY.split()[:-1], "model=ridge", f"out_dir={tmp_path}"
    (tmp_path / "comparison.csv").write_text("mine")
    status, _, error = relrir("train", *words, "estimator.alpha=-0.5,0")
    assert status == 2 and "force=true" in error and visible(tmp_path) == {"comparison.csv"}
    assert relrir("train", *words, "estimator.alpha=-0.5,0", "force=true")[0] == 0
    assert (tmp_path / "comparison.csv").read_text().splitlines()[1].startswith("0,-0.5,")
    assert relrir("train", *words, "estimator.alpha=5,0")[0]
    assert not visible(tmp_path / "0") and (tmp_path / "1/results.json").exists()


def test_a_ledger_cannot_name_files_outside_its_folder(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "precious.png").write_text("mine")
    results = {"format_version": 1, "models": {}, "figures": ["../precious.png", str(tmp_path / "precious.png")]}
    (tmp_path / "run/results.json").write_text(json.dumps(results))
    run_folder(tmp_path / "run").start()
    assert (tmp_path / "precious.png").exists() and not (tmp_path / "run/results.json").exists()


SIGNALLED = """
import functools, os, sys
from relrir_torch.training import lightning, stack
def signalled(step):
    @functools.wraps(step)
    def signalled_step(*arguments):
        if os.path.exists(sys.argv[-1].partition("=")[2] + "/0/results.json") or "-m" not in sys.argv:
            os.kill(os.getpid(), {})
        return step(*arguments)
    return signalled_step
lightning.LossTask.training_step = signalled(lightning.LossTask.training_step)
stack._square_errors = signalled(stack._square_errors)
"""


def run_script(python, folder, code, *words):
    (folder / "script.py").write_text(code)
    return python(folder / "script.py", *words, f"out_dir={folder / 'out'}", cwd=ROOT)


@pytest.mark.parametrize("epochs", ["model.dnn.max_epochs=2", "trainer.max_epochs=2"], ids=["stack", "lightning"])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_sweep_stopped_in_training_fails_keeps_its_work_and_lists_the_rest(python, tmp_path, number, status, epochs):
    code = SIGNALLED.format(int(number)) + "from relrir_torch.cli.train import main; main()"
    run = run_script(python, tmp_path, code, "-m", *SCENE, "model=[ridge,dnn]", epochs, "seed=0,1,2")
    assert run.returncode == status and "Traceback" not in run.stderr, run.stderr
    jobs = list(csv.DictReader((tmp_path / "out/comparison.csv").read_text().splitlines()))
    assert [(job["seed"], job["failure"]) for job in jobs] == [
        ("0", ""),
        ("1", "the job was stopped"),
        ("2", "the job did not run"),
    ]
    assert "the job did not run" in run.stdout
    kept = visible(tmp_path / "out/1")
    assert {"config.yaml", "models/ridge/model.json"} <= kept and "results.json" not in kept


def test_sigterm_in_training_ends_a_python_program_with_its_status(python, tmp_path):
    code = SIGNALLED.format(int(signal.SIGTERM)) + (
        "import numpy as np; from relrir_torch.models import DenseNetwork\n"
        "from relrir_torch.training.run import TrainingRun\n"
        "rows = {name: np.arange(1.0, 41) for name in (*DenseNetwork().features, 'distance_m')}\n"
        "DenseNetwork(run=TrainingRun(trainer={'max_epochs': 9})).fit(rows, rows)"
    )
    assert run_script(python, tmp_path, code).returncode == 143
