"""Experiments on why three of our figures differ from the paper's. Each changes one thing."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from relrir_torch.audio.clips import VoicedClips
from relrir_torch.data.dataset import Dataset
from relrir_torch.dsp import resample
from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.features import decay_time_s
from relrir_torch.features.paths import DECAY_POINTS_PER_S
from relrir_torch.generate import PAPER_ROOMS, FixedRoom, Recipe, Speech, WhiteNoise
from relrir_torch.generate.pairs import SimulatedPairs, record
from relrir_torch.generate.signals import Signal
from relrir_torch.generate.speech import join_speech
from relrir_torch.identify import Ipnlms, Oracle, gcc_phat_distance_m
from relrir_torch.identify.gcc_phat import FRAME_S
from relrir_torch.metrics import relative_error_pct
from relrir_torch.pair import MicPair
from relrir_torch.progress import ProgressBar
from relrir_torch.randomness import Draws

N_POSITIONS = 200  # Each case has this many positions, which fix a correlation to within about 0.07.
_ROWS_AT_ONCE = 10  # This many recordings are simulated at a time, which bounds the memory.
_FITS_DB = ((-5, -25), (-5, -35), (-5, -45), (-5, -60))  # T60 is fitted to each of these parts of the decay.
_WIDE_RATE_HZ = 48_000  # The paper names no sample rate, but its 15-20 kHz probe would need one like this.


class _WideNoise(WhiteNoise):
    """White noise at a sample rate that could carry the inaudible probe."""

    simulation_rate_hz = analysis_rate_hz = _WIDE_RATE_HZ


class _WideSpeech(Speech):
    """Our speech at that same rate. It has nothing above 8 kHz."""

    simulation_rate_hz = analysis_rate_hz = _WIDE_RATE_HZ

    def waveforms(self, draws: Draws, folds: torch.Tensor) -> tuple[torch.Tensor, list[str]]:
        n_samples = self.n_samples * SAMPLE_RATE_HZ // self.simulation_rate_hz
        speech, clips = join_speech(self.corpus, draws, "speech", folds, n_samples, self._n_folds)
        return resample(speech, SAMPLE_RATE_HZ, self.simulation_rate_hz), clips


def explain_differences(
    cache_dir: Path, device: torch.device, seed: int, corpus: VoicedClips | None = None
) -> dict[str, Any]:
    """One table for each experiment, as {case: {column: value}}. With a `corpus`, GCC-PHAT is tried on speech too."""
    tables = {
        "n_positions": N_POSITIONS,
        "t60_correlation": _t60_correlation(cache_dir, device, seed),
        "srr_correlation": _srr_correlation(device, seed),
        "gcc_phat_error_pct": _gcc_phat_error(WhiteNoise(), _WideNoise(), device, seed),
    }
    if corpus:
        speech = _gcc_phat_error(Speech(corpus=corpus), _WideSpeech(corpus=corpus), device, seed)
        tables |= {"corpus": corpus.description, "gcc_phat_speech_error_pct": speech}
    return tables


def _t60_correlation(cache_dir: Path, device: torch.device, seed: int) -> dict[str, dict[str, float]]:
    """How the correlation of T60 with distance depends on the filter, and on the part of the decay that is fitted."""
    base = Recipe(room=PAPER_ROOMS["small"], seed=seed)
    cases = {
        "IPNLMS, 8,000 taps (ours)": base,
        "IPNLMS, 20,000 taps": replace(base, estimator=Ipnlms(n_taps=20_000)),
        "IPNLMS, 4,000 taps": replace(base, estimator=Ipnlms(n_taps=4_000)),
        "Exact response, 8,000 taps": replace(base, estimator=Oracle()),
        "Exact response, 20,000 taps": replace(base, estimator=Oracle(n_taps=20_000)),
    }
    table: dict[str, dict[str, float]] = {}
    for case, recipe in cases.items():
        dataset = Dataset(recipe, N_POSITIONS, cache_dir)
        dataset.generate(device)
        rows = dataset.load(["decay_db", "distance_m"])
        decay_db = torch.tensor(rows["decay_db"]).double()
        table[case] = {}
        for top, bottom in _FITS_DB:
            t60_s = decay_time_s(decay_db, DECAY_POINTS_PER_S, (top, bottom))
            table[case][f"{top} to {bottom} dB"] = np.corrcoef(t60_s, rows["distance_m"])[0, 1]
    return table


def _recordings(recipe: Recipe, device: torch.device) -> Iterator[SimulatedPairs]:
    return (record(recipe, rows) for rows in torch.arange(N_POSITIONS, device=device).split(_ROWS_AT_ONCE))


def _wall_cases(room: FixedRoom) -> dict[str, FixedRoom]:
    """The room with each way of setting its walls. Ours comes first, and the one that differs most comes last."""
    sabine = replace(room, t60_model="sabine")
    return {
        "Negative reflections, T60 delivered (ours)": room,
        "Positive reflections, T60 delivered": replace(room, reflection=-room.wall_reflection),
        "Negative reflections, Sabine walls": sabine,
        "Positive reflections, Sabine walls": replace(room, reflection=-sabine.wall_reflection),
    }


def _srr_correlation(device: torch.device, seed: int) -> dict[str, dict[str, float]]:
    """How the correlation of SRR with distance depends on the walls, and on how the signals are scaled."""
    table: dict[str, dict[str, float]] = {}
    scalings = ("As simulated", "Recordings scaled to their peaks", "Responses scaled to their peaks")
    for case, walls in _wall_cases(PAPER_ROOMS["small"]).items():
        parts = []
        for heard in _recordings(Recipe(room=walls, seed=seed), device):
            near, far = heard.pair.near, heard.pair.far
            ratio = near.norm(dim=-1) / far.norm(dim=-1)
            signal_peaks = near.abs().amax(-1) / far.abs().amax(-1)
            response_peaks = heard.scenes.near_rir.abs().amax(-1) / heard.scenes.far_rir.abs().amax(-1)
            levels = torch.stack([ratio, ratio / signal_peaks, ratio / response_peaks]).log10()
            parts.append(torch.cat([levels, heard.scenes.distance_m[None]]).cpu())
        table[case] = dict(zip(scalings, np.corrcoef(torch.cat(parts, -1))[-1, :-1], strict=True))
    return table


def _gcc_phat_error(signal: Signal, wide: Signal, device: torch.device, seed: int) -> dict[str, dict[str, float]]:
    """How GCC-PHAT's error depends on the walls, the sample rate and the frames' taper. `wide` is at 48 kHz."""
    table: dict[str, dict[str, float]] = {}
    for name, room in ProgressBar(
        PAPER_ROOMS.items(), desc=f"GCC-PHAT variants, {signal.name}", unit="room", leave=False
    ):
        wall_cases = _wall_cases(room)
        *_, positive_sabine = wall_cases.values()
        cases = {case: (walls, signal, False) for case, walls in wall_cases.items()} | {
            "The same at 48 kHz": (positive_sabine, wide, False),
            "The same at 48 kHz, Hann-tapered frames": (positive_sabine, wide, True),
        }
        for case, (walls, played, tapered) in cases.items():
            errors = []
            for heard in _recordings(Recipe(room=walls, signal=played, seed=seed), device):
                found_m = gcc_phat_distance_m(_tapered(heard.pair) if tapered else heard.pair)
                errors.append(relative_error_pct(found_m, heard.scenes.distance_m))
            table.setdefault(case, {})[name] = float(torch.cat(errors).mean())
    return table


def _tapered(pair: MicPair) -> MicPair:
    """Fade each of GCC-PHAT's frames in and out, so that its edges leak nothing into empty bands."""
    frames = torch.arange(pair.near.shape[-1], device=pair.near.device) / round(FRAME_S * pair.sample_rate_hz)
    window = (torch.pi * frames).sin().square()
    return replace(pair, near=pair.near * window, far=pair.far * window)
