"""`grid_torch.add_images`, fused for the CPU."""

import math

import numba
import numpy as np
import torch

from relrir_torch.simulate.images import ImageTable
from relrir_torch.threads import map_rows


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _add_band(
    grid: np.ndarray,
    offset_m: np.ndarray,
    gain: np.ndarray,
    facing_m: np.ndarray,
    omni: np.ndarray,
    orders: tuple[int, int],
    counts: tuple[int, ...],
    cells_per_m: float,
    reach_m: float,
) -> None:
    first_y, first_z = counts[0], counts[0] + counts[1]
    z_m = offset_m[first_z:]
    last_cell = len(grid) - 1
    reach_squared = min(reach_m, last_cell / cells_per_m) ** 2
    distance_m, cell = np.empty(len(z_m)), np.empty(len(z_m), np.int32)
    strength, share = np.empty(len(z_m), np.float32), np.empty(len(z_m), np.float32)
    for i in range(first_y):
        for j in range(first_y, first_z):
            flat_squared = offset_m[i] ** 2 + offset_m[j] ** 2
            flat_gain = gain[i] * gain[j] / (4 * math.pi)
            if flat_squared >= reach_squared or flat_gain == 0:
                continue
            half_m = math.sqrt(reach_squared - flat_squared)
            low, high = np.searchsorted(z_m, -half_m), np.searchsorted(z_m, half_m)
            heights_m, height_gain = z_m[low:high], gain[first_z + low : first_z + high]
            # The arithmetic has a loop of its own because it vectorises and the scatter does not.
            for k in range(high - low):
                distance_m[k] = math.sqrt(flat_squared + heights_m[k] ** 2)
                position = distance_m[k] * cells_per_m
                cell[k] = np.int32(position)
                share[k] = position - cell[k]
                strength[k] = np.float32(flat_gain * height_gain[k]) / np.float32(distance_m[k])
            for end in range(2):
                if omni[end] < 1:
                    for k in range(high - low):
                        along_m = facing_m[end, i] + facing_m[end, j] + facing_m[end, first_z + low + k]
                        strength[k] *= (omni[end] + (1 - omni[end]) * along_m / distance_m[k]) ** orders[end]
            for k in range(high - low):
                if cell[k] < last_cell:
                    at, late = np.uint64(cell[k]), strength[k] * share[k]
                    grid[at] += strength[k] - late
                    grid[at + np.uint64(1)] += late


def add_images(table: ImageTable, cells_per_m: float, n_cells: int) -> torch.Tensor:
    """See `grid_torch.add_images`."""
    batch, n_bands, _ = table.gain.shape
    grid = np.zeros((batch, n_bands, n_cells), np.float32)
    tensors = (table.offset_m, table.gain, table.facing_m, table.omni, table.reach_m)
    offset_m, gain, facing_m, omni, reach_m = (tensor.detach().contiguous().numpy() for tensor in tensors)

    def run(row: int) -> None:
        for band in range(n_bands):
            arrays = grid[row, band], offset_m[row], gain[row, band], facing_m[row], omni[row, band]
            _add_band(*arrays, table.orders, table.counts, cells_per_m, reach_m[row])

    map_rows(run, batch)
    return torch.from_numpy(grid)
