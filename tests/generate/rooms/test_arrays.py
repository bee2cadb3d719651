"""An array as the far device, a voice as the source, and the labels that go with them."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import rir_generator
import torch
from scipy import signal

from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.errors import InputError
from relrir_torch.generate import (
    RIR_LEAD_TAPS,
    EverydayRooms,
    FixedRoom,
    FurnishedRooms,
    InaudibleProbe,
    RandomRooms,
    Room,
    Scenes,
    draw_pose,
    generate_rows,
)
from relrir_torch.generate.rooms.echoes import draw_echoes
from relrir_torch.generate.rooms.floor_blocks import FloorBlocks
from relrir_torch.generate.rooms.layout import Layout
from relrir_torch.identify import Oracle
from relrir_torch.mic_array import ARRAYS, MicArray
from relrir_torch.randomness import Draws
from relrir_torch.simulate import shoebox_rirs
from tests.scenes import RATE, TINY_ROOM, tiny_recipe

CIRCLE = ARRAYS["circle"]
LOPSIDED = MicArray([(0.12, 0, 0), (0, 0.1, 0), (-0.05, -0.05, 0.08), (0, 0, -0.05)])
ROOMS = {
    "fixed": replace(TINY_ROOM, t60_s=0.25),
    "blocks": FloorBlocks(room=TINY_ROOM, seed=0),
    "random": RandomRooms(t60_s=(0.25, 0.3)),
    "furnished": FurnishedRooms(),
    "everyday": EverydayRooms(),
}


def scenes_of(room, n_rows=12, **options):
    return tiny_recipe(room=room, **options).scenes(Draws(0, torch.arange(n_rows)))


def labels(scenes, *names):
    return (scenes.label(name).numpy() for name in names)


def mics_m(scenes, array):
    """Where the labels put the microphones."""
    position_m, heading_deg = labels(scenes, "position_m", "far_heading_deg")
    x, y, z = array.offsets_m().numpy().T
    flat = (x + 1j * y) * np.exp(1j * np.radians(heading_deg))[:, None]
    return position_m[:, None] + np.stack([flat.real, flat.imag, np.broadcast_to(z, flat.shape)], -1)


def onset_m(responses):
    size = np.abs(signal.resample_poly(responses[..., :2000].numpy(), 8, 1, axis=-1))
    return ((size > 0.4 * size.max(-1, keepdims=True)).argmax(-1) / 8 - RIR_LEAD_TAPS) / RATE * 343


@pytest.mark.parametrize("source", ["loudspeaker", "voice"])
@pytest.mark.parametrize("name", ROOMS)
def test_the_sound_arrives_when_and_from_where_the_labels_say(name, source):
    scenes = scenes_of(ROOMS[name], array=LOPSIDED, source=source)
    source_m, near_m, position_m = labels(scenes, "source_position_m", "near_position_m", "position_m")
    assert scenes.far_rir.shape[:2] == scenes.other_source()[1].shape[:2] == (12, 4)
    np.testing.assert_allclose(np.linalg.norm(source_m - position_m, axis=-1), scenes.distance_m)
    np.testing.assert_allclose(np.linalg.norm(source_m - near_m, axis=-1), scenes.near_offset_m)

    azimuth, elevation = map(np.radians, labels(scenes, "azimuth_deg", "elevation_deg"))
    towards = np.stack(
        [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], -1
    )
    seen_m = scenes.distance_m.numpy()[:, None] * towards
    paths_m = np.linalg.norm(seen_m[:, None] - LOPSIDED.offsets_m().numpy(), axis=-1)
    np.testing.assert_allclose(np.linalg.norm(mics_m(scenes, LOPSIDED) - source_m[:, None], axis=-1), paths_m)
    # A pulse rises a little before its time, and in a few rows a reflection is far stronger.
    error_m = onset_m(scenes.far_rir) - paths_m
    assert np.median(np.abs(error_m)) < 0.025 and np.median(np.ptp(error_m, axis=1)) < 0.008


@pytest.mark.parametrize("name", ["random", "furnished", "everyday"])
def test_a_row_does_not_depend_on_its_batch(name):
    recipe = tiny_recipe(room=ROOMS[name], array=CIRCLE, source="voice")
    whole, alone = (recipe.scenes(Draws(0, torch.tensor(rows))) for rows in ([3, 4, 25], [25]))
    torch.testing.assert_close(whole.far_rir[2:], alone.far_rir, rtol=0, atol=1e-6)
    torch.testing.assert_close(whole.label("true_t60_s")[2:], alone.label("true_t60_s"))


def test_a_bare_room_gives_each_microphone_its_own_early_images_and_a_late_sound_like_its_own():
    room = replace(TINY_ROOM, t60_s=0.3)
    scenes = scenes_of(room, 1, array=LOPSIDED)
    walls = {"beta": [room.wall_reflection] * 6, "nsample": 4000, "hp_filter": False}
    expected = rir_generator.generate(343, RATE, mics_m(scenes, LOPSIDED)[0], room.speaker_m, room.size_m, **walls).T
    found = scenes.far_rir[0, :, RIR_LEAD_TAPS:][:, :4000].numpy()
    np.testing.assert_allclose(found[:, :1300], expected[:, :1300], atol=5e-3 * expected.max())
    np.testing.assert_allclose(found[0, 1300:3900], expected[0, 1300:3900], atol=0.05 * expected[0, 1300:].max())
    found_db, expected_db = (10 * np.log10(each[1:].reshape(3, 8, 500).var((0, 2))) for each in (found, expected))
    np.testing.assert_allclose(found_db, expected_db, atol=1)


def coherence(responses, n_taps):
    """Of the first microphone with each, pooled over rows of equal energy. Shape (mics, bins)."""
    responses = (responses / responses.norm(dim=(1, 2), keepdim=True)).numpy()
    frequency_hz, cross = signal.csd(responses[:, :1], responses, RATE, nperseg=n_taps, detrend=False)
    power = signal.welch(responses, RATE, nperseg=n_taps, detrend=False)[1].mean(0)
    return frequency_hz, cross.mean(0) / np.sqrt(power * power[0])


@pytest.mark.parametrize("name", ["fixed", "random", "furnished", "everyday"])
def test_the_late_sound_has_the_coherence_of_a_diffuse_field(name):
    scenes = scenes_of(ROOMS[name], 60 if name in ("fixed", "random") else 30, array=CIRCLE)  # Those decay fast.
    for responses in (scenes.far_rir, scenes.other_source()[1]):
        frequency_hz, found = coherence(responses[..., 2400:3600], 64)
        expected = np.sinc(2 * frequency_hz * np.array([0, 0.0495, 0.07, 0.0495])[:, None] / 343)
        assert np.abs(found - expected)[1:, 1:25].mean() < 0.05


def test_nearby_objects_scatter_from_all_sides():
    draws = Draws(0, torch.arange(300))
    room_m, source_m, far_m = (torch.tensor(each).double().expand(300, 3) for each in ([9, 9, 3], [1, 1, 1], [4, 5, 1]))
    layout = Layout.draw(draws, room_m, source_m, source_m, far_m, CIRCLE, None)
    filters = draw_echoes(draws, "test", torch.full((300, 1), 2.0), torch.full((300, 1), -10.0), RATE, layout)
    assert (filters[..., 0] == 1).all()
    torch.testing.assert_close(filters[..., 1:].square().sum(-1).mean(-1), torch.full((300,), 0.1))

    # A microphone hears its echoes after its own direct sound.
    flight_s = (layout.far.mics_m - source_m[:, None]).norm(dim=-1, keepdim=True).numpy() / 343
    frequency_hz = np.fft.rfftfreq(256, 1 / RATE)[:100]
    heard = np.fft.rfft(filters[..., 1:], 256)[..., :100] * np.exp(-2j * np.pi * frequency_hz * flight_s)
    found = (heard[:, 0] * heard[:, 2].conj()).mean(0) / 0.1
    assert np.abs(found - np.sinc(2 * frequency_hz * 0.07 / 343)).mean() < 0.08


def test_arrays_face_any_way_with_their_wearers_body_behind_them():
    scenes = scenes_of(EverydayRooms(), 120, array=ARRAYS["earbuds"])
    azimuth_deg, distance_m = labels(scenes, "azimuth_deg", "distance_m")
    assert np.histogram(azimuth_deg, 4, (0, 360))[0].min() >= 20
    arrival = (RIR_LEAD_TAPS + distance_m / 343 * RATE).astype(int)
    treble = np.diff(scenes.far_rir.numpy())
    level_db = np.log10(
        [np.square(each[:, tap - 8 : tap + 8]).sum() for each, tap in zip(treble, arrival, strict=True)]
    )
    level_db, ahead = 10 * level_db + 20 * np.log10(distance_m), np.cos(np.radians(azimuth_deg))
    assert level_db[ahead > 0.5].mean() > level_db[ahead < -0.5].mean() + 3


@pytest.mark.parametrize("source", ["loudspeaker", "voice"])
def test_even_a_wide_array_stays_inside_small_rooms(source):
    wide = MicArray([(0.45, 0, 0.1), (-0.45, 0, -0.2)])
    scenes = scenes_of(EverydayRooms(volume_m3=(8, 10), bare_share=0.1), 30, array=wide, source=source)
    size_m, near_m = labels(scenes, "room_size_m", "near_position_m")
    places_m = np.concatenate([mics_m(scenes, wide), near_m[:, None]], 1)
    assert (places_m > 0.009).all() and (places_m < size_m[:, None] - 0.009).all() and scenes.far_rir.isfinite().all()


def test_an_array_leaves_the_devices_where_they_are_and_a_voice_swaps_them():
    single, array, voice = (scenes_of(TINY_ROOM, **each) for each in ({}, {"array": CIRCLE}, {"source": "voice"}))
    assert torch.equal(single.position_m, array.position_m)
    assert torch.equal(single.position_m, voice.label("source_position_m"))
    assert voice.position_m.unique(dim=0).tolist() == [list(TINY_ROOM.speaker_m)]
    np.testing.assert_allclose(voice.near_offset_m, 0.12, atol=0.002)


def test_a_voice_is_duller_behind_the_talker():
    scenes = scenes_of(replace(TINY_ROOM, reflection=0.0), 60, source="voice")
    source_m, far_m, heading_deg = labels(scenes, "source_position_m", "position_m", "source_heading_deg")
    towards = (far_m - source_m) / scenes.distance_m.numpy()[:, None]
    cosine = towards[:, 0] * np.cos(np.radians(heading_deg)) + towards[:, 1] * np.sin(np.radians(heading_deg))
    gain = np.abs(np.fft.rfft(scenes.far_rir, RATE)) * 4 * np.pi * scenes.distance_m.numpy()[:, None]
    assert cosine.min() < -0.8 and 0.6 < (cosine > 0).mean() < 0.9
    for frequency_hz, back_db in ((125, 2), (5000, 18)):
        expected = 1 - (1 - 10 ** (-back_db / 20)) * (1 - cosine) / 2
        np.testing.assert_allclose(gain[:, frequency_hz], expected, atol=0.04)


@pytest.mark.parametrize("name", ["fixed", "random", "furnished", "everyday"])
def test_a_voices_first_arrival_gives_its_distance(name):
    recipe = tiny_recipe(room=ROOMS[name], source="voice", estimator=Oracle())
    rows = generate_rows(recipe, range(10), columns=["first_arrival_m", "distance_m"])
    assert np.median(np.abs(rows["first_arrival_m"] - rows["distance_m"])) < 0.01


@dataclass(frozen=True, kw_only=True)
class Cell(Room):
    filter_s, max_distance_m = 0.2, 4

    def scenes(self, draws, sample_rate_hz, air_absorption=False):
        return self.heard_by(draws, sample_rate_hz, None)

    def heard_by(self, draws, sample_rate_hz, array):
        size_m, places_m = [4, 3, 2.5], 1.5 + 0.5 * draws.uniform("far", 3)
        speaker_m, near_m = places_m.new_tensor([[0.5, 0.7, 1], [0.5, 0.7, 1.05]])
        far = draw_pose(draws, places_m, array, size_m)
        taps = {"n_taps": 4000, "sample_rate_hz": sample_rate_hz, "lead_taps": RIR_LEAD_TAPS}
        responses = (shoebox_rirs(size_m, speaker_m, at_m, t60_s=0.2, **taps) for at_m in (near_m, far.mics_m))
        return Scenes.between(*responses, speaker_m, near_m, far)


class CellForArrays(Cell):
    def scenes(self, draws, sample_rate_hz, air_absorption=False, array=None):
        return self.heard_by(draws, sample_rate_hz, array)


class CellThatForgets(Cell):
    def scenes(self, draws, sample_rate_hz, air_absorption=False, **options):
        return self.heard_by(draws, sample_rate_hz, None)


def test_a_users_room_gets_its_labels_and_may_hold_an_array():
    names = ["true_t60_s", "azimuth_deg", "arrival_azimuth_deg"]
    rows = generate_rows(tiny_recipe(room=CellForArrays(), array=CIRCLE), range(4), columns=names)
    np.testing.assert_allclose(rows["true_t60_s"], 0.2, rtol=0.12)
    assert np.abs((rows["azimuth_deg"] - rows["arrival_azimuth_deg"] + 180) % 360 - 180).max() < 3
    with pytest.raises(InputError, match="does not know the label room_size_m"):
        scenes_of(Cell(), 1).label("room_size_m")
    with pytest.raises(InputError, match=r"\(2, 4000\), where \(2, 4, taps\)"):
        scenes_of(CellThatForgets(), 2, array=CIRCLE)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"room": Cell(), "array": CIRCLE}, "takes no argument `array`"),
        ({"room": CellForArrays(), "source": "voice"}, "takes no argument `source`"),
        ({"source": "singer"}, "loudspeaker or voice"),
        ({"source": "voice", "signal": InaudibleProbe(duration_s=1)}, "audible"),
        ({"room": replace(TINY_ROOM, margin_m=0.02), "array": CIRCLE}, "margin_m of at least 0.045"),
        ({"room": replace(TINY_ROOM, wearable_m=(2, 0.03, 1)), "array": CIRCLE}, "through a wall"),
        ({"room": replace(TINY_ROOM, speaker_m=(3.98, 1, 1)), "array": CIRCLE, "source": "voice"}, "through a wall"),
        ({"room": FixedRoom(size_m=(4, 3, 3), t60_s=0.2, wearable_m=(1.22, 1.1, 0.9)), "array": CIRCLE}, "from room"),
    ],
)
def test_what_cannot_be_simulated_is_refused_at_once(options, cause):
    with pytest.raises(InputError, match=cause):
        tiny_recipe(**options)


def test_the_command_line_chooses_them(caplog):
    def recipe(*words):
        return build_recipe(compose("generate", words))

    assert {name: recipe(f"array={name}").array for name in ARRAYS} == ARRAYS
    assert recipe("array=[[0,0.08,0],[0,-0.08,0]]").identity() == recipe("array=earbuds").identity()
    assert recipe("array=single", "source=loudspeaker").identity().keys().isdisjoint({"array", "source"})
    assert tiny_recipe(source="loudspeaker").identity() == tiny_recipe().identity()
    voice = recipe("source=voice", "devices=everyday")
    assert (voice.signal.name, voice.devices.near_played_share, voice.devices.ringing_ms) == ("speech", 0, None)
    assert caplog.text.count("turns off devices.near_played_share, devices.ringing_ms, devices.distortion_db") == 1
    assert recipe("signal=white", "source=voice").signal.name == "white"


@pytest.mark.parametrize("arrays", ["single,[[0,0,0],[0.1,0,0]]", "[[0,0,0],[0.1,0,0]],circle"])
def test_a_sweep_over_both_names_and_positions_is_refused(relrir, arrays):
    status, _, error = relrir("train", "-m", f"array={arrays}")
    assert status == 2 and "mixes names and positions" in error and error.count("\n") == 1
