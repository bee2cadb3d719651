import contextlib
import csv

import av
import numpy as np
import pytest
import soundfile
import torch

from relrir_torch.audio import decode
from relrir_torch.audio.files import read_audio
from relrir_torch.audio.recording import Recording
from relrir_torch.dsp import resample
from relrir_torch.errors import InputError

TIME_S = np.arange(3 * 48_000) / 48_000
STEREO = np.stack([0.25 * np.sin(2 * np.pi * 440 * TIME_S), 0.05 * np.sin(2 * np.pi * 1000 * TIME_S)], -1)
FORMS = [("wav", "WAV", kind) for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")] + [
    ("wav", "WAVEX", "PCM_24"),
    ("wav", "RF64", "PCM_16"),
    ("flac", "FLAC", "PCM_24"),
    ("aiff", "AIFF", "PCM_16"),
    ("ogg", "OGG", "VORBIS"),
    ("mp3", "MP3", "MPEG_LAYER_III"),
    ("m4a", None, None),
]


def write(path, container, subtype):
    if container:
        return soundfile.write(path, STEREO, 48_000, subtype, format=container)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("aac", 48_000)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(STEREO.T, np.float32), "fltp", "stereo")
        frame.sample_rate, frame.pts = 48_000, 0
        file.mux(stream.encode(frame) + stream.encode(None))


@pytest.mark.parametrize(("suffix", "container", "subtype"), FORMS)
def test_every_form_keeps_level_timing_and_channels_and_a_cut_file_gives_its_start(
    tmp_path, suffix, container, subtype
):
    path = tmp_path / f"take.{suffix}"
    write(path, container, subtype)
    samples, rate_hz = read_audio(path)
    assert rate_hz == 48_000
    misses = [(samples.T.numpy()[9 + lag : 140_000 + lag] - STEREO[9:140_000]).std(0).max() for lag in (0, -1, 1)]
    assert misses[0] == min(misses) < 0.012
    assert torch.equal(Recording.open(path, 2).read(100, 50), samples[1, 100:150])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    if suffix == "m4a":  # Its index is at its end.
        with pytest.raises(InputError, match="cut short"):
            read_audio(path)
    elif suffix != "ogg":  # This short Ogg file has its sound in one page.
        start = read_audio(path)[0]
        assert 0.5 < start.shape[1] / samples.shape[1] < 0.7
        assert torch.equal(start[:, :-2000], samples[:, : start.shape[1] - 2000])


@pytest.mark.parametrize(
    "numbers",
    [{4: 2**30, 40: 2**30 - 36}, {4: 36, 40: 0}, {4: 0, 40: 0}, {28: 48_000 * 32}],
    ids=["stopped early", "sizes not written", "sizes of zero", "wrong byte rate"],
)
def test_a_wav_with_a_wrong_header_gives_its_samples(tmp_path, numbers):
    path = tmp_path / "take.wav"
    soundfile.write(path, STEREO, 48_000, "PCM_16")
    samples, raw = read_audio(path)[0], bytearray(path.read_bytes())
    for place, number in numbers.items():
        raw[place : place + 4] = number.to_bytes(4, "little")
    path.write_bytes(raw)
    assert torch.equal(read_audio(path)[0], samples)


def write_tracks(path, container, codec, *tracks, default=None):
    with av.open(str(path), "w", format=container) as file:
        streams = [file.add_stream(codec, 48_000, bit_rate=128_000) for _ in tracks]
        if default is not None:
            streams[default].disposition = av.stream.Disposition.default
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T, np.float32), "fltp", "stereo")
            frame.sample_rate, frame.pts = 48_000, 0
            file.mux(stream.encode(frame) + stream.encode(None))


@pytest.mark.parametrize("name", ["take", "take.MP3", "take.raw", "take.ul"])
def test_every_format_of_libsndfile_is_read_under_any_name(tmp_path, name):
    tone = STEREO[:8000, 0]
    forms = [(container, None) for container in soundfile.available_formats() if container not in ("RAW", "SD2")]
    for container, subtype in [*forms, ("AU", "G723_40"), ("NIST", "ULAW")]:  # RAW and SD2 hold no header.
        soundfile.write(tmp_path / name, tone, 8000, subtype, format=container)
        (samples,), _ = read_audio(tmp_path / name)
        assert (samples[: len(tone)].numpy() - tone).std() < 0.01, container


@pytest.mark.parametrize(
    ("container", "codec", "is_delayed"),
    [
        ("asf", "wmav2", True),
        ("ac3", "ac3", True),
        ("mpegts", "aac", True),
        ("vob", "mp2", True),
        ("3gp", "aac", False),
        ("avi", "pcm_s16le", False),
        ("wv", "wavpack", False),
    ],
)
def test_ffmpegs_formats_are_read_as_it_decodes_them_and_their_delay_is_known(tmp_path, container, codec, is_delayed):
    write_tracks(path := tmp_path / "take.wav", container, codec, STEREO[:48_000])
    samples, rate_hz = read_audio(path)
    with av.open(str(path)) as file:
        assert (samples.shape[1], rate_hz) == (sum(frame.samples for frame in file.decode(audio=0)), 48_000)
    np.testing.assert_allclose(samples.std(1), STEREO.std(0), atol=0.01)
    assert Recording.open(path).has_undeclared_delay == is_delayed


@pytest.mark.parametrize(
    ("magic", "header", "n_bytes", "rate_hz"), [(b"#!AMR\n", 0x3C, 31, 8000), (b"#!AMR-WB\n", 0x14, 32, 16_000)]
)
def test_an_amr_voice_note_keeps_its_pauses(tmp_path, magic, header, n_bytes, rate_hz):
    rng = np.random.default_rng(0)
    second = b"".join(bytes([header]) + rng.bytes(n_bytes) for _ in range(50))  # Any bits make a valid packet.
    pause = bytes([0x44 if rate_hz == 8000 else 0x4C]) + bytes(5) + b"\x7c" * 49  # Comfort noise, and then no data.
    (tmp_path / "note.amr").write_bytes(magic + second + pause + second)
    (samples,), found_hz = read_audio(tmp_path / "note.amr")
    assert (len(samples), found_hz) == (3 * rate_hz, rate_hz)
    first, paused, third = (each[rate_hz // 2 :] for each in samples.reshape(3, -1))  # once the decoder has settled
    assert np.corrcoef(first, third)[0, 1] > 0.9 > abs(np.corrcoef(first, paused)[0, 1])


def test_the_default_track_is_read_or_another_if_it_has_no_decoder(tmp_path):
    write_tracks(path := tmp_path / "take.mkv", "matroska", "ac3", STEREO[:48_000] / 5, STEREO[:48_000], default=1)
    assert read_audio(path)[0].std() == pytest.approx(STEREO.std(), rel=0.1)
    path.write_bytes(b"A_NEW".join(path.read_bytes().rsplit(b"A_AC3", 1)))
    assert read_audio(path)[0].std() == pytest.approx(STEREO.std() / 5, rel=0.1)
    path.write_bytes(path.read_bytes().replace(b"A_AC3", b"A_NEW"))
    with pytest.raises(InputError, match="codec"):
        read_audio(path)


@pytest.mark.parametrize(("name", "container", "codec"), [("a.flac", "flac", "flac"), ("a.aac", "adts", "aac")])
def test_a_large_cover_picture_changes_nothing(tmp_path, name, container, codec):
    write_tracks(path := tmp_path / name, container, codec, STEREO[:48_000])
    plain, sound = read_audio(path)[0], path.read_bytes()
    for n_bytes, tagged in [(3_000_000, path), (300_000, tmp_path / "wrong suffix.mp3")]:
        picture = b"\0image/jpeg\0\3\0" + np.random.default_rng(0).bytes(n_bytes)
        frame = b"APIC" + len(picture).to_bytes(4, "big") + bytes(2) + picture
        size = bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0))
        tagged.write_bytes(b"ID3\3\0\0" + size + frame + sound)
        assert torch.equal(read_audio(tagged)[0], plain)


def test_a_playlist_does_not_lead_to_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tracks(tmp_path / "part.ts", "mpegts", "aac", STEREO[:48_000])
    lists = {
        "list.ffconcat": "ffconcat version 1.0\nfile part.ts\n",
        "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\npart.ts\n#EXT-X-ENDLIST\n",
    }
    for name, text in lists.items():
        (tmp_path / name).write_text(text)
        with av.open(name) as file:
            assert file.streams.audio  # Left to itself, FFmpeg follows it.
        with pytest.raises(InputError, match="not a supported"):
            read_audio(name)


def test_a_file_that_changes_its_rate_is_refused(tmp_path):
    for rate_hz in (48_000, 32_000):
        soundfile.write(tmp_path / "part.mp3", STEREO[:48_000], rate_hz)
        with (tmp_path / "joined.mp3").open("ab") as file:
            file.write((tmp_path / "part.mp3").read_bytes())
    with pytest.raises(InputError, match="changes its sample rate"):
        read_audio(tmp_path / "joined.mp3")


def test_flac_in_ogg_is_read(tmp_path):
    whole = (STEREO * 2**15).astype(np.int16)
    with av.open(str(tmp_path / "take.oga"), "w", format="ogg") as file:
        stream = file.add_stream("flac", 48_000)
        frame = av.AudioFrame.from_ndarray(whole.reshape(1, -1), "s16", "stereo")
        frame.sample_rate, frame.pts = 48_000, 0
        file.mux(stream.encode(frame) + stream.encode(None))
    np.testing.assert_array_equal(read_audio(tmp_path / "take.oga")[0].T * 2**15, whole)


@pytest.mark.parametrize("rate_hz", [8000, 44_100, 48_000])
def test_excerpts_at_another_rate_equal_the_whole_and_are_resampled_once(rate_hz, monkeypatch):
    samples, n_read = torch.randn(12 * rate_hz + 7), []
    whole = resample(torch.nn.functional.pad(samples, (20 * rate_hz, 20 * rate_hz)), rate_hz, 16_000)
    recording = Recording.from_samples(samples, rate_hz)
    own_read = recording._read
    monkeypatch.setattr(recording, "_read", lambda start, length: n_read.append(length) or own_read(start, length))
    for start, length in [(-100_000, 400_000), (79_990, 20), (80_000, 80_000), (191_900, 500), (-9, 9), (5, 0)] * 2:
        part = recording.read(start, length, 16_000)
        torch.testing.assert_close(part, whole[320_000 + start :][:length], atol=1e-5, rtol=0)
        part += 1  # callers change their excerpts
    assert sum(n_read) < 1.05 * len(samples)


def test_only_the_latest_resampled_sound_is_kept():
    recording = Recording.from_samples(torch.randn(300 * 8000), 8000)
    recording.read(0, 300 * 16_000, 16_000)
    assert sum(map(len, recording._blocks.values())) <= 100 * 16_000


def test_24_valid_bits_in_32_are_read_as_the_standard_lays_them_out(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, (STEREO * 2**23).astype(np.int32) << 8, 48_000, "PCM_32", format="WAVEX")
    raw = bytearray(path.read_bytes())
    raw[raw.index(b"fmt ") + 26] = 24
    path.write_bytes(raw)
    np.testing.assert_allclose(read_audio(path)[0].T, STEREO, atol=1e-6)


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff", "mp3"])
def test_a_title_in_latin_1_changes_nothing(tmp_path, suffix):
    path = tmp_path / f"take.{suffix}"
    with soundfile.SoundFile(path, "w", 48_000, 2) as file:
        file.title = "Kuche"
        file.write(STEREO)
    plain, raw = read_audio(path)[0], path.read_bytes()
    assert raw.count(b"Kuche") == 1
    path.write_bytes(raw.replace(b"Kuche", "Küche".encode("latin-1")))
    assert torch.equal(read_audio(path)[0], plain)


def test_the_decoders_own_test_files(shared):
    for line in csv.DictReader((shared / "wav_forms" / "expected.csv").read_text().splitlines()):
        path = shared / "wav_forms" / line["file"]
        if line["valid"] == "no":
            with contextlib.suppress(InputError):  # It may be read or refused, but nothing else may be raised.
                read_audio(path)
            continue
        if any(f"S-{bits}bit" in path.name for bits in (36, 45, 53)):
            with pytest.raises(InputError, match=path.name):
                read_audio(path)
            continue
        samples, rate_hz = read_audio(path)
        assert (rate_hz, len(samples)) == (int(line["sample_rate"]), int(line["channels"])), path.name
        assert not line["frames"] or samples.shape[1] == int(line["frames"]), path.name
        if line["soundfile_reads"] == "yes":
            np.testing.assert_allclose(samples.T, soundfile.read(path, always_2d=True)[0], atol=1e-6, err_msg=path.name)


def test_unusable_files_are_named(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "nan.wav", [0, np.nan], 16_000, "FLOAT")
    soundfile.write(tmp_path / "long.wav", STEREO, 48_000)
    (tmp_path / "text.wav").write_text("not sound")
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile long.wav\n")
    (tmp_path / "empty.wav").touch()
    monkeypatch.setattr(decode, "MAX_DURATION_S", 2)
    causes = {
        "nan": "NaN",
        "long": "limit",
        "text": "not a supported",
        "list": "not a supported",
        "empty": "empty",
        "absent": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_audio(tmp_path / f"{name}.wav")


@pytest.mark.parametrize("codec", ["GSM610", "G721_32", "NMS_ADPCM_32"])
def test_codecs_that_cannot_seek_are_read(tmp_path, codec):
    tone = 0.3 * np.sin(np.arange(80_000) * 0.3)
    soundfile.write(tmp_path / "a.wav", tone, 8000, codec)
    (samples,), rate_hz = read_audio(tmp_path / "a.wav")
    assert rate_hz == 8000 and np.corrcoef(samples[: len(tone)], tone)[0, 1] > 0.95
