"""The imitations of a device's own processing, and a tiny loudspeaker's low cut."""

import pytest
import scipy.signal
import torch

from relrir_torch.randomness import Draws
from relrir_torch.simulate.loudspeaker import steep_low_cut
from relrir_torch.simulate.processing import automatically_gained, coded, noise_suppressed
from tests.scenes import RATE

NOISE, OTHER_NOISE = Draws(0, torch.arange(2)).normal("noise", 2 * RATE + 77)[:, None, None]


def setting(value):
    return torch.tensor([[float(value)]])


def ratio_db(sound, reference):
    return 20 * (sound.norm() / reference.norm()).log10().item()


@pytest.mark.parametrize("low_cut_hz", [400, 1500])
def test_the_low_cut_is_scipys_sixth_order_butterworth(low_cut_hz):
    taps = steep_low_cut(setting(low_cut_hz), RATE)[0]
    sections = scipy.signal.butter(6, low_cut_hz, "highpass", fs=RATE, output="sos")
    assert taps.numpy() == pytest.approx(scipy.signal.sosfilt(sections, scipy.signal.unit_impulse(len(taps))), abs=1e-6)


def test_suppression_lowers_steady_noise_and_keeps_a_loud_burst():
    sound, burst, rest = NOISE.clone(), slice(20_000, 24_000), slice(2000, 16_000)
    sound[..., burst] *= 100
    result = noise_suppressed(sound, setting(6), RATE)
    assert ratio_db(result[..., burst], sound[..., burst]) == pytest.approx(0, abs=0.05)
    assert -6 < ratio_db(result[..., rest], sound[..., rest]) < -3
    torch.testing.assert_close(noise_suppressed(sound, setting(0), RATE), sound, rtol=0, atol=1e-3)


@pytest.mark.parametrize(("range_db", "step_db"), [(20, 0), (1, 10)])
def test_automatic_gain_evens_out_a_step_as_far_as_its_range_allows(range_db, step_db):
    sound = NOISE.clone()
    sound[..., RATE:] *= 10 ** (12 / 20)
    result = automatically_gained(sound, setting(0.05), setting(range_db), RATE)
    assert ratio_db(result[..., 24_000:31_000], result[..., 8000:15_000]) == pytest.approx(step_db, abs=0.3)


def test_the_codec_adds_noise_at_its_snr_and_cuts_the_top():
    error = coded(NOISE, OTHER_NOISE, setting(8000), setting(15), RATE) - NOISE
    assert ratio_db(error, NOISE) == pytest.approx(-15, abs=0.4)
    narrow = coded(NOISE, OTHER_NOISE, setting(4000), setting(100), RATE)
    below, above = (
        torch.fft.rfft(narrow * torch.hann_window(narrow.shape[-1]))[..., hz] for hz in (slice(7000), slice(9000, None))
    )
    assert ratio_db(above, below) < -50


def test_silence_stays_silent():
    silence = 0 * NOISE
    assert not noise_suppressed(silence, setting(10), RATE).any()
    assert not automatically_gained(silence, setting(1), setting(10), RATE).any()
    assert not coded(silence, NOISE, setting(4000), setting(10), RATE).any()
