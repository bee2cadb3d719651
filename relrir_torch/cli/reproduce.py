"""`relrir reproduce` and `scripts/reproduce.py`."""

from pathlib import Path

from omegaconf import DictConfig

from relrir_torch.cli.config import (
    build_models,
    build_recipe,
    cache_dir,
    checked,
    compose,
    construct,
    pick,
    plain,
)
from relrir_torch.cli.launch import job_dir, launch
from relrir_torch.errors import require
from relrir_torch.generate import Recipe
from relrir_torch.pipeline.reproduce import Reproduction, run_reproduction, summary_text


def reproduce(composed: DictConfig) -> None:
    """Compose each condition as `train` would, and run them all."""
    config = plain(composed)
    rooms, signals, extras, overrides = (
        checked(key, config[key], tuple[str, ...]) for key in ("rooms", "signals", "extras", "overrides")
    )
    require(
        set(extras) <= {"sabine", "inaudible", "differences"},
        "extras may hold sabine, inaudible and differences",
    )

    def recipe(room: str, signal: str, *more: str) -> Recipe:
        condition = compose("generate", [f"room={room}", f"signal={signal}", *more, *overrides])
        condition["signal"] |= config["signal"]
        return build_recipe(condition | pick(config, "seed", "cache_dir"))

    conditions = {f"{room}.{signal}": recipe(room, signal) for signal in signals for room in rooms}
    tables_dir = Path(str(config["tables"])) if config["tables"] else None
    offered: dict[str, tuple[str, ...]] = {f"{room}.inaudible": ("inaudible", room, "inaudible") for room in rooms}
    offered |= {f"sabine.{name}": ("sabine", *name.split("."), "room.t60_model=sabine") for name in conditions}
    further = {
        name: recipe(*words)
        for name, (extra, *words) in offered.items()
        if extra in extras or (tables_dir and (tables_dir / f"{name}.parquet").is_file())
    }
    job = construct(
        Reproduction,
        "",
        pick(config, "n_positions", "n_runs", "ablation_runs", "device"),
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
