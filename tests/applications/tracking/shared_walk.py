"""The simulated walk that the tests of tracking share."""

from studies.walks import random_walk

WALK = random_walk(3, 12, still_s=5)
