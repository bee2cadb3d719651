"""The studies that train the general model in simulation, and test it in measured rooms."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from relrir_torch.errors import InputError
from relrir_torch.models import load_model, save_model
from relrir_torch.models.exposure import Exposure
from relrir_torch.pipeline.benchmark import Entrant
from relrir_torch.pipeline.unseen import rooms_in_view
from relrir_torch.ranging.untimed import any_sound_model, with_volume
from studies.context import Size, train_command
from studies.general_rows import measured_rows
from studies.general_scale import best_factor, general_scale
from studies.general_training import training_overrides
from studies.real_rooms import job_folder, real_rooms
from tests.scenes import RATE, hear, noise
from tests.studies.known import ROOMS, as_published, error_pct, published, write_manifest


@pytest.fixture(scope="module")
def with_noise(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    for seed in range(10):
        soundfile.write(folder / f"{seed}.wav", 0.1 * noise(2, seed), RATE)
    return "--noise", folder


def test_general_training(run_study, relrir, tmp_path, with_noise):
    run_study("general_training", "--model", tmp_path / "told", *with_noise)
    model, _ = load_model(tmp_path / "told")
    assert model.reads_known_db and model.exposure.seeds == (1,) and not model.domain.spans_simulated_rooms
    soundfile.write(tmp_path / "both.wav", 0.1 * hear(noise(3), 2.0).T, RATE, "FLOAT")
    words = tmp_path / "both.wav", "--clock", "unknown", "--model", tmp_path / "told", "--json"
    estimate = json.loads(relrir("estimate", *words)[1])
    assert estimate["interval_m"][0] < estimate["distance_m"] < estimate["interval_m"][1]


def test_general_convnet(run_study, with_noise):
    errors_pct = run_study("general_convnet", *with_noise)["development_error_pct"]
    assert errors_pct["echonet"] < errors_pct["convnet"]  # The shipped network against one that saw sixteen rows.


def test_the_shipped_model_is_the_published_one(tiny):
    command = train_command(training_overrides(replace(tiny, size=Size.PUBLISHED)))
    assert command == published("general_training")["trained_by"]
    for name, factors in published("general_scale")["factors"].items():
        assert any_sound_model()[0].weights[name].tolist() == as_published(factors)


def test_general_scale(run_study, tiny, tmp_path):
    figures = run_study("general_scale", "--model", tmp_path / "a")
    model, preprocessing = load_model(tmp_path / "a")
    assert figures["rooms"] == list(model.exposure.scaling_rooms) == ["kitchen"] and list(figures["table"]) == [
        "development"
    ]
    assert rooms_in_view(tiny.measured, model.exposure) == ["kitchen"] and len(model.exposure.scaling_responses) == 3
    rows = with_volume(measured_rows(Entrant(model, preprocessing), tiny.recordings.development()), None)
    answers_m, truths_m = model.predict_m(rows), rows["distance_m"]
    scored = figures["table"]["development"]["nothing"]["any_sound"]
    assert scored["error_pct"] == as_published(error_pct(answers_m, truths_m))
    # The distance factor is set first. The one for sound without bass then still moves these answers very slightly.
    plain_m = model.rescaled().predict_m(rows)
    best = min(truths_m / plain_m, key=lambda factor: error_pct(factor * plain_m, truths_m))
    assert figures["factors"]["distance_factor"][0] == as_published(best)
    assert answers_m == pytest.approx(best * plain_m, rel=0.005)

    # The factors follow the development room's labels, and no others.
    mislabelled = {
        name: room._replace(distances_m=np.multiply(room.distances_m, 2 if name == "kitchen" else 0.1))
        for name, room in ROOMS.items()
    }
    manifest = write_manifest(tiny.manifest.with_name("mislabelled.csv"), mislabelled)
    doubled = general_scale(replace(tiny, manifest=manifest, model_dir=tmp_path / "a"))["factors"]["distance_factor"]
    assert doubled == as_published(np.multiply(figures["factors"]["distance_factor"], 2))


def test_real_rooms(run_study, tiny, tmp_path):
    figures = run_study("real_rooms")
    models = ["xgboost", "dnn", "rirnet", "convnet", "echonet", "waveform", "single_channel"]
    assert list(figures["relative_error_pct"]) == [*models, "general", "any_sound", "constant"]
    assert {name for job in figures["simulated"].values() for name in job["relative_error_pct"]} > {*models, "constant"}
    constant_pct = np.mean([error_pct(1, ROOMS[name].distances_m) for name in ("bedroom", "lounge")])
    assert figures["relative_error_pct"]["constant"] == as_published(constant_pct)
    errors_pct = [table["test"]["nothing"]["general"]["error_pct"] for table in figures["general_by_sound"].values()]
    assert len(set(errors_pct)) == 4

    for job in ("responses", "waveform"):
        (tmp_path / job).symlink_to(job_folder(tiny, "waveform"))
    assert job_folder(replace(tiny, trained_dir=tmp_path), "waveform") == tmp_path / "waveform"
    with pytest.raises(InputError, match="responses is not the result of"):
        real_rooms(replace(tiny, trained_dir=tmp_path))


def test_the_test_rooms_are_not_scored_by_a_model_without_its_factors(tiny, tmp_path):
    model, preprocessing = any_sound_model()
    save_model(tmp_path, replace(model, exposure=Exposure()), preprocessing)
    with pytest.raises(InputError, match="run the study general_scale"):
        real_rooms(replace(tiny, model_dir=tmp_path))


def test_the_factor_gives_the_least_mean_of_the_rooms_errors():
    generator = np.random.default_rng(0)
    answers_m, truths_m = generator.uniform(0.5, 5, (2, 40))
    folds = np.repeat([0, 1, 2], [30, 6, 4])

    def mean_error_pct(factor):
        return np.mean([error_pct(factor * answers_m[folds == fold], truths_m[folds == fold]) for fold in range(3)])

    found = best_factor(answers_m, {"distance_m": truths_m, "room": folds})
    assert found == pytest.approx(min(truths_m / answers_m, key=mean_error_pct))


def test_calibration(run_study):
    figures = run_study("calibration")
    for given in ("nothing", "volume"):
        assert list(figures[given]["one_position"]["rooms"]) == list(ROOMS)
        one, two = (each["test"] for each in figures[given]["measured_curve"])
        assert one["error_pct"] == figures[given]["one_position"]["test"]["error_pct"] < one["constant_error_pct"] / 2
        assert two["interval_factor"] < one["interval_factor"] and one["n_rooms"] == 2
        assert [each["n_positions"] for each in figures[given]["simulated_curve"]] == [1, 2]


def test_a_study_can_keep_out_of_the_test_rooms(tiny):
    rows = measured_rows(Entrant.open("general"), replace(tiny, development_only=True).recordings)
    assert rows["room"].tolist() == 3 * ["kitchen"]


def test_domain(run_study):
    figures = run_study("domain")
    for name, each in figures["trained"].items():
        assert min(each[split]["coverage_pct"] for split in ("test", "development")) > 80, name
    for each in figures["calibrated"]:
        elsewhere, at_home = (each[where]["test"]["taken_for_its_room_pct"] for where in ("other_rooms", "at_home"))
        assert elsewhere < at_home


def test_simulator_check(run_study, with_noise):
    found = run_study("simulator_check", *with_noise)
    for figures in (found["anything"], found["furnished"]):
        shares_pct = {name: room["echogram_db_outside_pct"] for name, room in figures["rooms"].items()}
        # Ten simulated rows leave a new one outside their range two times in eleven, even if it is of their kind.
        assert min(shares_pct.values()) > 10
        mean_pct = (shares_pct["bedroom"] + shares_pct["lounge"]) / 2
        assert figures["test"]["echogram_db_outside_pct"] == as_published(mean_pct)


def test_export_agreement(run_study):
    figures = run_study("export_agreement")
    assert figures["whole"]["n_refused"] == 0
    assert 0 < figures["whole"]["distance"]["largest_pct"] < 2
