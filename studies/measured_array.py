"""`relrir estimate --array` on a real array's measured responses, with speech and an unsynchronised recorder.

It needs the array's positions beside the manifest, so it has a command of its own:
python -m studies.measured_array MANIFEST ARRAY.csv --corpus CORPUS
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import torch

from relrir_torch.audio.array_table import read_array
from relrir_torch.audio.corpus import load_corpus
from relrir_torch.cli.failure import one_line_errors
from relrir_torch.dsp import convolve
from relrir_torch.errors import require
from relrir_torch.generate.rooms.measured import MeasuredRooms
from relrir_torch.generate.speech import join_speech
from relrir_torch.progress import ProgressBar
from relrir_torch.storage import cache_folder
from studies.context import Figures
from studies.recordings import RATE_HZ, case_draws, random_recorder, relrir
from studies.scoring import azimuth_errors_deg, azimuth_figures

_SPEECH_S = 6


def measured_array(manifest: Path, array_table: Path, corpus_source: str) -> Figures:
    """One recording for each line of a manifest with `azimuth_deg`. Of two mirrored answers, the nearer counts."""
    rooms = MeasuredRooms(manifest=manifest).equipped(read_array(array_table), None)
    assert isinstance(rooms, MeasuredRooms)
    require("azimuth_deg" not in rooms.lacks, f"{manifest} needs an azimuth_deg on every line")
    corpus, scored = load_corpus(corpus_source, cache_folder()), []
    for index, line in enumerate(ProgressBar(rooms.measurements, leave=False)):
        near = join_speech(corpus, case_draws(index), "source", torch.tensor([index]), _SPEECH_S * RATE_HZ)[0][0]
        heard = convolve(torch.nn.functional.pad(near, (0, RATE_HZ)), rooms.far_response(line, RATE_HZ))
        recorder = random_recorder(index)  # Its channels share the clock, and each has its own noise.
        far = [replace(recorder, seed=recorder.seed + mic).capture(each, RATE_HZ) for mic, each in enumerate(heard)]
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, "near.wav"), Path(folder, "far.wav")
            for file, sound in zip(files, (near, torch.stack(far, -1)), strict=True):
                soundfile.write(file, sound / sound.abs().max(), RATE_HZ, "FLOAT")
            result = relrir("estimate", *files, "--clock", "unknown", "--array", array_table)
        if result.get("azimuth_deg") is not None:
            answers_deg = [result[name] for name in ("azimuth_deg", "mirror_azimuth_deg") if result[name] is not None]
            nearer_deg = answers_deg[azimuth_errors_deg(answers_deg, line.azimuth_deg).argmin()]
            scored.append((nearer_deg, line.azimuth_deg, np.ptp(result["azimuth_interval_deg"]) / 2))
    require(scored, "no recording was answered")
    truths_deg = np.array([line.azimuth_deg for line in rooms.measurements])
    constant_deg = azimuth_errors_deg(np.arange(360)[:, None], truths_deg).mean(-1).min()
    counts = {"n": rooms.n_lines, "refused": rooms.n_lines - len(scored)}
    return counts | azimuth_figures(*zip(*scored, strict=True)) | {"best_constant_mean_deg": constant_deg}


def main(words: Sequence[str] | None = None) -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(prog="python -m studies.measured_array", description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("array", type=Path)
    parser.add_argument("--corpus", required=True, help="a folder of speech, or ljspeech")
    arguments = parser.parse_args(words)
    with one_line_errors():
        print(json.dumps(measured_array(arguments.manifest, arguments.array, arguments.corpus)))


if __name__ == "__main__":
    main()
