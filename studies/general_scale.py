"""All that measured rooms give the second network: two factors on its answers, and the least width of its interval.

Each has a value for rows without a volume, and one for rows with it. Only the development rooms set them.
"""

from dataclasses import replace

import numpy as np

from relrir_torch.metrics import fold_weights, weighted_median
from relrir_torch.models import EchoNet, save_model
from relrir_torch.models.base import COVERAGE
from relrir_torch.models.echonet import NEUTRAL_FACTORS
from relrir_torch.pipeline.benchmark import score_models
from relrir_torch.ranging.untimed import with_volume
from relrir_torch.rows import Rows, count_rows, join_rows, take
from studies.context import Context, Figures
from studies.general_rows import measured_rows, open_any_sound
from studies.general_training import ABOUT

_BASSLESS_SOUNDS = ("chirp-1k", "chirp-4k")
_LEAST_ROOM_COVERAGE = 2 / 3


def general_scale(context: Context) -> Figures:
    """Set the factors, save the model in `model_dir`, and give its figures in the rooms that set them."""
    general, recordings = open_any_sound(context), context.recordings.development()
    assert isinstance(general.model, EchoNet)
    rows, cases = measured_rows(general, recordings), recordings.cases
    exposure = replace(
        general.model.exposure,
        scaling_rooms=tuple(sorted({recordings.rooms.places[case.index].room for case in cases})),
        scaling_responses=tuple(sorted({case.line.content for case in cases})),
    )
    bassless = [measured_rows(general, replace(recordings, sound=sound, keep=False)) for sound in _BASSLESS_SOUNDS]
    model = replace(scaled_on(general.model, rows, join_rows(bassless)), exposure=exposure)
    save_model(context.model_dir, model, general.preprocessing, ABOUT)
    return {
        "rooms": exposure.scaling_rooms,
        "n": count_rows(rows),
        "factors": {name: each.tolist() for name, each in model.weights.items() if name in NEUTRAL_FACTORS},
        "table": score_models({"any_sound": replace(general, model=model)}, recordings)["table"],
    }


def best_factor(answers_m: np.ndarray, rows: Rows) -> float:
    """The factor on these answers that gives the least mean of the rooms' relative errors, Eq. (11).

    That error is a weighted sum of absolute differences, so the factor is a weighted median.
    """
    needed = rows["distance_m"] / answers_m
    return weighted_median(needed, fold_weights(rows["room"]) / needed)


def scaled_on(network: EchoNet, rows: Rows, bassless: Rows) -> EchoNet:
    """The network, with the factors that suit these measured rows in place of its own.

    Without bass, it cannot tell a loudspeaker's beam from nearness, and allows for the many simulated ones that face
    away. Whoever measures mostly aims the loudspeaker, so its answers to the `bassless` rows are too short.

    Most of its error is common to a whole room, and it is no smaller where the network feels sure. So the interval gets
    a least width, with which it holds on average, and mostly holds in each of these rooms.
    """
    factors = {name: 2 * [NEUTRAL_FACTORS[name]] for name in ("distance_factor", "bassless_factor", "least_spread")}
    plain = network.rescaled()
    for is_told in (False, True):
        known, without_bass = (_given(each, is_told) for each in (rows, bassless))
        if not count_rows(known):
            continue
        distance_factor = best_factor(plain.predict_m(known), known)
        factors["distance_factor"][is_told] = distance_factor
        factors["bassless_factor"][is_told] = best_factor(distance_factor * plain.predict_m(without_bass), without_bass)
        misses, room = plain.scores(known) * plain.spread(plain.weights, known), known["room"]
        on_average = np.quantile(misses, COVERAGE, weights=fold_weights(room), method="inverted_cdf")
        in_each = max(np.quantile(misses[room == name], _LEAST_ROOM_COVERAGE) for name in np.unique(room))
        factors["least_spread"][is_told] = float(max(on_average, in_each)) / (plain.interval_scale or 1)
    return network.rescaled(**factors)


def _given(rows: Rows, is_told: bool) -> Rows:
    return take(rows, rows["room_volume_m3"] > 0) if is_told else with_volume(rows, None)
