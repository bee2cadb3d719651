"""What an exported model is held to."""

import numpy as np

from relrir_torch.ranging import Recording, estimate_distance
from tests.scenes import RATE


def estimated_m(near, far, **options):
    found = [
        estimate_distance(*(Recording.from_samples(each, RATE) for each in pair), clock="unknown", **options)
        for pair in zip(near, far, strict=True)
    ]
    return np.array([(each.distance_m, *each.interval_m) for each in found])
