"""What only some rows suffer, and the rows of the presets named `anything`."""

from dataclasses import replace

import pytest
import torch

from relrir_torch.audio.corpus import SAMPLE_DIR, load_noise
from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.errors import InputError
from relrir_torch.generate import Devices, InaudibleProbe, Noise, WhiteNoise, hardships
from relrir_torch.generate.pairs import record
from relrir_torch.mic_array import MicArray
from relrir_torch.randomness import Draws
from tests.scenes import RATE, tiny_recipe

ROWS = torch.arange(8)
NAMES = {
    "tiny_share": "tiny loudspeaker",
    "rumble_share": "rumble",
    "hum_share": "hum",
    "suppression_share": "suppression",
    "auto_gain_share": "automatic gain",
    "codec_share": "codec",
}


def short_recipe(**settings):
    return tiny_recipe(signal=WhiteNoise(duration_s=1), **settings)


@pytest.mark.parametrize("array", [None, MicArray([[0, 0.05, 0], [0, -0.05, 0]])])
@pytest.mark.parametrize("option", NAMES)
def test_a_hardship_changes_its_own_rows_and_no_others(option, array):
    recipe = short_recipe(devices=Devices(**{option: 0.4}), array=array)
    plain, hard = record(replace(recipe, devices=Devices()), ROWS).pair, record(recipe, ROWS).pair
    suffers = recipe.devices.suffers(Draws(0, ROWS), NAMES[option], 0.4)[:, 0]
    assert 0 < suffers.sum() < len(ROWS)
    assert torch.equal((hard.far != plain.far).flatten(1).any(-1), suffers)
    reaches_near = option in ("tiny_share", "rumble_share", "hum_share")
    assert torch.equal((hard.near != plain.near).any(-1), suffers & reaches_near)


def test_shares_count_among_all_rows_and_leave_the_spared_alone():
    devices, draws = Devices(spared_share=0.5), Draws(0, torch.arange(10_000))
    first, second = devices.suffers(draws, "first", 0.5), devices.suffers(draws, "second", 0.1)
    assert [first.float().mean(), second.float().mean()] == pytest.approx([0.5, 0.1], abs=0.015)
    assert not (second & ~first).any()


def test_rumble_has_its_drawn_level_and_spares_the_played_signal():
    recipe = short_recipe(devices=Devices(near_played_share=1), snr_db=200)
    plain = record(recipe, ROWS).pair
    hard = record(replace(recipe, devices=Devices(near_played_share=1, rumble_share=1)), ROWS).pair
    added = hard.far - plain.far
    level_db = 20 * (added.norm(dim=-1) / plain.far.norm(dim=-1)).log10()
    torch.testing.assert_close(level_db, Draws(0, ROWS).uniform("rumble level", 1, -15, 15)[:, 0].float())
    power = torch.fft.rfft(added).abs().square()
    assert (power[:, :300].sum(-1) / power.sum(-1)).min() > 0.95
    assert torch.equal(hard.near, plain.near)


def test_hum_is_the_harmonics_of_50_or_60_hz():
    power = torch.fft.rfft(hardships.hum(Draws(0, ROWS), RATE, RATE)[:, 0]).abs().square()
    lines_hz = [(row > 1e-10 * row.max()).nonzero()[:, 0] for row in power]
    assert {int(lines[0]) for lines in lines_hz} == {50, 60}
    for lines in lines_hz:
        assert (lines - lines[0] * torch.arange(1, 31)).abs().max() <= 4


@pytest.mark.parametrize("field", ["diffuse", "point"])
def test_a_share_of_the_rows_has_the_noise_that_all_would_have(field, cache_dir):
    noise = Noise(corpus=load_noise(SAMPLE_DIR, cache_dir), field=field)
    none, some, every = (record(short_recipe(noise=each), ROWS) for each in (None, replace(noise, share=0.5), noise))
    is_noisy = torch.tensor([bool(names) for names in some.clips])
    assert 0 < is_noisy.sum() < len(ROWS)
    torch.testing.assert_close(some.pair.far, every.pair.far.where(is_noisy[:, None], none.pair.far))
    assert some.clips == [names * noisy for names, noisy in zip(every.clips, is_noisy.tolist(), strict=True)]
    with pytest.raises(InputError, match=r"noise\.share must be 0 to 0\.4, which is what devices\.spared_share"):
        short_recipe(noise=replace(noise, share=0.5), devices=Devices(spared_share=0.6))


def test_impossible_settings_are_refused():
    with pytest.raises(InputError, match=r"devices\.hum_share must be 0 to 1, got 2"):
        Devices(hum_share=2)
    with pytest.raises(InputError, match="codec_share needs an audible signal"):
        tiny_recipe(signal=InaudibleProbe(duration_s=1), devices=Devices(codec_share=0.5))


def test_the_rows_of_the_presets_stay_as_they_are(cache_dir):
    presets = [f"{group}=anything" for group in ("room", "signal", "devices")]
    recipe = build_recipe(compose("generate", [*presets, "signal.duration_s=2", f"cache_dir={cache_dir}"]))
    heard = record(recipe, torch.arange(48))
    found = [heard.scenes.distance_m, *(each.norm(dim=-1).log() for each in (heard.pair.near, heard.pair.far))]
    sums = torch.stack([each.float().view(3, 16).sum(-1) for each in found])
    wanted = [[40.123, 32.309, 28.671], [66.006, 64.861, 74.25], [30.432, 25.388, 39.681]]
    torch.testing.assert_close(sums, torch.tensor(wanted), rtol=0, atol=2e-3)
