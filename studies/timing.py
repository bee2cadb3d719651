"""How well `relrir estimate` times the direct sound, with a shared clock and by two-way ranging."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from relrir_torch.dsp import convolve
from relrir_torch.generate.rooms.base import played_rir
from relrir_torch.generate.rooms.measured import Measurement
from relrir_torch.generate.rooms.response_files import load_response
from relrir_torch.progress import ProgressBar
from relrir_torch.simulate import Recorder
from relrir_torch.simulate.recorder import take_turns
from studies.context import SIGNALS, BySize, Context, Figures
from studies.recordings import (
    RATE_HZ,
    RECORDING_S,
    SNR_DB,
    SPACING_M,
    as_files,
    microphones_m,
    random_recorder,
    relrir,
    simulated_devices,
    sound,
)
from studies.scoring import coverage_pct, error_quantiles_cm, leave_one_out_constants_m

N_SIMULATED_PAIRS = BySize(published=15, tiny=2)
# Only every n-th line of the manifest is used, since each costs four estimates.
MANIFEST_STRIDE = BySize(published=2, tiny=4)

_GAP_S = 1  # of silence around each turn, in which the room's echo dies away
_OWN_SOUND_GAIN = 10  # a device hears itself 20 dB louder than it hears the other
_LOUDER_RATIO = 1.1  # a peak this far above the direct sound's amplitude can only be a reflection


@dataclass(frozen=True)
class DevicePair:
    """Two devices in a room.

    Attributes:
        rirs: From each loudspeaker to each microphone, shape (2, 2, taps).
        distance_m: From the first device's loudspeaker to the second's microphone.
        spacing_m: From each device's loudspeaker to its own microphone.
    """

    rirs: torch.Tensor
    distance_m: float
    spacing_m: float


def timing(context: Context) -> Figures:
    """Errors in centimetres in measured rooms, simulated rooms, and rooms where a reflection is the loudest sound."""
    n_pairs = context.sized(N_SIMULATED_PAIRS)
    lines = context.measured.measurements[:: context.sized(MANIFEST_STRIDE)]
    with_louder_reflection = filter(_has_louder_reflection, _simulated_pairs(reflection_sign=+1))
    pairs_by_rooms = {
        "measured": [_measured_pair(line) for line in lines],
        "simulated": list(itertools.islice(_simulated_pairs(reflection_sign=-1), n_pairs)),
        "simulated_louder_reflection": list(itertools.islice(with_louder_reflection, n_pairs)),
    }
    return {
        rooms: {signal: _score_pairs(context, pairs, signal) for signal in SIGNALS}
        for rooms, pairs in pairs_by_rooms.items()
    }


def _measured_pair(line: Measurement) -> DevicePair:
    """A manifest has one direction only, so that response serves both ways, and each device hears itself directly."""
    across = load_response(line.file, RATE_HZ)
    own = played_rir(across) * _OWN_SOUND_GAIN * across.norm()
    return DevicePair(torch.stack([torch.stack([own, across]), torch.stack([across, own])]), line.distance_m, 0.0)


def _simulated_pairs(reflection_sign: int) -> Iterator[DevicePair]:
    """Pairs without end, each in a random room of its own."""
    for index in itertools.count(1):
        rirs, speakers_m = simulated_devices(index, 2, reflection_sign)
        yield DevicePair(rirs, math.dist(speakers_m[0], microphones_m(speakers_m[1])), SPACING_M)


def _has_louder_reflection(pair: DevicePair) -> bool:
    direct_amplitude = 1 / (4 * math.pi * pair.distance_m)
    return bool(pair.rirs[0, 1].abs().max() > _LOUDER_RATIO * direct_amplitude)


def _estimate_with_shared_clock(context: Context, pair: DevicePair, signal: str, index: int) -> Figures:
    near, far = convolve(sound(context, signal, index, context.sized(RECORDING_S)), pair.rirs[0])
    with as_files([near, Recorder(snr_db=SNR_DB, seed=index).capture(far, RATE_HZ)]) as files:
        return relrir("estimate", *files, "--clock", "shared", "--near-offset-m", pair.spacing_m)


def _estimate_two_way(context: Context, pair: DevicePair, signal: str, index: int) -> Figures:
    turn_s = context.sized(RECORDING_S) / 2
    turns = [sound(context, signal, index + device, turn_s, "turn") for device in (0, 1)]
    heard, remote_rms = take_turns(turns, pair.rirs, _GAP_S * RATE_HZ)
    # Drift and gain are relative, so the first device is the reference for both.
    recorders = replace(random_recorder(index, "near"), drift_ppm=0, gain_db=0), random_recorder(index)
    with as_files([recorders[k].capture(heard[k], RATE_HZ, remote_rms[k]) for k in (0, 1)]) as files:
        offsets = "--near-offset-m", pair.spacing_m, "--far-offset-m", pair.spacing_m
        return relrir("estimate", *files, "--clock", "two-way", *offsets)


def _score_pairs(context: Context, pairs: list[DevicePair], signal: str) -> Figures:
    shared, two_way = [], []
    for index, pair in enumerate(ProgressBar(pairs, signal, leave=False)):
        shared.append(_estimate_with_shared_clock(context, pair, signal, index))
        two_way.append(_estimate_two_way(context, pair, signal, index))
    truths_m = np.array([pair.distance_m for pair in pairs])
    return {
        "shared": _errors_and_coverage(shared, truths_m),
        "two_way": _errors_and_coverage(two_way, truths_m),
        # A tape measure's error is in both estimates, so their difference shows what the unknown clocks cost.
        "two_way_against_shared": _errors(_answers_m(two_way), _answers_m(shared)),
        "constant": _errors(leave_one_out_constants_m(truths_m), truths_m),
    }


def _answers_m(estimates: list[Figures]) -> np.ndarray:
    return np.array([estimate.get("distance_m", math.nan) for estimate in estimates])


def _errors(answers_m: np.ndarray, truths_m: np.ndarray) -> Figures:
    return {"n": len(answers_m), "refused": int(np.isnan(answers_m).sum()), **error_quantiles_cm(answers_m, truths_m)}


def _errors_and_coverage(estimates: list[Figures], truths_m: np.ndarray) -> Figures:
    intervals_m = [estimate.get("interval_m", (math.nan, math.nan)) for estimate in estimates]
    return _errors(_answers_m(estimates), truths_m) | {"coverage_pct": coverage_pct(intervals_m, truths_m)}
