from dataclasses import replace

import numpy as np
import pytest
import torch

from relrir_torch.data.dataset import Dataset
from relrir_torch.errors import InputError
from relrir_torch.generate import (
    Devices,
    EverydayRooms,
    FurnishedRooms,
    InaudibleProbe,
    RandomRooms,
    VariedSound,
    WhiteNoise,
    generate_rows,
)
from relrir_torch.generate.pairs import record
from relrir_torch.randomness import Draws
from tests.scenes import RATE, TINY_ROOM, tiny_recipe

CHEAP = Devices(ringing_ms=10, distortion_db=0, near_played_share=0.5)


def everyday_recipe(**changes):
    return tiny_recipe(**{"room": EverydayRooms(), "signal": WhiteNoise(duration_s=3)} | changes)


def test_the_rows_are_pinned():
    """If this fails on purpose, raise GENERATOR_VERSION and train the general model again."""
    rows = generate_rows(everyday_recipe(devices=CHEAP), [4, 11], columns=["distance_m", "room_volume_m3", "drr_db"])
    assert np.concatenate(list(rows.values())).tolist() == pytest.approx(
        [3.412, 1.059, 55.848, 120.432, -10.126, -3.363], abs=0.02
    )


@pytest.mark.parametrize(
    ("volume_m3", "distance_m"), [((8, 8000), (0.05, 12)), ((8, 8), (0.5, 30)), ((2e4, 2e4), (0.02, 0.02))]
)
def test_rooms_and_distances_keep_their_ranges(volume_m3, distance_m):
    rooms, draws = EverydayRooms(volume_m3=volume_m3, distance_m=distance_m), Draws(1, torch.arange(150))
    rooms.check(RATE, False)
    scenes = rooms.scenes(draws, RATE)
    for values, (low, high) in ((rooms.volumes_m3(draws), volume_m3), (scenes.distance_m, distance_m)):
        assert values.min() >= 0.9999 * low and values.max() <= 1.0001 * high
    assert scenes.far_rir.isfinite().all() and scenes.near_rir.isfinite().all()


def test_the_direct_sound_arrives_on_time_and_a_row_does_not_depend_on_its_batch():
    recipe, columns = everyday_recipe(devices=Devices(near_played_share=1)), ["first_arrival_m", "distance_m", "taps"]
    rows, alone = generate_rows(recipe, range(20), columns=columns), generate_rows(recipe, [13], columns=columns)
    assert np.median(np.abs(rows["first_arrival_m"] - rows["distance_m"])) < 0.01
    np.testing.assert_allclose(rows["taps"][13], alone["taps"][0], atol=1e-5)
    ultrasonic = generate_rows(replace(recipe, signal=InaudibleProbe(duration_s=2)), range(5), columns=columns)
    assert np.median(np.abs(ultrasonic["first_arrival_m"] - ultrasonic["distance_m"])) < 0.03


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: everyday_recipe(room=EverydayRooms(volume_m3=(1, 50))), "room.volume_m3 must lie"),
        (lambda: everyday_recipe(room=EverydayRooms(distance_m=(2, 5))), "must start at"),
        (lambda: Devices(ringing_ms=100), "ringing_ms"),
        (lambda: Devices(talker_spread_db=3), "needs a talker_db"),
    ],
)
def test_wrong_settings_are_named(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_a_share_of_the_rooms_may_be_bare_ones():
    columns = ["distance_m", "room_volume_m3", "taps"]
    mixed, everyday, bare = (
        generate_rows(everyday_recipe(room=room), range(8), columns=columns)
        for room in (EverydayRooms(bare_share=0.5), EverydayRooms(), RandomRooms())
    )
    is_bare = mixed["distance_m"] == bare["distance_m"]
    assert 1 < is_bare.sum() < 7
    for name in columns:
        np.testing.assert_allclose(mixed[name][is_bare], bare[name][is_bare], atol=1e-5)
        np.testing.assert_allclose(mixed[name][~is_bare], everyday[name][~is_bare], atol=1e-5)


def test_a_cheap_loudspeaker_reaches_a_near_microphone_but_not_the_played_signal():
    rows = torch.arange(20)
    plain, cheap = (
        record(tiny_recipe(devices=each, snr_db=200), rows).pair for each in (Devices(near_played_share=0.5), CHEAP)
    )
    is_cheap = (cheap.far - plain.far).norm(dim=-1) > 0.01 * plain.far.norm(dim=-1)
    near_changed = (cheap.near - plain.near).norm(dim=-1) > 0.01 * plain.near.norm(dim=-1)
    is_played = CHEAP.near_is_played(Draws(0, rows))[:, 0]
    assert 3 <= is_cheap.sum() <= 14 and (is_cheap & is_played).any()
    assert near_changed.equal(is_cheap & ~is_played)


def test_the_snr_spreads_as_far_as_it_is_told():
    rows = torch.arange(40)
    clean = record(tiny_recipe(snr_db=200), rows).pair.far
    noise = record(tiny_recipe(snr_db=20, devices=Devices(snr_spread_db=10)), rows).pair.far - clean
    snr_db = 20 * (clean.norm(dim=-1) / noise.norm(dim=-1)).log10()
    assert 10 <= snr_db.min() < 13 and 27 < snr_db.max() <= 30


def test_varied_sound_mixes_speech_with_noise_and_ends_at_different_times(corpus):
    rows = torch.arange(40)
    sound, clips = VariedSound(corpus=corpus, duration_s=3, shortest_s=1).play(Draws(0, rows), rows % 10)
    lengths_s = (sound != 0).sum(-1) / RATE
    assert 0.99 < lengths_s.min() < 1.3 and 2.7 < lengths_s.max() <= 3
    # Speech rises and falls, and noise does not. Only speech names clips.
    unsteadiness = sound[:, :RATE].unflatten(-1, (10, -1)).norm(dim=-1).log().std(-1)
    assert (unsteadiness > 0.15).tolist() == list(map(bool, clips)) and 15 < sum(map(bool, clips)) < 33


def test_every_room_tells_its_volume(tmp_path):
    rooms = [
        TINY_ROOM,
        RandomRooms(length_m=(4, 4), width_m=(3, 3), height_m=(2.5, 2.5)),
        EverydayRooms(volume_m3=(30, 30)),
    ]
    for room in rooms:
        volumes_m3 = generate_rows(everyday_recipe(room=room), [0, 7], columns=["room_volume_m3"])["room_volume_m3"]
        assert volumes_m3 == pytest.approx([30, 30])
    recipe, columns = everyday_recipe(room=FurnishedRooms()), ["room_volume_m3", "echogram_db"]
    stored, made = (
        Dataset(recipe, 12, tmp_path, skip=10).load(columns),
        generate_rows(recipe, [10, 11], columns=columns),
    )
    np.testing.assert_allclose(stored["room_volume_m3"], made["room_volume_m3"])
    np.testing.assert_allclose(stored["echogram_db"], made["echogram_db"], atol=0.1)
