"""Tensors that say `cuda` and hold a CPU tensor, and the running of each operation on them."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

from tests.stand_in import rules
from tests.stand_in.ledger import COMPLEX_END_BINS, LEDGER

CPU = torch.device("cpu")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class _Current(threading.local):
    index = 0


CURRENT = _Current()  # each thread's current device


class DeviceTensor(torch.Tensor):
    """A tensor on the stand-in. Its values are those of `on_host`."""

    on_host: torch.Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_host: torch.Tensor, device: torch.device) -> "DeviceTensor":
        layout = {"strides": on_host.stride(), "storage_offset": on_host.storage_offset()}
        self = torch.Tensor._make_wrapper_subclass(cls, on_host.shape, **layout, dtype=on_host.dtype, device=device)
        torch._C._set_conj(self, on_host.is_conj())
        torch._C._set_neg(self, on_host.is_neg())
        self.on_host = on_host
        LEDGER.hold(on_host.untyped_storage())
        return self

    @classmethod
    def __torch_dispatch__(cls, operation: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return run(operation, args, kwargs or {})

    # The methods below do not pass through torch's dispatcher.

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def numpy(self, *, force: bool = False) -> np.ndarray:
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy. Use Tensor.cpu() first.")
        return self.cpu().numpy(force=True)

    def new_tensor(self, data: Any, dtype: torch.dtype | None = None, device: Any = None) -> torch.Tensor:
        return torch.tensor(data, dtype=dtype or self.dtype, device=device or self.device)

    def data_ptr(self) -> int:
        return self.on_host.data_ptr()

    def record_stream(self, stream: object) -> None:
        pass

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if self.ndim == 0 else repr(self)

    def __repr__(self) -> str:
        return f"{self.on_host!r} on {self.device}"

    def __deepcopy__(self, memo: dict) -> torch.Tensor:
        return self.detach().clone()


class Interception(TorchDispatchMode):
    """Sees every operation of one thread, and so also those that make a device tensor out of none."""

    def __torch_dispatch__(self, operation: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return run(operation, args, kwargs or {})


def _mapped(kind: type | tuple[type, ...], function: Callable[[Any], Any], values: Any) -> Any:
    """`function` of each value of that kind, in nested containers. This is `tree_map_only`, several times faster."""
    if isinstance(values, kind):
        return function(values)
    if isinstance(values, dict):
        return {name: _mapped(kind, function, value) for name, value in values.items()}
    if type(values) in (list, tuple):
        return type(values)([_mapped(kind, function, value) for value in values])
    return tree_map_only(kind, function, values) if isinstance(values, list | tuple) else values


def unwrapped(values: Any) -> Any:
    """Nested values with each device tensor replaced by the CPU tensor that it holds. Nothing is counted."""
    return _mapped(DeviceTensor, lambda tensor: tensor.on_host, values)


def run(operation: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Check and count an operation as CUDA would run it, and compute it on the CPU."""
    leaves: list[torch.Tensor | torch.device] = []
    _mapped((torch.Tensor, torch.device), leaves.append, (args, kwargs))
    named = [leaf for leaf in leaves if isinstance(leaf, torch.device)]
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    devices = named + [tensor.device for tensor in tensors if tensor.is_cuda]
    if all(device.type != "cuda" for device in devices):
        return _run_on_host(operation, args, kwargs)
    if operation.has_kernel_for_dispatch_key(_COMPOSITE):  # such as `to`; the rules know only its parts
        with Interception():
            return operation._op_dk(_COMPOSITE, *args, **kwargs)
    target = torch.device("cuda", CURRENT.index) if devices[0] == torch.device("cuda") else devices[0]

    rules.check(operation, args, tensors)
    LEDGER.note(*rules.events(operation, args, kwargs, target))
    host_args, host_kwargs = unwrapped((args, kwargs))
    if operation is torch.ops.aten._fft_c2r.default:
        spectrum, axes, _, n_samples = host_args
        if rules.has_complex_end_bins(spectrum, axes[-1], n_samples):
            LEDGER.note(COMPLEX_END_BINS)
    result = _run_on_host(operation, host_args, host_kwargs | ({"device": CPU} if named else {}))

    if torch.Tag.inplace_view in operation.tags:  # such as `squeeze_`: the wrapper's shape must follow
        with torch._C._DisableTorchDispatch():
            return return_and_correct_aliasing(operation, args, kwargs, DeviceTensor(result, target))
    if operation._schema.is_mutable:  # it returns the arguments that it wrote to
        given = {id(unwrapped(tensor)): tensor for tensor in tensors}
        return _mapped(torch.Tensor, lambda tensor: given[id(tensor)], result)
    if target.type != "cuda":
        return result
    return _mapped(torch.Tensor, lambda tensor: DeviceTensor(tensor, target), result)


def _run_on_host(operation: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if not kwargs.get("pin_memory"):
        return operation(*args, **kwargs)
    result = operation(*args, **kwargs | {"pin_memory": False})  # really pinning it would need a driver
    rules.PINNED.add(result.untyped_storage())
    return result
