"""Experiments on why three of our figures differ from the paper's. Each changes one thing."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from relrir_torch.data.dataset import Dataset
from relrir_torch.features import decay_time_s
from relrir_torch.generate import PAPER_ROOMS, FixedRoom, Recipe
from relrir_torch.generate.recordings import record
from relrir_torch.identify import Ipnlms, Oracle, gcc_phat_distance_m
from relrir_torch.metrics import relative_error_pct

N_POSITIONS = 200
_FITS_DB = ((-5, -25), (-5, -35), (-5, -45), (-5, -60))


def explain_differences(cache_dir: Path, device: torch.device, seed: int) -> dict[str, Any]:
    """Three tables, each as {case: {column: value}}."""
    return {
        "n_positions": N_POSITIONS,
        "t60_correlation": _t60_correlation(cache_dir, device, seed),
        "srr_correlation": _srr_correlation(device, seed),
        "gcc_phat_error_pct": _gcc_phat_error(device, seed),
    }


def _t60_correlation(cache_dir: Path, device: torch.device, seed: int) -> dict[str, dict[str, float]]:
    base = Recipe(room=PAPER_ROOMS["small"], seed=seed)
    cases = {
        "IPNLMS, 8,000 taps (ours)": base,
        "IPNLMS, 20,000 taps": replace(base, estimator=Ipnlms(n_taps=20_000)),
        "IPNLMS, 4,000 taps": replace(base, estimator=Ipnlms(n_taps=4_000)),
        "Exact response, 8,000 taps": replace(base, estimator=Oracle()),
        "Exact response, 20,000 taps": replace(base, estimator=Oracle(n_taps=20_000)),
    }
    table = {}
    for case, recipe in cases.items():
        dataset = Dataset(recipe, N_POSITIONS, cache_dir)
        dataset.generate(device)
        rows = dataset.load(["decay_db", "distance_m"])
        decay_db = torch.tensor(rows["decay_db"]).double()
        table[case] = {
            f"{top} to {bottom} dB": np.corrcoef(decay_time_s(decay_db, 100, (top, bottom)), rows["distance_m"])[0, 1]
            for top, bottom in _FITS_DB
        }
    return table


def _recordings(room: FixedRoom, device: torch.device, seed: int) -> Any:
    recipe = Recipe(room=room, seed=seed)
    return (record(recipe, rows) for rows in torch.arange(N_POSITIONS, device=device).split(10))


def _srr_correlation(device: torch.device, seed: int) -> dict[str, dict[str, float]]:
    parts = []
    for heard in _recordings(PAPER_ROOMS["small"], device, seed):
        near, far = heard.pair.near, heard.pair.far
        ratio = near.norm(dim=-1) / far.norm(dim=-1)
        signal_peaks = near.abs().amax(-1) / far.abs().amax(-1)
        response_peaks = heard.scenes.near_rir.abs().amax(-1) / heard.scenes.far_rir.abs().amax(-1)
        levels = torch.stack([ratio, ratio / signal_peaks, ratio / response_peaks]).log10()
        parts.append(torch.cat([levels, heard.scenes.distance_m[None]]).cpu())
    cases = (
        "Levels as simulated (ours)",
        "Each recording scaled to its peak",
        "Each response scaled to its peak",
    )
    return {case: {"small": value} for case, value in zip(cases, np.corrcoef(torch.cat(parts, -1))[-1], strict=False)}


def _gcc_phat_error(device: torch.device, seed: int) -> dict[str, dict[str, float]]:
    table: dict[str, dict[str, float]] = {}
    for name, room in tqdm(PAPER_ROOMS.items(), desc="GCC-PHAT variants", unit="room", leave=False):
        sabine = replace(room, t60_model="sabine")
        cases = {
            "Negative reflections, T60 delivered (ours)": room,
            "Positive reflections, T60 delivered": replace(room, reflection=-room.wall_reflection),
            "Negative reflections, Sabine walls": sabine,
            "Positive reflections, Sabine walls": replace(room, reflection=-sabine.wall_reflection),
        }
        for case, variant in cases.items():
            errors = [
                relative_error_pct(gcc_phat_distance_m(heard.pair), heard.scenes.distance_m)
                for heard in _recordings(variant, device, seed)
            ]
            table.setdefault(case, {})[name] = float(torch.cat(errors).mean())
    return table
