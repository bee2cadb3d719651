"""Following a multirun, whose jobs may run in other processes or on other machines."""

import functools
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from relrir_torch.cli.command_line import override_key
from relrir_torch.cli.config import checked
from relrir_torch.cli.failure import one_line_errors
from relrir_torch.cli.launch import job_dir
from relrir_torch.cli.printing import print_text
from relrir_torch.errors import InputError, Terminated
from relrir_torch.pipeline.comparison.outputs import clear_comparison, compare_sweep
from relrir_torch.pipeline.experiment import Experiment
from relrir_torch.pipeline.run_files import run_folder
from relrir_torch.pipeline.sweep import check_job_files, fetch_finished, finished_results, record_job, remember_folder
from relrir_torch.pipeline.training_runs import job_key
from relrir_torch.report.comparison_tables import terminal_text

# Hydra builds the callback itself, from the configuration, so this is the only way to hand it anything.
_at_sweep_end: ContextVar[ExitStack] = ContextVar("at_sweep_end")


@contextmanager
def summarising_sweeps() -> Iterator[None]:
    """When the block ends, even by an error, compare the jobs of any sweep that it started."""
    with ExitStack() as at_end:
        at_end.callback(_at_sweep_end.reset, _at_sweep_end.set(at_end))
        yield


class SweepWatcher(Callback):
    """Prepares a sweep's folder, and has `summarising_sweeps` compare its jobs.

    Hydra's own `on_multirun_end` would not do, because it is skipped when a launcher fails.
    """

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        with one_line_errors():  # Hydra would only warn of an ordinary exception here, and go on
            force = checked("force", config.force, bool)
            if not force:
                check_job_files(folder)
            clear_comparison(folder, force)
        _at_sweep_end.get().enter_context(_summary_at_end(folder, config.sweep_id, _planned_jobs(config)))


@contextmanager
def _summary_at_end(folder: Path, sweep_id: str, planned: list[list[str]]) -> Iterator[None]:
    try:
        yield
    finally:
        comparison = compare_sweep(folder, sweep_id, planned)
        if comparison:
            print_text(f"\n{terminal_text(comparison)}\n\nWritten to {folder}")
    if comparison and (n_unfinished := sum(bool(job.failure) for job in comparison.jobs)):
        sys.exit(f"error: {n_unfinished} job(s) of the sweep failed")


def _planned_jobs(config: DictConfig) -> list[list[str]]:
    """Each job's overrides, if the sweep is a plain grid. Other sweepers decide as they go."""
    sweeper = config.hydra.sweeper
    if sweeper._target_ != f"{BasicSweeper.__module__}.{BasicSweeper.__name__}":
        return []
    words = [*(f"{key}={values}" for key, values in (sweeper.params or {}).items()), *config.hydra.overrides.task]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    return BasicSweeper.split_arguments(parser.parse_overrides(words), None)[0]


class SweepJob:
    """One job of a sweep. As a context, it records how the block ends, and keeps a failure from the other jobs."""

    def __init__(self, sweep_id: str) -> None:
        self.folder, overrides = job_dir(), list(HydraConfig.get().overrides.task)
        self._record = functools.partial(record_job, self.folder, sweep_id, overrides)
        # The default out_dir is new each time, so the same command must look for its finished jobs elsewhere.
        self._has_new_folder = "out_dir" not in map(override_key, overrides)
        self._key: str | None = None
        self._cache_dir: Path | None = None
        self._is_started = False

    def skip_or_start(self, build: Callable[[], Experiment]) -> dict[str, Any] | None:
        """The job's results if the same job has already finished. Otherwise its folder is cleared for it."""
        results = None
        with suppress(Exception):  # The job itself will meet that error, and log it.
            experiment = build()
            self._key, self._cache_dir = job_key(experiment), experiment.cache_dir
            results = finished_results(self.folder, self._key)
            if not results and self._has_new_folder:
                results = fetch_finished(self.folder, self._key, experiment.cache_dir)
        if not results:
            self._start()
        return results

    def _start(self) -> None:
        if not self._is_started:
            self._is_started = True
            run_folder(self.folder).start()  # Whatever an earlier sweep left here was another job's.
            self._record("the job was killed or is still running")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if error is None:
            self._record(None, self._key)
            if self._cache_dir:
                remember_folder(self.folder, self._key, self._cache_dir)
        elif isinstance(error, Terminated | KeyboardInterrupt):
            if self._is_started:
                self._record("the job was stopped")
        elif isinstance(error, Exception):
            expected = isinstance(error, InputError)
            print(f"error: {error}" if expected else "".join(traceback.format_exception(error)), file=sys.stderr)
            self._start()
            self._record(str(error) if expected else repr(error))
            return True
        return False
