import json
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


def test_the_readmes_rows_on_measured_rooms_and_shared_clocks_are_the_measured_ones():
    cells = [line.strip("| ").split(" | ") for line in (ROOT / "README.md").read_text(encoding="utf-8").splitlines()]
    errors = {row[0]: row[1] for row in cells if len(row) > 3}
    measured = json.loads((ROOT / "docs/results/beyond.json").read_text())["measured_rooms"]
    assert errors["That network in measured rooms"] == f"{measured['each_way_without_choosing_pct']['bare rooms']:.0f}%"
    (averaged,) = (error for task, error in errors.items() if task.startswith("An average of five"))
    assert averaged == f"{measured['relative_error_pct']['rirnet']:.0f}%"
    assert [row[3] for row in cells if "needed" in row] == ["under 0.1%"] * 2
    paper = json.loads((ROOT / "docs/results/paper.json").read_text())
    conditions = [paper[room][signal] for room in ("small", "medium", "large") for signal in ("white", "speech")]
    assert max(condition["first_arrival"]["mean"] for condition in conditions) < 0.1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
