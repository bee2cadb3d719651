"""From the jobs' folders to their scores and tests."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from relrir_torch.errors import InputError
from relrir_torch.pipeline.comparison.benchmarks import merged
from relrir_torch.pipeline.comparison.finished_run import FinishedRun
from relrir_torch.pipeline.comparison.settings import differing_settings
from relrir_torch.pipeline.comparison.statistics import Sample, confidence_interval, p_values_against_best
from relrir_torch.pipeline.results import caveats
from relrir_torch.progress import ProgressBar
from relrir_torch.report.comparison import FIRST_MODEL, NPM, ComparedJob, Comparison, Scene, Score
from relrir_torch.report.headline import headline


@dataclass(frozen=True)
class Job:
    """What is to be compared. `settings` are the words that a sweep gave it. A job with a `failure` is only listed."""

    name: str
    folder: Path
    settings: Mapping[str, str]
    failure: str | None = None


@dataclass
class _RowSet:
    """Finished jobs of one scene, by name, and the rows that all of them tested."""

    runs: dict[str, FinishedRun]
    rows: np.ndarray


def compare_jobs(jobs: Sequence[Job]) -> Comparison:
    """Score the jobs of each room, signal and target on the rows that they share, and test each against the best."""
    progress = ProgressBar(jobs, "comparing", unit="job", delay=2, leave=False)
    runs = {job.name: FinishedRun.read(job.folder) for job in progress if not job.failure}
    try:
        lines = {
            job.name: ComparedJob(job.name, settings, failure=job.failure)
            for job, settings in zip(jobs, _varied_settings(jobs, runs), strict=True)
        }
        _score_and_test(lines, runs)
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(f"the files of one of these jobs are damaged or incomplete ({error!r})") from error
    models = list(dict.fromkeys(name for run in runs.values() for name in run.results["models"]))
    methods = dict.fromkeys(name for run in runs.values() for name in headline(run.results))
    benchmark = merged({name: run.results["benchmark"] for name, run in runs.items() if "benchmark" in run.results})
    return Comparison(list(lines.values()), models, [name for name in methods if name not in models], benchmark)


def _varied_settings(jobs: Sequence[Job], runs: Mapping[str, FinishedRun]) -> list[dict[str, str]]:
    """What a sweep varied, and whatever else differs. A swept group, such as `room`, stands for its own keys."""
    typed = dict.fromkeys(key for job in jobs for key in job.settings)
    swept = [key for key in typed if len({job.settings.get(key) for job in jobs}) > 1]
    covered = tuple(f"{key.lstrip('+~')}." for key in swept)
    found = dict(zip(runs, differing_settings(list(runs.values())), strict=True))
    others = [key for key in next(iter(found.values()), {}) if not f"{key}.".startswith(covered)]
    return [
        {key: job.settings.get(key, "") for key in swept}
        | {key: found.get(job.name, {}).get(key, "") for key in others}
        for job in jobs
    ]


def _row_sets(runs: Mapping[str, FinishedRun]) -> dict[Scene, list[_RowSet]]:
    """By scene. Each job joins the first set with which it shares a row."""
    scenes: dict[Scene, list[_RowSet]] = defaultdict(list)
    for name, run in runs.items():
        sets = scenes[run.scene]
        for each in sets:
            if len(rows := run.rows_shared_with(next(iter(each.runs.values())), each.rows)):
                each.runs[name], each.rows = run, rows
                break
        else:
            sets.append(_RowSet({name: run}, run.predictions["row"]))
    return scenes


def _score_and_test(lines: dict[str, ComparedJob], runs: Mapping[str, FinishedRun]) -> None:
    """Fill in the lines of the finished jobs.

    Each figure of each scene is one family of tests. Bonferroni's correction for the number of families keeps the
    chance of any false claim in the whole comparison under the significance level.
    """
    first_models = {name: next(iter(run.results["models"])) for name, run in runs.items()}
    families: dict[tuple[Scene, str], dict[str, Sample]] = defaultdict(dict)
    for scene, sets in _row_sets(runs).items():
        for number, shared in enumerate(sets):
            for name, run in shared.runs.items():
                scores, samples = _scores(run, shared)
                first = first_models[name]
                if len(set(first_models.values())) > 1:
                    scores[FIRST_MODEL], samples[FIRST_MODEL] = scores[first], samples[first]
                sizes = len(shared.rows), len(run.predictions["row"]), len(np.unique(samples[first].fold))
                lines[name] = ComparedJob(
                    name, lines[name].settings, scene, scores, number, *sizes, caveats(run.results)
                )
                for figure in (FIRST_MODEL, *run.results["models"], NPM):
                    if figure in samples and len(samples[figure].row) > 1:
                        # Other sets have other rows under the same numbers.
                        own_rows = samples[figure].row * len(sets) + number
                        families[scene, figure][name] = replace(samples[figure], row=own_rows)
    families = {key: members for key, members in families.items() if len(members) > 1}
    for (scene, figure), members in families.items():
        if figure != NPM and not scene.is_distance:
            # The tests allow for rounding and luck in percentage points. In a percentage of the constant's error,
            # any target's figures are about as large as those of distance.
            constant = np.mean([lines[name].scores["constant"].mean for name in members]) or 1.0
            members = {name: replace(each, values=100 * each.values / constant) for name, each in members.items()}
        best = min(members, key=lambda name: members[name].mean)
        for name, p_value in zip(members, p_values_against_best(list(members.values())), strict=True):
            scores = lines[name].scores
            scores[figure] = replace(scores[figure], p_value=min(len(families) * p_value, 1.0), is_best=name == best)


def _scores(run: FinishedRun, shared: _RowSet) -> tuple[dict[str, Score], dict[str, Sample]]:
    """By method and under `NPM`. NPM needs no training, so jobs with just the same rows use untested ones too."""
    stated = {method: error["mean"] for method, error in headline(run.results).items()}
    samples = {method: sample for method in stated if len((sample := run.errors(method, shared.rows)).row)}
    sizes = {(each.results["n_positions"], len(each.predictions["row"])) for each in shared.runs.values()}
    is_whole = sizes == {(run.results["n_positions"], len(shared.rows))}
    stated[NPM], scores = run.results["mean_npm_db"], {}
    if npm := run.npm_db(None if is_whole else shared.rows):
        samples[NPM] = npm
    elif stated[NPM] is not None:
        scores[NPM] = Score(stated[NPM])
    for name, sample in samples.items():
        # The tables round each row, so the job's own figure is the more exact one.
        mean = stated[name] if math.isclose(stated[name], sample.mean, rel_tol=1e-5) else sample.mean
        ends = confidence_interval(sample)
        told = run.results.get("told", {}).get(name)
        scores[name] = Score(mean, ends and (ends[0] if name == NPM else max(ends[0], 0), ends[1]), told)
    return scores, samples
