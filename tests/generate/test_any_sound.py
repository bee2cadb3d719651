"""The sounds of `signal=anything`, against their closed forms."""

import math

import numpy as np
import pytest
import scipy.signal
import torch

from relrir_torch.errors import InputError
from relrir_torch.generate import AnySound, any_sound, probes
from relrir_torch.generate.music import harmonics
from relrir_torch.randomness import Draws
from tests.scenes import RATE

DRAWS = Draws(0, torch.arange(24))
TIME_S = torch.arange(RATE, dtype=torch.float64) / RATE
BAND_HZ = torch.tensor([[2000.0, 5000.0]], dtype=torch.float64).expand(24, -1)


def play(corpus, rows=DRAWS.rows, **settings):
    signal = AnySound(corpus=corpus, **{"duration_s": 1.5, "shortest_s": 1.2} | settings)
    return signal, *signal.play(Draws(0, rows), rows % 10)


def power_share(sound, low_hz, high_hz):
    power = torch.fft.rfft(sound.double()).abs().square()
    frequency_hz = torch.fft.rfftfreq(sound.shape[-1], 1 / RATE)
    return (power * ((frequency_hz >= low_hz) & (frequency_hz <= high_hz))).sum(-1) / power.sum(-1)


def test_every_sweep_is_one_of_scipys_four():
    sweeps = probes.sweeps(DRAWS, BAND_HZ, TIME_S, torch.ones(24, 1, dtype=torch.float64)).numpy()
    wanted = [
        scipy.signal.chirp(TIME_S.numpy(), first_hz, 1, last_hz, method, phi=-90)
        for first_hz, last_hz in ((2000, 5000), (5000, 2000))
        for method in ("linear", "logarithmic")
    ]
    errors = np.abs(sweeps[:, None] - np.array(wanted)).max(-1)
    assert errors.min(-1).max() < 1e-5
    assert set(errors.argmin(-1)) == {0, 1, 2, 3}


@pytest.mark.parametrize("code", [probes.phase_codes, probes.frequency_codes, probes.chirp_codes])
def test_a_code_has_the_power_of_a_sine_and_fills_its_band(code):
    sound = code(DRAWS, BAND_HZ, TIME_S)
    torch.testing.assert_close(sound.square().mean(-1), torch.full((24,), 0.5), rtol=0.02, atol=0)
    assert power_share(sound, 2000, 5000).min() > 0.89  # The main lobe of rectangular chips holds 90.3%.
    assert power_share(sound, 2000, 3500).mean() == pytest.approx(0.47, abs=0.07)


def test_harmonics_equal_their_sum():
    cycles, ratio = 220 * TIME_S, torch.tensor(0.93)
    wanted = sum(ratio ** (k - 1) * (2 * math.pi * k * cycles).sin() for k in range(1, 37))
    found = harmonics(cycles, ratio, torch.tensor(36.0, dtype=torch.float64))
    torch.testing.assert_close(found, wanted.float(), rtol=0, atol=1e-3)


def test_another_voice_moves_every_frequency_by_its_speed():
    voices = any_sound._in_other_voice(probes.sine(1000 * TIME_S).expand(24, -1), DRAWS)
    pitch_hz = torch.fft.rfft(voices).abs().argmax(-1).double()
    torch.testing.assert_close(pitch_hz, 1000 * DRAWS.log_uniform("voice speed", 1, 0.7, 1.25)[:, 0], rtol=0, atol=1)


def test_a_probe_with_hard_edges_has_nothing_outside_its_band(corpus):
    signal, sound, clips = play(corpus, speech_share=0, music_share=0, probe_share=1)
    outside = 1 - power_share(sound, *signal.band_hz(DRAWS).split(1, -1))
    is_hard = DRAWS.chance("has hard edges", 0.5)[:, 0]
    assert outside[is_hard].max() < 1e-9 < outside[~is_hard].min()
    assert not any(clips)


def test_bands_start_anywhere_up_to_5_khz(corpus):
    low_hz, high_hz = AnySound(corpus=corpus).band_hz(Draws(0, torch.arange(4000))).T
    assert 20 <= low_hz.min() < 25 and 4900 < low_hz.max() <= 5000 and (high_hz - low_hz).min() >= 1000
    assert (low_hz > 3000).float().mean() == pytest.approx(0.3, abs=0.03)
    assert (high_hz == 8000).float().mean() == pytest.approx(0.7, abs=0.03)


def test_sounds_repeat_at_their_period_and_then_stop(corpus):
    signal, sound, _ = play(corpus, speech_share=0, music_share=0, probe_share=1)
    _, periods, n_played = signal._timing(DRAWS, torch.ones(24, 1, dtype=torch.bool))
    assert (n_played < RATE).any() and (n_played > 2 * periods + 2000).any()
    for row, period, end in zip(sound / sound.abs().amax(-1, keepdim=True), periods, n_played, strict=True):
        assert row[end + 900 :].abs().max() < 0.02
        if end > period + 2000:
            assert (row[1000 + period : end] - row[1000 : end - period]).abs().max() < 0.02


def test_a_row_does_not_depend_on_its_batch_and_names_its_clips(corpus):
    _, sound, clips = play(corpus)
    assert [bool(names) for names in clips] == DRAWS.chance("kind of sound", 0.3)[:, 0].tolist()
    for row in range(8):
        _, alone, own_clips = play(corpus, torch.tensor([row]))
        torch.testing.assert_close(alone[0], sound[row], rtol=0, atol=1e-4 * sound[row].abs().max())
        assert own_clips == [clips[row]]


@pytest.mark.parametrize("shares", [{"music_share": -0.1}, {"probe_share": 0.7}])
def test_impossible_shares_are_refused(corpus, shares):
    with pytest.raises(InputError, match="add up to 1 at most"):
        AnySound(corpus=corpus, **shares)
