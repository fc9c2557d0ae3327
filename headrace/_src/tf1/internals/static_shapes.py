"""The older ways to make a shape, from `tensor_shape` and `tensor_util`."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.tensor_shape import Dimension, TensorShape
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.static_values import get_static_value


def scalar() -> TensorShape:
    return TensorShape([])


def vector(length: Any) -> TensorShape:
    return TensorShape([length])


def matrix(rows: Any, cols: Any) -> TensorShape:
    return TensorShape([rows, cols])


def unknown_shape(rank: int | None = None, ndims: int | None = None) -> TensorShape:
    return TensorShape(shapes.unknown(ndims if rank is None else rank))


def as_dimension(value: Any) -> Dimension:
    return Dimension(value)


def constant_value_as_shape(tensor: Any) -> TensorShape:
    """The shape that a vector holds, as far as it is known. An element of -1 is unknown."""
    tensor = convert(tensor)
    value = get_static_value(tensor)
    sizes = tensor.spec.items() if value is None else value.ravel().tolist()
    return TensorShape(sizes and [None if size == -1 else size for size in sizes])


def shape_tensor(shape: Any) -> Tensor:
    """A shape as a vector of integers, even if it is empty."""
    return convert(shape, name="shape", hint=dtypes.int32)
