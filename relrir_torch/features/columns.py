"""The built-in columns. A new one is a line here, and a line in docs/data.md.

Beside other columns, their functions may need these, which the simulation or the recording gives:

- `pair`: the `MicPair` that the estimator was given.
- `timed_pair`: the same sound on a shared clock, before any alignment.
- `paths`: the estimated responses with their first arrivals; see `Paths`.
- `known_bins_db`: how well they are known, if the estimator `knows_noise`; see `Identified.known_db`.
- `preprocessing`: how those were made.
- `array`: the far device's `MicArray`, if it has one.
- `scenes`: the simulated room's true responses and geometry.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from relrir_torch.dsp.bands import INAUDIBLE_BAND_HZ
from relrir_torch.features.column import Column, Storage
from relrir_torch.features.echogram import echogram_db, in_bands
from relrir_torch.features.paths import Paths
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.identify import gcc_phat_distance_m, npm_db
from relrir_torch.identify.direction import find_direction
from relrir_torch.mic_array import MicArray
from relrir_torch.simulate.reverberation_time import response_t60_s

VOLUME_COLUMN = "room_volume_m3"  # This is no measurement: the room tells it, or the user.


def _of_each_path(read: Callable[[Paths], torch.Tensor], **traits: Any) -> Column:
    """A column with one entry for each far microphone."""
    return Column(lambda paths: paths.pair.by_row(read(paths)), **traits)


def _echogram_db(paths: Paths) -> torch.Tensor:
    return echogram_db(paths.taps, paths.arrival_tap, is_timed=paths.preprocessing.estimator.knows_noise)


def _scene_label(name: str, is_scalar: bool = True) -> Column:
    return Column(lambda scenes: scenes.label(name), storage=Storage.SEPARATE, is_scalar=is_scalar, is_label=True)


def _arrival_azimuth_deg(response: torch.Tensor, array: MicArray, preprocessing: Preprocessing) -> torch.Tensor:
    lowest_hz = INAUDIBLE_BAND_HZ[0] if preprocessing.ultrasonic else 0
    return find_direction(response, array.offsets_m(), preprocessing.sample_rate_hz, lowest_hz=lowest_hz).azimuth_deg


def _arrival_direction(arrival_azimuth_deg: torch.Tensor) -> torch.Tensor:
    azimuth = arrival_azimuth_deg.deg2rad()
    return torch.stack([azimuth.cos(), azimuth.sin()], -1).float()


_LABEL = Column(is_label=True)
_RESPONSE = Column(storage=Storage.SEPARATE, is_scalar=False, is_large=True, needs_clock=True, needs_gain=True)
_WAVEFORM: dict[str, Any] = {"storage": Storage.REMADE, "is_scalar": False, "is_large": True, "needs_gain": True}

COLUMNS = {
    "row": _LABEL,
    "fold": _LABEL,
    "room_id": _LABEL,
    "position_m": replace(_LABEL, is_scalar=False),
    "distance_m": _LABEL,
    "t60_s": _of_each_path(lambda paths: paths.features.t60_s),
    "c50_db": _of_each_path(lambda paths: paths.features.c50_db, needs_clock=True),
    "drr_db": _of_each_path(lambda paths: paths.features.drr_db),
    "srr_db": _of_each_path(lambda paths: paths.features.srr_db, needs_gain=True),
    "sparseness": _of_each_path(lambda paths: paths.features.sparseness),
    "level_db": _of_each_path(lambda paths: 20 * paths.taps.norm(dim=-1).log10(), needs_gain=True),
    "first_arrival_m": Column(needs_clock=True),
    "gcc_phat_m": Column(lambda timed_pair: gcc_phat_distance_m(timed_pair), needs_clock=True),
    "opening": _of_each_path(lambda paths: paths.shape.opening, is_scalar=False),
    "profile_db": _of_each_path(lambda paths: paths.shape.profile_db, is_scalar=False),
    "decay_db": _of_each_path(lambda paths: paths.decay_db, is_scalar=False, needs_clock=True),
    "taps": _of_each_path(lambda paths: paths.first_taps, is_scalar=False, needs_clock=True, needs_gain=True),
    "npm_db": Column(npm_db, ("true_response", "response"), is_label=True),
    "clips": _LABEL,
    "echogram_db": _of_each_path(_echogram_db, storage=Storage.SEPARATE, is_scalar=False),
    "known_db": Column(lambda known_bins_db: in_bands(known_bins_db), storage=Storage.SEPARATE, is_scalar=False),
    "decay_fit_s": _of_each_path(
        lambda paths: response_t60_s(paths.taps, paths.pair.sample_rate_hz), storage=Storage.SEPARATE
    ),
    "arrival_azimuth_deg": Column(_arrival_azimuth_deg, storage=Storage.SEPARATE),
    "arrival_direction": Column(_arrival_direction, storage=Storage.SEPARATE, is_scalar=False),
    "response": _RESPONSE,
    "true_response": _RESPONSE,
    "near": Column(lambda pair: pair.near, **_WAVEFORM),
    "far": Column(lambda pair: pair.far, **_WAVEFORM, needs_clock=True),
    VOLUME_COLUMN: Column(storage=Storage.TOLD),
    "true_t60_s": _scene_label("true_t60_s"),
    "room_size_m": _scene_label("room_size_m", is_scalar=False),
    "source_position_m": _scene_label("source_position_m", is_scalar=False),
    "near_position_m": _scene_label("near_position_m", is_scalar=False),
    "source_heading_deg": _scene_label("source_heading_deg"),
    "far_heading_deg": _scene_label("far_heading_deg"),
    "azimuth_deg": _scene_label("azimuth_deg"),
    "elevation_deg": _scene_label("elevation_deg"),
}
STEPS = ("pair", "timed_pair", "paths", "known_bins_db", "preprocessing", "array", "scenes")
# These two are times of flight. They take the devices' clocks and spacing, which a response does not hold.
FLIGHT_COLUMNS = ("first_arrival_m", "gcc_phat_m")
WAVEFORM_COLUMNS = tuple(name for name, column in COLUMNS.items() if column.storage is Storage.REMADE)
LABEL_COLUMNS = tuple(name for name, column in COLUMNS.items() if column.is_label)
