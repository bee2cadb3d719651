"""The state of a sweep's jobs on disk: which have finished, and which can be skipped."""

import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from relrir_torch.errors import InputError, require
from relrir_torch.pipeline.run_files import RESULTS_VERSION, run_folder
from relrir_torch.storage import read_json, write_json

NOT_RUN = "the job did not run"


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


def check_job_files(folder: Path) -> None:
    """Raise if a sweep into that folder would replace someone else's files."""
    for path in folder.glob("[0-9]*/job.json"):
        require(_job(path.parent), f"{path} was not written by a sweep: choose another out_dir, or add force=true")


def record_job(folder: Path, sweep_id: str, overrides: list[str], failure: str | None, key: str | None = None) -> None:
    """Note a job's state. `failure` is None once it has finished well, and `key` is then its `job_key`."""
    content = {"sweep_id": sweep_id, "overrides": overrides, "failure": failure, "key": key}
    write_json(folder / "job.json", content, RESULTS_VERSION)


def finished_results(folder: Path, key: str | None) -> dict[str, Any] | None:
    """The results in `folder`, if the job with this `job_key` finished there and its files are untouched."""
    if key and (_job(folder) or {}).get("key") == key and run_folder(folder).finished_files():
        return read_json(folder / "results.json", RESULTS_VERSION)
    return None


def _pointer(cache_dir: Path, key: str | None) -> Path:
    return cache_dir / "finished_jobs" / f"{key}.json"


def remember_folder(folder: Path, key: str | None, cache_dir: Path) -> None:
    """Note where a job finished, for `fetch_finished`."""
    with contextlib.suppress(OSError):  # The cache may be read-only.
        write_json(_pointer(cache_dir, key), {"folder": str(folder.resolve())}, RESULTS_VERSION)


def fetch_finished(folder: Path, key: str | None, cache_dir: Path) -> dict[str, Any] | None:
    """Copy this job's files into `folder` from wherever it last finished, and return its results."""
    try:
        earlier = Path(read_json(_pointer(cache_dir, key), RESULTS_VERSION)["folder"])
    except (InputError, KeyError):
        return None
    results = finished_results(earlier, key)
    if results:
        files = run_folder(folder)
        files.start()
        with files.writing() as new:
            for name in run_folder(earlier).finished_files():
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(earlier / name, new / name)
    return results


def sweep_jobs(folder: Path, sweep_id: str, planned: Sequence[Sequence[str]] = ()) -> dict[Path, dict]:
    """The jobs of one sweep by their folders.

    `planned` holds the overrides of job 0, 1 and so on, so that jobs which never started are listed too.
    """
    jobs: dict[Path, dict] = {
        folder / str(number): {"overrides": words, "failure": NOT_RUN} for number, words in enumerate(planned)
    }
    # The folder may also hold the jobs of an earlier, longer sweep.
    started = {path: job for path, job in jobs_in(folder).items() if job["sweep_id"] == sweep_id}
    # A launcher may lay the folders out in its own way.
    return (jobs if started.keys() <= jobs.keys() else {}) | started
