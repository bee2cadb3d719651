"""Locating devices from one recording each, by two-way ranging between every pair."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from relrir_torch.applications.geometry.locate import MAX_DEVICES, Anchors, Layout, locate_devices
from relrir_torch.audio.names import name_key
from relrir_torch.audio.recording import Source, as_recording
from relrir_torch.errors import InputError, require
from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.judge.two_way import two_way_flight
from relrir_torch.ranging.listening import BandRecording, listen
from relrir_torch.ranging.path import check_lengths, speed_of_sound_m_s
from relrir_torch.ranging.refusals import NoMatch

_NamePair = tuple[str, str]


class _Timing(NamedTuple):
    """What is kept of a `Flight`. The spectra behind hundreds of them would fill the memory."""

    seconds: float
    half_width_s: float


def locate_from_recordings(
    recordings: Sequence[Source],
    *,
    offset_m: float = 0.0,
    temperature_c: float = 20.0,
    channel: int | None = None,
    dimensions: int = 3,
    anchors_m: Anchors | None = None,
    tolerance_m: float = 0.1,
) -> Layout:
    """`locate_devices` from one unsynchronised recording per device, during which each device plays in turn.

    Args:
        recordings: Each device takes its recording's name.
        offset_m: The distance from every device's loudspeaker to its own microphone.
        temperature_c: The air's temperature, which sets the speed of sound.
        channel: The channel of every file, counted from 1.
        dimensions: As for `locate_devices`.
        anchors_m: As for `locate_devices`. A name may leave out the file's folder and suffix.
        tolerance_m: As for `locate_devices`.
    """
    require(
        2 <= len(recordings) <= MAX_DEVICES,
        f"a layout takes 2 to {MAX_DEVICES} recordings, got {len(recordings)}",
    )
    check_lengths(offset_m=offset_m)
    speed_m_s = speed_of_sound_m_s(temperature_c)
    devices = listen(*(as_recording(source, channel) for source in recordings))
    names = [device.name for device in devices]
    require(len(set(map(name_key, names))) == len(names), "the recordings need different names")

    flights, failures = _range_pairs(devices)
    for name in names:
        if not any(name in pair for pair in flights):
            cause = next(failure for pair, failure in failures.items() if name in pair)
            raise InputError(f"the layout is not determined: {name} gives no distance ({cause})")
    layout = locate_devices(
        [(a, b, speed_m_s * flight.seconds + offset_m) for (a, b), flight in flights.items()],
        dimensions=dimensions,
        anchors_m={_full_name(name, names): point_m for name, point_m in (anchors_m or {}).items()},
        tolerance_m=tolerance_m,
    )
    missing = [f"no distance from {a} to {b}: {failure}" for (a, b), failure in failures.items()]
    doubtful = [
        f"the distance from {a} to {b} may be off by {speed_m_s * flight.half_width_s:.2f} m, more than the tolerance"
        for (a, b), flight in flights.items()
        if speed_m_s * flight.half_width_s > tolerance_m
    ]
    return replace(layout, notes=(*layout.notes, *missing, *doubtful))


def _range_pairs(devices: Sequence[BandRecording]) -> tuple[dict[_NamePair, _Timing], dict[_NamePair, NoMatch]]:
    """The time of flight of each pair that has one, and the error of each pair that has none."""
    flights, failures = {}, {}
    # The first device's pairs come first. Their clock offsets give those of all other pairs without a search.
    offsets_s: dict[str, float] = {}
    for a, b in ProgressBar(list(itertools.combinations(devices, 2)), "ranging", unit="pair", delay=2, leave=False):
        both_known = a.name in offsets_s and b.name in offsets_s
        likely_offset_s = offsets_s[b.name] - offsets_s[a.name] if both_known else None
        try:
            flight = two_way_flight(a, b, likely_offset_s)
        except NoMatch as failure:
            failures[a.name, b.name] = failure
            continue
        flights[a.name, b.name] = _Timing(flight.seconds, max(flight.early_s, flight.late_s))
        if a is devices[0]:
            offsets_s[b.name] = flight.offset_s
    return flights, failures


def _full_name(short_name: str, names: list[str]) -> str:
    """The one file among `names` that `short_name` abbreviates. If there is not exactly one, it stays as it is."""
    key = name_key(short_name)
    matches = [name for name in names if key in (name_key(Path(name).name), name_key(Path(name).stem))]
    return matches[0] if len(matches) == 1 else short_name
