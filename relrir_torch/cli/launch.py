"""Starting a task under Hydra.

Help and mistyped options are answered before torch is loaded, which takes seconds. So the modules of the commands
import what needs torch only inside their tasks.
"""

import difflib
import functools
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from relrir_torch.cli.command_line import override_key, quoted_where_needed, with_listed_array
from relrir_torch.cli.composing import CONF_DIR, Config, cache_dir, compose
from relrir_torch.cli.failure import one_line_errors
from relrir_torch.errors import InputError, Terminated, require
from relrir_torch.pipeline.run_folder import holding

# What is to happen when the command ends, even by an error. Hydra builds its callbacks itself, from the
# configuration, so this is the only way to hand them anything.
at_end: ContextVar[ExitStack] = ContextVar("at_end")


class SweepHolder(Callback):
    """Holds a sweep's folder from before Hydra writes into it until the command ends."""

    def on_multirun_start(self, config: DictConfig, **kwargs: object) -> None:
        with one_line_errors():  # Hydra would only warn of an ordinary exception here, and go on
            at_end.get().enter_context(holding(Path(config.hydra.sweep.dir)))


def launch(config_name: str, task: Callable[[DictConfig], object]) -> None:
    """Run `task` on `conf/<config_name>.yaml` with the overrides in `sys.argv`."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises instead of printing
    is_sweep = not {"-m", "--multirun", "hydra.mode=MULTIRUN"}.isdisjoint(sys.argv)
    with one_line_errors():
        sys.argv[1:] = [quoted_where_needed(word, is_sweep) for word in with_listed_array(sys.argv[1:])]
    known_keys = _top_level_keys(config_name)

    @functools.wraps(task)
    def job(config: DictConfig) -> object:
        # Exiting here gets past Hydra, which would add a line of its own.
        with nullcontext() if in_sweep() else one_line_errors(), _explained():
            _check_saved_config(config)
            _check_keys(config, known_keys)
            _check_mode()
            return task(config)

    with ExitStack() as stack, one_line_errors(), _explained(), _ended_by_sigterm():
        at_end.set(stack)
        hydra.main(str(CONF_DIR), config_name, execution_whitelist="relrir_torch.cli.*")(job)()


@functools.cache
def _top_level_keys(config_name: str) -> frozenset[str]:
    return frozenset(compose(config_name))


def _check_saved_config(config: DictConfig) -> None:
    """A job's `config.yaml` lacks Hydra's settings, such as where to write, and its keys beat any group's."""
    settings = HydraConfig.get()
    require(
        settings.callbacks or "sweep_id" not in config,
        "to run a job's config.yaml again, use: relrir train --config-name rerun --config-dir ITS_FOLDER",
    )
    if Path(str(settings.job.config_name)).stem == "rerun":
        for word in settings.overrides.task:
            key = override_key(word)
            require(
                key not in settings.runtime.choices and not (CONF_DIR / key).is_dir(),
                f"{word} cannot replace a group of a saved config.yaml. "
                "Change single keys, as in snr_db=20 or logger.mode=disabled",
            )


def _check_keys(config: DictConfig, known_keys: frozenset[str]) -> None:
    """Hydra lets `+key=value` add anything, which would be recorded as if it had been used."""
    unresolved, keys = str(OmegaConf.to_container(config)), set(map(str, config))
    for key in keys - known_keys:
        require(re.search(rf"\$\{{{re.escape(key)}[.}}]", unresolved), _unknown_key(key))
    for key in known_keys - {"logger"}:
        require(key in keys, f"{key} must be set")


def _check_mode() -> None:
    """Without -m, Hydra ignores the sweeper and the launcher, and runs one plain job here."""
    if not in_sweep():
        settings = HydraConfig.get()
        is_plain = not is_search(settings) and not settings.sweeper.params
        require(is_plain, "a search or a sweep needs -m, as in: relrir train -m +search=step_size")
        require(runs_in_turn(settings), "hydra/launcher would do nothing without -m")


@contextmanager
def _ended_by_sigterm() -> Iterator[None]:
    """Let SIGTERM unwind the job as Ctrl-C does, so that runs are closed and a sweep is summed up."""

    def stop(*_: object) -> None:
        raise Terminated

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except Terminated:
        print("error: stopped by SIGTERM. Finished rows, models and jobs are kept", file=sys.stderr)
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explain(error)) from error
    except ValueError as error:
        if not str(error).startswith("Config group override"):  # the one fault that Hydra has no class for
            raise
        raise InputError(f"{_explain(error)}. A group such as room or model needs one of its options") from error
    except RuntimeError as error:
        if not is_from_slurm(error):
            raise
        advice = ". On a partition without GPUs, set hydra.launcher.gpus_per_node=null" * ("(gres)" in str(error))
        raise InputError(f"the cluster did not run the sweep: {str(error).rstrip('.')}{advice}") from error


def is_from_slurm(error: BaseException) -> bool:
    """Whether it is one of submitit's. Importing their classes would slow the start of every command."""
    return type(error).__module__.startswith("submitit.")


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


def _unknown_key(key: str) -> str:
    close = difflib.get_close_matches(key, _known_keys() - {key}, 1)
    return f"unknown key {key}" + (f"; did you mean {close[0]}?" if close else "")


def _explain(error: Exception) -> str:
    first_line = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
    if isinstance(error, MissingConfigException) and error.missing_cfg_file == "hydra/sweeper/optuna":
        return 'a search needs Optuna: run pip install ".[search]" in the project\'s folder'
    if isinstance(error, MissingConfigException) and error.missing_cfg_file == "config":
        return "found no config.yaml: give a job's folder as --config-dir. A sweep has a numbered one for each job"
    if isinstance(error, MissingConfigException) and error.options:
        return f"there is no {error.missing_cfg_file}; choose from {', '.join(error.options)}"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} must be set"
    if unknown := re.match(r"Could not override '(.+?)'", first_line):
        return _unknown_key(unknown[1])
    return f"cannot read the command line ({' '.join(sys.argv[1:])}): {first_line}"


def in_sweep() -> bool:
    """Whether this job is one of a multirun."""
    return HydraConfig.get().mode == RunMode.MULTIRUN


def is_search(settings: HydraConf) -> bool:
    """Whether the sweeper chooses its jobs as it goes, as Optuna's does, and not from a plain grid."""
    return not settings.sweeper._target_.endswith(".BasicSweeper")


def runs_in_turn(settings: HydraConf) -> bool:
    """Whether the launcher runs one job after another, in this process."""
    return settings.launcher._target_.endswith(".BasicLauncher")


def job_dir() -> Path:
    """This job's own folder: `out_dir`, or a numbered folder inside it in a sweep."""
    return Path(HydraConfig.get().runtime.output_dir)


def job_gpu(config: Config) -> AbstractContextManager[None]:
    """In a sweep, a claim on a free GPU for the block, in which "auto" and "cuda" then mean that GPU."""
    from relrir_torch.pipeline.gpu_claims import claimed_gpu

    return claimed_gpu(str(config["device"]), cache_dir(config) / "gpu_claims") if in_sweep() else nullcontext()
