"""What the tests do inside the stand-in's process, besides measuring recipes."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch

from relrir_torch.cli.main import main
from relrir_torch.data import RangingDataModule
from relrir_torch.data.dataset import Dataset
from relrir_torch.data.shards import SHARD_ROWS
from relrir_torch.device import triton_obstacle
from relrir_torch.generate import Recipe, generate_rows
from relrir_torch.generate.pairs import record
from relrir_torch.generate.rows import generate_columns
from relrir_torch.identify import ipnlms
from relrir_torch.identify.adaptive import gpu_backward
from relrir_torch.identify.adaptive.block import N_TERMS, Reversal
from relrir_torch.identify.direction import find_direction
from relrir_torch.models import DenseNetwork, Network, RirNet, Xgboost
from relrir_torch.rows import Rows
from tests.stand_in import kernels, runtime
from tests.stand_in.ledger import LEDGER, Usage
from tests.stand_in.runtime import DEVICE


def _evaluate(expression: str) -> Usage:
    on_device, on_host = torch.ones(256, device=DEVICE), torch.ones(256)
    with torch.cuda.stream(torch.cuda.Stream(DEVICE)), LEDGER.recording() as usage:
        eval(expression, {"torch": torch, "on_device": on_device, "on_host": on_host, "DEVICE": DEVICE})
    return usage


def evaluate(expression: str) -> Usage:
    """The usage of an expression in `on_device` and `on_host`, 256 ones each, on a new thread and stream."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_evaluate, expression).result()


def compile_launches(recipe: Recipe, long_filter_taps: int) -> list[str]:
    """Compile every kernel that a batch, one long filter and a backward pass launch, from their own arguments.

    Returns the names of the kernels for which there is then machine code.
    """
    signal = torch.ones(2, 10, device=DEVICE)
    # From 3.10 on, fusion is off by default.
    with kernels.compiling() as compiled, mock.patch.dict("os.environ", TRITON_DEFAULT_FP_FUSION="0"):
        generate_rows(recipe, range(2), DEVICE)
        ipnlms(signal, signal, n_taps=long_filter_taps, backend="triton")
        taps, terms = signal[:, :4], signal.new_zeros(2, 7, N_TERMS)
        gpu_backward._launch(Reversal(taps, signal, torch.full((2,), 7, device=DEVICE), terms, taps, True))
    unfused = [kernel.name for kernel in compiled if not kernel.metadata.enable_fp_fusion]
    assert not unfused, f"these launches do not ask for fused multiply-adds: {unfused}"
    return [kernel.name for kernel in compiled if kernel.asm["cubin"]]


def directions(recipe: Recipe, n_rows: int) -> tuple[np.ndarray, Usage]:
    """The first arrivals' azimuths, and the usage of finding them in the responses."""
    response = generate_columns(recipe, range(n_rows), ["response"], DEVICE)["response"]
    with LEDGER.recording() as usage:
        found = find_direction(response, recipe.array.offsets_m(), recipe.signal.analysis_rate_hz)
    return found.azimuth_deg.cpu().numpy(), usage


def generate_without_triton(recipe: Recipe, n_rows: int) -> Rows:
    """A batch on a machine that has no C compiler, where any Triton launch fails."""
    triton_obstacle.cache_clear()
    try:
        with (
            mock.patch("relrir_torch.device.choice._build_obstacle", return_value="no C compiler"),
            mock.patch("triton.JITFunction.run", side_effect=RuntimeError("Failed to find C compiler")),
        ):
            return generate_rows(recipe, range(n_rows), DEVICE)
    finally:
        triton_obstacle.cache_clear()


def generate_data_set(recipe: Recipe, n_positions: int, cache_dir: Path) -> Rows:
    """Fill a cache from the stand-in, in batches of one shard, so that each of `Dataset`'s threads gets some."""
    dataset = Dataset(recipe, n_positions, cache_dir)
    with mock.patch("relrir_torch.data.cache.gpu_batch_rows", return_value=SHARD_ROWS):
        dataset.generate(DEVICE)
    return dataset.load()


def loader_devices(recipe: Recipe, cache_dir: Path) -> set[str]:
    """Where a batch's waveforms and labels are. Raises if a waveform was on the host first."""
    batches = iter(RangingDataModule(Dataset(recipe, 50, cache_dir), ["near", "far"], device="cuda").train_dataloader())
    with mock.patch("relrir_torch.data.simulated._Simulator._on_threads", side_effect=AssertionError("on the CPU")):
        return {column.device.type for column in next(batches).values()}


def gpurir_devices(recipe: Recipe) -> list[int]:
    """The current device at each call to a mock gpuRIR, for a batch in the recipe's room."""
    indices = []

    def simulate(
        room_m: Any, beta: Any, source_m: Any, mics_m: Any, _: Any, duration_s: float, rate_hz: int, c: float
    ) -> np.ndarray:
        indices.append(torch.cuda.current_device())
        return np.ones((1, len(mics_m), round(duration_s * rate_hz)), np.float32)

    sys.modules["gpuRIR"] = SimpleNamespace(t2n=lambda *_: [9, 9, 9], simulateRIR=simulate)
    record(replace(recipe, room=replace(recipe.room, simulator="gpurir")), torch.arange(2, device=DEVICE))
    return indices


def train(words: list[str], out_dir: Path) -> tuple[dict[str, Any], list[str]]:
    """Run `relrir train`. Returns its results, and the device that each fit was given.

    The fits themselves run on the CPU, because XGBoost and backward passes call the real driver.
    """
    given = []
    torch.__future__.set_overwrite_module_params_on_conversion(True)  # or `Module.to` would keep the CPU's tensors

    def on_cpu(learn: Any) -> Any:
        def learn_on_cpu(*arguments: Any) -> Any:
            given.extend(str(each) for each in arguments if isinstance(each, torch.device))
            with runtime.absent():
                return learn(*(torch.device("cpu") if isinstance(each, torch.device) else each for each in arguments))

        return learn_on_cpu

    with ExitStack() as patches:
        for kind in (Xgboost, DenseNetwork):
            patches.enter_context(mock.patch.object(kind, "learn_together", on_cpu(kind.learn_together)))
        for kind in (RirNet, Network):
            patches.enter_context(mock.patch.object(kind, "learn", on_cpu(kind.learn)))
        main(["train", *words, f"out_dir={out_dir}"])
    return json.loads((out_dir / "results.json").read_text()), given
