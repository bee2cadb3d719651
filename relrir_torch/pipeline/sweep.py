"""Comparing the jobs of a sweep from what they left on disk."""

from collections.abc import Sequence
from pathlib import Path

from relrir_torch.errors import InputError, require
from relrir_torch.pipeline.run_files import RESULTS_VERSION, run_folder
from relrir_torch.pipeline.run_folder import RunFolder
from relrir_torch.report.run_figures import comparison_figure
from relrir_torch.report.style import save_figure
from relrir_torch.report.tables import text_table, write_csv
from relrir_torch.storage import read_json, write_json

NOT_RUN = "the job did not run"
_FILES = ("comparison.csv", "comparison.png")


def _sweep_folder(folder: Path) -> RunFolder:
    def unlisted(folder: Path) -> Sequence[str]:
        """A sweep of release 0.1.0 has no ledger, but its jobs are beside its comparison."""
        return _FILES if _jobs(folder) else ()

    return RunFolder(folder, "sweep", unlisted, "comparison.csv")


def _job(folder: Path) -> dict | None:
    try:
        job = read_json(folder / "job.json", RESULTS_VERSION)
    except InputError:
        return None
    return job if "sweep_id" in job else None


def _jobs(folder: Path) -> dict[Path, dict]:
    folders = sorted((path.parent for path in folder.glob("*/job.json")), key=lambda path: path.name.zfill(9))
    return {path: job for path in folders if (job := _job(path))}


def start_sweep(folder: Path, force: bool) -> None:
    """Take an earlier sweep's comparison away, or raise if the files of those names are someone else's."""
    sweep = _sweep_folder(folder)
    sweep.check(_FILES, force)
    for path in folder.glob("[0-9]*/job.json"):
        require(
            force or _job(path.parent), f"{path} was not written by a sweep: choose another out_dir, or add force=true"
        )
    sweep.start(_FILES if force else ())


def start_job(folder: Path, sweep_id: str, overrides: list[str]) -> None:
    """Note that a job runs. Whatever an earlier sweep left in its folder was another job's, and is taken away."""
    run_folder(folder).start()
    record_job(folder, sweep_id, overrides, "the job was killed or is still running")


def record_job(folder: Path, sweep_id: str, overrides: list[str], failure: str | None) -> None:
    """Note a job's state; `failure` is None once it has finished well."""
    write_json(
        folder / "job.json",
        {"sweep_id": sweep_id, "overrides": overrides, "failure": failure},
        RESULTS_VERSION,
    )


def summarise_sweep(folder: Path, sweep_id: str, planned: Sequence[Sequence[str]] = ()) -> tuple[str, int]:
    """Write `comparison.csv` and `comparison.png`. Returns the table as text, and how many jobs did not finish.

    `planned` holds the overrides of job 0, 1 and so on, so that jobs which never started are listed too.
    """
    jobs: dict[Path, dict] = {
        folder / str(number): {"overrides": words, "failure": NOT_RUN} for number, words in enumerate(planned)
    }
    # The folder may also hold the jobs of an earlier, longer sweep.
    started = {path: job for path, job in _jobs(folder).items() if job["sweep_id"] == sweep_id}
    # A launcher may lay the folders out in its own way.
    jobs = (jobs if started.keys() <= jobs.keys() else {}) | started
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
    with _sweep_folder(folder).writing() as new:
        write_csv(new / "comparison.csv", header, rows)
        if errors:
            labels = [", ".join(settings[path].get(key, "") for key in varied) or path.name for path in errors]
            save_figure(comparison_figure(labels, list(errors.values()), ", ".join(varied)), new / "comparison.png")
    text = f"\nMean relative error (%)\n\n{text_table(header, rows)}\n\nWritten to {folder}\n"
    return text, len(jobs) - len(errors)
