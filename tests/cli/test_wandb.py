"""With the real client, offline: the tests read back what it wrote to disk."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import wandb
import yaml

from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.models import ProfileRidge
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
        *(f"{model}/run_{k}/training_loss" for model in ("xgboost", "rirnet") for k in (0, 1)),
    ]
    assert [key for key in logged if key in firsts] == firsts
    for run in ("rirnet/run_0", "rirnet/run_1"):
        rates, losses = logged[f"{run}/learning_rate"], logged[f"{run}/training_loss"]
        assert len(logged[f"{run}/validation_loss"]) == len(rates) == 12 and losses[-1] < losses[0]
        assert max(rates) == pytest.approx(3e-3, rel=0.05) and min(rates) < 1e-4


def test_an_agents_run_fills_every_panel_and_stays_inside_out_dir(python, tmp_path):
    sweep, layout = (yaml.safe_load((DASHBOARDS / name).read_text()) for name in ("sweep.yaml", "dashboard.yaml"))
    chosen = {key: grid["values"][-1] for key, grid in sweep["parameters"].items()}
    # This is what `wandb agent` sets up for each job.
    (tmp_path / "parameters.yaml").write_text(yaml.safe_dump({key: {"value": each} for key, each in chosen.items()}))
    agent = {"SWEEP_ID": "abc", "RUN_ID": "job1", "PROJECT": sweep["project"], "DATA_DIR": tmp_path / "elsewhere"}
    agent["SWEEP_PARAM_PATH"] = tmp_path / "parameters.yaml"
    environment = {f"WANDB_{name}": value for name, value in agent.items()}
    words = [f"{key}={each}" for key, each in chosen.items()] + TINY.split()[:-2] + ["room.t60_s=0.2"]
    words += ["model=[xgboost,dnn,ridge]", "trainer.max_epochs=1", f"out_dir={tmp_path / 'out'}"]
    run = python(DASHBOARDS.parent / sweep["program"], *words, env=environment)
    assert run.returncode == 0, run.stderr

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


def test_a_users_wandb_log_goes_into_each_jobs_own_run(relrir, tmp_path, monkeypatch):
    def learn(self, train, validation, device, seed, real=ProfileRidge.learn):
        wandb.log({"own/rows": len(train["distance_m"])})
        return real(self, train, validation, device, seed)

    monkeypatch.setattr(ProfileRidge, "learn", learn)
    words = *TINY.split()[:-2], "estimator=wiener", "model=ridge"
    assert not relrir("train", "-m", *words, "n_positions=50,100", f"out_dir={tmp_path}")[0]
    assert [history(tmp_path / job)["own/rows"] for job in "01"] == [[40], [80]]
    for word in ("logger=none", "logger.mode=disabled"):
        assert not relrir("train", *words, word, f"out_dir={tmp_path / 'quiet'}")[0]
        assert not (tmp_path / "quiet/wandb").exists() and wandb.run is None


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A W&B server on loopback that answers every request with its `status`. Nobody is logged in."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(self.server.status)
            self.end_headers()
            self.wfile.write(b'{"data": {"viewer": {"id": "1", "entity": "me", "username": "me"}}}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status = 401
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
            monkeypatch.delenv(name, raising=False)
        wandb.teardown()  # It then reads the environment again.
        yield server
        server.status = 401  # The service would wait for a server that is down.
        wandb.teardown()
        server.shutdown()


@pytest.mark.parametrize("sweep", [[], ["-m", "seed=0,1"]], ids=["job", "sweep"])
@pytest.mark.parametrize("status", [None, 401, 503], ids=["no login", "wrong key", "server down"])
def test_online_without_a_server_to_log_to_is_one_line_at_the_start(
    server, relrir, tmp_path, monkeypatch, sweep, status
):
    monkeypatch.setattr("relrir_torch.report.wandb._LOGIN_TIMEOUT_S", 1, raising=False)
    if status:
        server.status = status
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    code, printed, error = relrir("train", *sweep, *TINY.split()[:-2], "logger.mode=online", f"out_dir={tmp_path}/out")
    assert (code, printed, error.count("\n")) == (2, "", 1) and "wandb login" in error
    assert not list(tmp_path.glob("out/*"))


def test_online_with_a_login_starts_and_leaves_no_service_for_a_clusters_jobs(server, relrir, tmp_path, monkeypatch):
    server.status = 200
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    error = relrir("train", "logger.mode=online", "n_runs=11", f"out_dir={tmp_path}")[2]
    assert "n_runs must be" in error and "WANDB_SERVICE" not in os.environ
