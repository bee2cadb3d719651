import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from relrir_torch.audio.corpus import load_corpus
from studies.context import PUBLISHED_RESULTS_DIR
from studies.tracking import TrackEvaluation, evaluate_tracking
from studies.walks import random_walk
from tests.studies.known import key_paths

SCRIPT = Path(__file__).parents[2] / "scripts" / "track.py"


def test_the_script_follows_a_walk_and_scores_the_baselines(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["track", "n_walks=1", "duration_s=7", f"out_dir={tmp_path}"])
    monkeypatch.syspath_prepend(SCRIPT.parents[1])  # so that the script's own change to the path is undone
    runpy.run_path(str(SCRIPT), run_name="__main__")
    results, printed = json.loads((tmp_path / "results.json").read_text()), capsys.readouterr().out
    assert key_paths(results) == key_paths(json.loads((PUBLISHED_RESULTS_DIR / "tracking.json").read_text()))

    walk = random_walk(0, 7, still_s=5)
    moved_cm = 100 * (walk.distance_m(np.linspace(5, 7, 200)) - walk.distance_m([0.0])).abs().median().item()
    for signal, result in results["signals"].items():
        methods = result["methods"]
        assert result["n_fixes"] == 12  # one every 160 ms, in the two seconds after the still opening
        for mode in ("tracker", "smoothed", "unknown_clock"):
            assert methods[mode]["median_cm"] < 2 and methods[mode]["coverage_pct"] >= 90
        assert methods["frame_by_frame"]["median_cm"] < 5
        assert methods["start_distance"]["median_cm"] == pytest.approx(moved_cm, abs=5)
        assert f"{signal}: gcc_phat" in printed and (tmp_path / f"track_{signal}.png").exists()


def test_a_walk_that_starts_8_m_away_is_not_taken_for_a_latency(tmp_path):
    settings = {"signals": ("speech",), "corpus": load_corpus(None, None), "n_walks": 1, "duration_s": 15, "seed": 1}
    results = evaluate_tracking(TrackEvaluation(out_dir=tmp_path, **settings))
    assert results["signals"]["speech"]["methods"]["tracker"]["median_cm"] < 5
