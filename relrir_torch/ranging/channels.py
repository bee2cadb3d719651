"""The channels of a far device that has an array: opening them, and leaving out those that hear nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from relrir_torch.audio.recording import Recording, Source, as_recording
from relrir_torch.errors import InputError, require
from relrir_torch.mic_array import MicArray
from relrir_torch.ranging.excerpt import Match
from relrir_torch.ranging.judge.one_way import one_way_crossing
from relrir_torch.ranging.listening import BandRecording, listen
from relrir_torch.ranging.refusals import Swapped

_MAX_ALIGNED_CHANNELS = 3  # If this many channels cannot be aligned, the fault is not one microphone's.
_SAME_PLACE_M = 0.002
_NEAR_INSIDE_ADVICE = ". If one channel is the near microphone, give only this file, and --near-channel"


@dataclass(frozen=True)
class ArrayRecording:
    """What an array recorded.

    Attributes:
        channels: Those that are in use, by their index in `array`.
        notes: Why each of the others is not.
    """

    array: MicArray
    channels: dict[int, BandRecording]
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        require(len(self.channels) > 1, f"a direction needs two microphones that work: {'; '.join(self.notes)}")

    @property
    def offsets_m(self) -> torch.Tensor:
        """The places of the channels in use, from the whole array's centre. Shape (channels, 3)."""
        return self.array.offsets_m()[list(self.channels)]

    @property
    def span_m(self) -> float:
        """The largest distance between two of them."""
        return float(torch.pdist(self.offsets_m).max())

    def joined(self, matches: Sequence[Match], trained_with: MicArray) -> Match:
        """The channels' excerpts as one, for a model that reads them all at once. Raises unless it is their array's."""
        own_m, trained_m = self.array.offsets_m(), trained_with.offsets_m()
        require(
            own_m.shape == trained_m.shape and (own_m - trained_m).norm(dim=-1).max() < _SAME_PLACE_M,
            f"the model reads only the array that it was trained with, whose positions are {trained_with.positions_m}",
        )
        require(not self.notes, f"the model reads all the array's channels, but {'; '.join(self.notes)}")
        return Match.joined(matches, trained_with)

    def measure[Result](
        self, first: Callable[[BandRecording], Result], again: Callable[[Result, BandRecording], Result]
    ) -> tuple[list[Result], "ArrayRecording"]:
        """Align one channel with `first`, and measure the others `again` in that alignment.

        Returns:
            The results, and the recording without the channels that gave none.
        """
        aligned, result = self._first_result(first)
        results, notes = {}, list(self.notes)
        for index, channel in self.channels.items():
            try:
                results[index] = result if index == aligned else again(result, channel)
            except InputError as failure:
                notes.append(left_out_note(channel.name, failure))
        kept = {index: self.channels[index] for index in results}
        return list(results.values()), replace(self, channels=kept, notes=tuple(notes))

    def _first_result[Result](self, measure: Callable[[BandRecording], Result]) -> tuple[int, Result]:
        failures = []
        for index, channel in list(self.channels.items())[:_MAX_ALIGNED_CHANNELS]:
            try:
                return index, measure(channel)
            except InputError as failure:
                failures.append(failure.with_traceback(None))
        raise failures[0]


def left_out_note(name: str, failure: InputError, of: str = "") -> str:
    """Why a channel was left out. A refusal's advice is dropped, since the other channels gave an answer."""
    return f"{name} was left out{of}, because {str(failure).partition('. ')[0]}"


def listen_to_array(
    near: Source,
    far: Source | Sequence[Source] | None,
    array: MicArray,
    near_channel: int | None = None,
    may_be_brief: bool = False,
) -> tuple[BandRecording, ArrayRecording]:
    """`listen` to the near recording and to each of the array's.

    `far` is a file with a channel for each microphone, or a recording for each. Without it, the array has all the
    channels of the file `near` but `near_channel`.
    """
    first = as_recording(near, near_channel)
    if far is None:
        require(not isinstance(near, Recording), "a second recording is needed")
        require(
            first.n_channels == len(array) + 1,
            f"{near} has {first.n_channels} channel{'s' * (first.n_channels > 1)}, but the near microphone and the "
            f"array's {len(array)} need {len(array) + 1}. Give a second file for the array",
        )
        first.name = f"{near} channel {near_channel or 1}"
        channels = [_channel(near, number) for number in range(1, len(array) + 2) if number != (near_channel or 1)]
    elif isinstance(far, Source):
        channels = [_channel(far, 1)]
        n_channels = 1 if isinstance(far, Recording) else channels[0].n_channels
        require(
            n_channels == len(array),
            f"{getattr(far, 'name', far)} has {n_channels} channel{'s' * (n_channels > 1)}, but the array has "
            f"{len(array)} microphones: give one position for each channel"
            + _NEAR_INSIDE_ADVICE
            * (n_channels == len(array) + 1),
        )
        channels += [_channel(far, number) for number in range(2, n_channels + 1)]
    else:
        require(len(far) == len(array), f"far has {len(far)} recordings, but the array has {len(array)} microphones")
        channels = [as_recording(each) for each in far]
        require(
            len({(each.sample_rate_hz, each.n_samples) for each in channels}) == 1,
            "an array's recordings are made on one clock, so they must have one sample rate and one length",
        )
    sounding = {index: each for index, each in enumerate(channels) if not each.is_constant}
    notes = tuple(f"{each.name} is silent, and was left out" for each in channels if each.is_constant)
    near_heard, *far_heard = listen(first, *sounding.values(), may_be_brief=may_be_brief)
    recording = ArrayRecording(array, dict(zip(sounding, far_heard, strict=True)), notes)
    if far is None and near_channel is None:
        _refuse_near_in_last(near_heard, far_heard[-1])
    return near_heard, recording


def _refuse_near_in_last(first: BandRecording, last: BandRecording) -> None:
    """A near microphone is as often a file's last channel. The array's would then match each other, and mislead."""
    try:
        one_way_crossing(first, last)
    except Swapped:
        raise InputError(f"{last.name} is nearer to the loudspeaker than channel 1: give --near-channel") from None
    except InputError:
        pass  # Other faults are named when the channels are measured.


def _channel(source: Source, number: int) -> Recording:
    recording = as_recording(source, number)
    if recording is not source:
        recording.name = f"{source} channel {number}"
    return recording
