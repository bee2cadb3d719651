"""`pretrained=`: the configuration says what a saved model brings, and settings that contradict it are refused.

The job itself takes the preprocessing from the model, and not from this configuration.
"""

from collections.abc import Sequence
from dataclasses import replace

from relrir_torch import named_code
from relrir_torch.cli.command_line import override_key
from relrir_torch.cli.composing import Config, compose
from relrir_torch.cli.config import build, build_models, build_target, import_modules
from relrir_torch.errors import require
from relrir_torch.models import Model, load_model
from relrir_torch.models.saved import GENERAL, GENERAL_MODEL_DIR

_LEFT_OPEN = (None, "auto")  # A setting with such a value agrees with any.


def load_pretrained(config: Config, overrides: Sequence[str]) -> tuple[Model, Config]:
    """The model, and the configuration with what it brings put in."""
    folder = GENERAL_MODEL_DIR if config["pretrained"] == GENERAL else str(config["pretrained"])
    model, preprocessing = load_model(folder, import_modules(config))
    estimator = replace(preprocessing.estimator, n_taps=preprocessing.n_taps)
    own = {
        "estimator": named_code.to_json({"_target_": type(estimator), **named_code.settings_of(estimator)}),
        "model": {"pretrained": named_code.to_json({"_target_": type(model), **model.settings})},
        "target": model.target.name,
        "decay_fit_db": list(preprocessing.decay_fit_db),
        "features": {name: named_code.dotted_name(feature) for name, feature in preprocessing.features.items()},
    }
    if "backend" in own["estimator"]:  # it changes the speed, not the result
        own["estimator"]["backend"] = (config["estimator"] or {}).get("backend", "auto")
    for name, typed in (config["features"] or {}).items():
        require(own["features"].setdefault(name, typed) == typed, f"features.{name} contradicts the pretrained model's")

    for key in _chosen_keys(config, overrides):
        agrees = _agrees(key, config, own, model)
        require(agrees, f"{key} would do nothing: a pretrained model brings its own. Leave it out")
    if model.array and not config.get("array"):
        require(
            "array=single" not in overrides, "array=single contradicts the pretrained model, which brings its array"
        )
        own["array"] = named_code.to_json(named_code.settings_of(model.array))
    return model, config | own


def _chosen_keys(config: Config, overrides: Sequence[str]) -> list[str]:
    """The keys that were typed, and the groups that a config file has moved from their defaults."""
    defaults, chosen = compose("train"), []
    for group in ("decay_fit_db", "estimator", "model", "target"):
        typed = [key for key in map(override_key, overrides) if key.partition(".")[0] == group]
        chosen += sorted(typed, reverse=True) or [group] * (config[group] != defaults[group])
    return chosen


def _agrees(key: str, config: Config, own: Config, model: Model) -> bool:
    group, _, name = key.partition(".")
    if group == "decay_fit_db":
        return config[group] == own[group]
    if group == "target":
        return build_target(config) == model.target
    if group == "model":
        models = [replace(each, target=model.target) for each in build_models(config).values()]
        return model in models if name else type(model) in map(type, models)
    asked, brought = build(group, config[group]), build(group, own[group])
    if name:
        return config[group].get(name) == own[group].get(name, ...)
    left_open = [each for each in ("n_taps", "whitening") if getattr(asked, each) in _LEFT_OPEN]
    return replace(asked, **{each: getattr(brought, each) for each in left_open}) == brought
