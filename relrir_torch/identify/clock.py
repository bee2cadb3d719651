"""Finding and undoing the offset and drift between two recorders' clocks.

Everything here counts in samples, so it works alike at any rate.
"""

import math
from dataclasses import dataclass

import torch
from torch.fft import irfft, rfft

from relrir_torch.dsp import excerpt, sample_at
from relrir_torch.errors import require
from relrir_torch.pair import MicPair

FRAME = 16384  # 150 ppm smears a Hann frame of this length by about one sample
MAX_DRIFT = 200e-6
# The strongest sound is put this far into the filter, since the direct sound may come before it.
GUARD_TAPS = 640
_HOP, _SMOOTHING = FRAME // 4, 128


@dataclass(frozen=True)
class Clock:
    """The sound at near sample n is at far sample `offset` + (1 + `drift`)·n, time of flight included."""

    offset: float
    drift: float = 0.0

    def far_position(self, near_position: float) -> float:
        """Where a near sample's sound is in the far recording."""
        return self.offset + (1 + self.drift) * near_position


def _phases(signal: torch.Tensor, hop: int) -> torch.Tensor:
    """Unit-magnitude spectra of Hann frames centred on 0, hop, 2·hop..., shape (frames, bins)."""
    frames = torch.nn.functional.pad(signal, (FRAME // 2, FRAME // 2)).unfold(-1, FRAME, hop)
    spectra = rfft(frames * torch.hann_window(FRAME, device=signal.device))
    # Bins that hold only rounding error are not signal, and would resemble each other.
    size = spectra.abs()
    return spectra / (size + 1e-5 * size.amax()).clamp_min(torch.finfo(size.dtype).tiny)


def find_offsets(near: torch.Tensor, far: torch.Tensor, earliest: int, latest: int, count: int = 1) -> list[int]:
    """The lags of `far` behind `near` (each 1-D) at which the most sound matches, in any polarity.

    Frames are correlated one by one and their energies added, so that drift does no harm.

    Returns:
        Up to `count` lags in samples, each to within the room's early reflections. The best is first,
        and the others match at least a twentieth as well.
    """
    near_frames, far_frames = _phases(near, 2 * _HOP).conj(), _phases(far, _HOP)
    first, last = round(earliest / _HOP), round(latest / _HOP)
    excess = near.new_zeros(last - first + 1, _HOP)
    counts = near.new_zeros(last - first + 1, 1)
    for index, frame in enumerate(near_frames):
        low, high = max(2 * index + first, 0), min(2 * index + last + 1, len(far_frames))
        if low >= high:
            continue
        power = irfft(far_frames[low:high] * frame).square()
        power = torch.cat([power[:, -_HOP:], power[:, :_HOP]], -1)
        # Chance is judged from the same pair of frames, which makes it right for speech too.
        chance = power[:, ::8].median(-1, keepdim=True).values / 0.455
        rows = slice(low - 2 * index - first, high - 2 * index - first)
        excess[rows] += (power[:, _HOP // 2 : -_HOP // 2] / chance.clamp_min(1e-12) - 1) * (chance > 1e-12)
        counts[rows] += chance > 1e-12
    spread = (2 * counts.clamp_min(4) / _SMOOTHING).sqrt()
    scores = (excess / spread).flatten()
    smooth = torch.nn.functional.avg_pool1d(scores[None], _SMOOTHING + 1, 1, _SMOOTHING // 2)[0]
    lags = torch.arange(len(smooth), device=near.device) + first * _HOP - _HOP // 2
    smooth = smooth.masked_fill((lags < earliest) | (lags > latest), -math.inf)
    found, top = [int(lags[smooth.argmax()])], smooth.max()
    while len(found) < count:
        smooth = smooth.masked_fill((lags - found[-1]).abs() < FRAME // 2, -math.inf)
        if smooth.max() <= top / 20:
            break
        found.append(int(lags[smooth.argmax()]))
    return found


def find_drift(near: torch.Tensor, far: torch.Tensor) -> float:
    """How much faster the far clock runs, as a ratio minus one, for 1-D signals whose offset is undone.

    The room is the same in every frame, so two frames' cross-spectra differ only by the phase slope of
    the delay that built up between them. Close frames fix it roughly, and ever more distant ones finely.
    """
    hop = FRAME // 2 if len(near) > 6 * FRAME else FRAME // 4
    cross = _phases(far, hop) * _phases(near, hop).conj()
    n_frames = len(cross)
    by_gap = torch.fft.ifft(torch.fft.fft(cross, 2 * n_frames, dim=0).abs().square(), dim=0)[:n_frames]
    by_gap[:, [0, -1]] = 0
    gap = min(FRAME // hop, n_frames - 1)
    reach = math.ceil(8 * MAX_DRIFT * gap * hop)
    match = irfft(by_gap[gap], 8 * FRAME).roll(reach)[: 2 * reach + 1]
    drift = float(match.argmax() - reach) / (8 * gap * hop)
    turn = 2 * math.pi * hop * torch.fft.rfftfreq(FRAME, device=near.device)
    while True:
        gaps = torch.arange(gap // 2 + 1, gap + 1, device=near.device)[:: max(gap // 16, 1)]
        slope = gaps[:, None] * turn
        for _ in range(2):  # Newton's method on the summed match
            left = by_gap[gaps] * torch.polar(torch.ones_like(slope), slope * drift)
            # Past the length of the sound, frames have nothing in common and would only add noise.
            left = left * (left.real.sum(-1, keepdim=True) > 4 * left.norm(dim=-1, keepdim=True))
            curvature = float((slope.square() * left.real).sum())
            if curvature > 0:
                limit = 0.5 / (gap * hop)
                drift -= max(-limit, min(float((slope * left.imag).sum()) / curvature, limit))
        if gap == n_frames - 1:
            return drift
        gap = min(2 * gap, n_frames - 1)


def overlap(n_near: int, n_far: int, clock: Clock) -> slice:
    """The near samples whose sound the far recording holds too."""
    start = max(math.ceil(-clock.offset / (1 + clock.drift)), 0)
    return slice(start, max(min(n_near, math.floor((n_far - clock.offset) / (1 + clock.drift))), start))


def on_near_clock(far: torch.Tensor, clock: Clock, span: slice) -> torch.Tensor:
    """The 1-D `far` at the moments of the near samples in `span`."""
    if not clock.drift and float(clock.offset).is_integer():
        start = torch.tensor([int(clock.offset) + span.start], device=far.device)
        return excerpt(far[None], start, span.stop - span.start)[0]
    near_position = torch.arange(span.start, span.stop, dtype=torch.float64, device=far.device)
    return sample_at(far[None], (clock.offset + (1 + clock.drift) * near_position)[None])[0]


def refine_clock(near: torch.Tensor, far: torch.Tensor, offset: float) -> Clock:
    """Add the drift to an offset from `find_offsets`, which holds at the middle of the overlap."""
    clock = Clock(offset)
    span = overlap(len(near), len(far), clock)
    require(span.stop - span.start >= FRAME, "the recordings overlap too briefly to compare their clocks")
    middle = (span.start + span.stop) / 2
    # Speech is not centred in its frames, which skews the first pass by a few percent of the drift.
    for _ in range(2):
        drift = clock.drift + find_drift(near[span], on_near_clock(far, clock, span))
        clock = Clock(offset - drift * middle, drift)
    return clock


def synchronise(pair: MicPair, max_offset: int) -> tuple[MicPair, torch.Tensor]:
    """Put each row's far signal on the near clock, its strongest sound `GUARD_TAPS` late.

    Also returns how many samples earlier that moved the start of each far signal, shape (batch,).
    """
    offsets = []
    near, far, n_valid = torch.zeros_like(pair.near), torch.zeros_like(pair.far), pair.n_valid.clone()
    for row, length in enumerate(pair.n_valid.tolist()):
        x, y = pair.near[row, :length], pair.far[row, :length]
        clock = refine_clock(x, y, find_offsets(x, y, -max_offset, max_offset)[0])
        clock = Clock(clock.offset - GUARD_TAPS, clock.drift)
        offsets.append(clock.offset)
        span = overlap(length, length, clock)
        n_valid[row] = count = span.stop - span.start
        near[row, :count], far[row, :count] = x[span], on_near_clock(y, clock, span)
    return MicPair(near, far, n_valid, pair.sample_rate_hz), near.new_tensor(offsets, dtype=torch.float64)
