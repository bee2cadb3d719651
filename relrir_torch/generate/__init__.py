"""From a description of rooms, signals and devices to data set rows."""

from relrir_torch.generate.devices import CONSUMER, Devices
from relrir_torch.generate.fixed_room import PAPER_ROOMS, FixedRoom
from relrir_torch.generate.furnished_rooms import FurnishedRooms
from relrir_torch.generate.random_rooms import RandomRooms
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.recorder import Recorder
from relrir_torch.generate.rows import Rows, generate_rows
from relrir_torch.generate.signals import InaudibleProbe, Speech, WhiteNoise

__all__ = [
    "CONSUMER",
    "PAPER_ROOMS",
    "Devices",
    "FixedRoom",
    "FurnishedRooms",
    "InaudibleProbe",
    "RandomRooms",
    "Recipe",
    "Recorder",
    "Rows",
    "Speech",
    "WhiteNoise",
    "generate_rows",
]
