"""Composing Hydra's configuration, and checking its values. Nothing here loads torch."""

import math
import os
import typing
from collections.abc import Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import hydra
import pydantic
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from relrir_torch.cli.command_line import with_listed_array
from relrir_torch.errors import InputError, require
from relrir_torch.storage import cache_folder

_PACKAGE = Path(__file__).parents[1]
CONF_DIR = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
Config = dict[str, Any]

# The shell leaves a ~ alone after "=" or in quotes.
OmegaConf.register_resolver("relrir.folder", lambda path: os.path.expanduser(str(path)), replace=True)


def plain(config: DictConfig) -> Config:
    """The resolved configuration as dictionaries and lists."""
    return typing.cast(Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def compose(name: str, overrides: Sequence[str] = ()) -> Config:
    """The configuration that a command line of `overrides` would give."""
    if GlobalHydra.instance().is_initialized():
        return plain(hydra.compose(name, with_listed_array(overrides)))
    with hydra.initialize_config_dir(str(CONF_DIR)):
        return plain(hydra.compose(name, with_listed_array(overrides)))


def _validator(kind: Any) -> pydantic.TypeAdapter:
    """The settings of a user's own class may have types that pydantic does not know, such as tensors."""
    return pydantic.TypeAdapter(kind, config=None if is_dataclass(kind) else {"arbitrary_types_allowed": True})


def checked(key: str, value: Any, kind: Any) -> Any:
    """`value` as that type, or an error that names the key."""
    if typing.get_origin(kind) is tuple and not isinstance(value, list | tuple) and ... in typing.get_args(kind):
        value = [value]  # one point of a grid
    try:
        valid = _validator(kind).validate_python(value)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        advice = f""". Put text in quotes: "{key}='...'\"""" if fault["type"] in ("string_type", "path_type") else ""
        raise InputError(f"{key}={value!r} is not valid: {fault['msg']}{advice}") from error
    for number in valid if isinstance(valid, list | tuple) else [valid]:
        require(not isinstance(number, float) or math.isfinite(number), f"{key}={value!r} is not a finite number")
    return valid


def pick(config: Config, *keys: str) -> Config:
    """Some of the top-level keys."""
    return {key: config[key] for key in keys}


def cache_dir(config: Config) -> Path:
    """Where data sets and corpora are kept."""
    return cache_folder(config["cache_dir"] and str(config["cache_dir"]))
