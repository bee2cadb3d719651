"""`relrir reproduce` and `scripts/reproduce.py`."""

import re
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from relrir_torch.cli.command_line import override_key
from relrir_torch.cli.composing import Config, cache_dir, checked, compose, pick, plain
from relrir_torch.cli.importing import lasting_imports
from relrir_torch.cli.launch import job_dir, launch
from relrir_torch.errors import require

# What `overrides` may set. The rest of a condition comes from this command's own keys.
_SCENE_KEY = re.compile(r"room\..+|signal\.(?!corpus$).+|(estimator|devices)(\..+)?|snr_db|decay_fit_db|simulator")


def _refuse_idle_settings(config: Config, signals: tuple[str, ...], overrides: tuple[str, ...]) -> None:
    for key in map(override_key, overrides):
        require(
            key.partition(".")[0] not in ("array", "source", "noise"),
            f"the paper has one loudspeaker, one far microphone and no recorded noise: use `relrir train` for {key}",
        )
        require(_SCENE_KEY.fullmatch(key), f"{key} would do nothing in overrides, which only change the scene")
    if config["tables"]:
        require(not overrides, "overrides would do nothing with tables=, whose rows are already made")
        for key in map(override_key, HydraConfig.get().overrides.task):
            idle = key == "n_positions" or (key == "signal.corpus" and "speech" not in signals)
            require(not idle, f"{key} would do nothing with tables=, whose rows are already made and read whole")


def reproduce(composed: DictConfig) -> None:
    """Compose each condition as `train` would, and run them all."""
    with lasting_imports():
        from relrir_torch.cli.config import build_models, build_recipe, construct
        from relrir_torch.generate import Recipe
        from relrir_torch.pipeline.paper.table_folder import table_paths
        from relrir_torch.pipeline.reproduce import Reproduction, run_reproduction, summary_text

    config = plain(composed)
    rooms, signals, extras, overrides = (
        checked(key, config[key], tuple[str, ...]) for key in ("rooms", "signals", "extras", "overrides")
    )
    require(
        set(extras) <= {"sabine", "inaudible", "differences"},
        "extras may hold sabine, inaudible and differences",
    )
    _refuse_idle_settings(config, signals, overrides)
    tables_dir = Path(str(config["tables"])).expanduser() if config["tables"] else None

    def recipe(room: str, signal: str, *more: str) -> Recipe:
        if tables_dir and room == "fixed":  # it has no size of its own; any of the paper's rooms takes its table
            room = "small"
        condition = compose("generate", [f"room={room}", f"signal={signal}", *more, *overrides])
        condition["signal"] |= config["signal"]
        return build_recipe(condition | pick(config, "seed", "cache_dir"))

    conditions = {f"{room}.{signal}": recipe(room, signal) for signal in signals for room in rooms}
    offered: dict[str, tuple[str, ...]] = {f"{room}.inaudible": ("inaudible", room, "inaudible") for room in rooms}
    offered |= {f"sabine.{name}": ("sabine", *name.split("."), "room.t60_model=sabine") for name in conditions}
    further = {
        name: recipe(*words)
        for name, (extra, *words) in offered.items()
        if extra in extras or (tables_dir and table_paths(tables_dir, name))
    }
    job = construct(
        Reproduction,
        "",
        pick(config, "n_runs", "ablation_runs", "device") | ({} if tables_dir else pick(config, "n_positions")),
        conditions=conditions,
        further=further,
        models=build_models(config),
        tables_dir=tables_dir,
        differences="differences" in extras,
        out_dir=job_dir(),
        cache_dir=cache_dir(config),
    )
    print(f"\n{summary_text(run_reproduction(job))}\n\nOpen {job.out_dir / 'report.html'}")


def main() -> None:
    """Run the reproduction."""
    launch("reproduce", reproduce)
