"""A comparison of jobs, as the figure and the tables show it. `pipeline.comparison` computes it."""

from dataclasses import dataclass, field

SIGNIFICANCE = 0.05
NPM = "npm_db"


@dataclass(frozen=True)
class Score:
    """A job's mean relative error in percent, or its NPM in dB.

    Attributes:
        interval: Its 95% confidence interval, if the data give one.
        p_value: Of the test against the best job of the same room and signal, corrected for all the tests.
        is_best: Whether it is that best job, and has another to be compared with.
    """

    mean: float
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    is_best: bool = False

    @property
    def is_worse(self) -> bool:
        """Whether the data support that the best job is better."""
        return self.p_value is not None and self.p_value < SIGNIFICANCE


@dataclass(frozen=True)
class ComparedJob:
    """One line of the comparison.

    Attributes:
        settings: Its value of each setting that varies.
        scene: The names of its room and its signal. It is compared with the other jobs that have them.
        scores: By model, by baseline and under `NPM`. A job that did not finish has none.
        first_model: The score of its first model, tested against the other jobs' first models.
    """

    name: str
    settings: dict[str, str]
    scene: tuple[str, str] = ("", "")
    scores: dict[str, Score] = field(default_factory=dict)
    first_model: Score | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Comparison:
    """The jobs, the settings that vary between them, and the names of their models and baselines."""

    jobs: list[ComparedJob]
    varied: list[str]
    models: list[str]
    baselines: list[str]

    @property
    def scenes(self) -> dict[tuple[str, str], list[ComparedJob]]:
        """The finished jobs of each room and signal."""
        scenes: dict[tuple[str, str], list[ComparedJob]] = {}
        for job in self.jobs:
            if job.scores:
                scenes.setdefault(job.scene, []).append(job)
        return scenes

    @property
    def varied_within_scenes(self) -> list[str]:
        """The settings that tell the jobs of one room and signal apart."""
        groups = self.scenes.values()
        return [key for key in self.varied if any(len({job.settings[key] for job in jobs}) > 1 for jobs in groups)]

    @property
    def has_npm(self) -> bool:
        """Recorded pairs have none."""
        return any(NPM in job.scores for job in self.jobs)

    @property
    def has_one_first_model(self) -> bool:
        """Whether the test of the first models is simply that of the first of `models`."""
        return all(job.first_model is job.scores.get(self.models[0]) for job in self.jobs if job.scores)
