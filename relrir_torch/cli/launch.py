"""Starting a task under Hydra."""

import difflib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from relrir_torch.cli.config import CONF_DIR, Config, cache_dir
from relrir_torch.cli.failure import one_line_errors
from relrir_torch.errors import InputError
from relrir_torch.pipeline.gpu_claims import claimed_gpu


def launch(config_name: str, task: Callable[[DictConfig], object]) -> None:
    """Run `task` on `conf/<config_name>.yaml` with the overrides in `sys.argv`."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises instead of printing

    @functools.wraps(task)
    def job(config: DictConfig) -> object:
        # Exiting here gets past Hydra, which would add a line of its own.
        with nullcontext() if in_sweep() else one_line_errors(), _explained():
            return task(config)

    with one_line_errors(), _explained():
        hydra.main(str(CONF_DIR), config_name, version_base="1.3")(job)()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explain(error)) from error


def _known_keys() -> set[str]:
    def leaves(node: object, prefix: str) -> set[str]:
        if not isinstance(node, dict):
            return {prefix.rstrip(".")}
        return {key for name, child in node.items() for key in leaves(child, f"{prefix}{name}.")}

    keys = set()
    for path in CONF_DIR.rglob("*.yaml"):
        group = "" if path.parent.name in (CONF_DIR.name, "scale") else f"{path.parent.name}."
        keys |= leaves(OmegaConf.to_container(OmegaConf.load(path)), group) | {path.parent.name}
    return keys


def _explain(error: Exception) -> str:
    first_line = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
    if isinstance(error, MissingConfigException) and error.options:
        return f"there is no {error.missing_cfg_file}; choose from {', '.join(error.options)}"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} must be set"
    if unknown := re.match(r"Could not override '(.+?)'", first_line):
        close = difflib.get_close_matches(unknown[1], _known_keys() - {unknown[1]}, 1)
        return f"unknown key {unknown[1]}" + (f"; did you mean {close[0]}?" if close else "")
    return f"cannot read the command line ({' '.join(sys.argv[1:])}): {first_line}"


def in_sweep() -> bool:
    """Whether this job is one of a multirun."""
    return HydraConfig.get().mode == RunMode.MULTIRUN


def job_dir() -> Path:
    """This job's own folder: `out_dir`, or a numbered folder inside it in a sweep."""
    return Path(HydraConfig.get().runtime.output_dir)


def job_gpu(config: Config) -> AbstractContextManager[None]:
    """In a sweep, a claim on a free GPU for the block, in which "auto" and "cuda" then mean that GPU."""
    return claimed_gpu(str(config["device"]), cache_dir(config) / "gpu_claims") if in_sweep() else nullcontext()
