"""What a model and the direct sound's share say of the distances at the rests."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.applications.tracking.walk.evidence import Rest
from relrir_torch.errors import InputError
from relrir_torch.features.echogram_summaries import DIRECT_BANDS, direct_over_late_db
from relrir_torch.features.room_volume import check_volume
from relrir_torch.models.base import DB_PER_NEPER
from relrir_torch.models.echonet_layers import trust
from relrir_torch.ranging.estimate import SavedModel
from relrir_torch.ranging.path import DEFAULT_PREPROCESSING
from relrir_torch.ranging.untimed import answer, any_sound_model, with_volume
from relrir_torch.rows import Rows, join_rows

# The reverberation is alike all over a room, so the direct sound's share of it falls with the square of the distance.
_LATE_S = (0.04, 0.2)  # Earlier sound still depends on the place.
_DIRECT_SHARE_SAY = 0.6  # That share has this much say in the ratios between distances, and the model the rest.


class Readings(NamedTuple):
    """Natural logarithms of metres, for each of the `rests` that the model could read.

    Attributes:
        answers: The model's answer and the ends of its 90% interval, shape (rests, 3).
        relative: The best guess at the distances up to a common factor, shape (rests,).
    """

    rests: list[Rest]
    answers: np.ndarray
    relative: np.ndarray


class RestReader:
    """A model, by default the general one, which reads each rest once. The arguments are as for `answer`."""

    def __init__(
        self, saved: SavedModel | None = None, room_volume_m3: float | None = None, as_general: bool = False
    ) -> None:
        check_volume(room_volume_m3)
        self._model = saved[0] if saved else None
        self._preprocessing = saved[1] if saved else DEFAULT_PREPROCESSING
        self._preprocessing.check_sound(False, RATE_HZ)
        self._volume_m3, self._as_general = room_volume_m3, as_general
        self._answers_m: WeakKeyDictionary[Rest, tuple[float, ...] | None] = WeakKeyDictionary()

    def __call__(self, rests: Sequence[Rest]) -> Readings | None:
        """None if it can read none of them."""
        for rest in rests:
            if rest not in self._answers_m:
                self._answers_m[rest] = self._answer_m(rest)
        read = [rest for rest in rests if self._answers_m[rest]]
        if not read:
            return None
        answers, rows = (
            np.log(np.array([self._answers_m[rest] for rest in read])),
            join_rows([rest.rows for rest in read]),
        )
        relative = answers[:, 0] if self._model else self._general_relative(rows)
        return Readings(read, answers, _with_direct_share(relative, rows))

    def _answer_m(self, rest: Rest) -> tuple[float, ...] | None:
        try:
            path = rest.path.estimated_by(self._preprocessing)
            found = answer(path, self._model, "the far device", self._volume_m3, as_general=self._as_general)
        except InputError:
            return None
        return found.distance_m, *found.interval_m

    def _general_relative(self, rows: Rows) -> np.ndarray:
        """The second network is not drawn to one distance. It is told one volume, or its guess would vary by place."""
        network, _ = any_sound_model()
        return np.log(network.predict_m(with_volume(rows, self._volume_m3 or network.common_volume_m3(rows))))


def _with_direct_share(relative: np.ndarray, rows: Rows) -> np.ndarray:
    """A band has its say only as far as every rest heard it."""
    by_band = -direct_over_late_db(torch.from_numpy(rows["echogram_db"]), _LATE_S).numpy() / DB_PER_NEPER
    trusts = trust(torch.from_numpy(rows["known_db"]))[:, DIRECT_BANDS].amin(0).numpy()
    return relative + _DIRECT_SHARE_SAY * (by_band - relative[:, None]) @ trusts / max(trusts.sum(), 1)
