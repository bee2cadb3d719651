"""The stretch in which a one-way pair holds one sound and its echo, and nothing else that was played.

Timing needs only the moments that match. A model reads the whole response, and any other moment spoils that. The
near file often is what was played, and then the far one may hold it several times, only in part, or with more after it.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from relrir_torch.dsp import convolve, excerpt, fft_size
from relrir_torch.identify.clock import GUARD_TAPS
from relrir_torch.identify.wiener import wiener
from relrir_torch.pair import MicPair
from relrir_torch.ranging.align.alignment import Alignment, align, align_loudest
from relrir_torch.ranging.align.frames import BAND_BINS, FRAME_S, HOP_S, Phases, mean_power, peak_sigma
from relrir_torch.ranging.align.search import LagCandidate, repeats
from relrir_torch.ranging.excerpt import FULL_EXCERPT_S, clock_of, read_pair, steady_span
from relrir_torch.ranging.listening import ECHO_S, BandRecording
from relrir_torch.ranging.refusals import NoMatch, unrelated

_MAX_SHORT_S = 1.9  # A shorter sound has too few frames to show a move, or where it stops matching.
_MAX_SWEEP_BAND_SHARE = 0.35  # A sweep passes a typical band within this share of its time. Speech comes back to it.
_BULK = (0.05, 0.95)  # A band sounds between the times at which it has had these shares of its energy.
_SOUND_SHARE = 3e-3  # Moments and bands 25 dB below the loudest are outside the sound.
_BACKGROUND_QUANTILE = 0.1  # Noise is what this quietest share of the time holds.
_OVER_BACKGROUND = 4  # A sound has this many times the power of that noise.
_N_BANDS = 64  # The sound's spectrum is taken in this many bands.
_RUMBLE_BANDS = 3  # The lowest are left out, since rumble and hum may be far louder than the sound.
_LEVEL_S = 0.01  # Levels are taken this often.
_SMOOTHED_LEVELS = 3  # The far levels are averaged over this many, so that a narrow band's ripple makes no peak.

# A match that is closer than the sound is long is an echo, and no repetition. That rule holds within these times.
_MIN_PERIODS_S = (0.032, 0.15)
_AS_GOOD_SHARE = 0.95  # A long sound keeps its lag if that matches this share of the best one's energy.
_WHOLE_REPEAT_SHARE = 0.8  # A repetition that matches less of the best one's energy is incomplete.
_MAX_TRIED_REPEATS = 3  # If this many cannot be aligned, the one that was found first is kept.
_EDGE_LEVELS = 20  # The far level at each end of the sound is the highest of this many.
_BUILD_UP_LEVELS = 5  # The echo of a brief sound may still grow for this long after it.
_FALL_LEVELS = 25  # Even a hall's echo has fallen by `_OTHER_SOUND_SHARE` this long after the sound.
_OTHER_SOUND_SHARE = 0.3  # Another sound is within 5 dB of the level at the nearer end of the sound.
_MIN_RISE = 2.5  # A level that rises by this factor is no echo.
_GOES_ON_SHARE = 0.8  # The sound goes on if this share of the levels after it are as loud as another sound.
_CLEAR_OVER_NOISE = 16  # They must also have this many times the power of the noise, which rumble makes uneven.

_MAX_BRIEF_FRAMES = 4  # A sound that fills more frames does not match another by chance.
_MIN_OVER_REVERSED = 1.6  # A brief sound matches this many times as well as it would backwards.
_CLICK_SHARE = 0.5  # A click matches itself backwards this well, so that test says nothing of it.

_FIT_TAPS = GUARD_TAPS + 1600  # This filter explains most of an echo, and is quick to fit.
_MIN_FIT_S = 0.34  # In less time such a filter would explain any sound.
_CUT_STEP_S = 0.05  # A cut is tried this often.
_MIN_GAIN_FROM_CUT = 3  # A sound is cut only if that makes the filter this many times as precise.

_MIN_UNHEARD_SHARE = 0.15  # A talker may hide an end with less of the sound, and it does little harm.
_MIN_UNHEARD_REPEAT_SHARE = 0.03  # The same for a sound that repeats, of which one repetition may be missing.
_MIN_HEARD_SIGMA = 6  # Frames that share no sound add up to a peak of about 3.5 by chance.
_BORDER_FRAMES = 2  # This many frames beside the last that was heard may hold some of its sound.
_UNHEARD_LEAD_S = 1.5 * HOP_S  # The first frame that was not heard may be this long after the sounds part.


def align_sound(near: BandRecording, far: BandRecording, candidate: LagCandidate) -> Alignment:
    """`align_loudest`, with a stricter test of a brief sound, which resembles any knock or burst."""
    alignment = align_loudest(near, far, candidate)
    phases = alignment.phases
    if len(phases.hops) <= _MAX_BRIEF_FRAMES:
        # Played backwards, the sound keeps its spectrum and its length, so it shows how well another would match.
        loudest = phases.weight.argmax()
        played = alignment.frames.near[loudest, np.rint(phases.frequency_hz * FRAME_S).astype(int)]
        reversal, heard = np.exp(2j * np.angle(played)), phases.values[loudest]
        is_click = peak_sigma(np.abs(heard) * reversal) > _CLICK_SHARE * peak_sigma(np.abs(heard))
        if not is_click and peak_sigma(phases.values.sum(0)) < _MIN_OVER_REVERSED * peak_sigma(heard * reversal):
            raise unrelated(near.recording, far.recording)
    return alignment


def on_shared_sound(alignment: Alignment, may_repeat: bool) -> Alignment:
    """The alignment with `shared` set, at another lag if the sound repeats and is clearer there.

    A long sound that both recordings hold alike comes back unchanged.
    """
    near, is_repeated = alignment.near, False
    sound = _sound_in(alignment)
    is_short = len(sound) < _MAX_SHORT_S * near.rate_hz
    needs_echo = is_short or _is_sweep(alignment.phases)
    if may_repeat:
        min_period_s = float(np.clip(len(sound) / near.rate_hz, *_MIN_PERIODS_S))
        lags_s, shares = repeats(near, alignment.far, alignment.span, alignment.strongest_s, min_period_s)
        if needs_echo:
            alignment = _aligned_at(alignment, _clearest_first(alignment, sound, lags_s, shares))
        elif alignment.strongest_s not in lags_s[shares > _AS_GOOD_SHARE]:
            alignment = _aligned_at(alignment, lags_s[np.argsort(-shares)])
        sound, is_repeated = _sound_in(alignment), len(lags_s) > 1

    whole = _with_echo(alignment, sound) if needs_echo else steady_span(alignment)
    shared = whole if needs_echo else _without_unheard_ends(alignment, whole, is_repeated)
    if needs_echo or is_repeated:
        shared = _without_other_sound(alignment, shared, sound, is_repeated)
    if is_short:
        shared = _matching_part(alignment, shared, sound)
        if shared != whole:
            alignment = _aligned_within(alignment, shared)
    if needs_echo and alignment.course.steps:
        steady = steady_span(alignment)
        shared = range(max(shared.start, steady.start), min(shared.stop, steady.stop)) or steady
    if not needs_echo and shared == whole and len(shared) >= _MAX_SHORT_S * near.rate_hz:
        return alignment
    return replace(alignment, shared=shared, may_move=is_short)


def _aligned_at(alignment: Alignment, lags_s: np.ndarray) -> Alignment:
    """The alignment at the first of these lags that gives one."""
    for lag_s in lags_s[:_MAX_TRIED_REPEATS]:
        if lag_s == alignment.strongest_s:
            break
        with suppress(NoMatch):
            return align_sound(alignment.near, alignment.far, LagCandidate(alignment.span, lag_s))
    return alignment


def _aligned_within(alignment: Alignment, shared: range) -> Alignment:
    """Align again as if both recorders had stopped where `shared` ends, since a frame with other sound misleads."""
    near, far, lag_s = alignment.near, alignment.far, alignment.strongest_s
    stop_s = (shared.stop - _guard(near)) / near.rate_hz
    stopped_near = replace(near, recording=near.recording.until(stop_s))
    stopped_far = replace(far, recording=far.recording.until(stop_s + lag_s))
    span = range(max(shared.start, alignment.span.start), min(shared.stop, alignment.span.stop))
    try:
        return replace(align(stopped_near, stopped_far, span, lag_s), near=near, far=far)
    except NoMatch:
        return alignment


def _sound_in(alignment: Alignment) -> range:
    """The near samples from the sound's start to its end. A steady sound fills the alignment's span."""
    near, span, phases = alignment.near, alignment.span, alignment.phases
    samples = near.read(span.start, span.stop)
    levels, size = _levels(_in_band_of(samples, samples), near.rate_hz), round(_LEVEL_S * near.rate_hz)
    least = max(_SOUND_SHARE * levels.max(), _OVER_BACKGROUND * np.quantile(levels, _BACKGROUND_QUANTILE))
    if least >= levels.max() / _OVER_BACKGROUND:
        return span
    first, last = np.flatnonzero(levels > least)[[0, -1]]
    sound = span[first * size : (last + 1) * size]
    # A knock on the near device may be all that stands out. The frames are weighed by what the far one heard too.
    heard_s = np.ptp(phases.time_s[phases.weight > phases.weight.max() / 2])
    return sound if heard_s < len(sound) / near.rate_hz + 2 * ECHO_S else span


def _is_sweep(phases: Phases) -> bool:
    """Whether each frequency sounds only once, and briefly. Then the last ones need the echo after the sound."""
    so_far = mean_power(phases.values.astype(np.complex64), BAND_BINS).cumsum(0)
    so_far = so_far[:, so_far[-1] > _SOUND_SHARE * so_far[-1].max()]
    start_s, stop_s = (phases.time_s[(so_far >= share * so_far[-1]).argmax(0)] for share in _BULK)
    return bool(np.median(stop_s - start_s) < _MAX_SWEEP_BAND_SHARE * np.ptp(phases.time_s))


def _clearest_first(alignment: Alignment, sound: range, lags_s: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The lags of the whole repetitions, ordered by the silence after them, and then by that before them."""
    lags_s, shares = (each[shares >= _WHOLE_REPEAT_SHARE] for each in (lags_s, shares))
    starts_s, stops_s = (lags_s + edge / alignment.near.rate_hz for edge in (sound.start, sound.stop))
    gaps_s = np.minimum(np.r_[starts_s, alignment.far.duration_s] - np.r_[0, stops_s], ECHO_S).round(1)
    return lags_s[np.lexsort((shares, gaps_s[:-1], gaps_s[1:]))[::-1]]


def _with_echo(alignment: Alignment, sound: range) -> range:
    """The alignment's span, widened to the sound's echo and to a full excerpt, as far as the far recording goes."""
    span, rate_hz = alignment.span, alignment.near.rate_hz
    lag = round(alignment.strongest_s * rate_hz)
    stop = max(span.stop, min(sound.stop + _guard(alignment.near) + round(ECHO_S * rate_hz), len(alignment.far) - lag))
    return range(min(span.start, max(stop - round(FULL_EXCERPT_S * rate_hz), -lag)), stop)


def _without_other_sound(alignment: Alignment, span: range, sound: range, is_repeated: bool) -> range:
    """`span` without what the loudspeaker played before or after the near sound, judged by the far device's level.

    Unless the sound `is_repeated`, only what follows it without a pause counts. A talker is noise, and stays.
    """
    near, rate_hz = alignment.near, alignment.near.rate_hz
    size, lag = round(_LEVEL_S * rate_hz), round(alignment.strongest_s * rate_hz)
    first, stop = (np.clip([sound.start - span.start, sound.stop - span.start], 0, len(span)) // size).tolist()
    if not 0 < stop - first < len(span) // size:
        return span
    played = near.read(sound.start, sound.stop)
    heard = _in_band_of(played, alignment.far.read(span.start + lag, span.stop + lag))
    levels = ndimage.uniform_filter1d(_levels(heard, rate_hz), _SMOOTHED_LEVELS)
    own, edge = levels[first : stop + _BUILD_UP_LEVELS], _EDGE_LEVELS + _BUILD_UP_LEVELS
    start, end = span.start, span.stop

    early = max(first - _SMOOTHED_LEVELS - _guard(near) // size, 0)  # The first arrival may be a guard early.
    before = np.flatnonzero(levels[:early] > _OTHER_SOUND_SHARE * own[:edge].max())
    if is_repeated and len(before):
        start += min(int(before[-1]) + round(ECHO_S / _LEVEL_S), first) * size

    after = levels[stop:]
    is_loud = after > _OTHER_SOUND_SHARE * own[-edge:].max()
    rises = np.flatnonzero(is_loud & (after > _MIN_RISE * np.minimum.accumulate(after)))
    if is_loud[_FALL_LEVELS:].any() and len(rises) and is_repeated:
        end = span.start + (stop + int(after[: rises[0]].argmin())) * size + _guard(near)
    elif len(after) > _FALL_LEVELS and is_loud[: 2 * _FALL_LEVELS].mean() > _GOES_ON_SHARE:
        # Under a sound that is no louder than the noise, the level stays up too.
        margin = round(FULL_EXCERPT_S * rate_hz)
        noise = _background(alignment.far, played, range(span.start + lag - margin, span.stop + lag + margin))
        if is_repeated or np.median(after[:_FALL_LEVELS]) > _CLEAR_OVER_NOISE * noise:
            end = sound.stop + _guard(near)
    return range(start, min(end, span.stop))


def _background(far: BandRecording, played: torch.Tensor, around: range) -> float:
    """The far device's level in the band of `played` in the quiet moments of `around`."""
    heard = far.read(max(around.start, 0), min(around.stop, len(far)))
    return float(np.quantile(_levels(_in_band_of(played, heard), far.rate_hz), _BACKGROUND_QUANTILE))


def _matching_part(alignment: Alignment, span: range, sound: range) -> range:
    """`span` without a start or an end in which the far device heard another sound, as after a code's preamble.

    A filter is fitted to each possible part. Its precision is the number of samples times their ratio of explained to
    unexplained power. That grows with the part until the sounds differ, because then no one filter fits.
    """
    near = alignment.near
    tried = range(max(span.start, sound.start), min(span.stop, sound.stop + _guard(near)))
    if len(tried) < (_MIN_FIT_S + _CUT_STEP_S) * near.rate_hz:
        return span
    # Other data of one alphabet match at other lags, which looks like steps.
    level = replace(alignment, course=replace(alignment.course, shift_s=np.zeros_like(alignment.course.shift_s)))
    pair = read_pair(near, alignment.far, tried, clock_of(level, tried)[0])
    rate_hz, n_samples = pair.sample_rate_hz, pair.near.shape[-1]
    lengths = torch.arange(n_samples, round(_MIN_FIT_S * rate_hz), -round(_CUT_STEP_S * rate_hz))
    starts, lengths = torch.cat([0 * lengths, n_samples - lengths]), lengths.repeat(2)
    is_inside = torch.arange(n_samples) < lengths[:, None]
    played, heard = (
        excerpt(each.expand(len(starts), -1), starts, n_samples) * is_inside
        for each in (pair.near[0], _in_band_of(pair.near[0], pair.far[0]))
    )
    taps = wiener(MicPair(played, heard, lengths, rate_hz), n_taps=_FIT_TAPS)
    left = (heard - convolve(played, taps)) * is_inside
    n_spare = lengths - _FIT_TAPS  # Each tap explains one sample of any sound.
    precision = n_spare * (heard.square().sum(-1) / left.square().sum(-1).clamp_min(1e-30) * n_spare / lengths - 1)
    best = precision.argmax()
    if not precision[best] > _MIN_GAIN_FROM_CUT * precision[0].abs():
        return span
    kept = int(lengths[best]) * near.rate_hz // rate_hz
    return range(tried.stop - kept, span.stop) if starts[best] else range(span.start, tried.start + kept)


def _without_unheard_ends(alignment: Alignment, span: range, is_repeated: bool) -> range:
    """`span` without a start or an end of the near sound of which the far recording holds no trace."""
    course, phases, rate_hz = alignment.course, alignment.phases, alignment.near.rate_hz
    # Noise may hide any frame, so only those count that should have matched. A repetition is as clear as the others.
    could_miss = (~course.is_kept | is_repeated) * phases.weight**2
    least = (_MIN_UNHEARD_REPEAT_SHARE if is_repeated else _MIN_UNHEARD_SHARE) * (phases.weight**2).sum()
    if could_miss.sum() < least:
        return span
    heard = np.flatnonzero(course.is_timed | (peak_sigma(phases.values) > _MIN_HEARD_SIGMA))
    if not len(heard):
        return span
    values = phases.advanced(course.delay_s)

    def is_unheard(frames: np.ndarray) -> bool:
        parts = (frames[border:] for border in range(_BORDER_FRAMES + 1))
        return any(
            could_miss[each].sum() > least and peak_sigma(values[each].sum(0)) < _MIN_HEARD_SIGMA for each in parts
        )

    start, stop = span.start, span.stop
    if is_unheard(np.arange(heard[0])[::-1]):
        start = max(start, round(course.time_s[heard[0] - 1 : heard[0] + 1].mean() * rate_hz))
    if is_unheard(np.arange(heard[-1] + 1, len(values))):
        stop = min(stop, round((course.time_s[heard[-1] + 1] - _UNHEARD_LEAD_S) * rate_hz))
    return range(start, stop) or span


def _guard(near: BandRecording) -> int:
    """How many of the near recording's samples the far sound is late in an excerpt."""
    return round(GUARD_TAPS * near.rate_hz / near.band.analysis_rate_hz)


def _in_band_of(sound: torch.Tensor, samples: torch.Tensor) -> torch.Tensor:
    """`samples` without the frequencies that `sound` lacks, and without rumble. All shapes are (time,)."""
    n_fft = fft_size(max(len(sound), len(samples)))
    power = torch.nn.functional.adaptive_avg_pool1d(torch.fft.rfft(sound, n_fft).abs().square()[None, None], _N_BANDS)
    power[..., :_RUMBLE_BANDS] = 0
    gain = power / (power + _SOUND_SHARE * power.max()).clamp_min(1e-30)
    gain = torch.nn.functional.interpolate(gain, n_fft // 2 + 1, mode="linear")[0, 0]
    return torch.fft.irfft(torch.fft.rfft(samples, n_fft) * gain, n_fft)[: len(samples)]


def _levels(samples: torch.Tensor, rate_hz: int) -> np.ndarray:
    size = round(_LEVEL_S * rate_hz)
    return samples.unfold(0, size, size).square().mean(-1).double().numpy()
