"""Lags at which the far recording may hold the near one's sound.

Pieces of the near recording are whitened and correlated with the far one, each on its own, so that drift does no
harm and one chirp is enough. Every piece then votes. A vote saturates, so the lag that explains the most pieces
wins, and not the one at which two devices' own loud copies of one sound happen to meet.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import ifft, rfft
from scipy.ndimage import maximum_filter1d

from relrir_torch.progress import ProgressBar
from relrir_torch.ranging.listening import FOCUS_WIDTH_HZ, LEVELS_PER_S, MIN_DURATION_S, BandRecording
from relrir_torch.ranging.refusals import Conclusive, NoMatch, Unrelated, unrelated

MAX_OFFSET_S = 30.0  # The recordings may start this far apart. The search takes longer the more is allowed.
MAX_EXCERPT_SAMPLES = 480_000  # This much is analysed at once: 30 s of audible sound, or 10 s of the inaudible band.

_SEARCH_MARGIN_S = 1  # The search goes this far beyond `MAX_OFFSET_S`, to allow for flight and drift.
_MAX_WINDOWS = 6  # The search gives up after this many windows, which bounds its time on unrelated recordings.
_LAGS_PER_WINDOW = 6  # A sound that repeats matches at several lags, and the best may not be the true one.
_MAX_REPEATS = 300  # This many lags of a sound that repeats are compared, which bounds the time.
_MIN_RIVAL_SHARE = 0.4  # Two sounds that are matched one sound late still have half their energy.
_MIN_SHARE_OF_BEST = 0.25  # A lag with fewer votes than this share of the best one's is not offered.
_MIN_REPEAT_SHARE = 0.15  # A repeat matches at least this well, in power. The harmonic of a sweep matches far less.
_LAG_SEPARATION_S = 0.1  # Lags that are closer than this belong to one sound and its echoes.

_PIECE_S = 0.64  # A longer piece would stand out of more noise, but a large drift would smear it.
_MAX_PIECES = 20  # This many pieces vote, which bounds the time.
_LOUDEST_PIECES = 6  # This many of the loudest pieces always vote, since the sound may be a single chirp.
_PIECE_RANGE_DB = 60  # Quieter pieces are silence. The other device's turn may be 40 dB below one's own.
_FADE_S = 0.01  # Each cut is faded, since two abrupt ends would match each other like a click.

_WHITENING_BINS = 64  # Spectra are divided by their mean magnitude over this many bins, which is 50 Hz.
_MAX_BIN_OVER_MEAN = 2  # No whitened bin counts for more than this, so that a hum or a note cannot decide alone.
_EMPTY_BIN_SHARE = 1e-3  # Bins more than 60 dB below the strongest are empty, and are not raised further.

_CELL_S = 0.008  # Scores are kept for lags this far apart, each the highest of its cell.
_CHANCE_CELLS = 8  # Chance is judged from this many cells to either side, since speech makes it vary with the lag.
_CHANCE_PEAK = 7  # Noise alone takes a cell's peak power to this many times its mean in about 3% of the cells.
_HALF_VOTE_EXCESS = 20  # A peak that exceeds `_CHANCE_PEAK` by this much gets half a vote.
_MIN_HEARD_PIECES = 2  # One piece may match by chance, as two clicks do.
_TIE_BREAK_VOTES = 0.02  # Each factor of e in a peak adds this many votes, so that the closer of two matches wins.


@dataclass(frozen=True)
class LagCandidate:
    """A guess that the near recording's sound in `window`, in its samples, is `lag_s` later in the far one.

    It `has_rivals` if other lags got votes too, as they do for a sound that repeats.
    """

    window: range
    lag_s: float
    has_rivals: bool = False


def search[Result](
    near: BandRecording,
    far: BandRecording,
    attempt: Callable[[LagCandidate], Result],
    *,
    expected_s: tuple[float, float] | None = None,
    spread_s: float = _CELL_S,
    from_start: bool = False,
    anywhere: bool = False,
) -> Result:
    """Call `attempt` with one candidate lag after another, and return its first result.

    Args:
        near: The recording beside the loudspeaker.
        far: The other recording.
        attempt: It raises `NoMatch` to ask for the next candidate, unless that is `Conclusive`.
        expected_s: The range of lags that physics allows. A match there is tried first if it is nearly as good
            as the best, which settles a sound that repeats.
        spread_s: How far to either side of a lag the pieces that vote for it may lie.
        from_start: Search the near recording in order of time. By default its loudest parts come first.
        anywhere: If one recording is no longer than an excerpt, look for it in all of the other before giving up.

    Raises:
        NoMatch: Every attempt failed. This is the first failure that names a cause other than `Unrelated`, if any.
    """
    failures = []
    distant = _distant_candidates(near, far) if anywhere and min(len(near), len(far)) <= MAX_EXCERPT_SAMPLES else ()
    for candidate in itertools.chain(_candidates(near, far, expected_s, spread_s, from_start), distant):
        try:
            return attempt(candidate)
        except Conclusive:
            raise
        except NoMatch as failure:
            failures.append(failure.with_traceback(None))  # A traceback would keep the attempt's spectra in memory.
    named = (each for each in failures if not isinstance(each, Unrelated))
    raise next(named, unrelated(near.recording, far.recording))


def best_lag_s(
    near: BandRecording, far: BandRecording, levels_db: np.ndarray, earliest_s: float, latest_s: float
) -> float | None:
    """The best lag in a narrow range, or None if there is none. Only sound with finite `levels_db` is matched."""
    lags_s = _lags_s(near, far, levels_db, earliest_s, latest_s, _CELL_S)
    return lags_s[0] if lags_s else None


def is_heard(near: BandRecording, far: BandRecording, candidate: LagCandidate, spread_s: float) -> bool:
    """Whether several pieces peak beyond chance within `spread_s` of the lag. That holds for a moving device too."""
    start_s, stop_s = candidate.window.start / near.rate_hz, candidate.window.stop / near.rate_hz
    pieces = _choose_pieces(levels_within(near.focus_levels_db(near.focus_hz), start_s, stop_s))
    excess = _excess_over_chance(near, far, pieces, candidate.lag_s - spread_s, candidate.lag_s + spread_s)
    return bool((excess.max(-1) > _HALF_VOTE_EXCESS).sum() >= _MIN_HEARD_PIECES)


def repeats(
    near: BandRecording, far: BandRecording, span: range, lag_s: float, min_period_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """The lags at which the far recording holds the sound of `span`, and the share of the best one's energy at each.

    The lags rise. They include `lag_s`, unless it matches far less than the best, as the harmonic of a sweep does.
    """
    levels_db = levels_within(near.focus_levels_db(near.focus_hz), span.start / near.rate_hz, span.stop / near.rate_hz)
    earliest_s = max(lag_s - MAX_OFFSET_S, -span.stop / near.rate_hz)
    found_s = _lags_s(near, far, levels_db, earliest_s, lag_s + MAX_OFFSET_S, _CELL_S, None, _MAX_REPEATS, min_period_s)
    lags_s = np.sort([lag_s, *(each for each in found_s if abs(each - lag_s) > min_period_s)])
    pieces = _choose_pieces(levels_db)
    if not len(pieces):
        return lags_s, np.ones(1)
    # A code's symbols match at many lags, and whitening discounts them. Whitening the far sound would hide its level.
    played = _whitened(_cuts(near, pieces, 0), near.full_rate_hz, near.focus_hz)
    energy = _matched_energy(played, far, pieces, lags_s, near.focus_hz, margin_s=2 * _FADE_S)
    shares = energy / (energy.max() + 1e-30)
    return lags_s[shares >= _MIN_RIVAL_SHARE], shares[shares >= _MIN_RIVAL_SHARE]


def match_strength(near: BandRecording, far: BandRecording) -> float:
    """How far the loudest pieces peak above both sides of their best lag, added up in power.

    A chirp at a wrong rate gives a broad ridge, and a sound's start gives an edge. Neither has two quiet sides.
    """
    pieces = _choose_pieces(near.focus_levels_db(near.focus_hz), _LOUDEST_PIECES)
    excess = _excess_over_chance(near, far, pieces, -MAX_OFFSET_S, MAX_OFFSET_S, np.maximum)
    # The lag of a turn differs from that of the other device's by twice the flight.
    return float(maximum_filter1d(excess, round(_LAG_SEPARATION_S / _CELL_S)).sum(0).max())


def levels_within(levels_db: np.ndarray, start_s: float, stop_s: float) -> np.ndarray:
    """The same levels, with minus infinity outside that time."""
    time_s = (np.arange(len(levels_db)) + 0.5) / LEVELS_PER_S
    return np.where((time_s >= start_s) & (time_s < stop_s), levels_db, -np.inf)


def _candidates(
    near: BandRecording, far: BandRecording, expected_s: tuple[float, float] | None, spread_s: float, from_start: bool
) -> Iterator[LagCandidate]:
    max_lag_s = MAX_OFFSET_S + _SEARCH_MARGIN_S
    within = range(min(len(near), len(far) + round(max_lag_s * near.rate_hz)))
    for window in _windows(near, within, from_start):
        start_s, stop_s = window.start / near.rate_hz, window.stop / near.rate_hz
        levels_db = levels_within(near.focus_levels_db(near.focus_hz), start_s, stop_s)
        earliest_s, latest_s = max(-max_lag_s, -stop_s), min(max_lag_s, far.duration_s - start_s)
        lags_s = _lags_s(near, far, levels_db, earliest_s, latest_s, spread_s, expected_s)
        for lag_s in lags_s:
            yield LagCandidate(window, lag_s, len(lags_s) > 1)


def _distant_candidates(near: BandRecording, far: BandRecording) -> Iterator[LagCandidate]:
    """The best lag in each part of the recordings that lies over `MAX_OFFSET_S` from the other's start."""
    parts = [
        (range(len(near))[start : start + MAX_EXCERPT_SAMPLES], far_s)
        for start in range(0, len(near), MAX_EXCERPT_SAMPLES)
        for far_s in np.arange(0, far.duration_s, MAX_OFFSET_S)
    ]
    for window, far_s in ProgressBar(parts, "searching", delay=2, leave=False):
        start_s, stop_s = window.start / near.rate_hz, window.stop / near.rate_hz
        earliest_s, latest_s = far_s - stop_s, min(far_s + MAX_OFFSET_S, far.duration_s) - start_s
        if max(-earliest_s, latest_s) > MAX_OFFSET_S + _SEARCH_MARGIN_S:
            levels_db = levels_within(near.focus_levels_db(near.focus_hz), start_s, stop_s)
            lags_s = _lags_s(near, far, levels_db, earliest_s, latest_s, _CELL_S)
            if lags_s:
                yield LagCandidate(window, lags_s[0], len(lags_s) > 1)


def _windows(near: BandRecording, within: range, from_start: bool) -> Iterator[range]:
    """Windows that do not overlap. Each unsearched part offers one, and the loudest of those comes next."""

    def loudness(window: range) -> float:
        samples_per_level = near.rate_hz // LEVELS_PER_S
        return (10 ** (near.levels_db[window.start // samples_per_level : window.stop // samples_per_level] / 20)).sum()

    unsearched = [within]
    for _ in range(_MAX_WINDOWS):
        unsearched = [part for part in unsearched if len(part) >= MIN_DURATION_S * near.rate_hz]
        if not unsearched:
            return
        windows = [
            part[:MAX_EXCERPT_SAMPLES] if from_start else near.loudest(MAX_EXCERPT_SAMPLES, part) for part in unsearched
        ]
        window = max(windows, key=loudness)
        part = unsearched.pop(windows.index(window))
        unsearched += [range(part.start, window.start), range(window.stop, part.stop)]
        yield window


def _lags_s(
    near: BandRecording,
    far: BandRecording,
    levels_db: np.ndarray,
    earliest_s: float,
    latest_s: float,
    spread_s: float,
    expected_s: tuple[float, float] | None = None,
    most: int = _LAGS_PER_WINDOW,
    separation_s: float = _LAG_SEPARATION_S,
) -> list[float]:
    """The lags with the most votes, best first."""
    pieces = _choose_pieces(levels_db)
    if not len(pieces) or latest_s <= earliest_s:
        return []
    excess = _excess_over_chance(near, far, pieces, earliest_s, latest_s)
    spread, separation = round(spread_s / _CELL_S), round(separation_s / _CELL_S)
    nearby = sliding_window_view(np.pad(excess, ((0, 0), (spread, spread))), 2 * spread + 1, -1).max(-1)
    votes = (nearby / (nearby + _HALF_VOTE_EXCESS) + _TIE_BREAK_VOTES * np.log1p(nearby)).sum(0)
    strength, least_votes = np.log1p(excess).sum(0), _MIN_SHARE_OF_BEST * votes.max()
    cells: list[int] = []
    while len(cells) < most and votes.max() > least_votes:
        top = int(votes.argmax())
        first = max(top - spread, 0)
        cells.append(first + int(strength[first : top + spread + 1].argmax()))
        votes[max(cells[-1] - spread - separation, 0) : cells[-1] + spread + separation + 1] = 0

    lags_s = earliest_s + (np.arange(len(strength)) + 0.5) * _CELL_S
    if expected_s and cells:
        allowed = strength * (lags_s >= expected_s[0]) * (lags_s <= expected_s[1])
        cell = int(allowed.argmax())
        is_best = abs(cell - cells[0]) <= separation
        if allowed[cell] and (is_best or _is_repeat(near, far, pieces, lags_s[cell], lags_s[cells[0]])):
            cells = [cell, *(other for other in cells if abs(other - cell) > separation)]
    return lags_s[cells].tolist()


def _is_repeat(near: BandRecording, far: BandRecording, pieces: np.ndarray, lag_s: float, best_lag_s: float) -> bool:
    """Whether a lag matches nearly as much energy as the best one. Whitening would hide the difference."""
    played = _focus_spectra(_cuts(near, pieces, 0), near.full_rate_hz, near.focus_hz)
    energy, best_energy = _matched_energy(played, far, pieces, np.array([lag_s, best_lag_s]), near.focus_hz)
    return bool(energy >= _MIN_REPEAT_SHARE * best_energy)


def _matched_energy(
    played: np.ndarray, far: BandRecording, pieces: np.ndarray, lags_s: np.ndarray, focus_hz: int, margin_s: float = 0.0
) -> np.ndarray:
    """For each lag, the energy around it in the correlation of the pieces' spectra `played` with the far recording."""
    radius = round(2 * _CELL_S * FOCUS_WIDTH_HZ)
    around = round(margin_s * FOCUS_WIDTH_HZ) + np.arange(-radius, radius)
    heard = (_focus_spectra(_cuts(far, pieces, lag_s, margin_s), far.full_rate_hz, focus_hz) for lag_s in lags_s)
    return np.array([(np.abs(ifft(each * played.conj())[:, around]) ** 2).sum() for each in heard])


def _cuts(recording: BandRecording, pieces: np.ndarray, late_s: float, margin_s: float = 0.0) -> np.ndarray:
    """The samples of the pieces, `late_s` later and with a margin at both ends. Shape (pieces, time)."""
    rate_hz = recording.full_rate_hz
    starts = np.rint((pieces * _PIECE_S + late_s - margin_s) * rate_hz).astype(int)
    return np.stack([recording.full_band(start, round((_PIECE_S + 2 * margin_s) * rate_hz)) for start in starts])


def _choose_pieces(levels_db: np.ndarray, most: int = _MAX_PIECES) -> np.ndarray:
    """The pieces that vote, in order. Piece k starts at k·`_PIECE_S`."""
    piece_of_level = ((np.arange(len(levels_db)) + 0.5) / LEVELS_PER_S / _PIECE_S).astype(int)
    energy = np.bincount(piece_of_level, 10 ** (levels_db / 10))
    sounding = np.flatnonzero(energy > energy.max() * 10 ** (-_PIECE_RANGE_DB / 10))
    if len(sounding) <= most:
        return sounding
    loudest = np.argsort(energy)[-_LOUDEST_PIECES:]
    # The louder pieces are the likelier to hold a turn, so the quietest are left out first.
    others = np.setdiff1d(np.intersect1d(sounding, np.argsort(energy)[-2 * most :]), loudest)
    spread = np.linspace(0, len(others) - 1, most - _LOUDEST_PIECES).round().astype(int)
    return np.union1d(loudest, others[spread])


def _excess_over_chance(
    near: BandRecording,
    far: BandRecording,
    pieces: np.ndarray,
    earliest_s: float,
    latest_s: float,
    side: np.ufunc = np.minimum,
) -> np.ndarray:
    """How far each piece's correlation peaks above chance in each cell of lags, shape (pieces, cells).

    `side` chooses which side of a peak shows chance. Echoes fill one side of a true peak, so it is usually the quieter.
    """
    n_blocks, cells_per_block = math.ceil((latest_s - earliest_s) / _PIECE_S), round(_PIECE_S / _CELL_S)
    near_length, far_length = (round(_PIECE_S * each.full_rate_hz) for each in (near, far))
    cuts = np.stack([near.full_band(piece * near_length, near_length) for piece in pieces])
    near_spectra = _whitened(cuts, near.full_rate_hz, near.focus_hz).conj()

    # Block k of the far recording is two pieces long, and starts `earliest_s` after piece k.
    far_start = round(earliest_s * far.full_rate_hz)
    blocks = np.unique(pieces[:, None] + np.arange(n_blocks))
    starts = far_start + blocks * far_length
    is_inside = (starts > -2 * far_length) & (starts < far.duration_s * far.full_rate_hz)
    blocks, starts = blocks[is_inside], starts[is_inside]
    excess = np.zeros((len(pieces), n_blocks, cells_per_block), np.float32)
    if len(blocks):
        cuts = np.stack([far.full_band(start, 2 * far_length) for start in starts])
        far_spectra = _whitened(cuts, far.full_rate_hz, near.focus_hz)
        for row, piece in enumerate(pieces):
            first, stop = np.searchsorted(blocks, [piece, piece + n_blocks])
            if first < stop:
                excess[row, blocks[first:stop] - piece] = _peak_excess(
                    far_spectra[first:stop] * near_spectra[row], side
                )
    return excess.reshape(len(pieces), -1)[:, : math.ceil((latest_s - earliest_s) / _CELL_S)]


def _focus_spectra(cuts: np.ndarray, rate_hz: int, focus_hz: int) -> np.ndarray:
    """The focus band of cuts (cuts, time), at the same frequencies whatever the rate. Shape (cuts, bins)."""
    fade = np.linspace(0, 1, round(_FADE_S * rate_hz), dtype=np.float32)
    cuts[:, : len(fade)] *= fade
    cuts[:, -len(fade) :] *= fade[::-1]
    first, n_bins = round(2 * _PIECE_S * focus_hz), round(2 * _PIECE_S * FOCUS_WIDTH_HZ)
    return rfft(cuts, round(2 * _PIECE_S * rate_hz))[:, first : first + n_bins]


def _whitened(cuts: np.ndarray, rate_hz: int, focus_hz: int) -> np.ndarray:
    """`_focus_spectra` with a nearly flat magnitude."""
    spectra = _focus_spectra(cuts, rate_hz, focus_hz).reshape(len(cuts), -1, _WHITENING_BINS)
    size = np.abs(spectra)
    mean = size.mean(-1, keepdims=True)
    floor = _EMPTY_BIN_SHARE * mean.max(1, keepdims=True) + np.float32(1e-20)
    return (spectra * (1 / (np.maximum(mean, size / _MAX_BIN_OVER_MEAN) + floor))).reshape(len(cuts), -1)


def _peak_excess(cross: np.ndarray, side: np.ufunc) -> np.ndarray:
    """From cross-spectra (blocks, bins), each cell's peak power over chance, less `_CHANCE_PEAK`. (blocks, cells)."""
    envelope = np.abs(ifft(cross, overwrite_x=True))
    power = np.square(envelope, out=envelope).reshape(len(cross), 2 * round(_PIECE_S / _CELL_S), -1)
    n_cells = power.shape[1] // 2  # The lags of the second half have wrapped around.
    mean = power @ np.full(power.shape[-1], 1 / power.shape[-1], np.float32)
    margin = _CHANCE_CELLS + 1
    running = np.cumsum(np.concatenate([mean[:, -margin - 1 :], mean[:, : n_cells + margin]], 1), 1, dtype=float)
    means = (running[:, _CHANCE_CELLS:] - running[:, :-_CHANCE_CELLS]) / _CHANCE_CELLS
    chance = np.maximum(side(means[:, :n_cells], means[:, -n_cells:]), np.median(mean, 1, keepdims=True))
    # Torch finds the maxima of such short rows several times faster than NumPy.
    height = torch.from_numpy(power)[:, :n_cells].amax(-1).numpy()
    return np.maximum(height / (chance + 1e-30) - _CHANCE_PEAK, 0)
