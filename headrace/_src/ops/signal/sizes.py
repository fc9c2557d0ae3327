"""Lengths along one axis, each an int where it is known and otherwise a tensor."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, filling, joining, shaping, static_values

Size = Any


def as_size(value: Any, what: str, least: int = 0) -> Size:
    tensor = convert(value, name=what)
    if not tensor.dtype.is_integer:
        raise TypeError(f"{what} must be an integer, not {tensor.dtype.name}.")
    shapes.with_rank(tensor.spec.shape, 0, what)
    constant = static_values.get_static_value(tensor)
    if constant is None:
        return casts.cast(tensor, dtypes.int32)
    if constant < least:
        raise ValueError(f"{what} must be at least {least}, but is {constant}.")
    return int(constant)


def known(size: Size) -> int | None:
    return size if isinstance(size, int) else None


def at_least(size: Size, least: int) -> Size:
    return max(size, least) if isinstance(size, int) else binary.maximum(size, least)


def counting(size: Size, dtype: dtypes.DType) -> Tensor:
    """0, 1, ... up to `size`, as floats."""
    return casts.cast(filling.range(size), dtype)


def replace_axis(shape: shapes.Shape, axis: Any, *sizes: Size) -> shapes.Shape:
    """What is known of `shape`, with axes of these `sizes` in place of one."""
    if shape is None or known(axis) is None:
        return shapes.unknown(None if shape is None else len(shape) - 1 + len(sizes))
    axis = shapes.normalize_axis(axis, len(shape))
    return (*shape[:axis], *map(known, sizes), *shape[axis + 1 :])


def padded(x: Tensor, axis: Any, size: Size, value: Any = 0) -> Tensor:
    """`x`, lengthened along `axis` if it is shorter than `size`."""
    length = shaping.size_of(x, axis)
    lacking = at_least(size - length, 0)
    if known(lacking) == 0:
        return x
    rank = shaping.rank(x) if x.spec.rank is None else x.spec.rank
    amounts = shaping.expand_dims(filling.one_hot(axis % rank, rank, 1, 0), 1) * [0, lacking]
    result = joining.pad(x, amounts, constant_values=casts.cast(value, x.dtype))
    result.set_shape(replace_axis(x.spec.shape, axis, length + lacking))
    return result


def resized(x: Tensor, axis: int, size: Size) -> Tensor:
    """`x`, cut or padded with zeros to `size` along `axis`."""
    result = padded(x, axis, size)
    if known(size) is None or known(shaping.size_of(result, axis)) != size:
        whole = [slice(None)] * (axis if axis >= 0 else -1 - axis)
        result = result[(*whole, slice(size)) if axis >= 0 else (..., slice(size), *whole)]
        result.set_shape(replace_axis(x.spec.shape, axis, size))
    return result
