"""Run by `make gpu-check`, together with the backend tests in tests/identify/adaptive/test_ipnlms.py."""

import importlib.util
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import gpu
from benchmarks.recipes import main_recipe, varied_recipes
from benchmarks.speech import available_speech
from relrir_torch.data.dataset import Dataset
from relrir_torch.generate import (
    CONSUMER,
    PAPER_ROOMS,
    Devices,
    EverydayRooms,
    FurnishedRooms,
    InaudibleProbe,
    RandomRooms,
    Recipe,
    Speech,
    batching,
    generate_rows,
)
from relrir_torch.generate.pairs import record
from relrir_torch.identify import Bayes, Ipmdf, Oracle, Wiener, ipnlms
from relrir_torch.mic_array import ARRAYS
from relrir_torch.models import ConvNet, DenseNetwork, Network, RirNet, WaveformNet, Xgboost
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


@pytest.fixture(scope="module")
def speech(cache_dir):
    return Speech(corpus=available_speech(None, cache_dir))


@pytest.mark.gpu
@pytest.mark.parametrize("n_taps", [16, 8000, 14_400, 20_000, 32_768])
def test_the_kernel_rounds_no_worse_than_the_cpus_over_a_whole_signal(n_taps):
    """Float32 itself strays from float64 by an amount that grows with the taps, so no fixed bound would do.

    How far it strays differs a thousandfold between rows, by chance, so the rows' geometric means are compared.
    """
    pair = record(SMALL, torch.arange(16)).pair
    exact = ipnlms(pair.near.double(), pair.far.double(), n_taps=n_taps).taps
    on_cpu = ipnlms(pair.near, pair.far, n_taps=n_taps, backend="numba").taps
    on_gpu = ipnlms(pair.near.cuda(), pair.far.cuda(), n_taps=n_taps, backend="triton").taps.cpu()
    errors = torch.stack([(taps - exact).norm(dim=-1) / exact.norm(dim=-1) for taps in (on_cpu, on_gpu)])
    (typical_cpu, typical_gpu), (worst_cpu, worst_gpu) = errors.log().mean(-1).exp(), errors.amax(-1)
    print(f"{n_taps} taps: CPU {typical_cpu:.1e}, at worst {worst_cpu:.1e}; GPU {typical_gpu:.1e}, {worst_gpu:.1e}")
    assert typical_gpu < 2 * typical_cpu < 0.002 and worst_gpu < 20 * worst_cpu


@pytest.mark.gpu
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"signal": InaudibleProbe(), "estimator": Wiener()},
        {"estimator": Ipmdf()},
        {"estimator": Oracle()},
        {"room": RandomRooms(), "estimator": Wiener()},
        {"room": RandomRooms(), "estimator": Bayes()},
        {"room": FurnishedRooms(), "estimator": Wiener(), "devices": CONSUMER},
    ],
    ids=["ipnlms", "inaudible", "ipmdf", "oracle", "random", "bayes", "furnished-consumer"],
)
def test_a_seed_gives_the_same_rows_on_both_devices(changes):
    on_cpu, on_gpu = (generate_rows(replace(SMALL, **changes), range(6), device) for device in ("cpu", CUDA))
    np.testing.assert_allclose(on_gpu["position_m"], on_cpu["position_m"], atol=1e-6)
    for name, tolerance in TOLERANCES.items():
        np.testing.assert_allclose(on_gpu[name], on_cpu[name], atol=tolerance, err_msg=name)


@pytest.mark.gpu
@pytest.mark.parametrize("devices", [Devices(), CONSUMER], ids=["ideal", "consumer"])
def test_speech_gives_the_same_recordings_and_nearly_the_same_rows(speech, devices):
    recipe = replace(main_recipe(speech.corpus), devices=devices)
    heard, expected = (record(recipe, torch.arange(6, device=device)) for device in (CUDA, "cpu"))
    assert heard.clips == expected.clips
    assert (heard.pair.far.cpu() - expected.pair.far).norm() < 1e-5 * expected.pair.far.norm()
    on_cpu, on_gpu = (generate_rows(recipe, range(6), device) for device in ("cpu", CUDA))
    # With speech the filter amplifies rounding, on any device; see docs/data.md.
    for name, tolerance in {"srr_db": 0.002, "drr_db": 0.15, "first_arrival_m": 0.002}.items():
        np.testing.assert_allclose(on_gpu[name], on_cpu[name], atol=tolerance, err_msg=name)


@pytest.mark.gpu
def test_everyday_rooms_give_the_same_echograms_on_both_devices():
    devices = Devices(response_db=4, near_played_share=0.5, ringing_ms=10, distortion_db=0, snr_spread_db=10)
    recipe, columns = Recipe(room=EverydayRooms(), estimator=Wiener(), devices=devices), ["distance_m", "echogram_db"]
    on_cpu, on_gpu = (generate_rows(recipe, range(12), device, columns) for device in ("cpu", CUDA))
    np.testing.assert_allclose(on_gpu["distance_m"], on_cpu["distance_m"], atol=1e-5)
    assert np.quantile(np.abs(on_gpu["echogram_db"] - on_cpu["echogram_db"]), 0.99) < 0.1


@pytest.mark.gpu
def test_an_array_gives_the_same_rows_and_directions_on_both_devices():
    recipe = Recipe(room=EverydayRooms(), array=ARRAYS["circle"])
    tolerances = {"azimuth_deg": 1e-3, "true_t60_s": 1e-3, "drr_db": 0.05, "arrival_direction": 0.01}
    on_cpu, on_gpu = (generate_rows(recipe, range(4), device, list(tolerances)) for device in ("cpu", CUDA))
    for name, tolerance in tolerances.items():
        np.testing.assert_allclose(on_gpu[name], on_cpu[name], atol=tolerance, err_msg=name)


@pytest.mark.gpu
def test_shards_from_batches_in_flight_equal_the_cpus(tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "_MAX_GPU_BATCH_ROWS", 100)
    on_gpu, on_cpu = (Dataset(tiny_recipe(), 500, tmp_path / device) for device in ("cuda", "cpu"))
    assert on_gpu.generate(CUDA) == on_cpu.generate() == 500 and on_gpu.generate(CUDA) == 0
    found, expected = on_gpu.load(), on_cpu.load()
    assert all(where.startswith("cuda") for where in found["made_on"])
    for name, tolerance in TOLERANCES.items():
        np.testing.assert_allclose(found[name], expected[name], atol=tolerance, err_msg=name)


@pytest.mark.gpu
@pytest.mark.parametrize("name", varied_recipes())
def test_a_batch_fits_in_its_estimate(name):
    recipe, before = varied_recipes()[name], torch.cuda.memory_allocated()
    n_rows = min(batching.gpu_batch_rows(recipe, CUDA), 400)
    torch.cuda.reset_peak_memory_stats()
    generate_rows(recipe, range(n_rows), CUDA)
    assert torch.cuda.max_memory_allocated() - before < batching.batch_bytes(recipe, n_rows)


@pytest.mark.gpu
def test_a_batch_that_does_not_fit_is_halved(tmp_path):
    torch.cuda.empty_cache()
    # A small tensor that an earlier test left behind can pin a large block, which counts against the limit.
    limit_bytes = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.mem_get_info()[1])
    try:
        failures = torch.cuda.memory_stats()["num_ooms"]
        assert Dataset(replace(SMALL, estimator=Wiener()), 500, tmp_path).generate(CUDA) == 500
        assert torch.cuda.memory_stats()["num_ooms"] > failures
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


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

    generate_rows(SMALL, range(2), CUDA)  # the room keeps its one near response on the host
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
@pytest.mark.parametrize(
    ("model", "package"),
    [
        (DenseNetwork(), "pytorch_lightning"),
        (RirNet(epochs=5), "pytorch_lightning"),
        (Xgboost(), "xgboost"),
        (Network(inputs=("response",), module=ConvNet, epochs=5), "pytorch_lightning"),
        (Network(inputs=("near", "far"), module=WaveformNet, epochs=2, batch_size=16), "pytorch_lightning"),
    ],
    ids=["dnn", "rirnet", "xgboost", "convnet", "waveform"],
)
def test_every_stage_of_the_main_job_runs_on_the_gpu(speech, model, package):
    pytest.importorskip(package)
    job = pytest.importorskip("benchmarks.job")
    results = job.main_job(CUDA, speech.corpus, models={"model": model}, n_positions=1000, n_runs=1)
    devices, errors = results["devices"], results["relative_error_pct"]
    assert all(where.startswith("cuda") for where in (*devices["generation"], devices["model"]))
    assert errors["model"] < errors["mean"] / 2
