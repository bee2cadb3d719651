"""CPU loops for steps that take torch a dozen passes over memory each.

The torch code that calls each of them is its definition, and the path for GPUs and gradients.
"""

import math

import numba
import numpy as np

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})


@_compiled
def box_muller_inputs(
    keys: np.ndarray, golden: int, rounds: tuple[tuple[int, int], ...], uniform: np.ndarray, angle: np.ndarray
) -> None:
    """Fill `uniform` and `angle` (batch, count) as `randomness._box_muller_inputs` does."""
    for row in range(len(keys)):
        for position in range(uniform.shape[1]):
            state = np.uint64(keys[row]) + np.uint64(position + 1) * np.uint64(golden)
            for shift, multiplier in rounds:
                state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
            uniform[row, position] = np.float32(np.int32(state & np.uint64(2**24 - 1)) + 1) * np.float32(2.0**-24)
            angle[row, position] = np.float32(np.int32(np.int64(state) >> 40)) * np.float32(2 * math.pi * 2.0**-24)


@_compiled
def interleave_products(radius: np.ndarray, cosine: np.ndarray, sine: np.ndarray, pairs: np.ndarray) -> None:
    """Fill `pairs` (2·count,) with radius·cosine and radius·sine in turn."""
    for k in range(len(radius)):
        pairs[2 * k], pairs[2 * k + 1] = radius[k] * cosine[k], radius[k] * sine[k]


@_compiled
def spline_values(knots: np.ndarray, positions: np.ndarray, per_sample: int, lead: int, values: np.ndarray) -> None:
    """Fill `values` (batch, n) as `dsp.spline_values` does."""
    three, six = np.float32(3), np.float32(6)
    index, share = np.empty(positions.shape[1], np.uint32), np.empty(positions.shape[1], np.float32)
    for row in range(len(knots)):
        # Finding the places has a loop of its own because it vectorises.
        for n in range(len(index)):
            place = positions[row, n] * per_sample + lead
            place = min(place, knots.shape[1] - 3.0) if place > 1 else 1.0  # NaN must not become an index
            index[n] = np.uint32(place)
            share[n] = place - index[n]
        before, at, after, beyond = knots[row], knots[row, 1:], knots[row, 2:], knots[row, 3:]
        for n in range(len(index)):
            k, t = np.uint32(index[n] - 1), share[n]
            a, b, c, d = before[k], at[k], after[k], beyond[k]
            cubic = three * (a + c) - six * b + t * (d - a + three * (b - c))
            values[row, n] = (a + np.float32(4) * b + c + t * (three * (c - a) + t * cubic)) / six


@_compiled
def keep_phases(parts: np.ndarray, floor_share: float) -> None:
    """`dsp.keep_phases` on rows of alternating real and imaginary parts, shape (batch, 2·bins)."""
    size = np.empty(parts.shape[1] // 2, np.float32)
    for row in range(len(parts)):
        values = parts[row]
        for k in range(len(size)):
            size[k] = math.sqrt(np.float64(values[2 * k]) ** 2 + np.float64(values[2 * k + 1]) ** 2)
        # Positive floats sort as their bits do, and only a maximum of integers vectorises.
        bits, largest = size.view(np.int32), np.zeros(1, np.int32)
        top = np.int32(0)
        for k in range(len(bits) if floor_share else 0):
            top = max(top, bits[k])
        largest[0] = top
        floor = np.float32(floor_share) * largest.view(np.float32)[0]
        for k in range(len(size)):
            scale = np.float32(1) / max(size[k] + floor, np.finfo(np.float32).tiny)
            values[2 * k] *= scale
            values[2 * k + 1] *= scale
