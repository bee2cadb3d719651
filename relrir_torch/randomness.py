"""Counter-based random numbers: a value depends on its seed, row, purpose and position alone.

The generator is SplitMix64's output function in wrapping int64 arithmetic, so every device,
batch size and thread count draws the same bits.
"""

import hashlib
import math
from dataclasses import dataclass

import torch

from relrir_torch.batches import row_parts, suits_numba

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))


def splitmix64(state: torch.Tensor) -> torch.Tensor:
    """Scramble int64 counters into uniformly distributed bits."""
    for shift, multiplier in _ROUNDS:
        # torch shifts signed integers arithmetically; the mask makes the shift logical.
        state = (state >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(state).mul_(multiplier)
    return state


def _bits(keys: torch.Tensor, count: int) -> torch.Tensor:
    """The first `count` draws of the streams with these keys (batch, 1)."""
    return splitmix64(keys + torch.arange(1, count + 1, device=keys.device) * _GOLDEN)


def _box_muller_inputs(keys: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A number in (0, 1] from the lowest 24 bits of each draw, and an angle from the highest."""
    if suits_numba(keys):
        from relrir_torch import fused_numba

        uniform, angle = torch.empty(2, len(keys), count, dtype=torch.float32)
        fused_numba.box_muller_inputs(keys[:, 0].numpy(), _GOLDEN, _ROUNDS, uniform.numpy(), angle.numpy())
        return uniform, angle
    bits = _bits(keys, count)
    return ((bits & (2**24 - 1)) + 1).float().mul_(2.0**-24), (bits >> 40).float().mul_(2 * math.pi * 2.0**-24)


def _fill_normal(keys: torch.Tensor, pairs: torch.Tensor) -> None:
    """Fill contiguous `pairs` (batch, count, 2) by Box-Muller."""
    uniform, angle = _box_muller_inputs(keys, pairs.shape[1])
    radius, cosine, sine = uniform.log_().mul_(-2).sqrt_(), angle.cos(), angle.sin_()
    if suits_numba(keys):
        from relrir_torch import fused_numba

        fused_numba.interleave_products(*(each.view(-1).numpy() for each in (radius, cosine, sine, pairs)))
    else:
        torch.stack([radius * cosine, radius * sine], -1, out=pairs)


@dataclass(frozen=True)
class Draws:
    """Independent random streams for a batch of rows.

    Attributes:
        seed: Any integer.
        rows: Row indices, int64, shape (batch,). Draws land on this tensor's device.
    """

    seed: int
    rows: torch.Tensor

    def _keys(self, purpose: str) -> torch.Tensor:
        digest = hashlib.blake2b(f"{self.seed}/{purpose}".encode(), digest_size=8).digest()
        return splitmix64(self.rows * _GOLDEN + int.from_bytes(digest, "little", signed=True))[:, None]

    def uniform(self, purpose: str, count: int = 1, low: float = 0.0, high: float = 1.0) -> torch.Tensor:
        """Uniform in [low, high), float64, shape (batch, count)."""
        return low + (high - low) * ((_bits(self._keys(purpose), count) & (2**53 - 1)).double() * 2.0**-53)

    def normal(self, purpose: str, count: int) -> torch.Tensor:
        """Standard normal, float32, shape (batch, count)."""
        keys = self._keys(purpose)
        pairs = keys.new_empty(len(keys), (count + 1) // 2, 2, dtype=torch.float32)
        for rows in row_parts(len(keys), 4 * count, keys.device):
            _fill_normal(keys[rows], pairs[rows])
        return pairs.flatten(1)[:, :count]

    def direction(self, purpose: str) -> torch.Tensor:
        """Unit vectors uniform on the sphere, float64, shape (batch, 3)."""
        turn, height = self.uniform(purpose, 2, -1, 1).unbind(-1)
        ring = (1 - height.square()).sqrt()
        return torch.stack([ring * (math.pi * turn).cos(), ring * (math.pi * turn).sin(), height], -1)
