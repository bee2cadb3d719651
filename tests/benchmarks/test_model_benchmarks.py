import json
import subprocess
import sys
from pathlib import Path

import torch

from benchmarks import models, scaling


def test_every_model_is_fitted_beside_its_baseline_and_learns(monkeypatch):
    monkeypatch.setattr(scaling, "_MOST_RUNS", 1)
    results = json.loads(json.dumps(dict(models.measure(torch.device("cpu"), small_rows=40, seed=1))))
    assert list(results) == ["fit_xgboost", "fit_dnn", "fit_rirnet", "fit_nearest", "fit_ridge"]
    for name, result in results.items():
        small, large = result["small"], result["large"]
        assert (small["input"], large["input"], large["device"]) == ("40 positions", "400 positions", "cpu")
        assert large["right"] and large["error_pct"] < large["mean_distance_error_pct"] / 2, name


def test_a_model_whose_library_is_missing_is_skipped():
    absent = ["xgboost", "soundfile", "av", "hydra", "shap", "wandb", "pytorch_lightning", "filelock"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({absent})); import json, torch;"
        "from benchmarks.models import measure;"
        "print(json.dumps(dict(measure(torch.device('cpu'), small_rows=10, seed=1))))"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    results = json.loads(run.stdout)
    assert results["fit_xgboost"] == {"skipped": "not installed: xgboost"}
    assert "pytorch_lightning" in results["fit_rirnet"]["skipped"] and results["fit_ridge"]["large"]["right"]
