"""What each estimator costs."""

import functools
from typing import Any

import torch

from benchmarks.timing import seconds_each
from relrir_torch.generate import PAPER_ROOMS, Recipe
from relrir_torch.generate.pairs import record
from relrir_torch.identify import Bayes, Ipmdf, Ipnlms, Wiener

# Batches of these sizes keep each device busy.
_CPU_ROWS_PER_THREAD = 8
_GPU_ROWS = 512


def estimator_costs(device: torch.device, n_taps: int = 20_000) -> dict[str, Any]:
    """Milliseconds per row, on 8 s of white noise in the large room."""
    batch = _CPU_ROWS_PER_THREAD * torch.get_num_threads() if device.type == "cpu" else _GPU_ROWS
    pair = record(Recipe(room=PAPER_ROOMS["large"]), torch.arange(batch, device=device)).pair
    estimators = {"ipnlms": Ipnlms(), "nlms": Ipnlms(alpha=-1), "ipmdf": Ipmdf(), "wiener": Wiener(), "bayes": Bayes()}
    seconds = seconds_each(
        {name: functools.partial(each, pair, n_taps) for name, each in estimators.items()}, device, repeats=3
    )
    return {
        "n_taps": n_taps,
        "batch": batch,
        "ms_per_row": {name: 1000 * each / batch for name, each in seconds.items()},
        "times_faster_than_ipnlms": {name: seconds["ipnlms"] / each for name, each in seconds.items()},
    }
