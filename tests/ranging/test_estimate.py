import json

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import butter, sosfilt

from relrir_torch.audio.tables import read_table
from relrir_torch.dsp import convolve, delay, resample
from relrir_torch.errors import InputError
from relrir_torch.generate.rooms.response_files import load_response
from relrir_torch.ranging import Recording, estimate_distance
from relrir_torch.ranging.probe import probe_noise
from relrir_torch.simulate import Recorder
from relrir_torch.simulate.recorder import take_turns
from tests.scenes import RATE, SPACING_M, SPEAKER_M, at_distance, between, hear, noise, speech

OFFSETS = {"near_offset_m": SPACING_M, "far_offset_m": SPACING_M}


def estimate(near, far, clock="shared", rates=(RATE, RATE), **settings):
    pair = Recording.from_samples(near, rates[0], "near"), Recording.from_samples(far, rates[1], "far")
    return estimate_distance(*pair, clock=clock, **OFFSETS | settings)


def filtered(signal, band_hz, kind):
    return torch.tensor(sosfilt(butter(8, band_hz, kind, fs=RATE, output="sos"), signal)).float()


@pytest.fixture(scope="module")
def pair():
    near, far = hear(noise(5), 2.5)
    return near, Recorder().capture(far, RATE)


@pytest.mark.parametrize("sound", ["speech", "telephone band", "no bass"])
@pytest.mark.parametrize("distance_m", [0.4, 4.0])
def test_a_shared_clock_gives_the_centimetre(corpus, sound, distance_m):
    sounds = {
        "speech": speech(corpus, 8),
        "telephone band": filtered(noise(5), [300, 3400], "band"),
        "no bass": filtered(noise(5), 1200, "high"),
    }
    near, far = hear(sounds[sound], distance_m)
    result = estimate(near, -Recorder().capture(far, RATE))
    assert result.distance_m == pytest.approx(distance_m, abs=0.01)
    assert result.interval_m[0] < distance_m < result.interval_m[1] < distance_m + 0.3


def test_latency_temperature_and_rates(pair):
    near, far = pair
    late = resample(delay(far, 1600), RATE, 44_100)
    result = estimate(resample(near, RATE, 48_000), late, rates=(48_000, 44_100), latency_ms=100, temperature_c=0)
    assert result.distance_m == pytest.approx(2.45 * 331.1 / 343 + 0.05, abs=0.003)
    assert result.features["t60_s"] == pytest.approx(0.4, rel=0.3)


@pytest.mark.parametrize(
    ("sound", "offset_s", "swap"), [("noise", 27, False), ("same noise", -0.4, True), ("speech", 3, True)]
)
def test_two_way_cancels_offset_drift_and_gain(corpus, sound, offset_s, swap):
    sounds = {
        "noise": [noise(4), 0.2 * noise(4, 1)],
        "same noise": [noise(4)] * 2,
        "speech": [speech(corpus, 5, k) for k in (0, 1)],
    }
    heard, rms = take_turns(sounds[sound], between(torch.stack([torch.tensor(SPEAKER_M), at_distance(3.0)])), RATE)
    first, second = (1, 0) if swap else (0, 1)
    far = Recorder(offset_s, -140, 20, seed=1).capture(heard[second], RATE, rms[second])
    result = estimate(Recorder().capture(heard[first], RATE, rms[first]), far, "two-way")
    assert (result.distance_m, result.offset_s) == pytest.approx((3.0, offset_s), abs=0.005)
    assert result.drift_ppm == pytest.approx(-140, abs=0.5)
    if sound != "same noise":
        with pytest.raises(InputError, match="both devices play"):
            estimate(heard[first], far, "unknown")


def test_the_inaudible_probe_works_in_both_timed_modes():
    sounds = [probe_noise(4, (15_000, 20_000), seed) for seed in (0, 1)]
    heard, rms = take_turns(sounds, between(torch.stack([torch.tensor(SPEAKER_M), at_distance(2.0)]), 48_000), 48_000)
    near, far = heard[0], Recorder(0.7, 60).capture(heard[1], 48_000, rms[1])
    assert estimate(near, resample(far, 48_000, 44_100), "two-way", (48_000, 44_100)).distance_m == pytest.approx(
        2, abs=0.02
    )
    assert estimate(*heard[:, : 5 * 48_000], rates=(48_000, 48_000)).distance_m == pytest.approx(2, abs=0.02)
    with pytest.raises(InputError, match="made for audible sound"):
        estimate(near[: 5 * 48_000], far, "unknown", (48_000, 48_000))


def test_the_general_model_ignores_clock_and_gain_and_tells_near_from_far():
    near, *fars = hear(noise(8), 0.7, 3.5)
    plain = [estimate(near, Recorder().capture(far, RATE), "unknown") for far in fars]
    altered = estimate(near, Recorder(-2.2, 90, -20).capture(fars[1], RATE), "unknown")
    assert [each.distance_m for each in plain] == pytest.approx([0.7, 3.5], rel=0.3)
    assert altered.distance_m == pytest.approx(plain[1].distance_m, rel=0.05)
    assert altered.method == "general_model" and altered.interval_m[0] < 3.5 < altered.interval_m[1]


def test_a_short_sound_is_found_late_in_a_long_recording(pair):
    near, far = (torch.nn.functional.pad(each, (200 * RATE, 40 * RATE)) for each in pair)
    near[: 40 * RATE] += noise(40, 5)  # louder and longer, but the far device never hears it
    assert estimate(near, far + 1e-3 * torch.randn_like(far)).distance_m == pytest.approx(2.5, abs=0.01)


def test_measured_rooms_give_their_tape_distance(shared):
    misses_m = []
    for entry in read_table(shared / "air" / "manifest.csv", ["file", "distance_m"])[::12]:
        far = convolve(noise(4), load_response(entry.file("file"), RATE))
        result = estimate(noise(4), Recorder().capture(far, RATE), latency_ms=4, near_offset_m=0)
        misses_m.append(abs(result.distance_m - entry.distance_m()))
    assert np.median(misses_m) < 0.1 and max(misses_m) < 0.4


REFUSALS = {
    "unrelated": lambda near, far: (near, noise(5, 9)),
    "silent": lambda near, far: (near, 0 * far),
    "is silent": lambda near, far: (near, torch.randint(-1, 2, far.shape) / 32768),
    "too short": lambda near, far: (near[:RATE], far[:RATE]),
    "too little bandwidth": lambda near, far: hear((0.4 * torch.arange(5.0 * RATE)).sin(), 2.0),
    "little bandwidth": lambda near, far: (
        near,
        filtered(filtered(far, 600, "low"), 600, "low") + 0.003 * noise(5.5, 3),
    ),
    "same recording": lambda near, far: (near, near),
    "copies of one": lambda near, far: (near, 0.5 * near),
}


@pytest.mark.parametrize("clock", ["shared", "two-way", "unknown"])
@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_their_cause(pair, clock, cause):
    with pytest.raises(InputError, match=cause):
        estimate(*REFUSALS[cause](*pair), clock)


def test_refusals_of_one_clock_mode(pair, corpus):
    near, far = pair
    cases = [
        ((far, near), "swapped"),
        ((far, near, "unknown"), "swapped"),
        (hear(speech(corpus, 6), 0.5).flip(0), "swapped"),
        ((near, delay(far, RATE // 2)), "impossible delay"),
        ((near, Recorder(drift_ppm=120).capture(far, RATE)), "drift apart by 120 ppm"),
        ((near, torch.cat([far[:40_000], hear(noise(5), 1.0)[1, 40_000:]])), "a device moved"),
        ((near, far, "two-way"), "no turn of each"),
        ((*hear(speech(corpus, 8), 2.0), "two-way"), "no turn of each"),
        ((near, far, None), "shared .* two-way .* unknown"),
        ((speech(corpus, 8, 0), speech(corpus, 8, 1), "unknown"), "unrelated"),
    ]
    for arguments, cause in cases:
        with pytest.raises(InputError, match=cause):
            estimate(*arguments)


def test_the_command_takes_one_two_channel_file(pair, relrir, tmp_path):
    path, plot = tmp_path / "both.flac", tmp_path / "plot.png"
    soundfile.write(path, torch.stack(pair[::-1], -1) / 10, RATE, "PCM_24")
    status, output, _ = relrir("estimate", path, "--near-channel", 2, "--near-offset-m", 0.05, "--json", "--plot", plot)
    result = json.loads(output)
    assert status == 0 and result["distance_m"] == pytest.approx(2.5, abs=0.01) and result["clock"] == "shared"
    assert result["features"]["srr_db"] > 15 and plot.read_bytes().startswith(b"\x89PNG")
    for words, cause in [
        ((), "swapped"),
        (("--far-channel", 3), "no channel 3"),
        (("--plot", path), "must be a file ending"),
    ]:
        status, output, error = relrir("estimate", path, *words)
        assert (status, output, error.count("\n")) == (2, "", 1) and cause in error


def test_the_demos_walk_shows_its_interval_closing(relrir, tmp_path):
    status, output, _ = relrir("demo", "--walk", "--out", tmp_path)
    first, *_, last = (list(map(float, line.split())) for line in output.splitlines() if line[:1].isdigit())
    assert status == 0 and first[3] / first[2] > 4 > 1.5 > last[3] / last[2] and last[2] < last[4] < last[3]
    assert (tmp_path / "walk.png").stat().st_size and "--force" in relrir("demo", "--walk", "--out", tmp_path)[2]


def test_the_demo_finds_the_distance_that_it_simulated(relrir, tmp_path):
    status, output, _ = relrir("demo", "--clock", "two-way", "--distance-m", 1.5, "--out", tmp_path)
    assert status == 0 and "distance  1.50" in output
