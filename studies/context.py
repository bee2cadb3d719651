"""What every study is given: its inputs and size, training runs that resume, and the result files."""

import enum
import functools
import json
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from relrir_torch.audio.corpus import Corpus, load_corpus
from relrir_torch.cli.composing import cache_dir, compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.cli.experiment import build_experiment
from relrir_torch.data.dataset import Dataset
from relrir_torch.device import environment, resolve_device
from relrir_torch.errors import require
from relrir_torch.generate.rooms.measured import MeasuredRooms
from relrir_torch.models import Model
from relrir_torch.models.saved import ANY_SOUND_MODEL_DIR, GENERAL_MODEL_DIR
from relrir_torch.pipeline.benchmark import Recordings
from relrir_torch.pipeline.experiment import Experiment
from relrir_torch.pipeline.reuse import model_inputs, result_key, source_fingerprint
from relrir_torch.pipeline.train import run_experiment
from relrir_torch.rows import Rows
from relrir_torch.storage import RESULTS_VERSION, cache_folder, read_json, read_or_make, write_json

Figures = dict[str, Any]

PUBLISHED_RESULTS_DIR = Path(__file__).resolve().parents[1] / "docs" / "results"
# The two sounds that the studies play, each with the overrides that select it.
SIGNALS = {"white": "signal=white", "speech": "signal=speech signal.corpus=CORPUS"}

_SIGNIFICANT_DIGITS = 4  # more than any page shows, and few enough that rounding noise seldom changes a file
_DEVELOPMENT_ROOMS = slice(1, None, 3)  # of a manifest's rooms, in alphabetical order
_TRAINING_FIGURES = ("n_positions", "n_tested", "corpus", "mean_npm_db", "interval")
_SOURCE = source_fingerprint(Path(__file__).parent)


class Size(enum.StrEnum):
    """How much a study computes. A tiny study takes every step of the published one, on a handful of cases."""

    PUBLISHED = "published"
    TINY = "tiny"


@dataclass(frozen=True, kw_only=True)
class BySize[Value]:
    """A setting that has one value for each `Size`. `Context.sized` picks the one in use."""

    published: Value
    tiny: Value


@dataclass(frozen=True, kw_only=True)
class Context:
    """The inputs of a study, and the folders that it may write to.

    Several methods take `overrides`, which are the words of a command line such as "room=small seed=1". They may
    say CORPUS for the user's speech and NOISE for their noise, and are published that way.

    Attributes:
        corpus_source: A folder of speech, or "ljspeech".
        results_dir: Receives the figures.
        work_dir: Keeps finished training runs, so that studies share them and a stopped study resumes.
        model_dir: Receives the general model's second network, which is for any sound.
        noise_dir: A folder of recorded noise.
        manifest: A table of measured room responses, in place of the public rooms.
        development_only: The studies that use the benchmark's recordings leave out the test rooms.
        trained_dir: Holds the finished jobs of the study `real_rooms`, which then trains nothing.
        recordings_dir: Holds the files of the study `real_recordings`, in place of the work folder's `recordings`.
    """

    corpus_source: str
    results_dir: Path
    work_dir: Path
    model_dir: Path
    noise_dir: Path | None = None
    manifest: Path | None = None
    development_only: bool = False
    trained_dir: Path | None = None
    recordings_dir: Path | None = None
    size: Size = Size.PUBLISHED

    def __post_init__(self) -> None:
        if self.size is Size.PUBLISHED:
            return
        for folder in (self.results_dir, self.work_dir, self.model_dir):
            for published in (PUBLISHED_RESULTS_DIR, GENERAL_MODEL_DIR, ANY_SOUND_MODEL_DIR):
                require(
                    not folder.resolve().is_relative_to(published.resolve()),
                    f"--size {self.size} gives nothing fit to publish, so it does not write into {published}",
                )

    def sized[Value](self, setting: BySize[Value]) -> Value:
        """The setting's value at this run's size."""
        return setting.published if self.size is Size.PUBLISHED else setting.tiny

    @functools.cached_property
    def corpus(self) -> Corpus:
        """The speech."""
        return load_corpus(self.corpus_source, cache_folder())

    @functools.cached_property
    def recordings(self) -> Recordings:
        """The benchmark's, which are aligned once for all the studies of a command."""
        recordings = Recordings.open(self.manifest)
        if self.manifest:  # The general model needs development rooms, so they are picked as the public ones were.
            recordings = replace(recordings, development_rooms=tuple(recordings.rooms.room_names[_DEVELOPMENT_ROOMS]))
        return recordings.development() if self.development_only else recordings

    @property
    def measured(self) -> MeasuredRooms:
        """The rooms of the manifest, or else the public ones."""
        return self.recordings.rooms

    def dataset(self, overrides: str) -> Dataset:
        """The data set for a command line, not yet generated."""
        config = self._config("generate", overrides)
        return Dataset(build_recipe(config), config["n_positions"], cache_dir(config))

    def rows(self, overrides: str, columns: Sequence[str]) -> Rows:
        """Generate the data set for a command line, and load those columns of it."""
        dataset = self.dataset(overrides)
        dataset.generate("auto")
        return dataset.load(columns)

    def experiment(self, overrides: str) -> Experiment:
        """The job that `scripts/train.py` would run for a command line."""
        return build_experiment(self._config("train", overrides), self.work_dir)

    def training_dir(self, inputs: Any, models: Iterable[Model]) -> Path:
        """Where to keep these models, trained on these inputs. The folder changes with the code; see `result_key`."""
        return self.work_dir / (result_key(inputs, _SOURCE, list(map(model_inputs, models))).digest or uuid.uuid4().hex)

    def train(self, overrides: str) -> tuple[Figures, Path]:
        """Run `scripts/train.py`, unless the same code has already run it. Returns its main figures and its folder."""
        experiment = self.experiment(overrides)
        settings = [experiment.n_positions, experiment.n_runs, experiment.split, list(experiment.models), overrides]
        folder = self.training_dir([experiment.dataset.key, settings], experiment.models.values())
        results = read_or_make(
            folder,
            lambda path: read_json(path / "results.json", RESULTS_VERSION),
            lambda path: run_experiment(replace(experiment, out_dir=path)),
        )
        figures = {"command": train_command(overrides), **{k: results[k] for k in _TRAINING_FIGURES if k in results}}
        if "relative_error_pct" not in results:
            errors = {name: {key: each[key] for key in ("mean", "median")} for name, each in results["error"].items()}
            return figures | {"unit": results["unit"], "error": errors}, folder
        errors_pct = {name: error["mean"] for name, error in results["relative_error_pct"].items()}
        del errors_pct["constant"]  # The study `constants` publishes it.
        return figures | {"relative_error_pct": errors_pct}, folder

    def publish(self, file: str, study: str, figures: Figures) -> None:
        """Replace one study's section of a result file, and print it."""
        command = f"python -m studies {study} --corpus CORPUS"
        if self.noise_dir:
            command += " --noise NOISE"
        if self.manifest:
            command += " --measured MANIFEST"
        if self.development_only:
            command += " --development"
        if self.size is not Size.PUBLISHED:
            command += f" --size {self.size}"
        section = _rounded({"command": command, "hardware": environment.hardware(resolve_device("auto")), **figures})
        path = self.results_dir / file
        with FileLock(self.work_dir / "results.lock"):
            sections = read_json(path, RESULTS_VERSION) if path.exists() else {}
            write_json(path, sections | {study: section}, RESULTS_VERSION)
        print(study, json.dumps(section))

    def _config(self, name: str, overrides: str) -> dict[str, Any]:
        require(self.noise_dir or "=NOISE" not in overrides, "this study needs a folder of noise: give --noise")
        paths = {"CORPUS": self.corpus_source, "NOISE": str(self.noise_dir)}
        pairs = (word.split("=") for word in overrides.split())
        return compose(name, [f"{key}={json.dumps(paths[value]) if value in paths else value}" for key, value in pairs])


def train_command(overrides: str) -> str:
    """The command that a reader can type to repeat a training run."""
    return f"python scripts/train.py {overrides}"


def _rounded(figures: Figures) -> Figures:
    return json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.{_SIGNIFICANT_DIGITS}g}"))
