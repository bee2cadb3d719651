"""The modified discrete cosine transform (MDCT): a spectrogram that is an orthonormal basis.

See Malvar, "Signal Processing with Lapped Transforms", 1992. Each block is folded into its neighbours, and then goes
through a DCT-IV. Unlike a short-time Fourier transform it has one real coefficient for each sample, so a variance for
each coefficient is a valid covariance of the signal, and has a plain inverse.
"""

import math

import torch


class Mdct:
    """The transform for blocks of an even number of samples, which is also the number of bins.

    `like` gives the device and the precision.
    """

    def __init__(self, n_bins: int, like: torch.Tensor) -> None:
        self.n_bins = n_bins
        index = torch.arange(n_bins // 2, dtype=like.dtype, device=like.device)
        # Vorbis's window leaks far less into distant bins than the plain sine does.
        angle = math.pi / 2 * (math.pi / 2 * (0.5 + (index + 0.5) / n_bins)).sin().square()
        own, other = angle.sin(), angle.cos()
        self._rising = torch.cat([other.flip(0), own])
        self._own, self._other = torch.cat([own.flip(0), own]), torch.cat([-other.flip(0), other])
        self._before_fft = torch.polar(torch.ones_like(index), -math.pi * (index + 0.25) / n_bins)
        self._after_fft = torch.polar(torch.full_like(index, math.sqrt(2 / n_bins)), -math.pi * index / n_bins)

    def __call__(self, signal: torch.Tensor) -> torch.Tensor:
        """From (..., frames × bins) to (..., frames, bins)."""
        return self._dct_iv(self._folded(signal, self._other).unflatten(-1, (-1, self.n_bins)))

    def inverse(self, coefficients: torch.Tensor) -> torch.Tensor:
        """From (..., frames, bins) to (..., frames × bins)."""
        return self._folded(self._dct_iv(coefficients).flatten(-2), -self._other)

    def variances(self, lags: torch.Tensor) -> torch.Tensor:
        """Each bin's variance (..., bins) for a steady signal with this one-sided autocorrelation (..., lags)."""
        window, n_fft = torch.cat([self._rising, self._rising.flip(0)]), 4 * self.n_bins
        overlap = torch.fft.irfft(torch.fft.rfft(window, n_fft).abs().square())
        tapered = lags[..., : n_fft // 2] * overlap[: n_fft // 2] / self.n_bins
        return 2 * torch.fft.rfft(tapered, n_fft).real[..., 1::2] - lags[..., :1]

    def _folded(self, signal: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
        """Rotate each two samples that mirror each other across the edge between two blocks. The signal is a circle."""
        around_edges = signal.roll(self.n_bins // 2, -1).unflatten(-1, (-1, self.n_bins))
        rotated = (around_edges * self._own).addcmul_(around_edges.flip(-1), other)
        return rotated.flatten(-2).roll(-self.n_bins // 2, -1)

    def _dct_iv(self, blocks: torch.Tensor) -> torch.Tensor:
        """It is its own inverse, and takes a complex FFT of half the length."""
        packed = torch.complex(blocks[..., ::2], blocks[..., 1::2].flip(-1))
        spectrum = torch.fft.fft(packed.mul_(self._before_fft)).mul_(self._after_fft)
        return torch.view_as_real(torch.complex(spectrum.real, spectrum.imag.flip(-1).neg_())).flatten(-2)
