"""All that measured rooms give the general model: one factor on its answers, and one on its interval.

Each of the two has a value for rows without a volume, and one for rows with it. Only the development rooms set them.
"""

from dataclasses import replace

import numpy as np

from relrir_torch.metrics import fold_weights, weighted_median
from relrir_torch.models import EchoNet, save_model
from relrir_torch.models.base import COVERAGE
from relrir_torch.pipeline.benchmark import score_models
from relrir_torch.ranging.untimed import with_volume
from relrir_torch.rows import Rows, count_rows, take
from studies.context import Context, Figures
from studies.general_rows import measured_rows, open_general
from studies.general_training import ABOUT


def general_scale(context: Context) -> Figures:
    """Set the factors, save the model in `model_dir`, and give its figures in the rooms that set them."""
    general, recordings = open_general(context), context.recordings.development()
    assert isinstance(general.model, EchoNet)
    rows, cases = measured_rows(general, recordings), recordings.cases
    exposure = replace(
        general.model.exposure,
        scaling_rooms=tuple(sorted({recordings.rooms.places[case.index].room for case in cases})),
        scaling_responses=tuple(sorted({case.line.content for case in cases})),
    )
    model = replace(scaled_on(general.model, rows), exposure=exposure)
    save_model(context.model_dir, model, general.preprocessing, ABOUT)
    return {
        "rooms": exposure.scaling_rooms,
        "n": count_rows(rows),
        "factors": {name: each.tolist() for name, each in model.weights.items() if name.endswith("_factor")},
        "table": score_models({"general": replace(general, model=model)}, recordings)["table"],
    }


def best_factor(answers_m: np.ndarray, rows: Rows) -> float:
    """The factor on these answers that gives the least mean of the rooms' relative errors, Eq. (11).

    That error is a weighted sum of absolute differences, so the factor is a weighted median.
    """
    needed = rows["distance_m"] / answers_m
    return weighted_median(needed, fold_weights(rows["room"]) / needed)


def scaled_on(network: EchoNet, rows: Rows) -> EchoNet:
    """The network, with the factors that suit these measured rows in place of its own.

    Most of its error is common to a whole room, so an interval that holds on average fails in some rooms altogether.
    It is therefore widened until it holds in each of these. It is never made narrower than in simulation, whose
    loudspeakers also face away and distort.
    """
    distance_factors, spread_factors = [1.0, 1.0], [1.0, 1.0]
    network = network.rescaled(distance_factors, spread_factors)
    for is_told, known in enumerate([with_volume(rows, None), take(rows, rows["room_volume_m3"] > 0)]):
        if not count_rows(known):
            continue
        answers_m = network.predict_m(known)
        distance_factors[is_told] = best_factor(answers_m, known)
        scores = network.scores(known, distance_factors[is_told] * answers_m)
        needed = max(np.quantile(scores[known["room"] == room], COVERAGE) for room in np.unique(known["room"]))
        spread_factors[is_told] = max(float(needed) / (network.interval_scale or 1), 1.0)
    return network.rescaled(distance_factors, spread_factors)
