import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from tqdm import tqdm

from relrir_torch.data import builder, cache, feature_table
from relrir_torch.data.dataset import Dataset
from relrir_torch.data.folds import split_for_run
from relrir_torch.data.shards import ShardFolder, write_shard
from relrir_torch.errors import InputError
from relrir_torch.generate import Devices, WhiteNoise
from relrir_torch.generate.rooms.floor_blocks import floor_block_folds
from relrir_torch.identify import Ipnlms, Wiener
from tests.scenes import TINY_ROOM, tiny_recipe


def made(folder, n_positions=200):
    dataset = Dataset(tiny_recipe(), n_positions, folder)
    dataset.generate()
    return dataset


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return made(tmp_path_factory.mktemp("whole")).load()


def assert_same(rows, whole):
    assert rows.keys() == whole.keys()
    for name, column in rows.items():
        np.testing.assert_array_equal(column, whole[name][: len(column)], err_msg=name)


def test_thread_count_and_size_change_no_bit(tmp_path, whole):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert_same(made(tmp_path, 73).load(), whole)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
    assert Dataset(tiny_recipe(), 200, tmp_path).generate() == 100


def test_a_killed_run_resumes_to_the_same_rows(tmp_path, whole):
    code = f"from tests.data.test_dataset import made; made({str(tmp_path)!r}, 5000)"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as child:
        while child.poll() is None and not list(tmp_path.glob("datasets/*/0*.npz")):
            time.sleep(0.02)
        child.kill()
    assert child.returncode == -9
    assert_same(made(tmp_path).load(), whole)


def test_two_runs_share_the_work(tmp_path, whole):
    with ThreadPoolExecutor(2) as pool:
        counts = list(pool.map(lambda _: Dataset(tiny_recipe(), 200, tmp_path).generate(), range(2)))
    assert sum(counts) == 200
    assert_same(Dataset(tiny_recipe(), 200, tmp_path).load(), whole)


def test_damaged_shards_are_rebuilt(tmp_path, whole):
    dataset = made(tmp_path)
    raw = bytearray(dataset.path(0).read_bytes())
    dataset.path(1).write_bytes(raw)  # whole, but the wrong rows
    dataset.path(2).write_bytes(raw[:1000])
    raw[len(raw) // 2] ^= 1
    dataset.path(0).write_bytes(raw)
    assert dataset.generate() == 150
    assert_same(dataset.load(), whole)


@pytest.mark.parametrize(
    "failure",
    [
        torch.OutOfMemoryError(),
        RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"),
        RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("Triton Error [CUDA]: out of memory"),
    ],
)
def test_large_batches_span_shards_and_shrink_when_memory_runs_out(tmp_path, whole, monkeypatch, failure):
    generate_rows, sizes = builder.generate_rows, []

    def cramped(recipe, rows, *more):
        sizes.append(len(rows))
        if len(rows) > 80:
            raise failure
        return generate_rows(recipe, rows, *more)

    monkeypatch.setattr(cache, "cpu_batch_rows", lambda recipe: 150)
    monkeypatch.setattr(builder, "generate_rows", cramped)
    np.testing.assert_allclose(made(tmp_path, 150).load()["drr_db"], whole["drr_db"][:150], atol=1e-3)
    assert sizes == [150, 75, 75]


@pytest.mark.parametrize(("message", "n_tries"), [("an illegal memory access", 1), ("CUFFT_INTERNAL_ERROR", 4)])
def test_other_errors_and_a_single_row_that_does_not_fit_are_raised(tmp_path, monkeypatch, message, n_tries):
    sizes = []

    def failing(recipe, rows, *more):
        sizes.append(len(rows))
        raise RuntimeError(message)

    monkeypatch.setattr(builder, "generate_rows", failing)
    with pytest.raises(RuntimeError, match=message):
        made(tmp_path, 50)
    assert sizes == [10, 5, 2, 1][:n_tries]


def test_the_key_follows_all_that_affects_rows_and_nothing_else(tmp_path):
    def key(**changes):
        return Dataset(tiny_recipe(**changes), 10, tmp_path).key

    different = [
        {},
        {"seed": 1},
        {"snr_db": 20},
        {"room": replace(TINY_ROOM, margin_m=0.4)},
        {"signal": WhiteNoise(duration_s=2)},
        {"estimator": Wiener(whitening="lpc")},
        {"estimator": Ipnlms()},
        {"devices": Devices(gain_db=1)},
        {"decay_fit_db": (-5, -35)},
    ]
    assert len({key(**changes) for changes in different}) == len(different)
    assert key(room=replace(TINY_ROOM, name="other"), snr_db=30) == key()
    assert key(estimator=Ipnlms(backend="reference")) == key(estimator=Ipnlms())


def test_run_k_tests_on_fold_k_and_validates_on_the_next():
    folds = np.arange(100) % 10
    split = split_for_run(folds, 9)
    assert (set(folds[split.test]), set(folds[split.validation]), set(folds[split.train])) == (
        {9},
        {0},
        set(range(1, 9)),
    )


def test_floor_blocks_stay_whole(whole):
    folds, blocks = floor_block_folds(whole["position_m"], 0), whole["position_m"][:, :2].astype(int) @ [10, 1]
    assert len(set(zip(blocks, folds, strict=True))) == len(set(blocks)) and len(set(folds)) == 10


def test_feature_tables_return_what_they_were_given(tmp_path, whole):
    path = tmp_path / "a.parquet"
    feature_table.write_feature_table(path, whole, {"signal": "white"})
    rows, about = feature_table.read_feature_table(path)
    assert about == {"signal": "white"}
    assert_same(rows, {name: whole[name] for name in feature_table.COLUMNS})
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match="not a readable feature table"):
        feature_table.read_feature_table(path)


def test_the_terminal_says_how_many_rows_came_from_the_cache(tmp_path, capsys):
    made(tmp_path, 30)
    assert "0 of 30 rows came from the cache" in capsys.readouterr().err
    assert Dataset(tiny_recipe(), 70, tmp_path).generate() == 50
    assert "50 of 70 rows came from the cache" in capsys.readouterr().err


def test_a_complete_cache_is_only_read_and_may_be_named_by_a_tilde(tmp_path, monkeypatch):
    def contents():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    made(tmp_path / "cache", 50)
    before = contents()
    assert len(made("~/cache", 50).load()["row"]) == 50 and contents() == before


def test_a_shard_and_a_table_of_the_first_release_open_with_the_same_numbers(tmp_path):
    stored = Path(__file__).parents[1] / "stored/version_1"
    dataset = Dataset(tiny_recipe(), 50, shutil.copytree(stored / "cache", tmp_path / "cache"))
    assert dataset.generate() == 0
    rows, (table, about) = dataset.load(), feature_table.read_feature_table(stored / "tiny.white.parquet")
    assert about["recipe"] == dataset.identity
    assert_same(table, {name: rows[name] for name in feature_table.COLUMNS})
    for name, column in made(tmp_path / "new", 50).load(feature_table.COLUMNS).items():
        np.testing.assert_allclose(column, table[name], atol=2e-3, err_msg=name)


def test_a_negative_first_arrival_in_an_earlier_shard_is_read_as_it_is_made_now(tmp_path):
    dataset = made(tmp_path, 50)
    rows = dataset.load()
    rows["first_arrival_m"][0] = -26.8
    write_shard(dataset.path(0), rows, dataset.key, "cpu")
    assert dataset.load(["first_arrival_m"])["first_arrival_m"].tolist() == [0, *rows["first_arrival_m"][1:]]


def test_a_gpus_first_row_is_made_before_its_threads_start(tmp_path, monkeypatch):
    """torch loads its CUDA linear algebra at the first use, and fails if two threads get there together."""
    generate_rows, calls = builder.generate_rows, []

    def on_cpu(recipe, rows, *more):
        calls.append((len(rows), threading.current_thread() is threading.main_thread()))
        return generate_rows(recipe, rows)

    monkeypatch.setattr(builder, "generate_rows", on_cpu)
    folder = ShardFolder(tmp_path, ("row",))
    order = builder.Order(tiny_recipe(), [folder])
    made = builder.ShardBuilder(order, torch.device("cuda"), 50, tqdm(disable=True), len, list).build([0, 1])
    assert sorted(made) == [folder.path(0), folder.path(1)] and calls == [(1, True), (50, False), (50, False)]
