"""A stand-in CUDA device, which runs the GPU's code path on a machine without one.

Its tensors say `cuda`, compute on the CPU, and refuse what CUDA refuses. It counts synchronisations,
uploads, launches and memory. It knows nothing of CUDA's rounding, speed, FFT work areas or races between
streams, and it runs no backward pass. `python -m tests.stand_in --help` prints its counts.

    process.py   the process that it lives in, because it changes torch for good
    runtime.py   `torch.cuda`: devices, streams and pinned memory
    tensor.py    the tensors, and the running of each operation
    rules.py     what CUDA refuses, and when it makes the host wait
    kernels.py   Triton's launches, and the CPU functions that take their place
    ledger.py    the counts
    recipes.py   every signal, room, estimator and device preset, at a small size
    measure.py   a recipe's rows and counts
    trials.py    the other things that the tests do inside the process
"""
