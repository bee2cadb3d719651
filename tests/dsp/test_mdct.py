import numpy as np
import torch
from scipy.linalg import toeplitz

from relrir_torch.dsp.mdct import Mdct

N_BINS, N_FRAMES = 8, 4
IMPULSES = torch.eye(N_BINS * N_FRAMES, dtype=torch.float64)
MDCT = Mdct(N_BINS, IMPULSES)
BASIS = MDCT(IMPULSES).numpy()  # (time, frames, bins)


def test_it_is_orthonormal_and_inverts():
    matrix = BASIS.reshape(len(BASIS), -1)
    np.testing.assert_allclose(matrix.T @ matrix, IMPULSES, atol=1e-12)
    torch.testing.assert_close(MDCT.inverse(MDCT(IMPULSES)), IMPULSES)


def test_a_frame_holds_windowed_cosines():
    time, bins = np.arange(2 * N_BINS)[:, None] + 0.5, np.arange(N_BINS) + 0.5
    window = np.sin(np.pi / 2 * np.sin(np.pi * time / (2 * N_BINS)) ** 2)
    cosines = (2 / N_BINS) ** 0.5 * window * np.cos(np.pi / N_BINS * (time - N_BINS / 2) * bins)
    np.testing.assert_allclose(BASIS[N_BINS // 2 :][: 2 * N_BINS, 1], cosines, atol=1e-12)


def test_the_variances_are_near_the_diagonal_of_the_covariance():
    """They leave out each cosine's aliasing, which changes its sign from bin to bin."""
    lags = 0.5 ** np.arange(len(BASIS))
    diagonal = np.diag(BASIS[:, 1].T @ toeplitz(lags) @ BASIS[:, 1])
    np.testing.assert_allclose(MDCT.variances(torch.tensor(lags)), diagonal, rtol=0.03)
