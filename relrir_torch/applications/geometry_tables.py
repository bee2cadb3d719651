"""The tables that `relrir geometry` reads."""

from pathlib import Path

from relrir_torch.applications.geometry import Distance
from relrir_torch.data.manifest import Entry, NoHeader, read_matrix, read_table
from relrir_torch.errors import require

_PAIR_COLUMNS = (("a", "b"), ("from", "to"), ("device_a", "device_b"), ("near", "far"))
_UNMEASURED = {"", "-", "na", "n/a", "nan"}


def read_distances(path: Path | str) -> list[Distance]:
    """A table of `a`, `b` (or `from`, `to`) and `distance_m`, or a square matrix. Empty cells are missing pairs."""
    try:
        entries = read_table(path, *([*pair, "distance_m"] for pair in _PAIR_COLUMNS))
    except NoHeader:
        if not (entries := read_matrix(path) or []):
            raise

    def names(entry: Entry) -> tuple[str, str]:
        a, b = next(pair for pair in _PAIR_COLUMNS if set(pair) <= set(entry.cells))
        return entry.text(a), entry.text(b)

    measured = [entry for entry in entries if entry.cells["distance_m"].casefold() not in _UNMEASURED]
    known = {name.casefold() for entry in measured for name in names(entry)}
    for entry in entries:
        for name in names(entry):
            require(
                name.casefold() in known,
                f"the layout is not determined: {name} has no distance ({entry.where})",
            )
    # A pair that is listed both ways with one value is one measurement, and must not outvote the others.
    pairs: dict[tuple[frozenset[str], float], Distance] = {}
    for entry in measured:
        key = frozenset(name.casefold() for name in names(entry)), entry.distance_m()
        pairs.setdefault(key, (*names(entry), entry.distance_m()))
    return list(pairs.values())


def read_anchors(path: Path | str, dimensions: int = 3) -> dict[str, list[float]]:
    """A table of `name`, `x_m`, `y_m` and, in 3-D, `z_m`."""
    axes = ("x_m", "y_m", "z_m")[:dimensions]
    anchors_m: dict[str, list[float]] = {}
    for entry in read_table(path, ["name", *axes]):
        name, point_m = entry.text("name").casefold(), [entry.metres(axis) for axis in axes]
        require(anchors_m.setdefault(name, point_m) == point_m, f"{entry.where}: {name} is anchored in two places")
    return anchors_m
