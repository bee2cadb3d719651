"""From a description of rooms, signals and devices to data set rows."""

from relrir_torch.generate.fixed_room import PAPER_ROOMS, FixedRoom
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.rows import Rows, generate_rows
from relrir_torch.generate.signals import InaudibleProbe, Speech, WhiteNoise

__all__ = ["PAPER_ROOMS", "FixedRoom", "InaudibleProbe", "Recipe", "Rows", "Speech", "WhiteNoise", "generate_rows"]
