"""Simulated pairs of files to try `relrir estimate` and `relrir track` on."""

import math
from pathlib import Path
from typing import NamedTuple

import torch

from relrir_torch.applications import track_distance
from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.audio.files import check_new_audio, write_audio
from relrir_torch.dsp import convolve
from relrir_torch.errors import require
from relrir_torch.generate import PAPER_ROOMS, Devices, EverydayRooms, Recipe, WhiteNoise
from relrir_torch.generate.walks import EverydayWalk, Gait
from relrir_torch.ranging.clocks import CLOCKS
from relrir_torch.ranging.probe import RATE_HZ, probe_noise, two_way_probe
from relrir_torch.report.ranging_figures import track_figure
from relrir_torch.report.style import save_figure
from relrir_torch.simulate import Recorder, shoebox_rirs
from relrir_torch.simulate.recorder import take_turns
from relrir_torch.storage import check_writable

SPACING_M = 0.05
_WALK_S = 30
_WALK_ROW = 0


class DemoWalk(NamedTuple):
    """The files of a walk, its track, and the true distance at each fix."""

    near: Path
    far: Path
    plot: Path
    fixes: list[Fix]
    true_m: list[float]


def demo_files(folder: Path, clock: str, overwrite: bool = False) -> tuple[Path, Path]:
    """The near and the far file of a clock mode. Raises unless both may be written."""
    files = folder / f"{clock}-near.wav", folder / f"{clock}-far.wav"
    for file in files:
        check_new_audio(file, overwrite)
    return files


def write_demo(folder: Path, clock: str, distance_m: float = 2.5, overwrite: bool = False) -> tuple[Path, Path]:
    """Simulate two devices in the medium room under a clock mode. Returns the near and the far file."""
    require(0.3 <= distance_m <= 6, f"the demo's distance must be 0.3 to 6 m, got {distance_m}")
    files = demo_files(folder, clock, overwrite)
    room = PAPER_ROOMS["medium"]
    speakers_m = torch.tensor(room.speaker_m) + torch.tensor([[0.0], [distance_m]]) * torch.tensor(
        [0.9, math.sqrt(0.19), 0]
    )
    mics_m = speakers_m + torch.tensor([0, 0, SPACING_M])
    rirs = torch.stack(
        [
            shoebox_rirs(room.size_m, at, mics_m, t60_s=0.5, n_taps=RATE_HZ // 2, sample_rate_hz=RATE_HZ, lead_taps=64)
            for at in speakers_m
        ]
    )
    if "far" in CLOCKS[clock].players:
        # Both devices play their probes at once, a second after the recorders have started.
        played = convolve(torch.nn.functional.pad(two_way_probe(), (RATE_HZ, RATE_HZ))[:, None], rirs)
        heard, far_rms = played.sum(0), float(played[0, 1].std())
    else:
        heard, (_, far_rms) = take_turns([probe_noise(6), torch.zeros(1)], rirs, RATE_HZ)
    wearable = Recorder(seed=1) if CLOCKS[clock].is_synchronised else Recorder(1.7, 45, -6, seed=1)
    for file, recorder, sound in zip(files, (Recorder(), wearable), heard, strict=True):
        write_audio(file, recorder.capture(sound, RATE_HZ, far_rms) * 0.5 / heard.abs().max(), RATE_HZ)
    return files


def walk_files(folder: Path, overwrite: bool = False) -> tuple[Path, Path, Path]:
    """The walk's near and far file, and its plot. Raises unless all may be written."""
    plot = folder / "walk.png"
    require(overwrite or not plot.exists(), f"{plot} exists: replace it with --force")
    check_writable(plot)
    return *demo_files(folder, "walk", overwrite), plot


def track_demo_walk(folder: Path, overwrite: bool = False) -> DemoWalk:
    """Simulate a walk in an everyday room, track it from its files with nothing given, and plot that."""
    near, far, plot = walk_files(folder, overwrite)
    recipe = Recipe(
        room=EverydayRooms(volume_m3=(50, 150)),
        signal=WhiteNoise(duration_s=_WALK_S),
        devices=Devices(clock_offset_s=0.5, clock_drift_ppm=80, response_db=4),
        snr_db=20,
    )
    walk = EverydayWalk.draw(recipe, _WALK_ROW, Gait(still_s=4))
    for file, sound in zip((near, far), walk.record(), strict=True):
        write_audio(file, 0.5 * sound / sound.abs().max(), recipe.signal.simulation_rate_hz)
    fixes = track_distance(near, far, clock="unknown").fixes
    true_m = walk.distance_m([fix.time_s for fix in fixes])
    save_figure(track_figure(fixes, {"Truth": true_m.numpy()}), plot)
    return DemoWalk(near, far, plot, fixes, true_m.tolist())
