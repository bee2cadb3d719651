"""Following a multirun, whose jobs may run in other processes or on other machines."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from relrir_torch.cli.command_line import override_key
from relrir_torch.cli.composing import checked
from relrir_torch.cli.failure import one_line_errors
from relrir_torch.cli.launch import SweepHolder, at_end, is_from_slurm, is_search, job_dir, runs_in_turn
from relrir_torch.cli.printing import print_text
from relrir_torch.errors import InputError, Terminated, require
from relrir_torch.pipeline.run_folder import holding
from relrir_torch.pipeline.sweep import (
    claim_folder,
    has_taken_over,
    record_job,
    refused_folder,
    remove_vacated_folders,
    start_sweep,
    sweep_jobs,
)
from relrir_torch.report.wandb import check_login
from relrir_torch.storage import atomic_path

if TYPE_CHECKING:
    from relrir_torch.pipeline.experiment import Experiment
    from relrir_torch.storage.key import Key

_BEST_TRIAL = "optimization_results.yaml"
_HYDRA_FILES = ("multirun.yaml", _BEST_TRIAL)
_planned: ContextVar[list[list[str]]] = ContextVar("planned")


class SweepWatcher(SweepHolder):
    """Checks a sweep's folder, and compares its jobs when the command ends.

    Hydra's own `on_multirun_end` would not do, because it is skipped when a launcher fails.
    """

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        with one_line_errors():
            check_login(OmegaConf.select(config, "logger.mode"))
        super().on_multirun_start(config)
        folder = Path(config.hydra.sweep.dir)
        with one_line_errors():
            _check_storage(OmegaConf.select(config, "hydra.sweeper.storage"))
            _check_one_target(config)
            start_sweep(folder, checked("force", config.force, bool))
        _planned.set(planned := _planned_jobs(config))
        at_end.get().enter_context(_summary_at_end(folder, config.sweep_id, planned))
        if is_search(config.hydra):
            at_end.get().enter_context(_best_trial_at_end(folder, config.sweep_id))


def _check_one_target(config: DictConfig) -> None:
    """A search would rank the errors of different targets against each other."""
    if is_search(config.hydra):
        swept = [each.key_or_group for each in _overrides(config) if each.is_sweep_override()]
        require("target" not in swept, "a search has one target, since errors in different units cannot be ranked")


def _overrides(config: DictConfig) -> list[Any]:
    params = config.hydra.sweeper.get("params") or {}
    words = [*(f"{key}={values}" for key, values in params.items()), *config.hydra.overrides.task]
    return OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides(words)


def _check_storage(url: object) -> None:
    """Raise unless Optuna can open the database at `url`, if there is one."""
    if isinstance(url, str):
        import optuna  # Only the extra `search` installs it.

        try:
            optuna.get_all_study_summaries(url)
        except Exception as error:  # A wrong address, a missing driver and another version's tables each have a class.
            cause = str(error).partition("\n")[0]
            raise InputError(f"hydra.sweeper.storage cannot be used: {cause}") from error


@contextmanager
def _best_trial_at_end(folder: Path, sweep_id: str) -> Iterator[None]:
    """Print a search's result, or withdraw it. Optuna's sweeper names a best trial even if every one has failed."""
    logging.getLogger("hydra_plugins.hydra_optuna_sweeper").setLevel(logging.WARNING)
    yield
    path = folder / _BEST_TRIAL
    if all(job["failure"] for job in sweep_jobs(folder, sweep_id).values()):
        path.unlink(missing_ok=True)
        print("No trial has finished, so the search has no best settings.", file=sys.stderr)
    elif path.is_file():
        print_text(f"\n{path.read_text(encoding='utf-8').strip()}")


@contextmanager
def _summary_at_end(folder: Path, sweep_id: str, planned: list[list[str]]) -> Iterator[None]:
    # Hydra writes these before any job has checked its settings, or after all have failed.
    earlier = {path: path.read_bytes() for name in _HYDRA_FILES if (path := folder / name).is_file()}
    try:
        yield
    finally:
        remove_vacated_folders(folder)
        if not has_taken_over(folder):
            for path, content in earlier.items():
                with atomic_path(path) as temporary:
                    temporary.write_bytes(content)
            print(f"No job has run, so {folder} still holds the earlier sweep.", file=sys.stderr)
        elif sweep_jobs(folder, sweep_id):  # A mistyped option stops a sweep before its first job.
            _compare(folder, sweep_id, planned)
    if n_unfinished := sum(bool(job["failure"]) for job in sweep_jobs(folder, sweep_id, planned).values()):
        sys.exit(f"error: {n_unfinished} job(s) of the sweep failed")


def _compare(folder: Path, sweep_id: str, planned: list[list[str]]) -> None:
    from relrir_torch.pipeline.comparison.outputs import compare_sweep
    from relrir_torch.report.comparison_tables import terminal_text

    if comparison := compare_sweep(folder, sweep_id, planned):
        print_text(f"\n{terminal_text(comparison)}\n\nWritten to {folder}")


def _planned_jobs(config: DictConfig) -> list[list[str]]:
    """Each job's overrides, if the sweep is a plain grid. Other sweepers decide as they go."""
    if is_search(config.hydra):
        return []
    return BasicSweeper.split_arguments(_overrides(config), None)[0]


class SweepJob:
    """One job of a sweep. As a context, it records how the block ends, and keeps a failure from the other jobs."""

    def __init__(self, sweep_id: str) -> None:
        self.sweep_id, self.overrides = sweep_id, list(HydraConfig.get().overrides.task)
        self.sweep, self.folder = Path(HydraConfig.get().sweep.dir).absolute(), job_dir()
        self._key: Key | None = None  # until the job has its folder
        self._held = ExitStack()

    def later_jobs(self) -> list[list[str]]:
        """The overrides of the jobs that are known to wait for this one. Those of other launchers do not wait."""
        settings = HydraConfig.get()
        return _planned.get([])[settings.job.num + 1 :] if runs_in_turn(settings) else []

    def skip_or_start(self, experiment: "Experiment") -> dict[str, Any] | None:
        """The job's results if the same job has already finished. Otherwise its folder is made ready for it."""
        from relrir_torch.pipeline.training_runs import job_key

        key = job_key(experiment)
        # The default out_dir is new each time, so the job's earlier work lies in the folders beside it.
        is_default = "out_dir" not in map(override_key, self.overrides)
        others = sorted(self.sweep.parent.glob("*/"), reverse=True) if is_default else []
        self._held.enter_context(holding(self.folder))
        results = claim_folder(self.sweep, self.folder, key.digest, experiment.force, others)
        self._key = key
        self._record(None if results else "the job was killed or is still running")
        if key.obstacle:
            print(f"Job {self.folder.name} cannot be skipped or resumed later: {key.obstacle}", file=sys.stderr)
        return results

    def _record(self, failure: str | None) -> None:
        folder = self.folder if self._key else refused_folder(self.sweep, self.folder)
        # A stopped job keeps its key despite an edit, since it only leads to checkpoints, which have their own.
        digest = self._key.digest if self._key and (failure or not self._key.edited_file()) else None
        record_job(folder, self.sweep_id, self.overrides, failure, digest)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        with self._held:
            if error is None:
                self._record(None)
            elif isinstance(error, Terminated | KeyboardInterrupt):
                self._record("the job was stopped")
            elif isinstance(error, Exception):
                if is_from_slurm(error):  # submitit raises it shortly before the time limit
                    error = InputError("the job ran out of time; the same command continues it")
                expected = isinstance(error, InputError)
                print(f"error: {error}" if expected else "".join(traceback.format_exception(error)), file=sys.stderr)
                self._record(str(error) if expected else repr(error))
                return True
        return False
