"""Reductions over the rows that share a segment id."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.scalar_functions import HALF_DTYPES
from headrace._src.ops import (
    arguments,
    binary,
    casts,
    filling,
    gathering,
    joining,
    logic,
    shaping,
    unary,
)

# Gradients, which sorted and unsorted segments share


def like_rows(per_row: Tensor, rows: Tensor) -> Tensor:
    """`per_row` with dimensions of 1 added, so that it broadcasts along each of `rows`."""
    ones = filling.ones([shaping.rank(rows) - shaping.rank(per_row)], dtypes.int32)
    return shaping.reshape(per_row, joining.concat([shaping.shape(per_row), ones], 0))


def _to_rows(op: Operation, per_segment: Tensor) -> Tensor:
    """For each row of the op's data, its segment's value, or zero if the row was dropped."""
    ids = op.inputs[1]
    rows = gathering.gather(per_segment, binary.maximum(ids, 0))
    return logic.where(like_rows(ids >= 0, rows), rows, filling.zeros((), rows.dtype))


def _over_segments(op: Operation, reduce: Callable[..., Tensor], rows: Tensor) -> Tensor:
    return reduce(rows, op.inputs[1], shaping.shape(op.outputs[0])[0])


def _mean_gradient(op: Operation, grad: Tensor) -> Tensor:
    return _to_rows(op, grad / row_counts(grad, op.inputs[1], shaping.shape(grad)[0]))


def _extreme_gradient(op: Operation, grad: Tensor) -> Tensor:
    """The rows that tie for a segment's value share its gradient."""
    won = logic.equal(op.inputs[0], _to_rows(op, op.outputs[0]))
    winners = _over_segments(op, unsorted_segment_sum, casts.cast(won, grad.dtype))
    return logic.where(won, _to_rows(op, grad / binary.maximum(winners, 1)), 0)


def _product_gradient(op: Operation, grad: Tensor) -> Tensor:
    """The product of a segment's other rows, found without dividing by zero."""
    data = op.inputs[0]
    is_zero = casts.cast(logic.equal(data, 0), data.dtype)
    nonzero = data + is_zero
    product = _over_segments(op, unsorted_segment_prod, nonzero)
    other_zeros = _to_rows(op, _over_segments(op, unsorted_segment_sum, is_zero)) - is_zero
    survives = casts.cast(logic.equal(other_zeros, 0), data.dtype)
    return survives * _to_rows(op, grad * product) / nonzero


def _of_data(gradient: Callable[[Operation, Tensor], Tensor]) -> Callable[..., Any]:
    return lambda op, grad: [gradient(op, grad), *[None] * (len(op.inputs) - 1)]


# Unsorted segments


def _infer_unsorted(data: Spec, ids: Spec, num_segments: Spec) -> Spec:
    count = arguments.count_of(num_segments, "num_segments")
    if data.shape is None or ids.shape is None:
        return Spec(data.dtype, None)
    lead = len(ids.shape)
    shapes.merge(data.shape[:lead], ids.shape, "data's first dimensions and segment_ids'")
    return Spec(data.dtype, (count, *data.shape[lead:]))


def _reduce_unsorted(function: str, data: Array, ids: Array, num_segments: np.ndarray) -> Array:
    count = num_segments.item()

    def explain(values: np.ndarray) -> str:
        at = np.argwhere(values >= count)[0].tolist()
        return f"segment_ids{at or ''} = {values[tuple(at)]} is not in [0, {count})"

    if data.size:  # Any id will do for an empty row.
        primitives.require(ids <= min(count - 1, np.iinfo(ids.dtype).max), explain, ids)
    dtype = dtypes.as_dtype(data.dtype)
    if function in ("add", "multiply"):
        start = int(function == "multiply")
    else:
        start = dtype.min if function == "maximum" else dtype.max
    data = data.astype(np.float32) if data.dtype in HALF_DTYPES else data
    base = np.broadcast_to(np.array(start, data.dtype), (count, *data.shape[ids.ndim :]))
    return primitives.scatter(function, base, ids, data)


def _unsorted(kind: str, ufunc: str, gradient: Any) -> Callable[..., Tensor]:
    selects = ufunc in ("maximum", "minimum")
    definition = define(
        OpDef(
            f"UnsortedSegment{kind}",
            "data: T, segment_ids: index, num_segments: static index",
            _infer_unsorted,
            functools.partial(_reduce_unsorted, ufunc),
            _of_data(gradient),
            accepts=dtypes.REALS if selects else dtypes.NUMBERS,
            moves_data=selects,  # An empty segment takes the limit of the data's own dtype.
        )
    )

    def function(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
        return apply(definition, data, segment_ids, num_segments, name=name)

    function.__doc__ = f"The {kind.lower()} of the rows with each id. Negative ids are dropped."
    return function


unsorted_segment_sum = _unsorted("Sum", "add", _to_rows)
unsorted_segment_prod = _unsorted("Prod", "multiply", _product_gradient)
unsorted_segment_max = _unsorted("Max", "maximum", _extreme_gradient)
unsorted_segment_min = _unsorted("Min", "minimum", _extreme_gradient)


def row_counts(sums: Tensor, ids: Any, num_segments: Any) -> Tensor:
    """How many rows each segment has, or 1 if it has none, shaped to divide `sums`."""
    counts = unsorted_segment_sum(filling.ones_like(ids, dtypes.int32), ids, num_segments)
    return like_rows(casts.cast(binary.maximum(counts, 1), sums.dtype), sums)


def unsorted_segment_mean(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The mean of the rows with each id, or zero if there are none."""
    with op_scope(name, "UnsortedSegmentMean", data, segment_ids, num_segments):
        if getattr(data, "dtype", None) == dtypes.float16:
            return casts.in_float32(unsorted_segment_mean, data, segment_ids, num_segments)
        sums = unsorted_segment_sum(data, segment_ids, num_segments)
        return sums / row_counts(sums, segment_ids, num_segments)


def unsorted_segment_sqrt_n(
    data: Any, segment_ids: Any, num_segments: Any, name: str | None = None
) -> Tensor:
    """The sum of the rows with each id, over the square root of their number."""
    with op_scope(name, "UnsortedSegmentSqrtN", data, segment_ids, num_segments):
        if getattr(data, "dtype", None) == dtypes.float16:
            return casts.in_float32(unsorted_segment_sqrt_n, data, segment_ids, num_segments)
        sums = unsorted_segment_sum(data, segment_ids, num_segments)
        return sums / unary.sqrt(row_counts(sums, segment_ids, num_segments))


def densify(slices: IndexedSlices) -> Tensor:
    """The tensor that `slices` stands for."""
    with op_scope(None, "densify", slices.values):
        dims = convert(slices.dense_shape)
        return unsorted_segment_sum(slices.values, slices.indices, dims[0])


# Sorted segments, whose number the last id decides


def _infer_sorted(data: Spec, ids: Spec) -> Spec:
    shapes.with_rank(ids.shape, 1, "segment_ids")
    dims = shapes.with_rank_at_least(data.shape, 1, "data")
    if dims is None:
        return Spec(data.dtype, None)
    shapes.merge(dims[:1], ids.shape, "data's first dimension and segment_ids'")
    known = ids.constant
    return Spec(data.dtype, (None if known is None else int(known.max(initial=-1)) + 1, *dims[1:]))


def _reduce_sorted(ufunc: np.ufunc, data: np.ndarray, ids: np.ndarray) -> np.ndarray:
    if np.any(ids[:1] < 0) or np.any(ids[1:] < ids[:-1]):
        raise ValueError(f"segment_ids must be sorted and not negative, but are {ids}")
    present, starts = np.unique(ids, return_index=True)
    result = np.full((ids.max(initial=-1) + 1, *data.shape[1:]), ufunc.identity or 0, data.dtype)
    result[present] = ufunc.reduceat(data, starts, dtype=data.dtype)
    return result


def _sorted_mean(data: np.ndarray, ids: np.ndarray) -> np.ndarray:
    sums, counts = _reduce_sorted(np.add, data, ids), np.maximum(np.bincount(ids), 1)
    if data.dtype.kind not in "iu":
        return (sums.T / counts).T
    wide = f"{data.dtype.kind}8"
    return binary.truncating_divide(sums.astype(wide).T, counts.astype(wide)).T


def _sorted(kind: str, kernel: Any, gradient: Any, accepts: Any) -> Callable[..., Tensor]:
    definition = define(
        OpDef(
            f"Segment{kind}",
            "data: T, segment_ids: index",
            _infer_sorted,
            functools.partial(_reduce_sorted, kernel) if isinstance(kernel, np.ufunc) else kernel,
            _of_data(gradient),
            accepts=accepts,
            compiles=False,
        )
    )

    def function(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
        return apply(definition, data, segment_ids, name=name)

    function.__doc__ = f"The {kind.lower()} of each run of rows with one id. Ids must be sorted."
    return function


segment_sum = _sorted("Sum", np.add, _to_rows, dtypes.NUMBERS)
segment_mean = _sorted("Mean", _sorted_mean, _mean_gradient, dtypes.NUMBERS)
segment_prod = _sorted("Prod", np.multiply, _product_gradient, dtypes.NUMBERS)
segment_max = _sorted("Max", np.maximum, _extreme_gradient, dtypes.REALS)
segment_min = _sorted("Min", np.minimum, _extreme_gradient, dtypes.REALS)
