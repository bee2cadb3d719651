"""Several runs of the benchmark as one, which is possible because all read the same recordings."""

from collections.abc import Mapping
from typing import Any

from relrir_torch.report.benchmark import Figures


def merged(by_job: Mapping[str, Figures]) -> Figures | None:
    """Each job's models under the name `job/model`, or None unless all jobs had the same version, rooms and sound."""
    if len({(each["benchmark_version"], each["recordings"], each["sound"]) for each in by_job.values()}) != 1:
        return None
    first = next(iter(by_job.values()))

    def by_method(*keys: Any) -> Figures:
        """The figures that each job has under these keys."""
        found: Figures = {}
        for job, methods in by_job.items():
            for key in keys:
                methods = methods[key]
            found |= {f"{job}/{name}": value for name, value in methods.items() if name != "constant"}
        return found | {name: value for name, value in methods.items() if name == "constant"}

    return first | {
        "models": by_method("models"),
        "relative_error_pct": by_method("relative_error_pct"),
        "table": {
            split: {what: by_method("table", split, what) for what in table} for split, table in first["table"].items()
        },
        "rooms": {
            name: room | {"given": {what: by_method("rooms", name, "given", what) for what in room["given"]}}
            for name, room in first["rooms"].items()
        },
        "by_distance": [
            each | {"error_pct": by_method("by_distance", place, "error_pct")}
            for place, each in enumerate(first["by_distance"])
        ],
    }
