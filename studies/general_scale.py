"""All that measured rooms give the general model: one factor on its answers, and one on its interval.

Each of the two has a value for rows without a volume, and one for rows with it.
"""

import numpy as np

from relrir_torch.models import EchoNet, load_model
from relrir_torch.models.base import COVERAGE
from relrir_torch.ranging.untimed import general_model, with_volume
from relrir_torch.rows import Rows, take
from studies.context import Context


def unscaled_network(context: Context) -> EchoNet:
    """The network that `general_training` left in `model_dir`, or else the one that comes with the package."""
    is_trained = (context.model_dir / "model.json").exists()
    network = load_model(context.model_dir)[0] if is_trained else general_model()[0]
    assert isinstance(network, EchoNet)
    return network.rescaled((1, 1), (1, 1))


def room_weights(folds: np.ndarray) -> np.ndarray:
    """Weights (rows,) under which every room counts alike, however many rows it has."""
    _, room, counts = np.unique(folds, return_inverse=True, return_counts=True)
    return 1 / counts[room]


def best_factor(answers_m: np.ndarray, rows: Rows) -> float:
    """The factor on these answers that gives the least mean of the rooms' relative errors, Eq. (11).

    That error is a weighted sum of absolute differences, so the factor is a weighted median.
    """
    needed = rows["distance_m"] / answers_m
    return float(np.quantile(needed, 0.5, weights=room_weights(rows["fold"]) / needed, method="inverted_cdf"))


def scaled_on(network: EchoNet, rows: Rows) -> EchoNet:
    """The unscaled network, with the factors that suit these measured rows.

    The interval is never made narrower than in simulation, whose loudspeakers also face away and distort.
    """
    distance_factors, spread_factors = [1.0, 1.0], [1.0, 1.0]
    for is_told, known in enumerate([with_volume(rows, None), take(rows, rows["room_volume_m3"] > 0)]):
        if not len(known["fold"]):
            continue
        answers_m = network.predict_m(known)
        distance_factors[is_told] = best_factor(answers_m, known)
        scores = network.scores(known, distance_factors[is_told] * answers_m)
        needed = np.quantile(scores, COVERAGE, weights=room_weights(known["fold"]), method="inverted_cdf")
        spread_factors[is_told] = max(float(needed) / (network.interval_scale or 1), 1.0)
    return network.rescaled(distance_factors, spread_factors)


def scaled_without(network: EchoNet, rows: Rows, fold: int) -> EchoNet:
    """`scaled_on` every room but one, so that it can be tested in that one."""
    return scaled_on(network, take(rows, rows["fold"] != fold))
