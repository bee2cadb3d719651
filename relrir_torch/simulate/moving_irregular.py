"""A wearable that is carried through an `IrregularRoom`, with the beams and the surfaces of both devices.

The direct sound and the strongest reflections are followed sample by sample, so they shift in pitch. All the rest is
the room's response at places along the way, each fading into the next, so it loses coherence as the wearer moves.
Wherever the wearer stands still, the sum is a response as `irregular_rirs` gives them.
"""

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch

from relrir_torch.dsp import band_weights, convolve, minimum_phase, spline_coefficients, spline_values
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.randomness import Draws
from relrir_torch.simulate.irregular import IrregularRoom, direct_paths, irregular_rirs, reflected_paths
from relrir_torch.simulate.motion import POSES_PER_S, Trajectory
from relrir_torch.simulate.paths import Paths
from relrir_torch.simulate.placed_device import PlacedDevice

_FRAMES_PER_S = 25  # Paths are traced this often. Between two frames, a straight line misses a length by under 1 mm.
_N_FOLLOWED = 10  # reflections. Each costs one resampling of the whole sound.
_PLACE_SPACING_M = 0.2  # A diffuse field is coherent over about this distance at 850 Hz.
_LEAD_TAPS = 64
_LEAST_GAIN = 1e-6  # This floor keeps the logarithm of an absent path's gain finite.


def carried_microphone(
    sound: torch.Tensor,
    room: IrregularRoom,
    source: PlacedDevice,
    mic: PlacedDevice,
    trajectory: Trajectory,
    draws: Draws,
    *,
    n_taps: int,
    sample_rate_hz: int,
) -> torch.Tensor:
    """What `mic` hears of `sound` (time,). It faces the way that the wearer does, and stays at their last pose.

    The room, the devices and the draws are one row each. `n_taps` is the length of the reverberation.
    """
    hop = sample_rate_hz // _FRAMES_PER_S
    frame_s = torch.arange(len(sound) // hop + 2) * hop / sample_rate_hz
    pose = (frame_s * POSES_PER_S).round().long().clamp_max(len(trajectory.body_m) - 1)
    room, source, mic = _rows(room, 0 * pose), _rows(source, 0 * pose), _rows(mic, 0 * pose)
    mic = replace(mic, position_m=trajectory.mic_m[pose], axis=trajectory.facing[pose])

    reflections = reflected_paths(room, source, mic, Draws(draws.seed, draws.rows[0 * pose]), "far")
    energy = (reflections.gain.square().mean(-1) / reflections.length_m.square()).sum(0)
    is_followed = torch.zeros_like(energy, dtype=torch.bool).index_fill(0, energy.topk(_N_FOLLOWED).indices, True)
    followed = direct_paths(room, source, mic) + Paths(*(each[:, is_followed] for each in vars(reflections).values()))
    heard = _along_paths(sound, followed, room, hop, sample_rate_hz)

    place = _place_numbers(mic.position_m.numpy())
    frames = torch.from_numpy(np.searchsorted(place, np.arange(place[-1] + 1)))
    weak = _rows(replace(reflections, gain=reflections.gain * ~is_followed[:, None]), frames)
    own_draws = Draws(draws.seed, torch.arange(len(frames)))
    _, rests = irregular_rirs(
        *(_rows(room, frames), _rows(source, frames), _rows(mic, frames), own_draws, f"places of {int(draws.rows)}"),
        n_taps=n_taps,
        lead_taps=_LEAD_TAPS,
        sample_rate_hz=sample_rate_hz,
        reflections=weak,
    )
    return heard + _cross_faded(sound, rests, np.interp(np.arange(len(sound)) / hop, np.arange(len(place)), place))


def _rows[Batched: (IrregularRoom, PlacedDevice, Paths)](batched: Batched, rows: torch.Tensor) -> Batched:
    values = {field.name: getattr(batched, field.name) for field in fields(batched)}
    chosen: dict[str, Any] = {name: each[rows] for name, each in values.items() if isinstance(each, torch.Tensor)}
    return replace(batched, **chosen)


def _along_paths(sound: torch.Tensor, paths: Paths, room: IrregularRoom, hop: int, sample_rate_hz: int) -> torch.Tensor:
    """The sum of paths that have one row for each frame. Frames are `hop` samples apart."""
    ticks, n_fft = np.arange(len(sound)), 2 * hop
    weights, window = band_weights(room.bands_hz, n_fft, sample_rate_hz, sound.device), torch.hann_window(n_fft).sqrt()
    spline, spectra = spline_coefficients(sound[None]), torch.zeros((), dtype=torch.complex64)
    for length_m, gain in zip(paths.length_m.unbind(1), paths.gain.float().unbind(1), strict=True):
        if not gain.any():
            continue
        flight = np.interp(ticks / hop, np.arange(len(length_m)), length_m * (sample_rate_hz / SPEED_OF_SOUND_M_S))
        delayed = spline_values(spline, torch.from_numpy(ticks - flight)[None])[0]
        frames = torch.stft(delayed, n_fft, hop, window=window, pad_mode="constant", return_complex=True).T
        pulses = minimum_phase(gain.abs().clamp_min(_LEAST_GAIN).log() @ weights)
        spreading = gain[:, :1].sign() / (4 * math.pi * length_m[:, None].float())
        spectra = spectra + frames * (pulses * spreading)[: len(frames)]
    return torch.istft(spectra.T, n_fft, hop, window=window, length=len(sound))


def _place_numbers(position_m: np.ndarray) -> np.ndarray:
    """How many places the wearer has passed at each of these positions (frames, 3). It is whole at every rest."""
    step_m = np.linalg.norm(np.diff(position_m, axis=0), axis=-1)
    walked_m = np.r_[0, step_m.cumsum()]
    rests_m = np.unique(np.r_[0, walked_m[1:][step_m == 0], walked_m[-1]])
    at_rests = np.r_[0, np.ceil(np.diff(rests_m) / _PLACE_SPACING_M).cumsum()]
    return np.asarray(np.interp(walked_m, rests_m, at_rests))


def _cross_faded(sound: torch.Tensor, rirs: torch.Tensor, place: np.ndarray) -> torch.Tensor:
    """The sound through the responses (places, taps), at each sample's `place`. Their powers add up to one's."""
    heard, ahead = torch.zeros_like(sound), torch.nn.functional.pad(sound, (0, _LEAD_TAPS))
    for number, rir in enumerate(rirs):
        start, stop = np.searchsorted(place, number - 1, "right"), np.searchsorted(place, number + 1)
        if start < stop:
            through = convolve(ahead[max(start - len(rir), 0) : stop + _LEAD_TAPS], rir)[start - stop :]
            heard[start:stop] += through * torch.from_numpy(np.cos(np.pi / 2 * (place[start:stop] - number))).float()
    return heard
