from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from relrir_torch.data.dataset import Dataset
from relrir_torch.errors import InputError
from relrir_torch.generate import EverydayRooms, WhiteNoise, generate_rows
from relrir_torch.metrics import best_constant_m, mean_error_pct
from relrir_torch.models import CalibratedEchoNet, EchoNet, load_model, save_model
from relrir_torch.ranging.untimed import general_model, with_volume
from relrir_torch.rows import take
from tests.scenes import tiny_recipe

RECIPE = tiny_recipe(room=EverydayRooms(positions_per_room=30), signal=WhiteNoise(duration_s=3), seed=77)


@pytest.fixture(scope="module")
def rows(cache_dir):
    """Thirty positions in each of ten rooms, which are the folds."""
    return Dataset(RECIPE, 300, cache_dir).load(["fold", "distance_m", "echogram_db", "room_volume_m3"])


def error_pct(model, rows):
    return mean_error_pct(model.predict_m(rows), rows["distance_m"])


def test_it_learns_and_survives_saving(rows, tmp_path):
    train, validation, test = take(rows, slice(200)), take(rows, slice(200, 250)), take(rows, slice(250, None))
    model = EchoNet(width=8, n_members=2, epochs=20, batch_size=32).fit(train, validation)
    assert error_pct(model, test) < 0.7 * mean_error_pct(best_constant_m(train["distance_m"]), test["distance_m"])
    save_model(tmp_path, model, RECIPE.preprocessing)
    np.testing.assert_array_equal(load_model(tmp_path)[0].interval_m(test), model.interval_m(test))
    with pytest.raises(InputError, match="even"):
        EchoNet(n_members=3)


def test_the_general_model_gains_from_the_volume_even_if_that_is_misjudged(rows):
    general, _ = general_model()
    guessed = rows | {"room_volume_m3": rows["room_volume_m3"] * np.resize([0.75, 1.25], 300)}
    assert error_pct(general, guessed) < error_pct(general, with_volume(rows, None))
    for each in (guessed, with_volume(rows, None)):
        low_m, high_m = general.interval_m(each).T
        assert ((low_m <= rows["distance_m"]) & (rows["distance_m"] <= high_m)).mean() > 0.8


def test_the_factors_act_on_rows_with_and_without_a_volume(rows):
    plain, two = general_model()[0].rescaled(), take(rows, [0, 0]) | {"room_volume_m3": np.array([0, 50])}
    found, expected = (
        each.answers(each.weights, two)
        for each in (plain.rescaled(distance_factor=(2, 3), spread_factor=(4, 5)), plain)
    )
    np.testing.assert_allclose(np.divide(found, expected), [[2, 3], [4, 5], [1, 1]], rtol=1e-5)


def test_one_position_moves_the_answer_as_two_gaussians_say(rows):
    """At the position itself only the room's scale is shared, so the posterior has a closed form."""
    general, one = general_model()[0], take(rows, [5])
    guess_m, (own,) = 1.8 * (general.predict_m(one) / 1.8) ** 1.15, 0.6 * general.spread(general.weights, one)
    labelled = one | {"distance_m": 2 * guess_m}
    model = CalibratedEchoNet.around(general).fit(labelled, labelled)
    total = 0.12**2 + own**2
    assert model.predict_m(one) == pytest.approx(guess_m * 2 ** (0.12**2 / total), rel=1e-4)
    variance = (own**2 + 0.12**2 * own**2 / total) * (10 + np.log(2) ** 2 / total) / 11
    assert model.spread(model.weights, one) == pytest.approx(stats.t.ppf(0.95, 11) * variance**0.5, rel=1e-4)


def test_calibrations_improve_with_the_positions_and_their_intervals_hold(rows):
    general, errors_pct = general_model()[0], []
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
        # The loudspeaker turns at every position here, which no calibration can learn; see docs/general_model.md.
        assert np.mean(covered) > 0.75
    assert errors_pct == sorted(errors_pct, reverse=True)


def test_a_calibration_of_format_4_gives_the_answers_that_it_gave():
    """Two of its distances are 1 mm apart, which that release took for two places."""
    model = load_model(Path(__file__).parents[1] / "stored/version_4/calibration")[0]
    rows = generate_rows(tiny_recipe(), [4, 5], columns=model.columns)
    own_m = model.interval_m(rows, elsewhere_m=(np.inf, 0))
    np.testing.assert_allclose(own_m, [[0.382011, 2.845341], [0.396841, 3.034108]], rtol=1e-3)
    assert [place.distance_m for place in model.exposure.places] == pytest.approx([1, 1.001, 2, 2])
