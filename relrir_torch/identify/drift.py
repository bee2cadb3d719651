"""How much faster one recorder's clock runs than another's.

The room is the same in every frame, so the cross-spectra of two frames differ only by a phase slope: that of the
delay which built up between them. Frames that are close together give the drift roughly but without ambiguity. The
gap between the compared frames is then doubled again and again, and each doubling refines the estimate.
"""

import math

import torch

from relrir_torch.identify.offset import FRAME, frame_phases
from relrir_torch.tracing import cache_tensors

MAX_DRIFT = 200e-6  # The first search covers ±200 ppm, which allows each of two clocks to be 100 ppm off.
_BINS = FRAME // 2
_RADIANS_PER_BIN = 2 * math.pi / FRAME  # A delay of one sample turns the phase by this much from bin to bin.
_BINS_PER_RUN = 128  # `_advances` needs the fewest sines if this is near the square root of `_BINS`.
_COARSE_STEPS_PER_SAMPLE = 8  # The first search tries delays this finely, which is close enough for Newton's method.
_GAPS_PER_DOUBLING = 8  # Each doubling compares at least this many gaps. More would cost time and add little.
_NEWTON_STEPS = 2  # Each doubling starts close to its answer, so it takes only this many steps.
_MAX_STEP_SAMPLES = 0.5  # One step changes the delay over the widest gap by no more, so that it stays on its peak.
_LEAST_MATCH = 4  # A gap counts only if its frames match by this many standard deviations of chance.
_SHORT_SIGNAL_SAMPLES = 6 * FRAME  # A signal up to this long gets twice as many frames, to have enough of them.


class DriftFinder:
    """Finds the drift of far signals against one batch of near signals, whose spectra it keeps.

    Args:
        near: Shape (batch, time).
        n_valid: The samples of each row to compare, at least `FRAME`, shape (batch,). By default they are all, and
            the work then depends on the shapes alone, so that it can be exported.
    """

    def __init__(self, near: torch.Tensor, n_valid: torch.Tensor | None = None) -> None:
        self.lengths = [near.shape[-1]] if n_valid is None else n_valid.unique().tolist()
        self.n_valid = n_valid = near.new_full(near.shape[:1], near.shape[-1]).long() if n_valid is None else n_valid
        self.valid = (torch.arange(near.shape[-1], device=near.device) < n_valid[:, None]).to(near.dtype)
        self.hop = torch.where(n_valid > _SHORT_SIGNAL_SAMPLES, FRAME // 2, FRAME // 4)
        hops = {FRAME // 2 if length > _SHORT_SIGNAL_SAMPLES else FRAME // 4 for length in self.lengths}
        self.conjugates = {hop: frame_phases(near * self.valid, n_valid, hop).conj_physical_() for hop in hops}

    def __call__(self, far: torch.Tensor) -> torch.Tensor:
        """The drift of `far` (batch, time), whose offset is undone, as a ratio minus one. float64, (batch,)."""
        drift = far.new_zeros(len(far), dtype=torch.float64)
        for hop, conjugates in self.conjugates.items():
            cross = frame_phases(far * self.valid, self.n_valid, hop).mul_(conjugates)
            cross[..., 0] = 0  # The first bin, like the last, is real and says nothing of a delay.
            fitted = _fit_drift(cross[..., :-1], self.n_valid // hop, {each // hop for each in self.lengths}, hop)
            drift = torch.where(self.hop == hop, fitted, drift)
        return drift


def _fit_drift(cross: torch.Tensor, widest_gap: torch.Tensor, row_gaps: set[int], hop: int) -> torch.Tensor:
    """The drift (batch,) in cross-spectra (batch, frames, bins), whose frames run from 0 to each row's `widest_gap`.

    `row_gaps` are the values that occur in that.
    """
    conjugates, n_frames = cross.conj_physical(), cross.shape[1]

    def change_over(gap: int) -> torch.Tensor:
        return (cross[:, gap:] * conjugates[:, :-gap]).sum(1)

    limit = FRAME // hop
    drift = _coarse_delay(change_over(limit)) / FRAME
    reached = 0
    while reached < n_frames - 1:
        gaps = sorted({gap for widest in row_gaps if widest > reached for gap in _gaps_up_to(min(widest, limit))})
        if not gaps:
            break
        # Each row uses only the gaps that it would have alone, so that it does not depend on its batch.
        own_limit, apart = widest_gap.clamp_max(limit)[:, None], widest_gap.new_tensor(gaps)
        place, stride = apart - own_limit // 2 - 1, (own_limit // (2 * _GAPS_PER_DOUBLING)).clamp_min(1)
        used = (own_limit > reached) & (apart <= own_limit) & (place >= 0) & (place % stride == 0)
        changes = torch.stack([change_over(gap) for gap in gaps], 1)
        drift = _newton(changes, apart * hop, used, drift, _MAX_STEP_SAMPLES / (own_limit[:, 0].double() * hop))
        reached, limit = limit, 2 * limit
    return drift


def _gaps_up_to(limit: int) -> range:
    """The gaps of one doubling, in frames: they are spread evenly from above half of `limit` up to it."""
    return range(limit // 2 + 1, limit + 1, max(limit // (2 * _GAPS_PER_DOUBLING), 1))


@cache_tensors
def _coarse_phases(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """The cosine and sine of each bin's phase at the positive delays that can build up in a frame, (bins, delays)."""
    n_steps = math.ceil(_COARSE_STEPS_PER_SAMPLE * MAX_DRIFT * FRAME)
    delays = torch.arange(n_steps + 1, dtype=torch.float64) / _COARSE_STEPS_PER_SAMPLE
    phase = _RADIANS_PER_BIN * torch.outer(torch.arange(_BINS), delays)
    return phase.cos().to(device), phase.sin().to(device)


def _coarse_delay(change: torch.Tensor) -> torch.Tensor:
    """The delay in samples, to an eighth, that best explains a change (batch, bins) of the cross-spectrum."""
    cosines, sines = _coarse_phases(change.device)
    even, odd = change.real.double() @ cosines, change.imag.double() @ sines
    match = torch.cat([(even + odd)[:, 1:].flip(-1), even - odd], -1)
    return (match.argmax(-1) - match.shape[-1] // 2).double() / _COARSE_STEPS_PER_SAMPLE


def _advances(delay: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """The spectra (..., bins) that undo `delay` (...). As products of two short tables, they need few sines."""
    steps = torch.arange(_BINS_PER_RUN, device=delay.device)
    phase = _RADIANS_PER_BIN * delay[..., None] * torch.cat([steps, _BINS_PER_RUN * steps[: _BINS // _BINS_PER_RUN]])
    fine, coarse = torch.complex(phase.cos(), phase.sin()).to(like.dtype).split(_BINS_PER_RUN, -1)
    return (coarse[..., None] * fine[..., None, :]).flatten(-2)


def _newton(
    changes: torch.Tensor, apart: torch.Tensor, used: torch.Tensor, drift: torch.Tensor, largest_step: torch.Tensor
) -> torch.Tensor:
    """Improve `drift` (batch,) by Newton's method on the summed match of the changes.

    Args:
        changes: How the cross-spectrum changed over each gap, shape (batch, gaps, bins).
        apart: The gaps in samples, shape (gaps,).
        used: Which gaps count for each row, shape (batch, gaps).
        drift: The estimate so far.
        largest_step: The most by which one step may change the drift, shape (batch,).
    """
    radians = _RADIANS_PER_BIN * torch.arange(_BINS, device=changes.device)
    # Weighted by these, the real parts add up to the match's curvature, and the imaginary ones to its slope.
    moments = torch.stack([radians.square(), radians], -1)
    chance = torch.view_as_real(changes).flatten(-2).norm(dim=-1)
    for _ in range(_NEWTON_STEPS):
        left = _advances(drift[:, None] * apart, changes).mul_(changes)
        # Past the length of the sound, frames have nothing in common and would only add noise.
        weight = apart.double() * (used & (left.sum(-1).real > _LEAST_MATCH * chance))
        torch.view_as_real(left).mul_(moments)
        sums = left.sum(-1)
        curvature, slope = (weight * apart * sums.real).sum(-1), (weight * sums.imag).sum(-1)
        drift = drift - torch.where(curvature > 0, (slope / curvature).clamp(-largest_step, largest_step), 0.0)
    return drift
