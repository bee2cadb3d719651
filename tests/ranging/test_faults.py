"""Each fault of a recorder or a room is measured through, or named."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from relrir_torch.errors import InputError
from relrir_torch.ranging import estimate_distance
from studies.fault_effects import write_encoded
from tests.ranging.devices import (
    DISTANCE_M,
    RATE,
    assert_right,
    chirp,
    estimate,
    heard,
    hiss,
    in_turn,
    looped,
    lose,
    noisy,
    on_own_clock,
    one_way,
    silence,
    with_probe,
)
from tests.scenes import SPACING_M, speech


@pytest.fixture(scope="module")
def voices(corpus):
    return [signal.resample_poly(speech(corpus, 5, seed), 2, 1) for seed in range(3)]


@pytest.fixture(scope="module")
def probe():
    return with_probe()


def test_hum_on_both_microphones(voices):
    for sound in (voices[0], chirp(0.1)):
        pair = one_way(sound)
        hum = signal.sawtooth(2 * np.pi * 60 * np.arange(pair.shape[1]) / RATE)
        hum = signal.sosfilt(signal.butter(4, 900, fs=RATE, output="sos"), hum)
        assert_right(estimate(*(pair + hum * pair[1].max())))


@pytest.mark.parametrize("source", [1, 2], ids=["a talker at the far device", "a television"])
def test_a_second_source(voices, source):
    own, other = heard(voices[0]), heard(voices[1], source)
    assert_right(estimate(*noisy(own + 1.5 * other * own[1].std() / other[1].std())))


def test_speech_in_noise_is_measured_or_the_noise_is_named(voices):
    assert_right(estimate(*in_turn(*voices[:2], snr_db=8), "two-way"))
    with pytest.raises(InputError, match="noise"):
        estimate(*in_turn(*voices[:2], snr_db=-22), "two-way")


def test_clipped_speech(voices):
    near, far = (each.clip(-0.08 * each.max(), 0.08 * each.max()) for each in in_turn(*voices[:2]))
    assert_right(estimate(near, on_own_clock(far), "two-way"), 0.05)


@pytest.mark.parametrize("range_db", [20, 45], ids=["moderate", "evens out the turns"])
def test_automatic_gain(probe, range_db):
    level = np.sqrt(signal.lfilter([3e-4], [1, 3e-4 - 1], probe**2))
    near, far = (probe / np.maximum(level, level.max() * 10 ** (-range_db / 20))).clip(-4, 4)
    assert_right(estimate(near, on_own_clock(far), "two-way"))


def test_taps_on_the_devices_are_no_turns():
    near, far = in_turn(chirp(0.5), chirp(0.5))
    near[-9000:-8700] += 3 * hiss(1, 1)[:300] * near.max()
    far[3000:3300] += 3 * hiss(1, 2)[:300] * far.max()
    assert_right(estimate(near, on_own_clock(far), "two-way"))


def test_a_device_that_hears_itself_best_by_a_later_path():
    """Dividing by such a near signal puts a ghost 0.75 ms before the arrival, which is 26 cm."""
    near, far = one_way(hiss(3))
    assert_right(estimate(near + 0.4 * np.roll(near, -24), far))


@pytest.mark.parametrize(("at_s", "count"), [(1.6, 320), (3.8, -64), (7.4, 1024), (9.0, -320), (12.7, 256)])
def test_the_probe_outvotes_lost_or_gained_samples(probe, at_s, count):
    result = estimate(probe[0], on_own_clock(lose(probe[1], at_s, count)), "two-way")
    assert_right(result)
    assert f"jumps by {abs(count) / 32:.2f} ms" in result.notes[0]
    assert not any("could not be checked" in note for note in result.notes)


def test_a_glitch_too_large_to_mend_gives_no_wrong_distance(probe):
    for count in (3200, 6400, 16_000):
        try:
            assert_right(estimate(probe[0], lose(probe[1], 7.4, count), "two-way"))
        except InputError as error:
            assert "lost" in str(error)


@pytest.mark.parametrize("far_late_s", [-3.9, -1.4, 0.7, 2.6])
def test_the_probes_buttons_need_not_be_pressed_together(far_late_s):
    near, far = with_probe(far_late_s)
    result = estimate(near, on_own_clock(far), "two-way")
    assert_right(result)
    assert not result.notes


def test_a_glitch_among_alternating_copies_of_one_beep_is_not_taken_for_the_flight():
    beeps = np.r_[looped(chirp(0.05), 1, 5), silence(1)]
    near, far = noisy(heard(beeps) + heard(np.roll(beeps, RATE // 2), 1))
    assert_right(estimate(near, on_own_clock(lose(far, 2.3, 300)), "two-way"))


def test_two_changes_of_turn_that_disagree_are_refused_with_their_time():
    first, second = in_turn(hiss(1), hiss(1, 1)), heard(np.r_[hiss(1, 2), 0 * hiss(1)])
    near, far = np.c_[first, noisy(second)]
    with pytest.raises(InputError, match=r"jumps between 1\.\d and 5\.\d s: samples were lost"):
        estimate(near, lose(far, 4.8, 200), "two-way")


@pytest.mark.parametrize(("at_s", "count"), [(1.7, 100), (4.9, -700)])
def test_under_a_shared_clock_the_distance_is_that_before_the_step(at_s, count):
    near, far = one_way(hiss(5))
    result = estimate(near, lose(far, at_s, count))
    assert_right(result)
    start_s, stop_s = (float(word) for word in result.notes[0].split("between ")[1].split()[:3:2])
    assert start_s - 0.2 < at_s < stop_s + 0.2 < at_s + 0.8
    assert ("far lost" if count > 0 else "far gained") in result.notes[0]


@pytest.mark.parametrize(("device", "at_s", "count"), [(0, 1.4, 100), (0, 2.0, -300), (1, 2.2, 130)])
def test_a_splice_in_a_sweep_is_named_with_its_file_and_time(device, at_s, count):
    takes = list(one_way(chirp(3, 100, 12_000, "logarithmic")))
    assert_right(estimate(*takes))
    takes[device] = lose(takes[device], at_s, count)
    with pytest.raises(InputError, match=f"sweep in {('near', 'far')[device]} clicks at {at_s} s.*lost or gained"):
        estimate(*takes)


def test_an_unclear_arrival_ends_the_search_for_the_clocks_offset():
    takes = in_turn(*[chirp(3, 100, 12_000, "logarithmic")] * 2)
    near, far = (take.clip(-0.3 * abs(take).max(), 0.3 * abs(take).max()) for take in takes)
    with pytest.raises(InputError, match=r"first arrival.*clipped"):
        estimate(near, on_own_clock(far), "two-way")


@pytest.mark.parametrize("leak", [lambda x: 0.01 * x, lambda x: 0.05 * x, lambda x: 0.02 * np.gradient(x)])
def test_crosstalk_is_taken_out(leak):
    near, far = one_way(hiss(3))
    result = estimate(near, far + leak(near))
    assert_right(result)
    assert "crosstalk" in result.notes[0]


def test_latency_that_the_echo_contradicts_must_be_given():
    near, far = one_way(hiss(3))
    late = np.roll(far, 1920)
    with pytest.raises(InputError, match=r"23\.6 m.*--latency-ms"):
        estimate(near, late)
    assert_right(estimate(near, late, latency_ms=60))
    assert estimate(near, late, latency_ms=0).distance_m == pytest.approx(3.1 + 0.06 * 343, abs=0.02)


def test_a_response_that_is_too_noisy_cannot_vouch_for_a_long_flight():
    near, far = one_way(hiss(3), snr_db=-9)
    late = np.roll(far, 384)
    with pytest.raises(InputError, match=r"7\.2 m, and the room's echo is too noisy.*--latency-ms"):
        estimate(near, late)
    assert_right(estimate(near, late, latency_ms=12))


def test_a_sound_above_the_band_of_the_features_cannot_vouch_for_a_long_flight():
    near, far = one_way(looped(chirp(0.1, 9000, 15_000), 0.5, 3))
    late = np.roll(far, 1280)
    with pytest.raises(InputError, match=r"16\.8 m.*too high in pitch.*--latency-ms"):
        estimate(near, late)
    assert_right(estimate(near, late, latency_ms=40))


@pytest.mark.parametrize("seed", [0, 1], ids=["mp3", "aac"])
def test_a_codecs_delay_must_be_declared_or_given(tmp_path, seed):
    near, far = (signal.resample_poly(each / each.max() / 2, 3, 2) for each in one_way(hiss(3)))
    soundfile.write(tmp_path / "near.wav", near, 48_000)

    def through_codec(declared, **settings):
        file = write_encoded(np.random.default_rng(seed), tmp_path / "far", far, 48_000, declared)
        return estimate_distance(tmp_path / "near.wav", file, clock="shared", near_offset_m=SPACING_M, **settings)

    assert_right(through_codec(True))
    with pytest.raises(InputError, match=r"codec's delay.*--latency-ms"):
        through_codec(False)
    assert_right(through_codec(False, latency_ms=(1105, 1024)[seed] / 48))


def test_a_dead_channel_points_to_the_channel_option(tmp_path):
    near, far = one_way(hiss(3))
    soundfile.write(tmp_path / "near.wav", near, RATE, "FLOAT")
    files, settings = (tmp_path / "near.wav", tmp_path / "far.wav"), {"clock": "shared", "near_offset_m": SPACING_M}
    for dead in (0 * far, 1e-3 * hiss(6, 4)[: len(far)]):
        soundfile.write(files[1], np.c_[dead, far], RATE, "FLOAT")
        with pytest.raises(InputError, match=r"far\.wav has 2 channels.*--far-channel"):
            estimate_distance(*files, **settings)
    assert_right(estimate_distance(*files, far_channel=2, **settings))


def test_a_large_drift_is_undone_and_a_larger_one_is_named():
    near, far = in_turn(hiss(3), hiss(3, 1))
    result = estimate(near, on_own_clock(far, drift_ppm=-420), "two-way")
    assert_right(result)
    assert result.drift_ppm == pytest.approx(-420, abs=2)
    for clock in ("two-way", "unknown"):
        with pytest.raises(InputError, match=r"drift apart by 1[23]\d\d ppm"):
            estimate(near, on_own_clock(far, drift_ppm=1300), clock)


def test_swapped_is_said_only_if_exchanging_the_files_helps():
    near, far = one_way(hiss(3))
    with pytest.raises(InputError, match="swapped"):
        estimate(far, near)
    for pair in ((far, np.roll(near, -RATE // 2)), (near, np.roll(far, -RATE // 50))):
        with pytest.raises(InputError, match="latency") as refusal:
            estimate(*pair)
        assert "swapped" not in str(refusal.value)


def test_the_interval_is_the_timings_precision_plus_an_allowance():
    wide, narrow = (estimate(*one_way(sound)) for sound in (hiss(3), chirp(0.2, 2000, 4500)))
    for result in (wide, narrow):
        assert result.allowance_m == pytest.approx(0.1 + 0.02 * 3.1, abs=0.001)
        assert np.abs(np.subtract(result.interval_m, result.distance_m)).max() == pytest.approx(
            result.precision_m + result.allowance_m
        )
    assert wide.precision_m < 0.03 and narrow.precision_m > 4 * wide.precision_m


def test_a_response_that_is_mostly_noise_has_no_t60_and_is_given_only_to_a_model_that_knows_the_noise():
    assert estimate(*one_way(hiss(3))).features["t60_s"] == pytest.approx(0.35, rel=0.3)
    pair = one_way(hiss(3), snr_db=-9)
    result = estimate(*pair)
    assert_right(result)
    assert result.features["t60_s"] is None
    low_m, high_m = estimate(*pair, "unknown").interval_m
    assert low_m < DISTANCE_M < high_m
    with pytest.raises(InputError, match="of the response at far is noise"):
        estimate(*pair, "unknown", model=Path(__file__).parents[1] / "stored/version_4/calibration")


def test_the_general_model_refuses_a_response_of_which_no_band_is_known():
    with pytest.raises(InputError, match="in no band does the response at far rise above the noise"):
        estimate(*one_way(hiss(3), snr_db=-16), "unknown")
