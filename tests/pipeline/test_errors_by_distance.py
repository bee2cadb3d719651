"""A job's and the benchmark's results, as a notebook prints and plots them."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import relrir_torch as rr
from relrir_torch.models import ProfileRidge
from tests.scenes import measured_rooms, tiny_recipe

pytestmark = pytest.mark.usefixtures("unrendered")


@pytest.fixture
def experiment(tmp_path):
    models = {"mine": ProfileRidge()}
    return rr.Experiment(recipe=tiny_recipe(), out_dir=tmp_path / "run", models=models, n_positions=50, n_runs=2)


def curves(figure):
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}


def test_answers_are_averaged_in_bins_of_distance_without_their_gaps():
    answers_m = {"mine": [1.5, 1, 5, np.nan], "constant": 2}
    assert curves(rr.plot_errors(answers_m, [1, 1, 4, 4])) == {
        "mine: 25.0%": [[1, 25], [4, 25]],
        "Constant: 75.0%": [[1, 100], [4, 50]],
    }
    assert curves(rr.plot_errors({"mine": [1, 3]}, [2, 2])) == {"mine: 50.0%": [[2, 50]]}
    distance_m = np.arange(1.0, 13)
    (points,) = curves(rr.plot_errors({"mine": 2 * distance_m}, distance_m)).values()
    assert points == [[2.5, 100], [6.5, 100], [10.5, 100]]


def test_a_jobs_results_print_as_its_table_and_plot_as_its_folder_does(experiment):
    results = rr.run_experiment(experiment)
    error_pct = results["relative_error_pct"]["mine"]["mean"]
    assert f"{error_pct:.2f}" in repr(results) and len(repr(results).splitlines()) < 15
    assert json.loads(json.dumps(results))["n_tested"] == 10
    plotted = curves(rr.plot_errors(pickle.loads(pickle.dumps(results))))
    assert plotted == curves(rr.plot_errors(str(experiment.out_dir)))
    assert np.mean(plotted[f"mine: {error_pct:.1f}%"], 0)[1] == pytest.approx(error_pct, rel=1e-4)
    assert "First arrival (shared clock): 0.0%" in plotted

    rr.run_experiment(replace(experiment, n_runs=1))
    with pytest.raises(rr.InputError, match="a later job has replaced"):
        rr.plot_errors(results)


def test_the_benchmarks_results_print_as_its_table_and_plot_by_distance(tmp_path):
    figures = rr.run_benchmark({"general": "general"}, measured_rooms(tmp_path).manifest, sound="noise")
    assert repr(figures).startswith("Real-room benchmark") and len(repr(figures).splitlines()) < 20
    constant = curves(rr.plot_errors(figures))["Constant: 38.9%"]
    assert np.array(constant) == pytest.approx(np.array([[1, 0], [2, 50], [3, 200 / 3]]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "has no results.json"),
        ([{"mine": [1]}], "together with distance_m"),
        ([{"mine": [1, 2]}, [1, 2, 3]], "shapes differ"),
        ([{}, [1]], "needs answers"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(rr.InputError, match=cause):
        rr.plot_errors(*arguments)
