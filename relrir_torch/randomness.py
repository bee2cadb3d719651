"""Counter-based random numbers: a value depends on its seed, row, purpose and position alone.

The generator is the output function of SplitMix64 (Steele, Lea and Flood, 2014). It runs in wrapping int64
arithmetic, so every device, batch size and thread count draws the same bits.
"""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import torch

# These are SplitMix64's published constants, written as signed integers because torch has no arithmetic on uint64.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # The counter's step is 2⁶⁴ over the golden ratio.
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))  # (shift, multiplier)


def splitmix64(state: torch.Tensor) -> torch.Tensor:
    """Scramble int64 counters into uniformly distributed bits."""
    if state.device.type == "cpu":  # Most draws are a few numbers, for which NumPy's calls cost far less than torch's.
        bits = state.numpy().view(np.uint64)
        for shift, multiplier in _ROUNDS:
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(multiplier % 2**64)
        return torch.from_numpy(bits.view(np.int64))
    for shift, multiplier in _ROUNDS:
        # torch shifts signed integers arithmetically; the mask makes the shift logical.
        state = (state >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(state).mul_(multiplier)
    return state


def _bits(keys: torch.Tensor, count: int) -> torch.Tensor:
    """The first `count` draws of the streams with these keys (batch, 1)."""
    return splitmix64(keys + torch.arange(1, count + 1, device=keys.device) * _GOLDEN)


def normal_from_bits(bits: torch.Tensor) -> torch.Tensor:
    """Two standard normal numbers from each of `bits` (batch, count), by the transform of Box and Muller (1958).

    The lowest 24 bits give the radius and the highest 24 the angle, since a float32 holds 24 bits exactly.
    """
    radius = ((bits & (2**24 - 1)) + 1).float().mul_(2.0**-24).log_().mul_(-2).sqrt_()
    angle = (bits >> 40).float().mul_(2 * math.pi * 2.0**-24)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], -1).flatten(1)


@dataclass(frozen=True)
class Draws:
    """Independent random streams for a batch of rows.

    Each row has one stream for every `purpose`, which is any text. The same purpose always gives the same numbers,
    so adding a draw leaves all others as they were, and rewording a purpose changes the data.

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
        keys, n_pairs = self._keys(purpose), (count + 1) // 2
        if keys.device.type != "cpu":
            return normal_from_bits(_bits(keys, n_pairs))[:, :count]
        from relrir_torch.dsp import fused_numba

        values = keys.new_empty(len(keys), 2 * n_pairs, dtype=torch.float32)
        fused_numba.fill_normal(keys[:, 0].numpy(), _GOLDEN, _ROUNDS, values.numpy())
        return values[:, :count]

    def log_uniform(self, purpose: str, count: int, low: float, high: float) -> torch.Tensor:
        """From `low` to `high`, with a uniform logarithm. float64, shape (batch, count)."""
        return self.uniform(purpose, count, math.log(low), math.log(high)).exp()

    def log_normal(self, purpose: str, count: int, median: float, spread: float) -> torch.Tensor:
        """`spread` is the standard deviation of the natural logarithm. float64, shape (batch, count)."""
        return median * (spread * self.normal(purpose, count).double()).exp()

    def chance(self, purpose: str, share: float) -> torch.Tensor:
        """True for that share of the rows, shape (batch, 1)."""
        return self.uniform(purpose) < share

    def direction(self, purpose: str) -> torch.Tensor:
        """Unit vectors uniform on the sphere, float64, shape (batch, 3)."""
        turn, height = self.uniform(purpose, 2, -1, 1).unbind(-1)
        ring = (1 - height.square()).sqrt()
        return torch.stack([ring * (math.pi * turn).cos(), ring * (math.pi * turn).sin(), height], -1)
