"""Simulated walks in everyday rooms, as `relrir track --clock unknown` hears them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from relrir_torch.applications.tracking.delay import DEFAULT_RANGE_M
from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.applications.tracking.walk.recorded import HeardWalk, hear_walk
from relrir_torch.audio.recording import Recording
from relrir_torch.errors import InputError
from relrir_torch.generate.walks import EverydayWalk, Gait
from relrir_torch.pipeline.benchmark.walk_sound import MIN_SPAN
from relrir_torch.ranging.listening import listen
from relrir_torch.ranging.settings import PairSettings
from relrir_torch.simulate.motion import POSES_PER_S
from studies.context import SIGNALS, BySize, Context

DURATION_S = BySize(published=30, tiny=12)
SCENE = (
    "room=everyday room.positions_per_room=1 devices=everyday devices.clock_offset_s=2 devices.clock_drift_ppm=80 "
    "devices.gain_db=20 devices.talker_reversed=true snr_db=25"
)
DESIGN_SEED, TEST_SEED = 7, 27  # The tracker's constants were set on the first.
_CIRCLING_M_S = 0.8
_WALL_MARGIN_M = 0.3


def draw_walks(context: Context, seed: int, gait: Gait, count: int) -> Iterator[EverydayWalk]:
    """The first walks of a seed whose distances span `MIN_SPAN`. They play noise and speech in turn."""
    duration_s = context.sized(DURATION_S)
    recipes = [
        context.dataset(f"{SCENE} {signal} signal.duration_s={duration_s} seed={seed}").recipe
        for signal in SIGNALS.values()
    ]
    rows = itertools.count()
    for recipe in itertools.islice(itertools.cycle(recipes), count):
        walks = (EverydayWalk.draw(recipe, row, gait) for row in rows)
        yield next(walk for walk in walks if _span(walk, duration_s) >= MIN_SPAN)


def _span(walk: EverydayWalk, duration_s: float) -> float:
    distance_m = walk.distance_m(np.arange(0, duration_s, 0.1))
    return float(distance_m.max() / distance_m.min())


def hear(near: torch.Tensor, far: torch.Tensor) -> HeardWalk | None:
    """A walk's recordings, as with `--smooth`. None if the command would refuse them."""
    try:
        first, second = listen(Recording.from_samples(near, RATE_HZ), Recording.from_samples(far, RATE_HZ))
        return hear_walk(first, second, PairSettings(clock="unknown"), DEFAULT_RANGE_M, smooth=True)
    except InputError:
        return None


def standing(walk: EverydayWalk) -> EverydayWalk:
    """The same wearer, who never leaves the walk's last place."""
    course = walk.trajectory
    return replace(walk, trajectory=replace(course, body_m=course.body_m[-1:], heading_rad=course.heading_rad[-1:]))


def circling(walk: EverydayWalk) -> EverydayWalk:
    """The same wearer, who swings to and fro on the circle round the loudspeaker that passes the walk's first place."""
    course, centre_m = walk.trajectory, walk.speaker_m[:2]
    start_m = course.body_m[0, :2] - centre_m
    radius_m, start_rad = start_m.norm(), torch.atan2(start_m[1], start_m[0])

    def on_circle_m(turned_rad: torch.Tensor) -> torch.Tensor:
        return centre_m + radius_m * torch.stack([(start_rad + turned_rad).cos(), (start_rad + turned_rad).sin()], -1)

    def reach_rad(side: int) -> torch.Tensor:
        """How far the circle stays inside the room."""
        turned_rad = side * torch.linspace(0, math.pi, 100)
        places_m = on_circle_m(turned_rad)
        is_inside = ((places_m > _WALL_MARGIN_M) & (places_m < walk.room_m[:2] - _WALL_MARGIN_M)).all(-1)
        return turned_rad[is_inside.cumprod(0).sum() - 1]

    least_rad, most_rad = reach_rad(-1), reach_rad(1)
    swing_rad, time_s = (most_rad - least_rad) / 2, torch.arange(len(course.body_m)).double() / POSES_PER_S
    turned_rad = least_rad + swing_rad * (1 - (_CIRCLING_M_S * time_s / (radius_m * swing_rad)).cos())
    body_m = torch.cat([on_circle_m(turned_rad), course.body_m[:1, 2:].expand(len(time_s), 1)], -1)
    return replace(walk, trajectory=replace(course, body_m=body_m, heading_rad=start_rad + turned_rad + math.pi / 2))
