"""Shared fixtures. Only the numeric core is imported up front, so the GPU tests run on a bare host."""

import os
from pathlib import Path

# Each worker has one core. A second thread of BLAS or OpenMP would spin on the other worker's, and make small
# matrix products ten times slower. The libraries read this when they are loaded, in child processes too.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")

import pytest
import torch

from tests import warm_python

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

SHARED = Path(__file__).parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _threads_as_before():
    """Results round differently on more threads, so no test may leave its number to the next."""
    n_threads = torch.get_num_threads()
    yield
    torch.set_num_threads(n_threads)


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    os.environ["RELRIR_CACHE_DIR"] = str(folder)
    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
        os.environ[name] = str(folder / "wandb")
    return folder


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def corpus(cache_dir):
    from relrir_torch.audio.corpus import load_corpus

    return load_corpus(None, cache_dir)


@pytest.fixture(scope="session")
def python(cache_dir):
    """Run a script in a new process that has the large libraries already."""
    with warm_python.started() as run:
        yield run


@pytest.fixture
def unrendered(monkeypatch):
    """Figures are built, but their files stay empty. Rendering takes a third of a tiny job's time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path: Path(path).touch())


@pytest.fixture
def relrir(capsys):
    """Run the command in this process. Returns its exit status, output and error output."""
    from relrir_torch.cli.main import main

    def run(*words):
        capsys.readouterr()
        try:
            main([str(word) for word in words])
            status = 0
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run
