import re
from pathlib import Path

import pytest

from tests.scenes import TINY

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)


def test_the_python_examples_run():
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["result"].taps.shape == (3, 8000) and names["front_end"].grad.isfinite().all()


def test_the_example_model_trains(relrir, tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    (tmp_path / "my_model.py").write_text(blocks("experiments.md", "python")[0])
    (tmp_path / "model" / "line.yaml").write_text(blocks("experiments.md", "yaml")[0])
    monkeypatch.syspath_prepend(tmp_path)
    words = "--config-dir", tmp_path, *TINY.split()[:-1], "model=line", f"out_dir={tmp_path}"
    assert relrir("train", *words)[0] == 0 and (tmp_path / "models/line/model.json").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
