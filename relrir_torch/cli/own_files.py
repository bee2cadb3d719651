"""Checking, before any work, that a command's output replaces nothing but an earlier output."""

from argparse import Namespace
from pathlib import Path

from relrir_torch.errors import require
from relrir_torch.pipeline.run_folder import RunFolder
from relrir_torch.storage import check_writable

_INPUTS = ("near", "far", "fars", "inputs", "anchors", "manifest")


def note_output(path: Path) -> None:
    """Enter a file that a command has written in its folder's ledger, so that the next command may replace it."""
    RunFolder(path.parent, "relrir").add(path.name)


def check_plot(arguments: Namespace) -> None:
    """Raise unless --plot may be written."""
    _check(arguments, arguments.plot, (".png", ".pdf", ".svg", ".jpg"))


def check_latex(arguments: Namespace) -> None:
    """Raise unless --latex may be written."""
    _check(arguments, arguments.latex, (".tex",))


def check_export(arguments: Namespace) -> None:
    """Raise unless `export` may write its file."""
    _check(arguments, arguments.file, (".pt2", ".onnx"))


def check_track_table(arguments: Namespace) -> None:
    """Raise unless `track --out` may be written."""
    _check(arguments, arguments.out, (".csv", ".txt"))


def _check(arguments: Namespace, path: Path | None, suffixes: tuple[str, ...]) -> None:
    if not path:
        return
    require(
        path.suffix.lower() in suffixes and not path.is_dir(), f"{path} must be a file ending in {', '.join(suffixes)}"
    )
    check_writable(path)
    if not path.exists():
        return
    for source in _input_files(arguments):
        require(not (source.exists() and path.samefile(source)), f"{path} is an input: choose another name")
    is_empty = path.is_file() and not path.stat().st_size
    require(
        arguments.force or is_empty or path.name in RunFolder(path.parent, "relrir").own_files(),
        f"{path} exists and is not an earlier output of relrir: choose another name, or replace it with --force",
    )


def _input_files(arguments: Namespace) -> list[Path]:
    values = [getattr(arguments, name, None) for name in _INPUTS]
    return [Path(each) for value in values if value for each in (value if isinstance(value, list) else [value])]
