"""One simulated walk, and the distances that the tracker and its baselines give along it."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from relrir_torch.applications import track_distance
from relrir_torch.applications.tracking.clock import STILL_S
from relrir_torch.applications.tracking.delay import DelayTracker
from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.applications.tracking.likelihood import direct_sound_likelihood
from relrir_torch.audio.recording import Recording
from relrir_torch.device.threads import serial_torch
from relrir_torch.dsp import excerpt
from relrir_torch.generate import CONSUMER
from relrir_torch.generate.rooms.random import NEAR_OFFSET_M
from relrir_torch.identify.gcc_phat import gcc_phat_frames
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.randomness import Draws
from relrir_torch.rows import Rows, take
from relrir_torch.simulate import Recorder
from studies.walks import Walk

_GCC_FRAME_SAMPLES = 4800  # the paper's 300 ms
_GCC_LAG_SAMPLES = 560  # the 12 m that the tracker searches too
_MAX_EARLY_START_S = 4  # of the unsynchronised recorder; about the time that it takes to start two devices by hand


@dataclass(frozen=True)
class RecordedWalk:
    """A walk and its recordings, each of shape (time,).

    Attributes:
        near: At the loudspeaker.
        far: At the wearable, on the near microphone's clock.
        unsynchronised_far: The same sound from a recorder with its own start, drift and gain.
    """

    walk: Walk
    near: torch.Tensor
    far: torch.Tensor
    unsynchronised_far: torch.Tensor


@dataclass(frozen=True)
class WalkEstimates:
    """Every method's distances at the times of the tracker's fixes, after the opening in which the wearer is still.

    Attributes:
        time_s: Shape (fixes,).
        truth_m: Shape (fixes,).
        distance_m: By method, each of shape (fixes,).
        interval_m: By method, for those that give an interval, each of shape (fixes, 2).
        cpu_s: What the tracker took for the whole walk, on one core.
    """

    time_s: np.ndarray
    truth_m: np.ndarray
    distance_m: Rows
    interval_m: Rows
    cpu_s: float


def record_walk(walk: Walk, played: torch.Tensor, snr_db: float, draws: Draws) -> RecordedWalk:
    """Record the sound `played` (time,) during a walk. `draws` has one row, which fixes the noise and the clock."""
    near, heard = walk.hear(played)
    seed = int(draws.rows)
    start, drift, gain = draws.uniform("recorder", 3, -1, 1)[0].tolist()
    unsynchronised = Recorder(
        offset_s=_MAX_EARLY_START_S * (start + 1) / 2,
        drift_ppm=CONSUMER.clock_drift_ppm * drift,
        gain_db=CONSUMER.gain_db * gain,
        snr_db=snr_db,
        seed=seed,
    )
    far = Recorder(snr_db=snr_db, seed=seed).capture(heard, RATE_HZ)
    return RecordedWalk(walk, near, far, unsynchronised.capture(heard, RATE_HZ))


def estimate_walk(recorded: RecordedWalk) -> WalkEstimates:
    """Run the tracker in its three modes, and the three baselines.

    It is told that there is no latency, or it would question a long flight in noise.
    """
    near, far, start_m = recorded.near, recorded.far, float(recorded.walk.distance_m([0.0]))
    with serial_torch():
        started_s = time.process_time()
        causal = _track(near, far, clock="shared", latency_ms=0)
        cpu_s = time.process_time() - started_s
    fixes = {
        "tracker": causal,
        "smoothed": _track(near, far, clock="shared", latency_ms=0, smooth=True),
        "unknown_clock": _track(near, recorded.unsynchronised_far, clock="unknown", start_m=start_m),
    }
    frame_by_frame_m = _frame_by_frame_m(near, far)

    # The methods may differ by a fix at the end, so only the fixes that all of them have are scored.
    n_fixes = min(len(frame_by_frame_m), *map(len, fixes.values()))
    scored = np.flatnonzero(causal[:n_fixes, 0] > STILL_S)
    fixes = take(fixes, scored)
    time_s = causal[scored, 0]
    baselines_m = {
        "frame_by_frame": frame_by_frame_m[scored],
        "gcc_phat": _gcc_phat_m(near, far, time_s),
        "start_distance": np.full(len(scored), start_m),
    }
    return WalkEstimates(
        time_s=time_s,
        truth_m=recorded.walk.distance_m(time_s).numpy(),
        distance_m={method: table[:, 1] for method, table in fixes.items()} | baselines_m,
        interval_m={method: table[:, 2:] for method, table in fixes.items()},
        cpu_s=cpu_s,
    )


def _track(near: torch.Tensor, far: torch.Tensor, **settings: Any) -> np.ndarray:
    """The tracker's fixes, shape (fixes, 4): the time, the distance and the two ends of its interval."""
    pair = Recording.from_samples(near, RATE_HZ, "near"), Recording.from_samples(far, RATE_HZ, "far")
    return np.array(track_distance(*pair, near_offset_m=NEAR_OFFSET_M, **settings).fixes)


def _frame_by_frame_m(near: torch.Tensor, far: torch.Tensor) -> np.ndarray:
    """The likeliest distance in each block, from the tracker's own evidence but with no memory, shape (fixes,)."""
    tracker, latest_m, distances_m = DelayTracker(RATE_HZ, near_offset_m=NEAR_OFFSET_M), 0.0, []
    for _, scores in tracker.blocks(near, far):
        if scores is not None:  # a silent block repeats the answer before it
            latest_m = float(tracker.metres(direct_sound_likelihood(scores).amax(0).argmax()))
        distances_m.append(latest_m)
    return np.array(distances_m)


def _gcc_phat_m(near: torch.Tensor, far: torch.Tensor, time_s: np.ndarray) -> np.ndarray:
    """The distance at GCC-PHAT's highest peak, in a frame centred on each time, shape (times,)."""
    starts = torch.tensor(time_s * RATE_HZ).long() - _GCC_FRAME_SAMPLES // 2
    frames = (excerpt(signal.expand(len(starts), -1), starts, _GCC_FRAME_SAMPLES) for signal in (near, far))
    lags = gcc_phat_frames(*frames)[:, :_GCC_LAG_SAMPLES].argmax(-1).numpy()
    return lags * SPEED_OF_SOUND_M_S / RATE_HZ + NEAR_OFFSET_M
