"""`estimate_distance` with an unknown clock, on public recordings from real devices. `real_pairs` lists the files."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from relrir_torch.errors import InputError
from relrir_torch.metrics import mean_error_pct
from relrir_torch.pipeline.benchmark.scores import answer_figures
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging import estimate_distance
from studies.context import Context, Figures
from studies.real_pairs import SETS, RealPair
from studies.scoring import leave_one_out_constants_m


class Outcome(NamedTuple):
    """A pair's written distance, if any. Then the answer with its interval's ends, or the cause of its refusal."""

    distance_m: float | None
    answer_m: tuple[float, float, float] | None = None
    cause: str = ""


def real_recordings(context: Context) -> Figures:
    """The figures of each set, of all pairs, and of all that have a written distance."""
    folder = context.recordings_dir or context.work_dir / "recordings"
    by_set = {
        name: [_outcome(pair) for pair in ProgressBar(pairs(folder), name, leave=False)] for name, pairs in SETS.items()
    }
    every = [outcome for outcomes in by_set.values() for outcome in outcomes]
    by_set |= {"all": every, "with_distances": [each for each in every if each.distance_m]}
    return {name: _figures(outcomes) for name, outcomes in by_set.items()}


def _outcome(pair: RealPair) -> Outcome:
    try:
        estimate = estimate_distance(pair.near, pair.far, clock="unknown")
    except InputError as refusal:
        message = str(refusal).replace(pair.near.name, "near").replace(pair.far.name, "far")
        return Outcome(pair.distance_m, cause=re.split("[.,:] ", re.sub(r"\d+(\.\d+)?", "N", message))[0])
    return Outcome(pair.distance_m, (estimate.distance_m, *estimate.interval_m))


def _figures(outcomes: list[Outcome]) -> Figures:
    answered = [each for each in outcomes if each.answer_m]
    causes = Counter(each.cause for each in outcomes if not each.answer_m)
    figures = {
        "pairs": len(outcomes),
        "refused": causes.total(),
        "causes": "; ".join(f"{count}: {cause}" for cause, count in causes.most_common()),
        "median_answer_m": np.median([each.answer_m[0] for each in answered if each.answer_m]) if answered else None,
    }
    if not all(each.distance_m for each in outcomes):
        return figures
    # The constant answers every pair, and is fitted on the written distances of the others.
    truths_m = np.array([each.distance_m for each in outcomes])
    figures["constant_error_pct"] = mean_error_pct(leave_one_out_constants_m(truths_m), truths_m)
    if not answered:
        return figures | dict.fromkeys(("error_pct", "coverage_pct", "interval_factor"))
    return figures | answer_figures(
        np.array([each.answer_m for each in answered]), np.array([each.distance_m for each in answered])
    )
