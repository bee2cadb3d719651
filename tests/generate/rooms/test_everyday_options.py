"""Dry halls, spread distances and loose near microphones."""

import pytest
import torch

from relrir_torch.errors import InputError
from relrir_torch.generate import RIR_LEAD_TAPS, EverydayRooms
from relrir_torch.generate.rooms import everyday
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.randomness import Draws
from relrir_torch.simulate.reverberation_time import response_t60_s
from tests.scenes import RATE

DRAWS = Draws(0, torch.arange(20))


def test_dry_halls_are_large_low_and_dry():
    room = EverydayRooms(dry_hall_share=1, spread_distance_share=1)
    scenes = room.scenes(DRAWS, RATE)
    size_m, volume_m3 = scenes.label("room_size_m"), room.volumes_m3(DRAWS)
    torch.testing.assert_close(size_m.prod(-1), volume_m3)
    assert volume_m3.min() >= 150 and volume_m3.max() <= 2000 and size_m[:, 2].max() < 6.5
    t60_s = response_t60_s(scenes.far_rir, RATE)
    assert t60_s.min() > 0.25 and t60_s.max() < 1


def test_spread_distances_fill_every_octave_alike():
    room, draws = EverydayRooms(dry_hall_share=0.3, spread_distance_share=0.8), Draws(0, torch.arange(2000))
    size_m = room.size_m(room.room_draws(draws))
    speaker_m = everyday.draw_speaker_m(room.room_draws(draws), size_m)
    distance_m = (room._wearables_m(draws, size_m, speaker_m) - speaker_m).norm(dim=-1)
    counts = (distance_m / 0.3).log().histc(6, 0, torch.tensor(8 / 0.3).log().item())
    assert counts.max() < 1.8 * counts.min() and 11 < distance_m.max() <= 12


def test_a_loose_near_microphone_hears_from_its_own_place_and_leaves_the_far_one_alone():
    fixed, loose = (EverydayRooms(loose_near_share=share).scenes(DRAWS, RATE) for share in (None, 1))
    assert torch.equal(loose.far_rir, fixed.far_rir) and torch.equal(loose.distance_m, fixed.distance_m)
    near_m = loose.label("near_position_m")
    torch.testing.assert_close((near_m - loose.label("source_position_m")).norm(dim=-1), loose.near_offset_m)
    assert (near_m > 0).all() and (near_m < loose.label("room_size_m")).all()
    assert 0.35 < loose.near_offset_m.max() <= 0.5 and (loose.near_offset_m <= loose.distance_m / 2).all()
    size = loose.near_rir.abs()
    onset = (size > 0.4 * size.amax(-1, keepdim=True)).byte().argmax(-1) - RIR_LEAD_TAPS
    assert (onset - loose.near_offset_m / SPEED_OF_SOUND_M_S * RATE).abs().max() < 2


@pytest.mark.parametrize("settings", [{"dry_hall_share": 2}, {"dry_hall_share": 0.5, "volume_m3": (8, 100)}])
def test_impossible_halls_are_refused(settings):
    with pytest.raises(InputError, match=r"room\.dry_hall_share"):
        EverydayRooms(**settings).check(RATE, False)
