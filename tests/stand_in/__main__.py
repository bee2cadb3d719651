"""Print what each recipe costs on the stand-in: `python -m tests.stand_in [RECIPE...]`."""

import argparse
import tempfile
from pathlib import Path

from tests.stand_in.process import install

install()

from relrir_torch.generate.batching import batch_bytes  # noqa: E402
from tests.stand_in import recipes  # noqa: E402
from tests.stand_in.ledger import COMPLEX_END_BINS, LAUNCHES, SYNCHRONISATIONS, UPLOADS  # noqa: E402
from tests.stand_in.measure import Measurement, measure  # noqa: E402

KINDS = (SYNCHRONISATIONS, UPLOADS, LAUNCHES)
_LINES_SHOWN = 6


def _print_causes(measurement: Measurement) -> None:
    for kind in KINDS:
        for line, count in measurement.growing_lines(kind).most_common(_LINES_SHOWN):
            print(f"    {count} more {kind} than in half the batch: {line}")
    print(f"    peak memory: {measurement.whole.peak_at}")


def main() -> None:
    """One line for each recipe."""
    parser = argparse.ArgumentParser(prog="python -m tests.stand_in", description=__doc__)
    names = ", ".join(recipes.RECIPES)
    parser.add_argument("recipes", nargs="*", help=f'{names} (default: all), or overrides: "room=large snr_db=10"')
    parser.add_argument("--rows", type=int, default=16, help="in the batch, an even number (default 16)")
    parser.add_argument("--full-length", action="store_true", help="keep each signal's own duration")
    parser.add_argument("--lines", action="store_true", help="name the source lines behind the growth and the peak")
    arguments = parser.parse_args()
    n_rows = arguments.rows
    if n_rows < 2 or n_rows % 2:
        parser.error("--rows must be an even number")

    print(f"Each cell is for a batch of {n_rows} rows and, in brackets, for each added row.")
    print(f"{'recipe':20}" + "".join(f"{title:>19}" for title in (*KINDS, "peak MB", "estimated MB")))
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.recipes or recipes.RECIPES:
            recipe = recipes.build(recipes.RECIPES.get(name, name), Path(folder), arguments.full_length)
            measurement = measure(recipe, n_rows)
            cells = [(measurement.whole.count(kind), measurement.per_added_row(kind)) for kind in KINDS]
            cells.append((measurement.first.peak_bytes / 1e6, measurement.bytes_per_added_row / 1e6))
            whole_mb, half_mb = (batch_bytes(recipe, size) / 1e6 for size in (n_rows, n_rows // 2))
            cells.append((whole_mb, (whole_mb - half_mb) / (n_rows / 2)))
            print(f"{name:20}" + "".join(f"{total:.0f} ({added:.1f})".rjust(19) for total, added in cells), flush=True)
            for line in measurement.first.events[COMPLEX_END_BINS]:
                print(f"    irfft with complex end bins: {line}")
            if arguments.lines:
                _print_causes(measurement)


main()
