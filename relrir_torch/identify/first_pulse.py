"""Finding the first arrival in a response, or in each of an array's, in the band where it stands above the noise."""

import math
from collections.abc import Sequence

import torch
from torch.nn.functional import pad

from relrir_torch.dsp import excerpt, fft_size, parabolic_offset

_SEARCH_S = 0.06  # The first arrival may come this long before the strongest sound, which is 20 m of path.
_AFTER_S = 0.02  # This much is kept after the strongest sound.
_OVERSAMPLING = 4

_FRAME_S = 0.001  # Spectra are measured in frames this long, so a filter that evens them out rings only briefly.
_SIGNAL_S = (0.004, 0.012)  # The signal's spectrum is taken from this long before the strongest sound to this after.
_NOISE_WEIGHT = 4.0  # A frequency counts less once its signal is under this many times its noise.
_EMPTY_SHARE = 1e-2  # Likewise once it is this far below the strongest frequency.
_FAINT_SHARE = 1e-3  # In looking for the strongest sound, no frequency is raised by more than this in power.

_OVER_NOISE = 4.0  # An arrival has this many times the RMS of the noise, and of what comes just before it.
_JUST_BEFORE_S = 0.003  # That is measured over this time, since another source's noise gathers around the arrival.
_EDGE_S = 0.0006  # A filter's first taps collect what belongs before them, so an arrival there must be strong.
_MOST_SHARE = 0.7  # However strong the noise is, this share of the strongest sound's height is enough.
_ONSET_SHARE = 0.5  # A pulse begins where it has this share of its height.

# These times count in widths of a pulse, which is the inverse of the bandwidth.
_GAP = 2.5  # What comes just before a pulse ends this long before it.
_RISE = 1.5  # A pulse reaches its height within this time.
_BEFORE = 2.0  # The window opens over this time before a pulse begins.
_HOLD = 4.0  # It closes over this time after that.
_MAX_WIDTH_S = 0.001


def first_pulse_spectra(
    taps: torch.Tensor, sample_rate_hz: float, span_s: float, least_shares: Sequence[float]
) -> tuple[torch.Tensor, torch.Tensor]:
    """The spectrum of each microphone's first pulse, with the delays between the microphones kept.

    Args:
        taps: Shape (batch, mics, n_taps). Their last quarter is taken for noise.
        sample_rate_hz: Their rate.
        span_s: The longest time that sound takes from one microphone to another.
        least_shares: For each, the first pulse is found that has this share of the strongest sound's height.

    Returns:
        Complex128 spectra, shape (batch, shares, mics, bins), and their frequencies, shape (bins,). A spectrum's
        norm is 1 for a pulse far above the noise, and less for a weaker one.
    """
    taps = _at_unit_peak(taps)
    # Fourth powers over the energy let one clear pulse outweigh any amount of noise in another microphone.
    strongest = (taps.square().square() / taps.square().sum(-1, keepdim=True).clamp_min(1)).sum(1).argmax(-1)
    analytic, noise, width_s, first_tap = _evened(taps, strongest, sample_rate_hz)
    rate_hz = _OVERSAMPLING * sample_rate_hz
    envelope, span, width = analytic.abs(), math.ceil(span_s * rate_hz), width_s[..., None] * rate_hz
    arrivals = _arrivals(envelope, noise, width, first_tap, rate_hz, least_shares)
    found = [_pulse_spectra(analytic, each, noise, span, width, rate_hz) for each in arrivals]
    return torch.stack([each[0] for each in found], 1), found[0][1]


def first_pulse_tap(taps: torch.Tensor, sample_rate_hz: float, least_share: float) -> torch.Tensor:
    """Where the first pulse peaks in responses (batch, n_taps) of any band and colour. Float64, shape (batch,).

    It has `least_share` of the strongest sound's height, and stands clear of the noise and of what comes just before.
    """
    taps, frame = _at_unit_peak(taps.detach()[:, None]), _frame_taps(sample_rate_hz)
    # A hum that the filter's ends cut off would leave a click at each, so they are faded.
    index = torch.arange(taps.shape[-1], device=taps.device)
    taps = taps * (math.pi / 2 * ((index + 1).minimum(len(index) - index) / frame).clamp_max(1)).sin().square()
    # Another source can leave a long and loud trace in one band. With a flat spectrum, that is no longer the strongest.
    n_fft = fft_size(taps.shape[-1] + frame)
    colour = _smooth_power(pad(taps, (0, frame)), frame, n_fft)
    flattener = (colour + _FAINT_SHARE * colour.amax(-1, keepdim=True) + 1e-30).rsqrt().to(taps.dtype)
    strongest = torch.fft.irfft(torch.fft.rfft(taps, n_fft) * flattener)[:, 0, : taps.shape[-1]].abs().argmax(-1)
    analytic, noise, width_s, first_tap = _evened(taps, strongest, sample_rate_hz)
    envelope, rate_hz = analytic.abs(), _OVERSAMPLING * sample_rate_hz
    is_arrival = _arrivals(envelope, noise, width_s[..., None] * rate_hz, first_tap, rate_hz, [least_share])[0]
    peak = _first(is_arrival & (envelope >= envelope.roll(-1, -1)))[:, 0]
    return first_tap + (peak + parabolic_offset(envelope[:, 0], peak)) / _OVERSAMPLING


def _arrivals(
    envelope: torch.Tensor,
    noise: torch.Tensor,
    width: torch.Tensor,
    first_tap: torch.Tensor,
    rate_hz: float,
    least_shares: Sequence[float],
) -> list[torch.Tensor]:
    """For each share, which points of the envelopes (batch, mics, points) may be an arrival."""
    top = envelope.amax(-1, keepdim=True)
    clear = _OVER_NOISE * _rms_before(envelope, -first_tap * _OVERSAMPLING, _GAP * width, rate_hz).maximum(noise)
    return [envelope > clear.maximum(share * top).minimum(_MOST_SHARE * top) for share in least_shares]


def _rms_before(envelope: torch.Tensor, start: torch.Tensor, gap: torch.Tensor, rate_hz: float) -> torch.Tensor:
    """The RMS of envelopes (batch, mics, points) up to `gap` (batch, 1, 1) points before each point.

    It is infinite shortly after the point `start` (batch,), at which the response begins.
    """
    start, time = start[:, None, None].clamp_min(0), torch.arange(envelope.shape[-1], device=envelope.device)
    last = (time - gap.round().long()).clamp_min(0)
    first = (last - round(_JUST_BEFORE_S * rate_hz)).maximum(start)
    energy = envelope.square().cumsum(-1)
    energy = energy.gather(-1, last.expand_as(energy)) - energy.gather(-1, first.expand_as(energy))
    return (energy / (last - first)).sqrt().where(last - first > _EDGE_S * rate_hz, math.inf)


def _pulse_spectra(
    analytic: torch.Tensor,
    is_arrival: torch.Tensor,
    noise: torch.Tensor,
    span: int,
    width: torch.Tensor,
    rate_hz: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    """`first_pulse_spectra`, given which points may be an arrival. `span` and `width` count points."""
    # A microphone that is shadowed finds its arrival late, and a broken one anywhere.
    first = _first(is_arrival).masked_fill(~is_arrival.any(-1), analytic.shape[-1])
    first = first.sort(-1).values[:, (analytic.shape[1] - 1) // 2]

    longest = math.ceil(_MAX_WIDTH_S * rate_hz)
    lead = span + math.ceil(_BEFORE * longest)
    n_points = _OVERSAMPLING * fft_size((lead + 2 * span + math.ceil((_RISE + _HOLD) * longest)) // _OVERSAMPLING + 1)
    analytic, is_arrival = (_excerpts(each, first - lead, n_points) for each in (analytic, is_arrival))
    time = torch.arange(n_points, device=first.device) - lead
    envelope = analytic.abs() * (time >= -span - _RISE * width) * (time <= span + _RISE * width)
    # Each microphone's window follows its own pulse, so that it favours no direction.
    is_high = envelope >= _ONSET_SHARE * envelope.amax(-1, keepdim=True)
    reached = _first(is_high | (is_arrival & (envelope > 0)))[..., None] - lead
    height = (envelope * (time <= reached + _RISE * width)).amax(-1, keepdim=True)
    since = (time - (_first(envelope >= _ONSET_SHARE * height)[..., None] - lead)) / width
    window = (math.pi / 2 * (since / _HOLD).maximum(-since / _BEFORE).clamp_max(1)).cos()

    spectra = torch.fft.fft(analytic * window, norm="ortho")[..., : n_points // _OVERSAMPLING // 2]
    energy = spectra.abs().square().sum(-1, keepdim=True) + noise.square() * window.square().sum(-1, keepdim=True)
    frequency_hz = torch.arange(spectra.shape[-1], device=first.device).double() * rate_hz / n_points
    return spectra / energy.sqrt().clamp_min(1e-150), frequency_hz


def _at_unit_peak(taps: torch.Tensor) -> torch.Tensor:
    return taps / taps.abs().amax(-1, keepdim=True).clamp_min(torch.finfo(taps.dtype).tiny)


def _frame_taps(sample_rate_hz: float) -> int:
    return 2 * round(_FRAME_S * sample_rate_hz / 2)


def _evened(taps: torch.Tensor, strongest: torch.Tensor, sample_rate_hz: float) -> tuple[torch.Tensor, ...]:
    """The responses around their `strongest` taps (batch,), with a flat spectrum wherever they stand above their noise.

    Returns:
        The oversampled analytic signals, shape (batch, mics, points); the RMS of their noise, shape (batch, mics, 1);
        the width of a pulse in seconds, shape (batch, 1); and the tap of the first point, shape (batch,).
    """
    frame, n_search = _frame_taps(sample_rate_hz), round(_SEARCH_S * sample_rate_hz)
    before, after = (round(time_s * sample_rate_hz) for time_s in _SIGNAL_S)
    n_fft = fft_size(n_search + round(_AFTER_S * sample_rate_hz))
    noise = _smooth_power(pad(taps[..., 3 * taps.shape[-1] // 4 :], (0, frame)), frame, n_fft)
    signal = (_smooth_power(_excerpts(taps, strongest - before, before + after), frame, n_fft) - noise).clamp_min(0)
    floor = _NOISE_WEIGHT * noise + _EMPTY_SHARE * signal.amax(-1, keepdim=True) + 1e-30
    passed = signal / (signal + floor)
    # A sinc's sidelobes would pass for arrivals, so the band's edges are tapered.
    across = passed.sum(1, keepdim=True).cumsum(-1)
    taper = (math.pi * across / across[..., -1:].clamp_min(1e-30)).sin()
    gain = taper * signal.sqrt() / (signal + floor)

    fade = (torch.arange(n_fft, 0, -1, device=taps.device) / frame).clamp_max(1)
    spectrum = torch.fft.rfft(_excerpts(taps, strongest - n_search, n_fft).double() * fade) * gain
    analytic = torch.fft.ifft(spectrum, _OVERSAMPLING * n_fft, norm="forward") / n_fft
    shape = (taper * passed).sum(1)
    bandwidth_hz = shape.sum(-1).square() / shape.square().sum(-1).clamp_min(1e-30) * sample_rate_hz / n_fft
    noise_rms = ((noise * gain.square()).sum(-1, keepdim=True) / n_fft).sqrt()
    return analytic, noise_rms, (1 / bandwidth_hz[:, None]).clamp_max(_MAX_WIDTH_S), strongest - n_search


def _smooth_power(taps: torch.Tensor, frame: int, n_fft: int) -> torch.Tensor:
    """The mean power of a tap at each frequency, from frames of that length. Shape (batch, mics, n_fft // 2 + 1)."""
    window = torch.hann_window(frame, dtype=torch.float64, device=taps.device)
    power = torch.fft.rfft(taps.unfold(-1, frame, frame // 4) * window).abs().square().mean(-2) / window.square().sum()
    return torch.nn.functional.interpolate(power, n_fft // 2 + 1, mode="linear", align_corners=True)


def _excerpts(signals: torch.Tensor, start: torch.Tensor, length: int) -> torch.Tensor:
    """An `excerpt` of all microphones (batch, mics, time), from their row's `start` (batch,)."""
    starts = start[:, None].expand(signals.shape[:2]).flatten()
    return excerpt(signals.flatten(0, 1), starts, length).unflatten(0, signals.shape[:2])


def _first(mask: torch.Tensor) -> torch.Tensor:
    return mask.byte().argmax(-1)
