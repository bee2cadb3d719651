"""What all figures share."""

import base64
import io
import logging
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from relrir_torch.errors import require
from relrir_torch.report.names import LABELS
from relrir_torch.storage import atomic_path

# Embedding a font in a PDF logs every step, and Hydra would print them all.
logging.getLogger("fontTools").setLevel(logging.WARNING)

# Okabe and Ito's palette, which stays distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555", "#000000")


def colour(index: int) -> str:
    """The palette, repeating."""
    return COLOURS[index % len(COLOURS)]


def literal(text: str) -> str:
    """A user's text in the form that matplotlib draws unchanged."""
    # A file's name can hold bytes that are not UTF-8, and dollar signs would start mathematics.
    escaped = text.encode(errors="replace").decode().replace("$", r"\$")
    # Legends leave out a label that begins with an underscore.
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def label(name: str) -> str:
    """A method or feature as figures show it."""
    return literal(LABELS.get(name, name))


class _ShownFigure(Figure):
    """A notebook can show it even if pyplot, which teaches it to show other figures, was never imported."""

    def _repr_png_(self) -> bytes:
        return _png(self)


def panels(
    n_rows: int = 1, n_columns: int = 1, size: tuple[float, float] = (4, 3.2), **shared: Any
) -> tuple[Figure, Any]:
    """A figure, made without pyplot's global state, and its axes of shape (n_rows, n_columns)."""
    figure = _ShownFigure(figsize=(size[0] * n_columns, size[1] * n_rows), layout="constrained", dpi=110)
    axes = figure.subplots(n_rows, n_columns, squeeze=False, **shared)
    for each in axes.flat:
        each.grid(alpha=0.25)
        each.set_axisbelow(True)
    return figure, axes


def one_panel(ax: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    """The caller's axes with their figure, or else new ones."""
    if ax is None:
        figure, ((new,),) = panels(size=size)
        return figure, new
    require(isinstance(ax, Axes), f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    return ax.figure.figure, ax  # The first may be a subfigure.


def save_figure(figure: Figure, path: Path | str) -> None:
    """Write atomically, in the format of the suffix."""
    # Publishers refuse the Type 3 fonts that matplotlib would embed in a PDF.
    with atomic_path(Path(path)) as temporary, rc_context({"pdf.fonttype": 42}):
        figure.savefig(temporary)


def data_uri(figure: Figure) -> str:
    """The figure as a PNG that a page can embed."""
    return "data:image/png;base64," + base64.b64encode(_png(figure)).decode()


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
