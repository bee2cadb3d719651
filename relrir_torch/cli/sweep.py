"""Following a multirun, whose jobs may run in other processes or on other machines."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from relrir_torch.cli.launch import job_dir
from relrir_torch.errors import InputError
from relrir_torch.pipeline.sweep import record_job


class SweepWatcher(Callback):
    """Notes where a sweep writes, so that it can be summed up even if its launcher fails."""

    started: ClassVar[list[tuple[Path, str]]] = []

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        self.started.append((Path(config.hydra.sweep.dir), config.sweep_id))


@contextmanager
def sweep_job(sweep_id: str) -> Iterator[None]:
    """Record how the block ends, and keep its failure from stopping the other jobs."""
    overrides = list(HydraConfig.get().overrides.task)
    record_job(job_dir(), sweep_id, overrides, "the job was killed or is still running")
    try:
        yield
    except Exception as error:
        expected = isinstance(error, InputError)
        print(f"error: {error}" if expected else traceback.format_exc(), file=sys.stderr)
        record_job(job_dir(), sweep_id, overrides, str(error) if expected else repr(error))
    else:
        record_job(job_dir(), sweep_id, overrides, None)
