"""The layout that docs/development.md describes: imports run one way, and the tests mirror the package."""

import subprocess
import sys
from pathlib import Path

import pytest

import relrir_torch
from tests.import_scanner import COMPUTED, imported_names

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "relrir_torch"

# The top-level modules come before all layers. These packages count among them.
TOP_LEVEL_PACKAGES = ("device", "dsp", "storage")
# Each layer may import only itself, the layers before it and the top-level modules.
LAYERS = (
    "simulate",
    "identify",
    "features",
    "audio",
    "generate",
    "data",
    "training",
    "models",
    "ranging",
    "applications",
    "export",
    "report",
    "pipeline",
    "cli",
)
# These work on real recordings, which must not depend on how simulated data is made.
WITHOUT_GENERATE = ("audio", "models", "ranging", "applications")
MAY_COMPUTE_NAMES = (
    "relrir_torch.storage.sources",  # It follows the imports in users' code, to hash that code.
    "relrir_torch.named_code",  # It imports the modules that users name.
)
# These test folders have no package of their name. `stored` holds files, and two mirror top-level folders.
OTHER_TEST_FOLDERS = ("benchmarks", "gpu", "stand_in", "stored", "studies")


def is_within(name, *modules):
    return any(name == module or name.startswith(f"{module}.") for module in modules)


def layer(name):
    """The layer of a dotted name, or None for a top-level module or another package."""
    return next((each for each in LAYERS if is_within(name, f"relrir_torch.{each}")), None)


def broken_rule(module, imported):
    """Why `module` may not import that name, or None if it may."""
    order = (None, *LAYERS)
    if module == "relrir_torch.__init__" and layer(imported) != "cli":  # It offers the public names, each on first use.
        return None
    if imported.removeprefix("relrir_torch.") in relrir_torch.__all__:
        return "a public name hides its layer"
    if imported == COMPUTED and not is_within(module, *MAY_COMPUTE_NAMES):
        return "a computed name hides what is imported"
    if is_within(imported, "benchmarks", "studies", "tests", "scripts"):
        return "it is not installed with the package"
    if is_within(imported, "hydra", "hydra_plugins", "omegaconf") and layer(module) != "cli":
        return "only cli reads Hydra's configuration"
    if layer(imported) == "generate" and layer(module) in WITHOUT_GENERATE:
        return "it must work without generate"
    if order.index(layer(imported)) > order.index(layer(module)):
        return "that is a later layer"
    return None


def folders_with(pattern, root):
    """The folders below `root` that hold such a file, however deep."""
    return {folder for path in root.rglob(pattern) for folder in path.relative_to(root).parents[:-1]}


def test_every_import_keeps_the_rules():
    broken, n_seen = [], 0
    for path in sorted(PACKAGE.rglob("*.py")):
        *package, stem = path.relative_to(ROOT).with_suffix("").parts
        for imported in sorted(imported_names(path.read_text(encoding="utf-8"), ".".join(package))):
            n_seen += layer(imported) is not None
            if rule := broken_rule(".".join([*package, stem]), imported):
                broken.append(f"{path.relative_to(ROOT)} imports {imported}: {rule}")
    assert n_seen and not broken, "\n".join(broken)


@pytest.mark.parametrize(
    ("module", "imported", "cause"),
    [
        ("rows", "relrir_torch.simulate", "later layer"),
        ("dsp.filters", "relrir_torch.simulate.air", "later layer"),
        ("__init__", "relrir_torch.cli.main", "later layer"),
        ("identify.adaptive.block", "relrir_torch.features.shape", "later layer"),
        ("pipeline.reproduce", "relrir_torch.cli", "later layer"),
        ("ranging.path", "relrir_torch.generate.Recipe", "without generate"),
        ("pipeline.sweep", "omegaconf.DictConfig", "only cli"),
        ("cli.main", "studies.context", "not installed"),
        ("cli.main", "benchmarks.cpu", "not installed"),
        ("rows", "relrir_torch.Recipe", "hides its layer"),
        ("generate.recipe", COMPUTED, "computed"),
    ],
)
def test_each_rule_notices_a_breach(module, imported, cause):
    assert cause in broken_rule(f"relrir_torch.{module}", imported)


def test_every_package_has_its_place_in_the_order():
    assert {folder.parts[0] for folder in folders_with("*.py", PACKAGE)} == {*TOP_LEVEL_PACKAGES, *LAYERS}


def test_the_tests_mirror_the_package():
    tested = {each for each in folders_with("test_*.py", ROOT / "tests") if each.parts[0] not in OTHER_TEST_FOLDERS}
    assert tested == folders_with("*.py", PACKAGE)


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("relrir_torch.cli.main", "torch numpy"),
        ("relrir_torch.ranging, relrir_torch.applications", "pytorch_lightning hydra wandb xgboost matplotlib numba"),
        (
            "relrir_torch.generate, benchmarks.bench, benchmarks.gpu, tests.scenes",
            "hydra xgboost shap wandb soundfile av filelock pytorch_lightning matplotlib pydantic tqdm",
        ),
    ],
)
def test_light_parts_work_without_the_heavy_packages(modules, absent):
    code = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); import {modules}"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
