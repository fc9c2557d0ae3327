"""The ops that resize a batch of images, and those of their gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, casts, shaping
from headrace._src.ops.images import resampling, specs, taps
from headrace._src.ops.images.taps import Taps

_GRID = {"align_corners": False, "half_pixel_centers": False}
_FILTER = {"kernel_type": "lanczos3", "antialias": True}

Table = Callable[..., Taps]


def _check_grid(align_corners: bool, half_pixel_centers: bool = False) -> None:
    if align_corners and half_pixel_centers:
        raise ValueError("align_corners and half_pixel_centers cannot both be set")


def _resized_shape(images: Spec, size: Spec) -> shapes.Dims:
    batch, _, _, channels = specs.batch_of(images)
    return batch, *specs.size_of(size), channels


def _infer(images: Spec, size: Spec, **grid: bool) -> Spec:
    _check_grid(**grid)
    return Spec(dtypes.float32, _resized_shape(images, size))


def _original_spec(grads: Spec, original_image: Spec) -> Spec:
    dims, resized = specs.batch_of(original_image, "the image"), specs.batch_of(grads, "grads")
    batch, channels = shapes.merge(dims[::3], resized[::3], "the batch sizes and channels") or ()
    return Spec(original_image.dtype, (batch, *dims[1:3], channels))


def _infer_original(grads: Spec, original_image: Spec, **grid: bool) -> Spec:
    _check_grid(**grid)
    return _original_spec(grads, original_image)


def _tables(table: Table, old: Sequence[int], new: Sequence[int], **grid: bool) -> list[Taps]:
    return [table(int(a), int(b), **grid) for a, b in zip(old, new, strict=True)]


def _transposed(tables: Sequence[Taps], old: Sequence[int]) -> list[Taps]:
    return [table.transposed(int(length)) for table, length in zip(tables, old, strict=True)]


def size_tensor(images: Tensor) -> Tensor:
    """The height and width of a batch of images."""
    return shaping.shape(images, dtypes.int32)[1:3]


def _interpolating(name: str, table: Table, resample: Callable[..., Array]) -> OpDef:
    """Defines an op that gives float32, and the op of its gradient."""

    def resize(images: Array, size: Any, **grid: bool) -> Array:
        if images.shape[1:3] == tuple(size):
            return images
        return resample(images, *_tables(table, images.shape[1:3], size, **grid))

    def spread(grads: Array, original_image: Array, **grid: bool) -> Array:
        old = original_image.shape[1:3]
        tables = _tables(table, old, grads.shape[1:3], **grid)
        return resampling.resample(grads, *_transposed(tables, old))

    def gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
        images = op.inputs[0]
        if not images.dtype.is_floating:
            return [None, None]
        # TensorFlow has no bicubic gradient op for half precision.
        wide = casts.cast(images, dtypes.float32) if images.dtype in dtypes.HALVES else images
        return [casts.cast(apply(backward, grad, wide, **op.attrs), images.dtype), None]

    def second_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
        return [apply(forward, grad, size_tensor(op.inputs[0]), **op.attrs), None]

    inputs = "images: T, size: static int32"
    forward = define(OpDef(name, inputs, _infer, resize, gradient, _GRID, specs.PIXELS))
    inputs = "grads: float32, original_image: T"
    backward = define(
        OpDef(f"{name}Grad", inputs, _infer_original, spread, second_gradient, _GRID, dtypes.FLOATS)
    )
    return forward


BILINEAR = _interpolating("ResizeBilinear", taps.linear, resampling.interpolate)
BICUBIC = _interpolating("ResizeBicubic", taps.cubic, resampling.resample)


def _infer_nearest(images: Spec, size: Spec, **grid: bool) -> Spec:
    return Spec(images.dtype, _infer(images, size, **grid).shape)


def _nearest(images: Array, size: Any, **grid: bool) -> Array:
    return resampling.choose(images, *_tables(taps.nearest, images.shape[1:3], size, **grid))


def _spread_nearest(grads: Array, size: Any, **grid: bool) -> Array:
    tables = _tables(taps.nearest, size, grads.shape[1:3], **grid)
    return resampling.sum_chosen(grads, *_transposed(tables, size))


NEAREST: OpDef = define(
    OpDef(
        "ResizeNearestNeighbor",
        "images: T, size: static int32",
        _infer_nearest,
        _nearest,
        lambda op, grad: [apply(NEAREST_GRAD, grad, size_tensor(op.inputs[0]), **op.attrs), None],
        _GRID,
        specs.PIXELS,
        moves_data=True,
    )
)
NEAREST_GRAD: OpDef = define(
    OpDef(
        "ResizeNearestNeighborGrad",
        "grads: T, size: static int32",
        _infer_nearest,
        _spread_nearest,
        lambda op, grad: [apply(NEAREST, grad, size_tensor(op.inputs[0]), **op.attrs), None],
        _GRID,
        specs.PIXELS,
    )
)


def _area(images: Array, size: Any, align_corners: bool) -> Array:
    old, new = images.shape[1:3], size.tolist()
    tables = _tables(taps.covered, old, new, align_corners=align_corners)
    height, width = (taps.step(a, b, align_corners) for a, b in zip(old, new, strict=True))
    return resampling.resample(images, *tables) * (1 / (height * width))


AREA = define(
    OpDef(
        "ResizeArea",
        "images: T, size: static int32",
        _infer,
        _area,
        attrs={"align_corners": False},
        accepts=specs.PIXELS,
    )
)


def _check_mapping(scale: Spec, translation: Spec, *, kernel_type: str, antialias: bool) -> None:
    arguments.check_choice("kernel_type", kernel_type.lower(), taps.FILTERS)
    factors, shifts = specs.vector(scale, 2, "scale"), specs.vector(translation, 2, "translation")
    least = np.finfo(np.float32).tiny
    if not all(factor is None or least <= factor < np.inf for factor in factors):
        raise ValueError(f"scale must be positive and finite, but is {list(factors)}")
    if not all(shift is None or np.isfinite(shift) for shift in shifts):
        raise ValueError(f"translation must be finite, but is {list(shifts)}")


def _infer_scaled(images: Spec, size: Spec, *mapping: Spec, **attrs: Any) -> Spec:
    _check_mapping(*mapping, **attrs)
    return Spec(dtypes.float32, _resized_shape(images, size))


def _infer_unscaled(grads: Spec, original_image: Spec, *mapping: Spec, **attrs: Any) -> Spec:
    _check_mapping(*mapping, **attrs)
    return _original_spec(grads, original_image)


def _filter_tables(*pairs: Any, kernel_type: str, antialias: bool) -> list[Taps]:
    """`pairs` are the old size, the new size, the scale and the translation."""
    axes = zip(*pairs, strict=True)
    return [taps.filtered(*axis, kernel_type.lower(), antialias) for axis in axes]


def _scale(images: Array, size: Any, *mapping: Any, **attrs: Any) -> Array:
    tables = _filter_tables(images.shape[1:3], size.tolist(), *mapping, **attrs)
    return resampling.resample(images, *tables)


def _unscale(grads: Array, original_image: Array, *mapping: Any, **attrs: Any) -> Array:
    old = original_image.shape[1:3]
    tables = _filter_tables(old, grads.shape[1:3], *mapping, **attrs)
    return resampling.resample(grads, *_transposed(tables, old))


def _scale_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    images, _, *mapping = op.inputs
    if not images.dtype.is_floating:
        return [None] * 4
    wide = casts.cast(images, dtypes.float32)
    spread = apply(SCALE_AND_TRANSLATE_GRAD, grad, wide, *mapping, **op.attrs)
    return [casts.cast(spread, images.dtype), None, None, None]


def _unscale_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    grads, _, *mapping = op.inputs
    scaled = apply(SCALE_AND_TRANSLATE, grad, size_tensor(grads), *mapping, **op.attrs)
    return [scaled, None, None, None]


SCALE_AND_TRANSLATE = define(
    OpDef(
        "ScaleAndTranslate",
        "images: T, size: static int32, scale: static float32, translation: static float32",
        _infer_scaled,
        _scale,
        _scale_gradient,
        _FILTER,
        specs.PIXELS,
    )
)
SCALE_AND_TRANSLATE_GRAD = define(
    OpDef(
        "ScaleAndTranslateGrad",
        "grads: T, original_image: T, scale: static float32, translation: static float32",
        _infer_unscaled,
        _unscale,
        _unscale_gradient,
        _FILTER,
        frozenset({dtypes.float32}),
    )
)


def _function(definition: OpDef, summary: str) -> Callable[..., Tensor]:
    def function(
        images: Any,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        grid = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
        attrs = {key: bool(value) for key, value in grid.items()}
        return apply(definition, images, size, name=name, **attrs)

    function.__doc__ = f"A batch of images at a new height and width, {summary}."
    return function


resize_bilinear = _function(BILINEAR, "each pixel interpolated from four")
resize_bicubic = _function(BICUBIC, "each pixel interpolated from sixteen")
resize_nearest_neighbor = _function(NEAREST, "each pixel a copy of the nearest")


def resize_area(
    images: Any, size: Any, align_corners: bool = False, name: str | None = None
) -> Tensor:
    """A batch of images at a new height and width, each pixel the mean of those under it."""
    return apply(AREA, images, size, name=name, align_corners=bool(align_corners))
