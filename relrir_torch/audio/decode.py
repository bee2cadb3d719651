"""Decoding sound files, block by block, with FFmpeg and libsndfile. A file's content decides how."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import av
import numpy as np
import soundfile
from av.format import Flags

from relrir_torch.audio.time_stamps import unbroken_runs
from relrir_torch.errors import InputError, require

MAX_DURATION_S = 2 * 3600  # This bounds the time and the disk space that decoding one file can take.
_MAX_GAP_S = 600  # Time stamps that leap further are wrong, and would fill memory with silence.
# We hand FFmpeg the open file. With no protocol allowed, no playlist can lead it to another file or to the network.
_OPEN_OPTIONS = {"protocol_whitelist": "none"}
_BLOCK_FRAMES = 2**16  # Decoding this many samples of each channel at a time keeps a long file out of memory.
_PUNCTUAL_CODECS = ("pcm", "adpcm", "gsm", "g726", "opus", "vorbis")  # Other lossy codecs start the sound late.

Blocks = Iterator[tuple[np.ndarray, int]]


def decode(path: Path) -> Blocks:
    """Yield (float32 samples of shape (frames, channels), sample rate). Full scale is 1; nothing is normalised.

    A gap in the time stamps becomes silence. A file that ends early or has a wrong header gives whatever the libraries
    can decode of it.

    Raises:
        InputError: The file is missing, not audio, holds NaN or runs past two hours.
    """
    n_frames, forms = 0, set()
    try:
        require(path.stat().st_size, f"{path} is empty")
        for block, rate_hz in _libsndfile_blocks(path) if _suits_libsndfile(path) else _ffmpeg_blocks(path):
            n_frames += len(block)
            forms.add((rate_hz, block.shape[1]))
            require(len(forms) == 1, f"{path} changes its sample rate or its number of channels partway")
            require(
                n_frames <= MAX_DURATION_S * rate_hz,
                f"{path} is longer than the limit of {MAX_DURATION_S // 3600} hours",
            )
            require(np.isfinite(block).all(), f"{path} holds NaN or infinite samples")
            yield block, rate_hz
    except (av.FFmpegError, soundfile.SoundFileError) as error:
        reason = getattr(error, "strerror", None) or getattr(error, "error_string", "")
        raise InputError(f"{path} is damaged, cut short or not a supported sound file ({reason})") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    require(n_frames, f"{path} holds no samples that can be decoded")


def holds_sound(path: Path) -> bool:
    """Whether a file of unknown kind is a sound file or a video with sound. Only its start is read."""
    if not path.is_file():  # Looking into a pipe would use it up.
        return False
    with suppress(av.FFmpegError, InputError, OSError), _best_track(path) as track:
        return any(frames for _, frames in _decoded_packets(track))
    # libsndfile also takes any MATLAB matrix for sound, so it is asked only about files named after its formats.
    return path.suffix[1:].upper() in soundfile.available_formats() and _libsndfile_finds_sound(path)


def has_undeclared_delay(path: Path) -> bool:
    """Whether the file's codec starts the sound late, and the file does not tell decoders how much to skip."""
    with suppress(av.FFmpegError, InputError, OSError), _best_track(path) as track:
        codec = track.codec_context.codec
        if not (codec.lossless or codec.name.startswith(_PUNCTUAL_CODECS)):
            first = next(_packets(track))
            return not (first.has_sidedata("skip_samples") or (first.pts or 0) < 0)
    return False


def _open_unnamed(path: Path) -> BinaryIO:
    """Given a name, both libraries would take some suffixes to mean samples without a header, and guess their rate."""
    return open(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")


def _open_for_ffmpeg(path: Path) -> BinaryIO:
    """FFmpeg does not look past an ID3 tag of over 1 MB, such as a cover picture. It then needs the file's name."""
    with path.open("rb") as file:
        is_tagged = file.read(3) == b"ID3"
    return path.open("rb") if is_tagged else _open_unnamed(path)


@contextmanager
def _best_track(path: Path, **options: str) -> Iterator[av.AudioStream]:
    """FFmpeg's choice of sound track, or the richest of the others if it has no decoder for that one."""
    with (
        _open_for_ffmpeg(path) as file,
        av.open(file, "r", container_options=_OPEN_OPTIONS | options) as container,
    ):
        require(container.streams.audio, f"{path} has no sound track")
        tracks = [track for track in container.streams.audio if track.codec_context]
        require(tracks, f"{path} has a codec or a sample format that is not supported")
        best = container.streams.best("audio")
        yield max(tracks, key=lambda track: (track is best, track.cctx.bit_rate or 0))


def _packets(track: av.AudioStream) -> Iterator["av.Packet[av.AudioStream]"]:
    return cast(av.container.InputContainer, track.container).demux(track)


def _suits_libsndfile(path: Path) -> bool:
    """Whether to leave the file to libsndfile, which knows some rare formats but ignores time stamps.

    FFmpeg misreads some forms of WAV and AU, and does not give Opus the sample rate at which it was recorded.
    """
    # FFmpeg is asked first, because libsndfile prints complaints about MP3. One packet shows the container.
    with suppress(av.FFmpegError, InputError), _best_track(path, max_probe_packets="1") as track:
        container = track.container.format.name
        if container not in ("wav", "au", "ogg") or (container == "ogg" and _has_uneven_stamps(track)):
            return False
    return _libsndfile_finds_sound(path)


def _has_uneven_stamps(track: av.AudioStream) -> bool:
    spans = np.array([(each.pts, each.duration or 0) for each in _packets(track) if each.pts is not None])
    return len(spans) > 1 and abs(np.diff(spans[:, 0]) - spans[:-1, 1]).max() > spans[:, 1].max() / 2


def _libsndfile_finds_sound(path: Path) -> bool:
    with suppress(soundfile.SoundFileError, OSError), _open_unnamed(path) as file, soundfile.SoundFile(file) as sound:
        return sound.frames > 0  # A recorder that crashed leaves a size of zero, which FFmpeg reads past.
    return False


def _libsndfile_blocks(path: Path) -> Blocks:
    with _open_unnamed(path) as file, soundfile.SoundFile(file) as sound:
        # Unlike `blocks`, `read` also takes the codecs in which libsndfile cannot seek, such as GSM.
        while len(block := sound.read(_BLOCK_FRAMES, dtype="float32", always_2d=True)):
            yield block, sound.samplerate


def _ffmpeg_blocks(path: Path) -> Blocks:
    with _best_track(path) as track:
        require(
            track.codec_context.name != "pcm_f24le", f"{path} has 24-bit samples in 4-byte cells; save it as plain WAV"
        )
        packets = _decoded_packets(track)
        first_stamp, first_frames = next(packets, (0, []))
        frames = chain(first_frames, (frame for _, frames in packets for frame in frames))
        starts_late = first_stamp > 0 and not _is_bare(track)
        for n_missing, run in unbroken_runs(frames, float(track.time_base or 0), starts_late):
            blocks = _float_blocks(run)
            first, rate_hz = next(blocks)
            require(
                n_missing <= _MAX_GAP_S * rate_hz,
                f"{path} has a gap of {n_missing / rate_hz / 60:.0f} minutes in its time stamps, and the limit is "
                f"{_MAX_GAP_S // 60}. Convert it to WAV",
            )
            for start in range(0, n_missing, _BLOCK_FRAMES):
                yield np.zeros((min(n_missing - start, _BLOCK_FRAMES), first.shape[1]), np.float32), rate_hz
            if len(first := first[max(-n_missing, 0) :]):  # Of an overlap, the earlier sound is kept.
                yield first, rate_hz
            yield from blocks


def _is_bare(track: av.AudioStream) -> bool:
    """Whether the file is a mere stream of packets, such as MP3 or Ogg, which may have been cut from a longer one."""
    return bool(track.container.format.flags & cast(int, (Flags.generic_index | Flags.ts_discont).value))


def _decoded_packets(track: av.AudioStream) -> Iterator[tuple[int, list[av.AudioFrame]]]:
    """Each packet's stamp and frames. A damaged one is left out, or ends the sound if later times are then unknown."""
    # FFmpeg times a bare stream by counting its packets, and damage may hide several.
    # AMR's count holds, because the packets that its decoder refuses are those that stand for a pause.
    keeps_time = not _is_bare(track) or track.codec_context.name.startswith("amr")
    has_begun = False
    with suppress(av.InvalidDataError):  # The container itself is cut short or damaged from here on.
        for packet in _packets(track):
            try:
                yield packet.pts or 0, packet.decode()
                has_begun = True
            except av.FFmpegError:
                if has_begun and not keeps_time:
                    return


def _float_blocks(frames: Iterator[av.AudioFrame]) -> Blocks:
    converter = av.AudioResampler("flt", frame_size=_BLOCK_FRAMES)
    for frame in chain(frames, [None]):
        for block in converter.resample(frame):
            yield block.to_ndarray().reshape(block.samples, -1), block.sample_rate
