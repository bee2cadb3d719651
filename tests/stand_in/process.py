"""The stand-in's own process. This module imports no torch, so that the environment is set first."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor


def install() -> None:
    """Give this process the stand-in, for the rest of its life. Call it before importing torch."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="0", OMP_NUM_THREADS="1")
    from tests.stand_in import kernels, runtime

    runtime.install()
    kernels.install()


def start() -> ProcessPoolExecutor:
    """A new process with the stand-in. `submit` runs a module-level function there."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), install)
