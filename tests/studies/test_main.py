import json
import re
from pathlib import Path

import pytest

from relrir_torch.models.saved import GENERAL_MODEL_DIR
from studies.__main__ import main
from studies.catalogue import STUDIES

RESULTS_DIR = Path(__file__).parents[2] / "docs" / "results"


def test_every_study_has_a_test_that_runs_it():
    tests = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    assert set(re.findall(r'def test_(\w+)\(run_study.*\n.*run_study\("\1"[,)]', tests)) == set(STUDIES)


def test_the_published_sections_are_those_of_the_studies_at_the_published_size():
    for file in {study.file for study in STUDIES.values()}:
        sections = json.loads((RESULTS_DIR / file).read_text())
        del sections["format_version"]
        assert {
            name: re.sub(" --measured MANIFEST| --noise NOISE| --development", "", section["command"])
            for name, section in sections.items()
        } == {
            name: f"python -m studies {name} --corpus CORPUS" for name, study in STUDIES.items() if study.file == file
        }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["general_scale", "--results", RESULTS_DIR], "nothing fit to publish"),
        (["general_scale", "--results", RESULTS_DIR / ".." / "results"], "nothing fit to publish"),
        (["general_scale", "--work", RESULTS_DIR.parent], "nothing fit to publish"),
        (["general_scale", "--model", GENERAL_MODEL_DIR], "nothing fit to publish"),
        (["timing", "--development"], "--development would do nothing"),
        (["timing", "--model", "somewhere"], "--model would do nothing"),
    ],
)
def test_a_wrong_destination_is_refused(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    # The inputs do not exist, so no study could write anything even if it were let through.
    with pytest.raises(SystemExit, match="2"):
        main([*map(str, words), "--size", "tiny", "--corpus", "absent", "--measured", "absent.csv"])
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())
