"""No run reports an error on data that its model has seen, or records a setting that it did not use."""

import csv
import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import yaml

from relrir_torch.cli import train as train_command
from relrir_torch.cli.command_line import quoted_where_needed
from relrir_torch.cli.experiment import build_experiment
from relrir_torch.errors import InputError
from relrir_torch.generate import Devices, RandomRooms, Speech, WhiteNoise
from relrir_torch.generate.rooms.measured import MeasuredRooms
from relrir_torch.identify import Oracle
from relrir_torch.models import DenseNetwork, Model, ProfileRidge, RirNet, Xgboost, load_model
from relrir_torch.models.base import Fit
from relrir_torch.pipeline.evaluate import evaluate
from relrir_torch.pipeline.experiment import Experiment
from relrir_torch.pipeline.train import run_experiment
from relrir_torch.ranging import estimate_distance
from relrir_torch.report.tables import write_csv
from tests.scenes import RATE, SPEAKER_M, TINY, at_distance, hear, noise, responses, tiny_recipe

pytestmark = pytest.mark.usefixtures("unrendered")

ROOT = Path(__file__).parents[2]
SCENE = [*TINY.split()[:-1], "estimator=wiener"]
SHOWN = []  # ("learnt" or "asked", rows), in order


@dataclass(frozen=True, kw_only=True)
class Spy(Model):
    can_fine_tune = True
    columns = ("level_db",)

    def learn(self, train, validation, device, seed):
        SHOWN.extend([("learnt", train), ("learnt", validation)])
        return Fit({"mean_m": torch.tensor(train["distance_m"].mean())})

    def infer(self, weights, rows):
        return np.full(len(rows["level_db"]), weights["mean_m"].item())


def run(folder, recipe, model=None, **settings):
    """The results, the rows that were learnt from, and those that were tested, each with every column."""
    SHOWN.clear()
    settings = {"n_positions": 50, "n_runs": 1, "cache_dir": folder.parent} | settings
    experiment = Experiment(recipe=recipe, out_dir=folder, models={"spy": model or Spy()}, **settings)
    results, rows = run_experiment(experiment), experiment.dataset.load()
    learnt = np.isin(rows["row"], [row for _, part in SHOWN for row in part["row"]])
    tested = np.isin(rows["row"], [int(line["row"]) for line in table(folder / "predictions.csv")])
    return results, *({name: column[mask] for name, column in rows.items()} for mask in (learnt, tested))


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def clips(rows):
    return {name for names in rows["clips"] for name in names.split("|")}


def saved(folder, version):
    """The model of a run, as this release or as the first one stored it."""
    path = folder / "models/spy/model.json"
    if version == 1:
        content = json.loads(path.read_text()) | {"format_version": 1}
        del content["exposure"], content["preprocessing"]["sample_rate_hz"]
        path.write_text(json.dumps(content))
    return load_model(path.parent)[0]


@pytest.fixture
def speech_recipe(corpus):
    return tiny_recipe(signal=Speech(corpus=corpus, duration_s=1), estimator=Oracle())


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("fit", [False, True], ids=["tested", "fine-tuned"])
@pytest.mark.parametrize("seed", [0, 7])
def test_a_fitted_model_is_tested_only_on_new_rows_rooms_and_clips(tmp_path, speech_recipe, version, fit, seed):
    recipe = replace(speech_recipe, room=RandomRooms(t60_s=(0.2, 0.2)), seed=seed)
    _, learnt, _ = run(tmp_path / "first", recipe)
    results, tuned_on, tested = run(tmp_path / "second", recipe, saved(tmp_path / "first", version), fit=fit, n_runs=3)
    assert results["n_tested"] == (5 if fit else 50) and results["dataset"]["recipe"]["seed"] != seed
    for earlier in (learnt, tuned_on):
        assert not clips(tested) & clips(earlier) and not set(tested["distance_m"]) & set(earlier["distance_m"])

    _, _, again = run(tmp_path / "third", recipe, saved(tmp_path / "second", 2), fit=False)
    assert not clips(again) & (clips(learnt) | clips(tuned_on))
    assert not set(again["distance_m"]) & {*learnt["distance_m"], *tuned_on["distance_m"]}


def test_a_seed_that_the_model_has_not_seen_is_used_as_given_and_a_talkers_clips_count(tmp_path, speech_recipe, corpus):
    run(tmp_path / "a", tiny_recipe())
    results, _, tested = run(tmp_path / "b", replace(speech_recipe, seed=1), saved(tmp_path / "a", 2), fit=False)
    assert results["dataset"]["recipe"]["seed"] == 1 and len(clips(tested)) > 10
    run(tmp_path / "c", tiny_recipe(devices=Devices(talker_db=-10, talker_corpus=corpus)))
    _, _, tested = run(tmp_path / "d", speech_recipe, saved(tmp_path / "c", 2), fit=False)
    assert clips(tested) <= set(corpus.names[::10])


@pytest.mark.parametrize("version", [1, 2])
def test_only_the_measured_room_that_was_left_out_is_tested_again(tmp_path, version):
    lines = ["file,room,distance_m"]
    for line in range(8):
        response = responses(SPEAKER_M, at_distance(1 + line / 4), t60_s=0.2)[0, 64:]
        soundfile.write(tmp_path / f"{line}.wav", response, RATE, "FLOAT")
        lines.append(f"{line}.wav,{'abcd'[line // 2]},{1 + line / 4}")
    (tmp_path / "rooms.csv").write_text("\n".join(lines))
    (tmp_path / "seen.csv").write_text("\n".join(lines[:1] + lines[3:]))
    recipe = tiny_recipe(room=MeasuredRooms(manifest=tmp_path / "rooms.csv", name="measured"), estimator=Oracle())
    assert run(tmp_path / "first", recipe)[0]["tested_rooms"] == list("abcd")
    model = saved(tmp_path / "first", version)
    for fit in (False, True):
        assert run(tmp_path / "again", recipe, model, fit=fit)[0]["tested_rooms"] == ["a"]
    if version == 2:
        with pytest.raises(InputError, match="has seen speech, noise or the room of every fold"):
            run(
                tmp_path / "none", replace(recipe, room=MeasuredRooms(manifest=tmp_path / "seen.csv")), model, fit=False
            )

    run(tmp_path / "simulated", tiny_recipe(room=replace(tiny_recipe().room, name="small")))
    assert run(tmp_path / "all", recipe, saved(tmp_path / "simulated", version))[0]["tested_rooms"] == list("abcd")


def test_a_model_that_the_first_release_trained_on_blocks_has_seen_its_whole_corpus(tmp_path, speech_recipe):
    run(tmp_path / "first", speech_recipe, config={"split": "blocks"})
    with pytest.raises(InputError, match="test it on another corpus"):
        run(tmp_path / "second", speech_recipe, saved(tmp_path / "first", 1), fit=False)


def test_floor_blocks_share_neither_floor_nor_clips(tmp_path, speech_recipe):
    _, learnt, tested = run(tmp_path / "speech", speech_recipe, split="blocks", n_positions=150)
    blocks = [{tuple(at) for at in rows["position_m"][:, :2].astype(int)} for rows in (learnt, tested)]
    assert len(tested["row"]) > 5 and not blocks[0] & blocks[1] and not clips(learnt) & clips(tested)
    run(tmp_path / "white", tiny_recipe())
    assert run(tmp_path / "white", tiny_recipe(), split="blocks")[0]["dataset"]["n_generated"] == 0


@pytest.mark.parametrize(("n_runs", "validating"), [(1, [1]), (3, [3]), (10, range(10))])
def test_the_validation_error_is_from_rows_that_no_run_tests(n_runs, validating):
    @dataclass(frozen=True, kw_only=True)
    class OneMetre(Spy):
        def infer(self, weights, rows):
            return np.ones(len(rows["distance_m"]))

    fold = np.arange(50) % 10
    rows = dict.fromkeys(("distance_m", "gcc_phat_m", "level_db"), 2.0 + fold) | {
        "fold": fold,
        "first_arrival_m": -1.0 * fold,
    }
    evaluation = evaluate(rows, {"one": OneMetre()}, n_runs)
    expected_pct = np.mean([100 * (1 - 1 / (2 + each)) for each in validating])
    assert evaluation.validation_error == {"one": pytest.approx(expected_pct)}
    assert evaluation.answers["first_arrival"].min() == 0


def test_sweepers_are_given_the_validation_error(relrir, tmp_path, monkeypatch):
    returned, train = [], train_command.train
    monkeypatch.setattr(train_command, "train", lambda config: returned.append(train(config)))
    assert relrir("train", *SCENE, "model=ridge", f"out_dir={tmp_path}")[0] == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert returned == [results["validation_error_pct"]["ridge"]] != [results["relative_error_pct"]["ridge"]["mean"]]
    assert yaml.safe_load((ROOT / "dashboards/sweep.yaml").read_text())["metric"]["name"].startswith("validation_")


@pytest.mark.parametrize(
    "word",
    ["estimator.max_iterations=3", "estimator.n_taps=999", "estimator=ipnlms", "decay_fit_db=[-5,-35]", "model=dnn"],
)
def test_settings_that_a_pretrained_model_would_ignore_are_refused(relrir, tmp_path, word):
    model = ROOT / "tests/stored/version_1/ridge"
    scene = [each for each in SCENE if each != "estimator=wiener" or word.startswith("estimator.")]
    status, _, error = relrir("train", *scene, f"pretrained={model}", word, f"out_dir={tmp_path}")
    assert status == 2 and f"{word.partition('=')[0]} would do nothing" in error and not list(tmp_path.iterdir())


def test_the_saved_configuration_says_what_ran_and_runs_it_again(relrir, tmp_path):
    model = ROOT / "tests/stored/version_1/ridge"
    words = *TINY.split()[:-1], f"pretrained={model}", "signal.corpus=unused", f"out_dir={tmp_path / 'a'}"
    status, output, _ = relrir("train", *words)
    config = yaml.safe_load((tmp_path / "a/config.yaml").read_text())
    results = json.loads((tmp_path / "a/results.json").read_text())
    assert status == 0 and "paper %" not in output and "which the model has not seen" in output
    assert config["estimator"]["_target_"].endswith("Wiener") and list(config["model"]) == ["pretrained"]
    assert (config["seed"], config["n_runs"]) == (results["dataset"]["recipe"]["seed"], 10)
    assert config["signal"]["corpus"] is None
    again = build_experiment(config, tmp_path / "b")
    assert again.dataset.key == results["dataset"]["key"]


def test_the_papers_figures_stand_only_beside_the_papers_scene(relrir, tmp_path):
    words = "n_positions=20", "n_runs=1", "model=xgboost", "logger=none", f"out_dir={tmp_path}"
    assert "paper %" in relrir("train", *words)[1]
    for change in ("snr_db=5", "estimator=wiener", "split=blocks"):
        status, output, _ = relrir("train", *words, change)
        assert status == 0 and "paper %" not in output, change


@dataclass(frozen=True, kw_only=True)
class WideNoise(WhiteNoise):
    simulation_rate_hz = analysis_rate_hz = 48_000


def test_a_model_is_never_applied_at_another_sample_rate(relrir, tmp_path):
    recipe = tiny_recipe(signal=WideNoise(duration_s=0.5))
    job = Experiment(
        recipe=recipe, out_dir=str(tmp_path), cache_dir=str(tmp_path), models={"r": ProfileRidge()}, n_positions=50
    )
    run_experiment(job)
    assert load_model(tmp_path)[1].sample_rate_hz == 48_000
    status, _, error = relrir("train", *TINY.split()[:-1], f"pretrained={tmp_path}", f"out_dir={tmp_path / 'again'}")
    assert status == 2 and "48000 Hz" in error
    soundfile.write(tmp_path / "both.wav", hear(noise(3), 1.5).T, RATE, "FLOAT")
    with pytest.raises(InputError, match="48000 Hz"):
        estimate_distance(tmp_path / "both.wav", clock="unknown", model=tmp_path)


def test_negative_numbers_stay_numbers_in_a_spreadsheet_and_formulas_stay_text(tmp_path):
    write_csv(tmp_path / "a.csv", ["cell"], [[each] for each in ("-0.5", "+2", "-1e-3", "-1+1", "=A1", "-inf", "-1\n")])
    cells = [row[0] for row in csv.reader((tmp_path / "a.csv").open(newline=""))]
    assert cells[1:] == ["-0.5", "+2", "-1e-3", "'-1+1", "'=A1", "'-inf", "'-1\n"]


@pytest.mark.parametrize("kind", [DenseNetwork, RirNet, Xgboost])
@pytest.mark.parametrize("rate", [float("nan"), float("inf")])
def test_a_learning_rate_must_be_a_number(kind, rate):
    with pytest.raises(InputError, match="must be positive"):
        kind(learning_rate=(rate,) if kind is Xgboost else rate)


def test_paths_are_read_as_people_type_them(relrir, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "relrir_torch/audio/sample", tmp_path / "Küche (it's 2)")
    words = *SCENE, "model=ridge", "signal=speech", "signal.corpus=~/Küche (it's 2)"
    for out_dir in ("out_dir=~/Läufe", "out_dir='~/x'"):
        assert relrir("train", *words, out_dir)[0] == 0
    assert "Küche (it's 2)" in json.loads((tmp_path / "Läufe/results.json").read_text())["corpus"]
    assert (tmp_path / "x/results.json").exists() and not (tmp_path / "~").exists()
    assert quoted_where_needed("room.name=Küche,hall,2") == "room.name='Küche',hall,'2'"
    for readable in ("seed=range(3)", "room.size_m=[1,2,3]", "~logger", "-m", "a=${b}"):
        assert quoted_where_needed(readable) == readable
