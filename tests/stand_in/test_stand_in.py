"""The GPU's code path on the stand-in device. `python -m tests.stand_in --lines RECIPE` explains a failure."""

import numpy as np
import pytest
import torch

from relrir_torch import randomness
from relrir_torch.cli.composing import CONF_DIR, compose
from relrir_torch.data.dataset import Dataset
from relrir_torch.dsp import fused_numba
from relrir_torch.generate import generate_rows
from relrir_torch.generate.batching import batch_bytes
from relrir_torch.identify import Ipnlms
from tests.scenes import tiny_recipe
from tests.stand_in import process, recipes
from tests.stand_in.ledger import COMPLEX_END_BINS, SYNCHRONISATIONS, UPLOADS

pytest.importorskip("triton")
if not torch.backends.cuda.is_built():
    pytest.skip("the stand-in needs torch's CUDA build", allow_module_level=True)

import json

from tests.scenes import TINY
from tests.stand_in import kernels, trials
from tests.stand_in.measure import measure

N_ROWS = 16
# A solver that asks whether all its rows have converged may take a step or two more for the whole batch than
# for either half. Work for each row would add eight events, and work for each random room four.
SPARE_EVENTS = 2
# Both sides compute on the CPU, but in other batch shapes and through other branches, so they round differently.
TOLERANCE = 1e-4  # of a column's largest value


@pytest.fixture(scope="module")
def on_stand_in():
    """Call a function in the stand-in's process."""
    with process.start() as pool:
        yield lambda function, *args: pool.submit(function, *args).result()


@pytest.fixture(scope="module", params=recipes.RECIPES)
def recipe(request, cache_dir):
    return recipes.build(recipes.RECIPES[request.param], cache_dir)


@pytest.fixture(scope="module")
def measurement(on_stand_in, recipe):
    return on_stand_in(measure, recipe, N_ROWS)


@pytest.fixture(autouse=True)
def _same_noise(monkeypatch):
    """The CPU draws its noise as a GPU does.

    Its own loop differs in the last bit, which the estimators amplify on signals this short until the
    rows could no longer be compared tightly. tests/test_randomness.py compares the two.
    """

    def fill_normal(keys, golden, rounds, values):
        bits = randomness._bits(torch.from_numpy(keys)[:, None], values.shape[1] // 2)
        values[:] = randomness.normal_from_bits(bits).numpy()

    monkeypatch.setattr(fused_numba, "fill_normal", fill_normal)


def assert_same_rows(found, wanted):
    assert found.keys() == wanted.keys()
    for name, column in wanted.items():
        assert found[name].dtype == column.dtype, name
        if column.dtype.kind == "f":
            tolerance = TOLERANCE * np.abs(column).max()
            np.testing.assert_allclose(found[name], column, rtol=0, atol=tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], column, err_msg=name)


def test_rows_equal_the_cpus(recipe, measurement):
    assert_same_rows(measurement.rows, generate_rows(recipe, range(N_ROWS)))


@pytest.mark.parametrize("kind", [SYNCHRONISATIONS, UPLOADS])
def test_the_host_does_no_more_for_a_larger_batch(measurement, kind):
    assert measurement.whole.count(kind) > 0  # the row indices go up, and the columns come down
    added = measurement.per_added_row(kind) * N_ROWS / 2
    assert added <= SPARE_EVENTS, measurement.growing_lines(kind).most_common(5)


def test_peak_memory_stays_under_the_estimate(recipe, measurement):
    whole_bytes, half_bytes = (batch_bytes(recipe, n_rows) for n_rows in (N_ROWS, N_ROWS // 2))
    peak_bytes, added_bytes = measurement.first.peak_bytes, measurement.bytes_per_added_row
    assert 0 < peak_bytes <= whole_bytes, measurement.first.peak_at
    # The estimate's fixed part would cover a batch this small, but not a GPU's thousands of rows.
    estimated_added_bytes = (whole_bytes - half_bytes) / (N_ROWS // 2)
    assert added_bytes <= estimated_added_bytes, measurement.whole.peak_at


def test_every_irfft_gets_real_end_bins(measurement):
    lines = list(measurement.first.events[COMPLEX_END_BINS])
    assert not lines


@pytest.mark.parametrize("group", ["room", "signal", "estimator", "devices"])
def test_the_recipes_cover_every_choice(group):
    named = {word for overrides in recipes.RECIPES.values() for word in overrides.split()}
    named.add("room=recorded")  # its rows are read from files, on the CPU
    named.add("room=real")  # it is room=measured, with a manifest that is downloaded
    assert {f"{group}={path.stem}" for path in (CONF_DIR / group).glob("*.yaml")} <= named


def test_the_real_launches_compile(on_stand_in):
    names = on_stand_in(trials.compile_launches, tiny_recipe(estimator=Ipnlms(n_taps=900)), 24_000)
    assert len(set(names)) >= len(kernels.TWINS), names


@pytest.mark.parametrize("name", ["oracle", "furnished"])
def test_estimators_that_need_no_kernel_run_without_triton(on_stand_in, cache_dir, name):
    recipe = recipes.build(recipes.RECIPES[name], cache_dir)
    assert_same_rows(on_stand_in(trials.generate_without_triton, recipe, 4), generate_rows(recipe, range(4)))


@pytest.mark.parametrize(
    "overrides", ["room=everyday room.bare_share=0.5 source=voice array=circle", "room=furnished", "room=measured"]
)
def test_labels_and_true_responses_equal_the_cpus(on_stand_in, cache_dir, overrides):
    recipe = recipes.build(overrides, cache_dir)
    names = [name for name, column in recipe.columns.items() if column.needs == ("scenes",)] + ["true_response"]
    assert "true_t60_s" in names
    found = on_stand_in(generate_rows, recipe, range(4), "cuda", names)
    assert_same_rows(found, generate_rows(recipe, range(4), columns=names))


def test_a_data_set_equals_the_cpus(on_stand_in, tmp_path):
    recipe, n_positions = tiny_recipe(estimator=Ipnlms()), 100
    found = on_stand_in(trials.generate_data_set, recipe, n_positions, tmp_path / "stand-in")
    on_cpu = Dataset(recipe, n_positions, tmp_path / "cpu")
    on_cpu.generate()
    wanted = on_cpu.load()
    assert (set(found.pop("made_on")), set(wanted.pop("made_on"))) == ({"cuda:1 (triton)"}, {"cpu (numba)"})
    assert_same_rows(found, wanted)


def test_the_direction_is_the_cpus_and_costs_the_host_no_more_for_more_rows(on_stand_in, cache_dir):
    recipe = recipes.build("array=circle estimator=wiener", cache_dir)
    (found_deg, few), (_, many) = (on_stand_in(trials.directions, recipe, n_rows) for n_rows in (2, 6))
    wanted = generate_rows(recipe, range(2), columns=["arrival_azimuth_deg"])
    assert found_deg == pytest.approx(wanted["arrival_azimuth_deg"], abs=0.05)
    assert all(few.count(kind) == many.count(kind) for kind in (SYNCHRONISATIONS, UPLOADS))


def test_gpurir_runs_on_the_batchs_device(on_stand_in):
    assert set(on_stand_in(trials.gpurir_devices, tiny_recipe())) == {1}


def test_networks_predict_on_the_device_as_on_the_cpu(on_stand_in, relrir, tmp_path):
    words = [*TINY.split()[:-1], "estimator=wiener", "model=[rirnet,convnet,waveform]", "trainer.max_epochs=1"]
    results, _ = on_stand_in(trials.train, [*words, "device=cuda"], tmp_path / "device")
    assert relrir("train", *words, "device=cpu", f"out_dir={tmp_path}")[0] == 0
    for name, error in json.loads((tmp_path / "results.json").read_text())["relative_error_pct"].items():
        assert results["relative_error_pct"][name]["mean"] == pytest.approx(error["mean"], rel=0.01, abs=0.01)


def test_waveforms_are_simulated_on_the_device(on_stand_in, cache_dir):
    assert on_stand_in(trials.loader_devices, tiny_recipe(), cache_dir) == {"cuda"}


def test_the_main_job_runs_to_its_results(on_stand_in, tmp_path):
    words = "room=large signal=speech device=cuda signal.duration_s=2 n_positions=50 n_runs=1 logger=none"
    results, fitted_on = on_stand_in(trials.train, [*words.split(), f"cache_dir={tmp_path}"], tmp_path)
    assert results["devices"]["generation"] == ["cuda:0 (triton)"] and set(fitted_on) == {"cuda:0"}
    errors_pct = {method: error["mean"] for method, error in results["relative_error_pct"].items()}
    assert max(errors_pct[model] for model in compose("train")["model"]) < errors_pct["mean"]
    assert errors_pct["first_arrival"] < 5


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("on_device + on_host", "same device"),
        ("on_device + on_host.to('cuda:0')", "same device"),
        ("torch.cat([on_device, on_host])", "same device"),
        ("on_device.gather(0, torch.arange(3))", "same device"),
        ("on_host[on_device.long()]", "same device"),
        ("on_host[0].add_(on_device[0])", "same device"),
        ("on_device.index_put_([on_device.long()], on_host)", "same device"),
        ("on_device.long() @ on_device.long()", "not implemented"),
        ("on_device.numpy()", "to numpy"),
    ],
)
def test_the_stand_in_refuses_what_cuda_refuses(on_stand_in, expression, cause):
    with pytest.raises((RuntimeError, TypeError), match=cause):
        on_stand_in(trials.evaluate, expression)


@pytest.mark.parametrize(
    ("expression", "synchronisations", "uploads"),
    [
        ("on_device * on_host[0] + torch.arange(256, device=DEVICE)", 0, 0),
        ("on_device.sum().item(), on_device.tolist(), bool(on_device[0])", 3, 0),
        ("on_device[on_device > 0], on_device.nonzero(), on_device.unique()", 3, 0),
        ("on_host.to(DEVICE), on_device.new_tensor([1]), on_device[[1, 2]]", 3, 3),
        ("on_host.pin_memory().to(DEVICE, non_blocking=True)", 0, 1),
        ("torch.empty(256, pin_memory=True).copy_(on_device, non_blocking=True)", 0, 0),
        ("on_host.copy_(on_device, non_blocking=True), torch.cuda.current_stream().synchronize()", 2, 0),
    ],
)
def test_the_stand_in_counts_waits_and_uploads(on_stand_in, expression, synchronisations, uploads):
    usage = on_stand_in(trials.evaluate, expression)
    assert (usage.count(SYNCHRONISATIONS), usage.count(UPLOADS)) == (synchronisations, uploads)


def test_the_stand_in_counts_memory_until_it_is_freed(on_stand_in):
    assert on_stand_in(trials.evaluate, "(on_device + 1)[:9], on_device + 2").peak_bytes == 2 * 1024
    assert on_stand_in(trials.evaluate, "on_device + 1 + 2 + 3 + 4").peak_bytes == 2 * 1024


@pytest.mark.parametrize(
    ("imaginary_bin", "n_samples", "count"), [(0, 510, 1), (255, 510, 1), (254, 510, 0), (255, 511, 0)]
)
def test_the_stand_in_sees_complex_end_bins(on_stand_in, imaginary_bin, n_samples, count):
    spectrum = f"on_device + 1j * (torch.arange(256, device=DEVICE) == {imaginary_bin})"
    assert on_stand_in(trials.evaluate, f"torch.fft.irfft({spectrum}, {n_samples})").count(COMPLEX_END_BINS) == count
