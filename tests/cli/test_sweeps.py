import csv
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from relrir_torch.report.comparison import ComparedJob, Comparison, Scene, Score
from relrir_torch.report.comparison_figure import sweep_figure
from relrir_torch.report.comparison_tables import latex_table
from tests.scenes import TINY

ROOT = Path(__file__).parents[2]
SCENE = [*TINY.split()[:2], "n_positions=100", "logger=none", "estimator=wiener", "model=[ridge,nearest]"]


def lines(folder):
    return list(csv.DictReader((folder / "comparison.csv").read_text(encoding="utf-8").splitlines()))


def results(folder):
    return json.loads((folder / "results.json").read_text())


def test_a_sweep_says_which_differences_the_data_support_and_compare_agrees(relrir, tmp_path):
    status, printed, _ = relrir(
        "train", "-m", *SCENE, "signal=white,speech", "snr_db=0,30", f"out_dir={tmp_path / 'a'}"
    )
    assert not status and "small room, white: snr_db=30 is better than snr_db=0 (p < 0.001)" in printed
    swept = lines(tmp_path / "a")
    for line in swept:
        own = results(tmp_path / "a" / line["job"])
        for name, mean in {"ridge": own["relative_error_pct"]["ridge"]["mean"], "npm_db": own["mean_npm_db"]}.items():
            assert float(line[f"{name}_low"]) < float(line[name]) == mean < float(line[f"{name}_high"])
        assert line["p_value"] == line["ridge_p_value"] and (float(line["npm_db_p_value"]) < 0.05) == (
            line["snr_db"] == "0"
        )
    assert (tmp_path / "a/comparison.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "a/comparison.tex").read_text().count(r"\midrule") == 2

    command = "compare", tmp_path / "a", tmp_path / "a/1", "--out", tmp_path / "b"
    assert relrir(*command)[1].partition("Written")[0].count("is better than") == printed.count("is better than")
    # Only a sweep knows which settings came with `signal`, so `compare` has further columns.
    for line, own in zip(lines(tmp_path / "b"), swept, strict=True):
        assert (line | {"job": ""}).items() >= (own | {"job": ""}).items()
    (tmp_path / "b/comparison.tex").write_text("edited")
    assert "force" in relrir(*command)[2] and not relrir(*command, "--force")[0]


def test_a_null_change_is_called_no_difference_and_models_are_tested_against_each_other(relrir, tmp_path):
    printed = relrir("train", "-m", *SCENE, "training_seed=1,2", f"out_dir={tmp_path}")[1]
    assert printed.count("the data support no difference") == 3
    printed = relrir("train", "-m", *SCENE[:-1], "model=ridge,nearest", f"out_dir={tmp_path}")[1]
    assert "The error of the first model" in printed
    assert (
        sorted(float(line["p_value"]) for line in lines(tmp_path))[1] == 1 and not lines(tmp_path)[0]["ridge_p_value"]
    )


def test_runs_of_the_first_release_are_compared_with_new_ones(relrir, tmp_path, monkeypatch):
    """It did not record the NPM of each row, so an equal NPM cannot be called better, whatever the cache holds."""
    monkeypatch.setenv("RELRIR_CACHE_DIR", str(tmp_path / "cache"))
    stored = ROOT / "tests/stored/version_1/sweep"
    words = yaml.safe_load((stored / "0/job.json").read_text())["overrides"]
    assert not relrir("train", *words[:-2], "snr_db=30", f"out_dir={tmp_path / 'new'}")[0]
    printed = relrir("compare", stored, tmp_path / "new", "--out", tmp_path / "out")[1]
    assert "is better than" not in printed and re.search("The NPM of jobs .* cannot be tested", printed)
    noisy, clean, new = lines(tmp_path / "out")
    assert list(noisy)[:3] == ["job", "snr_db", "xgboost"] and [noisy["snr_db"], new["snr_db"]] == ["-10", "30"]
    assert float(clean["p_value"]) == float(new["p_value"]) == 1 and clean["n_rows"] == new["n_rows"] == "15"
    assert float(clean["npm_db"]) == results(stored / "1")["mean_npm_db"]
    assert not clean["npm_db_low"] and new["npm_db_low"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "holds no finished run"), ("{", "cannot read"), ('{"format_version": 1}', "not that of a training job")],
)
def test_compare_names_what_is_wrong_and_writes_nothing(relrir, tmp_path, content, cause):
    if content:
        (tmp_path / "results.json").write_text(content)
    assert cause in relrir("compare", tmp_path, "--out", tmp_path / "out")[2] and not (tmp_path / "out").exists()


@pytest.mark.usefixtures("unrendered")
def test_a_sweep_run_again_skips_only_the_jobs_that_are_whole_and_unchanged(relrir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def skipped(*words):
        status, printed, _ = relrir("train", "-m", *SCENE, "seed=0,1,2", *words)
        assert not status
        return [job for job in range(3) if f"Job {job} has already finished" in printed]

    assert skipped("out_dir=a") == []
    first = lines(tmp_path / "a")
    (tmp_path / "a/1/results.json").unlink()
    assert skipped("out_dir=a") == [0, 2] and lines(tmp_path / "a") == first
    assert skipped() == [] and skipped() == [0, 1, 2]  # The default folder is a new one each time.
    _, copy = sorted(tmp_path.glob("outputs/*"))
    assert lines(copy) == first and (copy / "2/models/ridge/model.json").is_file()
    assert skipped("out_dir=a", "model.ridge.strengths=[1]") == []


@pytest.mark.usefixtures("unrendered")
def test_jobs_that_differ_only_in_a_callback_do_not_take_each_others_results(relrir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    callback = "{_target_:pytorch_lightning.callbacks.GradientAccumulationScheduler,scheduling:{0:%d}}"
    words = *SCENE[:-1], "model=ridge", f"trainer.callbacks=[{callback % 1}],[{callback % 4}]"
    status, printed, _ = relrir("train", "-m", *words)
    assert not status and printed.count("positions, ") == 2 and "is skipped" not in printed
    assert relrir("train", "-m", *words)[1].count("is skipped") == 2


def test_the_search_finds_the_trial_with_the_least_validation_error(python, tmp_path):
    pytest.importorskip("optuna")
    words = "-m", "+search=step_size", *TINY.split(), "hydra.sweeper.n_trials=4", f"out_dir={tmp_path}"
    # A step size from 2 on is unstable, so some trials fail.
    run = python(ROOT / "scripts/train.py", *words, "estimator.step_size=interval(0.1,3.5)")
    finished = [line for line in lines(tmp_path) if not line["failure"]]
    assert 1 < len(finished) < 4 and run.returncode == 1, run.stderr
    best = min(finished, key=lambda line: results(tmp_path / line["job"])["validation_error_pct"]["xgboost"])
    found = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_params"]
    assert found == {key: float(best[key]) for key in ("estimator.step_size", "estimator.alpha")}


def awkward_comparison():
    score, text = Score(3.0, (2.0, 4.0), ["gain"], 0.01), r"[a]_50% & $\input{x}^#~"
    jobs = [
        ComparedJob(str(k), {text: f"{text}{k}"}, Scene(text, "*", text, text), {"my_net": score}, 0, 9, 9, 3)
        for k in range(2)
    ]
    return Comparison(jobs, ["my_net"], [])


def test_users_text_stays_text_in_the_figure_and_in_latex(tmp_path):
    sweep_figure(awkward_comparison()).savefig(tmp_path / "figure.pdf")
    assert r"{[}a{]}\_50\% \& \$\textbackslash{}input\{x\}" in latex_table(awkward_comparison())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_compiles(tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{preamble}\n{latex_table(awkward_comparison())}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


SEARCH = "-m", "+search=step_size", *TINY.split(), "model=ridge", "n_positions=20", "hydra.sweeper.n_trials=2"


def test_a_search_keeps_its_trials_in_a_database(relrir, tmp_path):
    optuna = pytest.importorskip("optuna")
    storage, words = f"sqlite:///{tmp_path}/trials.db", (*SEARCH, "hydra.sweeper.study_name=0.10")
    status, printed, _ = relrir("train", *words, f"hydra.sweeper.storage={storage}", f"out_dir={tmp_path}")
    found = yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())
    study = optuna.load_study(study_name="0.10", storage=storage)
    assert not status and len(study.trials) == 2 and study.best_params == found["best_params"]
    assert f"estimator.alpha: {study.best_params['estimator.alpha']}" in printed
    with closing(sqlite3.connect(tmp_path / "trials.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'v2.6.0.a'")  # as an earlier Optuna leaves it
    for unusable in (storage, f"{storage}/nowhere", "trials.db"):
        status, _, error = relrir("train", *words, f"hydra.sweeper.storage={unusable}", f"out_dir={tmp_path}/2")
        assert (status, error.count("\n")) == (2, 1) and "hydra.sweeper.storage cannot be used" in error


def test_a_search_whose_trials_all_fail_names_no_best_settings(relrir, tmp_path):
    pytest.importorskip("optuna")
    status, printed, error = relrir("train", *SEARCH, "estimator.step_size=interval(3.0,4.0)", f"out_dir={tmp_path}")
    assert status and not (tmp_path / "optimization_results.yaml").exists()
    assert "No trial has finished" in error and "best" not in printed.lower().replace(str(tmp_path), "")


@pytest.mark.parametrize("word", ["+search=step_size", "hydra/launcher=joblib"])
def test_a_sweeps_settings_are_refused_without_m(relrir, tmp_path, word):
    pytest.importorskip("optuna")
    status, _, error = relrir("train", *TINY.split(), "model=ridge", word, f"out_dir={tmp_path}")
    assert (status, error.count("\n")) == (2, 1) and " -m" in error and not list(tmp_path.iterdir())
