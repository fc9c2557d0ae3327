"""The NumPy functions that a traced kernel may call, beyond ufuncs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from headrace._src.ir import build, scalar_functions
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ir.tracer import ARRAY_FUNCTIONS, Tracer, as_node


def _traces(*functions: Any) -> Callable[[Any], Any]:
    def register(traced: Any) -> Any:
        ARRAY_FUNCTIONS.update(dict.fromkeys(functions, traced))
        return traced

    return register


def _blank(x: Any) -> np.ndarray:
    """An array with x's shape and no memory, so that NumPy itself can work out a result's shape."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def _common_type(values: Sequence[Any]) -> np.dtype[Any]:
    return np.result_type(*(v.dtype if isinstance(v, Tracer) else v for v in values))


def _axes(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def _of_shape_alone(function: Any) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: function(_blank(x), *args, **kwargs)


def _reshaping(function: Any) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: x.reshape(function(_blank(x), *args, **kwargs).shape)


def _filled(value: int) -> Callable[..., Any]:
    return lambda x, dtype=None: np.broadcast_to(np.array(value, dtype or x.dtype), x.shape)


def _reduction(function: str, forced_type: Any = None) -> Callable[..., Any]:
    def reduce(
        x: Tracer, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
    ) -> Any:
        ufunc, axes = getattr(np, function), _axes(axis, x.ndim)
        dtype = forced_type or ufunc.reduce(np.zeros(1, x.dtype), dtype=dtype).dtype
        node = build.reduce(function, scalar_functions.widened(as_node(x, dtype)), axes)
        result = Tracer(build.cast(node, dtype))
        if initial is not None and initial != build.identity_of(function, node.dtype):
            result = ufunc(result, result.dtype.type(initial))
        return np.expand_dims(result, axes) if keepdims else result

    return reduce


ARRAY_FUNCTIONS.update(
    {
        np.shape: _of_shape_alone(np.shape),
        np.ndim: _of_shape_alone(np.ndim),
        np.size: _of_shape_alone(np.size),
        np.iscomplexobj: lambda x: False,
        np.real: lambda x: x,
        np.imag: _filled(0),
        np.zeros_like: _filled(0),
        np.ones_like: _filled(1),
        np.result_type: lambda *values: _common_type(values),
        np.reshape: lambda x, shape: x.reshape(shape),
        np.ravel: lambda x: x.reshape(x.size),
        np.squeeze: _reshaping(np.squeeze),
        np.expand_dims: _reshaping(np.expand_dims),
        np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
        np.sum: _reduction("add"),
        np.prod: _reduction("multiply"),
        np.max: _reduction("maximum"),
        np.min: _reduction("minimum"),
        np.any: _reduction("maximum", np.bool_),
        np.all: _reduction("minimum", np.bool_),
    }
)


@_traces(np.mean)
def _mean(x: Tracer, axis: Any = None, keepdims: bool = False) -> Any:
    count = math.prod(x.shape[a] for a in _axes(axis, x.ndim))
    return x.sum(axis, keepdims=keepdims) / count


@_traces(np.where)
def _where(condition: Any, x: Any, y: Any) -> Tracer:
    dtype = _common_type([x, y])
    operands = [as_node(condition, np.bool_), as_node(x, dtype), as_node(y, dtype)]
    return Tracer(build.elementwise("where", operands, dtype))


@_traces(np.broadcast_to)
def _broadcast_to(x: Tracer, shape: Any) -> Tracer:
    return Tracer(build.broadcast(x.node, np.broadcast_to(_blank(x), shape).shape))


@_traces(np.transpose)
def _transpose(x: Tracer, axes: Any = None) -> Tracer:
    order = range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(list(axes), x.ndim)
    return Tracer(build.transpose(x.node, order))


@_traces(np.moveaxis)
def _moveaxis(x: Tracer, source: Any, destination: Any) -> Tracer:
    moves = dict(zip(_axes(destination, x.ndim), _axes(source, x.ndim), strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moves.values())
    return _transpose(x, [moves[at] if at in moves else next(others) for at in range(x.ndim)])


@_traces(np.swapaxes)
def _swapaxes(x: Tracer, first: int, second: int) -> Tracer:
    order = list(range(x.ndim))
    order[first], order[second] = order[second], order[first]
    return _transpose(x, order)


@_traces(np.flip)
def _flip(x: Tracer, axis: Any = None) -> Tracer:
    axes = _axes(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim))]


@_traces(np.concatenate)
def _concatenate(parts: Sequence[Any], axis: int = 0) -> Tracer:
    dtype = _common_type(parts)
    inputs = [as_node(part, dtype) for part in parts]
    return Tracer(build.concatenate(inputs, normalize_axis_index(axis, inputs[0].ndim)))


@_traces(np.stack)
def _stack(parts: Sequence[Any], axis: int = 0) -> Tracer:
    return _concatenate([np.expand_dims(part, axis) for part in parts], axis)


@_traces(np.tile)
def _tile(x: Tracer, reps: Any) -> Tracer:
    counts = [1] * (x.ndim - np.size(reps)) + np.ravel(reps).tolist()
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    spread = x.reshape([n for _, extent in pairs for n in (1, extent)])
    copies = _broadcast_to(spread, [n for pair in pairs for n in pair])
    return copies.reshape([count * extent for count, extent in pairs])


@_traces(np.pad)
def _pad(x: Tracer, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Tracer:
    if mode != "constant":
        raise NotTraceableError(f"np.pad in mode {mode!r}")
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).tolist() if x.ndim else []
    return Tracer(build.pad(x.node, widths, as_node(constant_values, x.dtype)))


@_traces(np.matmul)
def _matmul(a: Any, b: Any) -> Tracer:
    if min(a.ndim, b.ndim) < 2:
        raise NotTraceableError("np.matmul of a vector")
    dtype = _common_type([a, b])
    left, right = (scalar_functions.widened(as_node(x, dtype)) for x in (a, b))
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if b.ndim > 2 else ()
    if batch:
        left = build.broadcast(left, batch + a.shape[-2:])
        right = build.broadcast(right, batch + b.shape[-2:])
    return Tracer(build.cast(build.contract(left, right, len(batch), 1), dtype))
