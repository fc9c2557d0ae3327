"""Partitioners: functions from a variable's shape and dtype to its number of parts on each axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.tensor_shape import TensorShape

Partitioner = Callable[..., list[int]]


def _along(axis: int, count_for: Callable[[int, int], int], string_bytes: int = 0) -> Partitioner:
    """`count_for` takes the length of the axis and the bytes of the whole variable."""

    def partitioner(shape: Any, dtype: Any = dtypes.float32) -> list[int]:
        dims: Any = TensorShape(shape).as_list()
        dtype = dtypes.as_dtype(dtype)
        if not shapes.is_known(tuple(dims)):
            raise ValueError(f"A partitioner needs a fully known shape, but got {dims}.")
        at = shapes.normalize_axis(axis, len(dims))
        size = math.prod(dims) * (string_bytes if dtype is dtypes.string else dtype.size)
        counts = [1] * len(dims)
        counts[at] = max(1, min(dims[at], count_for(dims[at], size))) if dims[at] else 1
        return counts

    return partitioner


def _check_positive(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < 1:
            raise ValueError(f"{name} must be positive, but is {value}.")


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    """Makes `num_shards` parts, or one for each index of a shorter axis."""
    _check_positive(num_shards=num_shards)
    return _along(axis, lambda length, size: num_shards)


def variable_axis_size_partitioner(
    max_shard_bytes: int,
    axis: int = 0,
    bytes_per_string_element: int = 16,
    max_shards: int | None = None,
) -> Partitioner:
    """Makes as few parts as keep each within `max_shard_bytes`, but at most `max_shards`."""
    _check_positive(max_shard_bytes=max_shard_bytes, max_shards=max_shards)

    def count_for(length: int, size: int) -> int:
        per_part = max(1, max_shard_bytes // max(1, size // length))
        return min(math.ceil(length / per_part), max_shards or length)

    return _along(axis, count_for, bytes_per_string_element)


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    """Makes a part for each `min_slice_size` bytes or share of them, up to `max_partitions`."""
    _check_positive(max_partitions=max_partitions, min_slice_size=min_slice_size)

    def count_for(length: int, size: int) -> int:
        return min(max_partitions, math.ceil(size / min_slice_size))

    return _along(axis, count_for, bytes_per_string_element)
