"""What the functions that run a cell over time have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes, nest
from headrace._src.frontend import control_flow
from headrace._src.frontend.tensor_array import TensorArray
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, logic, shaping
from headrace._src.tf1.rnn import base


def transpose_batch_time(x: Any) -> Tensor:
    """`x` with its first two axes exchanged, if it has two."""
    x = convert(x)
    if x.spec.rank is None:
        axes = filling.range(shaping.rank(x))
        return shaping.transpose(x, logic.where(axes < 2, 1 - axes, axes))
    return x if x.spec.rank < 2 else shaping.transpose(x, [1, 0, *range(2, x.spec.rank)])


def best_effort_input_batch_size(flat_input: Sequence[Tensor]) -> Any:
    """The batch size of time-major tensors: an int if any of them knows it, or else a tensor."""
    return common_size(flat_input, 1)


def common_size(tensors: Sequence[Tensor], axis: int) -> Any:
    for x in tensors:
        x.shape.with_rank_at_least(axis + 1)
    known = {x.spec.shape[axis] for x in tensors if x.spec.shape is not None} - {None}
    if len(known) > 1:
        shapes = ", ".join(str(x.shape) for x in tensors)
        raise ValueError(f"The inputs must agree in time and batch, but have shapes {shapes}.")
    return known.pop() if known else shaping.size_of(tensors[0], axis)


def lengths_of(sequence_length: Any) -> Tensor | None:
    if sequence_length is None:
        return None
    lengths = casts.cast(sequence_length, dtypes.int32)
    if lengths.spec.rank not in (None, 1):
        raise ValueError(f"sequence_length must be a vector, but has shape {lengths.shape}.")
    return lengths


def starting_state(cell: Any, given: Any, batch_size: Any, dtype: Any) -> Any:
    base.assert_like_rnncell("cell", cell)
    if given is not None:
        return given
    if dtype is None:
        raise ValueError("If there is no initial_state, there must be a dtype.")
    return base.first_state(cell, batch_size, dtype)


def state_dtype(state: Any) -> dtypes.DType:
    """That of the state's first floating tensor, or else of its first tensor."""
    found = [convert(x).dtype for x in nest.flatten(state) if not isinstance(x, TensorArray)]
    if not found:
        raise ValueError("The state is empty, so there must be a dtype.")
    return next((dtype for dtype in found if dtype.is_floating), found[0])


def unless_finished(finished: Tensor, old: Any, new: Any) -> Any:
    """`new`, but with `old`'s rows where `finished` holds. What has no rows is always new."""

    def rows(before: Any, after: Any) -> Any:
        if isinstance(after, TensorArray) or convert(after).spec.rank == 0:
            return after
        return logic.where_v1(finished, before, after)

    nest.assert_same_structure(old, new, check_types=False)
    return nest.pack_sequence_as(new, list(map(rows, nest.flatten(old), nest.flatten(new))))


def zero_if_finished(finished: Tensor, outputs: Any) -> Any:
    return unless_finished(finished, nest.map_structure(filling.zeros_like, outputs), outputs)


def output_arrays(sizes: Any, types: Any, batch_size: Any, length: Any = None) -> Any:
    """A TensorArray for each size, of `length` items or else growing. `types` is a nest, or one."""

    def array(size: Any, dtype: Any) -> TensorArray:
        grows, shape = length is None, base.static_shape(batch_size, size)
        return TensorArray(dtype, 0 if grows else length, grows, element_shape=shape)

    flat = nest.flatten(sizes)
    types = nest.flatten(types) if nest.is_nested(types) else [types] * len(flat)
    return nest.pack_sequence_as(sizes, [array(*pair) for pair in zip(flat, types, strict=True)])


def written(arrays: Any, time: Any, values: Any) -> Any:
    flat, given = nest.flatten(arrays), nest.flatten(values)
    if len(flat) != len(given):
        raise ValueError(f"output_size has {len(flat)} parts, but the output has {len(given)}.")
    return nest.pack_sequence_as(arrays, [a.write(time, x) for a, x in zip(flat, given)])  # noqa: B905


def loop(
    cond: Callable[..., Any], body: Callable[..., Any], values: Sequence[Any], limit: Any = None
) -> Any:
    """A loop in which a value keeps the shape that it began with, whatever the body can infer."""

    def step(*before: Any) -> Any:
        after = body(*before)
        for old, new in zip(nest.flatten(before), nest.flatten(after), strict=False):
            if isinstance(old, Tensor) and isinstance(new, Tensor):
                if new.shape.is_compatible_with(old.shape):
                    new.set_shape(old.shape)
        return after

    return control_flow.loop(cond, step, values, maximum_iterations=limit)
