from pathlib import Path

import pytest

from relrir_torch.cli.composing import compose
from relrir_torch.cli.config import build_recipe
from relrir_torch.data.feature_table import read_feature_table
from relrir_torch.generate import generate_rows

RESULTS = Path(__file__).parents[3] / "docs/results"


@pytest.mark.parametrize("signal", ["white", "speech"])
@pytest.mark.parametrize("room", ["small", "medium", "large"])
def test_the_published_tables_are_what_the_code_makes(room, signal, request):
    rows, about = read_feature_table(RESULTS / f"tables/{room}.{signal}.parquet")
    corpus = request.getfixturevalue("shared") / "ljspeech" if signal == "speech" else "null"
    recipe = build_recipe(compose("generate", [f"room={room}", f"signal={signal}", f"signal.corpus={corpus}"]))
    assert about["recipe"] == recipe.identity()
    last = len(rows["fold"]) - 1
    made = generate_rows(recipe, [last])
    # With speech IPNLMS amplifies rounding, which differs between machines. SRR does not pass through it.
    for name, tolerance in {"distance_m": 1e-5, "srr_db": 1e-3, "drr_db": 0.15 if signal == "speech" else 0.02}.items():
        assert made[name][0] == pytest.approx(rows[name][last], abs=tolerance), name
