"""The benchmark's parts. Each imports what it needs only when it runs, so a missing package stops no other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from benchmarks.speech import available_speech
from relrir_torch.audio.clips import VoicedClips
from relrir_torch.errors import require

Results = Iterator[tuple[str, Any]]


@dataclass(frozen=True)
class Setting:
    """What the suites are run with.

    Attributes:
        scratch: A folder for the prepared corpus.
        speech: A folder of speech, instead of the built-in sample.
        baseline: Another checkout, for the suites `against` and `whole_jobs`.
    """

    device: torch.device
    scratch: Path
    speech: Path | None = None
    baseline: Path | None = None

    def corpus(self) -> VoicedClips:
        """The speech that is timed."""
        return available_speech(self.speech, self.scratch)


def _kernel(setting: Setting) -> Results:
    if setting.device.type == "cuda":
        from benchmarks import gpu

        return gpu.measure(setting.device)
    from benchmarks import cpu

    return cpu.measure()


def _compiled(setting: Setting) -> Results:
    from benchmarks import gpu

    require(setting.device.type == "cuda", "the suite 'compiled' needs a GPU")
    yield "ipnlms", gpu.compiled_speeds(setting.device)


def _gradients(setting: Setting) -> Results:
    from benchmarks import gradients

    return gradients.measure(setting.device)


def _paper(setting: Setting) -> Results:
    from benchmarks import rows

    return rows.main_data_sets(setting.device, setting.corpus())


def _job(setting: Setting) -> Results:
    from benchmarks import job

    yield "large_room_speech", job.main_job(setting.device, setting.corpus())


def _rows(setting: Setting) -> Results:
    from benchmarks import rows

    return rows.every_recipe(setting.device, setting.corpus())


def _loader(setting: Setting) -> Results:
    from benchmarks import loader

    return loader.measure(setting.device)


def _models(setting: Setting) -> Results:
    from benchmarks import models

    return models.measure(setting.device)


def _commands(setting: Setting) -> Results:
    from benchmarks import commands

    return commands.measure()


def _interfaces(setting: Setting) -> Results:
    from benchmarks import interfaces

    return interfaces.measure()


def _against(setting: Setting) -> Results:
    from benchmarks import against

    require(setting.baseline, "the suite 'against' needs --baseline FOLDER")
    return against.measure(Path(str(setting.baseline)))


def _whole_jobs(setting: Setting) -> Results:
    from benchmarks import whole_jobs

    require(setting.baseline, "the suite 'whole_jobs' needs --baseline FOLDER")
    return whole_jobs.measure(Path(str(setting.baseline)))


SUITES: dict[str, Callable[[Setting], Results]] = {
    "kernel": _kernel,
    "paper": _paper,
    "job": _job,
    "rows": _rows,
    "loader": _loader,
    "models": _models,
    "gradients": _gradients,
    "compiled": _compiled,
    "commands": _commands,
    "interfaces": _interfaces,
    "against": _against,
    "whole_jobs": _whole_jobs,
}
# The headline comes first. The paper's 30,000 positions take too long on a CPU, and the commands use no GPU.
DEFAULT_SUITES = {
    "cpu": ("kernel", "rows", "loader", "models", "gradients", "commands", "job"),
    "cuda": ("kernel", "paper", "job", "rows", "loader", "models", "gradients", "compiled"),
}
