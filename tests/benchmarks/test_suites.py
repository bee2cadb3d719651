import ast
import json
import sys
from pathlib import Path

import pytest
import torch

from benchmarks import against, bench, gpu_check, job, recipes, rows, speech, suites, whole_jobs
from relrir_torch.errors import InputError
from relrir_torch.models import ProfileRidge
from tests.scenes import tiny_recipe

ROOT, CPU = Path(__file__).parents[2], torch.device("cpu")


def test_each_result_is_saved_at_once_and_a_failed_suite_stops_no_other(tmp_path, monkeypatch):
    out = tmp_path / "bench.json"

    def breaks(setting):
        yield "first", {"seconds": 1.23456}
        assert json.loads(out.read_text())["kernel"] == {"first": {"seconds": 1.23}}
        raise RuntimeError("CUDA error")

    monkeypatch.setitem(suites.SUITES, "kernel", breaks)
    monkeypatch.setitem(suites.SUITES, "job", lambda setting: iter([("second", 2)]))
    with pytest.raises(SystemExit, match=r"failed: kernel$"):
        bench.main(["kernel", "job", "--device=cpu", f"--out={out}"])
    saved = json.loads(out.read_text())
    assert saved["kernel"]["failed"] == "RuntimeError: CUDA error" and saved["job"] == {"second": 2}


@pytest.mark.parametrize(
    ("word", "cause"), [("fast", "no suite 'fast'"), ("--speech=nowhere", "does not exist"), ("--out=.", "is a folder")]
)
def test_a_wrong_option_is_refused_before_any_work(capsys, word, cause):
    with pytest.raises(SystemExit, match="2"):
        bench.main([word])
    assert cause in capsys.readouterr().err


def test_the_gpu_check_goes_on_after_failed_and_hung_steps_and_keeps_their_figures(tmp_path, monkeypatch):
    def saving(step):
        return f"import json; json.dump({{'{step}': {{'speed': 3}}}}, open(r'{tmp_path / step}.json', 'w'))"

    programs = {
        "kernel": saving("kernel") + "; raise SystemExit(139)",
        "tests": "raise SystemExit(1)",
        "job": saving("job"),
    }
    programs["paper"] = "import time; time.sleep(600)"
    monkeypatch.setattr(gpu_check, "step_command", lambda step, *_: [sys.executable, "-S", "-c", programs[step]])
    (tmp_path / "paper.json").write_text('{"paper": {"stale": 1}}')
    assert gpu_check.STEPS[:4] == ("kernel", "paper", "tests", "job")
    assert gpu_check.run_steps(gpu_check.STEPS[:4], ROOT, tmp_path, None, 3) == ["kernel", "paper", "tests"]
    assert [line.partition(" after")[0] for line in (tmp_path / "summary.txt").read_text().splitlines()] == [
        "kernel: FAILED with status 139",
        "  speed: 3",
        "paper: FAILED by running out of time",
        "tests: FAILED with status 1",
        "job: passed",
        "  speed: 3",
    ]


def test_whole_commands_are_timed_in_both_checkouts_and_must_end_as_expected(tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/train.py").write_text("raise SystemExit(2)")
    commands = {"typo": whole_jobs.Command("rooom=1", status=2, repeats=1), "help": whole_jobs.Command("--help")}
    results = whole_jobs.measure(tmp_path, commands)
    _, typo = next(results)
    assert typo["times_faster"] == typo["baseline"]["seconds"] / typo["ours"]["seconds"]
    with pytest.raises(InputError, match=f"--help failed in {tmp_path}"):
        next(results)


def test_without_the_sound_packages_speech_is_noise_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "webrtcvad", None)
    with pytest.raises(InputError, match="needs webrtcvad"):
        speech.available_speech(tmp_path, tmp_path)
    corpus = speech.available_speech(None, tmp_path)
    recipe = tiny_recipe(signal=job.main_recipe(corpus).signal)
    result = job.main_job(CPU, corpus, recipe=recipe, models={"ridge": ProfileRidge()}, n_positions=100, n_runs=1)
    assert result["corpus"] == "speech-shaped noise"
    assert result["relative_error_pct"]["ridge"] < result["relative_error_pct"]["mean"]


def test_rows_are_timed_at_two_sizes_and_from_files(monkeypatch):
    monkeypatch.setattr(rows, "varied_recipes", lambda corpus: {"room=small": tiny_recipe()})
    results = dict(rows.every_recipe(CPU, None, 5))
    assert list(results) == ["room=small", "room=measured"]
    assert [size["n_rows"] for size in results["room=small"].values()] == [5, 50]
    assert results["room=small"]["large"]["mean_npm_db"] < -20


def test_the_program_that_other_checkouts_run_imports_only_modules_of_the_first_release():
    body = ast.parse(Path(recipes.__file__).read_text()).body
    imported = {node.module for node in body if isinstance(node, ast.ImportFrom) and "relrir_torch" in node.module}
    assert imported <= {"relrir_torch.data.dataset", "relrir_torch.generate", "relrir_torch.identify"}


def test_the_other_checkout_is_really_the_one_that_runs(tmp_path, capfd):
    assert set(against._measure_in(ROOT, "room=small", 10)) == {"data_set", "calls_of_ten_rows"}
    with pytest.raises(InputError, match="not a checkout"):
        next(against.measure(tmp_path))
    (tmp_path / "relrir_torch").mkdir()
    (tmp_path / "relrir_torch/__init__.py").write_text("raise SystemExit('the other checkout')")
    with pytest.raises(Exception, match="exit status 1"):
        against._measure_in(tmp_path, "room=small", 10)
    assert "the other checkout" in capfd.readouterr().err
