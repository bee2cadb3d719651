import ast
import subprocess
import sys
from pathlib import Path

import pytest

import relrir_torch
from relrir_torch.identify import Wiener


def test_importing_and_listing_the_names_loads_no_large_library():
    code = "import sys, relrir_torch as rr; dir(rr), rr.InputError; print({'torch', 'numpy'} & set(sys.modules))"
    run = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert run.stdout == "set()\n", run.stderr


def test_type_checkers_see_the_objects_that_programs_get():
    tree = ast.parse(Path(relrir_torch.__file__).read_text(encoding="utf-8"))
    (checking,) = (node for node in tree.body if isinstance(node, ast.If))
    declared, offered = {}, {}
    exec(ast.unparse(checking.body), {}, declared)
    exec("from relrir_torch import *", {}, offered)
    assert declared == offered and offered.keys() == relrir_torch._MODULES.keys()
    assert [name for name in dir(relrir_torch) if not name.startswith("__")] == sorted(offered)


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'plot_rooms'"):
        _ = relrir_torch.plot_rooms


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda rr, room: rr.Recipe(room="small"), "room must be .* got str"),
        (lambda rr, room: rr.Recipe(room=room, signal="speech"), "signal must be"),
        (lambda rr, room: rr.Recipe(room=room, estimator=Wiener), "got the class Wiener itself"),
        (lambda rr, room: rr.Dataset(room, 10), "recipe must be a Recipe"),
        (lambda rr, room: rr.Experiment(recipe=rr.Recipe(room=room), out_dir="x", models=[1]), "a dictionary by name"),
        (lambda rr, room: rr.Experiment(recipe=rr.Recipe(room=room), out_dir="x", models={"a": 1}), "model a must be"),
        (lambda rr, room: rr.run_experiment(rr.Recipe(room=room)), "must be an Experiment"),
        (lambda rr, room: rr.run_benchmark("general"), "a dictionary by name"),
        (lambda rr, room: rr.run_benchmark({"a": (1, 2)}), r"Entrant\(model, preprocessing\)"),
        (lambda rr, room: rr.load_model("general"), "name no model"),
        (lambda rr, room: rr.plot_errors({8: [float("nan")]}, [1.0]), "8 has an infinite error, or no answer"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(call, cause):
    with pytest.raises(relrir_torch.InputError, match=cause):
        call(relrir_torch, relrir_torch.PAPER_ROOMS["small"])
