"""`tf.contrib.image` and `tf.contrib.resampler`: warping images.

A transform is the first eight elements of the matrix that takes a pixel (x, y, 1) to its source.
"""

from __future__ import annotations

import functools
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, filling, gathering, joining, matmul, shaping, unary
from headrace._src.ops.images import projective


def transform(
    images: Any,
    transforms: Any,
    interpolation: str = "NEAREST",
    output_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """Warps images of shape NHWC, HWC or HW. What comes from outside them is zero."""
    with op_scope(name, "transform", images):
        images = convert(images)
        rank = images.shape.with_rank_at_least(2).with_rank_at_most(4).rank
        if rank is None:
            raise ValueError("The rank of images must be known.")
        batch = images[(None, ..., None) if rank == 2 else (None, ...) if rank == 3 else ...]
        size = shaping.shape(batch)[1:3] if output_shape is None else output_shape
        rows = shaping.reshape(convert(transforms, dtypes.float32), [-1, 8])
        warped = apply(
            projective.TRANSFORM_V2, batch, rows, size, interpolation=interpolation.upper()
        )
        return warped[0, :, :, 0] if rank == 2 else warped[0] if rank == 3 else warped


def angles_to_projective_transforms(
    angles: Any, image_height: Any, image_width: Any, name: str | None = None
) -> Tensor:
    """Transforms that turn images anticlockwise about their centres, by angles in radians."""
    angles = shaping.reshape(convert(angles, dtypes.float32), [-1])
    cos, sin, zero = unary.cos(angles), unary.sin(angles), filling.zeros_like(angles)
    x, y = ((casts.cast(size, dtypes.float32) - 1) / 2 for size in (image_width, image_height))
    rows = [cos, -sin, x - cos * x + sin * y], [sin, cos, y - sin * x - cos * y]
    return joining.stack([*rows[0], *rows[1], zero, zero], 1, name or "transforms")


def translations_to_projective_transforms(translations: Any, name: str | None = None) -> Tensor:
    """Transforms that move images by (dx, dy)."""
    moves = shaping.reshape(convert(translations, dtypes.float32), [-1, 2])
    zero, one = filling.zeros_like(moves[:, 0]), filling.ones_like(moves[:, 0])
    terms = [one, zero, -moves[:, 0], zero, one, -moves[:, 1], zero, zero]
    return joining.stack(terms, 1, name or "transforms")


def rotate(images: Any, angles: Any, interpolation: str = "NEAREST", name: Any = None) -> Tensor:
    """Turns images anticlockwise."""
    sizes, first = shaping.shape(images), int(convert(images).shape.rank == 4)
    turns = angles_to_projective_transforms(angles, sizes[first], sizes[first + 1])
    return transform(images, turns, interpolation, name=name or "rotate")


def translate(
    images: Any, translations: Any, interpolation: str = "NEAREST", name: str | None = None
) -> Tensor:
    """Moves images right and down."""
    moves = translations_to_projective_transforms(translations)
    return transform(images, moves, interpolation, name=name or "translate")


def flat_transforms_to_matrices(transforms: Any) -> Tensor:
    """The 3 by 3 matrix of each transform."""
    rows = shaping.reshape(transforms, [-1, 8])
    return shaping.reshape(joining.concat([rows, filling.ones_like(rows[:, :1])], 1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: Any) -> Tensor:
    """The transform of each matrix."""
    rows = shaping.reshape(transform_matrices, [-1, 9])
    return rows[:, :8] / rows[:, 8:]


def compose_transforms(*transforms: Any) -> Tensor:
    """The transform that does the first of these, then the second, and so on."""
    matrices = map(flat_transforms_to_matrices, transforms)
    return matrices_to_flat_transforms(functools.reduce(matmul.matmul, matrices))


def _bilinear(images: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """Each image at its own points, which are moved to its edge if they are outside it."""
    corners, shares = [], []
    for axis, position in ((1, y), (2, x)):
        last = casts.cast(shaping.shape(images)[axis] - 2, position.dtype)
        floor = binary.minimum(binary.maximum(unary.floor(position), 0.0), last)
        share = binary.minimum(binary.maximum(position - floor, 0.0), 1.0)
        corners.append(casts.cast(floor, dtypes.int32))
        shares.append(casts.cast(share, images.dtype)[..., None])

    def along(down: int) -> Tensor:
        points = (joining.stack([corners[0] + down, corners[1] + right], -1) for right in (0, 1))
        left, right = (gathering.gather_nd(images, each, batch_dims=1) for each in points)
        return left + shares[1] * (right - left)

    top = along(0)
    return top + shares[0] * (along(1) - top)


def dense_image_warp(image: Any, flow: Any, name: str = "dense_image_warp") -> Tensor:
    """Each pixel comes from its own (y, x) less its `flow`."""
    with op_scope(name, name, image, flow):
        image, flow = convert(image), convert(flow)
        y, x = (casts.cast(filling.range(shaping.shape(image)[n]), flow.dtype) for n in (1, 2))
        return _bilinear(image, y[:, None] - flow[..., 0], x - flow[..., 1])


def resampler(data: Any, warp: Any, name: str = "resampler") -> Tensor:
    """Each image at the points (x, y) of `warp`. It is zero outside."""
    with op_scope(name, name, data, warp):
        framed, warp = joining.pad(data, [[0, 0], [1, 1], [1, 1], [0, 0]]), convert(warp)
        return _bilinear(framed, warp[..., 1] + 1, warp[..., 0] + 1)
