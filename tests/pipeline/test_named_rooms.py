"""One fixed split of real rooms, fine-tuning's errors before and after, and a job that ends with the benchmark."""

import json
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from relrir_torch.cli.composing import compose
from relrir_torch.cli.experiment import build_experiment
from relrir_torch.errors import InputError
from relrir_torch.models import load_model
from relrir_torch.pipeline import benchmark
from relrir_torch.pipeline.job_folders import run_folder
from relrir_torch.pipeline.named_rooms import named_split
from relrir_torch.pipeline.train import run_experiment
from tests.pipeline.benchmark.test_benchmark import write_manifest

ROOMS = SimpleNamespace(measured=True, room_names=["a", "b", "big hall", "d", "e"])
SCENE = ["estimator=wiener", "signal.duration_s=2", "n_positions=20", "logger=none"]


@pytest.mark.parametrize(
    ("names", "folds"),
    [
        (([], [], ["Big  Hall"]), ([1, 3, 4], [0], [2])),
        ((["a", "d"], [], []), ([0, 3], [1], [2, 4])),
        ((["e"], ["a"], ["b"]), ([4], [0], [1])),
    ],
)
def test_rooms_that_no_list_names_go_to_the_empty_lists(names, folds):
    split = named_split(ROOMS, np.arange(5), *names, trains=True)
    assert tuple(np.flatnonzero(mask).tolist() for mask in vars(split).values()) == folds


@pytest.mark.parametrize(
    ("names", "trains", "cause"),
    [
        ((["a"], [], ["A"]), True, "'a' is named for two purposes"),
        (([], [], ["attic"]), True, "no room 'attic'; the rooms are a, b"),
        ((["a", "b", "d", "e"], [], []), True, "each need a room"),
        (([], ["a"], []), True, "name train_rooms or test_rooms"),
        ((["a"], [], ["b"]), False, "only test_rooms"),
    ],
)
def test_a_split_that_cannot_work_is_named(names, trains, cause):
    with pytest.raises(InputError, match=cause):
        named_split(ROOMS, np.arange(5), *names, trains=trains)


def test_fine_tuning_in_named_rooms_gives_the_errors_before_and_after(relrir, tmp_path):
    manifest = write_manifest(tmp_path, [(room, 1 + line / 2, "") for line, room in enumerate("abcde")])

    def train(name, *words):
        words = *SCENE[1:], "room=measured", f"room.manifest={manifest}", "pretrained=general", *words
        status, printed, error = relrir("train", *words, "test_rooms=[d,e]", f"out_dir={tmp_path / name}")
        assert status == 0, error
        return json.loads((tmp_path / name / "results.json").read_text()), printed

    as_it_is, _ = train("plain")
    tuned, printed = train("tuned", "fine_tune=true", "train_rooms=b", "trainer.max_epochs=1")
    assert tuned["tested_rooms"] == as_it_is["tested_rooms"] == ["d", "e"] and "before fine-tuning" in printed
    before_pct = as_it_is["relative_error_pct"]["pretrained"]["runs"]
    assert tuned["before_fine_tuning"]["pretrained"]["runs"] == pytest.approx(before_pct)
    assert tuned["relative_error_pct"]["pretrained"]["runs"] != pytest.approx(before_pct)
    assert tuned["relative_error_pct"]["constant"]["runs"] == pytest.approx([100 / 2.5, 150 / 3])  # room b's 1.5 m
    assert load_model(tmp_path / "tuned")[0].exposure.rooms == ("a", "b")


def test_a_sweep_compares_its_jobs_in_real_rooms(relrir, tmp_path):
    manifest = write_manifest(tmp_path, [("den", 1, 70), ("hall", 2, "")])
    words = *SCENE, "room.t60_s=0.15", "n_runs=1", "model=ridge", f"benchmark={manifest}"
    status, printed, error = relrir("train", "-m", *words, "snr_db=10,30", f"out_dir={tmp_path / 'sweep'}")
    assert status == 0, error
    alone = json.loads(relrir("benchmark", f"ridge={tmp_path / 'sweep/1'}", "--rooms", manifest, "--json")[1])
    (line,) = (line for line in printed.splitlines() if line.startswith("1/ridge"))
    assert line.split()[1] == f"{alone['relative_error_pct']['ridge']:.1f}"
    assert "0/ridge" in (tmp_path / "sweep/comparison_benchmark.tex").read_text()

    manifest.write_text(manifest.read_text().replace("hall", "attic"))
    relrir("train", "-m", *words, "snr_db=10", f"out_dir={tmp_path / 'sweep'}")
    assert list(json.loads((tmp_path / "sweep/0/results.json").read_text())["benchmark"]["rooms"]) == ["attic", "den"]

    status, _, error = relrir("train", *words, "estimator=oracle", f"out_dir={tmp_path / 'oracle'}")
    assert status and "the benchmark cannot test ridge" in error and "rows came from" not in error


@pytest.mark.parametrize("failure", [InputError("it answered for no recording"), KeyboardInterrupt()])
def test_a_benchmark_that_fails_costs_the_job_nothing_else(failure, cache_dir, tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path, [("den", 1, 70)])
    words = [*SCENE, "room.t60_s=0.15", "n_runs=1", "model=ridge", f"benchmark={manifest}", f"cache_dir={cache_dir}"]
    experiment = build_experiment(compose("train", words), tmp_path / "job")
    with (
        monkeypatch.context() as patched,
        pytest.raises(type(failure), match="results are in" if failure.args else None),
    ):
        patched.setattr(benchmark, "run_benchmark", Mock(side_effect=failure))
        run_experiment(experiment)
    kept = json.loads((tmp_path / "job/results.json").read_text())
    assert "benchmark" not in kept and (tmp_path / "job/predictions.csv").exists() and load_model(tmp_path / "job")

    run_experiment(experiment)
    whole = json.loads((tmp_path / "job/results.json").read_text())
    assert whole["relative_error_pct"] == kept["relative_error_pct"] and list(whole["benchmark"]["rooms"]) == ["den"]
    assert "results.json" in run_folder(tmp_path / "job").finished_files()
