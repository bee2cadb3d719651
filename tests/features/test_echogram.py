import numpy as np
import pytest
import torch

from relrir_torch.dsp import convolve, delay
from relrir_torch.features.echogram import ECHOGRAM_SHAPE, SPAN_EDGES_TAPS, echogram_db
from relrir_torch.features.echogram_summaries import decay_times_s, direct_over_late_db, early_ratios_db
from relrir_torch.simulate.loudspeaker import loudspeaker_response
from tests.scenes import RATE, noise

ARRIVAL = torch.tensor([700.0])


def response(t60_s=0.5, direct_over_rest_db=0.0, floor_db=-90.0, seed=0):
    """A pulse, then noise that decays from 6 ms on, over a steady floor."""
    time_s = (torch.arange(RATE) - 700) / RATE
    tail = noise(1, seed) * 10 ** (-3 * time_s.clamp_min(0) / t60_s) * (time_s > 0.006)
    taps = tail / tail.norm() * 10 ** (-direct_over_rest_db / 20) + 10 ** (floor_db / 20) * noise(1, seed + 100)
    taps[700] = 1
    return taps[None]


def direct_over_rest_db(echogram):
    """Up to 2 ms after the arrival over all the rest, in the bands from 1 kHz up. Shape (batch, 2)."""
    energy, split = 10 ** (echogram[:, :, 3:7] / 10), SPAN_EDGES_TAPS.index(32)
    return 10 * (energy[..., :split].sum(-1) / energy[..., split:].sum(-1)).log10().mean(-1)


@pytest.mark.parametrize("ratio_db", [-8.0, 0.0, 15.0])
def test_the_shares_are_those_of_the_response(ratio_db):
    found = echogram_db(response(direct_over_rest_db=ratio_db), ARRIVAL)
    assert found.shape == (1, *ECHOGRAM_SHAPE)
    np.testing.assert_allclose((10 ** (found[:, :, :7] / 10)).sum(-1), 1, atol=1e-4)
    np.testing.assert_allclose(direct_over_rest_db(found), ratio_db, atol=0.7)
    # From 20 to 160 ms the tail holds 10^(-0.168) - 10^(-1.85) of its energy, which is -1.8 dB.
    assert direct_over_late_db(found).mean().item() == pytest.approx(ratio_db + 1.8, abs=1.2)


def test_delay_level_polarity_and_a_rough_arrival_change_nothing():
    expected = echogram_db(response(floor_db=-70), ARRIVAL)
    found = echogram_db(-1e-6 * delay(response(floor_db=-70), 123), ARRIVAL + 123)
    np.testing.assert_allclose(found, expected, atol=0.01)
    for error_taps in (-300, 40):
        found = echogram_db(response(floor_db=-70), ARRIVAL + error_taps)
        np.testing.assert_allclose(found[:, 0, :, 4:-1], expected[:, 0, :, 4:-1], atol=0.3)


def test_the_equalised_one_takes_a_loudspeakers_ringing_for_direct_sound():
    resonances = torch.tensor([[[1200.0, 2600, 4500]], [[14, 14, 14]], [[0.002, 0.002, 0.002]]])
    ringing = convolve(
        response(direct_over_rest_db=12), loudspeaker_response(torch.tensor([[300.0]]), *resonances, RATE)
    )
    plain_db, equalised_db = direct_over_rest_db(echogram_db(ringing, ARRIVAL))[0]
    assert 12 - equalised_db < 0.6 * (12 - plain_db) and plain_db < 10


def test_a_response_without_a_lead_shows_the_noise_at_its_end():
    taps = response(floor_db=-60)
    with_lead, without = echogram_db(taps, ARRIVAL), echogram_db(taps[:, 668:], ARRIVAL - 668)
    assert (with_lead - without)[:, :, 3:7, :2].mean().abs() < 1.5


def test_silence_and_a_lone_pulse_give_finite_numbers():
    taps = torch.zeros(2, 900)
    taps[1, 700] = 1
    found = echogram_db(taps, ARRIVAL.expand(2))
    assert found.isfinite().all() and decay_times_s(found).isfinite().all() and early_ratios_db(found).isfinite().all()


@pytest.mark.parametrize(("t60_s", "floor_db"), [(0.15, -90), (0.5, -90), (0.5, -55), (2.5, -70)])
def test_the_decay_time_is_found_above_the_noise(t60_s, floor_db):
    taps = torch.cat([response(t60_s, floor_db=floor_db, seed=seed) for seed in range(5)])
    assert decay_times_s(echogram_db(taps, ARRIVAL.expand(5))).median() == pytest.approx(t60_s, rel=0.12)
