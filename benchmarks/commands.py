"""What each command on users' files costs, and whether it answers rightly. All of them run on the CPU."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import recording_jobs, table_jobs
from benchmarks.scaling import PUBLISHED_SEED, Job, time_small_and_large
from benchmarks.takes import Studio

JOBS: dict[str, tuple[Callable[[Studio, int], Job], str]] = {
    "estimate_shared": (recording_jobs.estimate_shared, recording_jobs.BASELINE),
    "estimate_two_way": (recording_jobs.estimate_two_way, recording_jobs.BASELINE),
    "estimate_unknown": (recording_jobs.estimate_unknown, recording_jobs.BASELINE),
    "calibrate": (recording_jobs.calibrate_room, recording_jobs.BASELINE),
    "track": (recording_jobs.track, recording_jobs.BASELINE),
    "track_walk": (recording_jobs.track_walk, recording_jobs.BASELINE),
    "rank": (recording_jobs.rank, recording_jobs.BASELINE),
    "scene": (recording_jobs.scene, recording_jobs.BASELINE),
    "geometry_from_recordings": (recording_jobs.geometry_from_recordings, recording_jobs.BASELINE),
    "geometry_from_table": (table_jobs.geometry_from_table, table_jobs.GEOMETRY_BASELINE),
}


def measure(seed: int = PUBLISHED_SEED) -> Iterator[tuple[str, Any]]:
    """Each result as it becomes known. The times leave out starting Python and importing torch."""
    for name, (make_job, baseline) in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            result = time_small_and_large(functools.partial(make_job, Studio(Path(folder), seed)), baseline)
        yield name, result
