"""The echogram: a response's energy by band and by time since its first arrival."""

import math
from functools import partial
from itertools import pairwise

import torch
from torch.fft import irfft, rfft
from torch.nn.functional import pad

from relrir_torch.device.batches import in_parts
from relrir_torch.dsp import band_weights, minimum_phase, with_real_ends
from relrir_torch.features.shape import BAND_CENTRES, roll_off
from relrir_torch.identify.arrival import first_arrival

# Times are in taps since the first arrival, and frequencies in cycles per tap. The comments are for 16 kHz.
# The spans start 26 ms early, to show the estimate's noise. They last 0.5 ms around the arrival, and then each is 12%
# longer than the one before, up to 400 ms.
_GROWING_EDGES_TAPS = [round(64 * 100 ** (step / 41)) for step in range(42)]
SPAN_EDGES_TAPS = (-416, -256, -128, -64, -32, -16, *range(-8, 64, 8), *_GROWING_EDGES_TAPS)
N_BANDS = len(BAND_CENTRES)
ECHOGRAM_SHAPE = (2, N_BANDS + 1, len(SPAN_EDGES_TAPS) - 1)
_FLOOR = 1e-9  # This share of a band's energy is added to every span, so that an empty one has a level.

_N_FFT = 8192
_BEFORE_TAPS, _AFTER_TAPS = 512, 7168  # This much is cut out around the arrival. The rest of the FFT is for ringing.
_FADE_TAPS = 64  # The cut's ends are faded, so that noise in one band does not splash into the others.

_COLOUR_TAPS = 2048  # The devices' colour is taken from this much of the response, which holds most of its energy.
_COLOUR_LEAD_TAPS = 128
_COLOUR_OCTAVES = 1 / 3  # Smoothing the colour over this width keeps a loudspeaker's resonances, but not the room's.
_COLOUR_MIN_WIDTH = 1 / 160  # The colour is smoothed over at least 100 Hz.
_MOST_BOOST_DB = 30  # A band that is weaker than this against the strongest holds little but noise.

_ONSET_BAND = (0.0, 0.6)  # The onset is timed in these shares of the Nyquist frequency, which a shaded sound keeps.
_MOST_EARLY_TAPS, _MOST_LATE_TAPS = 96, 704  # The arrival is sought this close to the one that was given.
PEAKINESS_BANDS = slice(3, None)  # From 1 kHz up, pulses are short enough to tell single reflections apart.


def echogram_db(taps: torch.Tensor, arrival_tap: torch.Tensor, is_timed: bool = False) -> torch.Tensor:
    """The echograms of responses (batch, n_taps) that first arrive near `arrival_tap` (batch,).

    The delay, the level and the polarity do not change them. If the arrivals are `is_timed`, they are taken as they
    are. Otherwise each is sought again nearby.

    Returns:
        Shape (batch, 2, 8, 56). Each response has one as it is, and one after `_equaliser`. In each, the first seven
        rows are bands, and give each span's share of the band's energy. The last gives each span's peak power over its
        mean, which is high where it holds one reflection.
    """
    work = partial(_both_echograms_db, is_timed=is_timed)
    return in_parts(work, 4 * N_BANDS * _N_FFT, taps.detach().float(), arrival_tap)


def in_bands(by_bin: torch.Tensor) -> torch.Tensor:
    """The mean in each of the echogram's bands of values (..., bins) that divide the spectrum evenly."""
    n_fft = 4 * by_bin.shape[-1]  # Its odd frequencies are the bins' centres.
    passed = roll_off(torch.fft.rfftfreq(n_fft, device=by_bin.device))
    weights = (passed * band_weights(BAND_CENTRES, n_fft, 1, by_bin.device))[:, 1::2].square()
    return (by_bin[..., None, :] * weights).sum(-1) / weights.sum(-1)


def _both_echograms_db(taps: torch.Tensor, arrival_tap: torch.Tensor, is_timed: bool) -> torch.Tensor:
    cut = _cut(taps, arrival_tap)
    spectrum = rfft(cut, _N_FFT) * roll_off(torch.fft.rfftfreq(_N_FFT, device=taps.device))
    both = torch.stack([spectrum, spectrum * _equaliser(cut)], 1).flatten(0, 1)
    if is_timed:
        onset_tap = (_BEFORE_TAPS + arrival_tap - arrival_tap.round())[:, None].expand(-1, 2).flatten()
    else:
        first, last = _BEFORE_TAPS - _MOST_EARLY_TAPS, _BEFORE_TAPS + _MOST_LATE_TAPS
        onset_tap = first + first_arrival(irfft(with_real_ends(both))[:, first:last], band=_ONSET_BAND)
    return _echogram_db(both, onset_tap).unflatten(0, (-1, 2))


def _echogram_db(spectrum: torch.Tensor, onset_tap: torch.Tensor) -> torch.Tensor:
    """From the spectra (batch, bins) of what `_cut` gives, and their first arrivals (batch,)."""
    # Half a tap more puts the arrival on the edge between two spans.
    cycles = torch.fft.rfftfreq(_N_FFT, device=spectrum.device) * (onset_tap[:, None] + SPAN_EDGES_TAPS[0] - 0.5)
    advance = 2 * math.pi * cycles.frac().float()
    spectrum = spectrum * torch.polar(torch.ones_like(advance), advance)
    # Without the negative frequencies each band's power is its envelope's, which does not depend on a pulse's phase.
    bands = torch.fft.ifft(spectrum[:, None] * band_weights(BAND_CENTRES, _N_FFT, 1, spectrum.device), _N_FFT)
    bands = bands[..., : SPAN_EDGES_TAPS[-1] - SPAN_EDGES_TAPS[0]]
    widths, tiny = [stop - start for start, stop in pairwise(SPAN_EDGES_TAPS)], torch.finfo(advance.dtype).tiny
    energy = torch.stack([span.sum(-1) for span in _power(bands).split(widths, -1)], -1)
    shares = energy / energy.sum(-1, keepdim=True).clamp_min(tiny) + _FLOOR
    treble = _power(bands[:, PEAKINESS_BANDS].sum(1))
    treble = treble + _FLOOR * treble.amax(-1, keepdim=True) + tiny
    peakiness = torch.stack([span.amax(-1) / span.mean(-1) for span in treble.split(widths, -1)], -1)
    return 10 * torch.cat([shares, peakiness[:, None]], 1).log10()


def _power(analytic: torch.Tensor) -> torch.Tensor:
    return analytic.real.square() + analytic.imag.square()


def _cut(taps: torch.Tensor, arrival_tap: torch.Tensor) -> torch.Tensor:
    """The taps around each arrival, at unit peak.

    A response that starts at time zero shows no noise before its arrival. Its last taps stand in for those.
    """
    offset = torch.arange(-_BEFORE_TAPS, _AFTER_TAPS, device=taps.device)
    index = arrival_tap.round().long()[:, None] + offset
    cut = taps.gather(-1, index % taps.shape[-1]) * (index < taps.shape[-1])
    from_ends = (offset + _BEFORE_TAPS).minimum(_AFTER_TAPS - offset)
    cut = cut * (math.pi / 2 * (from_ends / _FADE_TAPS).clamp_max(1)).sin().square()
    return cut / cut.abs().amax(-1, keepdim=True).clamp_min(torch.finfo(cut.dtype).tiny)


def _equaliser(cut: torch.Tensor) -> torch.Tensor:
    """The minimum-phase filter that makes each response's smoothed spectrum flat, shape (batch, bins).

    A loudspeaker's resonances colour the direct sound and the reverberation alike, and they are minimum phase. This
    filter therefore gathers the loudspeaker's ringing back into one pulse, which would otherwise pass for echoes.
    """
    start = _BEFORE_TAPS - _COLOUR_LEAD_TAPS
    power = _power(rfft(cut[:, start : start + _COLOUR_TAPS], _N_FFT)).double()
    bins = torch.arange(power.shape[-1], device=cut.device)
    half_width = (bins * (2 ** (_COLOUR_OCTAVES / 2) - 1)).clamp_min(_COLOUR_MIN_WIDTH * _N_FFT / 2).long()
    low, high = (bins - half_width).clamp_min(0), (bins + half_width + 1).clamp_max(len(bins))
    so_far = pad(power.cumsum(-1), (1, 0))
    smooth = (so_far[:, high] - so_far[:, low]) / (high - low)
    least = 10 ** (-_MOST_BOOST_DB / 10) * smooth.amax(-1, keepdim=True) + torch.finfo(cut.dtype).tiny
    return minimum_phase(-0.5 * (smooth + least).log().float())
