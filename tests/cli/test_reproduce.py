import json
from pathlib import Path

import pytest

from relrir_torch.cli.config import build_recipe, compose
from relrir_torch.data.feature_table import read_table
from relrir_torch.generate import generate_rows
from relrir_torch.report.page import Page

TABLES = sorted((Path(__file__).parents[2] / "docs/results/tables").glob("*.parquet"))
SMALL = ["rooms=[small]", "signals=[white]", "n_runs=2", "model.dnn.max_epochs=3", "model.xgboost.max_depth=3"]


def test_the_report_comes_out_and_its_tables_give_it_again(relrir, tmp_path):
    tiny = "n_positions=50", "overrides=['room.t60_s=0.15','signal.duration_s=1']", "extras=[inaudible]"
    assert relrir("reproduce", *SMALL, *tiny, f"out_dir={tmp_path / 'a'}")[0] == 0
    assert relrir("reproduce", *SMALL, f"tables={tmp_path / 'a/tables'}", f"out_dir={tmp_path / 'b'}")[0] == 0
    first, again = (json.loads((tmp_path / run / "paper.json").read_text())["small"] for run in "ab")
    assert first["white"] == again["white"] and first["white"]["n_positions"] == first["inaudible"]["n_positions"] == 50
    assert first["white"]["xgboost"]["variance"] > 0
    page = (tmp_path / "a/report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 6 and "9.01 (0.24)" in page and "Paired p" in page
    assert (
        "has no small.speech.parquet"
        in relrir("reproduce", "rooms=[small]", f"tables={tmp_path / 'a/tables'}", f"out_dir={tmp_path}")[2]
    )


@pytest.mark.parametrize("room", ["small", "medium", "large"])
def test_the_published_tables_are_what_the_code_makes(room):
    (path,) = [path for path in TABLES if path.stem == f"{room}.white"]
    rows, about = read_table(path)
    recipe = build_recipe(compose("generate", [f"room={room}"]))
    assert about["recipe"] == recipe.identity()
    assert generate_rows(recipe, [1234])["drr_db"][0] == pytest.approx(rows["drr_db"][1234], abs=0.01)


def test_users_text_stays_text_in_a_page(tmp_path):
    page = Page("<b>")
    page.table("<b>", ["<b>"], [["<b>"]])
    page.write(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("&lt;b&gt;") == 5
