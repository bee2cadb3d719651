"""FFT sizes, and operations on the bins of a spectrum."""

import torch
from scipy.fft import next_fast_len

from relrir_torch.device.batches import suits_numba

_LONG_SAMPLES = 2**16  # Longer transforms only filter whole recordings, so their padding changes no result.


def fft_size(n_samples: int) -> int:
    """An even length of at least `n_samples` for which the FFT is fast."""
    if torch.compiler.is_exporting() and n_samples > _LONG_SAMPLES:
        return 1 << (n_samples - 1).bit_length()  # ONNX Runtime takes twenty times as long for any other length.
    return 2 * next_fast_len((n_samples + 1) // 2, real=True)


def with_real_ends(spectrum: torch.Tensor) -> torch.Tensor:
    """Make the first and last bin of `spectrum` (..., bins) real, in place, as a real signal's are.

    The CPU's `irfft` ignores their imaginary parts, but cuFFT may read them.
    """
    spectrum.imag[..., :: spectrum.shape[-1] - 1].zero_()
    return spectrum


def keep_phases(spectra: torch.Tensor, floor_share: float = 0.0) -> torch.Tensor:
    """Bring the bins of `spectra` (batch, ...) to unit magnitude, as the phase transform (PHAT) does.

    Bins that are smaller than about `floor_share` times their row's largest fade out instead, and zeros stay zero.
    The input may be overwritten.
    """
    if suits_numba(spectra) and spectra.is_contiguous():
        from relrir_torch.dsp import fused_numba

        fused_numba.keep_phases(torch.view_as_real(spectra).flatten(1).numpy(), floor_share)
        return spectra
    if not floor_share:
        return spectra.sgn()
    size = spectra.abs()
    floor = floor_share * size.amax(tuple(range(1, size.ndim)), keepdim=True)
    return spectra * (size + floor).clamp_min(torch.finfo(size.dtype).tiny).reciprocal()
