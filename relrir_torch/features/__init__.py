"""What the models read from a relative response."""

from relrir_torch.features.decay import decay_curve_db, decay_time_s
from relrir_torch.features.relative import FEATURE_NAMES, RelativeFeatures, relative_features

__all__ = ["FEATURE_NAMES", "RelativeFeatures", "decay_curve_db", "decay_time_s", "relative_features"]
