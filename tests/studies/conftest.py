"""Three small rooms that stand in for measured ones, and a way to run a study on them at the tiny size."""

import json

import pytest

from relrir_torch.audio.corpus import SAMPLE_DIR
from studies.__main__ import main
from studies.catalogue import STUDIES
from studies.context import Context, Size
from tests.studies.known import ROOMS, key_paths, published, write_rooms


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The context that `run_study` uses. Its work folder lasts the session, so studies share their training."""
    folder = tmp_path_factory.mktemp("studies")
    return Context(
        corpus_source=str(SAMPLE_DIR),
        manifest=write_rooms(folder, ROOMS),
        results_dir=folder / "work" / "results",
        work_dir=folder / "work",
        model_dir=folder / "work" / "general_model",
        size=Size.TINY,
    )


@pytest.fixture(scope="session")
def run_study(tiny):
    """Run a study through its command line, check that its figures have the published keys, and return them."""

    def run(name, *more_words):
        words = "--corpus", tiny.corpus_source, "--measured", tiny.manifest, "--work", tiny.work_dir, *more_words
        main([name, "--size", "tiny", *map(str, words)])
        figures = json.loads((tiny.results_dir / STUDIES[name].file).read_text())[name]
        assert key_paths(figures) == key_paths(published(name))
        inputs = "--corpus CORPUS" + " --noise NOISE" * ("--noise" in more_words)
        assert figures["command"] == f"python -m studies {name} {inputs} --measured MANIFEST --size tiny"
        return figures

    return run
