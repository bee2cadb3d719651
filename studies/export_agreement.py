"""How closely the chain that `relrir export` writes follows `relrir estimate`, in the development rooms.

The chain runs here as it is before tracing. The command itself checks each file that it writes.
"""

from dataclasses import replace

import numpy as np
import torch

from relrir_torch.audio.corpus import load_corpus
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.export.chain import FromWaveforms
from relrir_torch.export.check import MAX_DIFFERENCE
from relrir_torch.pipeline.benchmark.sound import at_microphones, far_recorder
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging import estimate_distance
from studies.context import BySize, Context, Figures

_N_RECORDINGS = BySize(published=60, tiny=1)
_MAX_OFFSET_S = 0.01  # With the time of flight, the two waveforms then agree to within 30 ms.
_READ_S = 10  # more than any of the recordings lasts
# Each condition is one of the benchmark's sounds, and the seconds of it that are kept.
_CONDITIONS = {"whole": ("mixed", 9), "short": ("mixed", 3), "chirp": ("chirp-1k", 9)}


def export_agreement(context: Context) -> Figures:
    """For the general model, told nothing."""
    return {name: _agreement(context, sound, seconds) for name, (sound, seconds) in _CONDITIONS.items()}


def _agreement(context: Context, sound: str, seconds: int) -> Figures:
    recordings, speech = replace(context.recordings.development(), sound=sound), load_corpus(None, None)
    chain = FromWaveforms(None, None, _READ_S * SAMPLE_RATE_HZ, widens=True)
    order = np.random.default_rng(0).permutation(len(recordings.cases))[: context.sized(_N_RECORDINGS)]
    ratios = []
    for case in ProgressBar([recordings.cases[index] for index in order], f"{sound}, {seconds} s", unit="pair"):
        near, far = at_microphones(recordings.rooms, case, speech)
        far = replace(far_recorder(case.draws), offset_s=_MAX_OFFSET_S).capture(far, SAMPLE_RATE_HZ)
        n_samples = min(seconds * SAMPLE_RATE_HZ, len(near), len(far))
        near, far = near[:n_samples], far[:n_samples]
        expected = estimate_distance(near, far, sample_rate_hz=SAMPLE_RATE_HZ, clock="unknown")
        with torch.no_grad():
            distance_m, interval_m = chain(near[None], far[None])
        ratios.append(np.column_stack([distance_m, interval_m])[0] / [expected.distance_m, *expected.interval_m])

    differences = np.abs(np.array(ratios) - 1)
    answered = differences[np.isfinite(differences).all(1)]
    return {
        "n": len(differences),
        "n_refused": len(differences) - len(answered),
        "distance": _summary(answered[:, 0]),
        "interval": _summary(answered[:, 1:].max(1)),
    }


def _summary(differences: np.ndarray) -> Figures:
    return {
        "median_pct": 100 * float(np.median(differences)),
        "largest_pct": 100 * float(differences.max()),
        "within_2_pct": 100 * float((differences <= MAX_DIFFERENCE).mean()),
    }
