"""`torch.cuda` for the stand-in: two devices, their memory, streams, events and pinned memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch
import torch._dynamo  # it inspects torch.cuda on import, and must see the real one

from tests.stand_in import rules
from tests.stand_in.ledger import LEDGER, SYNCHRONISATIONS
from tests.stand_in.tensor import CURRENT, Interception

N_DEVICES = 2
# The second device, so that a tensor left on the current one shows as device mixing.
DEVICE = torch.device("cuda", 1)
PROPERTIES = SimpleNamespace(  # an H100's
    name="stand-in",
    major=9,
    minor=0,
    total_memory=80 * 2**30,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65_536,
    shared_memory_per_block_optin=227 * 2**10,
    shared_memory_per_multiprocessor=228 * 2**10,
    L2_cache_size=50 * 2**20,
    warp_size=32,
)


def _index(device: Any) -> int:
    index = device if isinstance(device, int | None) else torch.device(device).index
    return CURRENT.index if index is None else index


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _wait(*args: Any, **kwargs: Any) -> None:
    LEDGER.note(SYNCHRONISATIONS)


class Event:
    """Operations finish before they return, so there is only the host's waiting to count."""

    __init__ = record = wait = _nothing
    synchronize = _wait

    def query(self) -> bool:
        return True


class Stream:
    """Likewise."""

    cuda_stream = 0
    wait_event = wait_stream = _nothing
    synchronize = _wait

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device = torch.device("cuda", _index(device))

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()


def _set_device(device: Any) -> None:
    CURRENT.index = _index(device)


class _OnDevice:
    """`torch.cuda.device`. It is a class because torch's own annotations use it as one."""

    def __init__(self, device: Any) -> None:
        self.index = _index(device)

    def __enter__(self) -> None:
        self.previous, CURRENT.index = CURRENT.index, self.index

    def __exit__(self, *error: object) -> None:
        CURRENT.index = self.previous


def _pin_memory(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_cuda:
        raise RuntimeError("only CPU tensors can be pinned")
    return tensor if rules.is_pinned(tensor) else torch.empty_like(tensor, pin_memory=True).copy_(tensor)


_REPLACEMENTS = {
    "is_available": lambda: True,
    "_lazy_init": _nothing,
    "device_count": lambda: N_DEVICES,
    "current_device": lambda: CURRENT.index,
    "set_device": _set_device,
    "device": _OnDevice,
    "get_device_properties": lambda device=None: PROPERTIES,
    "get_device_name": lambda device=None: PROPERTIES.name,
    "get_device_capability": lambda device=None: (PROPERTIES.major, PROPERTIES.minor),
    "mem_get_info": lambda device=None: (PROPERTIES.total_memory - LEDGER.allocated_bytes, PROPERTIES.total_memory),
    "memory_allocated": lambda device=None: LEDGER.allocated_bytes,
    "memory_reserved": lambda device=None: LEDGER.allocated_bytes,
    "empty_cache": _nothing,
    "synchronize": _wait,
    "Event": Event,
    "Stream": Stream,
    "current_stream": Stream,
    "default_stream": Stream,
    "stream": lambda stream: _OnDevice(stream.device) if stream else nullcontext(),
}
_ORIGINALS = {name: getattr(torch.cuda, name) for name in _REPLACEMENTS}


def _intercept_this_thread() -> None:
    # `torch.tensor(data, device=...)` then builds on the CPU and copies, which the stand-in can see.
    torch._C._set_only_lift_cpu_tensors(True)
    torch._C._push_on_torch_dispatch_stack(Interception())


def install() -> None:
    """Replace CUDA, in this thread and in every thread that starts from now on."""
    vars(torch.cuda).update(_REPLACEMENTS)
    torch.Tensor.pin_memory, torch.Tensor.is_pinned = _pin_memory, rules.is_pinned
    torch._C._ensureCUDADeviceGuardSet()  # or torch's C++ would ask the driver for the current device
    _intercept_this_thread()
    start_thread = threading.Thread._bootstrap_inner  # not `run`, which subclasses replace

    def start_intercepted(thread: threading.Thread) -> None:
        _intercept_this_thread()
        try:
            start_thread(thread)
        finally:
            torch._C._pop_torch_dispatch_stack(None)

    threading.Thread._bootstrap_inner = start_intercepted


@contextmanager
def absent() -> Iterator[None]:
    """Hide the stand-in from a library that would call the real driver. No other thread may be using it."""
    vars(torch.cuda).update(_ORIGINALS)
    try:
        with torch.utils._python_dispatch._disable_current_modes():
            yield
    finally:
        vars(torch.cuda).update(_REPLACEMENTS)
