import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from relrir_torch.cli.config import build_recipe, compose
from relrir_torch.data.feature_table import read_table
from relrir_torch.generate import PAPER_ROOMS, Speech, generate_rows
from relrir_torch.pipeline import differences, reproduce
from relrir_torch.pipeline.reproduce import Reproduction
from relrir_torch.report.page import Page
from tests.scenes import tiny_recipe

RESULTS = Path(__file__).parents[2] / "docs/results"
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


def test_a_table_is_extended_without_its_cache_and_never_cut(tmp_path):
    def table(n_positions, cache, out="out", seed=0):
        recipe = replace(tiny_recipe(), seed=seed)
        job = Reproduction(
            conditions={"small.white": recipe},
            n_positions=n_positions,
            out_dir=tmp_path / out,
            cache_dir=tmp_path / cache,
            device="cpu",
        )
        return reproduce._table(job, "small.white", recipe)[0]

    table(70, "first")
    extended, whole = table(120, "second"), table(120, "first", out="whole")
    np.testing.assert_equal(extended, whole)
    assert sorted(path.stem for path in (tmp_path / "second").rglob("*.npz")) == ["00001", "00002"]
    np.testing.assert_equal(table(60, "third")["drr_db"], whole["drr_db"][:60])
    np.testing.assert_equal(read_table(tmp_path / "out/tables/small.white.parquet")[0], whole)
    assert not (tmp_path / "third").exists()
    other = table(50, "third", seed=1)
    assert (other["distance_m"] != whole["distance_m"][:50]).all()


@pytest.mark.parametrize("signal", ["white", "speech"])
@pytest.mark.parametrize("room", ["small", "medium", "large"])
def test_the_published_tables_are_what_the_code_makes(room, signal, request):
    rows, about = read_table(RESULTS / f"tables/{room}.{signal}.parquet")
    corpus = request.getfixturevalue("shared") / "ljspeech" if signal == "speech" else "null"
    recipe = build_recipe(compose("generate", [f"room={room}", f"signal={signal}", f"signal.corpus={corpus}"]))
    assert about["recipe"] == recipe.identity()
    last = len(rows["fold"]) - 1
    made = generate_rows(recipe, [last])
    # With speech IPNLMS amplifies rounding, which differs between machines. SRR does not pass through it.
    for name, tolerance in {"distance_m": 1e-5, "srr_db": 1e-3, "drr_db": 0.15 if signal == "speech" else 0.02}.items():
        assert made[name][0] == pytest.approx(rows[name][last], abs=tolerance), name


def test_speech_at_48_khz_misleads_gcc_phat_until_its_frames_are_tapered(corpus, monkeypatch):
    monkeypatch.setattr(differences, "N_POSITIONS", 20)
    monkeypatch.setattr(differences, "PAPER_ROOMS", {"small": PAPER_ROOMS["small"]})
    narrow, wide = (kind(corpus=corpus, duration_s=2) for kind in (Speech, differences._WideSpeech))
    table = differences._gcc_phat_error(narrow, wide, torch.device("cpu"), 0)
    *_, at_16_khz, at_48_khz, tapered = (row["small"] for row in table.values())
    assert at_48_khz > 2 * max(at_16_khz, tapered)


def test_positive_reflections_loosen_srr_from_distance(monkeypatch):
    monkeypatch.setattr(differences, "N_POSITIONS", 60)
    ours, *_, positive = (row["As simulated"] for row in differences._srr_correlation(torch.device("cpu"), 0).values())
    assert 0 < positive < ours - 0.1


def test_users_text_stays_text_in_a_page(tmp_path):
    page = Page("<b>")
    page.table("<b>", ["<b>"], [["<b>"]])
    page.write(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("&lt;b&gt;") == 5
