"""From a description of rooms, signals and devices to data set rows."""

from relrir_torch.generate.any_sound import AnySound
from relrir_torch.generate.devices import CONSUMER, Devices
from relrir_torch.generate.noise import Noise
from relrir_torch.generate.recipe import Recipe
from relrir_torch.generate.rooms.base import RIR_LEAD_TAPS, Room, Scenes, draw_position_m
from relrir_torch.generate.rooms.everyday import EverydayRooms
from relrir_torch.generate.rooms.fixed import PAPER_ROOMS, FixedRoom
from relrir_torch.generate.rooms.furnished import FurnishedRooms
from relrir_torch.generate.rooms.layout import draw_pose
from relrir_torch.generate.rooms.random import RandomRooms
from relrir_torch.generate.rows import generate_rows
from relrir_torch.generate.signals import InaudibleProbe, Signal, Sounds, Speech, Sweep, WhiteNoise
from relrir_torch.generate.varied_sound import VariedSound

__all__ = [
    "CONSUMER",
    "PAPER_ROOMS",
    "RIR_LEAD_TAPS",
    "AnySound",
    "Devices",
    "EverydayRooms",
    "FixedRoom",
    "FurnishedRooms",
    "InaudibleProbe",
    "Noise",
    "RandomRooms",
    "Recipe",
    "Room",
    "Scenes",
    "Signal",
    "Sounds",
    "Speech",
    "Sweep",
    "VariedSound",
    "WhiteNoise",
    "draw_pose",
    "draw_position_m",
    "generate_rows",
]
