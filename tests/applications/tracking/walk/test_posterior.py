import numpy as np
import pytest

from relrir_torch.applications.tracking.walk.evidence import Evidence, Waypoint
from relrir_torch.applications.tracking.walk.posterior import infer_scale
from relrir_torch.applications.tracking.walk.reading import Readings
from relrir_torch.applications.tracking.walk.rest_reading import Pseudorange
from tests.applications.tracking.walk.scenes import made_up_rest

BIAS_M = -412.0


def fixes(distances_m, answers_m, relative_m, drift=0.0, passings_m=()):
    """For rests 5 s apart, and a model whose interval runs from 0.55 to 2.2 times its answer."""
    evidence = Evidence(343)
    for number, distance_m in enumerate(distances_m):
        evidence.add_rest(made_up_rest(5 * number, distance_m + BIAS_M + 343 * drift * 5 * number, drift))
    for distance_m in passings_m:
        evidence.add_passing(Waypoint(0.0, distance_m + BIAS_M, evidence.rests[0].support))
    readings = Readings(evidence.rests, np.log(np.outer(answers_m, [1, 0.55, 2.2])), np.log(relative_m))
    scale = infer_scale(evidence, lambda _: readings, 12)
    return np.array([scale.fix(rest.timing.pseudorange)[1:] for rest in evidence.rests])


@pytest.mark.parametrize("n_rests", [1, 6])
@pytest.mark.parametrize("answer_m", [0.6, 2.0])
def test_a_wearer_who_never_moves_gets_the_models_answer_and_interval(n_rests, answer_m):
    found_m = fixes(n_rests * [3.0], n_rests * [answer_m], n_rests * [1.0], drift=80e-6)
    np.testing.assert_allclose(found_m, n_rests * [answer_m * np.array([1, 0.55, 2.2])], rtol=0.01)


@pytest.mark.parametrize("factor", [0.6, 1.7])
def test_the_ratios_correct_a_model_that_misjudges_the_room(factor):
    distances_m = np.array([0.7, 3.0, 1.2, 2.1, 0.9, 4.0])
    found_m, low_m, high_m = fixes(distances_m, factor * distances_m, distances_m**0.93, drift=-60e-6).T
    assert np.abs(found_m / distances_m - 1).mean() < 0.08
    np.testing.assert_allclose(np.diff(found_m), np.diff(distances_m), atol=1e-6)
    assert (low_m < distances_m).all() and (distances_m < high_m).all() and high_m[-1] / low_m[-1] < 1.4


def test_one_block_that_is_a_voices_period_early_does_not_push_the_wearer_away():
    distances_m = np.array([0.5, 2.0, 0.5, 2.0])
    found_m = fixes(distances_m, distances_m, distances_m**0.93, passings_m=[-1.0, 0.5, 2.0])[:, 0]
    assert found_m == pytest.approx(distances_m, abs=0.1)


def test_without_a_rest_the_interval_grows_with_the_drift_that_clocks_may_have():
    evidence = Evidence(343)
    evidence.add_passing(Waypoint(0.0, 7.0, np.zeros_like(made_up_rest(0, 0).support)))
    scale = infer_scale(evidence, lambda _: None, 30)
    now, later = (scale.fix(Pseudorange(time_s, 7.0, 7.0, 7.0)) for time_s in (0, 600))
    assert (now.low_m, now.high_m) == pytest.approx((0.3, 8), rel=0.05)
    added_m = np.sqrt((later.high_m - later.distance_m) ** 2 - (now.high_m - now.distance_m) ** 2)
    assert added_m == pytest.approx(1.645 * 60e-6 * 343 * 600, rel=1e-3)


def test_a_long_stay_at_one_place_does_not_push_the_walk_out_of_memory():
    evidence, drift = Evidence(343), 50e-6
    for number, distance_m in enumerate([1.0, 2.0, 3.0, *200 * [4.0]]):
        evidence.add_rest(made_up_rest(8 * number, distance_m + 343 * drift * 8 * number, drift))
    assert len(evidence.rests) < 30 and [rest.time_s for rest in evidence.rests[:3]] == [0, 8, 16]
    assert evidence.rests[-1].time_s == 8 * 202


def test_the_drift_is_the_rests_weighted_mean_and_their_disagreement_widens_its_error():
    def drift(*drifts_ppm):
        rests = [made_up_rest(0, 0, 1e-6 * each, 1e-6 * error) for each, error in zip(drifts_ppm, (1, 2), strict=True)]
        return 1e6 * np.array(Evidence(343, rests=rests).drift())

    assert drift(10, 10) == pytest.approx([10, 2 / 1.25**0.5]) and drift(10, 30) == pytest.approx([14, 2 * 32**0.5])
