"""How often a comparison claims a difference between jobs that are alike, and how small a true one it finds."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from relrir_torch.pipeline.comparison.statistics import Sample, confidence_interval, p_values_against_best
from relrir_torch.pipeline.evaluate import Evaluation, evaluate
from relrir_torch.progress import ProgressBar
from relrir_torch.report.comparison import SIGNIFICANCE
from studies.context import BySize, Context, Figures
from studies.null_jobs import MEAN_ERROR_PCT, NOISES, Noise

SCENE = "room=small estimator=wiener signal.duration_s=2 model=[xgboost,dnn]"
N_POSITIONS = BySize(published="n_positions=2000", tiny="n_positions=30 model.dnn.max_epochs=1")
N_SEEDS = BySize(published=8, tiny=2)
N_RUNS = BySize(published={"1_runs": 1, "3_runs": 3, "10_runs": 10}, tiny={"1_runs": 1, "3_runs": 2, "10_runs": 2})
N_SWEEPS_BY_JOBS = BySize(published={2: 3000, 3: 2000, 20: 500}, tiny={2: 2, 3: 2, 20: 1})
N_SWEEPS_FOR_POWER = BySize(published=300, tiny=1)
_SEED = 2028  # The method was chosen on others.
_SEED_STEP = 100  # Run k of a job trains with its seed plus k, so neighbouring seeds would share some.
_N_FAMILIES = 3  # A default sweep tests two models and NPM, and corrects for that.
_POWER = 0.8
_GAP_RANGE_PCT = (0.01, 1000.0)
_N_HALVINGS = 11  # They narrow that range to under 1%.


def null_sweeps(context: Context) -> Figures:
    """Made-up errors, whose truth is known, and real trainings that differ only in their seed."""
    n_sweeps, n_for_power = context.sized(N_SWEEPS_BY_JOBS), context.sized(N_SWEEPS_FOR_POWER)

    def sweeps(noise: Noise, n_jobs: int, n_runs: int, count: int) -> list[list[Sample]]:
        generator = np.random.default_rng([_SEED, n_jobs, n_runs])
        return [noise.jobs(generator, n_jobs, n_runs) for _ in range(count)]

    made_up = {
        name: {
            f"{n_jobs}_jobs_{n_runs}_runs": level(sweeps(noise, n_jobs, n_runs, count))
            for n_jobs, count in n_sweeps.items()
            for n_runs in (1, 2, 3, 10)
        }
        for name, noise in ProgressBar(NOISES.items(), "kinds of noise", leave=False)
    }
    smallest_pct = {
        name: {
            f"{n_jobs}_jobs_{n_runs}_runs": smallest_gap_pct(sweeps(NOISES[name], n_jobs, n_runs, n_for_power))
            for n_jobs in n_sweeps
            for n_runs in (1, 3, 10)
        }
        for name in ProgressBar(("no luck", "luck of 1 point"), "power", leave=False)
    }
    return {
        "n_sweeps_by_jobs": {str(n_jobs): count for n_jobs, count in n_sweeps.items()},
        "n_sweeps_for_power": n_for_power,
        "made_up": made_up,
        "smallest_difference_pct": smallest_pct,
        "trained": _trained_jobs(context),
    }


def false_claims_pct(sweeps: Sequence[Sequence[Sample]]) -> float:
    """How many of these sweeps of alike jobs claim any difference, before the correction for several figures."""
    return float(100 * np.mean([min(p_values_against_best(jobs)) < SIGNIFICANCE for jobs in sweeps]))


def level(sweeps: Sequence[Sequence[Sample]]) -> dict[str, float]:
    """The false claims, and how often the interval of the first job, which is the noisiest, holds the truth."""
    figures = {"false_claims_pct": false_claims_pct(sweeps)}
    if intervals := [ends for jobs in sweeps if (ends := confidence_interval(jobs[0]))]:  # One run has none.
        figures["coverage_pct"] = float(100 * np.mean([low < MEAN_ERROR_PCT < high for low, high in intervals]))
    return figures


def smallest_gap_pct(sweeps: Sequence[Sequence[Sample]]) -> float:
    """What must be added to the first job's errors for a default sweep to call it worse four times in five."""

    def is_found(gap_pct: float) -> bool:
        shifted = ([replace(first, values=first.values + gap_pct), *others] for first, *others in sweeps)
        p_values = _N_FAMILIES * np.array([p_values_against_best(jobs)[0] for jobs in shifted])
        return bool(np.mean(p_values < SIGNIFICANCE) >= _POWER)

    return _least(is_found, *_GAP_RANGE_PCT)


def _least(holds: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(_N_HALVINGS):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _trained_jobs(context: Context) -> Figures:
    """Every ordered pair of jobs that differ only in `training_seed`, on each set of runs that shares none."""
    experiment, n_runs = context.experiment(f"{SCENE} {context.sized(N_POSITIONS)}"), context.sized(N_RUNS)
    rows, most_runs = experiment.dataset.load(), max(n_runs.values())
    seeds = ProgressBar(range(0, _SEED_STEP * context.sized(N_SEEDS), _SEED_STEP), "training seeds", leave=False)
    jobs = [evaluate(rows, experiment.models, most_runs, seed=seed) for seed in seeds]

    def figures(name: str, n_runs: int) -> Figures:
        pairs = [
            [_sample(job, name, range(first, first + n_runs)) for job in pair]
            for pair in itertools.permutations(jobs, 2)
            for first in range(0, most_runs - n_runs + 1, n_runs)
        ]
        return {"false_claims_pct": false_claims_pct(pairs), "smallest_difference_pct": smallest_gap_pct(pairs)}

    return {"scene": SCENE, "n_seeds": len(jobs)} | {
        name: {key: figures(name, count) for key, count in n_runs.items()} for name in experiment.models
    }


def _sample(job: Evaluation, name: str, runs: range) -> Sample:
    is_used = np.isin(job.run, runs)
    return Sample(job.metric(name)[is_used], job.tested[is_used], job.run[is_used], job.run[is_used])
