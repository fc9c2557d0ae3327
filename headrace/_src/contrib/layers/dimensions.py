"""Reading sizes out of shapes and arguments, as networks written for Slim do."""

from __future__ import annotations

from typing import Any

from headrace._src.core.tensor_shape import as_shape
from headrace._src.tf1.layers.convolutional import normalize_tuple, op_format


def _dimension(shape: Any, axis: int, min_rank: int) -> int:
    dims = as_shape(shape)
    if dims is None or len(dims) < min_rank or (size := dims[axis]) is None:
        raise ValueError(
            f"Expected {min_rank} or more axes, with axis {axis} known, but got {shape}."
        )
    return size


def first_dimension(shape: Any, min_rank: int = 1) -> int:
    """The size of the first axis, which must be known."""
    return _dimension(shape, 0, min_rank)


def last_dimension(shape: Any, min_rank: int = 1) -> int:
    """The size of the last axis, which must be known."""
    return _dimension(shape, -1, min_rank)


def channel_dimension(shape: Any, data_format: str, min_rank: int = 1) -> int:
    """The number of channels, which must be known."""
    return _dimension(shape, 1 if data_format.startswith("NC") else -1, min_rank)


def two_element_tuple(int_or_tuple: Any) -> tuple[int, ...]:
    """A height and a width, from both or from one number."""
    return normalize_tuple(int_or_tuple, 2, "The size")


def n_positive_integers(n: int, value: Any) -> tuple[int, ...]:
    """`n` positive integers, from that many or from one."""
    if min(found := normalize_tuple(value, n, "The size")) <= 0:
        raise ValueError(f"Expected positive integers, but got {value}.")
    return found


def layer_format(data_format: str | None, rank: int) -> str:
    """What `tf.layers` calls a format such as "NHWC", for `rank` axes of space."""
    formats = {op_format(name, rank): name for name in ("channels_last", "channels_first")}
    if data_format is not None and data_format not in formats:
        raise ValueError(f"data_format must be one of {list(formats)}, but is {data_format!r}.")
    return formats.get(data_format or "", "channels_last")
