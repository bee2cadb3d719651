import ast
import subprocess
import sys
from pathlib import Path

import pytest

import relrir_torch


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
