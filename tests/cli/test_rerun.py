"""A job's `config.yaml` runs again. Those in `tests/stored/configs` are as the earlier releases wrote them."""

import json
from pathlib import Path

import pytest
import yaml

from tests.scenes import TINY, measured_rooms

STORED = Path(__file__).parents[1] / "stored"
# The changelog's upgrade steps
NEW_LOGGER = "logger._target_=relrir_torch.report.wandb.Wandb"
NEW_ROOM = "room._target_=relrir_torch.generate.rooms.measured.MeasuredRooms"
# Which rows XGBoost samples depends on its version. The expected errors are the releases' own with this setting.
ALL_ROWS = "model.xgboost.subsample=1"

pytestmark = pytest.mark.usefixtures("unrendered")


@pytest.fixture(autouse=True)
def _in_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rerun(relrir):
    return lambda folder, *words: relrir("train", "--config-name", "rerun", "--config-dir", folder, *words)


def errors_pct(folder):
    results = json.loads(Path(folder, "results.json").read_text())
    return {method: error["mean"] for method, error in results["relative_error_pct"].items()}


def settings(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


@pytest.mark.parametrize(
    ("job", "words", "first_errors_pct"),
    [
        ("0.1.0/default", [NEW_LOGGER, "logger.mode=disabled", ALL_ROWS], {"xgboost": 10.68, "gcc_phat": 4.91}),
        ("0.1.0/measured", [NEW_ROOM], {"ridge": 94.44, "gcc_phat": 0.76}),
        ("b77b51f/speech", [ALL_ROWS], {"xgboost": 15.46, "mean": 199.25}),
        ("b77b51f/everyday", [], {"echonet": 33.47, "mean": 51.67}),
        ("b77b51f/sweep_job", ["logger.mode=disabled"], {"ridge": 17.66, "gcc_phat": 4.91}),
    ],
)
def test_an_earlier_releases_job_gives_its_errors_again(rerun, tmp_path, job, words, first_errors_pct):
    measured_rooms(tmp_path)
    status, _, error = rerun(STORED / "configs" / job, "out_dir=again", *words)
    assert status == 0, error
    assert {method: errors_pct("again")[method] for method in first_errors_pct} == pytest.approx(
        first_errors_pct, rel=0.05
    )


def test_a_pretrained_job_of_the_first_release_needs_its_models_own_sections(rerun, tmp_path):
    trained, tested = STORED / "configs/0.1.0/rirnet", STORED / "configs/0.1.0/pretrained"
    assert rerun(trained, "out_dir=rirnet")[0] == 0
    assert "a pretrained model brings its own" in rerun(tested, "out_dir=again")[2]
    copied = {key: settings(trained)[key] for key in ("estimator", "model")}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(settings(tested) | copied))
    assert rerun(tmp_path, "out_dir=again")[0] == 0 and "pretrained" in errors_pct("again")


def test_a_job_runs_again_in_a_new_folder_and_can_be_swept(relrir, rerun, tmp_path):
    assert relrir("train", *TINY.split(), "estimator=wiener", "model=ridge", "force=true", "out_dir=first")[0] == 0
    assert rerun("first")[0] == 0
    (again,) = (tmp_path / "outputs").iterdir()
    assert errors_pct(again) == errors_pct("first")
    changed = {key for key, value in settings("first").items() if settings(again)[key] != value}
    assert changed == {"out_dir", "force", "sweep_id"}

    assert rerun("first", "-m", "snr_db=30,0", "out_dir=sweep")[0] == 0
    assert errors_pct("sweep/0") == errors_pct("first") != errors_pct("sweep/1")


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("--config-name rerun --config-dir {job} room=large", "room=large cannot replace a group"),
        ("--config-name rerun --config-dir {job} scale=paper", "scale=paper cannot replace a group"),
        ("--config-name rerun --config-dir {job} ~logger", "logger.mode=disabled"),
        ("--config-name config --config-dir {job}", "--config-name rerun"),
        ("--config-name config --config-path {job}", "--config-name rerun"),
        ("--config-name rerun --config-dir .", "config.yaml"),
    ],
)
def test_what_would_not_run_as_asked_is_refused(relrir, words, text):
    job = STORED / "configs/b77b51f/speech"
    status, _, error = relrir("train", *(word.format(job=job) for word in words.split()))
    assert status == 2 and text in error
