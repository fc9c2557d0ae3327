"""What the dense functions do with ragged tensors. Each is first given the dense function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph import dispatch
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import (
    broadcasting,
    creation,
    dense,
    indexing,
    partitions,
    tensor as rt,
)
from headrace._src.library.sparse import counting
from headrace._src.ops import (
    binary,
    casts,
    filling,
    gathering,
    logic,
    reductions,
    segments,
    shaping,
    unary,
)
from headrace._src.ops.coordinates import take

Function = Callable[..., Any]
_overload = functools.partial(dispatch.overload, rt.RaggedTensor)


@_overload("elementwise")
def _elementwise(function: Function, *args: Any, **kwargs: Any) -> Any:
    given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
    kinds = (rt.RaggedTensor, np.ndarray, list, tuple)
    keys = [key for key, x in given.items() if isinstance(x, kinds) or is_tensor(x)]
    found = [given[key] for key in keys if isinstance(given[key], rt.RaggedTensor)]
    if not found:
        raise TypeError("A list of RaggedTensors is not a tensor. Use tf.ragged.stack.")

    def call(*operands: Any) -> Any:
        chosen = {**given, **dict(zip(keys, operands, strict=True))}
        return function(*(chosen[n] for n in range(len(args))), **{k: chosen[k] for k in kwargs})

    with op_scope(None, "RaggedElementwise", found[0].flat_values):
        operands = [rt.as_ragged_or_tensor(given[key], found[0].dtype) for key in keys]
        return broadcasting.broadcast(call, operands)


_overload("bincount")(counting.composite_bincount)


@_overload("flat")
def _of_flat_values(function: Function, *args: Any, **kwargs: Any) -> Any:
    return creation.map_flat_values(function, *args, **kwargs)


@_overload("where")
def _where(function: Function, select: Any, condition: Any, x: Any, y: Any, name: Any) -> Any:
    with op_scope(name, "RaggedWhere", *map(rt.flat, (condition, x, y))):
        if x is None:
            whole = dense.fully_ragged(condition)
            return take(dense.coordinates_of(whole), logic.where(whole.flat_values)[:, 0])
        condition = rt.as_ragged_or_tensor(condition)
        if select is logic.SELECT and condition.shape.rank == 1:
            rows = filling.range(rt.count_rows(x))
            picked = logic.where_v1(condition, rows, rows + rt.count_rows(y))
            return indexing.take_rows(creation.concat([x, y], 0), picked)
        hint = next((v.dtype for v in (x, y) if is_tensor(rt.flat(v))), None)
        choices = [rt.as_ragged_or_tensor(v, hint) for v in (x, y)]
        return broadcasting.broadcast(logic.where, [condition, *choices])


@_overload("concat")
def _concat(function: Function, values: Any, axis: Any, name: Any = None) -> Any:
    return creation.concat(values, axis, name)


@_overload("stack")
def _stack(function: Function, values: Any, axis: int = 0, name: Any = None) -> Any:
    return creation.stack(values, axis, name)


@_overload("expand_dims")
def _expand_dims(function: Function, input: Any, axis: Any, name: Any = None) -> Any:
    with op_scope(name, "RaggedExpandDims", input.flat_values):
        return dense.expand_dims(input, rt.normalize_axis(input, axis, 1))


@_overload("size")
def _size(function: Function, input: Any, out_type: Any = None, name: Any = None) -> Tensor:
    return shaping.size(input.flat_values, out_type, name)


@_overload("rank")
def _rank(function: Function, input: Any, name: Any = None) -> Tensor:
    return binary.add(shaping.rank(input.flat_values), input.ragged_rank, name)


@_overload("gather")
def _gather(
    function: Function,
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: Any = None,
) -> Any:
    with op_scope(name, "RaggedGather", rt.flat(params), rt.flat(indices)):
        table = params if is_tensor(params) else rt.as_ragged_or_tensor(params)
        if not isinstance(indices, rt.RaggedTensor):
            indices = gathering.as_indices(indices)
        batch_dims = batch_dims and rt.normalize_axis(indices, batch_dims)
        axis = rt.normalize_axis(table, batch_dims if axis is None else axis)
        if axis < batch_dims:
            raise ValueError(f"axis {axis} must not be less than batch_dims {batch_dims}.")
        if is_tensor(table) and axis == 0:  # The gradient of a table stays sparse.
            return indices.with_flat_values(function(table, indices.flat_values))
        if axis == 0:
            table = _without_uniform_lengths(table)
        return indexing.gather(rt.as_ragged_or_tensor(table), indices, axis, batch_dims)


def _without_uniform_lengths(x: Any) -> Any:
    """Gathered rows have ragged shapes in TensorFlow, and the spec of a batch depends on that."""
    if not isinstance(x, rt.RaggedTensor):
        return x
    return rt.ragged(_without_uniform_lengths(x.values), x.row_splits)


@_overload("embedding_lookup")
def _embedding_lookup(function: Function, params: Any, ids: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(ids, rt.RaggedTensor):
        raise TypeError("An embedding table must be dense. Use tf.gather for ragged rows.")
    return ids.with_flat_values(function(params, ids.flat_values, *args, **kwargs))


@_overload("reverse")
def _reverse(function: Function, tensor: Any, axis: Any, name: Any = None) -> Any:
    with op_scope(name, "RaggedReverse", tensor.flat_values):
        axes = constant_axes(tensor, axis)
        steps = [-1 if n in axes else None for n in range(max(axes, default=0) + 1)]
        return tensor[tuple(slice(None, None, step) for step in steps)]


@_overload("tile")
def _tile(function: Function, input: Any, multiples: Any, name: Any = None) -> Any:
    with op_scope(name, "RaggedTile", input.flat_values):
        counts = convert(multiples).spec.constant
        if counts is None or counts.shape != (input.shape.rank,) or counts.min() < 0:
            raise ValueError("A RaggedTensor needs a constant multiple of 0 or more for each axis.")
        for axis, count in enumerate(counts.tolist()):
            empty = (*[slice(None)] * axis, slice(0))
            input = creation.concat([input] * count, axis) if count else input[empty]
        return input


@_overload("one_hot")
def _one_hot(
    function: Function,
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: Any = None,
) -> Any:
    if axis is not None and axis >= 0:
        if axis <= indices.ragged_rank:
            raise ValueError(f"axis {axis} must come after the ragged axes.")
        axis -= indices.ragged_rank
    rest = depth, on_value, off_value, axis, dtype, name
    return indices.with_flat_values(function(indices.flat_values, *rest))


@_overload("softmax")
def _softmax(function: Function, logits: Any, axis: Any = None, name: Any = None) -> Any:
    with op_scope(name, "RaggedSoftmax", logits.flat_values):
        axis = -1 if axis is None else axis
        powers = unary.exp(logits - reductions.reduce_max(logits, axis, keepdims=True))
        return powers / reductions.reduce_sum(powers, axis, keepdims=True)


@_overload("dropout")
def _dropout(
    function: Function, x: Any, rate: Any, noise_shape: Any = None, *args: Any, **kwargs: Any
) -> Any:
    if noise_shape is not None:
        raise ValueError("The dropout of a RaggedTensor takes no noise_shape.")
    return x.with_flat_values(function(x.flat_values, rate, None, *args, **kwargs))


# Reductions


def _over_segments(reduce: Function, x: Any, ids: Tensor, count: Any) -> Any:
    """`reduce` of the rows with each id, which line up at their starts."""
    if not isinstance(x, rt.RaggedTensor):
        return reduce(x, ids, count)
    lengths = x.row_lengths()
    if x._row_length is None:
        longest = binary.maximum(segments.unsorted_segment_max(lengths, ids, count), 0)
    else:
        longest = filling.fill([count], x.uniform_row_length)
    splits = partitions.splits_from_lengths(longest)
    _, inner_ids = partitions.ranges(take(splits, ids), take(splits, ids) + lengths)
    return rt.ragged(_over_segments(reduce, x.values, inner_ids, splits[-1]), splits, x._row_length)


def reduce_along(function: Function, by_segment: Function, x: Any, axis: int) -> Any:
    if not isinstance(x, rt.RaggedTensor):
        return function(x, axis)
    if axis == 0:
        return _over_segments(by_segment, x, filling.zeros_like(x.row_starts()), 1).values
    if axis == 1:
        return _over_segments(by_segment, x.values, x.value_rowids(), x.nrows())
    return x.with_values(reduce_along(function, by_segment, x.values, axis - 1))


def constant_axes(x: rt.RaggedTensor, axis: Any) -> list[int]:
    known = axis.spec.constant if isinstance(axis, Tensor) else axis
    if known is None:
        raise ValueError("The axes of a RaggedTensor must be constants.")
    return sorted({rt.normalize_axis(x, each) for each in np.ravel(known).tolist()})


def _reduction(op_type: str, by_segment: Function) -> None:
    @_overload(op_type)
    def reduce(
        function: Function,
        input_tensor: Any,
        axis: Any = None,
        keepdims: Any = False,
        name: Any = None,
    ) -> Any:
        x = input_tensor
        with op_scope(name, f"RaggedReduce{op_type}", x.flat_values):
            if axis is None:
                result = function(x.flat_values, keepdims=keepdims)
                return result[(None,) * x.ragged_rank] if keepdims else result
            axes = constant_axes(x, axis)
            for each in reversed(axes):
                x = reduce_along(function, by_segment, x, each)
            return functools.reduce(dense.expand_dims, axes if keepdims else [], x)


def _of_truth(reduce: Function) -> Function:
    return lambda x, ids, count: reduce(casts.cast(x, dtypes.int32), ids, count) > 0


_reduction("Sum", segments.unsorted_segment_sum)
_reduction("Prod", segments.unsorted_segment_prod)
_reduction("Max", segments.unsorted_segment_max)
_reduction("Min", segments.unsorted_segment_min)
_reduction("Any", _of_truth(segments.unsorted_segment_max))
_reduction("All", _of_truth(segments.unsorted_segment_min))


@_overload("Mean")
def _mean(
    function: Function, input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None
) -> Any:
    x = input_tensor
    with op_scope(name, "RaggedReduceMean", x.flat_values):
        total = reductions.reduce_sum(x, axis, keepdims)
        count = reductions.reduce_sum(filling.ones_like(x, dtypes.int64), axis, keepdims)
        mean = rt.flat(total) / casts.cast(rt.flat(count), x.dtype)
        return total.with_flat_values(mean) if isinstance(total, rt.RaggedTensor) else mean


@_overload("variance")
def _variance(
    function: Function, input_tensor: Any, axis: Any = None, keepdims: Any = False, name: Any = None
) -> Any:
    with op_scope(name, "RaggedReduceVariance", input_tensor.flat_values):
        x = input_tensor
        if axis is None:
            variance = function(x.flat_values, keepdims=keepdims)
            return variance[(None,) * x.ragged_rank] if keepdims else variance
        # Means along an outer axis are ragged themselves, so they cannot be subtracted from `x`.
        squares = reductions.reduce_mean(unary.square(unary.abs(x)), axis, keepdims)
        mean = reductions.reduce_mean(x, axis, keepdims)
        difference = squares - unary.square(unary.abs(mean))
        return logic.where(difference < 0, filling.zeros_like(difference), difference)
