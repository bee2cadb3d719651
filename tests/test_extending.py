"""Every recipe of docs/extending.md, from an installed wheel in another folder."""

import compileall
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.scenes import TINY

ROOT = Path(__file__).parents[1]
SECTIONS = (ROOT / "docs/extending.md").read_text(encoding="utf-8").split("\n## ")
RECIPES = {section.partition("\n")[0]: section for section in SECTIONS if "```sh" in section}
SMALL = ["n_positions=200", "n_runs=1", "logger=none", "signal.duration_s=2", "++estimator.n_taps=2400"]
PROGRAM = """
import json, sys
from relrir_torch.cli import composing, main
assert "site" in composing.CONF_DIR.parts
for words in json.loads(sys.argv[1]):
    try:
        main.main(words)
        status = 0
    except SystemExit as stop:
        status = stop.code or 0
    print("status", status, file=sys.stderr)
sys.exit(status)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "-nw", "-o", folder, ROOT], check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    compileall.compile_dir(folder / "site", quiet=1)  # as pip does
    return folder / "site"


@pytest.fixture(scope="module")
def installed(site, python):
    """Run commands of the wheel's `relrir` in a folder, all in one new process."""
    script = site.with_name("relrir.py")
    script.write_text(PROGRAM)
    return lambda folder, *commands: python(script, json.dumps(commands), cwd=folder, env={"PYTHONPATH": site})


@pytest.fixture(scope="module")
def sounds(installed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    run = installed(folder, ["demo", "--clock", "unknown", "--out", "."])
    assert run.returncode == 0, run.stderr
    return folder


def test_the_wheel_trains_from_any_folder(site, tmp_path):
    code = (
        f"import sys; sys.path.insert(0, {str(site)!r}); from relrir_torch.cli import composing, main;"
        f"assert composing.CONF_DIR.resolve().is_relative_to({str(site.resolve())!r});"
        f"main.main(['train', 'signal=speech', *{TINY.split()}]); main.main(['demo', '--clock', 'unknown'])"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "general_model" in output and len(list(tmp_path.glob("outputs/*/results.json"))) == 1


def test_the_page_has_a_recipe_for_each_kind():
    assert len(RECIPES) == 10


def written_recipe(tmp_path, title):
    """Write its files, and return the words of its commands."""
    files = dict(re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", RECIPES[title], re.S))
    assert 1 <= len(files) <= 2
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return [shlex.split(line)[1:] for line in re.findall(r"^relrir .*", RECIPES[title], re.M)]


def test_a_target_of_ones_own_is_learnt_and_travels_with_its_model(installed, tmp_path):
    quick = [*SMALL, "estimator=wiener", "room.t60_s=[0.2,0.4]"]
    train, elsewhere = written_recipe(tmp_path, "A target")
    run = installed(tmp_path, [*train, *quick])
    assert run.returncode == 0 and "mean error (cm)" in run.stdout, run.stderr
    errors = json.loads((tmp_path / "critical/results.json").read_text())["error"]
    assert errors["xgboost"]["mean"] < 0.8 * errors["constant"]["mean"]
    run = installed(tmp_path, [*elsewhere, *SMALL, "n_positions=20"])
    assert run.returncode == 0 and "target my_target.CriticalDistance" in run.stdout, run.stderr


def test_an_array_of_ones_own_finds_the_direction_in_a_room_of_ones_own(installed, tmp_path):
    written_recipe(tmp_path, "A room")
    (train,) = written_recipe(tmp_path, "An array")
    run = installed(tmp_path, [*train, "room=corridor", *SMALL, "n_positions=100", "estimator=wiener"])
    assert run.returncode == 0, run.stderr
    errors_deg = json.loads((tmp_path / "triangle/results.json").read_text())["error"]
    assert (
        errors_deg["first_arrival"]["mean"] < 3 and errors_deg["xgboost"]["mean"] < errors_deg["constant"]["mean"] / 2
    )


@pytest.mark.parametrize("title", [title for title in RECIPES if title not in ("A target", "An array")])
def test_a_recipe_trains_saves_and_estimates(installed, sounds, tmp_path, title):
    shutil.copytree(sounds, tmp_path, dirs_exist_ok=True)
    train, estimate = written_recipe(tmp_path, title)
    quick = [*SMALL, *([] if "estimator=ratio" in train else ["estimator=wiener"])]
    quick += ["room.t60_s=[0.2,0.3]"] * ("room=random" in train)
    quick += ["n_positions=600"] * (title == "A network")  # With fewer, whether it learns depends on rounding.
    run = installed(tmp_path, [*train, *quick])
    assert run.returncode == 0, run.stderr
    (results,) = (json.loads(path.read_text()) for path in tmp_path.glob("*/results.json"))
    (model_pct, *_, mean_pct) = (error["mean"] for error in results["relative_error_pct"].values())
    assert model_pct < 0.8 * mean_pct and results["mean_npm_db"] < -10

    # A new process has not imported the user's module, and a refusal does not import it either.
    without_import = [estimate[:-2]] * ("--import" in estimate)
    run = installed(tmp_path, *without_import, [*estimate, "--json"])
    assert run.returncode == 0, run.stderr
    assert 0.5 < json.loads(run.stdout)["distance_m"] < 10
    if without_import:
        assert "status 2\n" in run.stderr and f"--import {estimate[-1]}" in run.stderr
