"""Responses of rooms that are only roughly shoeboxes: with furniture, uneven walls and devices on tables.

A model that learns from exact image sources relies on patterns that no real room has. Here every reflection is
disturbed, and some are lost. Noise makes up for their energy, so the reverberation keeps the power that the room's
volume V gives it: c/(4πV) each second, before the walls take their share.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.nn.functional import interpolate, pad

from relrir_torch.dsp import band_weights, fft_size, with_real_ends
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.randomness import Draws
from relrir_torch.simulate.air import air_attenuation_db_m
from relrir_torch.simulate.coherence import diffuse_spectra
from relrir_torch.simulate.diffuse import banded_noise
from relrir_torch.simulate.images import axis_images
from relrir_torch.simulate.paths import Paths
from relrir_torch.simulate.placed_device import PlacedDevice
from relrir_torch.simulate.pose import Pose
from relrir_torch.simulate.reverberation_time import diffuse_t60_s
from relrir_torch.simulate.walls import eyring_t60_s, hits_per_s

# Single reflections.
_IMAGE_CELLS = 3  # Images lie up to this many rooms away along each axis. Noise stands in for the others.
_LAST_PATH_S = 0.11  # Noise stands in for every path that arrives later than this.
_EARLY_S = 0.14  # The paths' part of a response is this long, so that their filters can ring.
_GAIN_SPREAD = 0.3  # The natural logarithm of a reflection's amplitude has this standard deviation.
_BAND_GAIN_SPREAD = 0.15  # Each band adds its own deviation of this size to a reflection's log amplitude.
_SURFACE_RADIUS_M = 0.9  # A table or a screen reflects only sound that meets it within about this distance.
_SURFACE_CORNER_HZ = 150  # A table or a screen reflects little below this frequency, whose waves are longer than it.
_NEAREST_OBJECT_M = 0.25  # Closer than this, an object's echo stops growing.

# The noise.
_ENVELOPE_STEP_S = 0.001  # The noise's level is computed this often, and interpolated.
_SPIKINESS = 1.2  # The noise begins as a few separate echoes: the logarithm of its amplitude has this spread.
_MIXING_S_PER_ROOT_M3 = 0.002  # The spikiness fades over twice Polack's mixing time, which is √V milliseconds.
_MIN_LOG_POWER = -60  # The decay stops here, before float32 turns denormal and slow.
_NYQUIST_FADE = 0.06  # This top share of the band is faded, or a pulse between two taps would ring on and on.


@dataclass(frozen=True, kw_only=True)
class IrregularRoom:
    """One room in each row. All tensors are float64.

    Attributes:
        size_m: Shape (batch, 3).
        bands_hz: The centres of the bands.
        reflection: Of each wall in each band, positive, shape (batch, 6, bands).
        scattering: The share of energy that a reflection makes diffuse, shape (batch, 1).
        shading: The chance that furniture is in the way of a reflection, shape (batch, 1).
        unevenness_m: How far each reflection after the first lengthens or shortens a path, shape (batch, 1).
        objects_m: Where furniture stands, shape (batch, objects, 3).
        object_areas_m2: The area with which each piece scatters, shape (batch, objects).
        lingering_share: The share of the reverberation that decays more slowly, as it does between bare walls or in
            a neighbouring room. Shape (batch, 1).
        lingering_factor: How many times as long it takes, shape (batch, 1).
        build_up_s: How long scattered sound takes to follow the direct sound, shape (batch, 1).
        diffuse_gain_db: How far the reverberation departs from theory in each band, shape (batch, bands).
    """

    size_m: torch.Tensor
    bands_hz: Sequence[float]
    reflection: torch.Tensor
    scattering: torch.Tensor
    shading: torch.Tensor
    unevenness_m: torch.Tensor
    objects_m: torch.Tensor
    object_areas_m2: torch.Tensor
    lingering_share: torch.Tensor
    lingering_factor: torch.Tensor
    build_up_s: torch.Tensor
    diffuse_gain_db: torch.Tensor

    @property
    def frequency_hz(self) -> torch.Tensor:
        """`bands_hz` as a tensor."""
        return self.size_m.new_tensor(self.bands_hz)

    @property
    def decay_per_s(self) -> torch.Tensor:
        """How fast the natural logarithm of the reverberation's power falls, air included. Shape (batch, bands)."""
        walls_db_s = 60 / eyring_t60_s(self.size_m[:, None], self.reflection.mT)
        return (walls_db_s + SPEED_OF_SOUND_M_S * air_attenuation_db_m(self.frequency_hz)) * (math.log(10) / 10)

    def t60_s(self) -> torch.Tensor:
        """The reverberation time between devices that have no beam and stand free, shape (batch,)."""
        shares = torch.stack([1 - self.lingering_share, self.lingering_share], 1)
        decay_per_s = torch.stack([self.decay_per_s, self.decay_per_s / self.lingering_factor], 1)
        return diffuse_t60_s(shares * 10 ** (self.diffuse_gain_db[:, None] / 10), decay_per_s, self.bands_hz)


def irregular_rirs(
    room: IrregularRoom,
    source: PlacedDevice,
    mic: PlacedDevice,
    draws: Draws,
    purpose: str,
    *,
    n_taps: int,
    lead_taps: int,
    sample_rate_hz: int,
    pose: Pose | None = None,
    reflections: Paths | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The direct sound with its echoes off surfaces close by, and everything else. Each is float32, (batch, n_taps).

    Gain and delay are those of `shoebox_rirs`. `purpose` names this response's own random numbers. Any
    `reflections` take the place of the room's `reflected_paths`.

    If `mic` has a `pose` with an array, the shape is (batch, mics, n_taps). The microphones share its beam and every
    path, with all that disturbs it. Each hears a path at its own distance from where that comes from, and hears the
    noise with the coherence of a diffuse field.
    """
    n_fft = fft_size(lead_taps + round(_EARLY_S * sample_rate_hz))
    pose = pose if pose and pose.array else None
    grid = room.bands_hz, n_fft, lead_taps, sample_rate_hz, pose.offsets_m if pose else None
    reflections = reflections or reflected_paths(room, source, mic, draws, purpose)
    spectra = torch.stack([direct_paths(room, source, mic).causal_spectrum(*grid), reflections.spectrum(*grid)])
    below_nyquist = 1 - 2 * torch.fft.rfftfreq(n_fft, device=spectra.device)
    fade = (math.pi / 2 * (below_nyquist / _NYQUIST_FADE).clamp_max(1)).sin().square()
    direct, reflected = pad(torch.fft.irfft(with_real_ends(spectra * fade), n_fft), (0, n_taps - n_fft))
    noise = _reverberation(room, source, mic, pose, draws, purpose, n_taps - lead_taps, sample_rate_hz)
    rest = reflected + pad(noise, (lead_taps, 0))
    return (direct, rest) if pose else (direct[:, 0], rest[:, 0])


def reflected_paths(room: IrregularRoom, source: PlacedDevice, mic: PlacedDevice, draws: Draws, purpose: str) -> Paths:
    """The early reflections off the walls and the furniture. The same draws disturb them alike at any place."""
    paths = _wall_paths(room, source, mic, draws, purpose) + _object_paths(room, source, mic, draws, purpose)
    is_early = paths.length_m < _LAST_PATH_S * SPEED_OF_SOUND_M_S
    by_surfaces = _surface_power(room, source) * _surface_power(room, mic)
    return replace(paths, gain=paths.gain * is_early[..., None] * by_surfaces.sqrt()[:, None])


def direct_paths(room: IrregularRoom, source: PlacedDevice, mic: PlacedDevice) -> Paths:
    """The line of sight, and the echo off each surface that is close to a device."""
    ahead_m = (mic.position_m - source.position_m)[:, None]
    paths = Paths(ahead_m.norm(dim=-1), source.gain(ahead_m) * mic.gain(-ahead_m), -ahead_m)
    for own, other, onward_m in ((source, mic, ahead_m), (mic, source, -ahead_m)):
        normal, gap_m = own.surface_normal, own.surface_gap_m
        across_m = (onward_m * normal).sum(-1)
        along_m, other_gap_m = onward_m - across_m[..., None] * normal, gap_m + across_m
        both_gaps_m = gap_m + other_gap_m.abs()
        leaving_m, arriving_m = along_m - both_gaps_m[..., None] * normal, along_m + both_gaps_m[..., None] * normal
        meeting_m = along_m.norm(dim=-1) * gap_m / both_gaps_m
        # A surface between the devices, or one that ends before the sound meets it, reflects nothing.
        reach = (other_gap_m > 0) / (1 + (meeting_m / _SURFACE_RADIUS_M) ** 4)
        gain = reach[..., None] * _surface_reflection(room, own) * own.gain(leaving_m) * other.gain(-arriving_m)
        paths += Paths(arriving_m.norm(dim=-1), gain, leaving_m if own is mic else -arriving_m)
    return paths


def _surface_reflection(room: IrregularRoom, device: PlacedDevice) -> torch.Tensor:
    """Shape (batch, surfaces, bands)."""
    colour = room.frequency_hz / (room.frequency_hz.square() + _SURFACE_CORNER_HZ**2).sqrt()
    return device.surface_reflection[..., None] * colour


def _boundary_power(room: IrregularRoom, gaps_m: torch.Tensor, reflection: torch.Tensor) -> torch.Tensor:
    """How much surfaces within a wavelength raise diffuse sound (Waterhouse, 1955), shape (batch, bands).

    `gaps_m` has shape (batch, surfaces), and `reflection` has (batch, surfaces, bands).
    """
    return (1 + reflection * (4 * room.frequency_hz * gaps_m[..., None] / SPEED_OF_SOUND_M_S).sinc()).prod(1)


def _surface_power(room: IrregularRoom, device: PlacedDevice) -> torch.Tensor:
    return _boundary_power(room, device.surface_gap_m, _surface_reflection(room, device))


def _wall_paths(room: IrregularRoom, source: PlacedDevice, mic: PlacedDevice, draws: Draws, purpose: str) -> Paths:
    cell = torch.arange(-_IMAGE_CELLS, _IMAGE_CELLS + 1, device=room.size_m.device)
    places = torch.cartesian_prod(*[cell + _IMAGE_CELLS] * 3).T
    kept = room.reflection * (1 - room.scattering[..., None]).sqrt()
    coordinates_m, flips, gain = [], [], room.size_m.new_ones(1)
    for axis, place in enumerate(places):
        coordinate_m, flip, axis_gain = axis_images(room.size_m, source.position_m, kept, axis, cell)
        coordinates_m.append(coordinate_m[:, place])
        flips.append(flip[place])
        gain = gain * axis_gain.mT[:, place]
    to_image_m = torch.stack(coordinates_m, -1) - mic.position_m[:, None]
    gain = gain * source.gain(-to_image_m * torch.stack(flips, -1)) * mic.gain(to_image_m)

    n_bounces = (places - _IMAGE_CELLS).abs().sum(0)
    n_paths, n_bands = gain.shape[1:]
    is_seen = (draws.uniform(f"{purpose} shading", n_paths) < (1 - room.shading) ** n_bounces) & (n_bounces > 0)
    spread = _GAIN_SPREAD * draws.normal(f"{purpose} gains", n_paths)[..., None]
    spread = spread + _BAND_GAIN_SPREAD * draws.normal(f"{purpose} colours", n_paths * n_bands).view_as(gain)
    gain = gain * is_seen[..., None] * (spread - _GAIN_SPREAD**2 - _BAND_GAIN_SPREAD**2).exp()

    # A detour can be disturbed by no more than its own length, so that nothing overtakes the direct sound.
    direct_m = (mic.position_m - source.position_m).norm(dim=-1, keepdim=True)
    detour_m = to_image_m.norm(dim=-1) - direct_m
    shift_m = room.unevenness_m * (n_bounces - 1).clamp_min(0).sqrt() * draws.normal(f"{purpose} unevenness", n_paths)
    length_m = direct_m + detour_m + shift_m.clamp(-detour_m.abs() / 2, detour_m.abs() / 2)
    return Paths(
        length_m, gain * 10 ** (length_m[..., None] * air_attenuation_db_m(room.frequency_hz) / -20), to_image_m
    )


def _object_paths(room: IrregularRoom, source: PlacedDevice, mic: PlacedDevice, draws: Draws, purpose: str) -> Paths:
    """Each object scatters the sound that falls on its area in all directions, if it is larger than the wavelength."""
    out_m, back_m = (room.objects_m - device.position_m[:, None] for device in (source, mic))
    first_m, second_m = out_m.norm(dim=-1), back_m.norm(dim=-1)
    length_m, radius_m = first_m + second_m, (room.object_areas_m2 / math.pi).sqrt()
    nearest_m = radius_m.clamp_min(_NEAREST_OBJECT_M)
    amplitude = radius_m / 2 * length_m / (first_m.maximum(nearest_m) * second_m.maximum(nearest_m))
    amplitude = (amplitude * draws.normal(f"{purpose} glints", length_m.shape[1])).clamp(-1, 1)
    waves_round = 2 * math.pi * radius_m[..., None] * room.frequency_hz / SPEED_OF_SOUND_M_S
    colour = waves_round.square() / (1 + waves_round.square())
    return Paths(length_m, amplitude[..., None] * colour * source.gain(out_m) * mic.gain(back_m), back_m)


def _diffuse_power(room: IrregularRoom, source: PlacedDevice, mic: PlacedDevice, time_s: torch.Tensor) -> torch.Tensor:
    """The energy per second that the paths leave to the noise, at times since emission. Shape (batch, bands, time)."""
    level = SPEED_OF_SOUND_M_S / (4 * math.pi * room.size_m.prod(-1, keepdim=True)) * 10 ** (room.diffuse_gain_db / 10)
    for device in (source, mic):
        wall_gaps_m = torch.stack([device.position_m, room.size_m - device.position_m], -1).flatten(1)
        at_walls = _boundary_power(room, wall_gaps_m, room.reflection)
        level = level * device.diffuse_power() * _surface_power(room, device) * at_walls

    decay = -room.decay_per_s[..., None] * time_s
    share, factor = room.lingering_share[..., None], room.lingering_factor[..., None]
    left = (1 - share) * decay.clamp_min(_MIN_LOG_POWER).exp()
    left = left + share * (decay / factor).clamp_min(_MIN_LOG_POWER).exp()

    n_bounces = hits_per_s(room.size_m).sum(-1, keepdim=True) * time_s
    listed_m = (_IMAGE_CELLS + 0.5) * room.size_m[..., None]
    listed_share = (listed_m / (SPEED_OF_SOUND_M_S * time_s)).clamp_max(1).prod(1) * (time_s < _LAST_PATH_S)
    specular = listed_share * ((1 - room.scattering) * (1 - room.shading)) ** n_bounces
    return level[..., None] * left * (1 - specular[:, None])


def _reverberation(
    room: IrregularRoom,
    source: PlacedDevice,
    mic: PlacedDevice,
    pose: Pose | None,
    draws: Draws,
    purpose: str,
    n_taps: int,
    sample_rate_hz: int,
) -> torch.Tensor:
    """Noise with `_diffuse_power`, from time zero on, at one microphone or an array's. Shape (batch, mics, n_taps)."""
    device, step_taps = room.size_m.device, round(_ENVELOPE_STEP_S * sample_rate_hz)
    n_steps = math.ceil(n_taps / step_taps)
    coarse_s = (torch.arange(n_steps, device=device, dtype=torch.float64) + 0.5) * step_taps / sample_rate_hz
    amplitude = (_diffuse_power(room, source, mic, coarse_s) / sample_rate_hz).sqrt().float()
    amplitude = interpolate(amplitude, scale_factor=step_taps, mode="linear")[..., :n_taps]

    time_s = torch.arange(n_taps, device=device) / sample_rate_hz
    mics_m = pose.mics_m if pose else mic.position_m[:, None]
    noise = draws.normal(f"{purpose} tail", mics_m.shape[1] * n_taps).unflatten(-1, (-1, n_taps))
    n_spiky = round(_EARLY_S * sample_rate_hz)
    mixing_s = _MIXING_S_PER_ROOT_M3 * room.size_m.prod(-1, keepdim=True).sqrt().float()
    spread = _SPIKINESS * (-time_s[:n_spiky] / mixing_s).exp()
    noise[..., :n_spiky] *= (spread * draws.normal(f"{purpose} spikes", n_spiky) - spread.square()).exp()[:, None]

    n_fft = fft_size(n_taps)
    spectra = torch.fft.rfft(noise, n_fft)
    if pose and pose.array:
        spectra = diffuse_spectra(spectra, pose.array.offsets_m(), sample_rate_hz)
    tail = banded_noise(spectra, band_weights(room.bands_hz, n_fft, sample_rate_hz, device), amplitude)
    direct_s = (mics_m - source.position_m[:, None]).norm(dim=-1, keepdim=True).float() / SPEED_OF_SOUND_M_S
    return tail * ((time_s - direct_s) / room.build_up_s.float()[..., None]).clamp(0, 1)
