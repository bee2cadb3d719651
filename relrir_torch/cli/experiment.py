"""From a composed `train.yaml` to an `Experiment`."""

from collections.abc import Sequence
from pathlib import Path

from relrir_torch.cli.composing import Config, cache_dir, checked, pick
from relrir_torch.cli.config import (
    build_models,
    build_recipe,
    build_target,
    build_trainer_settings,
    construct,
    talks_from_signal_corpus,
)
from relrir_torch.cli.pretrained import load_pretrained
from relrir_torch.device import resolve_device
from relrir_torch.errors import require
from relrir_torch.generate import Speech
from relrir_torch.models.tabular import TabularModel
from relrir_torch.pipeline.experiment import Experiment


def build_experiment(config: Config, out_dir: Path, overrides: Sequence[str] = ()) -> Experiment:
    """The job that a composed `train.yaml` describes. Its `config` says what will really run."""
    resolve_device(config["device"])
    fine_tune = checked("fine_tune", config["fine_tune"], bool)
    require(config["pretrained"] or not fine_tune, "fine_tune=true needs pretrained=FOLDER")
    if config["pretrained"]:
        model, config = load_pretrained(config, overrides)
        models, target = {"pretrained": model}, model.target
    else:
        models, target = build_models(config), build_target(config)
    recipe = build_recipe(config)
    settings = pick(config, "n_positions", "n_runs", "split", "device", "training_seed", "fresh_rows", "force")
    settings |= pick(config, "train_rooms", "validation_rooms", "test_rooms", "benchmark")
    objects = {"recipe": recipe, "models": models, "out_dir": out_dir, "cache_dir": cache_dir(config)}
    as_run = dict(config)  # It is completed below, with what only the experiment knows.
    objects |= {"target": target, "trainer": build_trainer_settings(config), "config": as_run}
    experiment = construct(Experiment, "", settings, fit=fine_tune or not config["pretrained"], **objects)

    reads_corpus = isinstance(recipe.signal, Speech) or talks_from_signal_corpus(config)
    unused_corpus = {"corpus": None} if "corpus" in config["signal"] and not reads_corpus else {}
    whitening = {"whitening": recipe.estimator.whitening} if "whitening" in config["estimator"] else {}
    features = {n: {"features": list(m.features)} for n, m in experiment.models.items() if isinstance(m, TabularModel)}
    as_run |= {
        "model": {name: group | features.get(name, {}) for name, group in config["model"].items()},
        "seed": experiment.data_recipe.seed,
        "n_positions": experiment.n_positions,
        "n_runs": len(experiment.test_folds),
        "signal": config["signal"] | unused_corpus,
        "estimator": config["estimator"] | whitening,
    }
    return experiment
