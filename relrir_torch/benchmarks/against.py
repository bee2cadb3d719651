"""The CPU time of a row, beside that of another checkout of this project.

Each checkout runs this file in a process of its own, so it imports nothing that the first release lacks.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from relrir_torch.data.dataset import Dataset
from relrir_torch.errors import require
from relrir_torch.generate import generate_rows

RECIPES = ("room=small", "room=medium", "room=large", "room=random", "room=furnished", "devices=consumer")
_CALL_ROWS = 10


def _ms_per_row(work: Callable[[], object], n_rows: int) -> float:
    started = time.process_time()
    work()
    return 1000 * (time.process_time() - started) / n_rows


def _measure_here(name: str, n_rows: int) -> dict[str, float]:
    torch.set_num_threads(1)
    recipe = runpy.run_path(str(Path(__file__).with_name("recipes.py")))["varied_recipes"]()[name]
    batches = [range(first, first + _CALL_ROWS) for first in range(0, n_rows, _CALL_ROWS)]
    for warm_up in batches[:2]:
        generate_rows(recipe, warm_up)
    with tempfile.TemporaryDirectory() as cache_dir:
        return {
            "data_set": _ms_per_row(Dataset(recipe, n_rows, cache_dir).generate, n_rows),
            "calls_of_ten_rows": _ms_per_row(lambda: [generate_rows(recipe, rows) for rows in batches], n_rows),
        }


def _measure_in(checkout: Path, name: str, n_rows: int) -> dict[str, float]:
    command = [sys.executable, "-P", __file__, name, str(n_rows)]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "TQDM_DISABLE": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


def measure(baseline: Path, n_rows: int = 200, repeats: int = 3) -> Iterator[tuple[str, Any]]:
    """CPU milliseconds a row on one thread. The checkouts take turns, and each one's best time counts."""
    require((baseline / "relrir_torch" / "__init__.py").is_file(), f"{baseline} is not a checkout of relrir_torch")
    checkouts = {"ours": Path(__file__).parents[2], "baseline": baseline}
    for name in RECIPES:
        runs = [{who: _measure_in(path, name, n_rows) for who, path in checkouts.items()} for _ in range(repeats)]
        result: dict[str, Any] = {"n_rows": n_rows}
        for interface in runs[0]["ours"]:
            ours_ms, baseline_ms = (min(run[who][interface] for run in runs) for who in checkouts)
            result[interface] = {"ms": ours_ms, "baseline_ms": baseline_ms, "times_faster": baseline_ms / ours_ms}
        yield name, result


if __name__ == "__main__":
    print(json.dumps(_measure_here(sys.argv[1], int(sys.argv[2]))))
