"""A folder of speech or other sounds as clips, prepared once and read from disk as needed."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from relrir_torch.audio import download
from relrir_torch.audio.clips import FRAME_SAMPLES, N_FOLDS
from relrir_torch.audio.files import read_audio
from relrir_torch.audio.folders import sound_files
from relrir_torch.audio.voice import noise_frames, sounding_frames, voiced_frames
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.errors import InputError, require
from relrir_torch.progress import ProgressBar
from relrir_torch.storage import (
    atomic_path,
    cache_folder,
    file_sha256,
    fingerprint,
    read_json,
    read_or_make,
    write_json,
)

SAMPLE_DIR = Path(__file__).parent / "sample"
FORMAT_VERSION = 1
_SURVEY_VERSION = 1  # Raise this whenever `repeated_clips` changes its verdicts, so that stored ones are not reused.
_LONGEST_CLIP_FRAMES = 400  # A longer file is cut into clips of up to 12 s, so that a few files can fill all ten folds.
_SHORTEST_CLIP_FRAMES = 10  # A file with under 0.3 s of voiced sound is left out.

Kind = Literal["speech", "sound", "noise"]


@dataclass(frozen=True)
class Corpus:
    """Voiced speech, or any sound, at 16 kHz, in which no clip repeats another.

    Attributes:
        files: The name of each of its files, by that file's SHA-256.
        bounds: With the clips joined, clip k runs from sample `bounds[k]` to `bounds[k + 1]`.
        path: The clips' int16 samples, repeats included.
        stored_starts: The sample of `path` at which each clip begins.
        clip_contents: A short hash of each clip's samples.
        arguments: What `load_corpus`, or for noise `load_noise`, takes to give it again.
    """

    kind: Kind
    label: str
    synthetic: bool
    fingerprint: str
    files: dict[str, str]
    names: list[str]
    bounds: list[int]
    path: Path
    stored_starts: list[int]
    clip_contents: list[str]
    arguments: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Corpus: {self.description}>"

    @property
    def description(self) -> str:
        """The corpus as results name it."""
        unit = "voiced min" if self.kind == "speech" else "min"
        return f"{self.label} ({len(self.names)} clips, {self.bounds[-1] / SAMPLE_RATE_HZ / 60:.1f} {unit})"

    def read_frames(self, frames: torch.Tensor) -> torch.Tensor:
        """The 30 ms frames with these indices (n,), int16, shape (n, 480)."""
        stored = np.memmap(self.path, "<i2", "r").reshape(-1, FRAME_SAMPLES)
        firsts, stored_firsts = np.array([self.bounds[:-1], self.stored_starts]) // FRAME_SAMPLES
        skipped = (stored_firsts - firsts)[firsts.searchsorted(frames.numpy(), "right") - 1]
        return torch.from_numpy(np.asarray(stored).take(frames.numpy() + skipped, 0))


def load_corpus(source: Path | str | None, cache_dir: Path | str | None = None, speech: bool = True) -> Corpus:
    """Prepare a corpus, or reuse its preparation. Speech that it holds twice counts once, so that folds share none.

    Args:
        source: A folder, searched for sound files through its subfolders and links; "ljspeech" to download
            the real corpus; or None for the built-in synthetic sample.
        cache_dir: Holds downloads and prepared corpora. By default it is the commands' cache.
        speech: Keep only what the voice detector calls speech. Otherwise, keep all that is not silent.

    Raises:
        InputError: A file is unreadable, or there is too little speech for ten separate folds.
    """
    require(speech or source is not None, "signal.corpus must name the folder of sounds")
    corpus = _load(source, cache_dir, "speech" if speech else "sound")
    require(
        len(corpus.names) >= N_FOLDS,
        f"{source} gives {len(corpus.names)} different clip(s) of {corpus.kind}, but each of {N_FOLDS} folds needs its "
        f"own: supply {N_FOLDS} files or two minutes of {corpus.kind}",
    )
    return replace(corpus, arguments=corpus.arguments | {"speech": speech})


def load_noise(source: Path | str, cache_dir: Path | str | None = None, n_folds: int = N_FOLDS) -> Corpus:
    """As `load_corpus`, for a folder of noise. One recording is enough, since it is cut until each fold has a clip.

    Raises:
        InputError: A file is unreadable, or there is under 0.3 s of noise for each of the `n_folds`.
    """
    corpus = _load(source, cache_dir, "noise")
    if len(corpus.names) < N_FOLDS:
        corpus = _cut_finer(corpus, N_FOLDS)
        clips = (corpus.read_frames(torch.arange(*ends)) for ends in pairwise(np.array(corpus.bounds) // FRAME_SAMPLES))
        corpus = replace(corpus, clip_contents=[_content(clip.numpy()) for clip in clips])
    if len(corpus.names) < n_folds:
        # These pieces keep their clip's hash, so a model that heard the clip in a job of ten folds has seen them all.
        corpus = _cut_finer(corpus, n_folds)
    return replace(corpus, arguments=corpus.arguments | {"n_folds": n_folds})


def _load(source: Path | str | None, cache_dir: Path | str | None, kind: Kind) -> Corpus:
    """The clips of a source that repeat no other, however few they are."""
    cache_dir = cache_folder(cache_dir)
    if source is None:
        folder, label = SAMPLE_DIR, "built-in synthetic speech, Piper en_US-ljspeech-medium"
    elif source == "ljspeech":
        folder, label = download.fetch_archive(download.LJSPEECH, cache_dir), "LJ Speech 1.1"
    else:
        folder = Path(str(source)).expanduser()
        source, label = folder, f"folder {folder.resolve().name}"
    require(not folder.is_file(), f"the corpus {folder} is a file: name a folder that holds it")
    require(folder.is_dir(), f"the corpus folder {folder} does not exist")
    paths = sound_files(folder)
    require(paths, f"the corpus folder {folder} is empty: it holds no sound files")
    files: dict[str, str] = {}
    for path in ProgressBar(paths, desc="checking corpus", unit="file", delay=2):
        files.setdefault(file_sha256(path), path.relative_to(folder).as_posix())
    key = fingerprint([FORMAT_VERSION, list(files.items()), *([] if kind == "speech" else [f"any {kind}"])])
    store = cache_dir / "corpora" / f"{key}.pcm"
    index = read_or_make(store, _read_index, lambda path: _prepare(folder, list(files.values()), path, kind))

    survey, bounds = _survey(store, index), index["bounds"]
    kept = sorted(set(range(len(index["names"]))) - set(survey["repeated"]))
    return Corpus(
        kind=kind,
        label=label,
        synthetic=folder.resolve() == SAMPLE_DIR.resolve(),
        fingerprint=fingerprint([key, survey["repeated"]]) if survey["repeated"] else key,
        files=files,
        names=[index["names"][clip] for clip in kept],
        bounds=[0, *accumulate(bounds[clip + 1] - bounds[clip] for clip in kept)],
        path=store,
        stored_starts=[bounds[clip] for clip in kept],
        clip_contents=[survey["contents"][clip] for clip in kept],
        arguments={"source": source},
    )


def _cut_finer(corpus: Corpus, n_clips: int) -> Corpus:
    """The same sound in that many clips, which are as even as they can be. Each has the hash of the one it is from."""
    n_frames, n_pieces = np.diff(corpus.bounds) // FRAME_SAMPLES, np.ones(len(corpus.names), int)
    while n_pieces.sum() < n_clips:
        n_pieces[(n_frames / (n_pieces + 1)).argmax()] += 1
    require(
        (n_frames // n_pieces).min() >= _SHORTEST_CLIP_FRAMES,
        f"the {corpus.label} has {corpus.bounds[-1] / SAMPLE_RATE_HZ:.1f} s of {corpus.kind}, without its silences "
        f"and repeats. That is too little to give each of {n_clips} rooms or folds 0.3 s of its own",
    )
    names, starts, stored_starts, contents = [], [], [], []
    for clip, count in enumerate(n_pieces.tolist()):
        for piece in range(count):
            skipped = FRAME_SAMPLES * int(piece * n_frames[clip] // count)
            names.append(corpus.names[clip] if count == 1 else f"{corpus.names[clip]}#{piece}")
            starts.append(corpus.bounds[clip] + skipped)
            stored_starts.append(corpus.stored_starts[clip] + skipped)
            contents.append(corpus.clip_contents[clip])
    return replace(
        corpus,
        fingerprint=fingerprint([corpus.fingerprint, n_clips]),
        names=names,
        bounds=[*starts, corpus.bounds[-1]],
        stored_starts=stored_starts,
        clip_contents=contents,
    )


def _content(samples: np.ndarray) -> str:
    return hashlib.sha256(samples.data).hexdigest()[:16]


def _survey(store: Path, index: dict) -> dict:
    """Each prepared clip's hash, and which clips repeat an earlier one. It is kept beside the samples if possible."""
    path = store.with_suffix(".clips.json")
    with suppress(InputError):
        survey = read_json(path, _SURVEY_VERSION)
        if survey.get("sha256") == index["sha256"]:
            return survey
    from relrir_torch.audio.repeats import repeated_clips  # scipy.signal takes most of a second to load.

    samples = np.asarray(np.memmap(store, "<i2", "r"))
    clips = [samples[start:stop] for start, stop in pairwise(index["bounds"])]
    contents = [_content(clip) for clip in clips]
    survey = {"sha256": index["sha256"], "contents": contents, "repeated": repeated_clips(clips)}
    with suppress(OSError):  # A read-only cache is surveyed anew each time.
        write_json(path, survey, _SURVEY_VERSION)
    return survey


def _read_index(store: Path) -> dict:
    index = read_json(store.with_suffix(".json"), FORMAT_VERSION)
    require(index["sha256"] == file_sha256(store), f"{store} is damaged")
    return index


def _prepare(folder: Path, files: list[str], store: Path, kind: Kind) -> dict:
    """Write the files' frames to `store`, and beside it an index of the clips, which is returned."""
    names, bounds = [], [0]
    with atomic_path(store) as temporary, temporary.open("wb") as output:
        for name in ProgressBar(files, desc=f"finding {kind}", unit="file", delay=2):
            samples, rate_hz = read_audio(folder / name)
            if kind == "noise":
                frames = noise_frames(samples, rate_hz)
            else:
                frames = (voiced_frames if kind == "speech" else sounding_frames)(samples.mean(0), rate_hz)
            if len(frames) < _SHORTEST_CLIP_FRAMES:
                continue
            n_pieces = -(-len(frames) // _LONGEST_CLIP_FRAMES)
            if kind == "sound":  # Even one piece of music should fill the folds.
                n_pieces = max(n_pieces, min(-(-N_FOLDS // len(files)), len(frames) // _SHORTEST_CLIP_FRAMES))
            pieces = np.array_split(frames, n_pieces)
            for number, piece in enumerate(pieces):
                output.write(piece.astype("<i2").tobytes())
                names.append(name if len(pieces) == 1 else f"{name}#{number}")
                bounds.append(bounds[-1] + piece.size)
        require(names, f"no {kind} was found in the corpus folder {folder}: its files are silent or too short")
    index = {"names": names, "bounds": bounds, "sha256": file_sha256(store)}
    write_json(store.with_suffix(".json"), index, FORMAT_VERSION)
    return index
