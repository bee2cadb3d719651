import numpy as np
import pytest
import torch
from scipy.linalg import toeplitz

from relrir_torch.dsp import convolve, delay
from relrir_torch.errors import InputError
from relrir_torch.identify import (
    Bayes,
    Ipmdf,
    Ipnlms,
    Oracle,
    Wiener,
    first_arrival,
    gcc_phat_distance_m,
    npm_db,
    true_relative_response,
)
from relrir_torch.identify.clock import GUARD_TAPS, steady_drift, synchronise
from relrir_torch.identify.ipmdf import ipmdf
from relrir_torch.identify.whitening import whiten
from relrir_torch.identify.wiener import wiener
from relrir_torch.pair import MicPair
from relrir_torch.simulate import Recorder
from tests.scenes import RATE, hear, noise, speech


def test_wiener_solves_the_normal_equations_of_each_rows_valid_samples():
    near = convolve(torch.randn(2, 600).double(), torch.tensor([1, 0.8]).double())
    pair = MicPair(near, convolve(near, torch.randn(2, 30).double()), torch.tensor([600, 350]), RATE).trimmed()
    taps = wiener(pair, n_taps=30, regularisation=1e-2, max_iterations=50)
    for row, length in enumerate(pair.n_valid):
        x, y = pair.near[row, :length].numpy(), pair.far[row, :length].numpy()
        matrix = toeplitz(x, np.r_[x[0], np.zeros(29)])
        exact = np.linalg.solve(matrix.T @ matrix + 1e-2 * (x @ x) * np.eye(30), matrix.T @ y)
        assert np.linalg.norm(taps[row].numpy() - exact) < 1e-2 * np.linalg.norm(exact)


@pytest.mark.parametrize("whitening", ["none", "emphasis", "lpc"])
@pytest.mark.parametrize("kind", [Ipnlms, Ipmdf, Wiener, Bayes])
def test_every_estimator_finds_a_known_filter_at_any_level(kind, whitening):
    truth = torch.randn(1, 1500) * torch.logspace(0, -3, 1500)
    colour = (0.3 if whitening == "none" else 0.9) ** torch.arange(100.0)
    near = convolve(torch.randn(1, 4 * RATE), colour) * torch.tensor([[1], [1e-4]])
    taps = kind(whitening=whitening)(MicPair.whole(near, convolve(near, truth), RATE), 1600)
    expected = torch.nn.functional.pad(truth, (32, 68))
    assert ((taps - expected).norm(dim=-1) < 0.03 * expected.norm()).all()


def test_the_second_step_size_is_a_third_of_the_first():
    assert Ipnlms(step_size=0.6).schedule(RATE) == [(0, 0.6), (72_000, pytest.approx(0.2))]


def test_the_oracle_is_eq_10_and_needs_the_truth():
    near, relative = torch.tensor([[1.0, -0.5, 0.2]]), torch.randn(1, 100)
    truth = true_relative_response(
        near, convolve(torch.nn.functional.pad(relative, (0, 2)), near), n_taps=104, lead_taps=4
    )
    assert npm_db(torch.nn.functional.pad(relative, (4, 0)), truth) < -80
    with pytest.raises(InputError, match="true response"):
        Oracle()(MicPair.whole(relative, relative, RATE), 10)


@pytest.mark.parametrize("envelope", [False, True])
def test_the_first_arrival_precedes_a_louder_reflection(envelope):
    positions, index = 100 + 800 * torch.rand(20, 1), torch.arange(3000)
    taps = -0.3 * (index - positions).sinc() + (index - positions - 60.4).sinc() + 0.002 * torch.randn(20, 3000)
    assert (first_arrival(1e-3 * taps, envelope=envelope) - positions[:, 0]).abs().max() < 0.1


def test_gcc_phat_averages_frames_and_skips_silence():
    near = torch.randn(1, 3 * 4800)
    far = torch.cat([delay(near, 100)[:, :4800], delay(near, 200)[:, 4800:9600], torch.zeros(1, 4800)], -1)
    assert gcc_phat_distance_m(MicPair.whole(near, far, RATE)).item() == pytest.approx(150 * 343 / RATE)


@pytest.mark.parametrize(("offset_s", "drift_ppm", "spoken"), [(29, 150, False), (-3, -150, False), (0.3, 37, True)])
def test_offset_and_drift_are_found(corpus, offset_s, drift_ppm, spoken):
    near, far = hear(speech(corpus, 10) if spoken else noise(10), 3.0)
    near, far = (torch.nn.functional.pad(each, (4 * RATE, 16 * RATE)) for each in (near, far))
    near += 1e-4 * torch.randn_like(near)
    far = -Recorder(offset_s, drift_ppm, gain_db=15).capture(far, RATE)
    near, far = (torch.nn.functional.pad(each, (0, 60 * RATE - len(each))) for each in (near, far))
    _, moved = synchronise(MicPair.whole(near[None], far[None], RATE), 31 * RATE)
    offset = moved.item() + GUARD_TAPS
    assert offset / RATE == pytest.approx(offset_s + 3 / 343, abs=0.022)
    assert 1e6 * steady_drift(near, far, round(offset)) == pytest.approx(drift_ppm, abs=0.2)


def test_ipnlms_converges_however_much_louder_the_far_signal_is():
    near, truth = torch.randn(1, 8000).expand(4, -1), torch.randn(1, 100) / 10
    gains = torch.tensor([[1], [30], [32768], [1e7]])
    pair = MicPair.whole(near, gains * convolve(near, truth), RATE)
    taps = Ipnlms(lead_taps=0)(pair, 100)
    torch.testing.assert_close(taps / gains, truth.expand(4, -1), atol=1e-3, rtol=0)


DIFFERENTIABLE = {
    "wiener": lambda pair: wiener(pair, n_taps=6, regularisation=1e-2, max_iterations=2),
    "ipmdf": lambda pair: ipmdf(pair, n_taps=12, block=8),
    "whitening": lambda pair: whiten(pair, "lpc").far,
    "truth": lambda pair: true_relative_response(pair.near, pair.far, n_taps=10, lead_taps=2),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_equal_finite_differences(name):
    signals = [torch.randn(2, 40, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    assert torch.autograd.gradcheck(lambda near, far: DIFFERENTIABLE[name](MicPair.whole(near, far, RATE)), signals)
