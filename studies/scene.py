"""How soon `relrir scene` notices that the wearer moves, and how often it raises a false alarm."""

import numpy as np
import torch

from relrir_torch.dsp import convolve
from relrir_torch.progress import ProgressBar
from relrir_torch.simulate.motion import POSES_PER_S
from studies.context import SIGNALS, BySize, Context, Figures
from studies.recordings import RATE_HZ, as_files, random_recorder, relrir, simulated_devices, sound
from studies.walks import random_walk

N_WALKS_PER_SIGNAL = BySize(published=3, tiny=1)
WALK_S = BySize(published=45, tiny=7)
STILL_RECORDING_S = BySize(published=600, tiny=8)

# These are above the cases of the other studies, so that the rooms are others.
_FIRST_WALK_CASE = 600
_FIRST_STILL_CASE = 700
# The wearer rests long enough, at first and between moves, for the detector to learn each new place.
_OPENING_S = 6
_RESTS_S = (5, 6)
_EXTRA_SOUND_S = 3  # the sound outlasts the walk, so that there is time to notice the last move
_MIN_REST_S = 1  # motion after a shorter stop belongs to the same move
_EARLY_S = 0.5  # a change may be dated this long before its move, since the detector works in blocks
_TOLERANCE_S = 2  # a change this near a move has found it, and a change farther from every move is a false alarm


def scene(context: Context) -> Figures:
    """Walks of 0.5 m or more between rests, and a long recording in which nothing moves, all with unknown clocks."""
    figures = {}
    for turn, signal in enumerate(SIGNALS):
        cases = _FIRST_WALK_CASE + turn + len(SIGNALS) * np.arange(context.sized(N_WALKS_PER_SIGNAL))
        walks = [_score_walk(context, signal, index) for index in ProgressBar(cases.tolist(), signal, leave=False)]
        delays_s = np.concatenate([delays_s for delays_s, _ in walks])
        figures[signal] = {
            "n_moves": len(delays_s),
            "found_within_2_s_pct": 100 * np.mean(delays_s <= _TOLERANCE_S),
            "median_delay_s": np.median(delays_s),
            "false_alarms_between_moves": sum(n_false_alarms for _, n_false_alarms in walks),
            "false_alarms_in_ten_still_minutes": _count_changes_when_still(context, signal, turn),
        }
    return figures


def _changes_s(near: torch.Tensor, far: torch.Tensor, index: int) -> np.ndarray:
    """The times of the changes that the command reports."""
    with as_files([near, random_recorder(index).capture(far, RATE_HZ)]) as files:
        return np.array([change["time_s"] for change in relrir("scene", *files, "--clock", "unknown")["changes"]])


def _score_walk(context: Context, signal: str, index: int) -> tuple[list[float], int]:
    """The delay from the start of each move to the next reported change, and the number of false alarms."""
    walk_s = context.sized(WALK_S)
    walk = random_walk(index, walk_s, still_s=_OPENING_S, pause_s=_RESTS_S)
    changes_s = _changes_s(*walk.hear(sound(context, signal, index, walk_s + _EXTRA_SOUND_S)), index)

    is_moving = walk.trajectory.mic_m.diff(dim=0).any(-1)
    moving_s = is_moving.nonzero()[:, 0].numpy() / POSES_PER_S
    starts_s = moving_s[np.diff(moving_s, prepend=-np.inf) > _MIN_REST_S]
    delays_s = [
        min(changes_s[changes_s > start_s - _EARLY_S] - start_s, default=np.inf)
        for start_s in starts_s[starts_s < walk_s]
    ]
    return delays_s, sum(bool(np.abs(moving_s - change_s).min() > _TOLERANCE_S) for change_s in changes_s)


def _count_changes_when_still(context: Context, signal: str, turn: int) -> int:
    rirs, _ = simulated_devices(_FIRST_STILL_CASE + turn, 2)
    near, far = convolve(sound(context, signal, turn, context.sized(STILL_RECORDING_S)), rirs[0])
    return len(_changes_s(near, far, _FIRST_STILL_CASE + turn))
