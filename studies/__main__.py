"""Run studies by name, and merge their figures into the result files."""

import argparse
import importlib
from pathlib import Path

from relrir_torch.cli.failure import one_line_errors
from studies.context import Context

# name: (module, result file)
STUDIES = {
    "fixed_rooms": ("networks", "beyond"),
    "memorising": ("networks", "beyond"),
    "unseen_rooms": ("networks", "beyond"),
    "estimators": ("estimators", "beyond"),
    "estimator_cost": ("estimators", "beyond"),
    "robustness": ("robustness", "beyond"),
    "measured_rooms": ("transfer", "beyond"),
    "general_model": ("transfer", "ranging"),
    "timing": ("ranging", "ranging"),
    "unknown_clock": ("ranging", "ranging"),
    "calibration": ("ranging", "ranging"),
    "ranking": ("applications", "applications"),
    "geometry": ("applications", "applications"),
    "scene": ("applications", "applications"),
}

parser = argparse.ArgumentParser(prog="python -m studies", description=__doc__)
parser.add_argument("names", nargs="+", choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
parser.add_argument("--corpus", required=True, help="a folder of speech, or ljspeech")
parser.add_argument("--measured", type=Path, required=True, help="a manifest of measured responses")
parser.add_argument("--results", type=Path, help="default WORK/results; docs/results replaces the published figures")
parser.add_argument(
    "--work", type=Path, default=Path("outputs/studies"), help="default outputs/studies; keeps finished training"
)
parser.add_argument("--model", type=Path, help="where general_model saves its model; default WORK/general_model")
arguments = parser.parse_args()
if arguments.model and "general_model" not in arguments.names:
    parser.error("--model would do nothing without the study general_model")
work_dir = arguments.work.expanduser()
results_dir = (arguments.results or work_dir / "results").expanduser()
model_dir = (arguments.model or work_dir / "general_model").expanduser()

with one_line_errors():
    context = Context(arguments.corpus, arguments.measured.expanduser(), results_dir, work_dir, model_dir)
    for name in arguments.names:
        module, file = STUDIES[name]
        context.publish(file, name, getattr(importlib.import_module(f"studies.{module}"), name)(context))
