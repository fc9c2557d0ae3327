"""Finding where values fall among sorted ones, and what a flat index means."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert_all, op_scope
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, reductions, shaping


def _bisect(rows: Array, values: Array, after_equals: bool) -> Array:
    """For each value, how many elements of its row come before it."""
    count, length = rows.shape
    starts = primitives.iota(count, np.int64, like=values)[:, None] * length
    low, span = np.zeros(values.shape, np.int64), np.full(values.shape, length, np.int64)
    for _ in range(length.bit_length()):
        half = span >> 1
        middle = primitives.gather(rows.reshape(count * length), starts + low + half)
        passes = (span > 0) & (~(values < middle) if after_equals else middle < values)
        low, span = np.where(passes, low + half + 1, low), np.where(passes, span - half - 1, half)
    return low


def _infer_bound(rows: Spec, values: Spec, out_type: DType) -> Spec:
    count, _ = shapes.with_rank(rows.shape, 2, "sorted_inputs")
    other_count, width = shapes.with_rank(values.shape, 2, "values")
    count = shapes.merge_dim(count, other_count, "the numbers of rows")
    return Spec(arguments.index_dtype(out_type), (count, width))


def _define_bound(op_type: str, after_equals: bool) -> OpDef:
    return define(
        OpDef(
            op_type,
            "sorted_inputs: T, values: T",
            _infer_bound,
            lambda rows, values, out_type: _bisect(rows, values, after_equals),
            no_gradient,
            attrs={"out_type": dtypes.int32},
            accepts=dtypes.REALS,
        )
    )


_BOUNDS = {"left": _define_bound("LowerBound", False), "right": _define_bound("UpperBound", True)}


def searchsorted(
    sorted_sequence: Any,
    values: Any,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Where along the last axis each value would go: to the `side` of any that equal it."""
    if side not in _BOUNDS:
        raise ValueError(f"side must be 'left' or 'right', but is {side!r}.")
    with op_scope(name, "searchsorted", sorted_sequence, values) as scope:
        operands = convert_all(sorted_sequence, values, names=("sorted_sequence", "values"))
        matrices = [
            shaping.reshape(x, [reductions.reduce_prod(dims[:-1]), dims[-1]])
            for x, dims in zip(operands, map(shaping.shape, operands), strict=True)
        ]
        places = apply(_BOUNDS[side], *matrices, out_type=dtypes.as_dtype(out_type))
        return shaping.reshape(places, shaping.shape(operands[1]), scope)


def _infer_bucketize(x: Spec, boundaries: Sequence[float]) -> Spec:
    if list(boundaries) != sorted(boundaries):
        raise ValueError(f"the boundaries must be sorted, but are {list(boundaries)}")
    return Spec(dtypes.int32, x.shape)


def _bucketize(x: Array, boundaries: Sequence[float]) -> Array:
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    edges = np.array([boundaries], np.float32).astype(dtype)
    return _bisect(edges, x.astype(dtype).reshape(1, x.size), True).reshape(x.shape)


BUCKETIZE = define(
    OpDef(
        "Bucketize",
        "input: T",
        _infer_bucketize,
        _bucketize,
        no_gradient,
        accepts=dtypes.INDICES | dtypes.FLOATS - dtypes.HALVES,
    )
)


def _infer_unravel(indices: Spec, dims: Spec) -> Spec:
    (rank,) = shapes.with_rank(dims.shape, 1, "dims")
    if 0 in (dims.as_shape() or ()):
        raise ValueError(f"dims must not hold 0, but is {shapes.describe(dims.items())}")
    if indices.rank not in (None, 0, 1):
        raise ValueError(f"indices must have rank 0 or 1, not {shapes.describe(indices.shape)}")
    return Spec(indices.dtype, None if indices.shape is None else (rank, *indices.shape))


def _unravel(indices: Array, dims: np.ndarray) -> Array:
    sizes = dims.tolist()
    primitives.require_in_range(indices, math.prod(sizes))
    strides = np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], dims.dtype)
    column = (len(sizes), *[1] * indices.ndim)
    return indices // strides.reshape(column) % dims.reshape(column)


UNRAVEL_INDEX = define(
    OpDef(
        "UnravelIndex",
        "indices: T, dims: static T",
        _infer_unravel,
        _unravel,
        no_gradient,
        accepts=dtypes.INDICES,
    )
)


def unravel_index(indices: Any, dims: Any, name: str | None = None) -> Tensor:
    """The coordinates, an axis to a row, of flat `indices` into a tensor of shape `dims`."""
    return apply(UNRAVEL_INDEX, indices, dims, name=name)
