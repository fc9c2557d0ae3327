"""Short ways to build ops, for decompositions. A size is a number, or else an int32 scalar."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, convert
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, joining, shaping

Size = Any


def has_ranks(op: Operation) -> bool:
    return all(x.spec.shape is not None for x in op.inputs)


def is_floating(op: Operation) -> bool:
    return op.inputs[0].dtype.is_floating


def is_integer(op: Operation) -> bool:
    return op.inputs[0].dtype.is_integer


def with_constants(*positions: int) -> Any:
    """A condition: all the inputs' ranks are known, and the values of some."""
    return lambda op: has_ranks(op) and all(known(op.inputs[at]) is not None for at in positions)


def known(x: Tensor) -> Any:
    """A constant's value, as Python's numbers and lists."""
    return None if x.spec.constant is None else x.spec.constant.tolist()


def rank(x: Tensor) -> int:
    assert x.spec.shape is not None
    return len(x.spec.shape)


def dims(x: Tensor) -> list[Size]:
    assert x.spec.shape is not None
    return [
        shaping.shape(x, dtypes.int32)[axis] if dim is None else dim
        for axis, dim in enumerate(x.spec.shape)
    ]


def items(vector: Tensor) -> list[Size]:
    """The elements of an integer vector whose length is known."""
    found = vector.spec.items()
    assert found is not None
    return [int32(vector)[at] if x is None else x for at, x in enumerate(found)]


def product(sizes: Iterable[Size]) -> Size:
    return functools.reduce(operator.mul, sizes, 1)


def vector(sizes: Sequence[Size]) -> Tensor:
    if any(isinstance(size, Tensor) for size in sizes):
        return joining.stack([convert(size, dtypes.int32) for size in sizes])
    return convert(np.array(sizes, np.int32))


def int32(x: Tensor) -> Tensor:
    return casts.cast(x, dtypes.int32)


def scalar(value: Any, like: Tensor) -> Tensor:
    return convert(np.array(value, like.dtype.numpy))


def filled(sizes: Sequence[Size], value: Any, like: Tensor) -> Tensor:
    return apply("Fill", vector(sizes), scalar(value, like))


def lowest(like: Tensor) -> Tensor:
    return scalar(like.dtype.min, like)


def reshape(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """With one size unknown, it is left for the runtime to work out."""
    plain = [-1 if isinstance(size, Tensor) else size for size in sizes]
    if plain.count(-1) <= 1 and x.spec.shape == tuple(None if n == -1 else n for n in plain):
        return x
    return apply("Reshape", x, vector(plain if plain.count(-1) <= 1 and 0 not in plain else sizes))


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    return x if list(order) == sorted(order) else apply("Transpose", x, vector(order))


def flipped(x: Tensor) -> Tensor:
    """Each matrix transposed."""
    return transpose(x, [*range(rank(x) - 2), rank(x) - 1, rank(x) - 2])


def where(condition: Any, a: Any, b: Any) -> Tensor:
    return apply("SelectV2", condition, a, b)


def equal(a: Any, b: Any) -> Tensor:
    return apply("Equal", a, b)


def count_to(size: Size, trailing: int = 0) -> Tensor:
    """0 to `size`, along an axis that has `trailing` more after it."""
    return reshape(apply("Range", 0, size, 1), [size, *[1] * trailing])


def gather(x: Tensor, indices: Any, axis: int) -> Tensor:
    return apply("GatherV2", x, indices, axis)


def concat(parts: Sequence[Any], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else apply("ConcatV2", list(parts), axis)


def sliced(x: Tensor, spans: dict[int, slice]) -> Tensor:
    """Python's slices, along some axes."""
    every = [spans.get(axis, slice(None)) for axis in range(max(spans) + 1)]
    return apply(
        "StridedSlice",
        x,
        vector([0 if span.start is None else span.start for span in every]),
        vector([0 if span.stop is None else span.stop for span in every]),
        vector([1 if span.step is None else span.step for span in every]),
        begin_mask=sum((span.start is None) << axis for axis, span in enumerate(every)),
        end_mask=sum((span.stop is None) << axis for axis, span in enumerate(every)),
        ellipsis_mask=0,
        new_axis_mask=0,
        shrink_axis_mask=0,
    )


def padded(x: Tensor, widths: Mapping[int, Sequence[Size]], fill: Any = None) -> Tensor:
    flat = [width for axis in range(rank(x)) for width in widths.get(axis, (0, 0))]
    if not any(isinstance(width, Tensor) or width for width in flat):
        return x
    table = apply("Reshape", vector(flat), [rank(x), 2])
    return apply("Pad", x, table) if fill is None else apply("PadV2", x, table, fill)


def reduced(op_type: str, x: Tensor, axes: Any, keep_dims: bool = False) -> Tensor:
    return apply(op_type, x, np.array(axes, np.int32), keep_dims=keep_dims)
