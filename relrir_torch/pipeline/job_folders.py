"""Which files belong to a job's folder and to a comparison's."""

from collections.abc import Iterable
from pathlib import Path

from relrir_torch.errors import InputError
from relrir_torch.pipeline.run_folder import RunFolder
from relrir_torch.storage import RESULTS_VERSION, read_json

_FIRST_RELEASE_FILES = ("results.json", "config.yaml", "versions.json", "predictions.csv", "predicted_vs_true.png")
_FILES = (*_FIRST_RELEASE_FILES, "dataset.json", "positions.csv")
COMPARISON_FILES = tuple(
    f"comparison{ending}" for ending in (".csv", ".png", ".pdf", ".tex", "_benchmark.png", "_benchmark.tex")
)


def run_folder(out_dir: Path) -> RunFolder:
    """The folder of one job."""
    return RunFolder(out_dir, "run", _files_named_by_results, "results.json")


def comparison_folder(out_dir: Path) -> RunFolder:
    """The folder of a comparison. A sweep of release 0.1.0 has no ledger, and wrote the first two files."""
    unlisted = COMPARISON_FILES[:2] if any(out_dir.glob("*/job.json")) else ()
    return RunFolder(out_dir, "sweep", lambda _: unlisted, "comparison.csv")


def file_names(model_names: Iterable[str]) -> list[str]:
    """What a job with these models may write, apart from weights, whose names are their hashes."""
    return [*_FILES, *(file for name in model_names for file in (f"models/{name}/model.json", f"{name}_reliance.png"))]


def _files_named_by_results(folder: Path) -> list[str]:
    """A run of release 0.1.0 has no ledger, but its results say what else it wrote."""
    try:
        results = read_json(folder / "results.json", RESULTS_VERSION)
        weights = (path for name in results["models"] for path in (folder / "models" / name).glob("weights-*"))
        models = [f"models/{name}/model.json" for name in results["models"]]
        names = [*_FIRST_RELEASE_FILES, *results["figures"], *models]
        return [*names, *(path.relative_to(folder).as_posix() for path in weights)]
    except (InputError, KeyError, TypeError):
        return []
