"""Finding speech that a corpus holds twice, whatever its container, level, rate or codec.

Every 10 ms gets a 32-bit code of how the energy moves between bands (after Haitsma and Kalker, "A Highly Robust
Audio Fingerprinting System", 2002). Equal codes propose where a clip may repeat an earlier one, and the waveforms
decide. One sort finds the codes, and each clip gets a fixed number of comparisons, so no step visits all pairs.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

from relrir_torch.dsp.bands import SAMPLE_RATE_HZ
from relrir_torch.progress import ProgressBar

# How the codes are made.
_DECIMATION = 4  # The codes read only what lies below 2 kHz, which every codec keeps.
_HOP_SAMPLES = SAMPLE_RATE_HZ // 100  # There is one code every 10 ms.
_WINDOW_BINS = 512  # After decimation this is 128 ms, so that a shift of half a hop changes few bits.
_BAND_EDGES = 32 + 6 * np.arange(34)  # These bins bound 33 bands from 250 to 1,800 Hz, whose neighbours give 32 bits.
_CHANGE_HOPS = 4  # A bit compares spectra that are this far apart.

# How a proposed repeat is checked: first by the codes around it, and then by the waveforms.
_CONTEXT_HOPS = np.arange(-40, 41, 4)  # The codes within 0.4 s on either side are compared.
_MAX_BIT_ERRORS = 0.3  # A repeat's codes differ in a smaller share of their bits. Unrelated codes differ in half.
_MAX_COMPARISONS = 12  # Waveforms are slow to compare, so each clip gets no more tries than this.
_COMPARED_SAMPLES = SAMPLE_RATE_HZ  # One second of the waveforms is compared.
_COMPARED_SHARE = 0.7  # Of a clip that is too short to give a second, this share is compared.
_SLACK_SAMPLES = 2 * _HOP_SAMPLES  # The codes place a repeat only to within a hop or two.
_MIN_CORRELATION = 0.8  # Waveforms that correlate better than this are one sound. It allows for a codec's noise.


def repeated_clips(clips: Sequence[np.ndarray]) -> list[int]:
    """The clips, each int16 at 16 kHz, that share a second of sound with an earlier one, or most of a shorter clip."""
    parts = [_codes(clip) for clip in ProgressBar(clips, desc="looking for repeats", unit="clip", delay=2)]
    starts = np.cumsum([0, *map(len, parts)])
    codes = np.concatenate(parts)
    distinct, first_places = np.unique(codes, return_index=True)
    repeated = []
    for index, clip in enumerate(clips):
        earliest = first_places[distinct.searchsorted(parts[index])]
        hops = np.flatnonzero(earliest < starts[index])
        errors = _bit_errors(codes, starts[index] + hops, earliest[hops])
        for hop in _likeliest(hops, errors):
            other = int(starts.searchsorted(earliest[hop], "right")) - 1
            if _sound_alike(clip, hop * _HOP_SAMPLES, clips[other], (earliest[hop] - starts[other]) * _HOP_SAMPLES):
                repeated.append(index)
                break
    return repeated


def _codes(clip: np.ndarray) -> np.ndarray:
    """One uint32 for each hop. A bit says whether the difference between two neighbouring bands has grown."""
    low = signal.resample_poly(clip.astype(np.float32), 1, _DECIMATION)
    frames = sliding_window_view(low, _WINDOW_BINS)[:: _HOP_SAMPLES // _DECIMATION]
    power = np.abs(fft.rfft(frames * np.hanning(_WINDOW_BINS).astype(np.float32))) ** 2
    slope = np.diff(np.add.reduceat(power, _BAND_EDGES, 1)[:, :-1])
    return np.packbits(slope[_CHANGE_HOPS:] > slope[:-_CHANGE_HOPS]).view(np.uint32)


def _bit_errors(codes: np.ndarray, places: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of bits that differ around each pair of places, on the side where fewer do, since a clip may end."""
    own, other = (codes.take(each[:, None] + _CONTEXT_HOPS, mode="clip") for each in (places, others))
    differing = np.unpackbits((own ^ other)[..., None].view(np.uint8), -1).mean(-1)
    return np.minimum(differing[:, _CONTEXT_HOPS <= 0].mean(-1), differing[:, _CONTEXT_HOPS >= 0].mean(-1))


def _likeliest(hops: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A few of the plausible hops, spread over the clip: copies lose different frames as pauses, here and there."""
    plausible = hops[errors < _MAX_BIT_ERRORS]
    return plausible[:: max(-(-len(plausible) // _MAX_COMPARISONS), 1)]


def _sound_alike(clip: np.ndarray, place: int, other: np.ndarray, other_place: int) -> bool:
    """Whether the waveforms around two places match, in either polarity and to within a few hops."""
    length = min(_COMPARED_SAMPLES, round(_COMPARED_SHARE * min(len(clip), len(other))))
    before, after = min(place, other_place), min(len(clip) - place, len(other) - other_place)
    if before + after < length:
        return False
    start, slack = int(np.clip(-length // 2, -before, after - length)), _SLACK_SAMPLES
    own = clip[place + start :][:length].astype(float)
    around = np.pad(other, slack)[other_place + start :][: length + 2 * slack].astype(float)
    products = signal.correlate(around, own, "valid", "fft")
    lag = np.abs(products).argmax()
    return bool(abs(products[lag]) > _MIN_CORRELATION * np.linalg.norm(own) * np.linalg.norm(around[lag:][:length]))
