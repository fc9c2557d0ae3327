"""Counting how often each integer occurs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import (
    arguments,
    binary,
    casts,
    filling,
    gathering,
    joining,
    reductions,
    shaping,
)


def _infer_bincount(values: Spec, size: Spec, weights: Spec, binary_output: bool) -> Spec:
    if values.rank not in (None, 1, 2):
        raise ValueError(f"the values must have rank 1 or 2, not {shapes.describe(values.shape)}")
    if shapes.size(weights.shape):
        shapes.merge(values.shape, weights.shape, "the shapes of the values and the weights")
    bins = arguments.count_of(size, "the number of bins")
    return Spec(weights.dtype, None if values.shape is None else (*values.shape[:-1], bins))


def _bincount(values: Array, size: np.ndarray, weights: Array, binary_output: bool) -> Array:
    primitives.require(values >= 0, lambda x: f"cannot count the negative value {x.min()}", values)
    if binary_output or weights.size == 0:
        weights = np.broadcast_to(np.ones((), weights.dtype), values.shape)
    bins, lines = size.item(), math.prod(values.shape[:-1])
    starts = primitives.iota(lines, gathering.row_dtype(values, lines * bins), like=values) * bins
    rows = np.where(values < bins, values + starts.reshape((*values.shape[:-1], 1)), -1)
    counts = filling.zeros_array((lines * bins,), weights.dtype)
    counts = primitives.scatter("replace" if binary_output else "add", counts, rows, weights)
    return counts.reshape((*values.shape[:-1], bins))


def _bincount_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    values, size, weights = op.inputs
    if op.attrs["binary_output"] or shapes.size(weights.spec.shape) == 0:
        return [None] * 3
    beyond = filling.zeros(joining.concat([shaping.shape(grad)[:-1], [1]], 0), grad.dtype)
    bins = binary.minimum(values, casts.cast(size, values.dtype))
    return [None, None, gathering.gather(joining.concat([grad, beyond], -1), bins, batch_dims=-1)]


BINCOUNT = define(
    OpDef(
        "DenseBincount",
        "input: index, size: static index, weights: T",
        _infer_bincount,
        _bincount,
        _bincount_gradient,
        attrs={"binary_output": False},
        accepts=dtypes.NUMBERS,
    )
)


@dispatch.overloadable("bincount")
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """How often each integer occurs, or the sum of its weights: in all, or by row if axis is -1."""
    if weights is not None and binary_output:
        raise ValueError("Give weights or binary_output, but not both.")
    if axis not in (None, 0, -1):
        raise ValueError(f"axis must be None, 0 or -1, but is {axis}.")
    with op_scope(name, "bincount", arr, weights) as scope:
        arr = convert(arr, name="arr", hint=dtypes.int32)
        arr = arr if arr.dtype in dtypes.INDICES else casts.cast(arr, dtypes.int32)
        weights = filling.ones_like(arr, dtype) if weights is None else weights
        if axis != -1:
            arr, weights = (shaping.reshape(x, [-1]) for x in (arr, weights))
        size = bin_count(arr, minlength, maxlength)
        return apply(BINCOUNT, arr, size, weights, name=scope, binary_output=binary_output)


def bin_count(values: Tensor, least: Any, most: Any) -> Any:
    if isinstance(least, int) and isinstance(most, int) and least >= most:
        return most
    size = binary.maximum(reductions.reduce_max(values), -1) + 1
    if least is not None:
        size = binary.maximum(size, casts.cast(least, size.dtype))
    return size if most is None else binary.minimum(size, casts.cast(most, size.dtype))


def bincount_v1(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
) -> Tensor:
    return bincount(arr, weights, minlength, maxlength, dtype)
