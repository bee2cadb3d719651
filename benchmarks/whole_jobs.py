"""Whole commands from start to exit, beside the same commands in another checkout of this project."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relrir_torch.errors import require
from relrir_torch.storage import RESULTS_VERSION, read_json


@dataclass(frozen=True)
class Command:
    """Words for `scripts/train.py`.

    Attributes:
        is_cached: Its rows are first put into the user's cache. Otherwise every try starts from an empty one.
        status: What it must exit with.
    """

    words: str
    is_cached: bool = False
    status: int = 0
    repeats: int = 3


COMMANDS = {
    "mistyped_option": Command("rooom=large", status=2),
    "help": Command("--help"),
    "default_job": Command("", is_cached=True),
    "ten_runs": Command("scale=paper estimator=oracle signal.duration_s=1", is_cached=True, repeats=1),
    "sweep_of_models": Command("-m model=dnn,convnet n_positions=500 n_runs=1 trainer.max_epochs=1", repeats=1),
    "sweep_of_estimators": Command("-m estimator=wiener,ipmdf,oracle devices=consumer n_positions=500", repeats=1),
}


def _run(checkout: Path, command: Command) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        words = [*command.words.split(), "device=cpu", f"out_dir={name}/out"]
        words += [] if command.is_cached else [f"cache_dir={name}/cache"]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, checkout / "scripts/train.py", *words], env=environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - started
        require(done.returncode == command.status, f"{command.words} failed in {checkout}: {done.stderr}")
        jobs = [read_json(path, RESULTS_VERSION) for path in sorted(Path(name, "out").rglob("results.json"))]
    errors = [{model: job["relative_error_pct"][model]["mean"] for model in job["models"]} for job in jobs]
    return {"seconds": seconds, "relative_error_pct": errors}


def measure(baseline: Path, commands: Mapping[str, Command] = COMMANDS) -> Iterator[tuple[str, Any]]:
    """Each command's seconds and errors. The checkouts take turns, and each one's best time counts."""
    require((baseline / "scripts/train.py").is_file(), f"{baseline} is not a checkout of relrir_torch")
    checkouts = {"ours": Path(__file__).parents[1], "baseline": baseline.resolve()}
    for name, command in commands.items():
        if command.is_cached:
            _run(checkouts["ours"], command)
        turns = [{who: _run(path, command) for who, path in checkouts.items()} for _ in range(command.repeats)]
        best = {who: min((turn[who] for turn in turns), key=lambda run: run["seconds"]) for who in checkouts}
        ratio = best["baseline"]["seconds"] / best["ours"]["seconds"]
        yield name, {"words": command.words, "repeats": command.repeats, **best, "times_faster": ratio}
