"""`estimate_distance`: the clock modes behind one call."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from relrir_torch.audio.recording import Source
from relrir_torch.audio.samples import Sound, as_sources
from relrir_torch.brief import with_notes
from relrir_torch.errors import InputError, require
from relrir_torch.features.columns import FLIGHT_COLUMNS
from relrir_torch.features.preprocessing import Preprocessing
from relrir_torch.features.room_volume import check_volume
from relrir_torch.identify import gcc_phat_distance_m
from relrir_torch.mic_array import MicArray
from relrir_torch.models import Model, load_model
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.ranging.arrival import Arrival
from relrir_torch.ranging.azimuth import find_azimuth
from relrir_torch.ranging.channels import ArrayRecording, left_out_note, listen_to_array
from relrir_torch.ranging.clocks import CLOCKS, choose_clock
from relrir_torch.ranging.crossing import Crossing
from relrir_torch.ranging.excerpt import Match
from relrir_torch.ranging.judge.centre import flight_to_centre
from relrir_torch.ranging.judge.flight import Flight, allowance_m
from relrir_torch.ranging.judge.one_way import one_way_crossing
from relrir_torch.ranging.listening import BandRecording, listen_to_pair
from relrir_torch.ranging.one_recording import answer_alone, hears_far_alone
from relrir_torch.ranging.path import DEFAULT_PREPROCESSING, AcousticPath
from relrir_torch.ranging.settings import PairSettings
from relrir_torch.ranging.untimed import answer, with_volume
from relrir_torch.rows import Rows

SavedModel = tuple[Model, Preprocessing]
_ARRAY_FIELDS = ("n_microphones", "azimuth_deg", "azimuth_interval_deg", "mirror_azimuth_deg")
_NO_PAIR: dict[str, Any] = {"offset_s": None, "drift_ppm": None, "path": None, "arrival": None}


@dataclass(frozen=True)
class Estimate:
    """A distance from the near loudspeaker to the far microphone, or to the centre of an array.

    Attributes:
        interval_m: Its 90% interval.
        method: first_arrival, two_way, general_model, calibrated_model or trained_model.
        offset_s: What the far clock reads when the near one reads zero. From the far recording alone, it is None,
            as are the drift, the path and the arrival, and there are no features.
        drift_ppm: How much faster the far clock runs.
        features: The paper's five; see `AcousticPath.features`.
        model_distance_m: What a given model says, where timing gave the distance.
        notes: What the distance rests on, where that is not plain.
        precision_m: How far the timing itself may be off, by the agreement of the sound's stretches and bands.
        allowance_m: What the interval adds to that, for the air and for where on a device the sound enters.
            Both are None if a model gave the distance.
        path: The response that the features are taken from.
        arrival: The first arrival in the whole band, with the evidence for it. With an array, these two and the
            features are those of one channel.
        n_microphones: How many of an array's were used. Without an array, it and the next three are None.
        azimuth_deg: Where the array sees the loudspeaker, anticlockwise from x, from 0 up to 360. A vertical line of
            microphones gives None.
        azimuth_interval_deg: Its 90% interval. So that the lower end comes first, an end may pass 0 or 360.
        mirror_azimuth_deg: The other answer, if the microphones lie on a line as seen from above.
    """

    distance_m: float
    interval_m: tuple[float, float]
    method: str
    clock: str
    offset_s: float | None
    drift_ppm: float | None
    features: dict[str, float | None]
    path: AcousticPath | None = field(repr=False)
    model_distance_m: float | None = None
    notes: tuple[str, ...] = ()
    precision_m: float | None = None
    allowance_m: float | None = None
    arrival: Arrival | None = field(repr=False, kw_only=True)
    n_microphones: int | None = None
    azimuth_deg: float | None = None
    azimuth_interval_deg: tuple[float, float] | None = None
    mirror_azimuth_deg: float | None = None

    def __repr__(self) -> str:
        low_m, high_m = self.interval_m
        parts = [f"{self.distance_m:.3f} m", f"90% interval {low_m:.3f} to {high_m:.3f} m"]
        if self.azimuth_deg is not None:
            azimuths_deg = (each for each in (self.azimuth_deg, self.mirror_azimuth_deg) if each is not None)
            parts.append("azimuth " + " or ".join(f"{each:.1f}°" for each in azimuths_deg))
        if self.model_distance_m is not None:
            parts.append(f"model {self.model_distance_m:.3f} m")
        return with_notes(f"<Estimate: {', '.join(parts)}, method {self.method}, clock {self.clock}>", self.notes)

    def as_dict(self) -> dict[str, Any]:
        """Everything but the response and the arrival, ready for JSON. Only an array adds its fields."""
        left_out = () if self.n_microphones else _ARRAY_FIELDS
        names = [each.name for each in fields(self) if each.repr and each.name not in left_out]
        return {name: getattr(self, name) for name in names}


def estimate_distance(
    near: Sound,
    far: Sound | Sequence[Sound] | None = None,
    *,
    sample_rate_hz: int | None = None,
    clock: str | None = None,
    model: Path | str | SavedModel | Model | None = None,
    room_volume_m3: float | None = None,
    near_offset_m: float = 0.0,
    far_offset_m: float = 0.0,
    temperature_c: float = 20.0,
    latency_ms: float | None = None,
    near_channel: int | None = None,
    far_channel: int | None = None,
    imports: Sequence[str] = (),
    array_m: Sequence[Sequence[float]] | MicArray | None = None,
) -> Estimate:
    """The distance between two devices from what they recorded.

    Args:
        near: The recording beside the loudspeaker, or the signal that it played. It is a sound file, a `Recording`,
            or a NumPy array or tensor of shape (time,).
        far: The other device's. Without it, `near` is a two-channel file and the clock is shared.
            With an unknown clock and a model that reads only `far`, that one recording may be the far one.
        sample_rate_hz: The rate of arrays and tensors. If theirs differ, wrap each with `Recording.from_samples`.
        clock: "shared", "two-way" or "unknown"; see `CLOCKS`.
        model: A folder from `calibrate` or `train`, or what `load_model` made of one. By default "unknown" uses the
            general model.
        room_volume_m3: Length × width × height, to within a quarter. It makes a model's answer more accurate.
        near_offset_m: From the near loudspeaker to its own microphone; 0 for a played signal.
        far_offset_m: The same for the far device, which matters only when it plays too.
        temperature_c: Sets the speed of sound.
        latency_ms: With a shared clock, how much later than the near recording the far one runs. By default it
            is 0, and two files are refused if a codec or the response's shape speaks against that.
        near_channel: Counted from 1.
        far_channel: Likewise.
        imports: Modules of your own that the model needs; see `load_model`.
        array_m: One `[x, y, z]` for each channel of `far`, which may then also be a list of single recordings, or
            samples of shape (mics, time). It adds the direction. Without `far`, the array has all the channels of
            `near` but `near_channel`. A model that reads its array all at once brings the positions itself.

    Raises:
        InputError: The recordings cannot give a distance; the message names the cause.
    """
    near, far = as_sources(near, far, sample_rate_hz, near_channel, far_channel)
    settings = PairSettings(
        clock=choose_clock(clock, far is None),
        near_offset_m=near_offset_m,
        far_offset_m=far_offset_m,
        temperature_c=temperature_c,
        latency_ms=latency_ms,
        near_channel=near_channel,
        far_channel=far_channel,
    )
    check_volume(room_volume_m3)
    saved = open_model(model, settings.clock, imports, may_need_array=True)
    array = array_m if array_m is None or isinstance(array_m, MicArray) else MicArray(array_m)
    if array := array or _needed_array(saved):
        require(far_channel is None, "an array's channels are all read, so a far channel cannot be chosen")
        heard = listen_to_array(near, far, array, near_channel, may_be_brief=not settings.mode.timing)
        return _estimate_array(*heard, settings, saved, room_volume_m3)
    if not isinstance(far, Source | None):
        raise InputError("far must be one recording, unless array_m gives the position of each")
    is_lone = far is None and not settings.mode.timing and near_channel in (None, far_channel)
    if is_lone and saved and hears_far_alone(saved[0]):
        found = answer_alone(near, far_channel, *saved, room_volume_m3)
        return Estimate(
            found.distance_m,
            found.interval_m,
            found.method,
            settings.clock,
            features={},
            notes=tuple(found.notes),
            **_NO_PAIR,
        )
    first, second = listen_to_pair(near, far, near_channel, far_channel, may_be_brief=not settings.mode.timing)
    return estimate_pair(first, second, settings, saved, room_volume_m3)


def open_model(
    given: Path | str | SavedModel | Model | None, clock: str, imports: Sequence[str] = (), may_need_array: bool = False
) -> SavedModel | None:
    """The user's model, if there is one. Raises unless recordings under that clock can give it its inputs."""
    require(given or not imports, "--import would do nothing without --model")
    if not given:
        return None
    if isinstance(given, Model):
        if given.preprocessing is None:
            raise InputError("this model does not know how its inputs are made: pass (model, recipe.preprocessing)")
        given = given, given.preprocessing
    require(
        isinstance(given[0], Model) if isinstance(given, tuple) else isinstance(given, PathLike | str),
        f"model must be a saved model's folder or what load_model returns, got {type(given).__name__}",
    )
    model, preprocessing = given if isinstance(given, tuple) else load_model(given, imports)
    check_model(model, clock, may_need_array)
    return model, preprocessing


def check_model(model: Model, clock: str, may_need_array: bool = False) -> None:
    """Raise unless it gives a distance, and recordings under that clock can give it its inputs."""
    model.require_distance()
    require(
        may_need_array or not model.array or model.averages_microphones,
        "this model reads a whole array at once, which only `relrir estimate` gives it",
    )
    require("true_response" not in model.columns, "this model reads the true response, which recordings do not have")
    require(
        CLOCKS[clock].timing or set(FLIGHT_COLUMNS).isdisjoint(model.columns),
        "this model reads the time of flight, which an unknown clock does not give",
    )


def _needed_array(saved: SavedModel | None) -> MicArray | None:
    """The array that a model reads all at once, if it does."""
    return saved[0].array if saved and not saved[0].averages_microphones else None


def estimate_pair(
    near: BandRecording,
    far: BandRecording,
    settings: PairSettings,
    saved: SavedModel | None,
    room_volume_m3: float | None = None,
) -> Estimate:
    """`estimate_distance` of recordings and a model that are already open."""
    if not settings.mode.timing:
        return _from_model(one_way_crossing(near, far), settings.clock, saved, room_volume_m3)
    flight, distance_m = settings.time_flight(near, far)
    model_m = _timed_model_m(flight, distance_m, saved, room_volume_m3) if saved else None
    return _from_flight(flight, distance_m, settings, model_m, room_volume_m3)


def _estimate_array(
    near: BandRecording,
    far: ArrayRecording,
    settings: PairSettings,
    saved: SavedModel | None,
    room_volume_m3: float | None,
) -> Estimate:
    if settings.mode.timing:
        flights, far = settings.time_channels(near, far)
        azimuth = find_azimuth([each.outward for each in flights], far.offsets_m, settings.speed_m_s)
        # With two players, only one of the two paths ends at the array.
        lead_s, span_s = azimuth.lead_s / len(settings.mode.players), far.span_m / settings.speed_m_s
        flight, distance_m = settings.with_distance(flight_to_centre(flights, lead_s, span_s))
        model_m = None
        if saved and (array := _needed_array(saved)):
            whole = far.joined([each.outward.match for each in flights], array)
            own_m = np.array([settings.with_distance(each)[1] for each in flights])
            model_m = _timed_model_m(flight, own_m, saved, room_volume_m3, whole)
        elif saved:
            model_m = geometric_mean(
                _timed_model_m(*settings.with_distance(each), saved, room_volume_m3) for each in flights
            )
        estimate = _from_flight(flight, distance_m, settings, model_m, room_volume_m3)
    else:
        crossings, far = far.measure(partial(one_way_crossing, near), lambda first, to: first.between(near, to))
        azimuth = find_azimuth(crossings, far.offsets_m, settings.speed_m_s)
        read = partial(_from_model, clock=settings.clock, saved=saved, room_volume_m3=room_volume_m3)
        if array := _needed_array(saved):
            estimate = read(crossings[0], whole=far.joined([each.match for each in crossings], array))
        else:
            estimate = _mean_of_channels(crossings, read)
    return replace(
        estimate,
        notes=(*far.notes, *estimate.notes, *azimuth.notes),
        n_microphones=len(far.channels),
        azimuth_deg=azimuth.azimuth_deg,
        azimuth_interval_deg=azimuth.interval_deg,
        mirror_azimuth_deg=azimuth.mirror_deg,
    )


def _mean_of_channels(crossings: Sequence[Crossing], read: Callable[[Crossing], Estimate]) -> Estimate:
    """A model's answers to the channels that it can read. They share most of their error, so the interval stays."""
    estimates, failures = [], {}
    for crossing in crossings:
        try:
            estimates.append(read(crossing))
        except InputError as failure:
            failures[crossing.alignment.far.name] = failure
    if not estimates:
        raise next(iter(failures.values()))
    low_m, high_m = map(geometric_mean, zip(*(each.interval_m for each in estimates), strict=True))
    distance_m = geometric_mean(each.distance_m for each in estimates)
    typical = min(estimates, key=lambda each: abs(each.distance_m - distance_m))
    notes = [left_out_note(name, failure, " of the distance") for name, failure in failures.items()]
    return replace(typical, distance_m=distance_m, interval_m=(low_m, high_m), notes=(*notes, *typical.notes))


def _timed_model_m(
    flight: Flight,
    distance_m: float | np.ndarray,
    saved: SavedModel,
    room_volume_m3: float | None,
    whole: Match | None = None,
) -> float:
    model, preprocessing = saved
    rows = with_volume(timed_rows(flight, distance_m, preprocessing, model.columns, whole), room_volume_m3)
    return float(model.predict_m(rows)[0])


def _from_flight(
    flight: Flight,
    distance_m: float,
    settings: PairSettings,
    model_distance_m: float | None,
    room_volume_m3: float | None,
) -> Estimate:
    early_m, late_m = settings.speed_m_s * flight.early_s, settings.speed_m_s * flight.late_s
    margin_m, is_volume_unused = allowance_m(distance_m), bool(room_volume_m3 and not model_distance_m)
    return Estimate(
        distance_m=distance_m,
        interval_m=(max(distance_m - early_m - margin_m, 0.0), distance_m + late_m + margin_m),
        method=settings.mode.method,
        clock=settings.clock,
        offset_s=flight.offset_s,
        drift_ppm=1e6 * flight.drift,
        features=flight.outward.path.features(flight.seconds),
        path=flight.outward.path,
        model_distance_m=model_distance_m,
        notes=(*flight.notes, *["timing does not need the room's volume"] * is_volume_unused),
        precision_m=max(early_m, late_m),
        allowance_m=margin_m,
        arrival=flight.outward.arrival,
    )


def timed_rows(
    flight: Flight,
    distance_m: float | np.ndarray,
    preprocessing: Preprocessing,
    columns: Collection[str],
    whole: Match | None = None,
    /,
    **known: np.ndarray,
) -> Rows:
    """The row of a pair whose flight is known. A model that was trained on aligned pairs counts from the arrival.

    For a model that reads a `whole` array's excerpt, `distance_m` is each microphone's.
    """
    path, known = (
        path_for(whole or flight.outward.match, preprocessing),
        known | {"first_arrival_m": np.array([distance_m])},
    )
    if "gcc_phat_m" in columns:
        known["gcc_phat_m"] = gcc_phat_distance_m(path.timed_pair(flight.seconds)).numpy()
    return path.rows(0.0 if preprocessing.aligned else flight.seconds, columns, **known) | known


def untimed_path(near: BandRecording, far: BandRecording, preprocessing: Preprocessing) -> AcousticPath:
    """The response of a pair whose clocks are unknown, as a model with that preprocessing expects it."""
    return room_path(one_way_crossing(near, far), preprocessing)


def room_path(crossing: Crossing, preprocessing: Preprocessing) -> AcousticPath:
    """`path_for` a crossing. Raises if no room lies between its recordings."""
    path = path_for(crossing.match, preprocessing)
    path.require_room(crossing.alignment.near.name, crossing.alignment.far.name)
    return path


def path_for(match: Match, preprocessing: Preprocessing) -> AcousticPath:
    """The response as a model with that preprocessing expects it."""
    preprocessing.check_sound(match.ultrasonic, match.pair.sample_rate_hz)
    match.require_band()
    return AcousticPath.of(match, preprocessing)


def _from_model(
    crossing: Crossing, clock: str, saved: SavedModel | None, room_volume_m3: float | None, whole: Match | None = None
) -> Estimate:
    model, preprocessing = saved or (None, DEFAULT_PREPROCESSING)
    path, drift = room_path(crossing, preprocessing), crossing.alignment.course.drift
    found = answer(
        path_for(whole, preprocessing) if whole else path, model, crossing.alignment.far.name, room_volume_m3
    )
    return Estimate(
        distance_m=found.distance_m,
        interval_m=found.interval_m,
        method=found.method,
        clock=clock,
        offset_s=path.far_time_s - (1 + drift) * (path.near_time_s + found.distance_m / SPEED_OF_SOUND_M_S),
        drift_ppm=1e6 * drift,
        features=path.features(),
        path=path,
        notes=(*crossing.notes, *found.notes),
        arrival=crossing.arrival,
    )
