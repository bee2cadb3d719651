"""The operators that ONNX lacks, written with those that it has.

Most are on complex numbers. ONNX keeps those as a last axis of two, and knows little but the Fourier transform of them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, view_as_complex, view_as_real
from torch.utils._pytree import tree_any, tree_map

aten = torch.ops.aten


def _is_complex(value: Any) -> bool:
    return value.is_complex() if isinstance(value, Tensor) else isinstance(value, complex)


def _parts(value: Any) -> tuple[Any, Any]:
    """The real and the imaginary part of a tensor or a number."""
    if isinstance(value, Tensor):
        real, imag = view_as_real(value).unbind(-1) if value.is_complex() else (value, torch.zeros_like(value))
        return real, imag
    return value.real, value.imag


def _complex(real: Tensor, imag: Tensor) -> Tensor:
    return view_as_complex(torch.stack(torch.broadcast_tensors(real, imag), -1))


def _mul(a: Any, b: Any) -> Tensor:
    if not _is_complex(a):
        a, b = b, a
    if isinstance(a, Tensor) and not _is_complex(b):
        return view_as_complex(view_as_real(a) * (b[..., None] if isinstance(b, Tensor) else b))
    (a_real, a_imag), (b_real, b_imag) = _parts(a), _parts(b)
    return _complex(a_real * b_real - a_imag * b_imag, a_real * b_imag + a_imag * b_real)


def _conj(a: Tensor) -> Tensor:
    real, imag = _parts(a)
    return _complex(real, -imag)


def _abs(a: Tensor) -> Tensor:
    return view_as_real(a).square().sum(-1).sqrt()


def _div(a: Any, b: Any) -> Tensor:
    return _mul(_mul(a, _conj(b)), view_as_real(b).square().sum(-1).reciprocal()) if _is_complex(b) else _mul(a, 1 / b)


def _add(a: Any, b: Any, alpha: float = 1) -> Tensor:
    return _complex(*(own + alpha * other for own, other in zip(_parts(a), _parts(b), strict=True)))


def _polar(size: Tensor, angle: Tensor) -> Tensor:
    return _complex(size * angle.cos(), size * angle.sin())


def _exp(a: Tensor) -> Tensor:
    real, imag = _parts(a)
    return _polar(real.exp(), imag)


def _sgn(a: Tensor) -> Tensor:
    return _div(a, _abs(a).clamp_min(torch.finfo(a.dtype).tiny))


def _to_copy(a: Tensor, *, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    dtype = dtype or a.dtype
    if not (a.is_complex() or dtype.is_complex):
        return NotImplemented
    real, imag = (each.to(dtype.to_real()) for each in _parts(a))
    return _complex(real, imag) if dtype.is_complex else real


def _full_like(a: Tensor, value: complex, *, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    real, _ = _parts(a)
    return _to_copy(_complex(*(torch.full_like(real, part) for part in _parts(value))), dtype=dtype or a.dtype)


def _copy(a: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    """torch's own translation does not broadcast."""
    return source.to(a.dtype).expand_as(a)


def _on_each_part(operator: Any) -> Callable[..., Any]:
    """For an operator that only moves values about."""

    def moved(*arguments: Any, **options: Any) -> Any:
        def of_part(part: int) -> Any:
            taken = tree_map(lambda each: _parts(each)[part] if _is_complex(each) else each, arguments)
            return operator(*taken, **options)

        return tree_map(_complex, of_part(0), of_part(1))

    return moved


def _if_complex(function: Callable[..., Any], otherwise: Callable[..., Any] | None) -> Callable[..., Any]:
    def chosen(*arguments: Any, **options: Any) -> Any:
        if tree_any(_is_complex, arguments):
            return function(*arguments, **options)
        return otherwise(*arguments, **options) if otherwise else NotImplemented

    return chosen


def _running_extreme(is_better: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    """`cummax` or `cummin`. Each round doubles how far back every value has looked."""

    def running(values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        values = values.movedim(dim, -1)
        index, reach = torch.arange(values.shape[-1]), 1
        places = index.expand_as(values)
        while reach < values.shape[-1]:
            earlier = (index - reach).clamp_min(0)
            keeps_earlier = is_better(values[..., earlier], values)
            values, places = (each[..., earlier].where(keeps_earlier, each) for each in (values, places))
            reach *= 2
        return values.movedim(-1, dim), places.movedim(-1, dim)

    return running


def _nanquantile(values: Tensor, share: float, dim: int, keepdim: bool = False, **options: Any) -> Tensor:
    is_nan = values.isnan()
    ordered, count = values.masked_fill(is_nan, torch.inf).sort(dim).values, (~is_nan).sum(dim, keepdim=True)
    rank = share * (count - 1).clamp_min(0)
    low, high = (ordered.gather(dim, each.long()) for each in (rank.floor(), rank.ceil()))
    found = (low + (rank - rank.floor()) * (high - low)).masked_fill(count == 0, torch.nan)
    return found if keepdim else found.squeeze(dim)


def _rfftfreq(n: int, d: float = 1.0, *, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
    return torch.arange(n // 2 + 1, dtype=dtype or torch.float32) / (n * d)


def _in_float64(transform: Any, dtype: torch.dtype) -> Callable[..., Any]:
    """Unless its length is a power of two, ONNX Runtime's Fourier transform is off by percents in float32."""

    def precise(signal: Tensor, dim: list[int], normalization: int, last: bool | int) -> Any:
        length = signal.shape[dim[-1]] if isinstance(last, bool) else last
        if signal.dtype.to_real() == torch.float64 or length.bit_count() == 1:
            return NotImplemented
        wide = _to_copy(signal, dtype=torch.complex128) if signal.is_complex() else signal.double()
        transformed = transform(wide, dim, normalization, last)
        return _to_copy(transformed, dtype=dtype) if dtype.is_complex else transformed.to(dtype)

    return precise


_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    aten.mul.Tensor: _mul,
    aten.div.Tensor: _div,
    aten.add.Tensor: _add,
    aten.sub.Tensor: lambda a, b, alpha=1: _add(a, b, -alpha),
    aten.addcmul.default: lambda a, b, c, value=1: _add(a, _mul(b, c), value),
    aten.abs.default: _abs,
    aten.exp.default: _exp,
    aten.sgn.default: _sgn,
    aten.full_like.default: _full_like,
    aten._conj.default: _conj,
    aten._conj_physical.default: _conj,
}
_MOVES = (
    *(aten.select.int, aten.unsqueeze.default, aten.expand.default, aten.constant_pad_nd.default),
    *(aten.slice_scatter.default, aten.select_scatter.default, aten.split_with_sizes.default),
    *(aten.index.Tensor, aten.gather.default, aten.squeeze.dims),
)


def decompositions() -> Any:
    """The table for `ExportedProgram.run_decompositions`."""
    table = torch.export.default_decompositions().materialize()
    for operator, function in (_ARITHMETIC | {each: _on_each_part(each) for each in _MOVES}).items():
        table[operator] = _if_complex(function, table.get(operator))
    return table | {
        aten.complex.default: _complex,
        aten.polar.default: _polar,
        aten._to_copy.default: _to_copy,
        aten.copy.default: _copy,
        aten.fill.Tensor: _copy,
        aten.copysign.Tensor: lambda size, sign: size.abs().where(sign >= 0, -size.abs()),
        aten.cummax.default: _running_extreme(torch.gt),
        aten.cummin.default: _running_extreme(torch.lt),
        aten.nanquantile.scalar: _nanquantile,
        aten.fft_rfftfreq.default: _rfftfreq,
        aten._fft_r2c.default: _in_float64(aten._fft_r2c.default, torch.complex64),
        aten._fft_c2c.default: _in_float64(aten._fft_c2c.default, torch.complex64),
        aten._fft_c2r.default: _in_float64(aten._fft_c2r.default, torch.float32),
    }
