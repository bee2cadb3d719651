"""Reading tables as spreadsheets save them and people type them."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from relrir_torch.errors import InputError, require

MAX_BYTES = 10_000_000
MAX_DISTANCE_M = 100.0
_FREE_TEXT = {"note", "notes", "comment", "comments"}  # often left off a row, which hides an extra comma
_SEPARATORS = ",;\t|"


class NoHeader(InputError):
    """No line of a table names the columns that were asked for."""


@dataclass(frozen=True)
class Entry:
    """One row of a table: its cells by column name, and where it stands, for messages."""

    table: Path
    line: int
    cells: dict[str, str]
    separator: str

    @property
    def where(self) -> str:
        """The file and line."""
        return f"{self.table}, line {self.line}"

    def text(self, column: str) -> str:
        """A cell that must not be empty."""
        require(self.cells.get(column), f"{self.where}: {column} is empty")
        return self.cells[column]

    def file(self, column: str) -> Path:
        """An existing file, relative to the table's folder."""
        path = self.table.parent / Path(self.text(column).replace("\\", "/")).expanduser()
        require(path.is_file(), f"{self.where}: {column} names {path}, which does not exist")
        return path

    def metres(self, column: str) -> float:
        """A length with a decimal point or comma. Within the limit, "1,234" can only mean 1.234."""
        text = self.text(column)
        try:
            value = float(text.lstrip("'").removesuffix("m").replace(",", ".").replace("−", "-"))
        except ValueError:
            value = math.nan
        following = next((b for a, b in pairwise(self.cells) if a == column), "")
        require(
            not (
                self.separator == "," and text.isdigit() and following in _FREE_TEXT and self.cells[following].isdigit()
            ),
            f"{self.where}: {text},{self.cells.get(following)} may be a decimal comma: quote it, or separate with ';'",
        )
        require(abs(value) <= MAX_DISTANCE_M, f"{self.where}: {column} is {text!r}, not metres up to 100")
        return value

    def distance_m(self, column: str = "distance_m") -> float:
        """A positive length."""
        require(self.metres(column) > 0, f"{self.where}: {column} must be above 0, got {self.cells[column]}")
        return self.metres(column)


def _column_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", cell.casefold()).strip("_")


def read_rows(path: Path, separator: str) -> list[tuple[int, list[str]]]:
    """The non-empty rows of a UTF-8 table, with their line numbers."""
    try:
        require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than the limit of {MAX_BYTES} bytes")
        reader = csv.reader(io.StringIO(path.read_text("utf-8-sig")), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def read_table(path: Path | str, *layouts: Sequence[str]) -> list[Entry]:
    """The rows below the first line that names all the columns of one of `layouts`.

    Separator, letter case, column order, titles above the header and empty rows make no difference.
    """
    path = Path(path)
    for separator in _SEPARATORS:
        rows = read_rows(path, separator)
        for place, (_, header) in enumerate(rows):
            names = [_column_name(cell) for cell in header]
            if any(set(columns) <= set(names) for columns in layouts):
                return _entries(path, names, rows[place + 1 :], separator)
    raise NoHeader(f"{path} has no header row with the columns {', '.join(layouts[0])}")


def read_matrix(path: Path | str) -> list[Entry] | None:
    """A square table with the same names along its top and its left, as entries of `a`, `b` and `distance_m`."""
    for separator in _SEPARATORS:
        rows = read_rows(Path(path), separator)
        for place, (_, (_, *header)) in enumerate(rows):
            names, body = [name for name in header if name], rows[place + 1 : place + 100]
            if (
                len(names) > 1
                and len(names) == len(body)
                and all(name.casefold() == cells[0].casefold() for name, (_, cells) in zip(names, body, strict=True))
            ):
                for line, cells in body:
                    require(not any(cells[len(names) + 1 :]), f"{path}, line {line} has more cells than the header")
                return [
                    Entry(Path(path), line, {"a": a, "b": b, "distance_m": cell}, separator)
                    for a, (line, cells) in zip(names, body, strict=True)
                    for b, cell in zip(names, cells[1:], strict=False)
                    if a != b
                ]
    return None


def _entries(path: Path, names: list[str], rows: list[tuple[int, list[str]]], separator: str) -> list[Entry]:
    named = [name for name in names if name]
    require(len(set(named)) == len(named), f"{path} names a column twice in its header")
    width = names.index(named[-1]) + 1
    entries = []
    for line, cells in rows:
        if [_column_name(cell) for cell in cells[:width]] == names[:width]:
            continue  # the header again, from joined files
        require(
            not any(cells[width:]),
            f"{path}, line {line} has more cells than the header: quote decimal commas, or separate with ';'",
        )
        entries.append(Entry(path, line, dict(zip(names, [*cells, *[""] * width], strict=False)), separator))
    require(entries, f"{path} has a header but no rows")
    return entries
