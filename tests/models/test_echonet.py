from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from relrir_torch.data.dataset import Dataset
from relrir_torch.errors import InputError
from relrir_torch.generate import EverydayRooms, WhiteNoise, generate_rows
from relrir_torch.identify import Bayes, Wiener
from relrir_torch.metrics import best_constant_m, mean_error_pct
from relrir_torch.models import CalibratedEchoNet, EchoNet, load_model, save_model
from relrir_torch.ranging.untimed import any_sound_model, general_model, with_volume
from relrir_torch.rows import take
from tests.scenes import tiny_recipe

RECIPE = tiny_recipe(room=EverydayRooms(positions_per_room=30), signal=WhiteNoise(duration_s=3), seed=77)


@pytest.fixture(scope="module")
def rows_for(cache_dir):
    """Thirty positions in each of ten rooms, which are the folds, by the estimator that a network reads."""

    def load(network):
        recipe = replace(RECIPE, estimator=Bayes() if network.reads_known_db else Wiener())
        return Dataset(recipe, 300, cache_dir).load(["fold", "distance_m", *network.columns])

    return load


@pytest.fixture(params=[general_model, any_sound_model], ids=["main", "any sound"])
def general(request):
    return request.param()[0]


@pytest.fixture
def rows(rows_for, general):
    return rows_for(general)


def error_pct(model, rows):
    return mean_error_pct(model.predict_m(rows), rows["distance_m"])


def test_it_learns_and_survives_saving(rows_for, tmp_path):
    rows = rows_for(EchoNet())
    train, validation, test = take(rows, slice(200)), take(rows, slice(200, 250)), take(rows, slice(250, None))
    model = EchoNet(width=8, n_members=2, epochs=20, batch_size=32).fit(train, validation)
    assert error_pct(model, test) < 0.7 * mean_error_pct(best_constant_m(train["distance_m"]), test["distance_m"])
    save_model(tmp_path, model, RECIPE.preprocessing)
    np.testing.assert_array_equal(load_model(tmp_path)[0].interval_m(test), model.interval_m(test))
    with pytest.raises(InputError, match="even"):
        EchoNet(n_members=3)


def test_the_general_model_gains_from_the_volume_even_if_that_is_misjudged(general, rows):
    guessed = rows | {"room_volume_m3": rows["room_volume_m3"] * np.resize([0.75, 1.25], 300)}
    assert error_pct(general, guessed) < error_pct(general, with_volume(rows, None))
    for each in (guessed, with_volume(rows, None)):
        low_m, high_m = general.interval_m(each).T
        assert ((low_m <= rows["distance_m"]) & (rows["distance_m"] <= high_m)).mean() > 0.8


@pytest.fixture
def two(rows_for):
    """One row, without a volume and with one."""
    return take(rows_for(any_sound_model()[0]), [0, 0]) | {"room_volume_m3": np.array([0, 50])}


def answers(rows, **factors):
    """The distances, spreads and volumes of the network for any sound with only these factors."""
    model = any_sound_model()[0].rescaled(**factors)
    return np.array(model.answers(model.weights, rows))


def test_the_factors_act_on_rows_with_and_without_a_volume(two):
    found = answers(two, distance_factor=(2, 3), spread_factor=(4, 5))
    np.testing.assert_allclose(found / answers(two), [[2, 3], [4, 5], [1, 1]], rtol=1e-5)


@pytest.mark.parametrize(
    ("bass_db", "treble_db", "power"),
    [((0, 0), 30, 1), ((3, 3), 30, 1 / 2), ((0, 9), 30, 11 / 20), ((30, 30), 30, 1 / 101), ((30, 30), 0, 1 / 101)],
)
def test_the_bassless_factor_acts_as_far_as_the_bass_is_unknown(two, bass_db, treble_db, power):
    """A band that is known to k dB lacks 9 / (k² + 9). Only those of 250 and 500 Hz count."""
    known_db = np.full_like(two["known_db"], treble_db)
    known_db[:, 1:3] = bass_db
    two |= {"known_db": known_db}
    found = answers(two, bassless_factor=(2, 3))
    np.testing.assert_allclose(found / answers(two), [[2**power, 3**power], [1, 1], [1, 1]], rtol=1e-5)


@pytest.mark.parametrize(("shares", "expected"), [((1, 5), (2, 5)), ((3, 1), (3, 2))])
def test_the_least_spread_is_a_floor_under_the_scaled_spread(two, shares, expected):
    plain = answers(two)
    found = answers(two, spread_factor=(2, 2), least_spread=(shares * plain[1]).tolist())
    np.testing.assert_allclose(found / plain, [[1, 1], expected, [1, 1]], rtol=1e-5)


def test_the_interval_is_centred_on_the_answer_without_the_distance_factor(two):
    two |= {"known_db": np.zeros_like(two["known_db"])}
    model = any_sound_model()[0].rescaled(distance_factor=(0.5, 0.8), bassless_factor=(2, 3), least_spread=(1, 0.9))
    middle_m, spread = answers(two)[0] * [2, 3], np.array([1, 0.9])
    np.testing.assert_allclose(model.predict_m(two), middle_m * [0.5, 0.8], rtol=1e-5)
    expected_m = middle_m[:, None] * np.exp(model.interval_scale * np.outer(spread, [-1, 1]))
    for given_m in (None, model.predict_m(two)):
        np.testing.assert_allclose(model.interval(two, given_m), expected_m, rtol=1e-4)
        np.testing.assert_allclose(model.scores(two | {"distance_m": np.e * middle_m}, given_m), 1 / spread, rtol=1e-4)


def test_one_position_moves_the_answer_as_two_gaussians_say(general, rows):
    """At the position itself only the room's scale is shared, so the posterior has a closed form."""
    one, (stretch, share) = take(rows, [5]), (1.05, 0.9) if general.reads_known_db else (1.15, 0.77)
    guess_m, (own,) = 1.8 * (general.predict_m(one) / 1.8) ** stretch, share * general.spread(general.weights, one)
    labelled = one | {"distance_m": 2 * guess_m}
    model = CalibratedEchoNet.around(general).fit(labelled, labelled)
    total = 0.12**2 + own**2
    assert model.predict_m(one) == pytest.approx(guess_m * 2 ** (0.12**2 / total), rel=1e-4)
    variance = (own**2 + 0.12**2 * own**2 / total) * (10 + np.log(2) ** 2 / total) / 11
    assert model.spread(model.weights, one) == pytest.approx(stats.t.ppf(0.95, 11) * variance**0.5, rel=1e-4)


def test_calibrations_improve_with_the_positions_and_their_intervals_hold(general, rows):
    errors_pct = []
    for count in (1, 4, 20):
        found_pct, covered = [], []
        for fold in range(10):
            room = with_volume(take(rows, rows["fold"] == fold), None)
            known, test = take(room, slice(count)), take(room, slice(20, None))
            model = CalibratedEchoNet.around(general).fit(known, known)
            low_m, high_m = model.interval_m(test).T
            found_pct.append(error_pct(model, test))
            covered.append((low_m <= test["distance_m"]) & (test["distance_m"] <= high_m))
        errors_pct.append(np.mean(found_pct))
        assert np.mean(covered) > 0.85
    assert errors_pct == sorted(errors_pct, reverse=True)


def test_a_calibration_of_format_4_gives_the_answers_that_it_gave():
    """Two of its distances are 1 mm apart, which that release took for two places."""
    model = load_model(Path(__file__).parents[1] / "stored/version_4/calibration")[0]
    rows = generate_rows(tiny_recipe(), [4, 5], columns=model.columns)
    own_m = model.interval_m(rows, elsewhere_m=(np.inf, 0))
    np.testing.assert_allclose(own_m, [[0.382011, 2.845341], [0.396841, 3.034108]], rtol=1e-3)
    assert [place.distance_m for place in model.exposure.places] == pytest.approx([1, 1.001, 2, 2])
