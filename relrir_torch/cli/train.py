"""`relrir train` and `scripts/train.py`."""

import functools
import math
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from relrir_torch.cli.composing import Config, plain
from relrir_torch.cli.importing import lasting_imports
from relrir_torch.cli.launch import in_sweep, is_search, job_dir, job_gpu, launch
from relrir_torch.cli.printing import print_text
from relrir_torch.cli.sweep import SweepJob
from relrir_torch.errors import require
from relrir_torch.pipeline.job_folders import run_folder
from relrir_torch.pipeline.run_folder import holding
from relrir_torch.report.headline import validation_key
from relrir_torch.report.wandb import Wandb, check_login, tracked

_LONGEST_RUN_NAME = 32  # characters


def _run_name(config: Config) -> str:
    """Short enough for W&B's legends, such as `large-speech-xgboost+dnn`. In a sweep it ends in the job's number."""
    labels = (
        config[key].get("name", "custom") if isinstance(config[key], dict) else "none" for key in ("room", "signal")
    )
    models = "pretrained" if config["pretrained"] else "+".join(map(str, config["model"] or ()))
    target = [] if config["target"] == "distance" else [str(config["target"]).rpartition(".")[2]]
    name = "-".join([*target, *map(str, labels), models])[:_LONGEST_RUN_NAME]
    return f"{name}-{HydraConfig.get().job.num}" if in_sweep() else name


def train(composed: DictConfig) -> float | None:
    """One job. Returns the first model's validation error, for sweepers that optimise.

    That is None if nothing is fitted, and infinite if a sweep's job fails, so that a search looks elsewhere.
    """
    with lasting_imports():
        from relrir_torch.cli.companions import companion_datasets
        from relrir_torch.cli.config import build
        from relrir_torch.cli.experiment import build_experiment
        from relrir_torch.pipeline.results import results_text
        from relrir_torch.pipeline.train import run_experiment

    with SweepJob(composed.sweep_id) if in_sweep() else nullcontext() as job:
        config, out_dir, overrides = plain(composed), job_dir(), list(HydraConfig.get().overrides.task)
        logger: Wandb | None = build("logger", config["logger"]) if config.get("logger") else None
        if logger:
            check_login(logger.mode)  # A sweep has checked too, but perhaps on another machine or hours ago.
        if logger and job:
            logger = replace(logger, group=logger.group or config["sweep_id"])
        tracking = functools.partial(tracked, logger, _run_name(config), " ".join(overrides), config, out_dir)
        try:
            experiment = build_experiment(config, out_dir, overrides)
            has_objective = experiment.fit or not is_search(HydraConfig.get())
            require(has_objective, "a search needs a validation error, so pretrained= needs fine_tune=true")
        except Exception:
            # Alone, bad input should leave no run behind. In a sweep, it should show as a failed one.
            with tracking() if job else nullcontext():
                raise
        if job and (results := job.skip_or_start(experiment)):
            print(f"Job {out_dir.name} has already finished, and is skipped.")
            return _objective(results)
        companions = companion_datasets(overrides, job.later_jobs(), out_dir) if job else ()
        with ExitStack() as held:
            if logger:  # W&B writes into the folder before the job does.
                held.enter_context(holding(out_dir))
                run_folder(out_dir).check(experiment.file_names(), experiment.force)
            with tracking() as run, job_gpu(config):
                results = run_experiment(experiment, run, companions)
        print_text(f"\n{results_text(results)}\n\nWritten to {out_dir}")
        return _objective(results)
    return math.inf


def _objective(results: dict[str, Any]) -> float | None:
    return next(iter(results[validation_key(results)].values()), None)


def main() -> None:
    """Run one job, or a sweep and then its comparison."""
    launch("train", train)
