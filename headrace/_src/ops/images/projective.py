"""Warping images by projective transforms, which map each result's place to its source's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, joining
from headrace._src.ops.images import resizing, sampling, specs


def _reflected(position: Array, length: int) -> Array:
    period = 2 * length
    place = position - period * np.trunc(position / period)
    before = np.where(place < -length, place + period, -place - 1)
    return np.where(position < 0, before, np.where(place >= length, period - place - 1, place))


def _wrapped(position: Array, length: int) -> Array:
    turns = np.trunc(position / max(length - 1, 1)) - (position < 0).astype(np.float32)
    return np.where(sampling.inside(position, length), position, position - length * turns)


_FOLDS: dict[str, Callable[[Array, int], Array]] = {
    "REFLECT": _reflected,
    "WRAP": _wrapped,
    "NEAREST": lambda position, length: position,
}
"""By fill mode, what brings a position to within a pixel of the image."""


def _infer(
    images: Spec, transforms: Spec, size: Spec, *fill: Spec, interpolation: str, fill_mode: str
) -> Spec:
    arguments.check_choice("interpolation", interpolation, ("NEAREST", "BILINEAR"))
    arguments.check_choice("fill_mode", fill_mode, ("CONSTANT", *_FOLDS))
    for value in fill:
        specs.check_scalars(fill_value=value)
    batch, _, _, channels = shapes.with_rank(images.shape, 4, "images")
    count, terms = shapes.with_rank(transforms.shape, 2, "transforms")
    if terms not in (None, 8) or (batch is not None and count not in (None, 1, batch)):
        given = shapes.describe(transforms.shape)
        raise ValueError(f"transforms must have shape [1, 8] or [images, 8], but has {given}")
    return Spec(images.dtype, (batch, *specs.size_of(size, "output_shape"), channels))


def _transform(
    images: Array,
    transforms: Array,
    size: Any,
    fill: Array = np.float32(0),  # noqa: B008
    *,
    interpolation: str,
    fill_mode: str,
) -> Array:
    batch, height, width, _ = images.shape
    fill = fill.astype(images.dtype)
    rows, columns = np.arange(size[0], dtype="f")[:, None], np.arange(size[1], dtype="f")
    a, b, c, d, e, f, g, h = (transforms[:, n, None, None] for n in range(8))
    depth = g * columns + h * rows + 1
    y, x = (d * columns + e * rows + f) / depth, (a * columns + b * rows + c) / depth
    if fill_mode in _FOLDS:
        y = np.clip(_FOLDS[fill_mode](y, height), 0, height - 1)
        x = np.clip(_FOLDS[fill_mode](x, width), 0, width - 1)

    def read(row: Array, column: Array) -> Array:
        pixels = sampling.pixels_at(images, np.arange(batch)[:, None, None], row, column)
        inside = sampling.inside(row, height) & sampling.inside(column, width)
        return np.where(inside[..., None], pixels, fill)

    if interpolation == "NEAREST":
        result = read(sampling.round_half_away(y), sampling.round_half_away(x))
    else:
        result = _bilinear(read, y, x).astype(images.dtype)
    return np.where((depth == 0)[..., None], fill, result)


def _bilinear(read: Callable[[Array, Array], Array], y: Array, x: Array) -> Array:
    top, left = np.floor(y), np.floor(x)

    def along(row: Array) -> Array:
        first, second = (read(row, column).astype(np.float32) for column in (left, left + 1))
        return (left + 1 - x)[..., None] * first + (x - left)[..., None] * second

    return (top + 1 - y)[..., None] * along(top) + (y - top)[..., None] * along(top + 1)


def _inverted(transforms: Tensor) -> Tensor:
    """The adjugate of each matrix, scaled so that its last element is again 1."""
    a, b, c, d, e, f, g, h = joining.unstack(transforms, 8, axis=1)
    first, second = [e - f * h, c * h - b, b * f - c * e], [f * g - d, a - c * g, c * d - a * f]
    terms = joining.stack([*first, *second, d * h - e * g, b * g - a * h], 1)
    return terms / (a * e - b * d)[:, None]


def _gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """TensorFlow's estimate, and not the derivative: the gradient, warped back."""
    images, transforms, *others = op.inputs
    size = resizing.size_tensor(images)
    warped = apply(TRANSFORM_V3, grad, _inverted(transforms), size, 0.0, **op.attrs)
    return [warped, None, *[None] * len(others)]


def _define(name: str, more_inputs: str = "") -> OpDef:
    inputs = f"images: T, transforms: float32, output_shape: static int32, {more_inputs}"
    accepts = dtypes.FLOATS | dtypes.INDICES | {dtypes.uint8}
    attrs = {"fill_mode": "CONSTANT"}
    return define(OpDef(name, inputs, _infer, _transform, _gradient, attrs, accepts))


TRANSFORM_V2 = _define("ImageProjectiveTransformV2")
TRANSFORM_V3 = _define("ImageProjectiveTransformV3", "fill_value: float32")
