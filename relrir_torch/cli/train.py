"""`relrir train` and `scripts/train.py`."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from relrir_torch.cli.config import (
    Config,
    build,
    build_models,
    build_recipe,
    cache_dir,
    checked,
    construct,
    pick,
    plain,
)
from relrir_torch.cli.launch import in_sweep, job_dir, job_gpu, launch
from relrir_torch.cli.sweep import SweepWatcher, sweep_job
from relrir_torch.device import resolve_device
from relrir_torch.errors import require
from relrir_torch.models import load_model
from relrir_torch.pipeline.sweep import summarise_sweep
from relrir_torch.pipeline.train import Experiment, results_text, run_experiment
from relrir_torch.report.tracking import tracked
from relrir_torch.storage import write_text


def build_experiment(config: Config, out_dir: Path) -> Experiment:
    """The job that a composed `train.yaml` describes."""
    resolve_device(config["device"])
    models, recipe = build_models(config), build_recipe(config)
    fine_tune = checked("fine_tune", config["fine_tune"], bool)
    require(config["pretrained"] or not fine_tune, "fine_tune=true needs pretrained=FOLDER")
    if config["pretrained"]:
        model, steps = load_model(str(config["pretrained"]))
        require(steps.ultrasonic == recipe.signal.ultrasonic, "the pretrained model was trained on another band")
        estimator = replace(steps.estimator, n_taps=steps.n_taps)
        models = {"pretrained": model}
        recipe = replace(recipe, estimator=estimator, decay_fit_db=steps.decay_fit_db)
    settings = pick(config, "n_positions", "n_runs", "split", "device")
    objects = {"recipe": recipe, "models": models, "out_dir": out_dir, "cache_dir": cache_dir(config)}
    return construct(Experiment, "", settings, fit=fine_tune or not config["pretrained"], **objects)


def train(composed: DictConfig) -> float | None:
    """One job. Returns the first model's mean relative error, for sweepers that optimise."""
    with sweep_job(composed.sweep_id) if in_sweep() else nullcontext():
        config, out_dir = plain(composed), job_dir()
        logger = build("logger", config["logger"]) if config["logger"] else None
        if logger and in_sweep():
            logger = replace(logger, group=logger.group or config["sweep_id"])
        # Alone, bad input should leave no run behind. In a sweep, it should show as a failed one.
        experiment = None if in_sweep() else build_experiment(config, out_dir)
        name = " ".join(HydraConfig.get().overrides.task) or "defaults"
        with tracked(logger, name, config, out_dir) as run, job_gpu(config):
            results = run_experiment(experiment or build_experiment(config, out_dir), run)
        write_text(out_dir / "config.yaml", OmegaConf.to_yaml(config))
        print(f"\n{results_text(results)}\n\nWritten to {out_dir}")
        return next(iter(results["relative_error_pct"].values()))["mean"]
    return None


def main() -> None:
    """Run one job, or a sweep and then its comparison."""
    n_failed = 0
    try:
        launch("train", train)
    finally:
        if SweepWatcher.started:
            text, n_failed = summarise_sweep(*SweepWatcher.started.pop())
            print(text, end="")
    if n_failed:
        sys.exit(f"error: {n_failed} job(s) of the sweep failed")
