"""From image sources to sampled responses, through an oversampled grid."""

import functools
import math

import torch

from relrir_torch.dsp import fft_size
from relrir_torch.pair import SPEED_OF_SOUND_M_S
from relrir_torch.simulate import grid_torch
from relrir_torch.simulate.images import ImageTable

SINC_HALF_TAPS = 64
_OVERSAMPLING = 16


@functools.lru_cache(maxsize=8)
def _polyphase_spectra(n_fft: int, device: torch.device) -> torch.Tensor:
    """The spectrum of a Hann-windowed sinc at each of the grid's phases, shape (phases, bins)."""
    taps = torch.arange(-SINC_HALF_TAPS, SINC_HALF_TAPS + 1, dtype=torch.float64)
    time = taps - torch.arange(_OVERSAMPLING)[:, None] / _OVERSAMPLING
    window = (math.pi / 2 * time / SINC_HALF_TAPS).cos().square() * (time.abs() < SINC_HALF_TAPS)
    # Sharing an image between two cells is a triangular filter; this undoes its droop.
    droop = (torch.fft.rfftfreq(n_fft, dtype=torch.float64) / _OVERSAMPLING).sinc().square()
    return (torch.fft.rfft(time.sinc() * window, n_fft) / droop).to(device, torch.complex64)


def specular_bands(table: ImageTable, n_taps: int, sample_rate_hz: int) -> torch.Tensor:
    """Each band's response to the images that arrive within `n_taps`.

    Returns:
        Shape (batch, n_bands, SINC_HALF_TAPS + n_taps), with time zero at `SINC_HALF_TAPS`.
    """
    cells_per_m = _OVERSAMPLING * sample_rate_hz / SPEED_OF_SOUND_M_S
    if table.gain.device.type == "cpu":
        from relrir_torch.simulate import grid_numba  # Numba is slow to import, and a GPU needs none

        grid = grid_numba.add_images(table, cells_per_m, n_taps * _OVERSAMPLING)
    else:
        grid = grid_torch.add_images(table, cells_per_m, n_taps * _OVERSAMPLING)
    n_fft = fft_size(n_taps + 2 * SINC_HALF_TAPS)
    phases = torch.fft.rfft(grid.unflatten(-1, (n_taps, _OVERSAMPLING)).transpose(-1, -2), n_fft)
    spectrum = phases.mul_(_polyphase_spectra(n_fft, grid.device)).sum(-2)
    return torch.fft.irfft(spectrum, n_fft)[..., : SINC_HALF_TAPS + n_taps]
