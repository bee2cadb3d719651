"""The other jobs of a sweep whose rows a job makes along with its own."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from relrir_torch.cli.command_line import override_key
from relrir_torch.cli.composing import compose
from relrir_torch.cli.experiment import build_experiment
from relrir_torch.data.dataset import Dataset

# More jobs at once would hold too many lock files open, and let the first result wait too long.
MAX_JOBS_TOGETHER = 8


def _scene(overrides: Sequence[str]) -> list[str]:
    return [word for word in overrides if override_key(word).partition(".")[0] not in ("estimator", "model")]


def same_scene(overrides: list[str], planned: Sequence[list[str]]) -> list[list[str]]:
    """The planned jobs that differ from this one only in the estimator or the model, and are dealt to its group."""
    alike = [words for words in planned if _scene(words) == _scene(overrides)]
    groups = (alike[start : start + MAX_JOBS_TOGETHER] for start in range(0, len(alike), MAX_JOBS_TOGETHER))
    return [words for group in groups if overrides in group for words in group if words != overrides]


def companion_datasets(overrides: list[str], planned: Sequence[list[str]], out_dir: Path) -> Iterator[Dataset]:
    """The data sets of the jobs of the `same_scene`. Each job gives its own notes and errors when it runs."""
    for words in same_scene(overrides, planned):
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                dataset = build_experiment(compose("train", words), out_dir, words).dataset
        except Exception:  # Users' code may raise anything, which must not stop this job.
            continue
        yield dataset
