"""The tracker against frame-by-frame estimates and GCC-PHAT, on simulated walks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from relrir_torch.applications.tracking.clock import STILL_S
from relrir_torch.applications.tracking.delay import Fix
from relrir_torch.applications.tracking.grid import RATE_HZ
from relrir_torch.audio.clips import VoicedClips
from relrir_torch.device import environment
from relrir_torch.errors import InputError, require
from relrir_torch.generate.speech import join_speech
from relrir_torch.pipeline.run_folder import RunFolder
from relrir_torch.progress import ProgressBar
from relrir_torch.randomness import Draws
from relrir_torch.report.ranging_figures import track_figure
from relrir_torch.report.style import save_figure
from relrir_torch.report.tables import text_table
from relrir_torch.rows import join_rows
from relrir_torch.storage import read_json, write_json
from studies.scoring import coverage_pct, error_quantiles_cm
from studies.tracking_methods import WalkEstimates, estimate_walk, record_walk
from studies.walks import random_walk

RESULTS_VERSION = 1
_RESULTS_FILE = "results.json"
_MAX_WALKS = 10_000  # each seed owns this many walks, so two seeds never share one
_MIN_DURATION_S = STILL_S + 1  # leaves a second to score
_MAX_DURATION_S = 600  # a walk is simulated whole, so this bounds the memory


@dataclass(frozen=True, kw_only=True)
class TrackEvaluation:
    """Walks in random rooms, checked on construction. The wearer stands still at first, and that part is not scored.

    Attributes:
        force: Also replace files in `out_dir` that no earlier evaluation wrote.
    """

    out_dir: Path
    signals: tuple[str, ...] = ("white", "speech")
    corpus: VoicedClips | None = None
    n_walks: int = 6
    duration_s: float = 35.0
    top_speed_m_s: float = 1.0
    snr_db: float = 20.0
    seed: int = 0
    force: bool = False

    def __post_init__(self) -> None:
        require(self.signals and set(self.signals) <= {"white", "speech"}, "signals may hold white and speech")
        require(self.corpus or "speech" not in self.signals, "speech needs a corpus")
        require(1 <= self.n_walks <= _MAX_WALKS, f"n_walks must be 1 to {_MAX_WALKS}, got {self.n_walks}")
        require(
            _MIN_DURATION_S <= self.duration_s <= _MAX_DURATION_S,
            f"duration_s must be {_MIN_DURATION_S:g} to {_MAX_DURATION_S}, got {self.duration_s}",
        )


def evaluate_tracking(job: TrackEvaluation) -> dict[str, Any]:
    """Write `results.json` and a plot of each signal's first walk, and return the results."""
    folder = RunFolder(Path(job.out_dir).expanduser(), "track", _files_named_by_results, _RESULTS_FILE)
    file_names = [_RESULTS_FILE, *map(_plot_name, job.signals)]
    folder.check(file_names, job.force)

    walks = {
        signal: [_one_walk(job, signal, index) for index in ProgressBar(range(job.n_walks), signal, unit="walk")]
        for signal in job.signals
    }
    results = {
        "n_walks": job.n_walks,
        "duration_s": job.duration_s,
        "hardware": environment.hardware(),
        **({"corpus": job.corpus.description} if job.corpus else {}),
        "signals": {signal: _score_walks(estimates, job.duration_s) for signal, estimates in walks.items()},
    }

    folder.start(file_names if job.force else ())
    with folder.writing() as staging:
        for signal, estimates in walks.items():
            save_figure(_plot(estimates[0]), staging / _plot_name(signal))
        write_json(staging / _RESULTS_FILE, results, RESULTS_VERSION)
    return results


def tracking_text(results: dict[str, Any]) -> str:
    """The errors as a table for the terminal."""
    rows = [
        (f"{signal}: {method}", errors["median_cm"], errors["p95_cm"], errors.get("coverage_pct"))
        for signal, result in results["signals"].items()
        for method, errors in result["methods"].items()
    ]
    speed = min(result["times_real_time_on_one_core"] for result in results["signals"].values())
    table = text_table(("simulated walks", "median cm", "95% cm", "in interval %"), rows)
    return f"{table}\n\n{speed:.0f} times real time on one core. {results.get('corpus', '')}"


def _one_walk(job: TrackEvaluation, signal: str, index: int) -> WalkEstimates:
    draws, n_samples = Draws(job.seed, torch.tensor([index])), round(job.duration_s * RATE_HZ)
    walk = random_walk(_MAX_WALKS * job.seed + index, job.duration_s, STILL_S, top_speed_m_s=job.top_speed_m_s)
    if signal == "speech" and job.corpus:
        played, _ = join_speech(job.corpus, draws, "source", draws.rows, n_samples)
    else:
        played = draws.normal("source", n_samples)
    return estimate_walk(record_walk(walk, played[0], job.snr_db, draws))


def _score_walks(walks: list[WalkEstimates], duration_s: float) -> dict[str, Any]:
    """Each method's errors over the fixes of all walks together."""
    truth_m = np.concatenate([walk.truth_m for walk in walks])
    distance_m = join_rows([walk.distance_m for walk in walks])
    methods = {method: error_quantiles_cm(answers_m, truth_m) for method, answers_m in distance_m.items()}
    for method, intervals_m in join_rows([walk.interval_m for walk in walks]).items():
        methods[method]["coverage_pct"] = coverage_pct(intervals_m, truth_m)
    return {
        "n_fixes": len(truth_m),
        "times_real_time_on_one_core": duration_s / np.mean([walk.cpu_s for walk in walks]),
        "methods": methods,
    }


def _plot(walk: WalkEstimates) -> Figure:
    fixes = np.column_stack([walk.time_s, walk.distance_m["tracker"], walk.interval_m["tracker"]])
    others_m = {
        "Truth": walk.truth_m,
        "Frame by frame": walk.distance_m["frame_by_frame"],
        "gcc_phat": walk.distance_m["gcc_phat"],
    }
    return track_figure([Fix(*fix) for fix in fixes], others_m)


def _plot_name(signal: str) -> str:
    return f"track_{signal}.png"


def _files_named_by_results(folder: Path) -> list[str]:
    """The files of an earlier evaluation in the folder, as its results name them; none if it holds no evaluation."""
    try:
        results = read_json(folder / _RESULTS_FILE, RESULTS_VERSION)
    except InputError:
        return []
    return [_RESULTS_FILE, *map(_plot_name, results["signals"])] if {"n_walks", "signals"} <= results.keys() else []
