"""From Hydra's configuration to checked dataclasses."""

import typing
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import torch

from relrir_torch import named_code
from relrir_torch.audio.clips import VoicedClips
from relrir_torch.cli.composing import Config, cache_dir, checked, pick
from relrir_torch.errors import InputError, require
from relrir_torch.generate import Devices, FixedRoom, Noise, Recipe, Signal, Sounds, Speech
from relrir_torch.generate.row_source import RowSource
from relrir_torch.identify import Estimator
from relrir_torch.mic_array import MicArray
from relrir_torch.models import Model
from relrir_torch.models.boosted import Xgboost, load_xgboost
from relrir_torch.targets import TARGETS, Target

_BASES = {"room": RowSource, "signal": Signal, "estimator": Estimator, "devices": Devices}


def construct(kind: Any, key: str, settings: Config, **objects: Any) -> Any:
    """A dataclass from `settings`, each checked against its annotation, and ready-made `objects`."""
    hints, names = typing.get_type_hints(kind), [each.name for each in fields(kind) if not each.name.startswith("_")]
    values = {}
    for name, value in settings.items():
        require(name in names, f"unknown key {key}{name}; the keys are {', '.join(names)}")
        require(name not in objects, f"{key}{name} cannot be set here")
        values[name] = checked(key + name, named_code.from_json(value, list), hints[name])
    for each in fields(kind):
        has_default = each.default is not MISSING or each.default_factory is not MISSING
        require(has_default or not each.init or each.name in {*values, *objects}, f"{key}{each.name} must be set")
    missing = ", ".join(sorted(getattr(kind, "__abstractmethods__", ())))
    require(not missing, f"{kind.__name__} must define {missing}")
    return kind(**values | objects)


def build(key: str, group: Any, **objects: Any) -> Any:
    """The dataclass that a config group's `_target_` names."""
    kind = target(key, group)
    return construct(kind, f"{key}.", {name: value for name, value in group.items() if name != "_target_"}, **objects)


def target(key: str, group: Any) -> type:
    """The class that a config group's `_target_` names."""
    require(group is not None, f"{key} must be set")
    require(isinstance(group, dict) and "_target_" in group, f"unknown key {key}")
    kind = _imported(f"{key}._target_", group["_target_"])
    is_module = isinstance(kind, type) and issubclass(kind, torch.nn.Module)
    hint = ". A torch module goes under `module`, with _target_: relrir_torch.models.Network" if is_module else ""
    require(
        isinstance(kind, type) and is_dataclass(kind), f"{key}._target_={group['_target_']} is not a dataclass{hint}"
    )
    return kind


def _imported(key: str, name: Any) -> Any:
    try:
        return named_code.import_object(str(name))
    except InputError as error:
        raise InputError(f"{key}={error}") from error


def import_modules(config: Config) -> list[str]:
    """Import the modules of the key `imports`, and return their names."""
    return named_code.import_modules(checked("imports", config["imports"] or [], tuple[str, ...]))


def build_array(group: Any) -> MicArray | None:
    """The `array` group's microphones. A file may also give it as a plain list of positions."""
    if group is None:
        return None
    if isinstance(group, list):
        return MicArray(group)
    require(isinstance(group, dict), f"array={group!r} is neither an option of its group nor a list of positions")
    return construct(MicArray, "array.", {name: value for name, value in group.items() if name != "_target_"})


def build_recipe(config: Config) -> Recipe:
    """The recipe of a configuration that includes `scene.yaml`. Cheap checks precede the corpus."""
    import_modules(config)
    named_features = checked("features", config["features"] or {}, dict[str, str])
    features = {name: _imported(f"features.{name}", path) for name, path in named_features.items()}
    kinds = {key: target(key, config.get(key)) for key in _BASES}
    for key, base in _BASES.items():
        require(issubclass(kinds[key], base), f"{key}._target_ must be a subclass of {base.__name__}")
    signal_settings = dict(config["signal"])
    speaks = issubclass(kinds["signal"], Speech)
    has_own_corpus = not speaks and "corpus" in {each.name for each in fields(kinds["signal"])}
    source = None if has_own_corpus else signal_settings.pop("corpus", None)
    estimator = build("estimator", config["estimator"])
    fixed = issubclass(kinds["room"], FixedRoom)
    require(fixed or config["simulator"] == "builtin", f"simulator={config['simulator']} needs one fixed room")
    require("simulator" not in config["room"], "unknown key room.simulator; did you mean simulator?")
    room = build("room", config["room"] | (pick(config, "simulator") if fixed else {}))
    array = build_array(config.get("array"))
    room = room.equipped(array, config.get("source"))
    room.check(Speech.simulation_rate_hz, False)

    noise = _build_noise(config, room.n_folds)
    corpus = None
    if speaks or talks_from_signal_corpus(config):
        from relrir_torch.audio.corpus import load_corpus  # other signals do without the sound-file packages

        corpus = load_corpus(source, cache_dir(config), speech=not issubclass(kinds["signal"], Sounds))
    signal = build("signal", signal_settings, **({"corpus": corpus} if speaks else {}))
    devices = _build_devices(config, corpus)
    settings = pick(config, "snr_db", "decay_fit_db", "seed") | {"source": config.get("source")}
    parts = {"room": room, "signal": signal, "estimator": estimator, "devices": devices, "features": features}
    return construct(Recipe, "", settings, array=array, noise=noise, **parts)


def talks_from_signal_corpus(config: Config) -> bool:
    """Whether there is an interfering talker who has no corpus of their own."""
    return config["devices"].get("talker_db") is not None and config["devices"].get("talker_corpus") is None


def _build_devices(config: Config, signal_corpus: VoicedClips | None) -> Devices:
    settings = dict(config["devices"])
    source = settings.pop("talker_corpus", None)
    if source is None:
        return build("devices", settings, talker_corpus=signal_corpus if talks_from_signal_corpus(config) else None)
    require(settings.get("talker_db") is not None, "devices.talker_corpus needs a talker_db, such as talker_db=0")
    from relrir_torch.audio.corpus import load_corpus

    corpus = load_corpus(checked("devices.talker_corpus", source, str), cache_dir(config))
    if signal_corpus and signal_corpus.fingerprint == corpus.fingerprint and settings.get("talker_reversed") is None:
        settings["talker_reversed"] = True  # Whoever names the talker's corpus expects other sound than the signal's.
    return build("devices", settings, talker_corpus=corpus)


def _build_noise(config: Config, n_folds: int) -> Noise | None:
    group = config.get("noise") or {}
    require(isinstance(group, dict), f"noise={group} is not valid: did you mean noise.corpus={group}?")
    settings = {name: value for name, value in group.items() if value is not None}
    if not settings:
        return None
    require("corpus" in settings, f"noise.{next(iter(settings))} needs noise.corpus=FOLDER")
    from relrir_torch.audio.corpus import load_noise

    corpus = load_noise(checked("noise.corpus", settings.pop("corpus"), str), cache_dir(config), n_folds)
    return construct(Noise, "noise.", settings, corpus=corpus)


def build_models(config: Config) -> dict[str, Model]:
    """The `model` group's models by name."""
    require(isinstance(config.get("model"), dict) and config["model"], "model must name at least one model")
    models = {name: build(f"model.{name}", group) for name, group in config["model"].items()}
    for name, model in models.items():
        require(isinstance(model, Model), f"model.{name}._target_ must be a subclass of Model")
        if isinstance(model, Xgboost):
            load_xgboost()  # A missing library should show before any data is made.
    return models


def build_target(config: Config) -> Target:
    """The key `target`: a built-in one by its name, or the dotted name of a class."""
    name = checked("target", config["target"], str)
    if name in TARGETS:
        return TARGETS[name]
    require(
        "." in name, f"target={name} is unknown: use {', '.join(TARGETS)}, or your own as target=my_module.MyTarget"
    )
    kind = _imported("target", name)
    require(isinstance(kind, type) and issubclass(kind, Target), f"target={name} must be a subclass of Target")
    return named_code.instantiate({"_target_": kind})


def build_trainer_settings(config: Config) -> Config:
    """The `trainer` group's arguments, with the classes of its callbacks and other objects imported."""
    return named_code.imported(checked("trainer", config["trainer"], dict[str, Any]))
