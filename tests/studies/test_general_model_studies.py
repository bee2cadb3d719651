"""The studies that train the general model in simulation, and test it in measured rooms."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from relrir_torch.models import load_model
from relrir_torch.ranging.untimed import general_model, with_volume
from relrir_torch.rows import take
from studies.context import Size, train_command
from studies.general_scale import best_factor, scaled_on
from studies.general_training import training_overrides
from studies.measured_sound import measured_sound
from tests.scenes import RATE, hear, noise
from tests.studies.known import ROOMS, as_published, constant_from_other_rooms_m, error_pct, published, write_manifest


def test_general_training(run_study, relrir, tmp_path):
    run_study("general_training", "--model", tmp_path / "told")
    model, _ = load_model(tmp_path / "told")
    assert model.width == 4 and model.exposure.seeds == (1,) and not model.domain.spans_simulated_rooms
    soundfile.write(tmp_path / "both.wav", 0.1 * hear(noise(3), 2.0).T, RATE, "FLOAT")
    words = tmp_path / "both.wav", "--clock", "unknown", "--model", tmp_path / "told", "--json"
    estimate = json.loads(relrir("estimate", *words)[1])
    assert estimate["interval_m"][0] < estimate["distance_m"] < estimate["interval_m"][1]


def test_the_shipped_model_is_the_published_one(tiny):
    command = train_command(training_overrides(replace(tiny, size=Size.PUBLISHED)))
    assert command == published("general_training")["trained_by"]
    for name, factors in published("general_model")["factors"].items():
        assert general_model()[0].weights[name].tolist() == as_published(factors)


def test_general_model(run_study, tiny, tmp_path):
    figures = run_study("general_model", "--model", tmp_path / "a")
    rows, network = measured_sound(tiny).rows, general_model()[0].rescaled((1, 1), (1, 1))
    for fold, (name, room) in enumerate(ROOMS.items()):
        own, others = take(rows, rows["fold"] == fold), take(rows, rows["fold"] != fold)
        for given, volume_m3 in {"nothing": None, "volume": np.prod(room.size_m)}.items():
            reported, answers_m = (
                figures[given]["rooms"][name],
                scaled_on(network, others).predict_m(with_volume(own, volume_m3)),
            )
            assert reported["error_pct"] == as_published(error_pct(answers_m, own["distance_m"]))
            constant_pct = error_pct(constant_from_other_rooms_m(name), room.distances_m)
            assert reported["constant_error_pct"] == as_published(constant_pct)
    np.testing.assert_allclose(load_model(tmp_path / "a")[0].predict_m(rows), scaled_on(network, rows).predict_m(rows))

    # If the bedroom's labels reached its models, they would follow labels that are made far too small.
    mislabelled = ROOMS | {"bedroom": ROOMS["bedroom"]._replace(distances_m=(0.06, 0.1, 0.17))}
    manifest = write_manifest(tiny.manifest.with_name("mislabelled.csv"), mislabelled)
    bedroom = run_study("general_model", "--measured", manifest, "--model", tmp_path / "b")["volume"]["rooms"][
        "bedroom"
    ]
    assert min(figure for name, figure in bedroom.items() if name.endswith("error_pct")) > 400


def test_the_factor_gives_the_least_mean_of_the_rooms_errors():
    generator = np.random.default_rng(0)
    answers_m, truths_m = generator.uniform(0.5, 5, (2, 40))
    folds = np.repeat([0, 1, 2], [30, 6, 4])

    def mean_error_pct(factor):
        return np.mean([error_pct(factor * answers_m[folds == fold], truths_m[folds == fold]) for fold in range(3)])

    found = best_factor(answers_m, {"distance_m": truths_m, "fold": folds})
    assert found == pytest.approx(min(truths_m / answers_m, key=mean_error_pct))


def test_calibration(run_study):
    figures = run_study("calibration")
    for given in ("nothing", "volume"):
        assert figures[given]["curve_rooms"] == list(ROOMS)
        one, two = figures[given]["measured_curve"]
        assert one["error_pct"] == figures[given]["one_position"]["mean"]["error_pct"] < one["constant_error_pct"] / 2
        assert two["interval_factor"] < one["interval_factor"]
        assert [each["n_positions"] for each in figures[given]["simulated_curve"]] == [1, 2]


def test_domain(run_study):
    figures = run_study("domain")
    assert min(each["measured"]["coverage_pct"] for each in figures["trained"].values()) > 80
    for each in figures["calibrated"]:
        assert each["other_rooms"]["taken_for_its_room_pct"] < each["at_home"]["taken_for_its_room_pct"]


def test_simulator_check(run_study):
    for figures in (each for name, each in run_study("simulator_check").items() if name in ("everyday", "furnished")):
        shares_pct = [room["cells_outside_pct"] for room in figures["rooms"].values()]
        # Ten simulated rows leave a new one outside their range two times in eleven, even if it is of their kind.
        assert min(shares_pct) > 10 and figures["mean"]["cells_outside_pct"] == as_published(np.mean(shares_pct))
