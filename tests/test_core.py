import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.signal import fftconvolve

from relrir_torch import dsp, randomness
from relrir_torch.device import resolve_device
from relrir_torch.errors import InputError
from relrir_torch.metrics import npm_db, relative_error_pct
from relrir_torch.randomness import Draws, splitmix64
from relrir_torch.storage import atomic_path, read_json, write_json

ROOT = Path(__file__).parents[1]
LAYERS = (
    "simulate identify features audio generate data training models ranging applications report pipeline benchmarks cli"
)


def test_splitmix64_gives_its_published_first_output():
    assert splitmix64(torch.tensor([0x9E3779B97F4A7C15 - 2**64])).item() % 2**64 == 0xE220A8397B1DCDAF


def test_draws_depend_on_seed_row_and_purpose_alone():
    batch = Draws(3, torch.arange(5)).normal("a", 1001)
    assert torch.equal(batch[4, :100], Draws(3, torch.tensor([4])).normal("a", 100)[0])
    others = [Draws(4, torch.arange(1)).normal("a", 1001), Draws(3, torch.arange(1)).normal("b", 1001)]
    assert (torch.cat([batch, *others]).corrcoef() - torch.eye(7)).abs().max() < 0.12


def test_the_cpus_normal_draws_are_box_muller_in_float64():
    draws = Draws(-5, torch.tensor([0, 7, 2**40]))
    bits = randomness._bits(draws._keys("n"), 50_001)
    radius = (-2 * (((bits & (2**24 - 1)) + 1).double() / 2**24).log()).sqrt()
    exact = torch.view_as_real(torch.polar(radius, 2 * torch.pi * (bits >> 40).double() / 2**24)).flatten(1)
    for found in (draws.normal("n", 100_002), randomness.normal_from_bits(bits)):
        assert (found - exact).abs().max() < 2e-6


@pytest.mark.parametrize("seed", range(8))
def test_convolution_and_correlation_in_blocks_equal_scipys(seed):
    pick = np.random.default_rng(seed)
    batch, n_samples, n_taps = (int(2 ** pick.uniform(0, most)) for most in (3, 17, 13))
    near, far = torch.randn(2, batch, n_samples)
    own, shared = torch.randn(batch, n_taps), torch.randn(n_taps // 2 + 1)
    for found, taps in zip(dsp.convolve_each(near, [own, shared]), (own, shared.expand(batch, -1)), strict=True):
        exact = fftconvolve(near.double(), taps.double(), axes=-1)[:, :n_samples]
        np.testing.assert_allclose(found, exact, atol=1e-5 * n_taps**0.5)
    for found, other in zip(dsp.correlations(near, far, n_taps).unbind(1), (near, far), strict=True):
        exact = fftconvolve(other.double(), near.double().flip(-1), axes=-1)[:, n_samples - 1 :]
        np.testing.assert_allclose(
            found, np.pad(exact, ((0, 0), (0, n_taps)))[:, :n_taps], atol=1e-6 * n_samples + 1e-5
        )


def test_gradients_pass_through_convolution_in_blocks():
    signal, taps = torch.randn(2, 9000).double().requires_grad_(), torch.randn(2, 5).double().requires_grad_()
    assert torch.autograd.gradcheck(dsp.convolve, (signal, taps), fast_mode=True)


def test_numbas_loops_equal_torchs_which_a_single_row_takes():
    signal, positions = torch.randn(3, 500), 520 * torch.rand(3, 900, dtype=torch.float64) - 10
    spectra = torch.randn(3, 4, 50, dtype=torch.complex64) * torch.logspace(-12, 0, 50)
    spectra[1, 2] = spectra[2] = 0
    for work, tensors in [
        (dsp.sample_at, (signal, positions)),
        (lambda each: dsp.keep_phases(each.clone()), (spectra,)),
        (lambda each: dsp.keep_phases(each.clone(), 1e-5), (spectra,)),
    ]:
        alone = torch.cat([work(*(each[[row]] for each in tensors)) for row in range(3)])
        torch.testing.assert_close(work(*tensors), alone)


@pytest.mark.parametrize("length", [3, 40, 150])
def test_excerpts_are_zero_outside_the_signal(length):
    signal, starts = torch.randn(6, 100), [-500, -2, 0, 70, 99, 500]
    wide = torch.nn.functional.pad(signal, (1000, 1000))
    expected = torch.stack([row[1000 + start :][:length] for row, start in zip(wide, starts, strict=True)])
    assert torch.equal(dsp.excerpt(signal, torch.tensor(starts), length), expected)


def test_draws_have_the_right_distributions():
    seeds = [Draws(seed, torch.arange(2)) for seed in range(30)]
    normal = [stats.kstest(draws.normal("n", 20_000).flatten(), "norm").pvalue for draws in seeds]
    uniform = [stats.kstest(draws.uniform("u", 20_000).flatten(), "uniform").pvalue for draws in seeds]
    assert min(stats.kstest(p_values, "uniform").pvalue for p_values in (normal, uniform)) > 0.01


def test_relative_error_is_eq_11_and_refuses_broadcasting():
    assert relative_error_pct(torch.tensor([1.5, 4.5]), torch.tensor([2.0, 4.0])).tolist() == [25, 12.5]
    with pytest.raises(InputError, match="shapes differ"):
        relative_error_pct(torch.ones(2, 1), torch.ones(2))


def test_npm_is_the_sine_of_the_angle_whatever_the_scale():
    truth, estimate = torch.tensor([[1.0, 0]]), torch.tensor([[0.99**0.5, 0.1]])
    assert npm_db(truth, -7 * estimate).item() == pytest.approx(-20, abs=1e-4)
    assert npm_db(truth, 0 * estimate).item() == 0


@pytest.mark.parametrize("cycles", [0.01, 0.3, 0.45])
def test_sampling_between_samples_matches_a_sinusoid(cycles):
    def wave(at):
        return (2 * torch.pi * cycles * at).sin() * (-(((at - 2000) / 400) ** 2)).exp()

    positions = 4000 * torch.rand(1, 500, dtype=torch.float64)
    assert (
        dsp.sample_at(wave(torch.arange(4000.0).double()).float()[None], positions) - wave(positions)
    ).abs().max() < 6e-4


def test_resampling_does_not_alias_and_excerpts_equal_the_whole():
    tone = (2 * torch.pi * 8500 / 22050 * torch.arange(22050, dtype=torch.float64)).sin().float()
    assert dsp.resample(tone, 22050, 16000)[500:-500].abs().max() < 1e-4
    signal = torch.randn(44100)
    part = dsp.read_resampled(lambda first, count: signal[first : first + count], 44100, 16000, 3001, 5000)
    torch.testing.assert_close(part, dsp.resample(signal, 44100, 16000)[3001:8001], atol=1e-5, rtol=0)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.json"
    write_json(path, {"kept": True}, 1)
    with pytest.raises(RuntimeError), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert read_json(path, 1) == {"kept": True}
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(InputError, match="format version 1"):
        read_json(path, 2)


def test_cuda_is_never_swapped_for_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolve_device("auto").type == "cpu"
    for name, cause in [("cuda", "no CUDA GPU"), ("cuda:1", "no CUDA GPU"), ("gpu", "must be auto")]:
        with pytest.raises(InputError, match=cause):
            resolve_device(name)


def test_imports_run_one_way():
    layers = LAYERS.split()
    for rank, layer in enumerate(layers):
        for path in (ROOT / "relrir_torch" / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom):
                    package, _, rest = node.module.partition(".")
                    assert package != "relrir_torch" or rest.split(".")[0] not in layers[rank + 1 :], path
                    assert package not in ("hydra", "omegaconf") or layer == "cli", path


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("relrir_torch.cli.main", "torch numpy"),
        ("relrir_torch.ranging, relrir_torch.applications", "pytorch_lightning hydra wandb xgboost matplotlib numba"),
        (
            "relrir_torch.generate, relrir_torch.cli.bench, relrir_torch.benchmarks.gpu, tests.scenes",
            "hydra xgboost shap wandb soundfile av filelock pytorch_lightning matplotlib pydantic tqdm",
        ),
    ],
)
def test_light_parts_work_without_the_heavy_packages(modules, absent):
    code = f"import sys; sys.modules.update(dict.fromkeys({absent.split()})); import {modules}"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
