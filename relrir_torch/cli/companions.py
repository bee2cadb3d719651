"""The later jobs of a sweep whose rows a job makes along with its own."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from hydra.core.hydra_config import HydraConfig

from relrir_torch.cli.command_line import override_key
from relrir_torch.cli.composing import compose
from relrir_torch.cli.experiment import build_experiment
from relrir_torch.data.dataset import Dataset

MAX_COMPANIONS = 7  # More would let the first job's result wait too long.


def _scene(overrides: Sequence[str]) -> list[str]:
    return [word for word in overrides if override_key(word).partition(".")[0] not in ("estimator", "model")]


def same_scene(overrides: Sequence[str], later: Sequence[list[str]]) -> list[list[str]]:
    """The first few of the `later` jobs that differ from this one only in the estimator or the model."""
    return [words for words in later if _scene(words) == _scene(overrides)][:MAX_COMPANIONS]


def companion_datasets(overrides: list[str], later: Sequence[list[str]], out_dir: Path) -> Iterator[Dataset]:
    """The data sets of the jobs of the `same_scene`. Each job gives its own notes and errors when it runs."""
    for words in same_scene(overrides, later):
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                dataset = build_experiment(
                    compose(str(HydraConfig.get().job.config_name), words), out_dir, words
                ).dataset
        except Exception:  # Users' code may raise anything, which must not stop this job.
            continue
        yield dataset
