"""Every study. To add one, write a function from a `Context` to `Figures` and give it a line in `STUDIES`.

The tests then ask for a `test_<name>` in tests/studies, and for the study's section in docs/results.
"""

from collections.abc import Callable
from typing import NamedTuple

from studies.calibration import calibration
from studies.constants import constants
from studies.context import Context, Figures
from studies.direction import direction
from studies.domain import domain
from studies.end_to_end import end_to_end
from studies.estimators import estimator_cost, estimators, misalignment_in_noise
from studies.export_agreement import export_agreement
from studies.faults import faults
from studies.general_convnet import general_convnet
from studies.general_scale import general_scale
from studies.general_training import general_training
from studies.geometry import geometry
from studies.gradient_precision import gradient_precision, gradient_reference, gradient_slopes
from studies.networks import fixed_rooms, memorising, unseen_rooms
from studies.null_sweeps import null_sweeps
from studies.ranking import ranking
from studies.real_recordings import real_recordings
from studies.real_rooms import real_rooms
from studies.robustness import robustness
from studies.room_simulation import room_simulation
from studies.scene import scene
from studies.simulator_check import simulator_check
from studies.step_sizes import step_sizes
from studies.targets import room_targets
from studies.timing import timing
from studies.tracking_faults import tracking_faults
from studies.unknown_clock import unknown_clock
from studies.walk_design import walk_design
from studies.walk_scale import walk_scale


class Study(NamedTuple):
    """A function that computes figures, and the result file that holds them."""

    run: Callable[[Context], Figures]
    file: str


STUDIES = {
    "fixed_rooms": Study(fixed_rooms, "beyond.json"),
    "memorising": Study(memorising, "beyond.json"),
    "unseen_rooms": Study(unseen_rooms, "beyond.json"),
    "end_to_end": Study(end_to_end, "beyond.json"),
    "room_targets": Study(room_targets, "targets.json"),
    "null_sweeps": Study(null_sweeps, "sweeps.json"),
    "constants": Study(constants, "beyond.json"),
    "estimators": Study(estimators, "beyond.json"),
    "misalignment_in_noise": Study(misalignment_in_noise, "beyond.json"),
    "estimator_cost": Study(estimator_cost, "beyond.json"),
    "robustness": Study(robustness, "beyond.json"),
    "room_simulation": Study(room_simulation, "rooms.json"),
    "general_training": Study(general_training, "general_model.json"),
    "general_convnet": Study(general_convnet, "general_model.json"),
    "simulator_check": Study(simulator_check, "general_model.json"),
    "general_scale": Study(general_scale, "general_model.json"),
    "real_rooms": Study(real_rooms, "real_rooms.json"),
    "calibration": Study(calibration, "general_model.json"),
    "domain": Study(domain, "general_model.json"),
    "export_agreement": Study(export_agreement, "general_model.json"),
    "timing": Study(timing, "ranging.json"),
    "faults": Study(faults, "ranging.json"),
    "tracking_faults": Study(tracking_faults, "applications.json"),
    "walk_design": Study(walk_design, "walks.json"),
    "walk_scale": Study(walk_scale, "walks.json"),
    "unknown_clock": Study(unknown_clock, "ranging.json"),
    "real_recordings": Study(real_recordings, "ranging.json"),
    "direction": Study(direction, "direction.json"),
    "ranking": Study(ranking, "applications.json"),
    "geometry": Study(geometry, "applications.json"),
    "scene": Study(scene, "applications.json"),
    "step_sizes": Study(step_sizes, "gradients.json"),
    "gradient_slopes": Study(gradient_slopes, "gradients.json"),
    "gradient_reference": Study(gradient_reference, "gradients.json"),
    "gradient_precision": Study(gradient_precision, "gradients.json"),
}
