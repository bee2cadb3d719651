"""What a model makes of one pair of recordings, through the path that `relrir estimate --clock unknown` takes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.recorded import HeardWalk
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.errors import InputError, require
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.identify import Oracle
from relrir_torch.models import Model, load_model
from relrir_torch.models.saved import GENERAL
from relrir_torch.pipeline.benchmark.recordings import Heard
from relrir_torch.pipeline.benchmark.walk_sound import WalkCase
from relrir_torch.ranging.estimate import check_model
from relrir_torch.ranging.path import DEFAULT_PREPROCESSING
from relrir_torch.ranging.untimed import answer, general_model


class Reading(NamedTuple):
    """What one model made of one case. An answer is as in `Answers.values_m`, or None if it was refused."""

    untold_m: tuple[float, ...] | None = None
    told_m: tuple[float, ...] | None = None
    seconds: float | None = None
    refusal: str = ""


def check_entrant(model: Model, preprocessing: Preprocessing) -> None:
    """Raise if the benchmark's recordings cannot give this model its inputs."""
    check_model(model, "unknown")
    preprocessing.check_sound(False, SAMPLE_RATE_HZ)
    require(not isinstance(preprocessing.estimator, Oracle), "recordings have no true response for estimator=oracle")


@dataclass(frozen=True)
class Entrant:
    """A fitted model with its preprocessing. With `is_general`, it answers as a network of the general model."""

    model: Model
    preprocessing: Preprocessing
    is_general: bool = False

    def __post_init__(self) -> None:
        check_entrant(self.model, self.preprocessing)

    @classmethod
    def open(cls, folder: Path | str, imports: Sequence[str] = ()) -> Self:
        """A saved model, or "general"."""
        return cls(*general_model(), is_general=True) if folder == GENERAL else cls(*load_model(folder, imports))

    @property
    def own_model(self) -> Model | None:
        """None for the general model, whose second network then joins in as it does in the commands."""
        return None if self.is_general and self.model is general_model()[0] else self.model

    def read(self, heard: Heard) -> Reading:
        """Its answers, told nothing and told the room's volume if that is known."""
        line = heard.case.line

        def answer_m(volume_m3: float | None) -> tuple[float, ...]:
            found = answer(path, self.own_model, line.file.name, volume_m3, as_general=self.is_general)
            return found.distance_m, *found.interval_m

        try:
            path, path_s = heard.timed_path(self.preprocessing if self.own_model else DEFAULT_PREPROCESSING)
            started = time.thread_time()
            untold_m = answer_m(None)
            seconds = path_s + time.thread_time() - started
            # Even a model that does not read the volume may get a narrower interval from it.
            return Reading(untold_m, answer_m(line.room_volume_m3) if line.room_volume_m3 else None, seconds)
        except InputError as error:
            return Reading(refusal=str(error))

    def follow(self, walk: WalkCase, heard: HeardWalk | None) -> list[tuple[float, ...] | None]:
        """What `relrir track --smooth` answers in the middle of each rest, told nothing. None if it is refused."""
        if heard is None:
            return [None] * len(walk.rests)
        reader = RestReader((self.model, self.preprocessing) if self.own_model else None, as_general=self.is_general)
        fixes = heard.track([(0.0, heard.final_scale(reader))]).fixes
        time_s = np.array([fix.time_s for fix in fixes])
        return [fixes[np.abs(time_s - middle_s).argmin()][1:] for middle_s in walk.middles_s]
