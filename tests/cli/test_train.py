import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_models, build_recipe
from relrir_torch.data import load_run, write_row
from relrir_torch.generate import CONSUMER, PAPER_ROOMS, FurnishedRooms, RandomRooms, Recipe
from relrir_torch.identify import Ipmdf, Ipnlms, Oracle, Wiener
from relrir_torch.models import RirNet
from relrir_torch.pipeline.experiment import paper_models
from relrir_torch.ranging import estimate_distance
from tests.scenes import RATE, TINY, hear, noise

ROOT = Path(__file__).parents[2]


def results(folder):
    return json.loads((folder / "results.json").read_text())


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_configs_and_the_python_defaults_agree():
    for name, room in (PAPER_ROOMS | {"random": RandomRooms(), "furnished": FurnishedRooms()}).items():
        assert build_recipe(compose("train", [f"room={name}"])) == Recipe(room=room)
    assert build_recipe(compose("train", ["devices=consumer"])).devices == CONSUMER
    assert build_models(compose("train")) == paper_models()
    assert build_models(compose("train", ["model=rirnet"])) == {"rirnet": RirNet()}
    for name, kind in [("nlms", Ipnlms(alpha=-1)), ("ipmdf", Ipmdf()), ("wiener", Wiener()), ("oracle", Oracle())]:
        assert build_recipe(compose("train", [f"estimator={name}"])).estimator == kind.resolved()


def test_a_run_leaves_everything_and_another_model_regenerates_nothing(relrir, tmp_path):
    scene = "signal=speech", "device=cpu", *TINY.split()[:-1], "signal.duration_s=3", f"cache_dir={tmp_path}"
    status, output, _ = relrir("train", *scene, f"out_dir={tmp_path / 'a'}")
    first, predictions = results(tmp_path / "a"), table(tmp_path / "a" / "predictions.csv")
    assert status == 0 and "synthetic" in output and first["synthetic_speech"]
    assert list(first["relative_error_pct"]) == ["xgboost", "dnn", "gcc_phat", "first_arrival", "constant", "mean"]
    assert first["devices"] == {"generation": ["cpu (numba)"], "xgboost": "cpu", "dnn": "cpu"}
    assert [row["row"] for row in predictions] == ["0", "10", "20", "30", "40"]
    errors = [abs(float(row["dnn_m"]) / float(row["distance_m"]) - 1) for row in predictions]
    assert first["relative_error_pct"]["dnn"]["mean"] == pytest.approx(100 * np.mean(errors), rel=1e-4)
    assert yaml.safe_load((tmp_path / "a" / "config.yaml").read_text())["room"]["t60_s"] == 0.15
    assert {"versions.json", "predicted_vs_true.png", "models"} < {path.name for path in (tmp_path / "a").iterdir()}

    assert relrir("train", *scene, "model=[rirnet,rirnet_delay]", f"out_dir={tmp_path / 'b'}")[0] == 0
    assert (first["dataset"]["n_generated"], results(tmp_path / "b")["dataset"]["n_generated"]) == (50, 0)
    assert (tmp_path / "b" / "rirnet_reliance.png").exists()
    for tune in ("true", "false"):
        words = f"pretrained={tmp_path / 'b/models/rirnet'}", f"fine_tune={tune}", f"out_dir={tmp_path / tune}"
        assert relrir("train", *scene, *words)[0] == 0
    assert (results(tmp_path / "true")["n_tested"], results(tmp_path / "false")["n_tested"]) == (5, 50)
    assert results(tmp_path / "false")["dataset"]["key"] != first["dataset"]["key"]

    soundfile.write(tmp_path / "both.wav", hear(noise(3), 1.5).T, RATE, "FLOAT")
    unknown = estimate_distance(tmp_path / "both.wav", clock="unknown", model=tmp_path / "a/models/xgboost")
    assert unknown.method == "trained_model" and any("gains" in note for note in unknown.notes)

    # A row of the job, written as files, gets the answer that the job recorded for it.
    files = write_row(load_run(tmp_path / "a"), 10, tmp_path)
    timed = estimate_distance(*files, clock="shared", near_offset_m=0.05, model=tmp_path / "b/models/rirnet_delay")
    assert timed.distance_m == pytest.approx(float(predictions[1]["distance_m"]), abs=0.02)
    recorded_m = float(table(tmp_path / "b" / "predictions.csv")[1]["rirnet_delay_m"])
    assert timed.model_distance_m == pytest.approx(recorded_m, rel=0.1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("estimator.stepsize=0.3", "did you mean estimator.step_size?"),
        ("+estimator.stepsize=0.3", "unknown key estimator.stepsize"),
        ("rom=large", "did you mean room?"),
        ("room=huge", "choose from"),
        ("room=measured", "room.manifest must be set"),
        ("room.speaker_m=[9,1,1]", "outside the room"),
        ("room.wearable_m=[1.2,1.1,0.9]", "on the loudspeaker"),
        ("room.t60_s=0.01", "unreachable"),
        ("room.t60_s=50", "limit"),
        ("estimator.n_taps=100", "too short to hold the direct sound"),
        ("estimator.step_size=2.5", "unstable"),
        ("estimator.step_size=fast", "estimator.step_size='fast' is not valid"),
        ("signal=speech signal.corpus=tests/cli", "is empty"),
        ("n_positions=1000000000", "limit"),
        ("n_positions=5", "at least 20"),
        ("device=cuda:63", "cuda:63"),
        ("model.xgboost.features=[loudness]", "features must be among"),
        ("room=[", "cannot read the command line"),
        ("+unknown=1", "unknown key unknown"),
        ("+n_position=100", "did you mean n_positions?"),
        ("+room.simulator=gpurir", "did you mean simulator?"),
        ("devices.talker_corpus=speech", "needs a talker_db"),
        ("model=[]", "model must be set"),
        ("room=null", "needs one of its options"),
        ("~estimator", "estimator must be set"),
        ("room._target_=no.such.Room", "cannot be imported"),
        ("estimator.switch_s=inf", "estimator.switch_s"),
        ("model.dnn.learning_rate=nan", "model.dnn.learning_rate"),
        ("model.xgboost.learning_rate=[0.1,nan]", "model.xgboost.learning_rate"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(relrir, tmp_path, words, cause):
    status, output, error = relrir("train", *words.split(), f"out_dir={tmp_path / 'out'}", f"cache_dir={tmp_path}")
    assert (status, output, error.count("\n")) == (2, "", 1) and cause in error
    assert not list(tmp_path.rglob("*.*"))


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_a_sweep_outlives_a_failed_job_and_compares_the_rest(python, tmp_path, launcher):
    words = ["-m", f"hydra/launcher={launcher}", *TINY.split(), "estimator.step_size=5,0.3", f"out_dir={tmp_path}"]
    run = python(ROOT / "scripts/train.py", *words)
    failed, finished = table(tmp_path / "comparison.csv")
    assert run.returncode == 1 and "1 job(s) of the sweep failed" in run.stderr, run.stderr
    assert "unstable" in failed["failure"] and failed["estimator.step_size"] == "5"
    assert float(finished["xgboost"]) == results(tmp_path / "1")["relative_error_pct"]["xgboost"]["mean"]
    assert (tmp_path / "comparison.png").exists()


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_spread_the_shards_of_one_data_set(python, relrir, tmp_path, launcher):
    scene = [*TINY.split()[:2], "n_positions=100", f"cache_dir={tmp_path}", f"out_dir={tmp_path}"]
    words = "-m", f"hydra/launcher={launcher}", "part=0,1", "n_parts=2", *scene
    run = python(ROOT / "scripts/generate.py", *words)
    assert run.returncode == 0, run.stderr
    assert len(list(tmp_path.glob("datasets/*/*.npz"))) == 2 and "Made 0 rows" in relrir("generate", *scene)[1]


def test_the_network_trains_on_white_noise_without_the_large_or_the_sound_file_packages(tmp_path):
    absent = ["xgboost", "shap", "wandb", "soundfile", "av", "webrtcvad", "pyarrow"]
    words = [*TINY.split()[:-1], "model=dnn", f"out_dir={tmp_path}", f"cache_dir={tmp_path}"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); from relrir_torch.cli.train import main; main()"
    (tmp_path / "train.py").write_text(code)
    run = subprocess.run([sys.executable, tmp_path / "train.py", *words], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "dnn" in results(tmp_path)["relative_error_pct"]
