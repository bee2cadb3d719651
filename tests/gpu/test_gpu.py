"""Run by `make gpu-check`, together with the backend tests in tests/identify/test_ipnlms.py."""

import importlib.util
from dataclasses import replace

import numpy as np
import pytest
import torch

from relrir_torch.benchmarks import gpu
from relrir_torch.generate import (
    CONSUMER,
    PAPER_ROOMS,
    FurnishedRooms,
    InaudibleProbe,
    RandomRooms,
    Recipe,
    generate_rows,
)
from relrir_torch.generate.recordings import record
from relrir_torch.identify import Wiener, ipnlms
from relrir_torch.simulate import shoebox_rirs
from relrir_torch.simulate.gpurir import gpurir_rirs
from tests.scenes import TINY_ROOM, tiny_recipe

CUDA = torch.device("cuda")
SMALL = Recipe(room=PAPER_ROOMS["small"])
TOLERANCES = {
    "t60_s": 0.005,
    "c50_db": 0.02,
    "drr_db": 0.02,
    "srr_db": 0.002,
    "sparseness": 0.001,
    "first_arrival_m": 0.001,
}


def test_the_benchmarks_baseline_is_ipnlms():
    near, far, taps = torch.randn(2, 30), torch.randn(2, 30), torch.zeros(2, 8)
    for n in range(30):
        taps = gpu.torch_step(taps, torch.nn.functional.pad(near, (7, 0))[:, n : n + 8].flip(-1), far[:, n])
    torch.testing.assert_close(taps, ipnlms(near, far, n_taps=8, delta=0.01).taps)
    assert set(gpu.ipnlms_speeds(torch.device("cpu"), 2, 64, 100)["tera_tap_updates_per_s"]) == {
        "kernel",
        "eager_torch",
    }


@pytest.mark.gpu
@pytest.mark.parametrize("n_taps", [16, 8000, 14_400, 20_000, 32_768])
def test_the_kernel_matches_float64_over_a_whole_signal(n_taps):
    pair = record(SMALL, torch.arange(2)).pair
    exact = ipnlms(pair.near.double(), pair.far.double(), n_taps=n_taps).taps
    found = ipnlms(pair.near.cuda(), pair.far.cuda(), n_taps=n_taps, backend="triton").taps.cpu()
    assert (found - exact).abs().max() < 1e-4 * exact.abs().max()


@pytest.mark.gpu
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"signal": InaudibleProbe()},
        {"room": RandomRooms(), "estimator": Wiener()},
        {"room": FurnishedRooms(), "estimator": Wiener(), "devices": CONSUMER},
    ],
)
def test_a_seed_gives_the_same_rows_on_both_devices(changes):
    on_cpu, on_gpu = (generate_rows(replace(SMALL, **changes), range(6), device) for device in ("cpu", CUDA))
    np.testing.assert_allclose(on_gpu["position_m"], on_cpu["position_m"], atol=1e-6)
    for name, tolerance in TOLERANCES.items():
        np.testing.assert_allclose(on_gpu[name], on_cpu[name], atol=tolerance, err_msg=name)


@pytest.mark.gpu
def test_no_waveform_is_copied_to_the_host():
    class Watch(torch.overrides.TorchFunctionMode):
        longest = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            if (
                isinstance(result, torch.Tensor)
                and result.ndim
                and not result.is_cuda
                and getattr(args and args[0], "is_cuda", False)
            ):
                self.longest = max(self.longest, result.shape[-1])
            return result

    with Watch() as watch:
        generate_rows(SMALL, range(2), CUDA)
    assert watch.longest == 2048


@pytest.mark.gpu
@pytest.mark.skipif(not importlib.util.find_spec("gpuRIR"), reason="needs gpuRIR")
def test_the_real_gpurir_agrees():
    scene = {"room_m": TINY_ROOM.size_m, "source_m": (1, 1, 1), "mics_m": (3, 2, 1.4), "reflection": -0.8}
    theirs, ours = (each(**scene, n_taps=2000, sample_rate_hz=16_000) for each in (gpurir_rirs, shoebox_rirs))
    assert (theirs - ours).norm() < 0.05 * ours.norm()


@pytest.mark.gpu
def test_every_stage_of_an_experiment_runs_on_the_gpu(tmp_path):
    train = pytest.importorskip("relrir_torch.pipeline.train")
    for name in ("xgboost", "pytorch_lightning"):
        pytest.importorskip(name)
    job = train.Experiment(
        recipe=tiny_recipe(), out_dir=tmp_path, cache_dir=tmp_path, n_positions=100, n_runs=1, device="cuda"
    )
    devices = train.run_experiment(job)["devices"]
    assert all(where.startswith("cuda") for where in (*devices.pop("generation"), *devices.values()))
