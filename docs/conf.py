"""The documentation site, which `make docs` builds.

Its source folder is the repository's root, so that a link leads to the same file as it does on a git host.
"""

import os
import shutil
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

import relrir_torch

ROOT = Path(__file__).parents[1]

# The sidebar. Sphinx warns of a page that is missing here.
CONTENTS = {
    "Getting started": "overview install notebooks/paper notebooks/own_network notebooks/phones_and_walk",
    "Measuring": "two_phones recordings general_model walks direction applications export",
    "Experiments": "experiments benchmark own_recordings arrays targets sweeps extending training settings data",
    "Results": "paper differences beyond performance",
    "Python": "python gradients",
    "API reference": "reference/package reference/signals reference/data reference/models reference/jobs",
    "The project": "development ../CHANGELOG",
}

project = "relrir_torch"
release = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
exclude_patterns = [".*", "**/.*", "build", "outputs"]
myst_heading_anchors = 4

default_role = "py:obj"  # `name` in a docstring is code, and a link if the reference has that name
autodoc_default_options = {"show-inheritance": True}
autodoc_inherit_docstrings = False  # An override is described once, at its base.
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
python_maximum_signature_line_length = 90
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600  # seconds for a cell
nb_output_stderr = "remove"  # progress bars
nb_merge_streams = True

# The notebooks run small, start with an empty cache, and leave nothing behind.
_scratch = tempfile.TemporaryDirectory()
os.environ.update(
    RELRIR_NOTEBOOKS_SMALL="1",
    RELRIR_CACHE_DIR=_scratch.name,
    TMPDIR=_scratch.name,
)

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_static_path = ["site.css"]
html_css_files = ["site.css"]


def _add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """The README cannot hold these directives itself, since a git host would print them."""
    if page == root_doc:
        for caption, names in CONTENTS.items():
            entries = "\n".join(f"docs/{name}" for name in names.split())
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def _is_described_at_top(app: Sphinx, kind: str, name: str, member: object, *_: object) -> bool | None:
    """A subpackage leaves out what imports from the package itself. None leaves the choice to Sphinx."""
    is_at_top = name in relrir_torch.__all__ and getattr(relrir_torch, name) is member
    return True if is_at_top and app.env.docname != "docs/reference/package" else None


def _mend_signature(*event: Any) -> tuple[str, str | None] | None:
    """Sphinx cannot parse a dataclass's default `<factory>`, and would then split the signature at every comma."""
    *_, signature, returned = event
    return (signature.replace("<factory>", "..."), returned) if signature else None


def _add_index(app: Sphinx, error: Exception | None) -> None:
    if not error:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    """Sphinx calls this."""
    app.connect("source-read", _add_contents)
    app.connect("autodoc-skip-member", _is_described_at_top)
    app.connect("autodoc-process-signature", _mend_signature)
    app.connect("build-finished", _add_index)
