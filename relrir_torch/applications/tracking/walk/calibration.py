"""Calibrating a room from one walk, whose own scale gives the distances of its rests."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from relrir_torch.applications.tracking.delay import DEFAULT_RANGE_M
from relrir_torch.applications.tracking.stream import listen_to_audible_pair
from relrir_torch.applications.tracking.walk.reading import RestReader
from relrir_torch.applications.tracking.walk.recorded import HeardWalk, hear_walk
from relrir_torch.audio.places import Place
from relrir_torch.audio.recording import Source
from relrir_torch.errors import require
from relrir_torch.models import Model, save_model
from relrir_torch.models.base import CALIBRATED
from relrir_torch.models.echonet_calibration import SCALE_DOUBT
from relrir_torch.models.exposure import Exposure
from relrir_torch.ranging.calibrate import Calibration, check_destination, fit_room, network_rows
from relrir_torch.ranging.judge.flight import naming_a_swap
from relrir_torch.ranging.settings import PairSettings

_MIN_SPAN_M = 0.3  # Rests that lie closer together than this say nothing of the scale.
_MAX_JUMP_M = 0.3  # A smaller jump is mostly one between the direct sound and the body's own echo.


def fit_walk(heard: HeardWalk, room_volume_m3: float | None = None) -> tuple[Model, Calibration]:
    """`fit_room` to a walk's rests. The doubt of their common scale widens every interval of the calibration."""
    rests, scale = heard.evidence.rests, heard.final_scale(RestReader(None, room_volume_m3))
    _, distance_m, low_m, _ = np.reshape([scale.fix(rest.timing.pseudorange) for rest in rests], (-1, 4)).T
    require(
        len(rests) > 1 and np.ptp(distance_m) > _MIN_SPAN_M,
        f"a walk calibrates from its rests, and this one has {len(rests)}{' at one distance' * (len(rests) > 1)}: "
        "stand still for 3 s or more at several distances, near and far, while the sound plays",
    )
    time_s, jumped_m, _ = heard.jumps()
    jump_m = np.ptp(np.interp([rest.time_s for rest in rests], time_s, jumped_m))
    require(
        jump_m < _MAX_JUMP_M,
        f"the track jumps by {jump_m:.2f} m between two rests, so their distances cannot be trusted: a recorder may "
        "have lost samples. Record the walk again",
    )
    # The nearest rest's share of the doubt is the largest, and a calibration passes on about their mean.
    below_m, above_m = np.transpose([scale.doubt_m(rest.time_s) for rest in rests])
    doubt = np.log((distance_m + above_m) / np.maximum(distance_m - below_m, low_m)) / 2
    labels = {"distance_m": distance_m.astype(np.float32), SCALE_DOUBT: doubt}
    general, preprocessing, rows = network_rows(rest.path for rest in rests)
    model, result = fit_room(rows | labels, general, room_volume_m3)
    return replace(model, preprocessing=preprocessing), replace(result, scale_factor=float(np.exp(doubt.mean())))


def calibrate_from_walk(
    near: Source,
    far: Source | None,
    out_dir: Path | str,
    *,
    room_volume_m3: float | None = None,
    temperature_c: float = 20.0,
    near_channel: int | None = None,
    far_channel: int | None = None,
    overwrite: bool = False,
) -> Calibration:
    """Like `calibrate`, from the two recordings of one walk in place of a table. They need no shared clock.

    Without `far`, `near` has both channels. The wearer must rest at two distances or more.
    """
    settings = PairSettings(clock="unknown", temperature_c=temperature_c)
    check_destination(Path(out_dir), room_volume_m3, overwrite)
    pair = listen_to_audible_pair(near, far, near_channel, far_channel)
    heard = naming_a_swap(partial(hear_walk, settings=settings, max_distance_m=DEFAULT_RANGE_M, smooth=False), *pair)
    model, result = fit_walk(heard, room_volume_m3)
    places = tuple(Place.of({}, distance_m) for distance_m in result.distances_m)
    exposure = model.exposure | Exposure(responses=(pair[1].recording.digest,), places=places)
    nearest_m, farthest_m = min(result.distances_m), max(result.distances_m)
    about = f"{CALIBRATED} a walk with {result.n_recordings} rests from {nearest_m:.2f} to {farthest_m:.2f} m"
    assert model.preprocessing
    save_model(out_dir, replace(model, exposure=exposure), model.preprocessing, about)
    return result
