from dataclasses import replace

import numpy as np
import pytest
import torch

from relrir_torch.errors import InputError
from relrir_torch.generate import Devices, EverydayRooms, Recipe, WhiteNoise
from relrir_torch.generate.walks import EverydayWalk, Gait
from relrir_torch.identify import Wiener
from relrir_torch.identify.arrival import first_arrival
from relrir_torch.pair import MicPair
from tests.scenes import RATE, TINY_ROOM

RECIPE = Recipe(
    room=EverydayRooms(volume_m3=(50, 150)), signal=WhiteNoise(duration_s=9), devices=Devices(near_played_share=1)
)


def test_the_sound_flies_for_the_walks_distance_before_and_after_a_leg():
    walk = EverydayWalk.draw(RECIPE, 0, Gait(still_s=1.5, pause_s=(9, 9)))
    near, far = walk.record()
    pair = MicPair.whole(*(torch.stack([each[:RATE], each[-RATE:]]) for each in (near, far)), RATE)
    estimator = Wiener()
    flown_m = (first_arrival(estimator(pair, 2000), threshold_db=-20) - estimator.lead_taps) / RATE * 343
    expected_m = walk.distance_m([0.5, 8.5])
    assert expected_m.diff().abs() > 0.3 and flown_m.tolist() == pytest.approx(expected_m.tolist(), abs=0.04)
    assert torch.equal(far, EverydayWalk.draw(RECIPE, 0, Gait(still_s=1.5, pause_s=(9, 9))).record()[1])


@pytest.mark.parametrize("row", range(8))
def test_a_wearer_stays_inside_the_room_and_clear_of_the_loudspeaker(row):
    walk = EverydayWalk.draw(replace(RECIPE, room=EverydayRooms(positions_per_room=1)), row)
    mic_m, distance_m = walk.trajectory.mic_m, walk.distance_m(np.arange(0, 9, 0.01))
    assert (mic_m > 0).all() and (mic_m < walk.room_m).all() and distance_m.min() > 0.29 and distance_m.max() < 7.3


def test_other_rooms_are_refused():
    with pytest.raises(InputError, match="needs room=everyday"):
        EverydayWalk.draw(replace(RECIPE, room=TINY_ROOM), 0)
