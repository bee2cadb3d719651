"""Self-contained HTML pages of text, tables and figures. All text is escaped."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from relrir_torch.report.style import data_uri
from relrir_torch.storage import write_text

_TEMPLATE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{{ title }}</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 1150px; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc } p { max-width: 50em } img { max-width: 100% }
.table { overflow-x: auto } table { border-collapse: collapse; margin: 1em 0; font-size: 14px }
caption { text-align: left; font-weight: 600 } td { font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
</style></head><body><h1>{{ title }}</h1>
{% for block in blocks %}
{% if block.heading %}<h2>{{ block.heading }}</h2>
{% elif block.text %}<p>{{ block.text }}</p>
{% elif block.image %}<img src="{{ block.image }}" alt="{{ block.alt }}">
{% else %}<div class="table"><table><caption>{{ block.caption }}</caption>
<tr>{% for cell in block.header %}<th>{{ cell }}</th>{% endfor %}</tr>
{% for row in block.rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>
{% endif %}{% endfor %}</body></html>
"""


class Page:
    """Blocks in the order in which they are added."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.blocks: list[dict[str, Any]] = []

    def section(self, heading: str, text: str) -> None:
        """A heading with its opening paragraph."""
        self.blocks += [{"heading": heading}, {"text": text}]

    def text(self, text: str) -> None:
        """A paragraph."""
        self.blocks.append({"text": text})

    def figure(self, figure: Figure, description: str) -> None:
        """An embedded image."""
        self.blocks.append({"image": data_uri(figure), "alt": description})

    def table(self, caption: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """Floats get two decimals."""
        cells = [[f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
        self.blocks.append({"caption": caption, "header": header, "rows": cells})

    def write(self, path: Path) -> None:
        """Write atomically."""
        write_text(path, jinja2.Template(_TEMPLATE, autoescape=True).render(title=self.title, blocks=self.blocks))
