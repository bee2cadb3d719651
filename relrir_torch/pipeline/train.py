"""One experiment: generate a data set, fit and test models, and write everything down."""

import functools
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import yaml

from relrir_torch.data.dataset import Dataset
from relrir_torch.data.runs import write_dataset_file
from relrir_torch.device import environment, resolve_device
from relrir_torch.errors import InputError, require_kind
from relrir_torch.generate import Recipe, generate_rows
from relrir_torch.models import Model, Network, domain, save_model
from relrir_torch.pipeline.evaluate import evaluate
from relrir_torch.pipeline.experiment import Experiment
from relrir_torch.pipeline.generation_log import generation_log, log_rows
from relrir_torch.pipeline.job_folders import run_folder
from relrir_torch.pipeline.results import Results, describe_results, mean_npm_db
from relrir_torch.pipeline.run_files import write_figures, write_positions, write_predictions
from relrir_torch.pipeline.run_folder import RunFolder, holding
from relrir_torch.pipeline.training_runs import TrainingRuns
from relrir_torch.pipeline.unseen import exposure_of
from relrir_torch.report.headline import headline
from relrir_torch.report.wandb import log_config, log_results
from relrir_torch.storage import RESULTS_VERSION, write_json, write_text

_TRIAL_ROWS = 2


def run_experiment(experiment: Experiment, wandb_run: Any = None, companions: Iterable[Dataset] = ()) -> Results:
    """Do the job, fill `out_dir`, and return what `results.json` holds.

    An earlier run in `out_dir` is replaced whole. If the job is stopped, the folder holds its configuration, the
    models fitted so far and the networks' checkpoints, but no `results.json`. The same job then resumes from those.
    The benchmark runs after all else is written, so if it fails, `results.json` lacks only its figures.

    Args:
        companions: Later jobs' data sets, which may share its sound; see `Dataset.generate`.

    Raises:
        InputError: Another job is running in `out_dir`, files that no job wrote are in the way, or the benchmark
            failed.
    """
    require_kind(experiment, Experiment, "experiment", "an Experiment, such as Experiment(recipe=..., out_dir=...)")
    _try_out_networks(experiment)
    with holding(experiment.out_dir):
        results = Results(_run(experiment, wandb_run, companions))
    results.folder = experiment.out_dir.absolute()
    return results


def _run(experiment: Experiment, wandb_run: Any, companions: Iterable[Dataset]) -> dict[str, Any]:
    recipe, dataset, device = experiment.data_recipe, experiment.dataset, resolve_device(experiment.device)
    folder = _start_folder(experiment, dataset)
    if wandb_run and experiment.config:
        log_config(wandb_run, experiment.config)

    started = time.perf_counter()
    n_generated = dataset.generate(
        experiment.generation_device(), progress=generation_log(wandb_run), companions=companions
    )
    generated = time.perf_counter()
    rows = dataset.load([*dataset.columns, domain.COLUMN, "room_id", "clips", "made_on"])
    if "npm_db" in rows:  # An array has one for each microphone.
        rows["npm_db"] = rows["npm_db"].reshape(len(dataset), -1).mean(-1)
    rows[domain.IS_REAL] = np.full(len(dataset), recipe.room.measured)
    rows["keeps_delay"] = recipe.room.keeps_delay(torch.from_numpy(rows["row"])).numpy()
    log_rows(wandb_run, len(dataset), mean_npm_db(rows))

    save = functools.partial(_save_model, experiment, folder)
    if not experiment.fit:
        for name, model in experiment.models.items():
            save(name, model)
    seed = recipe.seed if experiment.training_seed is None else experiment.training_seed
    training_runs = TrainingRuns(experiment, dataset, seed, wandb_run)
    models, test_folds = experiment.models, experiment.test_folds
    evaluation = evaluate(
        rows, models, test_folds, device, seed, experiment.fit, save, training_runs, experiment.named_split
    )

    results = describe_results(experiment, rows, evaluation) | {
        "hardware": environment.hardware(device),
        "dataset": {"key": dataset.key, "n_generated": n_generated, "recipe": recipe.identity()},
        "seconds": {"generation": generated - started, "models": time.perf_counter() - generated},
    }
    if tuned := {name: model for name, model in models.items() if model.fitted and experiment.fit}:
        before = headline(evaluate(rows, tuned, test_folds, device, fit=False).summary())
        results["before_fine_tuning"] = {name: before[name] for name in tuned}
    with folder.writing() as new:
        results["figures"] = write_figures(new, rows, evaluation, _title(recipe), recipe.signal.analysis_rate_hz)
        write_predictions(new, rows, evaluation)
        write_positions(new, rows)
        write_json(new / "results.json", results, RESULTS_VERSION)
    try:
        if experiment.benchmark:
            results["benchmark"] = _benchmark(experiment)
            with folder.writing() as new:
                write_json(new / "results.json", results, RESULTS_VERSION)
    finally:
        if wandb_run:
            log_results(wandb_run, results, experiment.out_dir)
    training_runs.remove_checkpoints()
    return results


def _benchmark(experiment: Experiment) -> dict[str, Any]:
    from relrir_torch.pipeline.benchmark import run_benchmark  # other jobs do without the sound-file packages

    saved = {name: experiment.out_dir / "models" / name for name in experiment.models}
    try:
        return run_benchmark(saved, experiment.benchmark_manifest, cache_dir=experiment.cache_dir)
    except InputError as error:
        raise InputError(
            f"the job's models and results are in {experiment.out_dir}, but its benchmark failed: {error}"
        ) from error


def _title(recipe: Recipe) -> str:
    return f"{recipe.room.name} room, {recipe.signal.name}"


def _try_out_networks(experiment: Experiment) -> None:
    """A module that does not fit its inputs should say so now, and not after an hour of generating them."""
    networks = [model for model in experiment.models.values() if isinstance(model, Network)]
    if networks:
        columns = {name for model in networks for name in experiment.columns_of(model)}
        rows = generate_rows(experiment.data_recipe, range(_TRIAL_ROWS), experiment.generation_device(), columns)
        for model in networks:
            model.check_inputs(rows, experiment.trainer, resolve_device(experiment.device))


def _start_folder(experiment: Experiment, dataset: Dataset) -> RunFolder:
    """Take any earlier run away, and write what is known before the work."""
    folder = run_folder(experiment.out_dir)
    folder.check(experiment.file_names(), experiment.force)
    folder.start(experiment.file_names() if experiment.force else ())
    with folder.writing() as new:
        write_json(new / "versions.json", environment.versions(), RESULTS_VERSION)
        write_dataset_file(new, dataset)
        if experiment.config:
            config = yaml.safe_dump(dict(experiment.config), sort_keys=False, allow_unicode=True)
            write_text(new / "config.yaml", config)
    return folder


def _save_model(experiment: Experiment, folder: RunFolder, name: str, model: Model) -> None:
    """Save a model of the first run, with a record of the data that it has seen."""
    recipe, earlier = experiment.data_recipe, experiment.models[name]
    if experiment.fit:
        learnt = exposure_of(recipe, experiment.learnt_folds)
        model = replace(model, array=recipe.array, exposure=earlier.exposure | learnt if earlier.fitted else learnt)
    preprocessing = recipe.preprocessing if experiment.fit else model.preprocessing or recipe.preprocessing
    with folder.writing() as new:
        save_model(new / "models" / name, model, preprocessing, _title(recipe))
