"""The excerpt of an untimed pair is right if the room's true response turns its near signal into its far one."""

import numpy as np
import pytest
import torch
from scipy import signal

from relrir_torch.errors import InputError
from relrir_torch.identify.clock import GUARD_TAPS
from relrir_torch.ranging import estimate_distance
from relrir_torch.ranging.align.alignment import align_loudest
from relrir_torch.ranging.align.search import search
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.judge.one_way import one_way_crossing
from relrir_torch.ranging.listening import listen
from relrir_torch.ranging.path import MIN_SAMPLES_PER_TAP
from tests.ranging.devices import RATE, chirp, heard, hiss, listened, looped, one_way, recordings, silence

ANALYSIS_RATE = 16_000


def filtered(samples, edges_hz, kind, rate=RATE):
    return signal.sosfilt(signal.butter(8, edges_hz, kind, fs=rate, output="sos"), samples)


def code(seconds, seed=0):
    """Binary phase shifts of 5 kHz, 2,000 a second."""
    bits = np.sign(hiss(seconds, seed))[::16].repeat(16)
    return bits * np.sin(2 * np.pi * 5000 * np.arange(len(bits)) / RATE)


def far_of(*played):
    return one_way(np.concatenate(played), 50)[1]


def excerpt_of(near, far):
    return one_way_crossing(*listen(*recordings(near, far), may_be_brief=True)).match


def misfit_db(match):
    """How far the far signal is from the true room's answer to the near one, at the best delay, above 1 kHz."""
    near, far = (signal.resample_poly(each[0].numpy(), 8, 1) for each in (match.pair.near, match.pair.far))
    true = signal.resample_poly(heard(np.r_[near[::4], silence(0.1)])[1], 4, 1)
    true, far = (filtered(each, (1000, 7000), "band", 8 * ANALYSIS_RATE) for each in (true, far))
    late = signal.correlate(far, true).argmax() - len(true) + 1
    assert 0 < late < 8 * GUARD_TAPS
    return 10 * np.log10(np.sum((far[late:] - true[: len(far) - late]) ** 2) / np.sum(far**2))


def echo_s(match):
    """How long the far signal goes on after the near sound."""
    so_far = match.pair.near[0].double().square().cumsum(0)
    return (int((so_far > 0.9999 * so_far[-1]).sum()) - GUARD_TAPS) / ANALYSIS_RATE


def assert_right(match, least_db=-20):
    assert misfit_db(match) < least_db
    assert match.band and match.pair.near.shape[-1] >= 8192 * MIN_SAMPLES_PER_TAP


BRIEF_SOUNDS = {
    "a chirp of 20 ms": lambda: chirp(0.02, 2000, 15_000),
    "a code": lambda: code(0.7),
    "a burst from 4 kHz": lambda: filtered(hiss(1), (4000, 10_000), "band"),
    "a long sweep": lambda: chirp(2.5, 7500, 3000),
}


@pytest.mark.parametrize("name", BRIEF_SOUNDS)
def test_a_played_file_that_ends_with_its_sound_gets_the_whole_echo_through_rumble_and_hum(name):
    played = BRIEF_SOUNDS[name]()
    far = far_of(played)
    rumble, hum = filtered(hiss(len(far) / RATE, 3), 150, "low"), np.sin(2 * np.pi * 50 * np.arange(len(far)) / RATE)
    match = excerpt_of(played, far + 4 * far.std() * (rumble / rumble.std() + hum))
    assert_right(match)
    assert echo_s(match) > 0.45


@pytest.mark.parametrize(("seconds", "period_s"), [(0.02, 0.25), (0.5, 0.9)])
def test_one_repetition_is_taken_from_a_beacon(seconds, period_s):
    played = chirp(seconds)
    far = far_of(looped(played, period_s, 6))
    last, endless = (
        excerpt_of(played, far),
        excerpt_of(played, far[: round((0.7 + 5 * period_s) * RATE) + 2 * RATE // 100]),
    )
    assert_right(last)
    assert_right(endless)
    assert echo_s(last) > 0.45 and echo_s(endless) > period_s - seconds - 0.1


@pytest.mark.parametrize(("n_near", "n_far"), [(6, 6), (6, 9), (9, 6)])
def test_a_train_of_chirps_has_the_same_repetitions_in_both(n_near, n_far):
    near, far = np.r_[silence(1), looped(chirp(0.05), 0.5, n_near), silence(1)], far_of(looped(chirp(0.05), 0.5, n_far))
    assert_right(excerpt_of(near, far))


@pytest.mark.parametrize(
    ("near", "played"),
    [
        (code(1.2), np.r_[code(1.2)[: RATE // 2], code(0.7, 1)]),
        (code(0.5), np.r_[code(0.5), code(1, 1)]),
        (hiss(5), np.r_[hiss(5)[: 5 * RATE // 2], silence(2)]),
    ],
    ids=["other data after a preamble", "the preamble alone", "stopped halfway"],
)
def test_a_played_file_that_matches_in_part_is_cut_to_that(near, played):
    assert_right(excerpt_of(near, far_of(played)))


def test_a_recording_that_ends_early_is_not_read_as_silence():
    assert_right(excerpt_of(hiss(5), far_of(hiss(5))[: round(2.1 * RATE)]))


def test_a_faint_copy_of_a_sweep_and_a_loud_knock_are_passed_over():
    """A loudspeaker's distortion gives copies at other frequencies, and in a linear sweep those look like delays."""
    sweep, beep = chirp(3, 1000, 15_000), chirp(0.02)
    far = far_of(sweep, silence(1))
    for played, recorded in (
        (sweep, far + 0.05 * np.roll(far, round(0.8 * RATE))),
        (beep, far_of(beep, silence(1), 30 * hiss(0.002))),
    ):
        assert excerpt_of(played, recorded).clock.far_position(0) / ANALYSIS_RATE == pytest.approx(0.67, abs=0.01)


def test_either_file_is_found_anywhere_in_a_longer_one():
    far = np.r_[silence(40), far_of(chirp(0.1))]
    assert_right(excerpt_of(chirp(0.1), far + 1e-5 * hiss(len(far) / RATE, 1)))
    match = excerpt_of(hiss(45), heard(hiss(45)[39 * RATE :])[1, RATE : 4 * RATE])
    assert match.span.start / ANALYSIS_RATE == pytest.approx(40, abs=0.05)


@pytest.mark.parametrize(
    ("near", "played"),
    [
        (chirp(0.02), looped(hiss(0.003), 0.7, 3)),
        (hiss(0.02), looped(hiss(0.02, 1), 0.7, 3)),
        (code(0.1), code(2, 1)),
    ],
    ids=["knocks", "another burst", "another code"],
)
def test_a_brief_sound_is_not_found_in_other_ones(near, played):
    with pytest.raises(InputError, match="unrelated"):
        excerpt_of(near, far_of(played))


def test_only_an_unknown_clock_takes_a_brief_file_and_the_far_one_must_hold_its_echo():
    played = chirp(0.3, 100, 7900)
    far = far_of(played)[RATE // 2 :]
    assert estimate_distance(*recordings(played, far[: round(1.2 * RATE)]), clock="unknown").offset_s == pytest.approx(
        0.2, abs=0.01
    )
    with pytest.raises(InputError, match=r"far is too short: 0\.60 s, where 0\.8 s"):
        estimate_distance(*recordings(played, far[: round(0.6 * RATE)]), clock="unknown")
    with pytest.raises(InputError, match=r"near is too short: 0\.30 s, where 2 s"):
        estimate_distance(*recordings(played, far), clock="shared")


def test_a_long_sound_keeps_the_excerpt_of_the_timed_modes_with_a_talker_in_its_pause_and_a_knock():
    near, far = one_way(hiss(3))
    near[RATE : RATE + 300] += 100 * near.std() * hiss(1, 2)[:300]
    far[-RATE:] += heard(hiss(1, 1), 2)[1]
    near, far = listened(near, far)
    timed = Crossing.of(search(near, far, lambda candidate: align_loudest(near, far, candidate))).match
    assert torch.equal(one_way_crossing(near, far).match.pair.far, timed.pair.far)
