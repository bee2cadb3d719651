"""Arrays and tensors in place of sound files."""

import numpy as np
import pytest
import torch

from relrir_torch import InputError, estimate_distance, load_model, track_distance
from relrir_torch.audio.samples import as_sources
from relrir_torch.models import ProfileRidge
from relrir_torch.models.saved import GENERAL_MODEL_DIR
from relrir_torch.ranging import Recording
from relrir_torch.simulate import Recorder
from tests.scenes import RATE, SPACING_M, hear, noise


@pytest.fixture(scope="module")
def pair():
    near, far = hear(noise(4), 2.5)
    return near, Recorder().capture(far, RATE)


@pytest.mark.parametrize(
    "samples",
    [
        np.array([3, 2, 1], np.float32)[::-1],
        np.array([[1.0], [2], [3]]),
        torch.tensor([[1.0, 2, 3]], requires_grad=True),
    ],
)
def test_one_channel_is_read_in_any_usual_form(samples):
    recording, _ = as_sources(samples, None, 48_000.0)
    assert recording.read(0, recording.n_samples).tolist() == [1, 2, 3]
    assert repr(recording) == "<Recording: near, 0.00 s at 48000 Hz>"


@pytest.mark.parametrize(
    "samples",
    [
        np.array([-(2**15), 0, 2**14], np.int16),
        torch.tensor([-(2**31), 0, 2**30], dtype=torch.int32),
        np.array([0, 128, 192], np.uint8),
    ],
)
def test_integers_have_the_level_that_they_have_in_a_file(samples):
    recording, _ = as_sources(samples, None, 48_000)
    assert recording.read(0, 3).tolist() == [-1, 0, 0.5]


def test_an_arrays_channels_become_one_recording_each():
    _, channels = as_sources("near.wav", np.arange(6.0).reshape(2, 3), RATE)
    assert [each.read(0, 3).tolist() for each in channels] == [[0, 1, 2], [3, 4, 5]]


def test_a_saved_model_takes_two_waveforms_to_metres(pair):
    wrapped = (Recording.from_samples(each, RATE) for each in pair)
    expected_m = estimate_distance(*wrapped, clock="unknown", model=GENERAL_MODEL_DIR).distance_m
    opened = load_model(GENERAL_MODEL_DIR)
    for model in (opened, opened[0]):
        found = estimate_distance(pair[0].numpy(), pair[1], sample_rate_hz=RATE, clock="unknown", model=model)
        assert found.distance_m == expected_m


def test_a_track_is_made_from_samples(pair):
    track = track_distance(*pair, sample_rate_hz=RATE, clock="shared", near_offset_m=SPACING_M)
    assert track.fixes[-1].distance_m == pytest.approx(2.5, abs=0.05)
    with pytest.raises(InputError, match="one far microphone"):
        track_distance(pair[0], torch.stack(pair), sample_rate_hz=RATE, clock="shared")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sample_rate_hz": None}, "near is given as samples, so their rate is needed: pass sample_rate_hz"),
        ({"sample_rate_hz": 44.1}, "positive whole number, got 44.1"),
        ({"near": "a.wav", "far": "b.wav"}, "only for arrays and tensors"),
        ({"far": np.ones((9000, 2))}, r"far must be one channel of shape \(time,\), got \(9000, 2\)"),
        ({"far": np.ones((2, 9000))}, "unless array_m gives"),
        ({"near": np.ones(9, complex)}, "real numbers"),
        ({"near": [0.1, 0.2], "far": [0.2, 0.1]}, "a NumPy array or a tensor, got list"),
        ({"far_channel": 2}, "far_channel chooses among a file's channels"),
        ({"model": torch.nn.Identity()}, "what load_model returns, got Identity"),
        ({"model": ProfileRidge()}, "how its inputs are made"),
    ],
)
def test_wrong_samples_and_models_are_refused_with_their_cause(pair, changes, cause):
    with pytest.raises(InputError, match=cause):
        estimate_distance(**{"near": pair[0], "far": pair[1], "sample_rate_hz": RATE, "clock": "shared"} | changes)
