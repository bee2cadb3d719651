"""Scoring `estimate_distance` on one's own tape-measured recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from relrir_torch.audio.pair_table import LabelledPair, read_pairs
from relrir_torch.audio.places import Place
from relrir_torch.errors import InputError
from relrir_torch.features.room_volume import check_volume
from relrir_torch.metrics import best_constant_m, mean_error_pct
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.clocks import choose_clock
from relrir_torch.ranging.estimate import SavedModel, estimate_pair, open_model
from relrir_torch.ranging.listening import listen_to_pair
from relrir_torch.ranging.settings import PairSettings

MAX_PAIRS = 10_000
_SEEN_NOTE = "so its answers there are not scored. If they are from elsewhere, name every `room` and `position`"


@dataclass(frozen=True)
class PairResult:
    """One line of the table. A pair that was refused has a `refusal`, and no estimate.

    Attributes:
        distance_m: The table's.
        covered: Whether the 90% interval holds it.
        model_distance_m: What a given model says, where timing gave the estimate.
        was_fitted_on: Whether the model was trained or calibrated on this far recording, or on a take at its place.
    """

    line: int
    near: str
    far: str | None
    distance_m: float
    estimate_m: float | None = None
    interval_m: tuple[float, float] | None = None
    relative_error_pct: float | None = None
    covered: bool | None = None
    model_distance_m: float | None = None
    was_fitted_on: bool = False
    refusal: str | None = None


@dataclass(frozen=True)
class PairEvaluation:
    """All but the `overall` figures are over the pairs that were answered, and are None if there are none.

    A model's answer to a pair that it `was_fitted_on` counts only in `seen_error_pct`.

    Attributes:
        relative_error_pct: The mean of Eq. (11).
        coverage_pct: How often the 90% interval holds the table's distance.
        constant_error_pct: The error of giving each pair the one answer that suits all the other pairs best.
        model_error_pct: The error of `model_distance_m`.
        overall_error_pct: The error of all pairs, where a refused one gets the constant's answer. Refusing the hard
            pairs lowers `relative_error_pct`, but not this.
        overall_constant_error_pct: The constant's error on all pairs.
        seen_error_pct: The model's error on the pairs that it was fitted on.
        notes: What the figures rest on, where that is not plain.
    """

    clock: str
    n_pairs: int
    n_refused: int
    relative_error_pct: float | None
    coverage_pct: float | None
    constant_error_pct: float | None
    model_error_pct: float | None
    overall_error_pct: float | None
    overall_constant_error_pct: float | None
    seen_error_pct: float | None
    notes: tuple[str, ...]
    pairs: list[PairResult]


def evaluate_pairs(
    table: Path | str,
    *,
    clock: str | None = None,
    model: Path | str | None = None,
    imports: Sequence[str] = (),
    room_volume_m3: float | None = None,
    **settings: Any,
) -> PairEvaluation:
    """Estimate every pair of a table of `near`, `far` and `distance_m`. A refused pair is counted, and stops nothing.

    The other arguments are those of `estimate_distance`. A volume in the table overrules `room_volume_m3`.
    """
    check_volume(room_volume_m3)
    pairs = read_pairs(table, MAX_PAIRS)
    clock = choose_clock(clock, all(pair.far is None for pair in pairs))
    checked, saved = PairSettings(clock=clock, **settings), open_model(model, clock, imports)
    results, notes = [], dict[str, None]()
    for pair in ProgressBar(pairs, "estimating", unit="pair", delay=2, leave=False):
        result, own_notes = _score(pair, checked, saved, pair.room_volume_m3 or room_volume_m3)
        results.append(result)
        notes |= dict.fromkeys(own_notes)
    if saved:
        seen, places = saved[0].exposure, [Place.of(pair.entry.cells, pair.distance_m) for pair in pairs]
        for index in np.flatnonzero(seen.has_seen_places(places)):
            results[index] = replace(results[index], was_fitted_on=True)
    is_seen = np.array([result.was_fitted_on for result in results])
    if is_seen.any():
        notes[f"the model was fitted on {is_seen.sum()} of these pairs or their places, {_SEEN_NOTE}"] = None
    if saved and (n_at_home := (seen.has_seen_rooms(places) & ~is_seen).sum()):
        notes[f"the model has seen the rooms of {n_at_home} scored pairs, and will do worse in new ones"] = None

    true_m = np.array([result.distance_m for result in results])
    # NaN stands for no answer. A lone pair has no others to give it a constant.
    estimate_m = np.array([result.estimate_m for result in results], float)
    model_m = np.array([result.model_distance_m for result in results], float)
    constant_m = np.array(
        [best_constant_m(np.delete(true_m, k)) if len(pairs) > 1 else np.nan for k in range(len(pairs))]
    )
    answered = ~np.isnan(estimate_m)
    counts = ~is_seen | bool(checked.mode.timing)  # Timing has learnt from nothing.
    scored = answered & counts

    def error_pct(answers_m: np.ndarray, among: np.ndarray) -> float | None:
        is_known = among.any() and not np.isnan(answers_m[among]).any()
        return mean_error_pct(answers_m[among], true_m[among]) if is_known else None

    covered = [bool(results[index].covered) for index in np.flatnonzero(scored)]
    return PairEvaluation(
        clock=clock,
        n_pairs=len(results),
        n_refused=int((~answered).sum()),
        relative_error_pct=error_pct(estimate_m, scored),
        coverage_pct=100 * sum(covered) / len(covered) if covered else None,
        constant_error_pct=error_pct(constant_m, scored),
        model_error_pct=error_pct(model_m, answered & ~is_seen),
        overall_error_pct=error_pct(np.where(answered, estimate_m, constant_m), counts),
        overall_constant_error_pct=error_pct(constant_m, counts),
        seen_error_pct=error_pct(model_m if checked.mode.timing else estimate_m, answered & is_seen),
        notes=tuple(notes),
        pairs=results,
    )


def _score(
    pair: LabelledPair, settings: PairSettings, saved: SavedModel | None, room_volume_m3: float | None
) -> tuple[PairResult, Sequence[str]]:
    """A pair's result, and the notes of its estimate."""
    result = PairResult(pair.entry.line, pair.entry.cells["near"], pair.entry.cells["far"] or None, pair.distance_m)
    try:
        near, far = listen_to_pair(
            pair.near, pair.far, settings.near_channel, settings.far_channel, may_be_brief=not settings.mode.timing
        )
        estimate = estimate_pair(near, far, settings, saved, room_volume_m3)
    except InputError as error:
        return replace(result, refusal=str(error)), ()
    low_m, high_m = estimate.interval_m
    return replace(
        result,
        estimate_m=estimate.distance_m,
        interval_m=estimate.interval_m,
        relative_error_pct=mean_error_pct([estimate.distance_m], [pair.distance_m]),
        covered=low_m <= pair.distance_m <= high_m,
        model_distance_m=estimate.model_distance_m,
        was_fitted_on=bool(saved and far.recording.digest in saved[0].exposure.responses),
    ), estimate.notes
