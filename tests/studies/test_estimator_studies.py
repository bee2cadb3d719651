"""The studies that compare the estimators."""

import pytest

from studies.context import SIGNALS
from studies.estimators import ESTIMATORS, N_TIMED_TAPS, SCALE
from tests.studies.known import published


def test_estimators(run_study):
    figures = run_study("estimators")
    npm_db = {name: figures[name]["white"]["mean_npm_db"] for name in ESTIMATORS}
    assert npm_db["oracle"] < -100 < npm_db["wiener"] < -25 and npm_db["wiener"] < npm_db["ipnlms"] < npm_db["nlms"] < 0
    for name in ESTIMATORS:
        assert figures[name]["white"]["relative_error_pct"]["first_arrival"] < 0.1
        for signal in SIGNALS:
            run = figures[name][signal]
            assert (
                run["command"].replace(SCALE.tiny, SCALE.published) == published("estimators")[name][signal]["command"]
            )
            # GCC-PHAT uses no estimator, so it shows that all of them were given the same recordings.
            assert run["relative_error_pct"]["gcc_phat"] == figures["oracle"][signal]["relative_error_pct"]["gcc_phat"]


def test_misalignment_in_noise(run_study):
    npm_db = run_study("misalignment_in_noise")["npm_db"]
    assert all(each["bayes"] < each["wiener"] < each["ipnlms"] for name, each in npm_db.items() if "white" in name)
    assert all(each["bayes"] < min(each["wiener"], each["ipnlms"]) for each in npm_db.values())
    assert npm_db["white, 10 dB"]["wiener"] == pytest.approx(npm_db["white, 30 dB"]["wiener"] + 20, abs=1)


def test_estimator_cost(run_study):
    figures = run_study("estimator_cost")
    assert (figures["n_taps"], published("estimator_cost")["n_taps"]) == (N_TIMED_TAPS.tiny, N_TIMED_TAPS.published)
    for name, ms_per_row in figures["ms_per_row"].items():
        speed_up = figures["times_faster_than_ipnlms"][name]
        assert ms_per_row > 0 and ms_per_row * speed_up == pytest.approx(figures["ms_per_row"]["ipnlms"], rel=0.01)
