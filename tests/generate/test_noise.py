"""Recorded noise in the room, and an interfering talker's own speech."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from scipy import signal

from relrir_torch.audio.corpus import SAMPLE_DIR, load_noise
from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.data import load_run
from relrir_torch.errors import InputError
from relrir_torch.generate import Devices, InaudibleProbe, Noise, Speech, WhiteNoise
from relrir_torch.generate.pairs import record
from relrir_torch.mic_array import MicArray
from tests.scenes import RATE, TINY, TINY_ROOM, measured_rooms, noise, tiny_recipe

ROWS = torch.arange(10)
LINE = MicArray([[0, 0, 0], [0.05, 0, 0], [0.2, 0, 0]])
SPEECH = sorted(SAMPLE_DIR.glob("*.flac"))


def folder_of(path, rate_hz=RATE, **sounds):
    path.mkdir(exist_ok=True)
    for name, samples in sounds.items():
        soundfile.write(path / f"{name}.wav", np.asarray(samples), rate_hz, "FLOAT")
    return path


def tone(frequency_hz, seconds, rate_hz=RATE):
    return 0.2 * np.sin(2 * np.pi * frequency_hz / rate_hz * np.arange(round(seconds * rate_hz)))


def samples_of(corpus):
    return corpus.read_frames(torch.arange(corpus.bounds[-1] // 480)).flatten().numpy()


def added(recipe, **without):
    """What the near and the far microphones hear beyond the same recipe `without` something, and that recipe's far."""
    noisy, clean = (record(each, ROWS).pair for each in (recipe, replace(recipe, **without or {"noise": None})))
    return (noisy.near - clean.near).numpy(), (noisy.far - clean.far).numpy(), clean.far.numpy()


def power_db(sound):
    return 10 * np.log10(np.square(sound).reshape(len(sound), -1).mean(-1))


@pytest.fixture(scope="module")
def hiss(tmp_path_factory, cache_dir):
    """One recording of 20 s."""
    return load_noise(folder_of(tmp_path_factory.mktemp("hiss"), hiss=0.1 * noise(20)), cache_dir)


@pytest.mark.parametrize("n_folds", [10, 18])
def test_one_recording_gives_each_fold_its_own_part(hiss, cache_dir, n_folds):
    corpus = load_noise(hiss.arguments["source"], cache_dir, n_folds)
    assert len(set(corpus.names)) == n_folds and np.diff(corpus.bounds).min() > 0.9 * RATE
    assert np.corrcoef(samples_of(corpus), noise(20)[: corpus.bounds[-1]])[0, 1] > 0.99  # all of it, and each part once
    assert set(corpus.clip_contents) == set(hiss.clip_contents) and len(set(hiss.clip_contents)) == 10


def test_a_hum_is_noise_whatever_its_rate_channels_offset_and_silences(tmp_path):
    hum = np.pad(tone(100, 30, 44_100) + tone(3, 30, 44_100), 88_200)
    stereo = np.stack([0.99 * hum, -hum], 1) + 0.3
    folder = folder_of(tmp_path / "noise", 44_100, hum=stereo, click=np.ones(99), silence=np.zeros(44_100))
    corpus = load_noise(folder, tmp_path)
    assert len(corpus.names) == 10 and all(name.startswith("hum.wav#") for name in corpus.names)
    frames = samples_of(corpus).reshape(-1, 480).astype(float)
    power = np.square(np.abs(np.fft.rfft(frames))).mean(0)
    assert power[3] > 0.99 * power.sum() and frames.std(-1).min() > 0  # 100 Hz is the third bin


@pytest.mark.parametrize(
    ("sound", "cause"), [(np.full(RATE, 0.3), "no noise was found"), (tone(440, 2), "2.0 s of noise.* too little")]
)
def test_too_little_noise_is_refused(tmp_path, sound, cause):
    with pytest.raises(InputError, match=cause):
        load_noise(folder_of(tmp_path / "noise", only=sound), tmp_path)


@pytest.mark.parametrize("field", ["point", "diffuse"])
def test_each_fold_hears_only_the_clips_that_it_names(tmp_path, field):
    folder = folder_of(tmp_path / "noise", **{str(k): tone(500 * (k + 1), 0.6) for k in range(10)})
    recipe = tiny_recipe(noise=Noise(corpus=load_noise(folder, tmp_path), field=field))
    near, far, _ = added(recipe)
    for sound in (near, far):
        frequency_hz, power = signal.welch(sound, RATE)
        assert frequency_hz[power.argmax(-1)].tolist() == [500 * (k + 1) for k in range(10)]
    assert [set(names.split("|")) for names in record(recipe, ROWS).clips] == [{f"noise:{k}.wav"} for k in range(10)]


@pytest.mark.parametrize("array", [None, LINE], ids=["single", "array"])
@pytest.mark.parametrize("field", ["point", "diffuse"])
def test_the_noise_has_its_level_whatever_the_far_devices_gain(hiss, field, array):
    recipe = tiny_recipe(noise=Noise(corpus=hiss, field=field, level_db=-6), array=array)
    near, far, clean = added(recipe)
    np.testing.assert_allclose(power_db(far) - power_db(clean), -6, atol=0.01)
    assert np.abs(power_db(near) - power_db(far)).max() < (0.5 if field == "diffuse" else 15)
    other_near, far, clean = added(replace(recipe, devices=Devices(gain_db=20)))
    np.testing.assert_allclose(power_db(far) - power_db(clean), -6, atol=0.01)
    np.testing.assert_allclose(power_db(other_near), power_db(near), atol=0.01)
    _, far, clean = added(replace(recipe, noise=replace(recipe.noise, spread_db=10)))
    assert 5 < np.abs(power_db(far) - power_db(clean) + 6).max() <= 10


def test_diffuse_noise_has_the_coherence_of_a_diffuse_field(hiss):
    near, far, _ = added(tiny_recipe(noise=Noise(corpus=hiss), array=LINE, signal=WhiteNoise(duration_s=3)))

    def coherence(first, second):
        cross, *own = (signal.csd(*pair, RATE)[1].mean(0) for pair in ((first, second), (first,) * 2, (second,) * 2))
        return (cross / np.sqrt(own[0] * own[1]))[1:-1]

    frequency_hz = np.fft.rfftfreq(256, 1 / RATE)[1:-1]
    for mic, gap_m in ((1, 0.05), (2, 0.2)):
        assert np.abs(coherence(far[:, 0], far[:, mic]) - np.sinc(2 * frequency_hz * gap_m / 343)).max() < 0.1
    assert np.abs(coherence(near, far[:, 0])).max() < 0.1


def test_diffuse_noise_rises_and_falls_with_the_recording_up_to_its_last_sample(tmp_path):
    gusts = {str(k): 0.1 * noise(0.6, k) * torch.tensor([1, 0.1]).repeat_interleave(4800) for k in range(10)}
    corpus = load_noise(folder_of(tmp_path / "noise", **gusts), tmp_path)
    near, far, _ = added(tiny_recipe(noise=Noise(corpus=corpus), signal=WhiteNoise(duration_s=16_383 / RATE)))
    near_db, far_db = (power_db(sound[:, :16_000].reshape(-1, 800)) for sound in (near, far))
    assert np.ptp(np.percentile(far_db.reshape(10, -1), [20, 80], axis=1), axis=0) == pytest.approx([20] * 10, abs=2)
    assert np.corrcoef(near_db, far_db)[0, 1] > 0.95 and (np.abs(far).max(-1) < 8 * far.std(-1)).all()


def test_a_point_source_is_one_wave_from_another_place_than_the_talker(hiss):
    room = replace(TINY_ROOM, reflection=0.0)

    def lags(near, far):
        return np.array([signal.correlate(*pair).argmax() - (RATE - 1) for pair in zip(far, near, strict=True)])

    near, far, _ = added(tiny_recipe(room=room, noise=Noise(corpus=hiss, field="point")))
    assert min(signal.coherence(near, far, nperseg=4096)[1].mean(-1)) > 0.9
    talks = tiny_recipe(room=room, devices=Devices(talker_db=0, talker_corpus=hiss))
    assert np.median(np.abs(lags(near, far) - lags(*added(talks, devices=Devices())[:2]))) > 10


def test_a_measured_room_takes_diffuse_noise_and_its_played_signal_stays_clean(hiss, tmp_path):
    recipe = tiny_recipe(room=measured_rooms(tmp_path), signal=WhiteNoise(duration_s=1.5), noise=Noise(corpus=hiss))
    near, far, clean = added(recipe)
    assert not near.any() and power_db(far) - power_db(clean) == pytest.approx([-10] * 10, abs=0.01)
    with pytest.raises(InputError, match="point needs a simulated room"):
        replace(recipe, noise=Noise(corpus=hiss, field="point"))
    with pytest.raises(InputError, match="audible signal"):
        tiny_recipe(signal=InaudibleProbe(), noise=recipe.noise)


def test_recorded_pairs_take_no_noise(hiss, tmp_path):
    folder_of(
        tmp_path, **{f"{mic}{k}": 0.1 * noise(1, k + 3 * (mic == "far")) for mic in ("near", "far") for k in range(3)}
    )
    lines = [f"near{k}.wav,far{k}.wav,{k + 1}" for k in range(3)]
    (tmp_path / "pairs.csv").write_text("\n".join(["near,far,distance_m", *lines]))
    words = ["room=recorded", f"room.manifest={tmp_path / 'pairs.csv'}", f"noise.corpus={hiss.arguments['source']}"]
    with pytest.raises(InputError, match="cannot be added to recorded pairs"):
        build_recipe(compose("train", [*words, f"cache_dir={tmp_path}"]))


def test_the_key_follows_the_noises_content_and_not_its_folder(tmp_path):
    def key(name, seed, **settings):
        corpus = load_noise(folder_of(tmp_path / name, hiss=0.1 * noise(4, seed)), tmp_path)
        return tiny_recipe(noise=Noise(corpus=corpus, **settings)).key().digest

    first = key("a", 0)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert tiny_recipe(noise=Noise(corpus=tmp_path / "b")).key().digest == first
    assert (
        len({first, key("a", 1), key("a", 1, field="point"), key("a", 1, level_db=0), tiny_recipe().key().digest}) == 5
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("noise.level_db=0", "noise.level_db needs noise.corpus"),
        ("noise=SPEECH", "did you mean noise.corpus="),
        ("noise.corpus=SPEECH noise.field=near", "'diffuse' or 'point'"),
        ("noise.corpus=SPEECH noise.level_db=99", "level_db must be -100 to 40"),
        ("noise.corpus=SPEECH/00.flac", "is a file"),
        ("noise.corpus=SPEECH signal=speech", "signal.corpus and noise.corpus share 30 file"),
        ("devices.talker_corpus=SPEECH", "needs a talker_db"),
    ],
)
def test_bad_settings_are_refused(words, cause, cache_dir):
    with pytest.raises(InputError, match=cause):
        build_recipe(compose("train", [*words.replace("SPEECH", str(SAMPLE_DIR)).split(), f"cache_dir={cache_dir}"]))


@pytest.mark.parametrize(
    ("changes", "is_reversed", "is_echo"),
    [({}, None, True), ({}, True, False), ({"array": LINE}, None, False), ({"source": "voice"}, None, False)],
)
def test_a_talker_is_kept_from_saying_what_the_signal_says(corpus, changes, is_reversed, is_echo):
    devices = Devices(talker_db=0, talker_corpus=corpus, talker_reversed=is_reversed)
    room, speech = replace(TINY_ROOM, reflection=0.0), Speech(corpus=corpus, duration_s=6)
    _, talker, played = added(tiny_recipe(room=room, signal=speech, devices=devices, **changes), devices=Devices())
    np.testing.assert_allclose(power_db(talker), power_db(played), atol=0.01)
    pairs = zip(*(each.reshape(10, -1, each.shape[-1])[:, 0] for each in (talker, played)), strict=True)
    alike = max(np.abs(signal.correlate(a, b)).max() / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs)
    assert alike > 0.6 if is_echo else alike < 0.25


def test_a_job_names_its_noise_and_talker_and_a_saved_model_is_tested_on_other_noise(relrir, hiss, tmp_path, cache_dir):
    (tmp_path / "talker").mkdir()
    for clip in SPEECH[:10]:
        shutil.copy(clip, tmp_path / "talker")
    talks = ["devices.talker_db=-10", f"devices.talker_corpus={tmp_path / 'talker'}"]
    words = [*TINY.split()[:-1], f"noise.corpus={hiss.arguments['source']}", f"cache_dir={cache_dir}"]
    status, output, _ = relrir(
        "train", *words, *talks, "model=nearest", "estimator=wiener", f"out_dir={tmp_path / 'a'}"
    )
    results = json.loads((tmp_path / "a" / "results.json").read_text())
    assert status == 0 and hiss.description in output and "folder talker (10 clips" in results["talker"]["corpus"]
    assert results["noise"] == {
        "corpus": hiss.description,
        "field": "diffuse",
        "level_db": -10,
        "spread_db": 0,
        "share": None,
    }
    assert relrir("train", *words, f"pretrained={tmp_path / 'a/models/nearest'}", f"out_dir={tmp_path / 'b'}")[0] == 0
    first, second = (load_run(tmp_path / name, ["fold", "clips"]).load() for name in "ab")
    learnt, tested = (set("|".join(clips).split("|")) for clips in (first["clips"][first["fold"] > 0], second["clips"]))
    assert len(learnt) == 9 and tested == {f"noise:{hiss.names[0]}"}
    with pytest.raises(InputError, match=r"signal\.corpus and devices\.talker_corpus share 10 file"):
        build_recipe(compose("train", ["signal=speech", *talks, f"cache_dir={cache_dir}"]))
