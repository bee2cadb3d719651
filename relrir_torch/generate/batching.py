"""How many rows to generate at once."""

import torch

from relrir_torch.generate.recipe import Recipe

# Always the same ten rows together on one thread: then not even rounding depends on the machine's
# thread count or on where a run was interrupted.
CPU_BATCH_ROWS = 10
_MAX_GPU_BATCH_ROWS = 2000
_BYTES_PER_SAMPLE = 96  # some two dozen signal-sized float32 tensors are alive at the peak
_FIXED_BYTES = 2**30  # the image-source grid and FFT plans


def gpu_batch_rows(recipe: Recipe, device: torch.device) -> int:
    """The rows that fit in the GPU's free memory, with a third to spare."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    usable = (torch.cuda.mem_get_info(device)[0] + cached) * 2 / 3 - _FIXED_BYTES
    row_bytes = _BYTES_PER_SAMPLE * (recipe.signal.n_samples + 4 * recipe.n_taps)
    return max(1, min(int(usable / row_bytes), _MAX_GPU_BATCH_ROWS))
