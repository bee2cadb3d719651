"""What a job gives one model for one Monte Carlo run, apart from its rows."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from relrir_torch.errors import require
from relrir_torch.rows import Rows

DIVERGED_AT_ONCE = "training diverged at once: lower the model's learning_rate"


@dataclass(frozen=True, kw_only=True)
class TrainingRun:
    """The default trains with the model's own settings, and leaves nothing on disk.

    Attributes:
        name: Goes before each logged metric, as in `dnn/run_0`.
        trainer: Arguments of Lightning's `Trainer`. Each fit gets its own copy of any callbacks.
        checkpoint: Where training keeps its state after each epoch, and resumes from if the file is there.
        root_dir: Where the user's own callbacks and loggers write by default.
        wandb_run: Gets the metrics as they are measured.
        fresh_rows: Gives the named columns of new training rows for each epoch after the first.
    """

    name: str = "training"
    trainer: Mapping[str, Any] = field(default_factory=dict)
    checkpoint: Path | None = None
    root_dir: Path | None = None
    wandb_run: Any = None
    fresh_rows: Callable[[int, Sequence[str]], Rows] | None = None

    @property
    def needs_lightning(self) -> bool:
        """Whether it asks for more than a stack of networks can do."""
        return bool(self.fresh_rows) or any(value is not None for value in self.trainer.values())

    def checked_curve(self, curve: list[float]) -> list[float]:
        """The finite ones of a training's validation losses. Raises if all diverged, and says so if some did."""
        finite = list(filter(math.isfinite, curve))
        require(finite or not curve, DIVERGED_AT_ONCE)  # Validation may be switched off.
        if len(finite) < len(curve):
            print(f"{self.name}: training diverged, so it keeps its best earlier weights", file=sys.stderr)
        return finite

    def log(self, metrics: Mapping[str, float], step: int) -> None:
        """Send metrics to W&B, if there is a run. Each Monte Carlo run has its own axis of steps."""
        if self.wandb_run:
            self.wandb_run.log({f"{self.name}/{key}": value for key, value in {**metrics, "step": step}.items()})
