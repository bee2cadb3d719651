"""A sweep knows a job by its key, and one job at a time holds a folder."""

import csv
import json
import os
import re
import sys
import threading
from pathlib import Path

import pytest
from filelock import FileLock

from relrir_torch.cli.composing import compose
from relrir_torch.cli.experiment import build_experiment
from relrir_torch.errors import InputError
from relrir_torch.models import ProfileRidge
from relrir_torch.pipeline.train import run_experiment
from tests.scenes import TINY

ROOT = Path(__file__).parents[2]
SCENE = [*TINY.split()[:-1], "estimator=wiener"]
RIDGE = ["-m", *SCENE, "model=ridge"]
NET = "+model.mine={_target_:relrir_torch.models.Network,inputs:[drr_db],epochs:3,module:{_target_:my_net.Net,%s}}"
NETWORK = [
    *RIDGE,
    NET % "files:{offset:[offset.txt]}",
    "trainer.callbacks=[{_target_:my_callback.Mine},{_target_:pytorch_lightning.callbacks.ModelCheckpoint,dirpath:own}]",
]
FILES = {
    "offset.txt": "0",
    "my_shifts.py": "SHIFTS = [0]",
    "my_net.py": """
import os, torch
SHIFT = float(os.environ.get("MY_SHIFT", 0))
class Net(torch.nn.Linear):
    def __init__(self, files):
        super().__init__(1, 1)
        self.offset = float(open(files["offset"][0]).read())
    def forward(self, drr_db):
        from my_shifts import SHIFTS
        return super().forward(drr_db[:, None] / 100)[:, 0] + SHIFTS[0] + SHIFT + self.offset
""",
    "my_callback.py": """
import os, pytorch_lightning as pl
class Mine(pl.Callback):
    def on_train_batch_end(self, trainer, module, *_):
        module.network.bias.data += 0
        if trainer.current_epoch == 2:
            exec(os.environ.get("IN_LAST_EPOCH", ""))
""",
}


@pytest.fixture
def sweep(relrir, tmp_path, monkeypatch, unrendered):
    """Run `train` beside a user's files, which it imports anew as a new process would."""

    def forget():
        for name in ("my_net", "my_shifts", "my_callback"):
            sys.modules.pop(name, None)

    def run(*words):
        forget()
        status, printed, errors = relrir("train", *words)
        return status, list(map(int, re.findall(r"Job (\d+) has already finished", printed))), errors

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    yield run
    forget()


def results(folder):
    return json.loads(Path(folder, "results.json").read_text())


def error_pct(folder="out/0"):
    return results(folder)["relative_error_pct"]["mine"]["mean"]


def compared(folder):
    return [line["snr_db"] for line in csv.DictReader(Path(folder, "comparison.csv").read_text().splitlines())]


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not any(part.startswith(".") for part in path.parts)}


def test_a_job_runs_again_after_an_edit_and_is_found_again_when_that_is_undone(sweep, monkeypatch):
    assert sweep(*NETWORK, "out_dir=out")[:2] == (0, [])
    before = error_pct()
    for name in ("my_shifts.py", "offset.txt", "my_callback.py"):
        Path(name).write_text(FILES[name].replace("0", "3"))
        assert sweep(*NETWORK, "out_dir=out")[:2] == (0, []) and error_pct() > 3 * before, name
        Path(name).write_text(FILES[name])
    with monkeypatch.context() as patch:
        patch.setenv("MY_SHIFT", "3")
        assert sweep(*NETWORK, "out_dir=out")[:2] == (0, []) and error_pct() > 3 * before
    assert sweep(*NETWORK, "out_dir=out")[:2] == (0, [0]) and error_pct() == before


def test_an_edited_network_does_not_resume_from_its_checkpoint(sweep, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("IN_LAST_EPOCH", "raise KeyboardInterrupt")
        assert sweep(*NETWORK[1:], "out_dir=out")[0] == 130
    Path("my_shifts.py").write_text("SHIFTS = [1]")
    status, _, errors = sweep(*NETWORK[1:], "out_dir=out")
    assert status == 0 and "resuming" not in errors


def test_jobs_that_ran_the_old_code_are_not_taken_for_those_of_an_edit_made_meanwhile(sweep, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("IN_LAST_EPOCH", "open('my_shifts.py', 'w').write('SHIFTS = [3]')")
        assert sweep(*NETWORK, "seed=0,1", "out_dir=out")[0] == 0
    before = error_pct("out/1")
    assert sweep(*NETWORK, "seed=0,1", "out_dir=out")[:2] == (0, []) and error_pct("out/1") > 3 * before


@pytest.mark.parametrize("out_dir", [["out_dir=out"], []], ids=["chosen", "default"])
def test_a_stopped_sweep_skips_and_resumes_its_jobs_wherever_they_now_stand(sweep, monkeypatch, out_dir):
    monkeypatch.setenv("RELRIR_CACHE_DIR", "cache")
    with monkeypatch.context() as patch:
        patch.setenv("IN_LAST_EPOCH", "if '/1/' in trainer.default_root_dir: raise KeyboardInterrupt")
        assert sweep(*NETWORK, "seed=0,1", *out_dir)[0] == 130
    status, skipped, errors = sweep(*NETWORK, "seed=1,2,0", *out_dir)
    assert (status, skipped, errors.count("resuming after epoch 2")) == (0, [2], 1)


def test_values_can_be_added_reordered_and_removed(sweep, relrir):
    def run(*snrs_db):
        status, skipped, _ = sweep(*RIDGE, f"snr_db={','.join(snrs_db)}", "out_dir=out")
        assert status == 0 and compared("out") == list(snrs_db) and not Path(f"out/{len(snrs_db)}").exists()
        for number, snr_db in enumerate(snrs_db):
            assert results(f"out/{number}")["dataset"]["recipe"]["snr_db"] == int(snr_db)
        return skipped

    assert [run("20", "30"), run("10", "20", "30"), run("30", "10")] == [[], [1, 2], [0, 1]]
    assert relrir("compare", "out", "--out", "both")[0] == 0 and compared("both") == ["30", "10"]
    assert run("20", "30", "10") == [0, 1, 2]


def test_a_typo_touches_no_result(sweep):
    words = *RIDGE, "snr_db=20,30", "out_dir=out"
    assert sweep(*words)[0] == 0
    before = contents("out")
    status, _, errors = sweep(*words, "n_runs=11")
    assert status and "n_runs must be 1 to 10" in errors and contents("out") == before
    assert sweep(*words)[:2] == (0, [0, 1])


def test_a_job_whose_folder_another_run_has_used_is_not_skipped(sweep):
    words = *RIDGE, "snr_db=20", "out_dir=out"
    assert sweep(*words)[0] == sweep(*RIDGE[1:], "snr_db=0", "out_dir=out/0")[0] == 0
    assert sweep(*words)[:2] == (0, []) and results("out/0")["dataset"]["recipe"]["snr_db"] == 20


def test_other_processes_find_the_same_jobs(sweep, python, tmp_path):
    assert sweep(*NETWORK, "snr_db=20,30", "out_dir=out")[0] == 0
    before = [results(f"out/{number}") for number in (1, 0)]
    words = *NETWORK, "hydra/launcher=joblib", "snr_db=30,20", "out_dir=out"
    run = python(ROOT / "scripts/train.py", *words, env={"PYTHONPATH": ROOT})
    assert run.returncode == 0, run.stderr
    assert [results(f"out/{number}") for number in (0, 1)] == before  # Their times show that neither ran again.


@pytest.mark.parametrize("first", [RIDGE[1:], RIDGE], ids=["a job", "a sweep"])
def test_a_folder_in_use_is_refused_and_left_alone(sweep, monkeypatch, first):
    learn, refusals = ProfileRidge.learn, []
    second = build_experiment(compose("train", [*SCENE, "model=nearest"]), Path("out"))

    def try_second():
        try:
            run_experiment(second)
        except InputError as error:
            refusals.append(str(error))

    def learn_later(*arguments):
        before, thread = contents("out"), threading.Thread(target=try_second)
        thread.start(), thread.join()
        refusals.append(contents("out") == before)
        return learn(*arguments)

    monkeypatch.setattr(ProfileRidge, "learn", learn_later)
    assert sweep(*first, "out_dir=out")[0] == 0
    assert refusals == ["another job is running in out: wait for it, or choose another out_dir", True]


@pytest.mark.parametrize(
    "words",
    [
        ["train", *SCENE, "logger=wandb"],
        ["train", *RIDGE],
        ["generate", "-m", *SCENE[:3]],
        ["reproduce", "rooms=[small]", "signals=[white]", "n_positions=20"],
    ],
)
def test_no_command_writes_into_a_held_folder(relrir, tmp_path, words):
    with FileLock(tmp_path / ".lock"):
        status, _, error = relrir(*(word for word in words if word != "logger=none"), f"out_dir={tmp_path}")
        assert status == 2 and error.startswith("error: another job is running") and error.count("\n") == 1
        assert os.listdir(tmp_path) == [".lock"]


def test_the_parts_of_a_data_set_may_share_an_out_dir_since_they_write_nothing_there(relrir, tmp_path):
    with FileLock(tmp_path / ".lock"):
        assert relrir("generate", *SCENE[:3], "estimator=wiener", "n_parts=2", f"out_dir={tmp_path}")[0] == 0
        assert os.listdir(tmp_path) == [".lock"]
