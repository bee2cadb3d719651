"""How well `relrir estimate --clock unknown` does with the general model."""

from dataclasses import replace

import numpy as np
import torch

from relrir_torch.audio.corpus import load_corpus
from relrir_torch.generate import RandomRooms
from relrir_torch.generate.pairs import record
from relrir_torch.metrics import mean_error_pct
from relrir_torch.pipeline.benchmark.sound import at_microphones
from relrir_torch.progress import ProgressBar
from relrir_torch.simulate import Recorder
from studies.context import SIGNALS, BySize, Context, Figures
from studies.recordings import RATE_HZ, SNR_DB, as_files, consumer_recipe, random_recorder, relrir
from studies.scoring import leave_one_out_constants_m

N_SIMULATED_ROOMS = BySize(published=60, tiny=3)
CASE_STRIDE = BySize(
    published=5, tiny=9
)  # every n-th of the benchmark's cases is used, since each costs three estimates
MAX_EARLY_START_S = BySize(published=30, tiny=3)  # long enough that the sound has to be searched for


def unknown_clock(context: Context) -> Figures:
    """The error in unseen simulated rooms, and how far a recorder's clock and gain move the answer in measured ones."""
    return {
        signal: {"simulated_consumer": _simulated_rooms(context, signal), "measured": _recorder_effect(context, signal)}
        for signal in SIGNALS
    }


def _simulated_rooms(context: Context, signal: str) -> Figures:
    recipe = consumer_recipe(context, signal, RandomRooms(positions_per_room=1))
    estimates, truths_m = [], []
    for index in ProgressBar(range(context.sized(N_SIMULATED_ROOMS)), signal, leave=False):
        heard = record(recipe, torch.tensor([index]))
        with as_files([heard.pair.near[0], heard.pair.far[0]]) as files:
            estimates.append(relrir("estimate", *files, "--clock", "unknown"))
        truths_m.append(float(heard.scenes.distance_m))
    # A refusal counts as an answer of 0 m, which is an error of 100%.
    answers_m = [estimate.get("distance_m", 0) for estimate in estimates]
    return {
        "n": len(estimates),
        "refused": estimates.count({}),
        "error_pct": mean_error_pct(answers_m, truths_m),
        "constant_error_pct": mean_error_pct(leave_one_out_constants_m(np.array(truths_m)), truths_m),
    }


def _recorder_effect(context: Context, signal: str) -> Figures:
    """Compare the answer from a synchronised recording with the answers from two unsynchronised ones.

    The first of those keeps the same noise, so only the offset, drift and gain differ. The second has new noise too.
    """
    recordings, speech = context.recordings, load_corpus(None)
    cases = [case for case in recordings.cases if case.signal == signal][:: context.sized(CASE_STRIDE)]
    same_noise_pct, new_noise_pct, drift_errors_ppm = [], [], []
    for index, case in enumerate(ProgressBar(cases, signal, leave=False)):
        near, far = at_microphones(recordings.rooms, case, speech)
        recorder = random_recorder(index, max_early_start_s=context.sized(MAX_EARLY_START_S))
        noisy = Recorder(snr_db=SNR_DB).capture(far, RATE_HZ)
        captured = noisy, replace(recorder, snr_db=None).capture(noisy, RATE_HZ), recorder.capture(far, RATE_HZ)
        with as_files([near, *captured]) as (near_file, *far_files):
            synchronised, same_noise, new_noise = (
                relrir("estimate", near_file, far_file, "--clock", "unknown") for far_file in far_files
            )
        same_noise_pct.append(mean_error_pct(same_noise["distance_m"], [synchronised["distance_m"]]))
        new_noise_pct.append(mean_error_pct(new_noise["distance_m"], [synchronised["distance_m"]]))
        drift_errors_ppm.append(abs(new_noise["drift_ppm"] - recorder.drift_ppm))
    return {
        "n": len(cases),
        "median_change_from_offset_drift_gain_pct": np.median(same_noise_pct),
        "median_change_with_new_noise_too_pct": np.median(new_noise_pct),
        "largest_drift_error_ppm": max(drift_errors_ppm),
    }
