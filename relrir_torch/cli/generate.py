"""`relrir generate` and `scripts/generate.py`: fill the cache with one part of a data set."""

import sys

from omegaconf import DictConfig

from relrir_torch.cli.composing import cache_dir, checked, plain
from relrir_torch.cli.importing import lasting_imports
from relrir_torch.cli.launch import job_gpu, launch


def generate(composed: DictConfig) -> None:
    """One part."""
    with lasting_imports():
        from relrir_torch.cli.config import build_recipe
        from relrir_torch.data.dataset import Dataset
        from relrir_torch.device import resolve_device

    config = plain(composed)
    resolve_device(config["device"])  # before the corpus, which can take minutes
    n_positions, part, n_parts = (checked(key, config[key], int) for key in ("n_positions", "part", "n_parts"))
    recipe, columns = build_recipe(config), checked("columns", config["columns"], tuple[str, ...])
    dataset = Dataset(recipe, n_positions, cache_dir(config), columns=[*columns, *recipe.features])
    if n_positions < (n_lines := recipe.room.n_lines):
        print(f"Only {n_positions} of {n_lines} responses are used: set n_positions={n_lines} for all", file=sys.stderr)
    with job_gpu(config):
        device = dataset.recipe.estimator.choose_device(config["device"], dataset.recipe.n_taps)
        print(f"Made {dataset.generate(device, part, n_parts)} rows in {dataset.folder}")


def main() -> None:
    """Run one part, or with `-m part=0,1,...` several."""
    launch("generate", generate)
