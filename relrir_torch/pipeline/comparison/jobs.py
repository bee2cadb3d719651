"""From the jobs' folders to their scores and tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from relrir_torch.errors import InputError
from relrir_torch.pipeline.comparison.finished_run import FinishedRun
from relrir_torch.pipeline.comparison.statistics import Sample, confidence_interval, p_values_against_best
from relrir_torch.report.comparison import NPM, ComparedJob, Comparison, Score

_FIRST_MODEL = "first model"  # No method's name has a space.


@dataclass(frozen=True)
class Job:
    """What is to be compared. A job with a `failure` is only listed."""

    name: str
    folder: Path
    settings: Mapping[str, str]
    failure: str | None = None


@dataclass
class _Finished:
    """A finished job's scene, models and scores, and the samples of those scores that are to be tested."""

    scene: tuple[str, str]
    models: list[str]
    scores: dict[str, Score]
    samples: dict[str, Sample]

    @classmethod
    def read(cls, folder: Path) -> "_Finished":
        run = FinishedRun(folder)
        try:
            results, scores = run.results, {}
            samples = {method: run.errors(method) for method in results["relative_error_pct"]}
            for method, sample in samples.items():
                ends = confidence_interval(sample)
                scores[method] = Score(
                    results["relative_error_pct"][method]["mean"], ends and (max(ends[0], 0), ends[1])
                )
            models = list(results["models"])
            tested = {name: samples[name] for name in models}
            if npm := run.npm_db():
                tested[NPM] = npm
            if results["mean_npm_db"] is not None:
                scores[NPM] = Score(results["mean_npm_db"], confidence_interval(npm) if npm else None)
            return cls((results["room"], results["signal"]), models, scores, tested)
        except (KeyError, TypeError, IndexError) as error:
            raise InputError(f"{folder} does not hold the results of a training job ({error!r})") from error


def compare_jobs(jobs: Sequence[Job]) -> Comparison:
    """Score the jobs, and test each against the best one of the same room and signal."""
    keys = dict.fromkeys(key for job in jobs for key in job.settings)
    varied = [key for key in keys if len({job.settings.get(key) for job in jobs}) > 1]
    progress = tqdm(jobs, "comparing", unit="job", delay=2, leave=False)
    finished = {job.name: _Finished.read(job.folder) for job in progress if not job.failure}
    models = list(dict.fromkeys(name for each in finished.values() for name in each.models))
    if len({each.models[0] for each in finished.values()}) > 1:
        for each in finished.values():
            each.scores[_FIRST_MODEL], each.samples[_FIRST_MODEL] = (
                each.scores[each.models[0]],
                each.samples[each.models[0]],
            )
    _test(list(finished.values()))

    def compared(job: Job) -> ComparedJob:
        settings = {key: job.settings.get(key, "") for key in varied}
        if job.failure:
            return ComparedJob(job.name, settings, failure=job.failure)
        own = finished[job.name]
        first_model = own.scores.pop(_FIRST_MODEL, own.scores[own.models[0]])
        return ComparedJob(job.name, settings, own.scene, own.scores, first_model)

    lines = list(map(compared, jobs))
    methods = dict.fromkeys(name for line in lines for name in line.scores)
    return Comparison(lines, varied, models, [name for name in methods if name not in (*models, NPM)])


def _test(jobs: list[_Finished]) -> None:
    """Put the p-values into the scores.

    Each figure of each scene is one family of tests. Bonferroni's correction for the number of families keeps the
    chance of any false claim in the whole comparison under the significance level.
    """
    families: dict[tuple[tuple[str, str], str], list[_Finished]] = {}
    for job in jobs:
        for name in job.samples:
            families.setdefault((job.scene, name), []).append(job)
    families = {key: members for key, members in families.items() if len(members) > 1}
    for (_, name), members in families.items():
        samples = [job.samples[name] for job in members]
        best = min(range(len(members)), key=lambda place: samples[place].mean)
        for place, (job, p_value) in enumerate(zip(members, p_values_against_best(samples), strict=True)):
            corrected = min(len(families) * p_value, 1.0)
            job.scores[name] = replace(job.scores[name], p_value=corrected, is_best=place == best)
