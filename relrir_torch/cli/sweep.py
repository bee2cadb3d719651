"""Following a multirun, whose jobs may run in other processes or on other machines."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from relrir_torch.cli.config import checked
from relrir_torch.cli.failure import one_line_errors
from relrir_torch.cli.launch import job_dir
from relrir_torch.errors import InputError, Terminated
from relrir_torch.pipeline.sweep import record_job, start_job, start_sweep


class SweepWatcher(Callback):
    """Notes where a sweep writes, so that it can be summed up even if its launcher fails."""

    started: ClassVar[list[tuple[Path, str, list[list[str]]]]] = []

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        with one_line_errors():  # Hydra would only warn of an ordinary exception here, and go on
            start_sweep(folder, checked("force", config.force, bool))
        self.started.append((folder, config.sweep_id, _planned_jobs(config)))


def _planned_jobs(config: DictConfig) -> list[list[str]]:
    """Each job's overrides, if the sweep is a plain grid. Other sweepers decide as they go."""
    sweeper = config.hydra.sweeper
    if sweeper._target_ != f"{BasicSweeper.__module__}.{BasicSweeper.__name__}":
        return []
    words = [*(f"{key}={values}" for key, values in (sweeper.params or {}).items()), *config.hydra.overrides.task]
    parser = OverridesParser.create(GlobalHydra.instance().config_loader())
    return BasicSweeper.split_arguments(parser.parse_overrides(words), None)[0]


@contextmanager
def sweep_job(sweep_id: str) -> Iterator[None]:
    """Record how the block ends, and keep its failure from stopping the other jobs."""
    overrides = list(HydraConfig.get().overrides.task)
    start_job(job_dir(), sweep_id, overrides)
    try:
        yield
    except Exception as error:
        expected = isinstance(error, InputError)
        print(f"error: {error}" if expected else traceback.format_exc(), file=sys.stderr)
        record_job(job_dir(), sweep_id, overrides, str(error) if expected else repr(error))
    except (Terminated, KeyboardInterrupt):
        record_job(job_dir(), sweep_id, overrides, "the job was stopped")
        raise
    else:
        record_job(job_dir(), sweep_id, overrides, None)
