"""How much faster one recorder's clock runs than another's.

The room is the same in every frame, so two frames' cross-spectra differ only by the phase slope of the
delay that built up between them. Close frames fix it roughly, and ever more distant ones finely.
"""

import functools
import math

import torch

from relrir_torch.identify.offset import FRAME, frame_phases

MAX_DRIFT = 200e-6
_COARSE_STEPS_PER_SAMPLE = 8
_GAPS_PER_DOUBLING = 8  # at least; more would cost time and add little
_NEWTON_STEPS = 2
_LEAST_MATCH = 4  # standard deviations of chance


class DriftFinder:
    """Finds the drift of far signals against one batch of near signals, whose spectra it keeps.

    Args:
        near: Shape (batch, time).
        n_valid: The samples of each row to compare, at least `FRAME`, shape (batch,).
    """

    def __init__(self, near: torch.Tensor, n_valid: torch.Tensor) -> None:
        self.n_valid = n_valid
        self.valid = (torch.arange(near.shape[-1], device=near.device) < n_valid[:, None]).to(near.dtype)
        # Short signals need closer frames, to have enough of them.
        self.hop = torch.where(n_valid > 6 * FRAME, FRAME // 2, FRAME // 4)
        shortest, longest = torch.stack(n_valid.aminmax()).tolist()
        hops = {FRAME // 2 if length > 6 * FRAME else FRAME // 4 for length in (shortest, longest)}
        self.conjugates = {hop: frame_phases(near * self.valid, n_valid, hop).conj_physical() for hop in hops}

    def __call__(self, far: torch.Tensor) -> torch.Tensor:
        """The drift of `far` (batch, time), whose offset is undone, as a ratio minus one. float64, (batch,)."""
        drift = far.new_zeros(len(far), dtype=torch.float64)
        for hop, conjugates in self.conjugates.items():
            cross = frame_phases(far * self.valid, self.n_valid, hop).mul_(conjugates)
            drift = torch.where(self.hop == hop, _fit_drift(cross[..., 1:-1], self.n_valid // hop, hop), drift)
        return drift


def _fit_drift(cross: torch.Tensor, widest_gap: torch.Tensor, hop: int) -> torch.Tensor:
    """From cross-spectra (batch, frames, inner bins), in which each row's frames run from 0 to `widest_gap`."""
    conjugates, n_frames = cross.conj_physical(), cross.shape[1]

    def change_over(gap: int) -> torch.Tensor:
        return (cross[:, gap:] * conjugates[:, :-gap]).sum(1)

    limit = FRAME // hop
    cosines, sines = _coarse_delays(cross.device)
    change = change_over(limit)
    match = change.real.double() @ cosines - change.imag.double() @ sines
    drift = (match.argmax(-1) - cosines.shape[-1] // 2).double() / (_COARSE_STEPS_PER_SAMPLE * FRAME)
    row_gaps, reached = widest_gap.unique().tolist(), 0
    while reached < n_frames - 1:
        gaps = sorted({gap for widest in row_gaps if widest > reached for gap in _gaps_up_to(min(widest, limit))})
        if not gaps:
            break
        own_limit, apart = widest_gap.clamp_max(limit)[:, None], widest_gap.new_tensor(gaps)
        place, stride = apart - own_limit // 2 - 1, (own_limit // (2 * _GAPS_PER_DOUBLING)).clamp_min(1)
        used = (own_limit > reached) & (apart <= own_limit) & (place >= 0) & (place % stride == 0)
        changes = torch.stack([change_over(gap) for gap in gaps], 1)
        drift = _newton(changes, apart * hop, used, drift, 0.5 / (own_limit[:, 0].double() * hop))
        reached, limit = limit, 2 * limit
    return drift


def _gaps_up_to(limit: int) -> range:
    return range(limit // 2 + 1, limit + 1, max(limit // (2 * _GAPS_PER_DOUBLING), 1))


@functools.cache
def _coarse_delays(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """The cosine and sine of each inner bin's phase at the delays that can build up in a frame, (bins, delays)."""
    n_steps = math.ceil(_COARSE_STEPS_PER_SAMPLE * MAX_DRIFT * FRAME)
    delays = torch.arange(-n_steps, n_steps + 1, dtype=torch.float64) / _COARSE_STEPS_PER_SAMPLE
    phase = 2 * math.pi * torch.outer(torch.fft.rfftfreq(FRAME, dtype=torch.float64)[1:-1], delays)
    return phase.cos().to(device), phase.sin().to(device)


def _newton(
    changes: torch.Tensor, apart: torch.Tensor, used: torch.Tensor, drift: torch.Tensor, largest_step: torch.Tensor
) -> torch.Tensor:
    """Improve `drift` (batch,) by Newton's method on the summed match of the changes.

    Args:
        changes: How the cross-spectrum changed over each gap, shape (batch, gaps, inner bins).
        apart: The gaps in samples, shape (gaps,).
        used: Which gaps count for each row, shape (batch, gaps).
        drift: The estimate so far.
        largest_step: Shape (batch,).
    """
    real, imaginary = changes.real.contiguous(), changes.imag.contiguous()
    radians = 2 * math.pi * torch.fft.rfftfreq(FRAME, device=changes.device, dtype=real.dtype)[1:-1]
    chance = torch.hypot(real.norm(dim=-1), imaginary.norm(dim=-1))
    for _ in range(_NEWTON_STEPS):
        phase = (drift[:, None] * apart).to(real.dtype)[..., None] * radians
        cosine, sine = phase.cos(), phase.sin_()
        in_phase = (real * cosine).addcmul_(imaginary, sine, value=-1)
        across = sine.mul_(real).addcmul_(imaginary, cosine)
        # Past the length of the sound, frames have nothing in common and would only add noise.
        weight = apart.double() * (used & (in_phase.sum(-1) > _LEAST_MATCH * chance))
        curvature = (weight * apart * in_phase.mul_(radians.square()).sum(-1)).sum(-1)
        slope = (weight * across.mul_(radians).sum(-1)).sum(-1)
        drift = drift - torch.where(curvature > 0, (slope / curvature).clamp(-largest_step, largest_step), 0.0)
    return drift
