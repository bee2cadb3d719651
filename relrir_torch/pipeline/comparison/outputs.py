"""The comparison's files, for a sweep that has just run or for any folders of finished runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from relrir_torch.errors import require
from relrir_torch.pipeline.comparison.jobs import Job, compare_jobs
from relrir_torch.pipeline.job_folders import COMPARISON_FILES, comparison_folder
from relrir_torch.pipeline.run_folder import holding
from relrir_torch.pipeline.sweep import sweep_jobs
from relrir_torch.report.benchmark import benchmark_latex
from relrir_torch.report.benchmark_figure import benchmark_figure
from relrir_torch.report.comparison import Comparison
from relrir_torch.report.comparison_figure import sweep_figure
from relrir_torch.report.comparison_tables import latex_table, spreadsheet
from relrir_torch.report.style import save_figure
from relrir_torch.report.tables import write_csv
from relrir_torch.storage import write_text

MAX_RUNS = 1000


def write_comparison(folder: Path, comparison: Comparison) -> None:
    """Write `comparison.csv` and, if any job finished, the figure and the LaTeX table."""
    with comparison_folder(folder).writing() as new:
        write_csv(new / "comparison.csv", *spreadsheet(comparison))
        if comparison.scenes:
            figure = sweep_figure(comparison)
            for name in ("comparison.png", "comparison.pdf"):
                save_figure(figure, new / name)
            write_text(new / "comparison.tex", latex_table(comparison))
        if comparison.benchmark:
            save_figure(benchmark_figure(comparison.benchmark), new / "comparison_benchmark.png")
            write_text(new / "comparison_benchmark.tex", benchmark_latex(comparison.benchmark))


def compare_sweep(folder: Path, sweep_id: str, planned: Sequence[Sequence[str]] = ()) -> Comparison | None:
    """Compare and write the `sweep_jobs`, if there are any. Their overrides say what varies."""
    jobs = [
        Job(path.name, path, dict(word.partition("=")[::2] for word in job["overrides"]), job["failure"])
        for path, job in sweep_jobs(folder, sweep_id, planned).items()
    ]
    if not jobs:
        return None
    comparison = compare_jobs(jobs)
    write_comparison(folder, comparison)
    return comparison


def _runs_in(folder: Path) -> list[Path]:
    """The folder itself if it is a run, and otherwise the runs directly inside it."""
    require(folder.is_dir(), f"{folder} is not a folder")
    if (folder / "results.json").is_file():
        return [folder]
    runs = [path.parent for path in folder.glob("*/results.json") if not path.parent.name.startswith(".")]
    require(runs, f"{folder} holds no finished run: there is no results.json in it, or in a folder inside it")
    return sorted(runs, key=lambda path: path.name.zfill(9))


def compare_folders(folders: Sequence[Path | str], out_dir: Path | str, *, force: bool = False) -> Comparison:
    """Compare finished runs, and write the files that a sweep would into `out_dir`.

    Args:
        folders: Each is the `out_dir` of a job, or a folder of them such as a sweep's.
        force: Also replace files that no earlier comparison wrote.
    """
    out_dir = Path(out_dir).expanduser()
    comparison_folder(out_dir).check(COMPARISON_FILES, force)
    paths = list(dict.fromkeys(run.resolve() for folder in folders for run in _runs_in(Path(folder).expanduser())))
    require(0 < len(paths) <= MAX_RUNS, f"a comparison takes 1 to {MAX_RUNS} runs, got {len(paths)}")
    common = os.path.commonpath([path.parent for path in paths])
    comparison = compare_jobs([Job(path.relative_to(common).as_posix(), path, {}) for path in paths])
    with holding(out_dir):
        comparison_folder(out_dir).start(COMPARISON_FILES if force else ())
        write_comparison(out_dir, comparison)
    return comparison
