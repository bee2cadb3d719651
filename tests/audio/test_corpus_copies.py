import shutil

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import resample_poly

from relrir_torch.audio.corpus import SAMPLE_DIR, load_corpus
from relrir_torch.errors import InputError

CLIPS = sorted(SAMPLE_DIR.glob("*.flac"))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "speech").mkdir()
    for clip in CLIPS[:10]:
        shutil.copy(clip, tmp_path / "speech")
    return tmp_path / "speech"


def all_frames(corpus):
    return corpus.read_frames(torch.arange(corpus.bounds[-1] // 480))


@pytest.mark.parametrize(
    ("suffix", "rate_hz", "gain", "start", "subtype"),
    [
        ("wav", 16_000, 1, 0, "PCM_16"),
        ("wav", 16_000, 0.9, 0, "PCM_U8"),
        ("aiff", 44_100, -0.05, 0, "PCM_24"),
        ("wav", 8_000, 0.5, 0, "GSM610"),
        ("mp3", 22_050, 0.5, 0, None),
        ("ogg", 16_000, 0.5, 0, "OPUS"),
        ("wav", 16_000, 0.5, 12_345, "FLOAT"),
    ],
)
def test_a_clip_under_other_bytes_counts_once(folder, tmp_path, suffix, rate_hz, gain, start, subtype):
    alone = load_corpus(folder, tmp_path)
    samples, own_rate_hz = soundfile.read(CLIPS[3])
    copy = gain * resample_poly(samples[start:], rate_hz, own_rate_hz)
    soundfile.write(folder / f"03_copy.{suffix}", copy, rate_hz, subtype)
    both = load_corpus(folder, tmp_path)
    assert both.names == alone.names and torch.equal(all_frames(both), all_frames(alone))
    assert both.clip_contents == alone.clip_contents and len(set(both.clip_contents)) == 10
    # The store's name is the key under which rows with the copy in them may have been cached.
    assert both.fingerprint != both.path.stem and alone.fingerprint == alone.path.stem


def test_a_long_recording_beside_its_sentences_adds_nothing(folder, tmp_path):
    sentences = [soundfile.read(clip) for clip in CLIPS[:10]]
    soundfile.write(folder / "whole.wav", np.concatenate([samples for samples, _ in sentences]), sentences[0][1])
    assert load_corpus(folder, tmp_path).names == [clip.name for clip in CLIPS[:10]]


def test_copies_do_not_fill_the_folds(folder, tmp_path):
    (folder / CLIPS[9].name).unlink()
    soundfile.write(folder / "copy.wav", *soundfile.read(CLIPS[0]))
    with pytest.raises(InputError, match="9 different clip"):
        load_corpus(folder, tmp_path)


def test_one_speakers_real_sentences_are_all_kept(shared, tmp_path):
    corpus = load_corpus(shared / "ljspeech", tmp_path)
    assert len(corpus.names) == 70 and corpus.fingerprint == corpus.path.stem
