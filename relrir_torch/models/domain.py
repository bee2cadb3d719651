"""What a model has seen, so that it can tell when a response is of another kind."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch

from relrir_torch.rows import Columns, Rows, as_tensor

COLUMN = "profile_db"
IS_REAL = "is_real"  # Rows from measured rooms or recordings have this column, and it is true.
READ_COLUMNS = (COLUMN, IS_REAL, "room_id", "distance_m")  # all that a domain is made from
# These take in all the distances of our measured rooms. An interval outside its domain is widened to hold them.
ANY_ROOM_M = (0.3, 8.0)

_MAX_ROWS = 20_000  # More rows would not change a mean and a covariance.
_N_FOLDS = 10
_TOLERANCE_DB = 0.5  # Every direction gets this much spread, or a few rows would allow almost none.
_KNOWN_SHARE = 0.995  # of new rows like the model's own
_LIMIT_MARGIN = 1.25  # on the mean square that this share stays under
_RANGE_MARGIN = 1.15  # An answer may pass the labelled distances by this factor, as a model's errors do.


@dataclass(frozen=True)
class Domain:
    """A Gaussian over energy profiles, and a range of distances.

    A response is known if its Mahalanobis distance is like those of rows that were held out in turn. That tells one
    room from another. But a varied simulation holds profiles like any real room's, whereas the errors in it are far
    smaller. A model that learnt from many simulated rooms therefore knows no real one.

    Attributes:
        mean: Of `_shape_db`, shape (values,).
        whitening: Turns departures from the mean into independent ones of unit variance, shape (values, values).
        limit: The largest mean square of those that counts as known, shape ().
        distance_m: The least and the greatest labelled distance, shape (2,).
        spans_simulated_rooms: Whether the rows came from several simulated rooms, as a boolean of shape ().
    """

    mean: torch.Tensor
    whitening: torch.Tensor
    limit: torch.Tensor
    distance_m: torch.Tensor
    spans_simulated_rooms: torch.Tensor

    @classmethod
    def of(cls, rows: Rows) -> Self | None:
        """The domain of labelled rows. It is None if they have no profile, or are too few to hold any out."""
        n_rows = len(rows["distance_m"])
        if COLUMN not in rows or n_rows < 3:
            return None
        values = _shape_db(rows[COLUMN][:: -(-n_rows // _MAX_ROWS)])
        mean = values.mean(0)
        folds = [values[first::_N_FOLDS] - mean for first in range(min(_N_FOLDS, len(values)))]
        own_sums = torch.stack([_sums(fold) for fold in folds])
        all_sums = own_sums.sum(0)
        held_out = [_strangeness(fold, *_gaussian(all_sums - own)) for fold, own in zip(folds, own_sums, strict=True)]
        limit = _LIMIT_MARGIN * torch.cat(held_out).quantile(_KNOWN_SHARE, interpolation="higher")
        range_m = torch.stack(torch.tensor(rows["distance_m"]).double().aminmax())
        spans_simulated_rooms = len(np.unique(rows.get("room_id", []))) > 1 and not np.any(rows.get(IS_REAL, False))
        return cls(mean, _gaussian(all_sums)[1], limit, range_m, torch.tensor(spans_simulated_rooms))

    def knows(self, columns: Columns, predicted_m: torch.Tensor) -> torch.Tensor:
        """Whether each answer is within the range, and its response, if the rows have one, is known. Shape (rows,)."""
        nearest_m, farthest_m = self.distance_m
        is_known = (predicted_m >= nearest_m / _RANGE_MARGIN) & (predicted_m <= farthest_m * _RANGE_MARGIN)
        if COLUMN in columns:
            is_known = is_known & (_strangeness(_shape_db(columns[COLUMN]), self.mean, self.whitening) <= self.limit)
        if IS_REAL in columns:
            is_known = is_known & ~(as_tensor(columns[IS_REAL]) & self.spans_simulated_rooms)
        return is_known

    def tensors(self) -> dict[str, torch.Tensor]:
        """Its fields by name."""
        return {each.name: getattr(self, each.name) for each in fields(self)}


def _shape_db(profile_db: np.ndarray | torch.Tensor) -> torch.Tensor:
    """Shape (rows, values). An array's microphones are averaged."""
    profiles_db = as_tensor(profile_db).double()
    return (profiles_db.mean(1) if profiles_db.ndim > 3 else profiles_db).flatten(1)


def _sums(values: torch.Tensor) -> torch.Tensor:
    """Over the rows, the sums of the products of any two of (1, *values). Those of separate rows add up."""
    extended = torch.nn.functional.pad(values, (1, 0), value=1)
    return extended.T @ extended


def _gaussian(sums: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the whitening of the rows with those `_sums`."""
    moments = sums / sums[0, 0]
    mean = moments[0, 1:]
    covariance = moments[1:, 1:] - mean.outer(mean) + _TOLERANCE_DB**2 * torch.eye(len(mean))
    return mean, torch.linalg.cholesky(covariance).inverse().T


def _strangeness(values: torch.Tensor, mean: torch.Tensor, whitening: torch.Tensor) -> torch.Tensor:
    return ((values - mean) @ whitening).square().mean(-1)
