import numpy as np
import pytest
from scipy import stats

from relrir_torch.pipeline.comparison.statistics import Sample, confidence_interval, p_values_against_best


def sample(values, cluster=None, block=None, is_trained=False):
    row = np.arange(len(values))
    return Sample(values, row, row if cluster is None else cluster, 0 * row if block is None else block, is_trained)


def test_two_jobs_get_students_interval_and_paired_test():
    generator = np.random.default_rng(0)
    shared = 5 * generator.normal(size=40)
    first, second = shared + generator.normal(size=(2, 40)) + [[0], [0.5]]
    assert confidence_interval(sample(first)) == pytest.approx(stats.ttest_1samp(first, 0).confidence_interval())
    p_values = p_values_against_best([sample(second), sample(first)])
    assert p_values == pytest.approx([stats.ttest_rel(first, second).pvalue, 1], rel=1e-4)


def test_repeating_rows_within_their_clusters_adds_no_evidence():
    values, cluster = np.random.default_rng(1).normal(size=(2, 12)), np.arange(12).repeat(30)
    once, repeated = [sample(each) for each in values], [sample(each[cluster], cluster) for each in values]
    assert p_values_against_best(repeated) == pytest.approx(p_values_against_best(once))
    assert confidence_interval(repeated[0]) == pytest.approx(confidence_interval(once[0]))
    assert confidence_interval(sample(values[0], np.zeros(12))) is None


def test_equal_jobs_and_a_steady_gap():
    values = np.random.default_rng(2).normal(size=30)
    assert p_values_against_best([sample(values), sample(values), sample(values + 1)]) == pytest.approx(
        [1, 1, 0], abs=1e-6
    )


@pytest.mark.parametrize(
    ("n_jobs", "n_runs", "luck", "room_effect"),
    [(2, 3, 0, 0), (3, 3, 1, 0), (6, 10, 1, 0), (2, 1, 0.2, 0), (3, 1, 0, 2)],
)
def test_alike_jobs_are_told_apart_one_time_in_twenty_at_most(n_jobs, n_runs, luck, room_effect):
    """Each training has its luck, and each job suits some rooms better than others."""
    generator, block, room = np.random.default_rng(n_jobs), np.arange(600) * n_runs // 600, np.arange(600) // 20

    def claims(gap):
        shared, samples = 5 * generator.exponential(size=600), []
        for job in range(n_jobs):
            own = luck * generator.normal(size=n_runs)[block] + room_effect * generator.normal(size=30)[room]
            values = shared + own + generator.normal(size=600) + gap * (job == 0)
            samples.append(sample(values, room if room_effect else None, block, is_trained=True))
        return min(p_values_against_best(samples)) < 0.05

    n_trials = 300 // n_jobs
    assert sum(claims(0) for _ in range(n_trials)) <= stats.binom.ppf(0.95, n_trials, 0.05)
    assert claims(8)
