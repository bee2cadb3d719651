"""The same work through Python and through the command line, on a small input and on a ten times larger one."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.scaling import GROWTH, PUBLISHED_SEED
from benchmarks.takes import Studio
from relrir_torch.applications import track_distance
from relrir_torch.audio.files import write_audio
from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.data import Dataset
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.errors import require
from relrir_torch.pipeline.benchmark import run_benchmark
from studies.walks import random_walk

_N_ROWS, _N_ROOMS, _WALK_S = 100, 1, 20  # of the small inputs
_DISTANCES_M = (0.8, 1.7, 3.1)  # of each room's responses


@dataclass(frozen=True)
class Work:
    """One input in words, the command for it, and the call that does the same."""

    about: str
    words: list[object]
    call: Callable[[], object]


def _rows(overrides: str, studio: Studio, times: int) -> Work:
    n_rows, words = _N_ROWS * times, [*overrides.split(), f"seed={studio.new_seed()}"]
    recipe = build_recipe(compose("generate", words))
    folders = f"cache_dir={studio.folder / 'command'}", f"out_dir={studio.folder / 'out'}"
    return Work(
        f"{n_rows} rows",
        ["generate", *words, f"n_positions={n_rows}", "device=cpu", *folders],
        lambda: Dataset(recipe, n_rows, tempfile.mkdtemp(dir=studio.folder)).generate(),
    )


def _benchmark(studio: Studio, times: int) -> Work:
    lines = ["file,room,distance_m"]
    for room, distance_m in itertools.product(range(_N_ROOMS * times), _DISTANCES_M):
        write_audio(studio.folder / f"{len(lines)}.wav", studio.response(distance_m + room / 100), SAMPLE_RATE_HZ)
        lines.append(f"{len(lines)}.wav,room_{room},{distance_m + room / 100:.2f}")
    (manifest := studio.folder / "rooms.csv").write_text("\n".join(lines))
    return Work(
        f"{len(lines) - 1} responses",
        ["benchmark", "general", "--rooms", manifest],
        partial(run_benchmark, {"general": "general"}, manifest),
    )


def _walk(studio: Studio, times: int) -> Work:
    duration_s = _WALK_S * times
    heard = random_walk(studio.new_seed(), duration_s, pause_s=(1, 3)).hear(studio.noise(duration_s))
    near, far = studio.record(heard[0], True, float(heard[1].std())), studio.record(heard[1])
    return Work(
        f"a walk of {duration_s} s",
        ["track", near, far, "--clock", "unknown"],
        partial(track_distance, near, far, clock="unknown"),
    )


FEATURES: dict[str, Callable[[Studio, int], Work]] = {
    "plain_rows": partial(_rows, "estimator=wiener"),  # the baseline of the next two
    "array_rows": partial(_rows, "estimator=wiener array=circle"),
    "bayes_rows": partial(_rows, "estimator=bayes"),
    "benchmark": _benchmark,
    "walk": _walk,
}


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _python(code: str, *words: object) -> None:
    done = subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, text=True)
    require(not done.returncode, f"{words} failed: {done.stderr}")


def measure(
    features: Mapping[str, Callable[[Studio, int], Work]] = FEATURES, seed: int = PUBLISHED_SEED
) -> Iterator[tuple[str, Any]]:
    """Each time is measured once. A command's includes starting Python, and a call's follows one to warm up."""
    yield "import_torch_s", _seconds(partial(_python, "import torch"))
    for name, make_work in features.items():
        result = {}
        for size, times in {"small": 1, "large": GROWTH}.items():
            with tempfile.TemporaryDirectory() as folder:
                work = make_work(Studio(Path(folder), seed), times)
                if times == 1:
                    work.call()
                command = partial(_python, "from relrir_torch.cli.main import main; main()", *work.words)
                result[size] = {"input": work.about, "python_s": _seconds(work.call), "command_s": _seconds(command)}
        yield name, result
