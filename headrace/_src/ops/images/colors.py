"""The ops that change colours: to and from HSV, and by contrast, hue and saturation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import binary, casts, joining, logic, reductions
from headrace._src.ops.images import specs

_ADJUSTABLE = frozenset({dtypes.float16, dtypes.float32})


def _infer_colors(images: Spec) -> Spec:
    dims = shapes.with_rank_at_least(images.shape, 1, "images")
    if dims is not None and dims[-1] not in (None, 3):
        raise ValueError(f"images must have 3 channels, but has shape {shapes.describe(dims)}")
    return Spec(images.dtype, dims and (*dims[:-1], 3))


def _channels(images: Array) -> list[Array]:
    return [images[..., channel] for channel in range(3)]


def _hue_and_range(images: Array) -> tuple[Array, Array, Array]:
    """The hue in sixths of a turn from red, the greatest channel, and its lead over the least."""
    red, green, blue = _channels(images)
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    others = np.where(green == value, (blue - red) / chroma + 2, (red - green) / chroma + 4)
    hue = np.where(chroma > 0, np.where(red == value, (green - blue) / chroma, others), 0)
    return np.where(hue < 0, hue + 6, hue), value, chroma


def _saturation(value: Array, chroma: Array) -> Array:
    return np.where(value > 0, chroma / value, 0)


def _to_rgb(hue: Array, value: Array, chroma: Array) -> Array:
    """The inverse of `_hue_and_range`."""
    shortfalls = 2 - np.abs(hue - 3), np.abs(hue - 2) - 1, np.abs(hue - 4) - 1
    return np.stack([value - chroma * np.clip(part, 0, 1) for part in shortfalls], -1)


def _rgb_to_hsv(images: Array) -> Array:
    hue, value, chroma = _hue_and_range(images)
    return np.stack([hue / 6, _saturation(value, chroma), value], -1)


def _hsv_to_rgb(images: Array) -> Array:
    hue, saturation, value = _channels(images)
    return _to_rgb(hue * 6, value, value * saturation)


def _first_equal(channels: list[Tensor], target: Tensor) -> list[Tensor]:
    """For each channel, 1 where it is the first to equal `target`, and otherwise 0."""
    first, second = (casts.cast(logic.equal(x, target), target.dtype) for x in channels[:2])
    return [first, (1 - first) * second, (1 - first) * (1 - second)]


def _rgb_to_hsv_gradient(op: Operation, grad: Tensor) -> Tensor:
    rgb, (by_hue, by_saturation, by_value) = (joining.unstack(x, 3, -1) for x in (*op.inputs, grad))
    high, low = reductions.reduce_max(op.inputs[0], -1), reductions.reduce_min(op.inputs[0], -1)
    is_high, is_low = _first_equal(rgb, high), _first_equal(rgb[::-1], low)[::-1]
    # Up to a constant, the hue is `lead / (6 * chroma)`, and the saturation is `1 - low / high`.
    lead = binary.add_n([is_high[n] * (rgb[n - 2] - rgb[n - 1]) for n in range(3)])
    by_lead = binary.divide_no_nan(by_hue, 6 * (high - low))
    by_chroma = -binary.divide_no_nan(by_lead * lead, high - low)
    by_ratio = binary.divide_no_nan(by_saturation, binary.maximum(high, 0))
    by_high = by_value + by_chroma + binary.divide_no_nan(by_ratio * low, high)
    by_low = -by_chroma - by_ratio
    parts = [
        is_high[n] * by_high + is_low[n] * by_low + (is_high[n - 1] - is_high[n - 2]) * by_lead
        for n in range(3)
    ]
    return joining.stack(parts, -1)


def _conversion(name: str, kernel: Callable[..., Array], gradient: Callable[..., Any]) -> OpDef:
    return define(OpDef(name, "images: T", _infer_colors, kernel, gradient, accepts=dtypes.FLOATS))


RGB_TO_HSV = _conversion("RGBToHSV", _rgb_to_hsv, _rgb_to_hsv_gradient)
HSV_TO_RGB = _conversion("HSVToRGB", _hsv_to_rgb, no_gradient)


def _infer_adjusted(images: Spec, *amounts: Spec) -> Spec:
    for amount in amounts:
        shapes.with_rank(amount.shape, 0, "the adjustment")
    return Spec(images.dtype, shapes.with_rank_at_least(images.shape, 3, "images"))


def _adjust_hue(images: Array, delta: Array) -> Array:
    hue, value, chroma = _hue_and_range(images)
    turned = hue + delta * 6
    return _to_rgb(turned - 6 * np.floor(turned / 6), value, chroma)


def _adjust_saturation(images: Array, scale: Array) -> Array:
    hue, value, chroma = _hue_and_range(images)
    return _to_rgb(hue, value, value * np.clip(_saturation(value, chroma) * scale, 0, 1))


def _color_adjustment(name: str, amount: str, kernel: Callable[..., Array]) -> OpDef:
    def infer(images: Spec, amount: Spec) -> Spec:
        return _infer_colors(_infer_adjusted(images, amount))

    return define(OpDef(name, f"images: T, {amount}: float32", infer, kernel, accepts=_ADJUSTABLE))


ADJUST_HUE = _color_adjustment("AdjustHue", "delta", _adjust_hue)
ADJUST_SATURATION = _color_adjustment("AdjustSaturation", "scale", _adjust_saturation)


def _adjust_contrast(images: Array, factor: Array) -> Array:
    totals = primitives.total(images, [images.ndim - 3, images.ndim - 2], keepdims=True)
    mean = totals / max(math.prod(images.shape[-3:-1]), 1)
    return (images - mean) * factor + mean


def _contrast_gradient(op: Operation, grad: Tensor) -> list[Tensor]:
    """For the images, the op is its own transpose."""
    images, factor = op.inputs
    deviations = images - reductions.reduce_mean(images, [-3, -2], keepdims=True)
    by_factor = reductions.reduce_sum(casts.cast(grad * deviations, dtypes.float32))
    return [apply(ADJUST_CONTRAST, grad, factor), by_factor]


ADJUST_CONTRAST = define(
    OpDef(
        "AdjustContrastv2",
        "images: T, contrast_factor: float32",
        _infer_adjusted,
        _adjust_contrast,
        _contrast_gradient,
        accepts=_ADJUSTABLE,
    )
)
ADJUST_CONTRAST_WITHIN = define(
    OpDef(
        "AdjustContrast",
        "images: T, contrast_factor: float32, min_value: float32, max_value: float32",
        lambda *inputs: Spec(dtypes.float32, _infer_adjusted(*inputs).shape),
        lambda x, factor, low, high: np.clip(_adjust_contrast(x.astype("f"), factor), low, high),
        accepts=specs.PIXELS,
    )
)


def rgb_to_hsv(images: Any, name: str | None = None) -> Tensor:
    """Hue, saturation and value along the last axis. Each is in [0, 1] if the inputs are."""
    return apply(RGB_TO_HSV, images, name=name)


def hsv_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""
    return apply(HSV_TO_RGB, images, name=name)
