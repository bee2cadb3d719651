"""The regularised least-squares (Wiener) filter. It is differentiable.

The normal equations are solved by preconditioned conjugate gradients (Hestenes and Stiefel, 1952).
"""

import torch
from torch.compiler import is_exporting
from torch.fft import irfft, rfft

from relrir_torch.dsp import correlations, excerpt, fft_size
from relrir_torch.pair import MicPair

# A row has converged when its preconditioned residual has fallen to this share of its largest energy.
# White noise gets there in five steps.
_TOLERANCE = 1e-5
_MIN_POWER_SHARE = 1e-9  # Even without regularisation, the preconditioner assumes this share of the mean power.


def wiener(pair: MicPair, *, n_taps: int, regularisation: float = 1e-4, max_iterations: int = 16) -> torch.Tensor:
    """Minimise ‖y - h*x‖² + λ‖h‖² over each row's valid samples, with λ = `regularisation`·‖x‖².

    The signals are correlated once. After that every step works at twice the filter's length,
    however long they are. An array's microphones share all that follows from the near signal.

    Returns:
        Taps, shape (batch, n_taps) or (batch, mics, n_taps).
    """
    n_fft = fft_size(2 * n_taps)
    lags = correlations(pair.near, pair.far, n_taps)
    autocorrelation, residual = lags[:, :1], lags[:, 1:]  # From here on, the second axis is the microphones'.
    energy = autocorrelation[..., :1]
    tiny = torch.finfo(energy.dtype).tiny
    # Unit scale keeps the products below within float32's range at any recording level.
    scale = energy.clamp_min(tiny)
    autocorrelation, residual = autocorrelation / scale, residual / scale
    ending = excerpt(pair.near, pair.n_valid - n_taps, n_taps)[:, None] / scale.sqrt()
    # The preconditioner divides by a smoothed power spectrum, which a triangular taper on the lags gives.
    tapered = autocorrelation * (1 - torch.arange(n_taps, device=energy.device) / n_taps)
    ending, power, smooth_power = rfft(torch.stack([ending, autocorrelation, tapered]), n_fft)
    ending_conjugate = ending.conj_physical()
    overhang = (torch.arange(n_fft, device=energy.device) >= n_taps).to(energy.dtype)
    # The lags from zero on give the whole power spectrum, because the negative ones mirror them.
    lag_zero = autocorrelation[..., :1]
    toeplitz, smooth_power = (2 * each.real - lag_zero + regularisation for each in (power, smooth_power))
    inverse = 1 / smooth_power.clamp_min(max(regularisation, _MIN_POWER_SHARE))
    toeplitz, inverse = toeplitz.to(ending.dtype), inverse.to(ending.dtype)  # Otherwise every step converts them.

    def normal_matrix(taps: torch.Tensor) -> torch.Tensor:
        spectrum = rfft(taps, n_fft)
        # The Toeplitz matrix also counts the output that rings on after the recording has ended.
        unheard = rfft(irfft(spectrum * ending, n_fft) * overhang)
        return irfft(spectrum * toeplitz - unheard * ending_conjugate, n_fft)[..., :n_taps]

    def dot(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return (a * b).sum(-1, keepdim=True)

    def ratio(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return torch.where(b > tiny, a / torch.where(b > tiny, b, 1.0), 0.0)

    taps = direction = torch.zeros_like(residual)
    previous = largest = torch.zeros_like(energy)
    for _ in range(max_iterations):
        preconditioned = irfft(rfft(residual, n_fft) * inverse, n_fft)[..., :n_taps]
        current = dot(residual, preconditioned)
        largest = largest.maximum(current)
        # A row that has converged stands still, so it does not depend on the others in its batch.
        active = current > _TOLERANCE * largest
        if not (is_exporting() or active.any()):
            break
        direction = preconditioned + active * ratio(current, previous) * direction
        change = normal_matrix(direction)
        step = active * ratio(current, dot(direction, change))
        taps, residual, previous = taps + step * direction, residual - step * change, current
    return taps if pair.is_array else taps[:, 0]
