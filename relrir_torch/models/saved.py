"""Models on disk: `model.json` beside a safetensors file. No pickle."""

import contextlib
import csv
import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from relrir_torch import named_code
from relrir_torch.audio.names import name_key
from relrir_torch.dsp.bands import AUDIBLE, INAUDIBLE
from relrir_torch.errors import InputError, require
from relrir_torch.features.own import needed_features
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.identify.arrival import SHADOWED_THRESHOLD_DB
from relrir_torch.identify.estimators import Estimator
from relrir_torch.mic_array import MicArray
from relrir_torch.models.base import CALIBRATED, Fit, Model, Weights
from relrir_torch.models.domain import Domain
from relrir_torch.models.exposure import Exposure
from relrir_torch.models.network import Network
from relrir_torch.models.sensitivity import Sensitivity
from relrir_torch.storage import atomic_path, read_json, write_json
from relrir_torch.targets import Target

FORMAT_VERSION = 5
GENERAL = "general"  # stands for the general model where a command takes a model's folder
GENERAL_MODEL_DIR = Path(__file__).parents[1] / "ranging" / "general_model"
ANY_SOUND_MODEL_DIR = GENERAL_MODEL_DIR.with_name("any_sound_model")
_DOMAIN = "@domain/"  # starts the names of its tensors, and cannot start those of a torch module
_SIMULATED_ROOMS = ("small", "medium", "large", "fixed", "random", "furnished")


def describe_model(model: Model, preprocessing: Preprocessing) -> dict[str, Any]:
    """The classes and settings of a model and its preprocessing, as plain data.

    Raises:
        InputError: A setting cannot be stored. Jobs call this first, so that they learn it before they train.
    """
    estimator = preprocessing.estimator.resolved()
    settings = named_code.settings_of(preprocessing) | {
        "estimator": named_code.settings_of(estimator),
        "estimator_kind": type(estimator).__name__,
        "estimator_module": _own_module(estimator),
        # Leaving the others out spares the model their imports.
        "features": {
            name: {"_target_": each} for name, each in needed_features(preprocessing.features, model.columns).items()
        },
    }
    target = _described(model.target, named_code.settings_of(model.target))
    return named_code.to_json(_described(model, model.settings) | {"target": target, "preprocessing": settings})


def _described(instance: object, settings: dict[str, Any]) -> dict[str, Any]:
    return {"kind": type(instance).__name__, "module": _own_module(instance), "settings": settings}


def _own_module(instance: object) -> str | None:
    """The module of a user's own class. Built-in ones go by their names alone, so that they are free to move."""
    return None if named_code.is_built_in(type(instance)) else named_code.module_name(type(instance))


def save_model(folder: Path | str, model: Model, preprocessing: Preprocessing, about: str = "") -> None:
    """Write a fitted model. An earlier one in `folder` stays whole until this one is."""
    folder = Path(folder).expanduser()
    tensors = dict(model.weights)
    if model.domain:
        tensors |= {_DOMAIN + name: tensor for name, tensor in model.domain.tensors().items()}
    weights = safetensors.torch.save({name: tensor.contiguous().clone() for name, tensor in tensors.items()})
    digest = hashlib.sha256(weights).hexdigest()
    with atomic_path(_weights_path(folder, digest)) as temporary:
        temporary.write_bytes(weights)
    content = {
        "about": about,
        **describe_model(model, preprocessing),
        "array": model.array and asdict(model.array),
        "interval_scale": model.interval_scale,
        "sensitivity": model.sensitivity and asdict(model.sensitivity),
        "weights_sha256": digest,
        "exposure": asdict(model.exposure),
    }
    write_json(folder / "model.json", content, FORMAT_VERSION)
    for earlier in set(folder.glob(_weights_path(folder, "?" * 12).name)) - {_weights_path(folder, digest)}:
        earlier.unlink()


def _weights_path(folder: Path, digest: str) -> Path:
    return folder / f"weights-{digest[:12]}.safetensors"


def _read_weights(folder: Path, content: dict[str, Any]) -> Weights:
    raw = _weights_path(folder, content["weights_sha256"]).read_bytes()
    require(hashlib.sha256(raw).hexdigest() == content["weights_sha256"], f"the weights in {folder} are damaged")
    return safetensors.torch.load(raw)


def _job_file(folder: Path, name: str) -> str:
    """A file of the job that saved the model. It is gone if the model was moved."""
    return (folder.resolve().parent.parent / name).read_text(encoding="utf-8")


def _from_version_1(folder: Path, content: dict[str, Any]) -> None:
    """It had no sample rate, own code or record of the data. A job called its models "<room> room, <signal>"."""
    content["module"] = None
    content["preprocessing"] |= {
        "sample_rate_hz": (INAUDIBLE if content["preprocessing"]["ultrasonic"] else AUDIBLE).analysis_rate_hz,
        "arrival_threshold_db": SHADOWED_THRESHOLD_DB,  # with which it read recordings
        "estimator_module": None,
        "features": {},
    }
    room, from_job, _ = content["about"].partition(" room, ")
    content["exposure"] = {"unrecorded": True, "unrecorded_rooms": bool(from_job) and room not in _SIMULATED_ROOMS}
    # With split=blocks every clip was in every fold. Only the job's own files tell.
    with contextlib.suppress(OSError, ValueError, KeyError):
        if "split: blocks" in _job_file(folder, "config.yaml").splitlines():
            recipe = json.loads(_job_file(folder, "results.json"))["dataset"]["recipe"]
            corpora = recipe["signal"].get("corpus"), recipe.get("devices", {}).get("talker_corpus")
            content["exposure"]["corpora"] = [corpus for corpus in corpora if corpus]


def _unreleased(content: dict[str, Any]) -> None:
    """No release wrote versions 2 and 3."""


def _from_version_4(folder: Path, content: dict[str, Any]) -> None:
    """It knew real rooms by their sounds alone. The job that saved it tested every fold, and kept the first's model."""
    module = content["settings"].get("module") if content["kind"] == "Network" else None
    if isinstance(module, dict) and str(module.get("_target_")).startswith("relrir_torch."):
        # It measured no sensitivity. Our own networks see the delay and the level only if their settings ask for it.
        content["sensitivity"] = {name: bool(module.get(name)) for name in ("sees_delay", "sees_level")}
    if content["kind"] == "CalibratedEchoNet":
        content["settings"] |= {"reads_known_db": False, "stretch": 1.15, "own_spreads": 0.6}
    exposure = content["exposure"]
    exposure["unnamed_rooms"] = bool(exposure.get("responses"))
    if content["about"].startswith(CALIBRATED):
        distances_m = _read_weights(folder, content).get("distance_m", torch.empty(0))
        exposure["places"] = [["", "", distance_m] for distance_m in distances_m.tolist()]
        return
    with contextlib.suppress(OSError, ValueError, KeyError):
        results = json.loads(_job_file(folder, "results.json"))
        is_new = folder.resolve().name != "pretrained" and "unseen" not in results
        if not (is_new or "fine_tune: true" in _job_file(folder, "config.yaml").splitlines()):
            return
        exposure["rooms"] = [name_key(name) for name in results["tested_rooms"][1:]]
        if results["mean_npm_db"] is None:  # Those were recorded pairs, whose folds need not be rooms.
            lines = csv.DictReader(_job_file(folder, "predictions.csv").splitlines())
            exposure["places"] = [["", "", float(line["distance_m"])] for line in lines if line["run"] != "0"]
        elif is_new:  # A fine-tuned model may have seen other rooms before.
            exposure |= {"unnamed_rooms": False, "unrecorded_rooms": False}


def load_model(folder: Path | str, imports: Sequence[str] = ()) -> tuple[Model, Preprocessing]:
    """Read a model's folder, or the folder of a run that saved exactly one.

    Opening a model never imports code by itself. If it uses your own classes or features, import their modules
    first, or name them in `imports`.
    """
    folder, modules = Path(folder).expanduser(), named_code.import_modules(imports)
    if not (folder / "model.json").is_file():
        inside = sorted(path.parent for path in folder.glob("models/*/model.json"))
        advice = ". To measure with the general model, name no model" * (str(folder) == GENERAL)
        require(inside, f"{folder} is not a saved model: it has no model.json{advice}")
        require(len(inside) == 1, f"{folder} holds several models; name one of {', '.join(map(str, inside))}")
        folder = inside[0]
    try:
        from_1, from_4 = (functools.partial(each, folder) for each in (_from_version_1, _from_version_4))
        content = read_json(folder / "model.json", FORMAT_VERSION, from_1, _unreleased, _unreleased, from_4)
        weights = _read_weights(folder, content)
        try:
            model, preprocessing = _model(content, weights, modules), _preprocessing(content, modules)
            return replace(model, preprocessing=preprocessing), preprocessing
        except InputError as error:
            raise InputError(f"the model in {folder} cannot be opened: {error}") from error
    except (OSError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the model in {folder} is incomplete or damaged ({error!r})") from error


def _settings(stored: dict[str, Any], imports: Sequence[str]) -> dict[str, Any]:
    """Stored settings, with classes and functions in place of their names."""

    def find(name: str) -> Any:
        return named_code.find_object(name, torch.nn.Module, imports)

    return named_code.with_targets(named_code.from_json(stored), find)


def _model(content: dict[str, Any], weights: Weights, imports: Sequence[str]) -> Model:
    kind = named_code.find_subclass(Model, content["kind"], content["module"])  # type: ignore[type-abstract]
    settings = _settings(content["settings"], imports)
    # A bare name would be imported, as one that a user has typed is.
    require(not issubclass(kind, Network) or isinstance(settings["module"], dict), "its module is not a spec")
    domain = {name.removeprefix(_DOMAIN): weights.pop(name) for name in list(weights) if name.startswith(_DOMAIN)}
    target = content.get("target", {"kind": "Distance", "module": None, "settings": {}})  # the only one until format 5
    return kind(
        **settings,
        target=named_code.find_subclass(Target, target["kind"], target["module"])(
            **_settings(target["settings"], imports)
        ),
        array=MicArray(**content["array"]) if content.get("array") else None,
        fitted=Fit(weights, {"about": content["about"]}),
        interval_scale=content["interval_scale"],
        domain=Domain(**domain) if domain else None,
        sensitivity=Sensitivity(**content["sensitivity"]) if content.get("sensitivity") else None,
        exposure=Exposure(**named_code.from_json(content["exposure"])),
    )


def _preprocessing(content: dict[str, Any], imports: Sequence[str]) -> Preprocessing:
    settings = _settings(content["preprocessing"], imports)
    name, module = settings.pop("estimator_kind"), settings.pop("estimator_module")
    estimator = named_code.find_subclass(Estimator, name, module)(**settings["estimator"])  # type: ignore[type-abstract]
    features = {name: spec["_target_"] for name, spec in settings["features"].items()}
    settings |= {"estimator": estimator, "features": features}
    return Preprocessing(**settings)
