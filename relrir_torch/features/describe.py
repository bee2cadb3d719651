"""All that any model reads from a response, computed one way for training and for real recordings."""

import torch

from relrir_torch.features.relative import relative_features
from relrir_torch.features.shape import response_shape
from relrir_torch.pair import MicPair


def describe_response(
    taps: torch.Tensor,
    pair: MicPair,
    arrival_tap: torch.Tensor,
    zero_tap: int | torch.Tensor,
    decay_fit_db: tuple[float, float] = (-5.0, -60.0),
) -> dict[str, torch.Tensor]:
    """The five features, `level_db`, `opening` and `profile_db`, each with one entry per row.

    Args:
        taps: Relative responses, shape (batch, n_taps).
        pair: The signals that they were estimated from.
        arrival_tap: The first arrivals, shape (batch,).
        zero_tap: Where time zero is; with no shared clock, use the first arrival.
        decay_fit_db: As for `relative_features`.
    """
    features = relative_features(
        taps,
        pair.near,
        pair.far,
        pair.sample_rate_hz,
        lead_taps=zero_tap,
        decay_fit_db=decay_fit_db,
        direct_tap=arrival_tap,
    )
    shape = response_shape(taps, arrival_tap)
    level_db = 20 * taps.norm(dim=-1).log10()
    return features.as_dict() | {
        "level_db": level_db,
        "opening": shape.opening,
        "profile_db": shape.profile_db,
    }
