"""The steps from a simulated row's index to its responses. `features.columns` goes on from those."""

from typing import NamedTuple

import numpy as np
import torch

from relrir_torch.dsp import sample_at
from relrir_torch.features.column import Column
from relrir_torch.features.columns import VOLUME_COLUMN
from relrir_torch.features.paths import Paths
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.features.relative import EARLY_S
from relrir_torch.generate.pairs import SimulatedPairs, record, true_taps
from relrir_torch.generate.recipe import MIN_DRIFT_S, Recipe
from relrir_torch.identify.clock import synchronise
from relrir_torch.pair import SPEED_OF_SOUND_M_S, MicPair
from relrir_torch.randomness import Draws

_OFFSET_SEARCH_MARGIN_S = 0.05  # beyond the latest direct sound, since a reflection may be the strongest


class _Alignment(NamedTuple):
    pair: MicPair
    moved_s: torch.Tensor  # how much earlier each row's far signal now starts


def _align(recipe: Recipe, preprocessing: Preprocessing, heard: SimulatedPairs, timed_pair: MicPair) -> _Alignment:
    if not preprocessing.aligned:
        return _Alignment(timed_pair, torch.zeros_like(heard.scenes.distance_m))
    signal, longest_flight_s = recipe.signal, recipe.room.max_distance_m / SPEED_OF_SOUND_M_S
    max_offset_s = recipe.devices.clock_offset_s + longest_flight_s + _OFFSET_SEARCH_MARGIN_S
    max_offset = round(max_offset_s * signal.simulation_rate_hz)
    aligned, moved = synchronise(heard.pair, max_offset, finds_drift=signal.duration_s >= MIN_DRIFT_S)
    return _Alignment(signal.band.analysed(aligned), moved / signal.simulation_rate_hz)


def _paths(preprocessing: Preprocessing, pair: MicPair, response: torch.Tensor) -> Paths:
    taps = response.flatten(0, -2)
    arrival_tap = preprocessing.first_arrival(taps)
    if not preprocessing.aligned:
        return Paths(taps, pair, arrival_tap, preprocessing.estimator.lead_taps, preprocessing)
    # Where noise defeats the alignment, the arrival can be any tap. Such a row must not stop the whole data set.
    latest_tap = taps.shape[-1] - 1 - round(EARLY_S * pair.sample_rate_hz)  # the last that leaves room for C50
    return Paths(taps, pair, arrival_tap, arrival_tap.round().long().clamp_max(latest_tap), preprocessing)


def _true_response(paths: Paths, timed_truth: torch.Tensor) -> torch.Tensor:
    """Aligning loses the delay, so then the truth is moved to where the estimate lies."""
    if not paths.preprocessing.aligned:
        return timed_truth
    truth = timed_truth.flatten(0, -2)
    shift = paths.arrival_tap - paths.preprocessing.first_arrival(truth)
    return paths.pair.by_row(sample_at(truth, torch.arange(truth.shape[-1], device=truth.device) - shift[:, None]))


def _first_arrival_m(paths: Paths, alignment: _Alignment, heard: SimulatedPairs) -> torch.Tensor:
    late_taps = paths.arrival_tap.view(len(alignment.moved_s), -1) - paths.preprocessing.estimator.lead_taps
    flight_m = (late_taps / paths.pair.sample_rate_hz + alignment.moved_s[:, None]) * SPEED_OF_SOUND_M_S
    distance_m = (flight_m + heard.scenes.near_offset_m[:, None]).clamp_min(0)  # see `floor_first_arrival`
    return paths.pair.by_row(distance_m.flatten())


# These steps come before the estimator, and read none of its settings.
SOUND_STEPS = ("scenes", "heard", "timed_pair", "alignment")
SIMULATED = {
    "draws": Column(lambda recipe, row: Draws(recipe.seed, row)),
    "fold": Column(lambda recipe, row: recipe.room.folds(row)),
    VOLUME_COLUMN: Column(lambda recipe, draws: recipe.room.volumes_m3(draws)),
    "array": Column(lambda recipe: recipe.array),
    "scenes": Column(lambda recipe, draws: recipe.scenes(draws)),
    "room_id": Column(lambda scenes: scenes.room_id),
    "position_m": Column(lambda scenes: scenes.position_m.float()),
    "distance_m": Column(lambda scenes: scenes.distance_m.float()),
    "heard": Column(record, ("recipe", "row", "scenes")),
    "clips": Column(lambda heard: np.array(heard.clips)),
    "timed_pair": Column(lambda recipe, heard: recipe.signal.band.analysed(heard.pair)),
    "alignment": Column(_align),
    "pair": Column(lambda alignment: alignment.pair),
    "timed_truth": Column(lambda recipe, heard: true_taps(recipe, heard.scenes)),
    "identified": Column(lambda recipe, pair, timed_truth: recipe.estimator.identify(pair, recipe.n_taps, timed_truth)),
    "response": Column(lambda identified: identified.taps.detach()),
    "known_bins_db": Column(lambda identified: identified.known_db),
    "paths": Column(_paths),
    "true_response": Column(_true_response),
    "first_arrival_m": Column(_first_arrival_m),
}
