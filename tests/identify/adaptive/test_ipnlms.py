"""Every backend against Eq. (6)-(9) written out in float64. Without a GPU, Triton is interpreted."""

import copy
import importlib.util

import numpy as np
import pytest
import torch

from relrir_torch.dsp import convolve
from relrir_torch.errors import InputError
from relrir_torch.identify import IpnlmsState, ipnlms, npm_db
from relrir_torch.identify.adaptive import backends

CUDA = torch.cuda.is_available()
TRITON = pytest.param(
    "triton",
    marks=[pytest.mark.gpu] * CUDA + [pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="no Triton")],
)


@pytest.fixture(params=["reference", "numba", TRITON])
def run(request):
    device = "cuda" if request.param == "triton" and CUDA else "cpu"

    def call(near, far, state=None, **settings):
        state = state and state.to(device)
        result = ipnlms(near.to(device), far.to(device), backend=request.param, state=state, **settings)
        return type(result)(result.taps.cpu(), result.error.cpu(), result.state.to("cpu"))

    return call


def equations(x, y, n_taps, mu=0.3, alpha=0.0, delta=None, eps=1e-6, h=None, history=None):
    x, y = np.asarray(x, float), np.asarray(y, float)
    h = np.zeros(n_taps) if h is None else np.asarray(h, float)
    padded = np.r_[np.zeros(n_taps - 1) if history is None else history, x][::-1].copy()
    errors, peak, far_energy = [], 0.0, 0.0
    for n, step in enumerate(np.broadcast_to(mu, len(x))):
        window = padded[len(x) - 1 - n :][:n_taps]
        peak, far_energy = max(peak, window @ window), far_energy + y[n] ** 2
        regulariser = 0.01 * max(peak / min(n + 1, n_taps), 0.01 * far_energy / (n + 1)) if delta is None else delta
        errors.append(y[n] - h @ window)
        k = (1 - alpha) / (2 * n_taps) + (1 + alpha) * np.abs(h) / (2 * np.abs(h).sum() + eps)
        h = h + step * errors[-1] * k * window / (window @ (k * window) + regulariser)
    return h, np.array(errors)


def signals(batch, n_samples):
    near = torch.randn(batch, n_samples)
    return near, convolve(near, torch.randn(batch, 6)) + 0.03 * torch.randn(batch, n_samples)


def assert_matches(result, row, expected, tolerance=1e-5):
    taps, errors = expected
    assert np.abs(result.taps[row].numpy() - taps).max() <= tolerance * np.abs(taps).max()
    assert np.abs(result.error[row, : len(errors)].numpy() - errors).max() <= tolerance * np.abs(errors).max()


@pytest.mark.parametrize(("n_taps", "delta"), [(1, None), (16, 0.5), (37, None), (100, 1e-3)])
def test_it_is_the_papers_equations(run, n_taps, delta):
    near, far = signals(1, 130)
    assert_matches(run(near, far, n_taps=n_taps, delta=delta), 0, equations(near[0], far[0], n_taps, delta=delta))


@pytest.mark.parametrize("n_taps", [8000, 20_000, 32_768, 25_001])
def test_long_filters_use_every_tap(run, n_taps):
    near, far = signals(1, 7)
    taps, history, fresh = torch.randn(1, n_taps) / n_taps, torch.randn(1, n_taps - 1), IpnlmsState.from_taps(near)
    state = IpnlmsState(taps, history, fresh.n_seen, fresh.peak_energy, fresh.far_energy)
    expected = equations(near[0], far[0], n_taps, delta=0.01, h=taps[0], history=history[0].numpy())
    assert_matches(run(near, far, n_taps=n_taps, delta=0.01, state=state), 0, expected)


def test_schedules_settings_and_lengths_differ_by_row(run):
    near, far = signals(3, 60)
    first, alphas, lengths = [0.2, 0.7, 1.5], [-1, 0, 0.5], [60, 13, 41]
    near[1, 13:] = float("nan")
    result = run(near, far, n_taps=37, step_size=[(0, first), (25, 0.1)], alpha=torch.tensor(alphas), n_valid=lengths)
    for row, length in enumerate(lengths):
        steps = np.where(np.arange(length) < 25, first[row], 0.1)
        assert_matches(result, row, equations(near[row, :length], far[row, :length], 37, steps, alphas[row]))
        assert not result.error[row, length:].any()
    assert result.state.n_seen.tolist() == lengths


def test_chunks_give_the_whole_and_leave_the_old_state_alone(run):
    near, far = signals(2, 70)
    settings = {"n_taps": 37, "step_size": [(0, 0.5), (30, 0.1)]}
    whole, state, done = run(near, far, **settings), None, torch.zeros(2, dtype=torch.int64)
    for lengths in torch.tensor([[1, 0], [0, 0], [40, 9], [29, 61]]):
        x, y = (
            torch.stack([row.roll(-int(at)) for row, at in zip(each, done, strict=True)])[:, : lengths.max()]
            for each in (near, far)
        )
        before = copy.deepcopy(state)
        result = run(x, y, n_valid=lengths, state=state, **settings)
        assert state is None or all(map(torch.equal, vars(before).values(), vars(state).values()))
        state, done = result.state, done + lengths
    torch.testing.assert_close(state.taps, whole.taps, atol=1e-6, rtol=0)


def test_level_does_not_matter_and_silence_is_finite(run):
    near, far = signals(1, 60)
    levels = torch.tensor([[1.0], [1e-6], [3e4], [0]])
    taps = run(near * levels, far * levels, n_taps=16).taps
    torch.testing.assert_close(taps[1:3], taps[:1].expand(2, -1), atol=1e-5, rtol=0)
    assert not taps[3].any() and not run(0 * near, far, n_taps=16, delta=0.0).taps.any()


def test_pauses_and_a_silent_opening_do_no_harm():
    truth, pause = torch.randn(1, 200) * torch.logspace(0, -2, 200), 1e-7 * torch.randn(1, 50_000)
    near = torch.cat([pause, torch.randn(1, 6000), pause], -1)
    far = convolve(near, truth) + 0.03 * torch.randn_like(near)
    assert npm_db(truth, ipnlms(near, far, n_taps=200).taps) < -40


@pytest.mark.parametrize("seed", range(5))
def test_the_cpu_kernel_matches_over_many_blocks_for_random_settings(seed):
    pick = np.random.default_rng(seed)
    n_taps, mu, alpha = int(pick.integers(2, 1500)), pick.uniform(0.05, 1.5), pick.uniform(-1, 0.9)
    near, far = signals(1, 3000)
    result = ipnlms(near.double(), far.double(), n_taps=n_taps, step_size=mu, alpha=alpha)
    assert_matches(result, 0, equations(near[0], far[0], n_taps, mu, alpha), 1e-9)


def test_the_cpu_kernel_matches_over_ten_seconds_of_speech(corpus):
    from tests.scenes import hear, speech

    near, far = hear(speech(corpus, 10), 2.0)[:, None, :160_000]
    far = far + 0.03 * far.std() * torch.randn_like(far)
    exact, _ = equations(near[0], far[0], 2000)
    assert np.abs(ipnlms(near, far, n_taps=2000).taps[0].numpy() - exact).max() < 1e-4 * np.abs(exact).max()


def test_step_size_and_delta_may_differ_at_every_sample(run):
    near, far = signals(2, 50)
    steps, deltas = torch.rand(2, 50), torch.tensor([[0.5], [2.0]]).repeat(1, 50)
    steps[1, 30:] = deltas[1, 30:] = float("nan")
    result = run(near, far, n_taps=9, step_size=steps, delta=deltas, n_valid=[50, 30])
    for row, (length, delta) in enumerate([(50, 0.5), (30, 2.0)]):
        expected = equations(near[row, :length], far[row, :length], 9, steps[row, :length].numpy(), delta=delta)
        assert_matches(result, row, expected)


def test_without_triton_cuda_takes_the_slow_path_and_says_so(monkeypatch, caplog):
    gpu = torch.device("cuda"), torch.float32, 8000
    monkeypatch.setattr(backends, "triton_obstacle", lambda device: "")
    assert backends.choose_backend("auto", *gpu) == "triton"
    monkeypatch.setattr(backends, "triton_obstacle", lambda device: "Triton is not installed")
    assert backends.choose_backend("auto", *gpu) == "reference"
    assert "Triton is not installed" in caplog.text
    with pytest.raises(InputError, match="Triton is not installed"):
        backends.choose_backend("triton", *gpu)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"step_size": 2.0}, "unstable"),
        ({"step_size": [(0, 0.3), (5, -0.1)]}, "unstable"),
        ({"step_size": [(3, 0.3)]}, "start at sample 0"),
        ({"step_size": [0.1, 0.2, 0.3]}, "one per row"),
        ({"step_size": torch.full((2, 10), 2.0)}, "unstable"),
        ({"step_size": torch.ones(2, 9)}, "per sample"),
        ({"delta": [0.1, -0.1]}, "delta must be"),
        ({"delta": torch.ones(3, 10)}, "per sample"),
        ({"alpha": 1.0}, "alpha"),
        ({"n_taps": 2**21}, "n_taps"),
        ({"n_valid": [5, 11]}, "n_valid"),
        ({"far": torch.full((2, 10), float("nan"))}, "far holds NaN"),
        ({"far": torch.ones(2, 9)}, "one shape"),
        ({"backend": "fast"}, "backend must be"),
        ({"state": IpnlmsState.from_taps(torch.zeros(2, 5))}, "state holds"),
    ],
)
def test_bad_input_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        ipnlms(**{"near": torch.ones(2, 10), "far": torch.ones(2, 10), "n_taps": 4} | settings)
