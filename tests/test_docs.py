import json
import pkgutil
import re
import tomllib
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)


def test_the_python_examples_run():
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["result"].taps.shape == (3, 8000)
    # The learnable filter must not cancel: an echo in it has to show in the response.
    pair = names["MicPair"].whole(names["near"], names["convolve"](names["far"], names["equaliser"].detach()), 16000)
    change = names["Wiener"]()(pair, 8000) - names["response"].detach()
    assert change.norm() > 1e-3 * names["response"].norm() and names["equaliser"].grad[0, 1:].abs().min() > 0


def test_the_examples_on_data_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("data.md", "python")[0], names)
    assert names["batch"]["response"].shape == (8, 8000) and names["near_file"].is_file()
    assert names["table"]["drr_db"].tolist() == names["rows"]["drr_db"].tolist()
    exec(blocks("training.md", "python")[0], names)
    assert names["batch"]["near"].shape == (16, 128_000)


@pytest.mark.parametrize("page", ["README.md", "docs/benchmark.md"])
def test_the_real_room_table_holds_the_measured_errors(page):
    table = json.loads((ROOT / "docs/results/real_rooms.json").read_text())["real_rooms"]["table"]["test"]
    text = (ROOT / page).read_text(encoding="utf-8")
    for method in table["nothing"]:
        (line,) = re.findall(rf"^\|[^|]*`{method}`[^|]*\|(.*)", text, re.M)
        shown_pct = [float(re.search(r"[\d.]+", cell)[0]) for cell in line.split("|")[: len(table)]]
        assert shown_pct == pytest.approx([given[method]["error_pct"] for given in table.values()], abs=0.5)


def test_the_end_to_end_table_holds_the_measured_errors():
    study = json.loads((ROOT / "docs/results/beyond.json").read_text())["end_to_end"]
    study["small_room"]["relative_error_pct"] |= study["small_room_waveforms"]["relative_error_pct"]
    table = (ROOT / "docs/beyond.md").read_text(encoding="utf-8").partition("| Scene | `convnet`")[2].splitlines()[2:6]
    scenes = "small_room", "unseen_rooms", "unseen_rooms_uneven_microphone", "trained_without_the_uneven_microphone"
    for line, scene in zip(table, scenes, strict=True):
        errors_pct = study[scene]["relative_error_pct"] | {"constant": study[scene]["constant_error_pct"]}
        shown = zip(("convnet", "waveform", "rirnet", "xgboost", "constant"), line.split("|")[2:-1], strict=True)
        shown_pct = {name: float(cell) for name, cell in shown if cell.strip()}
        assert shown_pct == pytest.approx({name: errors_pct[name] for name in shown_pct}, rel=0.01)


def test_the_table_of_targets_holds_the_measured_errors():
    study = json.loads((ROOT / "docs/results/targets.json").read_text())["room_targets"]
    table = (ROOT / "docs/targets.md").read_text(encoding="utf-8").partition("| Target | Sound")[2].splitlines()[2:6]
    for target, sound, *cells in (line.split("|")[1:-1] for line in table):
        errors = study[target.split("`")[1]][sound.strip()]["error"]
        shown = [float(cell) for cell in cells if cell.strip()]
        assert shown == pytest.approx([error["mean"] for error in errors.values()], rel=0.005)


def test_the_readmes_simulated_figures_stand_beside_the_constant_and_the_real_rooms():
    readme = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    rooms = json.loads((ROOT / "docs/results/beyond.json").read_text())["constants"]["paper"]
    constants_pct = [room["constant_error_pct"] for room in rooms.values()]
    assert f"the constant has {min(constants_pct):.0f} to {max(constants_pct):.0f}%" in readme
    trained = json.loads((ROOT / "docs/results/general_model.json").read_text())["domain"]["trained"]
    for model in ("xgboost", "rirnet"):
        assert f"{trained[f'small room, {model}']['test']['error_pct']:.0f}% in the real" in readme


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_names_that_a_page_shows_can_be_imported(page):
    text = page.read_text(encoding="utf-8")
    names = re.findall(r"\brelrir_torch(?:\.\w+)+", text)
    for module, imported in re.findall(r"from (relrir_torch[\w.]*) import (\w+(?:, \w+)*)", text):
        names += [f"{module}.{name}" for name in imported.split(", ")]
    for name in names:
        pkgutil.resolve_name(name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_paths_that_a_page_shows_exist(page):
    folders = r"relrir_torch|conf|dashboards|docs|scripts|studies|tests|\.ci"
    for path in re.findall(rf"(?<![\w/.])(?:{folders})/[\w/.-]*", page.read_text(encoding="utf-8")):
        assert (ROOT / path.rstrip(".")).exists(), path


def test_the_readme_lists_every_page_and_the_developers_table_every_folder():
    readme, development = ((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/development.md"))
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme] == []
    folders = [file.parent.name for file in (ROOT / "relrir_torch").glob("*/__init__.py")]
    assert [folder for folder in folders if f"| `relrir_torch/{folder}/` |" not in development] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor


def test_the_citation_and_the_changelog_have_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))["version"] == version
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
