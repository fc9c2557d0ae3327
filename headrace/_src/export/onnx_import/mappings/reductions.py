"""Reductions, scans and softmaxes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings import layouts
from headrace._src.export.onnx_import.table import maps
from headrace._src.export.onnx_import.values import Setting
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    casts,
    filling,
    rearranging,
    reductions,
    scans,
    shaping,
    softmax,
    unary,
)

Reduce = Callable[[Tensor, Any, bool], Tensor]


def _in_floats(reduce: Reduce) -> Reduce:
    def function(x: Tensor, axes: Any, keep: bool) -> Tensor:
        wide = dtypes.float32 if x.dtype.is_floating and x.dtype.size <= 4 else dtypes.float64
        return casts.cast(reduce(casts.cast(x, wide), axes, keep), x.dtype)

    return function


def _or_for_bools(reduce: Reduce, for_bools: Reduce) -> Reduce:
    return lambda x, *rest: (for_bools if x.dtype is dtypes.bool_ else reduce)(x, *rest)


def _magnitude(x: Tensor) -> Tensor:
    return x if x.dtype.is_unsigned else unary.abs(x)


_sum = reductions.reduce_sum
_REDUCTIONS: dict[str, Reduce] = {
    "ReduceSum": _sum,
    "ReduceMean": reductions.reduce_mean,
    "ReduceProd": reductions.reduce_prod,
    "ReduceMax": _or_for_bools(reductions.reduce_max, reductions.reduce_any),
    "ReduceMin": _or_for_bools(reductions.reduce_min, reductions.reduce_all),
    "ReduceL1": lambda x, *rest: _sum(_magnitude(x), *rest),
    "ReduceL2": _in_floats(lambda x, *rest: unary.sqrt(_sum(x * x, *rest))),
    "ReduceSumSquare": lambda x, *rest: _sum(x * x, *rest),
    "ReduceLogSum": _in_floats(lambda x, *rest: unary.log(_sum(x, *rest))),
    "ReduceLogSumExp": _in_floats(reductions.reduce_logsumexp),
}


def _map_reduction(op_type: str, reduce: Reduce) -> None:
    @maps(op_type, settings="axes")
    def _(x: Tensor, axes: Setting = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Any:
        places = [] if axes is None else values.fixed(axes, "axes")
        return reduce(x, places if places or noop_with_empty_axes else None, bool(keepdims))


def _map_search(op_type: str, search: Callable[[Tensor, int], Tensor]) -> None:
    @maps(op_type)
    def _(x: Tensor, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            found = values.length_of(x, axis) - 1 - search(rearranging.reverse(x, [axis]), axis)
        else:
            found = search(x, axis)
        return shaping.expand_dims(found, axis) if keepdims else found


def _map_scan(op_type: str, scan: Callable[..., Tensor]) -> None:
    @maps(op_type, settings="axis")
    def _(x: Tensor, axis: Setting, exclusive: int, reverse: int) -> Tensor:
        return scan(x, values.scalar_of(axis), bool(exclusive), bool(reverse))


def _map_softmax(op_type: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @maps(op_type)
    def _(x: Tensor, axis: int, opset: int) -> Tensor:
        if opset >= 13 or axis == -1 or axis == values.rank_of(x) - 1:
            return function(x, axis)
        # Older opsets take all the axes from this one on together.
        return shaping.reshape(function(layouts.flatten(x, axis), -1), shaping.shape(x))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    depth = values.tensor_of(values.length_of(x, axis), dtypes.int32)
    place = values.axis_of(x, axis)
    return filling.one_hot(reductions.argmax(x, axis), depth, axis=place, dtype=x.dtype)


for _op_type, _reduce in _REDUCTIONS.items():
    _map_reduction(_op_type, _reduce)
_map_search("ArgMax", reductions.argmax)
_map_search("ArgMin", reductions.argmin)
_map_scan("CumSum", scans.cumsum)
_map_scan("CumProd", scans.cumprod)
_map_softmax("Softmax", softmax.softmax)
_map_softmax("LogSoftmax", softmax.log_softmax)
_map_softmax("Hardmax", _hardmax)
