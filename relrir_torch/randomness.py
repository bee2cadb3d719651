"""Counter-based random numbers: a value depends on its seed, row, purpose and position alone.

The generator is SplitMix64's output function in wrapping int64 arithmetic, so every device,
batch size and thread count draws the same bits.
"""

import hashlib
import math
from dataclasses import dataclass

import torch

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))


def splitmix64(state: torch.Tensor) -> torch.Tensor:
    """Scramble int64 counters into uniformly distributed bits."""
    for shift, multiplier in _ROUNDS:
        # torch shifts signed integers arithmetically; the mask makes the shift logical.
        state = (state >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(state).mul_(multiplier)
    return state


@dataclass(frozen=True)
class Draws:
    """Independent random streams for a batch of rows.

    Attributes:
        seed: Any integer.
        rows: Row indices, int64, shape (batch,). Draws land on this tensor's device.
    """

    seed: int
    rows: torch.Tensor

    def _bits(self, purpose: str, count: int) -> torch.Tensor:
        digest = hashlib.blake2b(f"{self.seed}/{purpose}".encode(), digest_size=8).digest()
        keys = splitmix64(self.rows * _GOLDEN + int.from_bytes(digest, "little", signed=True))
        return splitmix64(keys[:, None] + torch.arange(1, count + 1, device=keys.device) * _GOLDEN)

    def uniform(self, purpose: str, count: int = 1, low: float = 0.0, high: float = 1.0) -> torch.Tensor:
        """Uniform in [low, high), float64, shape (batch, count)."""
        return low + (high - low) * ((self._bits(purpose, count) & (2**53 - 1)).double() * 2.0**-53)

    def normal(self, purpose: str, count: int) -> torch.Tensor:
        """Standard normal by Box-Muller, float32, shape (batch, count)."""
        bits = self._bits(purpose, (count + 1) // 2)
        radius = ((bits & (2**24 - 1)) + 1).float().mul_(2.0**-24).log_().mul_(-2).sqrt_()
        angle = (bits >> 40).float().mul_(2 * math.pi * 2.0**-24)
        return torch.stack([radius * angle.cos(), radius * angle.sin()], -1).flatten(1)[:, :count]

    def direction(self, purpose: str) -> torch.Tensor:
        """Unit vectors uniform on the sphere, float64, shape (batch, 3)."""
        turn, height = self.uniform(purpose, 2, -1, 1).unbind(-1)
        ring = (1 - height.square()).sqrt()
        return torch.stack([ring * (math.pi * turn).cos(), ring * (math.pi * turn).sin(), height], -1)
