import numpy as np
import pytest

from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.applications.tracking.jumps import widen_after_jumps

TIME_S = 0.16 * np.arange(60)
WALK_M = 3 + np.sin(TIME_S)


def track(distances_m):
    return [Fix(t, d, d - 0.2, d + 0.2) for t, d in zip(TIME_S.tolist(), distances_m.tolist(), strict=True)]


@pytest.mark.parametrize("jump_m", [-0.9, 0.4])
def test_the_intervals_after_a_jump_hold_the_walk_without_it(jump_m):
    fixes, (note,) = widen_after_jumps(track(WALK_M + jump_m * (TIME_S > 5)))
    _, _, low_m, high_m = np.array(fixes).T
    assert ((low_m < WALK_M) & (high_m > WALK_M)).all() and "m at 5." in note
    assert (high_m - low_m)[[0, -1]] == pytest.approx([0.4, 0.4 + abs(jump_m)], abs=0.05)


def test_a_brief_hop_to_an_echo_is_no_jump():
    fixes = track(WALK_M + 1.5 * (np.abs(TIME_S - 5) < 0.2))
    assert widen_after_jumps(fixes) == (fixes, [])
