"""A sweep's jobs on disk. Folder N holds job N of the latest sweep, but a job is known by its key.

Once a sweep has a valid job, all the jobs of earlier sweeps move to `earlier`. Each job then takes its own back.
"""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from relrir_torch.errors import InputError, require
from relrir_torch.pipeline.job_folders import COMPARISON_FILES, comparison_folder, run_folder
from relrir_torch.pipeline.run_folder import EARLIER, LOCK, holding, set_aside
from relrir_torch.storage import RESULTS_VERSION, file_sha256, read_json, write_json

NOT_RUN = "the job did not run"
_NOTES = ".sweep"  # This folder holds what only the running sweep needs.
# These stay when a job moves. Hydra may have written its own for the next job, and W&B needs its full paths.
_STAYING = (LOCK, ".hydra", "*.log", "wandb")


def _job(folder: Path) -> dict | None:
    try:
        job = read_json(folder / "job.json", RESULTS_VERSION)
    except InputError:
        return None
    return job if "sweep_id" in job else None


def jobs_in(folder: Path) -> dict[Path, dict]:
    """What `record_job` noted in each of a sweep's numbered folders."""
    folders = sorted((path.parent for path in folder.glob("*/job.json")), key=lambda path: path.name.zfill(9))
    return {path: job for path in folders if (job := _job(path))}


def record_job(folder: Path, sweep_id: str, overrides: list[str], failure: str | None, key: str | None = None) -> None:
    """Note a job's state and its `job_key`. `failure` is None once it has finished well."""
    content = {"sweep_id": sweep_id, "overrides": overrides, "failure": failure, "key": key}
    results_sha256 = None if failure else file_sha256(folder / "results.json")
    write_json(folder / "job.json", content | {"results_sha256": results_sha256}, RESULTS_VERSION)


def refused_folder(sweep: Path, folder: Path) -> Path:
    """Where to record a job whose settings are not valid. Its own folder may still hold an earlier job."""
    return sweep / _NOTES / folder.name


def start_sweep(sweep: Path, force: bool) -> None:
    """Raise if a sweep into that folder would replace someone else's files, or disturb a job that still runs."""
    for path in sweep.glob("[0-9]*/job.json"):
        is_ours = force or _job(path.parent)
        require(is_ours, f"{path} was not written by a sweep: choose another out_dir, or add force=true")
        with holding(path.parent):  # A cluster's jobs can outlive the command that submitted them.
            pass
    comparison_folder(sweep).check(COMPARISON_FILES, force)
    shutil.rmtree(sweep / _NOTES, ignore_errors=True)
    if not jobs_in(sweep):
        _take_over(sweep, force)


def has_taken_over(sweep: Path) -> bool:
    """Whether the running sweep has put any earlier one aside. Until then, it has changed none of its results."""
    return (sweep / _NOTES / "taken_over").exists()


def _take_over(sweep: Path, force: bool) -> None:
    comparison_folder(sweep).start(COMPARISON_FILES if force else ())
    for folder in jobs_in(sweep):
        set_aside(_contents(folder), sweep)
    write_json(sweep / _NOTES / "taken_over", {}, RESULTS_VERSION)


def _contents(folder: Path) -> list[Path]:
    """What moves with a job. Its record goes first, so that a move which is cut short leaves no false one behind."""
    moving = (path for path in folder.iterdir() if not any(map(path.match, _STAYING)))
    return sorted(moving, key=lambda path: path.name != "job.json")


def _is_whole(folder: Path, job: dict) -> bool:
    """Whether the job has finished, and its files are still as it left them."""
    is_untouched = not job["failure"] and run_folder(folder).finished_files()
    return bool(is_untouched) and job.get("results_sha256") == file_sha256(folder / "results.json")


def claim_folder(
    sweep: Path, folder: Path, key: str | None, force: bool, other_sweeps: Iterable[Path] = ()
) -> dict[str, Any] | None:
    """Make `folder` that of the job with this key, with whatever that job did before. Returns its results, if any.

    Args:
        other_sweeps: Where else the job may have run. These folders stay as they are.
    """
    with FileLock(sweep / _NOTES / LOCK):  # The jobs may run in parallel.
        if not has_taken_over(sweep):
            _take_over(sweep, force)
        if _job(folder):  # as when a cluster starts the job a second time
            set_aside(_contents(folder), sweep)
        jobs = {path: job for place in (sweep / EARLIER, *other_sweeps) for path, job in jobs_in(place).items()}
        own = {path: job for path, job in jobs.items() if key and job.get("key") == key}
        finished = [path for path, job in own.items() if _is_whole(path, job)]
        for path in [*finished, *(path for path, job in own.items() if job["failure"])]:
            with suppress(InputError):  # It is still running there, or other files are in its way here.
                _bring(path, folder, move=path.parent == sweep / EARLIER)
                return read_json(folder / "results.json", RESULTS_VERSION) if path in finished else None
    return None


def _bring(source: Path, folder: Path, move: bool) -> None:
    require(not _contents(folder), f"{folder} is not empty")
    if move:
        for path in _contents(source):
            path.replace(folder / path.name)
        with suppress(OSError):  # A file manager may have left something there.
            source.rmdir()
    else:
        with holding(source):
            shutil.copytree(source, folder, ignore=shutil.ignore_patterns(*_STAYING), dirs_exist_ok=True)


def remove_vacated_folders(sweep: Path) -> None:
    """Remove the folders that a longer sweep had, and in which nothing is left but their locks."""
    for lock in sweep.glob(f"[0-9]*/{LOCK}"):
        if list(lock.parent.iterdir()) == [lock]:
            shutil.rmtree(lock.parent, ignore_errors=True)


def sweep_jobs(folder: Path, sweep_id: str, planned: Sequence[Sequence[str]] = ()) -> dict[Path, dict]:
    """The jobs of one sweep by their folders.

    `planned` holds the overrides of job 0, 1 and so on, so that jobs which never started are listed too.
    """
    jobs: dict[Path, dict] = {
        folder / str(number): {"overrides": words, "failure": NOT_RUN} for number, words in enumerate(planned)
    }
    recorded = jobs_in(folder) | {folder / path.name: job for path, job in jobs_in(folder / _NOTES).items()}
    started = {path: job for path, job in recorded.items() if job["sweep_id"] == sweep_id}
    # A launcher may lay the folders out in its own way.
    jobs = (jobs if started.keys() <= jobs.keys() else {}) | started
    return dict(sorted(jobs.items(), key=lambda item: item[0].name.zfill(9)))
