"""`model=single_channel`, and estimating from the far recording alone."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import resample_poly

from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_models
from relrir_torch.data import Dataset
from relrir_torch.dsp import delay
from relrir_torch.errors import InputError
from relrir_torch.generate import WhiteNoise
from relrir_torch.models import SingleChannelNet, save_model
from relrir_torch.models.domain import ANY_ROOM_M
from relrir_torch.models.saved import GENERAL_MODEL_DIR
from relrir_torch.models.sensitivity import Sensitivity
from relrir_torch.models.single_channel import _frames
from relrir_torch.pipeline.benchmark import run_benchmark
from relrir_torch.ranging import Recording, estimate_distance
from relrir_torch.rows import in_memory, take
from tests.scenes import RATE, measured_rooms, noise, tiny_recipe

RECIPE = tiny_recipe(signal=WhiteNoise(duration_s=2.1))
SMALL = {"attention_widths": [2], "widths": [4, 8, 8], "recurrent_width": 8}


@pytest.fixture(scope="module")
def rows(cache_dir):
    return in_memory(Dataset(RECIPE, 48, cache_dir).load(["far", "distance_m"]))


@pytest.fixture(scope="module")
def fitted(rows):
    (model,) = build_models(compose("train", ["model=single_channel"])).values()
    model = replace(model, module=model.module | SMALL, epochs=6, learning_rate=0.003, batch_size=4)
    return model.fit(take(rows, slice(40)), take(rows, slice(40, None)))


@pytest.fixture(scope="module")
def folder(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("single_channel")
    save_model(folder, fitted, RECIPE.preprocessing)
    return folder


def test_it_trains_and_is_found_to_need_neither_clock_nor_gain(fitted):
    curve = fitted.fitted.report["curve"]
    assert curve[-1] < curve[0]
    assert fitted.sensitivity == Sensitivity(sees_delay=False, sees_level=False)


def test_its_frames_move_with_the_sound_and_leave_out_the_onset_and_the_padding():
    far = torch.nn.functional.pad(noise(1.5), (0, 8000))[None]
    frames = _frames(far, at_random=False)[0][0]
    assert frames.all() and not torch.isin(frames[0, :4], far[0, :1600]).all()
    later = _frames(delay(far, 211), at_random=False)[0][0]
    assert torch.equal(later[:80], frames[:80]) or torch.equal(later[1:81], frames[:80])


def test_in_training_where_a_known_sound_is_cut_does_not_tell_its_delay():
    delays = torch.randint(470, (400, 1))
    frames, _ = _frames((torch.arange(16_000) + 1000.0 - delays), at_random=True)
    for heard in (frames.amin((1, 2)), frames.amax((1, 2))):
        assert abs(np.corrcoef(heard, delays[:, 0])[0, 1]) < 0.25


@torch.no_grad()
def test_at_full_size_it_ignores_the_level_and_takes_silence_and_arrays():
    network, far = SingleChannelNet().eval(), noise(1)[None]
    answers = network(torch.cat([far, 1e-6 * far, 0 * far]))
    assert answers.isfinite().all() and torch.allclose(answers[1], answers[0], atol=1e-5)
    assert torch.allclose(network(torch.stack([far, 0 * far], 1)), answers[1:].mean(), atol=1e-5)
    with pytest.raises(InputError, match="at least 16000 samples"):
        network(far[:, :8000])


def test_one_file_gives_the_answer_of_its_row(fitted, folder, rows, relrir, tmp_path):
    far, expected_m = rows["far"][47], fitted.predict_m(take(rows, [47]))[0]
    soundfile.write(tmp_path / "far.wav", far, RATE, "FLOAT")
    found = estimate_distance(tmp_path / "far.wav", clock="unknown", model=folder)
    assert found.distance_m == pytest.approx(expected_m, rel=1e-3) and found.interval_m == ANY_ROOM_M
    assert found.offset_s is None and len(found.notes) == 1 and "widened" in found.notes[0]
    assert json.loads(json.dumps(found.as_dict()))["method"] == "trained_model"

    late = Recording.from_samples(resample_poly(np.pad(far, 3 * RATE) / 50, 3, 1), 3 * RATE)
    assert estimate_distance(late, clock="unknown", model=folder).distance_m == pytest.approx(expected_m, rel=0.02)

    soundfile.write(tmp_path / "both.wav", np.stack([0 * far, far], 1), RATE, "FLOAT")
    second = estimate_distance(tmp_path / "both.wav", clock="unknown", model=folder)
    assert second.distance_m == found.distance_m and "only channel 2" in second.notes[0]
    with pytest.raises(InputError, match="is silent"):
        estimate_distance(tmp_path / "both.wav", clock="unknown", model=folder, near_channel=1, far_channel=1)

    command = "estimate", tmp_path / "far.wav", "--clock", "unknown", "--model", folder
    status, printed, _ = relrir(*command)
    assert status == 0 and f"{found.distance_m:.3f} m" in printed and "unknown: one recording" in printed
    status, _, error = relrir(*command, "--plot", tmp_path / "plot.png")
    assert status and "no response to draw" in error


def test_one_file_is_refused_with_another_model_or_clock(folder, rows, tmp_path):
    soundfile.write(tmp_path / "far.wav", rows["far"][0], RATE, "FLOAT")
    for options in ({"clock": "unknown"}, {"clock": "unknown", "model": GENERAL_MODEL_DIR}, {"model": folder}):
        with pytest.raises(InputError, match=r"has one channel.*reads nothing but `far`"):
            estimate_distance(tmp_path / "far.wav", **options)


def test_a_model_that_reads_the_onset_or_the_level_says_so(fitted, rows, tmp_path):
    save_model(tmp_path, replace(fitted, sensitivity=Sensitivity(True, True)), RECIPE.preprocessing)
    notes = estimate_distance(Recording.from_samples(rows["far"][0], RATE), clock="unknown", model=tmp_path).notes
    assert "delay" in notes[0] and "level" in notes[1]


def test_an_interval_that_is_wider_than_any_room_is_kept_but_not_below_zero(fitted, folder, rows, monkeypatch):
    monkeypatch.setattr(type(fitted), "interval", lambda *_: np.array([[-1.0, 9.0]]))
    recording = Recording.from_samples(rows["far"][0], RATE)
    assert estimate_distance(recording, clock="unknown", model=folder).interval_m == (0, 9)


def test_it_goes_through_the_benchmark(folder, cache_dir, tmp_path):
    results = run_benchmark({"alone": folder}, measured_rooms(tmp_path).manifest, cache_dir=cache_dir)
    assert results["models"]["alone"]["first_refusal"] is None and results["relative_error_pct"]["alone"] > 0
