"""For kernels: reading a batch of images at coordinates that the step computes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array


def round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.trunc(2 * (x - whole))


def inside(position: Array, length: int) -> Array:
    return (position >= 0) & (position <= length - 1)


def pixel_numbers(shape: Sequence[int], image: Array, row: Array, column: Array) -> Array:
    """Where pixels are in a flattened batch. A whole coordinate outside the image counts as 0."""
    dtype = np.int32 if math.prod(shape[:3]) < 2**31 else np.int64
    row = np.where(inside(row, shape[1]), row, 0).astype(dtype)
    column = np.where(inside(column, shape[2]), column, 0).astype(dtype)
    return (image.astype(dtype) * shape[1] + row) * shape[2] + column


def pixels_at(images: Array, image: Array, row: Array, column: Array) -> Array:
    """The pixels at whole coordinates, which broadcast. Channels are the result's last axis."""
    table = images.reshape(math.prod(images.shape[:3]), images.shape[3])
    return primitives.gather(table, pixel_numbers(images.shape, image, row, column))
