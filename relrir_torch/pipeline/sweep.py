"""Comparing the jobs of a sweep from what they left on disk."""

from pathlib import Path

from relrir_torch.pipeline.train import RESULTS_VERSION
from relrir_torch.report.run_figures import comparison_figure
from relrir_torch.report.style import save_figure
from relrir_torch.report.tables import text_table, write_csv
from relrir_torch.storage import read_json, write_json


def record_job(folder: Path, sweep_id: str, overrides: list[str], failure: str | None) -> None:
    """Note a job's state; `failure` is None once it has finished well."""
    write_json(
        folder / "job.json",
        {"sweep_id": sweep_id, "overrides": overrides, "failure": failure},
        RESULTS_VERSION,
    )


def summarise_sweep(folder: Path, sweep_id: str) -> tuple[str, int]:
    """Write `comparison.csv` and `comparison.png`. Returns the table as text, and how many jobs failed."""
    paths = sorted(folder.glob("*/job.json"), key=lambda path: path.parent.name.zfill(9))
    # The folder may also hold the jobs of an earlier, longer sweep.
    jobs = {path.parent: job for path in paths if (job := read_json(path, RESULTS_VERSION))["sweep_id"] == sweep_id}
    if not jobs:
        return "", 0
    settings = {path: dict(each.partition("=")[::2] for each in job["overrides"]) for path, job in jobs.items()}
    varied = [key for key in next(iter(settings.values())) if len({own.get(key) for own in settings.values()}) > 1]
    errors = {
        path: {
            name: error["mean"]
            for name, error in read_json(path / "results.json", RESULTS_VERSION)["relative_error_pct"].items()
        }
        for path, job in jobs.items()
        if job["failure"] is None
    }
    methods = list(dict.fromkeys(name for own in errors.values() for name in own))
    header = ["job", *varied, *methods, "failure"]
    rows = [
        [
            path.name,
            *map(settings[path].get, varied),
            *map(errors.get(path, {}).get, methods),
            job["failure"] or "",
        ]
        for path, job in jobs.items()
    ]
    write_csv(folder / "comparison.csv", header, rows)
    if errors:
        labels = [", ".join(settings[path].get(key, "") for key in varied) or path.name for path in errors]
        figure = comparison_figure(labels, list(errors.values()), ", ".join(varied))
        save_figure(figure, folder / "comparison.png")
    text = f"\nMean relative error (%)\n\n{text_table(header, rows)}\n\nWritten to {folder}\n"
    return text, len(jobs) - len(errors)
