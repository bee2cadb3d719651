"""What a command loads, and what a sweep's jobs do for each other."""

import subprocess
import sys

import pytest

from relrir_torch.cli.companions import MAX_COMPANIONS, same_scene
from tests.scenes import TINY


def train_without(packages, *words):
    code = f"import sys; sys.modules.update(dict.fromkeys({packages})); from relrir_torch.cli.main import main; main()"
    return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("train --help", 0, "n_positions"),
        ("train rooom=large", 2, "did you mean room?"),
        ("train -m room=small,lage", 2, "there is no room/lage"),
        ("generate +foo=1", 2, "unknown key foo"),
        ("reproduce n_run=1", 2, "did you mean n_runs?"),
    ],
)
def test_help_and_mistyped_options_need_no_torch(tmp_path, words, status, text):
    run = train_without(["torch"], *words.split(), f"out_dir={tmp_path}")
    assert run.returncode == status and text in run.stdout + run.stderr and "Traceback" not in run.stderr, run.stderr


def test_the_dense_network_needs_neither_lightning_nor_torchs_compiler(tmp_path):
    words = "train", *TINY.split(), "model=dnn", f"out_dir={tmp_path}"
    run = train_without(["pytorch_lightning", "torch._dynamo", "xgboost", "wandb"], *words)
    assert run.returncode == 0, run.stderr


def test_a_job_has_a_few_companions_of_its_own_scene():
    first, *later = ([f"estimator.n_taps={n}", f"room={room}"] for n in range(MAX_COMPANIONS + 3) for room in "ab")
    assert same_scene(first, later) == later[1::2][:MAX_COMPANIONS]


@pytest.mark.usefixtures("unrendered")
def test_a_sweeps_first_job_makes_the_rows_of_the_others_and_leaves_them_their_errors(relrir, tmp_path):
    scene = [word for word in TINY.split() if not word.startswith(("model", "estimator"))]
    words = "estimator=wiener", "estimator.n_taps=2000,5,3000", "model=ridge", f"cache_dir={tmp_path}/cache"
    (tmp_path / "mine.yaml").write_text("defaults: [train, _self_]\nsnr_db: 20")
    status, _, error = relrir(
        "train", "-m", f"--config-dir={tmp_path}", "--config-name=mine", *scene, *words, f"out_dir={tmp_path}/out"
    )
    assert status and error.count("5 taps is too short") == 1
    cached = [line.split()[2:5:2] for line in error.splitlines() if "came from the cache" in line]
    assert cached[0][0] == "0" and cached[1][0] == cached[1][1]
