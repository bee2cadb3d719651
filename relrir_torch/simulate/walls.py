"""Between wall reflection coefficients and reverberation time.

Walls are always ordered x=0, x=max, y=0, y=max, floor, ceiling.
"""

import math

import torch

from relrir_torch.errors import InputError, require
from relrir_torch.pair import SPEED_OF_SOUND_M_S

T60_MODELS = ("image", "eyring", "sabine")
_LN_60_DB = 6 * math.log(10)


def hits_per_s(room_m: torch.Tensor) -> torch.Tensor:
    """How often diffuse sound meets each wall, cS/4V, for rooms (..., 3). Shape (..., 6)."""
    return (SPEED_OF_SOUND_M_S / (4 * room_m)).repeat_interleave(2, -1)


def _loss(reflection: torch.Tensor) -> torch.Tensor:
    return -reflection.square().clamp_min(1e-12).log()


def eyring_t60_s(room_m: torch.Tensor, reflection: torch.Tensor) -> torch.Tensor:
    """T60 of a diffuse field, for rooms (..., 3) and coefficients (..., 6). Shape (...)."""
    return _LN_60_DB / (hits_per_s(room_m) * _loss(reflection)).sum(-1)


def image_t30_s(room_m: torch.Tensor, reflection: torch.Tensor) -> torch.Tensor:
    """The T30 that image sources give, for rooms (..., 3) and coefficients (..., 6). Shape (...).

    Specular sound keeps its direction, so each direction decays at its own rate and the ones that
    graze the floor linger. This averages those decays over the sphere and fits -5 to -35 dB.
    """
    steps = (torch.arange(24, dtype=torch.float64, device=room_m.device) + 0.5) / 24
    # Squaring crowds the nodes towards the grazing directions, which rule the late decay.
    height, turn = torch.meshgrid(steps.square(), (1 - (math.pi * steps).cos()) * math.pi / 4, indexing="ij")
    weight = torch.outer(steps, (math.pi * steps).sin()).flatten()
    ring = (1 - height.square()).sqrt()
    direction = torch.stack([ring * turn.cos(), ring * turn.sin(), height]).flatten(1)
    rate = (SPEED_OF_SOUND_M_S * _loss(reflection).unflatten(-1, (3, 2)).mean(-1) / room_m) @ direction

    # Each time is a coarse step plus a fine one, so that 16 + 12 exponentials give all 192.
    tick_s = 3 * eyring_t60_s(room_m, reflection)[..., None] / 191
    ticks = torch.arange(192, dtype=torch.float64, device=room_m.device)
    coarse, fine = ((-(tick_s * part)[..., None] * rate[..., None, :]).exp() for part in (ticks[::12], ticks[:12]))
    time_s, remaining = tick_s * ticks, (coarse @ (fine * (weight / rate)[..., None, :]).mT).flatten(-2)
    decay_db = 10 * (remaining / remaining[..., :1]).log10()
    # Soft ends keep the answer a smooth function of the room.
    used = ((-5 - decay_db) + 0.5).clamp(0, 1) * ((decay_db + 35) + 0.5).clamp(0, 1)
    centred = time_s - (used * time_s).sum(-1, keepdim=True) / used.sum(-1, keepdim=True)
    return -60 * (used * centred.square()).sum(-1) / (used * centred * decay_db).sum(-1)


def reflection_for_t60(
    room_m: torch.Tensor, t60_s: torch.Tensor, model: str = "image", shares: torch.Tensor | None = None
) -> torch.Tensor:
    """Positive wall reflection coefficients that give a reverberation time.

    Args:
        room_m: Sizes, float64, shape (..., 3).
        t60_s: Shape (...).
        model: "image" delivers the T60 with image sources, "eyring" in a diffuse field. "sabine" is
            the textbook formula, with which low rooms ring much longer than asked.
        shares: Each wall's relative absorption, shape (..., 6). Equal by default.

    Returns:
        Shape (..., 6).
    """
    require(model in T60_MODELS, f"t60_model must be one of {', '.join(T60_MODELS)}; got {model!r}")
    hits = hits_per_s(room_m)
    shortest_s, t60_s = torch.broadcast_tensors(_LN_60_DB / hits.sum(-1), t60_s)
    unreachable = ~((t60_s > shortest_s) & t60_s.isfinite())
    if unreachable.any():
        raise InputError(
            f"a T60 of {t60_s[unreachable][0]:g} s is unreachable: this room needs a finite one above "
            f"{shortest_s[unreachable][0]:.3f} s (for an anechoic room, set reflection to 0 instead)"
        )
    shares = torch.ones_like(hits) if shares is None else shares
    unit = (-shares / 2).exp()
    # In both of these models, the decay time is inversely proportional to -ln β.
    unit_s = (image_t30_s if model == "image" else eyring_t60_s)(room_m, unit)
    loss = shares * (unit_s / t60_s)[..., None]
    return (1 - loss).clamp_min(0).sqrt() if model == "sabine" else (-loss / 2).exp()
