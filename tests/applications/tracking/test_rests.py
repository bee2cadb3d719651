"""Where a rest overrules the tracker."""

import numpy as np
import pytest

from relrir_torch.applications.tracking.clock import shared_clock
from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.applications.tracking.rests import mend_at_rests
from tests.ranging.devices import DISTANCE_M, hiss, listened, one_way
from tests.scenes import SPACING_M


@pytest.mark.parametrize(("rest_s", "overrules"), [(1.0, False), (4.0, True)])
def test_only_a_long_rest_overrules_the_tracker(rest_s, overrules):
    near, far = listened(*one_way(hiss(rest_s)))
    checked = shared_clock(near, far, 0.0, SPACING_M)
    assert checked.rest
    walk = [Fix(time_s, 5 + time_s, 4 + time_s, 6 + time_s) for time_s in np.arange(0, near.duration_s, 0.16)]
    fixes, _ = mend_at_rests(walk, near, far, checked, SPACING_M, 343.0)
    assert fixes[8].distance_m == pytest.approx(DISTANCE_M if overrules else walk[8].distance_m, abs=0.02)
