import dataclasses
import json

import pytest

from benchmarks import commands, interfaces
from benchmarks.scaling import Job, time_small_and_large
from benchmarks.takes import Studio
from relrir_torch.errors import require


def farther(estimate):
    return dataclasses.replace(estimate, distance_m=estimate.distance_m + 0.1)


SPOILERS = {
    "estimate_shared": farther,
    "estimate_two_way": farther,
    "estimate_unknown": lambda answer: dataclasses.replace(answer, interval_m=(5, 9)),
    "calibrate": lambda answer: dataclasses.replace(answer, error_pct=answer.constant_error_pct),
    "track": lambda answer: dataclasses.replace(
        answer, fixes=[fix._replace(distance_m=answer.fixes[0].distance_m) for fix in answer.fixes]
    ),
    "track_walk": lambda answer: dataclasses.replace(answer, fixes=answer.fixes[:1]),
    "rank": lambda answer: dataclasses.replace(answer, ranking=answer.ranking[::-1]),
    "scene": lambda answer: dataclasses.replace(answer, changes=[]),
    "geometry_from_recordings": lambda answer: dataclasses.replace(
        answer, coordinates_m={name: [1.1 * x, 1.1 * y] for name, (x, y) in answer.coordinates_m.items()}
    ),
    "geometry_from_table": lambda answer: dataclasses.replace(answer, outliers=answer.outliers[1:]),
}


@pytest.mark.parametrize("name", commands.JOBS)
def test_each_job_is_answered_rightly_and_would_notice_a_wrong_answer(name, tmp_path):
    job = commands.JOBS[name][0](Studio(tmp_path, seed=1), 1)
    answer = job.run()
    job.baseline(answer)
    assert json.loads(json.dumps(job.judge(answer)))["right"] is True
    assert job.judge(SPOILERS[name](answer))["right"] is False


def test_measuring_reports_both_sizes_beside_the_baseline(monkeypatch):
    monkeypatch.setattr(commands, "JOBS", {"geometry": commands.JOBS["geometry_from_table"]})
    ((name, result),) = json.loads(json.dumps(list(commands.measure(seed=1))))
    small, large = result["small"], result["large"]
    assert name == "geometry" and "45 distances" in small["input"] and "496 distances, 40 of them" in large["input"]
    assert small["right"] and large["right"] and result["growth"] == large["seconds"] / small["seconds"]
    assert large["times_baseline"] == large["seconds"] / large["baseline_seconds"]


def test_a_refusal_is_reported_as_wrong_and_has_no_time():
    def make_job(times):
        return Job(f"{times}", lambda: require(times == 1, "too large"), lambda _: sum(range(99)), lambda _: {})

    result = time_small_and_large(make_job, "a sum")
    assert result["large"] == {"input": "10", "right": False, "refused": "too large"} and result["growth"] is None


@pytest.mark.parametrize("name", ["plain_rows", "benchmark"])
def test_a_features_command_and_call_both_run(relrir, name, tmp_path, monkeypatch):
    monkeypatch.setattr(interfaces, "_N_ROWS", 1)
    monkeypatch.setattr(interfaces, "_DISTANCES_M", (1.5,))
    work = interfaces.FEATURES[name](Studio(tmp_path, seed=1), 1)
    assert work.call() and relrir(*work.words)[0] == 0
