"""`relrir export`, and its files in a process that cannot import this package."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import relrir_torch
from relrir_torch.errors import InputError
from relrir_torch.export import export_model
from relrir_torch.export.check import Trial
from relrir_torch.identify import Ipnlms, Wiener
from relrir_torch.models import ConvNet, NearestNeighbour, Network, ProfileRidge, load_model
from relrir_torch.models.base import Model, Prediction
from tests import own_code
from tests.export.reference import estimated_m
from tests.scenes import noise

COMMAND = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from relrir_torch.cli.main import main
main()
"""
ENGINEER = """
import sys
sys.modules["relrir_torch"] = sys.modules["tests"] = None  # so that importing either fails
import numpy as np
file, inputs = sys.argv[1], dict(np.load("inputs.npz"))
if file.endswith(".pt2"):
    import torch
    distance_m, interval_m = torch.export.load(file).module()(*map(torch.from_numpy, inputs.values()))
else:
    import onnxruntime
    distance_m, interval_m = onnxruntime.InferenceSession(file).run(["distance_m", "interval_m"], inputs)
np.save("answers.npy", np.column_stack([distance_m, interval_m]))
"""


@pytest.fixture
def elsewhere_m(python, tmp_path):
    def run(file, **inputs):
        (tmp_path / "engineer.py").write_text(ENGINEER)
        np.savez(tmp_path / "inputs.npz", **inputs)
        done = python(tmp_path / "engineer.py", file, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert str(Path(relrir_torch.__file__).parent).encode() not in file.read_bytes()
        return np.load(tmp_path / "answers.npy")

    return run


def test_the_general_model_agrees_with_estimate_and_gives_nan_for_what_that_refuses(
    relrir, elsewhere_m, pairs, tmp_path
):
    file, (near, far) = tmp_path / "general.pt2", pairs(5)
    status, output, _ = relrir("export", "general", file, "--seconds", 6, "--room-volume-m3", 70)
    assert status == 0 and f"{file.stat().st_size / 1e6:.1f} MB" in output and "s for a short pair" in output
    expected_m = estimated_m(near, far, room_volume_m3=70)
    spoiled = far[0].where(torch.arange(far.shape[1]) != 100, torch.nan)
    unreadable = torch.stack([spoiled, 0 * far[0], noise(5, seed=7), 0.5 * near[0]])
    found_m = elsewhere_m(file, near=torch.cat([near, near[:1].expand(4, -1)]), far=torch.cat([far, unreadable]))
    np.testing.assert_allclose(found_m[:2], expected_m, rtol=0.02)
    assert np.isnan(found_m[2:]).all()


def test_a_network_of_ones_own_exports_with_the_papers_filter(trained, python, elsewhere_m, pairs, tmp_path):
    folder = trained(Network(inputs=["response"], module=own_code.Net, epochs=1), estimator=Ipnlms())
    file, (near, far) = tmp_path / "mine.pt2", (each[:1] for each in pairs(4))
    # In a new process, where nothing has been traced before.
    (command := tmp_path / "command.py").write_text(COMMAND)
    words = "export", folder, file, "--seconds", 4, "--own-interval", "--import", own_code.__name__
    done = python(command, *words)
    assert done.returncode == 0, done.stderr
    found_m = elsewhere_m(file, near=near, far=far)
    np.testing.assert_allclose(found_m[:, 0], estimated_m(near, far, model=folder)[:, 0], rtol=0.02)


def test_convnet_runs_from_waveforms_under_onnx_runtime(trained, relrir, elsewhere_m, pairs, tmp_path):
    folder = trained(Network(inputs=["response"], module=ConvNet, epochs=1), True, Wiener(max_iterations=3))
    file, (near, far) = tmp_path / "convnet.onnx", pairs(4)
    status, output, _ = relrir("export", folder, file, "--seconds", 4, "--own-interval", "--json")
    assert status == 0 and list(json.loads(output)["inputs"]) == ["near", "far"]
    found_m = elsewhere_m(file, near=near, far=far)
    np.testing.assert_allclose(found_m[:, 0], estimated_m(near, far, model=folder)[:, 0], rtol=0.02)
    np.testing.assert_allclose(found_m[:, 2] / found_m[:, 0], np.exp(load_model(folder)[0].interval_scale), rtol=1e-4)


@dataclass(frozen=True, kw_only=True)
class InNumpy(Wiener):
    def solve(self, pair, n_taps):
        return torch.tensor(super().solve(pair, n_taps).numpy())


def test_onnx_starts_at_the_columns_if_the_estimator_cannot_be_traced(trained, elsewhere_m, tmp_path):
    folder = trained(NearestNeighbour(), estimator=InNumpy())
    with pytest.raises(InputError, match=r"cannot be exported as \.pt2: .*numpy"):
        export_model(folder, tmp_path / "model.pt2", seconds=4)
    assert not list(tmp_path.iterdir())

    exported, model = export_model(folder, tmp_path / "model.onnx", seconds=4), load_model(folder)[0]
    assert tuple(exported.inputs) == tuple(model.columns) and "starts at the model's own columns" in str(exported)
    generator = np.random.default_rng(0)
    rows = {name: generator.normal(-20, 9, (5, *shape[1:])).astype("f") for name, shape in exported.inputs.items()}
    expected_m = np.column_stack([model.predict_m(rows), model.interval(rows)])
    np.testing.assert_allclose(elsewhere_m(exported.file, **rows), expected_m, rtol=1e-3)


def test_a_file_that_disagrees_does_not_replace_the_earlier_one(trained, monkeypatch, tmp_path):
    (file := tmp_path / "model.onnx").write_text("earlier")
    folder, right = trained(ProfileRidge(), estimator=InNumpy()), ProfileRidge.predictor
    monkeypatch.setattr(ProfileRidge, "predictor", lambda self: lambda rows: Prediction(1.03 * right(self)(rows)[0]))
    with pytest.raises(InputError, match=r"differ from this package's by 3\.0%"):
        export_model(folder, file, seconds=4)
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "earlier"


def test_one_wrong_pair_fails_the_check_unless_the_models_answers_jump():
    trial = Trial({}, np.ones((3, 3)))

    def difference(last_m, may_jump):
        return trial.difference(lambda _: (np.array([1, 1.01, last_m]), np.ones((3, 2))), may_jump)

    assert difference(3, False) == 2 and difference(3, True) == pytest.approx(0.01)
    assert np.isnan(difference(np.nan, True))


def test_a_model_that_answers_in_numpy_is_told_what_it_needs(trained, monkeypatch, tmp_path):
    monkeypatch.setattr(ProfileRidge, "predictor", Model.predictor)
    with pytest.raises(InputError, match="give it a `predictor`"):
        export_model(trained(ProfileRidge()), tmp_path / "model.pt2")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("general model.pt", "ending in .pt2, .onnx"),
        ("general model.pt2 --seconds 1", "--seconds must be 4 to 60"),
        ("general model.pt2 --seconds nan", "--seconds must be 4 to 60"),
        ("general model.pt2 --own-interval", "leave out --own-interval"),
        ("general model.pt2 --room-volume-m3 -3", "volume"),
        ("nowhere model.pt2", "is not a saved model"),
        ("general mine.pt2", "--force"),
    ],
)
def test_bad_input_is_named(relrir, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    Path("mine.pt2").write_text("mine")
    status, _, error = relrir("export", *words.split())
    assert status == 2 and cause in error and [each.name for each in tmp_path.iterdir()] == ["mine.pt2"]


def test_onnx_without_its_packages_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match=r"pip install onnx onnxscript"):
        export_model("general", tmp_path / "general.onnx")
