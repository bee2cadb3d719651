"""With the real client, offline: the tests read back what it wrote to disk."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from relrir_torch.cli.config import build_recipe, compose
from relrir_torch.report.dashboard import build_workspace
from tests.scenes import TINY
from tests.wandb_files import history, records

DASHBOARDS = Path(__file__).parents[2] / "dashboards"


def test_each_job_is_one_closed_run(relrir, tmp_path):
    words = [word for word in TINY.split() if word != "logger=none"]
    assert relrir("train", "-m", *words, "estimator.step_size=0.3,7", f"out_dir={tmp_path}")[0]
    good, bad = records(tmp_path / "0"), records(tmp_path / "1")
    assert (good["exit"][0].exit_code, bad["exit"][0].exit_code) == (0, 1)
    assert good["run"][0].run_group == bad["run"][0].run_group != "" and good["run"][0].run_id != bad["run"][0].run_id
    logged = {item.key or item.nested_key[0] for row in good["history"] for item in row.item}
    assert {"xgboost/run_0/validation_loss", "errors", "predicted_vs_true"} < logged
    (models,) = [artifact for artifact in good["artifact"] if artifact.type == "model"]
    assert "xgboost/model.json" in [entry.path for entry in models.manifest.contents]


def test_every_monte_carlo_run_and_the_generation_are_logged_in_the_order_they_happen(relrir, tmp_path):
    words = *TINY.split()[:-2], "n_runs=2", "model=[xgboost,rirnet]", "trainer.max_epochs=12", f"cache_dir={tmp_path}"
    assert relrir("train", *words, f"out_dir={tmp_path}")[0] == 0
    logged, results = history(tmp_path), json.loads((tmp_path / "results.json").read_text())
    assert records(tmp_path)["run"][0].display_name == "small-white-xgboost+rirnet"
    assert logged["generation/rows"][0] == 10 and logged["generation/rows"][-1] == 50
    assert logged["generation/npm_db"][-1] == pytest.approx(results["mean_npm_db"], abs=3)
    firsts = [
        "generation/npm_db",
        *(f"{model}/run_{k}/training_loss" for k in (0, 1) for model in ("xgboost", "rirnet")),
    ]
    assert [key for key in logged if key in firsts] == firsts
    for run in ("rirnet/run_0", "rirnet/run_1"):
        rates, losses = logged[f"{run}/learning_rate"], logged[f"{run}/training_loss"]
        assert len(logged[f"{run}/validation_loss"]) == len(rates) == 12 and losses[-1] < losses[0]
        assert max(rates) == pytest.approx(3e-3, rel=0.05) and min(rates) < 1e-4


def test_an_agents_run_fills_every_panel_and_stays_inside_out_dir(tmp_path):
    sweep, layout = (yaml.safe_load((DASHBOARDS / name).read_text()) for name in ("sweep.yaml", "dashboard.yaml"))
    chosen = {key: grid["values"][-1] for key, grid in sweep["parameters"].items()}
    # This is what `wandb agent` sets up for each job.
    (tmp_path / "parameters.yaml").write_text(yaml.safe_dump({key: {"value": each} for key, each in chosen.items()}))
    agent = {"SWEEP_ID": "abc", "RUN_ID": "job1", "PROJECT": sweep["project"], "DATA_DIR": tmp_path / "elsewhere"}
    agent["SWEEP_PARAM_PATH"] = tmp_path / "parameters.yaml"
    environment = os.environ | {f"WANDB_{name}": str(value) for name, value in agent.items()}
    words = [f"{key}={each}" for key, each in chosen.items()] + TINY.split()[:-2] + ["room.t60_s=0.2"]
    words += ["model=[xgboost,dnn,ridge]", "trainer.max_epochs=1", f"out_dir={tmp_path / 'out'}"]
    subprocess.run([sys.executable, DASHBOARDS.parent / sweep["program"], *words], env=environment, check=True)

    written, logged = records(tmp_path / "out"), history(tmp_path / "out")
    updates = [*written["run"][0].config.update, *(item for each in written.get("config", []) for item in each.update)]
    config = {item.key: json.loads(item.value_json) for item in updates}
    assert written["run"][0].project == compose("train")["logger"]["project"] == sweep["project"]
    assert config["room"] == "large" and config["room_settings"]["t60_s"] == 0.2 and sweep["metric"]["name"] in logged
    workspace = build_workspace(DASHBOARDS / "dashboard.yaml", "someone", "project")
    for section, built, expected in zip(layout["sections"], workspace.sections, chosen.values(), strict=True):
        group, key = section["by"].split(".")
        assert config[group][key] == expected and {*section["metrics"], "npm_db"} <= set(logged)
        every_method, *bars = built.panels
        assert "relative_error_pct/ridge" in filter(re.compile(every_method.metric_regex).search, logged)
        assert [bar.title for bar in bars] == section["metrics"]
    files = [Path(entry.local_path) for artifact in written["artifact"] for entry in artifact.manifest.contents]
    assert files and all(file.is_relative_to(tmp_path / "out") and file.is_file() for file in files)


def test_the_sweep_file_names_real_keys():
    sweep = yaml.safe_load((DASHBOARDS / "sweep.yaml").read_text())
    words = [f"{key}={grid['values'][-1]}" for key, grid in sweep["parameters"].items()]
    recipe = build_recipe(compose("train", words + [word for word in sweep["command"] if "=" in word]))
    assert (recipe.room.name, recipe.signal.name, recipe.estimator.step_size) == ("large", "speech", 0.5)
