"""Sweeps on a machine with several GPUs, and on Slurm. The GPUs, nvidia-smi and sbatch are mocks."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from relrir_torch.device import choice, resolve_device
from relrir_torch.pipeline.gpu_claims import claimed_gpu
from tests.scenes import TINY

ROOT = Path(__file__).parents[2]


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Put a shell script on the PATH under a program's name."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return install


@pytest.fixture
def machine(monkeypatch, program):
    """The UUIDs of the GPUs that this process sees, and which is current. nvidia-smi fails."""
    state = SimpleNamespace(visible=["a", "b", "c"], current=0)

    @contextmanager
    def device(index):
        previous, state.current = state.current, index
        yield
        state.current = previous

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(state.visible))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: state.current)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=state.visible[index]))
    monkeypatch.setattr(choice, "_try_operation", lambda device: None)
    program("nvidia-smi", "exit 9")
    choice.gpu_obstacle.cache_clear()
    yield state
    choice.gpu_obstacle.cache_clear()


@pytest.fixture
def start_job(machine, tmp_path):
    """Start a job that lasts until the test ends, or until `jobs` closes. Returns its GPU's UUID."""
    with ExitStack() as until_the_end:

        def start(device="auto", jobs=until_the_end):
            jobs.enter_context(claimed_gpu(device, tmp_path / "gpu_claims"))
            return machine.visible[resolve_device(device).index]

        yield start


def test_a_job_gets_the_gpu_that_another_has_left(start_job):
    with ExitStack() as short_job:
        assert [start_job(), start_job(jobs=short_job), start_job("cuda")] == ["a", "b", "c"]
    assert start_job() == "b"


def test_no_job_gets_a_gpu_that_torch_has_no_kernels_for(start_job, monkeypatch):
    def try_operation(device):
        raise RuntimeError(["no kernel image is available", "CUDA error: out of memory", "it is busy"][device.index])

    monkeypatch.setattr(choice, "_try_operation", try_operation)
    assert [start_job(), start_job("cuda"), start_job()] == ["b", "c", "b"]


def test_more_jobs_than_gpus_share_evenly(start_job):
    assert [start_job("cuda:1"), start_job("cuda:1")] == ["b", "b"]
    assert [start_job() for _ in range(7)] == ["a", "c", "a", "c", "a", "b", "c"]


def test_claims_follow_the_gpu_however_it_is_numbered(machine, start_job):
    machine.visible = ["c"]
    assert start_job() == "c"
    machine.visible = ["c", "b"]
    assert start_job() == "b"


def test_gpus_that_other_programs_fill_come_last(start_job, program):
    program("nvidia-smi", r"printf 'GPU-a, 7900, 8000\nGPU-b, 3000, 8000\nGPU-c, 4, 8000\nGPU-hidden, 0, 8000\n'")
    assert [start_job() for _ in range(4)] == ["c", "b", "c", "b"]


def test_a_claim_dies_with_its_process(start_job, tmp_path):
    code = (
        "import pathlib, sys; from relrir_torch.pipeline.gpu_claims import _claim;"
        "claim = _claim(pathlib.Path(sys.argv[1]), 'a'); print(flush=True); input()"
    )
    command = [sys.executable, "-c", code, tmp_path / "gpu_claims"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with ExitStack() as short_job:
            assert start_job(jobs=short_job) == "b"
        other.kill()
    assert start_job() == "a"


@pytest.mark.parametrize("command", ["train", "generate"])
def test_a_sweeps_jobs_generate_on_a_free_gpu(machine, start_job, relrir, tmp_path, monkeypatch, command):
    class Enough(Exception):
        pass

    used = []

    def generate(dataset, device, *part, **progress):
        used.append(str(device))
        if command == "train":
            raise Enough
        return 0

    monkeypatch.setattr("relrir_torch.data.dataset.Dataset.generate", generate)
    assert start_job() == "a"
    words = ["estimator=wiener", "seed=0,1", *["logger=none"] * (command == "train")]
    relrir(command, "-m", *words, f"cache_dir={tmp_path}", f"out_dir={tmp_path}")
    assert used == ["cuda:1", "cuda:1"]


def test_the_slurm_recipe_asks_for_time_cores_memory_and_a_gpu(python, program, tmp_path):
    program("srun", "exit 1")
    program("sbatch", f'cp "$1" "{tmp_path}/submitted.sh"; echo "Invalid generic resource (gres)" >&2; exit 1')
    words = "-m", "hydra/launcher=slurm", "hydra.launcher.partition=long", *TINY.split(), f"out_dir={tmp_path}"
    run = python(ROOT / "scripts/train.py", *words)
    assert (tmp_path / "submitted.sh").exists(), run.stderr
    lines = (tmp_path / "submitted.sh").read_text().splitlines()
    options = "time=480", "cpus-per-task=8", "mem=32GB", "gpus-per-node=1", "partition=long"
    assert {f"#SBATCH --{option}" for option in options} <= set(lines)
    assert "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK" in lines
    assert run.returncode == 2 and "gpus_per_node=null" in run.stderr and "Traceback" not in run.stderr


def test_a_job_that_runs_out_of_time_says_so(relrir, tmp_path, monkeypatch):
    from submitit.core.utils import UncompletedJobError

    def timed_out(*_):
        raise UncompletedJobError("Job not requeued because: timed-out too many times.")

    monkeypatch.setattr("relrir_torch.pipeline.train.run_experiment", timed_out)
    status, output, error = relrir("train", "-m", *TINY.split(), f"out_dir={tmp_path}")
    assert status and "ran out of time" in output and "Traceback" not in error
