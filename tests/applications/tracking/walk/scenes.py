"""Walks for the tests, and rests that are made up of numbers alone."""

import functools

import numpy as np
import torch

from relrir_torch.applications.tracking.walk.echoes import N_CELLS
from relrir_torch.applications.tracking.walk.evidence import Rest
from relrir_torch.applications.tracking.walk.rest_reading import Pseudorange, RestTiming
from relrir_torch.dsp import convolve
from relrir_torch.generate import Devices, EverydayRooms, Recipe, WhiteNoise
from relrir_torch.generate.walks import EverydayWalk, Gait
from relrir_torch.ranging import Recording
from relrir_torch.simulate import Recorder
from tests.scenes import RATE, SPACING_M, SPEAKER_M, noise, responses

OFFSET_S, DRIFT_PPM = 1.3, -70
RECIPE = Recipe(
    room=EverydayRooms(volume_m3=(50, 150)), signal=WhiteNoise(duration_s=18), devices=Devices(response_db=4), snr_db=20
)
WALK = EverydayWalk.draw(RECIPE, 0, Gait(pause_s=(2.0, 2.5)))


def unsynchronised(near, far):
    return near, Recorder(OFFSET_S, DRIFT_PPM, 10, snr_db=30).capture(far, RATE)


@functools.cache
def recorded_walk():
    """The wearer sets off at once."""
    return unsynchronised(*WALK.record())


def rests_at(*distances_m):
    """Rests of 3 s at one height in a bare room, joined by 2.5 s of silence."""
    turns = []
    for seed, distance_m in enumerate(distances_m):
        steps_m = torch.tensor([[0, 0, SPACING_M], [0.8 * distance_m, 0.6 * distance_m, 0]])
        sound = torch.nn.functional.pad(noise(3, seed), (0, 5 * RATE // 2))
        turns.append(convolve(sound, responses(SPEAKER_M, torch.tensor(SPEAKER_M) + steps_m)))
    return unsynchronised(*torch.cat(turns, -1))


def recordings(near, far):
    return Recording.from_samples(near, RATE, "near"), Recording.from_samples(far, RATE, "far")


def made_up_rest(time_s, pseudorange_m, drift=0.0, drift_error=1e-6):
    pseudorange = Pseudorange(time_s, *3 * [pseudorange_m])
    timing = RestTiming(time_s - 1, time_s + 1, pseudorange, drift, drift_error)
    return Rest(time_s, pseudorange_m, np.zeros(N_CELLS, np.float32), timing, None)
