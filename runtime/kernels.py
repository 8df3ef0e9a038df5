"""How a recording repeats one of torch's operators on a CPU, into the tensors of its result.

Simple float32 operators go to NumPy, which starts in a sixth of the time and whose tanh is ten
times as fast. The rest go to torch.
"""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .calls import Call

aten = torch.ops.aten
Kernel = Callable[[], Any]

SMALL = 2**18  # multiplications in a product; for more, NumPy's BLAS would start threads
_UFUNCS: dict[Any, Any] = {
    aten.add: np.add, aten.sub: np.subtract, aten.mul: np.multiply, aten.div: np.divide,
    aten.add_: np.add, aten.sub_: np.subtract, aten.mul_: np.multiply,
    aten.neg: np.negative, aten.abs: np.abs, aten.exp: np.exp, aten.tanh: np.tanh,
}  # fmt: skip
_PRODUCTS = {aten.mm, aten.addmm, aten.bmm, aten.baddbmm}
# torch's own functions for these take the operator's arguments, and start in half the time.
_DIRECT = _PRODUCTS | {
    aten.add, aten.addcmul, aten.amax, aten.amin, aten.cat, aten.clamp, aten.gather, aten.le,
    aten.scatter_add, aten.where,
}  # fmt: skip
_CONSTANTS = {
    aten.zeros, aten.zeros_like, aten.new_zeros, aten.ones_like, aten.scalar_tensor, aten.arange
}  # fmt: skip


def in_numpy(call: Call) -> list[Kernel]:
    """NumPy's kernels for a call, if it has any."""
    op, args, kwargs, result = call
    name = op.overloadpacket
    if kwargs or any(isinstance(x, Tensor) and x.dtype != torch.float32 for x in args):
        return []
    if name in _UFUNCS and len(args) == _UFUNCS[name].nin:
        return [_elementwise(_UFUNCS[name], *map(_array, (*args, result)))]
    if name in _PRODUCTS and args[-2].shape[-2] * args[-1].shape[-2:].numel() <= SMALL:
        *bias, a, b, out = map(_array, (*args, result))
        products = zip(a, b, out, strict=True) if out.ndim == 3 else [(a, b, out)]
        shifts = [_elementwise(np.add, out, x, out) for x in bias]
        return [*(partial(np.dot, *x) for x in products), *shifts]
    if name in (aten.sum, aten.mean) and args[0].is_contiguous() and args[0].numel() <= SMALL:
        return _summing(args[0].numpy(), args[1:2], result.numpy(), mean=name is aten.mean)
    if name is aten.relu and result.numel() <= 4096:  # against a single 0 it is three times slower
        return [
            partial(np.maximum, _array(args[0]), np.zeros(result.shape, "f"), out=_array(result))
        ]
    if (
        op is aten.clamp_.default
        and len(args) == 3
        and None not in args[1:]
        and result.numel() < 64
    ):
        out, low, high = map(_array, args)
        return [partial(np.maximum, out, low, out=out), partial(np.minimum, out, high, out=out)]
    if name is aten.argmax and len(args) == 2 and result.is_contiguous():
        return [partial(args[0].numpy().argmax, args[1], result.numpy())]
    return []


def _elementwise(ufunc: np.ufunc, *arrays: np.ndarray) -> Kernel:
    """NumPy starts in half the time if each array has the shape of the last, or no axes at all."""
    out = arrays[-1]
    shapes = [out.shape if x.size == out.size else () if x.size == 1 else x.shape for x in arrays]
    return partial(ufunc, *map(np.reshape, arrays, shapes))


def _summing(x: np.ndarray, dims: tuple[Any, ...], out: np.ndarray, mean: bool) -> list[Kernel]:
    """A sum over the first axes, or the last, is a product with ones."""
    axes = sorted(axis % x.ndim for axis in (dims[0] if dims and dims[0] else range(x.ndim)))
    if x.size == 0 or not out.flags.c_contiguous:
        return []
    count, out = x.size // out.size, out.reshape(-1)
    ones = np.full(count, 1 / count if mean else 1, np.float32)
    if axes == list(range(len(axes))):
        return [partial(np.dot, ones, x.reshape(count, -1), out)]
    if axes == list(range(x.ndim - len(axes), x.ndim)):
        return [partial(np.dot, x.reshape(-1, count), ones, out)]
    return []


def in_torch(call: Call) -> list[Kernel]:
    op, args, kwargs, result = call
    if op is aten._foreach_copy_.default:
        return list(map(_copying, *args))
    if call.mutates:
        return [partial(op, *args, **kwargs)]
    if op is aten._to_copy.default or op is aten.clone.default:
        return [_copying(result, args[0])]
    if op.overloadpacket in (aten.empty, aten.empty_like):
        return []
    if op.overloadpacket in _CONSTANTS:
        return [_copying(result, op(*args, **kwargs))]
    if op is aten.relu.default:  # whose own `out` form makes a copy
        return [partial(torch.clamp_min, args[0], 0, out=result)]
    if op.overloadpacket in _DIRECT:
        return [partial(getattr(torch, op.overloadpacket.__name__), *args, **kwargs, out=result)]
    if op is aten.native_layer_norm.default:  # whose own `out` form is slower than a copy
        return [_copying_over(result, partial(torch.native_layer_norm, *args))]
    results = result if isinstance(result, tuple) else (result,)
    variant, names = _with_out(op)
    if variant and all(isinstance(x, Tensor) for x in results):
        return [partial(variant, *args, **kwargs, **dict(zip(names, results, strict=True)))]
    return [_copying_over(results, partial(op, *args, **kwargs))]


def _array(value: Any) -> np.ndarray:
    return value.numpy() if isinstance(value, Tensor) else np.array(value, np.float32)


def _copying(place: Tensor, source: Tensor) -> Kernel:
    alike = place.dtype == source.dtype == torch.float32 and place.stride() == source.stride()
    if alike and place.numel() <= SMALL:
        return partial(np.copyto, place.numpy(), source.numpy())
    return partial(place.copy_, source)


@functools.cache
def _with_out(op: Any) -> tuple[Any, list[str]]:
    """The overload that takes the same arguments and writes into given tensors, and their names."""
    wanted = [(x.name, str(x.type)) for x in op._schema.arguments]
    if ("reduction", "int") in wanted and "backward" not in op.name():
        return None, []  # a loss would resize its result, and warn
    for name in op.overloadpacket.overloads():
        variant = getattr(op.overloadpacket, name)
        arguments = variant._schema.arguments
        outs = [x.name for x in arguments if x.is_out]
        if outs and [(x.name, str(x.type)) for x in arguments if not x.is_out] == wanted:
            return variant, outs
    return None, []


def _copying_over(results: tuple[Any, ...], compute: Kernel) -> Kernel:
    wanted = [(index, place.copy_) for index, place in enumerate(results) if place is not None]

    def kernel() -> None:
        fresh = compute()
        for index, copy in wanted:
            copy(fresh if type(fresh) is Tensor else fresh[index])

    return kernel
