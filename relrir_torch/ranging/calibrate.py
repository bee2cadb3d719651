"""Fitting a room from one or more positions whose distances are known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import stdtrit

from relrir_torch.audio.pair_table import LabelledPair, read_pairs
from relrir_torch.audio.places import Place, distance_groups, place_numbers
from relrir_torch.brief import with_notes
from relrir_torch.errors import InputError, require
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.features.room_volume import check_volume
from relrir_torch.metrics import best_constant_m, mean_error_pct
from relrir_torch.models import CalibratedEchoNet, EchoNet, Model, ProfileRidge, save_model
from relrir_torch.models.base import CALIBRATED, COVERAGE, conformal_scale
from relrir_torch.models.exposure import Exposure
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.estimate import room_path
from relrir_torch.ranging.judge.one_way import BothPlay, one_way_crossing
from relrir_torch.ranging.listening import BandRecording, listen_to_pair
from relrir_torch.ranging.path import DEFAULT_PREPROCESSING, AcousticPath
from relrir_torch.ranging.settings import PairSettings
from relrir_torch.ranging.untimed import any_sound_model, general_model, general_network_for, with_volume
from relrir_torch.rows import Rows, join_rows, take
from relrir_torch.storage import check_writable

MAX_RECORDINGS = 500
MIN_INAUDIBLE_DISTANCES = 3  # There is no general model to start from. With one left out, two still give a slope.
_MAX_FOLDS = 25  # with more places than this, several are left out at once, to bound the time


@dataclass(frozen=True)
class Calibration:
    """Mean relative errors in percent, each recording predicted without any take at its own place.

    Attributes:
        n_distances: The places. Takes at one place name one `position`, or else have nearly equal distances.
        error_pct: Of the calibration. With a single place there is nothing to test it on, and it is None.
        constant_error_pct: Of always giving the one answer that suits the other recordings best; likewise.
        general_error_pct: Of the general model; None for the inaudible probe, which it cannot hear.
        interval_factor: The 90% interval runs from the estimate over about this to the estimate times this.
        room_volume_m3: The volume that the calibration remembers.
        distances_m: Each recording's, as the table or two-way timing gave it.
        scale_factor: If a walk gave the distances, they may all be off together by about this factor. The errors above
            leave that out, and `interval_factor` includes it.
    """

    n_recordings: int
    n_distances: int
    error_pct: float | None
    constant_error_pct: float | None
    general_error_pct: float | None
    interval_factor: float
    room_volume_m3: float | None
    distances_m: list[float]
    scale_factor: float | None = None

    def __repr__(self) -> str:
        errors_pct = {
            "calibrated": self.error_pct,
            "general": self.general_error_pct,
            "constant": self.constant_error_pct,
        }
        errors = ", ".join(f"{name} {each:.1f}%" for name, each in errors_pct.items() if each is not None)
        span = f"{min(self.distances_m):.2f} to {max(self.distances_m):.2f} m"
        summary = (
            f"<Calibration: {self.n_recordings} recording(s) at {self.n_distances} place(s), {span}; errors: {errors}; "
            f"interval factor {self.interval_factor:.2f}>"
        )
        doubt = f"a walk gave those distances, so they may all be off by a factor of {self.scale_factor or 1:.2f}"
        return with_notes(summary, [f"{doubt}, which the errors leave out"] if self.scale_factor else [])


def network_rows(paths: Iterable[AcousticPath]) -> tuple[EchoNet | None, Preprocessing, Rows]:
    """The general model's network that suits all these responses of `bayes`, with its preprocessing and its rows.

    There is no network for the inaudible probe.
    """
    (main, main_preprocessing), (second, preprocessing) = general_model(), any_sound_model()
    main_parts, parts = [], []
    for path in paths:
        preprocessing = path.preprocessing
        parts.append(path.rows(columns=second.columns))
        if not preprocessing.ultrasonic and general_network_for(path)[0] is main:
            main_parts.append(path.estimated_by(main_preprocessing).rows(columns=main.columns))
    if len(main_parts) == len(parts):
        return main, main_preprocessing, join_rows(main_parts)
    return (None if preprocessing.ultrasonic else second), preprocessing, join_rows(parts)


def fit_room(rows: Rows, general: EchoNet | None, room_volume_m3: float | None = None) -> tuple[Model, Calibration]:
    """Fit labelled rows, and cross-validate by leaving out one place at a time."""
    rows, distance_m = with_volume(rows, room_volume_m3), rows["distance_m"]
    place = place_numbers(distance_m, rows.get("position", ()))
    n_distances = len(np.unique(place))
    require(
        general or min(n_distances, len(np.unique(distance_groups(distance_m)))) >= MIN_INAUDIBLE_DISTANCES,
        f"calibrating with the inaudible probe needs at least {MIN_INAUDIBLE_DISTANCES} different distances",
    )
    blank = CalibratedEchoNet.around(general) if general else ProfileRidge()
    model, error_pct, constant_error_pct = blank.fit(rows, rows), None, None
    if n_distances > 1:
        predicted_m, constant_m = _cross_validated_m(blank, rows, place % _MAX_FOLDS)
        error_pct, constant_error_pct = (mean_error_pct(each_m, distance_m) for each_m in (predicted_m, constant_m))
        if not general:
            model = replace(model, interval_scale=_log_half_width(np.log(predicted_m / distance_m), n_distances))
    log_half_width = (model.interval_scale or 0) * np.median(model.spread(model.weights, rows))
    return model, Calibration(
        n_recordings=len(distance_m),
        n_distances=n_distances,
        error_pct=error_pct,
        constant_error_pct=constant_error_pct,
        general_error_pct=mean_error_pct(general.predict_m(rows), distance_m) if general else None,
        interval_factor=float(np.exp(log_half_width)),
        room_volume_m3=room_volume_m3,
        distances_m=[round(each_m, 4) for each_m in distance_m.tolist()],
    )


def _cross_validated_m(blank: Model, rows: Rows, fold: np.ndarray) -> np.ndarray:
    """Each row's answers from the model and from the best constant, fitted on the other folds. Shape (2, rows)."""
    answers_m = np.zeros((2, len(fold)))
    for held in (fold == each for each in np.unique(fold)):
        known = take(rows, ~held)
        fitted = replace(blank, fitted=blank.learn(known, known, torch.device("cpu"), 0))
        answers_m[0, held], answers_m[1, held] = (
            fitted.predict_m(take(rows, held)),
            best_constant_m(known["distance_m"]),
        )
    return answers_m


def _log_half_width(log_errors: np.ndarray, n_distances: int) -> float:
    """A handful of errors has no 90th percentile; Student's t allows for how few they are."""
    student_t = stdtrit(n_distances - 1, (1 + COVERAGE) / 2)
    return float(max(conformal_scale(np.abs(log_errors)), student_t * np.sqrt(np.mean(log_errors**2))))


def check_destination(out_dir: Path, room_volume_m3: float | None, overwrite: bool) -> None:
    """Raise before any work unless a calibration with that volume can be saved there."""
    check_volume(room_volume_m3)
    require(not out_dir.is_file(), f"{out_dir} is a file; the model needs a folder")
    check_writable(out_dir / "model.json")
    require(overwrite or not (out_dir / "model.json").exists(), f"{out_dir} holds a model: replace it with --force")


def calibrate(
    manifest: Path | str,
    out_dir: Path | str,
    *,
    room_volume_m3: float | None = None,
    near_offset_m: float = 0.0,
    far_offset_m: float = 0.0,
    temperature_c: float = 20.0,
    near_channel: int | None = None,
    far_channel: int | None = None,
    overwrite: bool = False,
) -> Calibration:
    """Fit a room and save the model in `out_dir`, for `estimate_distance(..., clock="unknown", model=out_dir)`.

    Args:
        manifest: A table of `near`, `far` and `distance_m`, with files relative to its own folder. An
            empty `far` means that `near` has both channels. A two-way pair needs no `distance_m`.
            Takes at one place may name it in a column `position`.
        out_dir: The model's folder.
        room_volume_m3: To within a quarter. It may also stand in a column of the table.
        near_offset_m: This and the next two are for timing two-way pairs, as in `estimate_distance`.
        near_channel: Counted from 1.
        far_channel: Likewise.
        overwrite: Replace a model that is already in `out_dir`.
    """
    out_dir = Path(out_dir)
    check_destination(out_dir, room_volume_m3, overwrite)
    timing = PairSettings(
        clock="two-way", near_offset_m=near_offset_m, far_offset_m=far_offset_m, temperature_c=temperature_c
    )
    pairs = read_pairs(manifest, MAX_RECORDINGS, needs_distances=False)
    volumes_m3 = {room_volume_m3, *(pair.room_volume_m3 for pair in pairs)} - {None}
    require(len(volumes_m3) <= 1, f"a calibration is for one room, but {manifest} and the option give several volumes")
    places: list[Place] = []
    distances_m: list[float] = []
    seen: dict[str, int] = {}

    def paths() -> Iterator[AcousticPath]:
        preprocessing = DEFAULT_PREPROCESSING
        for pair in ProgressBar(pairs, "analysing", unit="pair", delay=2, leave=False):
            with pair.naming_its_line():
                near, far = listen_to_pair(
                    pair.near, pair.far, near_channel, far_channel, may_be_brief=pair.has_distance
                )
                line = seen.setdefault(far.recording.digest, pair.entry.line)
                require(line == pair.entry.line, f"{far.name} is the same recording as on line {line}")
                crossing, distance_m = _position(pair, near, far, timing)
                if not places:
                    preprocessing = _for_band(preprocessing, crossing)
                path = room_path(crossing, preprocessing)
                path.require_above_noise(far.name)
                places.append(Place.of(pair.entry.cells, float(distance_m)))
                distances_m.append(distance_m)
            yield path

    general, preprocessing, rows = network_rows(paths())
    labels = {"distance_m": np.array(distances_m, np.float32), "position": np.array([each.position for each in places])}
    model, result = fit_room(rows | labels, general, volumes_m3.pop() if volumes_m3 else None)
    about = (
        f"{CALIBRATED} {len(pairs)} recordings from {min(result.distances_m):.2f} to {max(result.distances_m):.2f} m"
    )
    exposure = model.exposure | Exposure(responses=tuple(seen), places=tuple(places))
    save_model(out_dir, replace(model, exposure=exposure), preprocessing, about)
    return result


def _for_band(preprocessing: Preprocessing, crossing: Crossing) -> Preprocessing:
    match = crossing.match
    return replace(preprocessing, ultrasonic=match.ultrasonic, sample_rate_hz=match.pair.sample_rate_hz)


def _position(
    pair: LabelledPair, near: BandRecording, far: BandRecording, timing: PairSettings
) -> tuple[Crossing, float]:
    """The near device's sound on its way to the far one, and their distance. A tape measure overrules timing."""
    try:  # Every pair is first tried as a two-way one, so that it is read alike with and without a distance.
        flight, timed_m = timing.time_flight(near, far)
    except InputError as error:
        require(pair.has_distance, f"it has no distance_m, and cannot be timed as a two-way pair: {error}")
        try:
            return one_way_crossing(near, far), pair.distance_m
        except BothPlay:
            raise error from None
    return flight.outward, pair.distance_m if pair.has_distance else timed_m
