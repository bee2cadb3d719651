"""A saved model is tested only in rooms and at places that it has not seen, on inputs made as its own were."""

import csv
import json
import shutil
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from relrir_torch.audio.real_rooms import DEVELOPMENT_ROOMS
from relrir_torch.data import load_run
from relrir_torch.generate import Devices, WhiteNoise, generate_rows
from relrir_torch.generate.rooms.measured import MeasuredRooms
from relrir_torch.identify import Wiener
from relrir_torch.identify.clock import GUARD_TAPS
from relrir_torch.models import Preprocessing, load_model, save_model
from relrir_torch.models.saved import ANY_SOUND_MODEL_DIR, GENERAL_MODEL_DIR
from relrir_torch.pipeline.experiment import Experiment
from relrir_torch.pipeline.recorded_pairs import RecordedPairs
from relrir_torch.simulate import Recorder
from tests.scenes import RATE, SPEAKER_M, at_distance, hear, noise, responses, tiny_recipe

RIDGE = "estimator=wiener", "model=ridge"
MEASURED = "room=measured", "signal.duration_s=1", "n_positions=24"
SIMULATED = "room.t60_s=0.15", "signal.duration_s=3", "n_positions=20", "n_runs=1"
THREE_S = tiny_recipe(signal=WhiteNoise(duration_s=3))


@pytest.fixture
def train(relrir, tmp_path, unrendered):
    """Run a job. Returns its results with its output under "printed", or else its error."""

    def run(name, *words):
        status, printed, error = relrir("train", "logger=none", *words, f"out_dir={tmp_path / name}")
        return error if status else json.loads((tmp_path / name / "results.json").read_text()) | {"printed": printed}

    return run


def ear(folder, side, rooms):
    """A manifest of two responses in each room. The other ear's are 15 cm away."""
    lines = ["file,room,distance_m"]
    for line in range(2 * len(rooms)):
        path, distance_m = folder / f"{side}_{line}.wav", 1 + line / 4
        soundfile.write(path, responses(SPEAKER_M, at_distance(distance_m) + 0.15 * side)[0, 64:], RATE, "FLOAT")
        lines.append(f"{path.name},{rooms[line // 2]},{distance_m}")
    (folder / f"{side}.csv").write_text("\n".join(lines), encoding="utf-8")
    return f"room.manifest={folder / f'{side}.csv'}"


def as_version_4(folder):
    content = json.loads((folder / "model.json").read_text())
    kept = "seeds", "clips", "corpora", "responses", "unrecorded", "unrecorded_rooms"
    content |= {"format_version": 4, "exposure": {key: content["exposure"][key] for key in kept}}
    (folder / "model.json").write_text(json.dumps(content))
    return content


@pytest.mark.parametrize("version", [4, 5])
def test_the_other_ear_of_a_training_room_is_not_tested(train, tmp_path, version):
    train("first", *MEASURED, *RIDGE, ear(tmp_path, 0, ["attic", "küche", "main hall"]))
    if version == 4:
        as_version_4(tmp_path / "first/models/ridge")
    other = ear(tmp_path, 1, ["Attic", "KU\u0308CHE", "Main  hall", "office"])
    results = train("again", *MEASURED, other, f"pretrained={tmp_path / 'first'}")
    assert results["tested_rooms"] == ["attic", "office"]


def test_fine_tuning_adds_the_rooms_that_it_learns_from(train, tmp_path):
    train("first", *MEASURED, "estimator=wiener", "model=dnn", "model.dnn.max_epochs=1", ear(tmp_path, 0, "abc"))
    tuned = train("tuned", *MEASURED, ear(tmp_path, 1, "bde"), f"pretrained={tmp_path / 'first'}", "fine_tune=true")
    assert tuned["tested_rooms"] == ["d", "e"]
    results = train("again", *MEASURED, ear(tmp_path, 2, "abcde"), f"pretrained={tmp_path / 'tuned'}")
    assert results["tested_rooms"] == ["a", "d"]


def test_a_model_without_the_names_of_its_rooms_is_tested_and_says_so(train, tmp_path):
    own, other = ear(tmp_path, 0, "abc"), ear(tmp_path, 1, "de")
    train("first", *MEASURED, "estimator=wiener", "model=dnn", "model.dnn.max_epochs=1", own)
    moved = Path(shutil.move(tmp_path / "first/models/dnn", tmp_path / "moved"))
    as_version_4(moved)
    at_home = train("own", *MEASURED, own, f"pretrained={moved}")
    assert at_home["tested_rooms"] == ["a"] and "may_know_tested_rooms" not in at_home["unseen"]
    elsewhere = train("other", *MEASURED, other, f"pretrained={moved}")
    assert elsewhere["tested_rooms"] == ["d", "e"] and "whose names it lacks" in elsewhere["printed"]
    # Learning from named rooms does not name the earlier ones.
    train("tuned", *MEASURED, ear(tmp_path, 2, "fgh"), f"pretrained={moved}", "fine_tune=true")
    assert train("again", *MEASURED, other, f"pretrained={tmp_path / 'tuned'}")["unseen"]["may_know_tested_rooms"]
    as_version_4(tmp_path / "tuned/models/pretrained")
    assert load_model(tmp_path / "tuned")[0].exposure.rooms == ("g", "h")


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    """Writes a table of the first or the second take at each of some places."""
    folder = tmp_path_factory.mktemp("takes")

    def table(take, n_places, header="", labels=lambda place: ""):
        lines = [f"near,far,distance_m,{header}"]
        for place in range(n_places):
            seed, distance_m = 10 * take + place, 1 + place / 2
            if not (folder / f"far{seed}.wav").exists():
                near, far = hear(noise(2.5, seed), distance_m)
                soundfile.write(folder / f"near{seed}.wav", near, RATE, "FLOAT")
                soundfile.write(folder / f"far{seed}.wav", Recorder(seed=seed).capture(far, RATE), RATE, "FLOAT")
            lines.append(f"near{seed}.wav,far{seed}.wav,{distance_m + take / 100},{labels(place)}")
        (folder / f"{take}.csv").write_text("\n".join(lines))
        return folder / f"{take}.csv"

    return table


def rows_tested(folder):
    return sorted(int(line["row"]) for line in csv.DictReader((folder / "predictions.csv").read_text().splitlines()))


@pytest.mark.parametrize("header", ["room", "position", "unread"])
def test_other_takes_of_its_training_places_are_not_tested(train, relrir, takes, tmp_path, header):
    train("first", "room=recorded", f"room.manifest={takes(0, 4, header, 'abcde'.__getitem__)}", *RIDGE)
    others = takes(1, 5, header, "ABCDE".__getitem__)
    train("again", "room=recorded", f"room.manifest={others}", f"pretrained={tmp_path / 'first'}")
    assert rows_tested(tmp_path / "again") == [0, 4]
    scored = json.loads(relrir("evaluate", others, "--clock", "unknown", "--model", tmp_path / "first", "--json")[1])
    assert [pair["was_fitted_on"] for pair in scored["pairs"]] == [False, True, True, True, False]
    errors_pct = np.array([pair["relative_error_pct"] for pair in scored["pairs"]])
    assert scored["relative_error_pct"] == scored["overall_error_pct"] == pytest.approx(errors_pct[[0, 4]].mean())
    assert scored["seen_error_pct"] == pytest.approx(errors_pct[1:4].mean())
    # The job read each pair as `evaluate` does.
    predicted = np.genfromtxt(tmp_path / "again/predictions.csv", delimiter=",", names=True)
    assert predicted["pretrained_m"][0] == pytest.approx(scored["pairs"][0]["estimate_m"], rel=1e-4)


@pytest.mark.parametrize("header", ["room", "position"])
def test_a_model_of_format_4_knows_where_its_recordings_were_made_from_its_run(train, takes, tmp_path, header):
    train("first", "room=recorded", f"room.manifest={takes(0, 4, header, 'abcde'.__getitem__)}", *RIDGE)
    as_version_4(tmp_path / "first/models/ridge")
    others = f"room.manifest={takes(1, 5, header, 'ABCDE'.__getitem__)}"
    assert train("again", "room=recorded", others, f"pretrained={tmp_path / 'first'}")["tested_rooms"] == ["a", "e"]


def test_a_calibration_is_scored_only_at_new_places(relrir, takes, tmp_path):
    def scored(table, *words):
        return relrir("evaluate", table, "--clock", "unknown", "--model", tmp_path / "room", *words)

    own = takes(0, 2, "room", lambda _: "Kitchen")
    assert relrir("calibrate", own, "--out", tmp_path / "room")[0] == 0
    status, printed, _ = scored(own, "--plot", tmp_path / "own.png")
    assert status == 0 and "relative error" not in printed and "which is no test" in printed
    result = json.loads(scored(takes(1, 3, "room", lambda _: "kitchen"), "--json")[1])
    assert result["relative_error_pct"] == pytest.approx(result["pairs"][2]["relative_error_pct"])
    assert "seen the rooms of 1 scored" in str(result["notes"])


def test_new_places_in_a_calibrated_room_are_tested_only_on_request(train, relrir, takes, tmp_path):
    assert relrir("calibrate", takes(0, 2, "room", lambda _: "Kitchen"), "--out", tmp_path / "room")[0] == 0
    words = "room=recorded", f"room.manifest={takes(1, 4, 'room', lambda _: 'kitchen')}", f"pretrained={tmp_path}/room"
    assert "set room.split_by" in train("again", *words)
    train("again", *words, "room.split_by=distance_m")
    assert rows_tested(tmp_path / "again") == [2, 3]


def test_takes_at_nearly_equal_distances_are_in_one_fold(train, takes, tmp_path):
    first, second = takes(0, 3), takes(1, 3)
    second.write_text("\n".join([first.read_text(), *second.read_text().splitlines()[1:]]))
    results = train("job", "room=recorded", f"room.manifest={second}", *RIDGE)
    assert results["tested_rooms"] == ["1 m", "1.5 m", "2 m"]


def test_the_general_model_says_which_rooms_set_its_factors(train, tmp_path):
    manifest = ear(tmp_path, 0, ["Air_Booth", "kitchen"])
    words = *MEASURED, manifest, f"pretrained={GENERAL_MODEL_DIR}"
    results = train("job", *words)
    assert "set its factors" in results["printed"]
    assert results["unseen"]["rooms_that_set_its_factors"] == ["air_booth"]


def test_the_general_model_knows_the_sounds_of_all_those_rooms(shared):
    rooms, seen = MeasuredRooms(manifest=shared / "rooms/manifest.csv"), load_model(GENERAL_MODEL_DIR)[0].exposure
    assert set(seen.scaling_responses) == set(rooms.contents) and list(seen.scaling_rooms) == rooms.room_names


def test_the_network_for_any_sound_knows_the_sounds_of_the_development_rooms(shared):
    rooms, seen = MeasuredRooms(manifest=shared / "rooms/manifest.csv"), load_model(ANY_SOUND_MODEL_DIR)[0].exposure
    sounds = [(place.room, content) for place, content in zip(rooms.places, rooms.contents, strict=True)]
    assert seen.scaling_rooms == DEVELOPMENT_ROOMS
    assert len(seen.scaling_responses) == sum(room in DEVELOPMENT_ROOMS for room, _ in sounds)
    # It heard the public files. This table's copies of these two rooms do not all have the same samples.
    for room, content in sounds:
        if room not in ("r3vival", "surrey_room_c"):
            assert (content in seen.scaling_responses) == (room in DEVELOPMENT_ROOMS)


def test_a_pretrained_model_brings_its_alignment_and_its_threshold(train, tmp_path):
    train("first", *SIMULATED, *RIDGE, "devices.align=true")
    model, own = load_model(tmp_path / "first")
    own = replace(own, arrival_threshold_db=-3.0)
    save_model(tmp_path / "model", model, own)
    train("again", *SIMULATED, f"pretrained={tmp_path / 'model'}")
    used = load_run(tmp_path / "again").recipe.preprocessing
    assert (used.aligned, used.arrival_threshold_db) == (True, -3) and load_model(tmp_path / "again")[1] == own
    assert "devices.align" in train("no", *SIMULATED, f"pretrained={tmp_path / 'model'}", "devices.align=false")


def test_a_signal_too_short_to_show_a_drift_is_aligned_for_a_model_that_asks_for_it():
    plain = tiny_recipe(signal=WhiteNoise(duration_s=1), estimator=Wiener(n_taps=3000))
    aligned = plain.prepared_as(replace(plain.preprocessing, aligned=True))
    own, moved = (generate_rows(each, range(4), columns=["response", "first_arrival_m"]) for each in (plain, aligned))
    np.testing.assert_allclose(np.abs(moved["response"]).argmax(-1), plain.estimator.lead_taps + GUARD_TAPS, atol=128)
    np.testing.assert_allclose(moved["first_arrival_m"], own["first_arrival_m"], atol=0.01)


def peak(response, pair):
    return response.amax(-1)


def test_every_field_of_a_preprocessing_is_brought():
    wanted = Preprocessing(Wiener(n_taps=3000), 3000, False, True, (-3.0, -20.0), RATE, -9.0, 777, {"peak": peak})
    implied = THREE_S.preprocessing
    alike = [each.name for each in fields(wanted) if getattr(wanted, each.name) == getattr(implied, each.name)]
    assert alike == ["ultrasonic", "sample_rate_hz"]  # Another sound is refused.
    assert THREE_S.prepared_as(wanted).preprocessing == wanted
    assert THREE_S.prepared_as(implied).identity() == THREE_S.identity()


def test_two_clocks_are_aligned_even_for_a_model_that_never_saw_them(tmp_path):
    model = load_model(Path(__file__).parents[1] / "stored/version_1/ridge")[0]
    for offset_s in (0, 0.5):
        recipe = replace(THREE_S, devices=Devices(clock_offset_s=offset_s))
        job = Experiment(recipe=recipe, out_dir=tmp_path, cache_dir=tmp_path, models={"old": model}, fit=False)
        assert job.data_recipe.preprocessing.aligned == bool(offset_s)


def test_timed_recordings_keep_their_flight_under_an_aligned_models_preprocessing(tmp_path):
    lines, distances_m = ["near,far,distance_m"], [1.0, 2.0, 3.0]
    for line, distance_m in enumerate(distances_m):
        for name, sound in zip(("near", "far"), hear(noise(2.5, line), distance_m, rate=RATE), strict=True):
            soundfile.write(tmp_path / f"{name}{line}.wav", sound, RATE, "FLOAT")
        lines.append(f"near{line}.wav,far{line}.wav,{distance_m}")
    (tmp_path / "pairs.csv").write_text("\n".join(lines))
    recipe = tiny_recipe(room=RecordedPairs(manifest=tmp_path / "pairs.csv", clock="shared"))
    rows = generate_rows(recipe.prepared_as(replace(recipe.preprocessing, aligned=True)), [0])
    np.testing.assert_allclose([rows["gcc_phat_m"][0], rows["first_arrival_m"][0]], 1, atol=0.08)
