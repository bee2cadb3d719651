"""The energy decay curve and reverberation time, Eq. (3) and (4)."""

import torch

from relrir_torch.dsp import fit_decay_line
from relrir_torch.errors import require
from relrir_torch.tracing import require_all

FLOOR_DB = -150.0  # The decay curve stops here, below float32's precision, so that it stays finite after the last tap.


def decay_curve_db(taps: torch.Tensor) -> torch.Tensor:
    """The share of the energy that is still to come at each tap: Eq. (3), the backward integral of Schroeder (1965).

    `taps` and the float64 result have shape (..., n_taps). The result is floored at `FLOOR_DB`.
    """
    remaining = taps.double().square().flip(-1).cumsum(-1).flip(-1)
    require_all(remaining[..., 0] > 0, "the response is all zeros: one of the signals is silent")
    return 10 * (remaining / remaining[..., :1]).clamp_min(10 ** (FLOOR_DB / 10)).log10()


def decay_time_s(
    decay_db: torch.Tensor, sample_rate_hz: float, fit_db: tuple[float, float] = (-5.0, -60.0)
) -> torch.Tensor:
    """Eq. (4): -60 dB over the slope of a least-squares line through part of the decay curve.

    Args:
        decay_db: Shape (..., points).
        sample_rate_hz: Points per second.
        fit_db: The upper and lower end of the part. (-5, -35) gives T30.

    Returns:
        Shape (...). Zero where the curve drops through the part at once, as in an anechoic room.
    """
    top_db, bottom_db = fit_db
    require(0 >= top_db > bottom_db > FLOOR_DB, f"the decay fit must run downwards from 0 dB, got {fit_db}")
    # The first point past the bottom closes the fit, so a curve that only steps still has a slope.
    curve = torch.nn.functional.pad(decay_db, (0, 1), value=bottom_db).clamp_min(bottom_db)
    used = (curve <= top_db) & (curve.roll(1, -1) > bottom_db)
    time_s = torch.arange(curve.shape[-1], dtype=curve.dtype, device=curve.device) / sample_rate_hz
    fall, spread = fit_decay_line(time_s, curve, used.to(curve.dtype))
    return 60 * spread / fall.clamp_min(1e-30)
