"""The paper's five features, section 2.1."""

import math
from dataclasses import dataclass, fields

import torch

from relrir_torch.errors import require
from relrir_torch.features.decay import decay_curve_db, decay_time_s
from relrir_torch.identify.arrival import first_arrival
from relrir_torch.pair import check_finite
from relrir_torch.tracing import require_all

_RATIO_LIMIT = 1e-10  # Energy ratios are held within ±100 dB, so that those of an anechoic response are finite.
EARLY_S = 0.05  # C50 compares the energy before this time with the energy after it.
_DIRECT_HALF_WIDTH_S = 0.0025  # Eq. (2) counts the taps this close to the arrival as direct sound.


@dataclass(frozen=True)
class RelativeFeatures:
    """The five features of a batch of responses. Each has shape (batch,).

    Attributes:
        t60_s: Decay time, Eq. (4).
        c50_db: Clarity, Eq. (1). It counts 50 ms from time zero, so it needs a shared clock.
        drr_db: Direct-to-reverberant ratio, Eq. (2).
        srr_db: The near signal's energy over the far one's, Eq. (5). It needs known gains.
        sparseness: The measure of Hoyer (2004), which is 0 for equal taps and 1 for a single one.
    """

    t60_s: torch.Tensor
    c50_db: torch.Tensor
    drr_db: torch.Tensor
    srr_db: torch.Tensor
    sparseness: torch.Tensor

    def as_dict(self) -> dict[str, torch.Tensor]:
        """The features by name."""
        return {name: getattr(self, name) for name in FEATURE_NAMES}


FEATURE_NAMES = tuple(field.name for field in fields(RelativeFeatures))


def _ratio_db(above: torch.Tensor, below: torch.Tensor) -> torch.Tensor:
    return 10 * (above / below.clamp_min(1e-300)).clamp(_RATIO_LIMIT, 1 / _RATIO_LIMIT).log10()


def relative_features(
    taps: torch.Tensor,
    near: torch.Tensor,
    far: torch.Tensor,
    sample_rate_hz: int,
    *,
    lead_taps: int | torch.Tensor = 0,
    decay_fit_db: tuple[float, float] = (-5.0, -60.0),
    direct_tap: torch.Tensor | None = None,
) -> RelativeFeatures:
    """The five features of a batch of relative responses.

    Args:
        taps: Relative responses, shape (batch, n_taps).
        near: The near signals, shape (batch, time), zero in any padding.
        far: The far signals, likewise.
        sample_rate_hz: The rate of all three.
        lead_taps: Taps before time zero, a number or shape (batch,).
        decay_fit_db: The part of the decay curve that T60 is fitted to.
        direct_tap: Eq. (2)'s n_d, shape (batch,). By default the first arrival, since a reflection
            can be the largest tap.

    Raises:
        InputError: Mismatched shapes, NaN, a silent signal, an all-zero response, or one that ends within
            50 ms of time zero.
    """
    require(
        taps.ndim == near.ndim == far.ndim == 2 and len(taps) == len(near) == len(far) and taps.shape[1] > 1,
        f"taps, near and far must be (batch, time), got {[tuple(t.shape) for t in (taps, near, far)]}",
    )
    check_finite(taps=taps, near=near, far=far)
    near_energy, far_energy = (signal.square().sum(-1).double() for signal in (near, far))
    require_all(near_energy > 0, "the near signal is silent")
    require_all(far_energy > 0, "the far signal is silent")
    t60_s = decay_time_s(decay_curve_db(taps), sample_rate_hz, decay_fit_db)

    n_taps = taps.shape[-1]
    energy = taps.double().square()
    index = torch.arange(n_taps, device=taps.device)
    early = index < torch.as_tensor(lead_taps, device=taps.device).reshape(-1, 1) + round(EARLY_S * sample_rate_hz)
    require_all(
        ~early[:, -1],
        f"a response of {n_taps} taps is too short for C50: it must last over 50 ms from time zero",
    )
    direct_tap = first_arrival(taps) if direct_tap is None else direct_tap
    from_direct = index - direct_tap.round().long()[:, None]
    half = round(_DIRECT_HALF_WIDTH_S * sample_rate_hz)
    norm_ratio = taps.double().abs().sum(-1) / (math.sqrt(n_taps) * energy.sum(-1).sqrt())
    values = (
        t60_s,
        _ratio_db((energy * early).sum(-1), (energy * ~early).sum(-1)),
        _ratio_db((energy * (from_direct.abs() <= half)).sum(-1), (energy * (from_direct > half)).sum(-1)),
        10 * (near_energy / far_energy).log10(),
        n_taps / (n_taps - math.sqrt(n_taps)) * (1 - norm_ratio),
    )
    return RelativeFeatures(*(value.to(taps.dtype) for value in values))
