import numpy as np
import pytest
import torch

from relrir_torch.errors import InputError
from relrir_torch.metrics import (
    best_constant_m,
    errors_pct,
    mean_error_pct,
    npm_db,
    relative_error_pct,
    weighted_medians,
)


def test_weighted_medians_are_numpys_also_where_a_value_has_exactly_half_of_the_weight():
    generator = np.random.default_rng(0)
    values, weights = generator.normal(size=(200, 6)), generator.integers(1, 3, (200, 6)).astype(float)
    expected = np.quantile(values, 0.5, -1, weights=weights, method="inverted_cdf")
    assert weighted_medians(values, weights).tolist() == expected.tolist()


def test_relative_error_is_eq_11_and_refuses_broadcasting():
    assert relative_error_pct(torch.tensor([1.5, 4.5]), torch.tensor([2.0, 4.0])).tolist() == [25, 12.5]
    with pytest.raises(InputError, match="shapes differ"):
        relative_error_pct(torch.ones(2, 1), torch.ones(2))


def test_npm_is_the_sine_of_the_angle_whatever_the_scale():
    truth, estimate = torch.tensor([[1.0, 0]]), torch.tensor([[0.99**0.5, 0.1]])
    assert npm_db(truth, -7 * estimate).item() == pytest.approx(-20, abs=1e-4)
    assert npm_db(truth, 0 * estimate).item() == 0


def test_errors_of_arrays_and_of_one_answer_equal_eq_11_row_by_row():
    predicted_m, distance_m = np.random.default_rng(0).uniform(0.3, 9, (2, 50)).astype(np.float32)
    for given, each_row in [(predicted_m, predicted_m.tolist()), (2.5, [2.5] * 50)]:
        exact = [100 * abs(guess - true) / true for guess, true in zip(each_row, distance_m.tolist(), strict=True)]
        np.testing.assert_allclose(errors_pct(given, distance_m), exact, rtol=1e-14)
        assert mean_error_pct(given, distance_m.tolist()) == pytest.approx(sum(exact) / 50, rel=1e-14)


@pytest.mark.parametrize(
    ("predicted_m", "distance_m", "cause"),
    [
        ([[1], [2]], [1, 2], "shapes differ"),
        ([1], [1, 2], "shapes differ"),
        ([1, 2], [1, 0], "positive"),
        (1, [1, np.nan], "positive"),
    ],
)
def test_errors_of_arrays_keep_the_guards(predicted_m, distance_m, cause):
    with pytest.raises(InputError, match=cause):
        mean_error_pct(predicted_m, distance_m)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 10, 101])
@pytest.mark.parametrize("seed", range(4))
def test_no_constant_beats_the_best_constant(seed, n_rows):
    distance_m = np.random.default_rng(seed).lognormal(1, 0.7, n_rows).round(1) + 0.1  # Rounding makes ties.
    candidates_m = np.r_[distance_m, np.linspace(0, distance_m.max() + 1, 5000)]
    least = (np.abs(candidates_m[:, None] - distance_m) / distance_m).mean(-1).min()
    assert (np.abs(best_constant_m(distance_m) - distance_m) / distance_m).mean() == pytest.approx(least, abs=1e-12)


@pytest.mark.parametrize("distance_m", [[], [2, 0], [2, -1]])
def test_a_constant_needs_positive_distances(distance_m):
    with pytest.raises(InputError, match="positive distances"):
        best_constant_m(distance_m)
