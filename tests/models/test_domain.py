from dataclasses import replace

import numpy as np
import pytest
import torch

from relrir_torch.data.dataset import Dataset
from relrir_torch.generate import FixedRoom, RandomRooms, generate_rows
from relrir_torch.models import Xgboost, load_model, save_model
from relrir_torch.models.domain import ANY_ROOM_M, IS_REAL, Domain
from relrir_torch.rows import take
from tests.scenes import tiny_recipe


@pytest.fixture(scope="module")
def rows(cache_dir):
    return Dataset(tiny_recipe(), 400, cache_dir).load()


@pytest.fixture(scope="module")
def model(rows):
    return Xgboost().fit(take(rows, rows["fold"] > 2), take(rows, rows["fold"] == 2))


def test_the_interval_stays_narrow_at_home_and_widens_in_another_room(model, rows, tmp_path):
    save_model(tmp_path, model, tiny_recipe().preprocessing)
    model, home = load_model(tmp_path)[0], take(rows, rows["fold"] < 2)
    is_narrow = np.isclose(model.interval_m(home), replace(model, domain=None).interval_m(home)).all(-1)
    assert is_narrow.mean() > 0.95

    elsewhere = generate_rows(tiny_recipe(room=FixedRoom(size_m=(7.0, 5.0, 3.0), t60_s=0.3)), range(20))
    unguarded_m, (low_m, high_m) = replace(model, domain=None).interval_m(elsewhere), model.interval_m(elsewhere).T
    truth_m = elsewhere["distance_m"]
    assert ((unguarded_m[:, 0] <= truth_m) & (truth_m <= unguarded_m[:, 1])).mean() < 0.5
    assert (low_m <= ANY_ROOM_M[0]).all() and (high_m >= ANY_ROOM_M[1]).all()
    narrower_m = model.interval_m(elsewhere, elsewhere_m=(1.0, 4.0))
    np.testing.assert_allclose(narrower_m[:, 1], np.maximum(unguarded_m[:, 1], 4))


def test_an_answer_outside_the_labelled_distances_is_not_known(model, rows):
    nearest_m, farthest_m = model.domain.distance_m.tolist()
    answers_m = np.array([nearest_m / 2, nearest_m, farthest_m, 2 * farthest_m])
    assert model.knows(take(rows, np.full(4, 3)), answers_m).tolist() == [False, True, True, False]


@pytest.mark.parametrize("n_rows", [20, 200, 3000])
def test_new_rows_of_the_same_kind_are_known_however_few_it_has_seen(n_rows):
    generator = np.random.default_rng(n_rows)
    profile_db = (generator.normal(size=(n_rows + 500, 84)) @ generator.normal(size=(84, 84)) / 4).reshape(-1, 7, 12)
    domain = Domain.of({"profile_db": profile_db[:n_rows], "distance_m": np.ones(n_rows)})
    assert domain.knows({"profile_db": profile_db[n_rows:]}, torch.ones(500)).float().mean() > 0.95
    assert not domain.knows({"profile_db": profile_db[n_rows:] + 10}, torch.ones(500)).any()


def test_a_model_from_many_simulated_rooms_knows_no_real_one():
    rows = generate_rows(tiny_recipe(room=RandomRooms(t60_s=(0.2, 0.3))), range(30))
    real = rows | {IS_REAL: np.ones(30, bool)}
    answers_m = torch.tensor(rows["distance_m"])
    assert Domain.of(rows).knows(rows, answers_m).all()
    assert not Domain.of(rows).knows(real, answers_m).any()
    assert Domain.of(real).knows(real, answers_m).all()
