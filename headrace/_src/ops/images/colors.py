"""The ops that change colours: to and from HSV, and by contrast, hue and saturation.

The kernels round as TensorFlow's do, step for step, since integer images are truncated afterwards.
"""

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
from headrace._src.ir.primitives import Array
from headrace._src.ops import binary, casts, joining, logic, reductions, windowing
from headrace._src.ops.images import specs

_ADJUSTABLE = frozenset({dtypes.float16, dtypes.float32})


def _infer_colors(images: Spec) -> Spec:
    dims = shapes.with_rank_at_least(images.shape, 1, "images")
    if dims is not None and dims[-1] not in (None, 3):
        raise ValueError(f"images must have 3 channels, but has shape {shapes.describe(dims)}")
    return Spec(images.dtype, dims and (*dims[:-1], 3))


def _channels(images: Array) -> list[Array]:
    return [images[..., channel] for channel in range(3)]


def _hsv(images: Array, sum_dtype: Any) -> list[Array]:
    red, green, blue = _channels(images)
    value = np.maximum(np.maximum(red, green), blue)
    chroma = value - np.minimum(np.minimum(red, green), blue)
    is_red, is_green = red == value, green == value
    lead = np.where(is_red, green - blue, np.where(is_green, blue - red, red - green))
    primary = np.where(is_red, 0, np.where(is_green, sum_dtype(1 / 3), sum_dtype(2 / 3)))
    hue = np.where(chroma > 0, (1 / (6 * chroma) * lead + primary).astype(value.dtype), 0)
    return [np.where(hue < 0, hue + 1, hue), np.where(value > 0, chroma / value, 0), value]


def _rgb_to_hsv(images: Array) -> Array:
    return np.stack(_hsv(images, images.dtype.type), -1)


def _hsv_to_rgb(images: Array) -> Array:
    hue, saturation, value = _channels(images)
    sixths, gray = hue * 6, 1 - saturation
    shares = np.abs(sixths - 3) - 1, 2 - np.abs(sixths - 2), 2 - np.abs(sixths - 4)
    return np.stack([(gray + saturation * np.clip(x, 0, 1)) * value for x in shares], -1)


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


def _in_sector(sector: Array, low: Array, middle: Array, high: Array) -> Array:
    """The colour with these three values whose hue is in this sixth of the circle, from red."""
    distances = np.abs(sector - 2.5), np.abs(sector - 1.5), np.abs(sector - 3.5)
    ends = (low, high), (high, low), (high, low)
    pairs = zip(distances, ends, strict=True)
    return np.stack([np.where(d < 1, a, np.where(d < 2, middle, b)) for d, (a, b) in pairs], -1)


def _is_odd(whole: Array) -> Array:
    return np.floor(whole / 2) * 2 != whole


def _adjust_hue(images: Array, delta: Array) -> Array:
    red, green, blue = _channels(images)
    lesser, greater = np.minimum(red, green), np.maximum(red, green)
    low, high = np.minimum(lesser, blue), np.maximum(greater, blue)
    share = (np.clip(blue, lesser, greater) - low) / (high - low)
    greenish = (red < green).astype(np.float32)
    sector = np.where(
        blue < lesser, greenish, np.where(blue > greater, 4 - greenish, 5 - 3 * greenish)
    )
    hue = np.where(high > low, sector + np.where(_is_odd(sector), 1 - share, share), 0) + delta * 6
    hue = hue - 6 * np.floor(hue / 6)
    sector = np.floor(hue)
    share = np.where(_is_odd(sector), 1 - (hue - sector), hue - sector)
    return _in_sector(np.where(sector < 6, sector, 0), low, low + share * (high - low), high)


def _adjust_saturation(images: Array, scale: Array) -> Array:
    hue, saturation, value = _hsv(images, np.float64)
    chroma, sixths = np.clip(saturation * scale, 0, 1) * value, hue * 6
    share, low = 1 - np.abs(sixths - 2 * np.floor(sixths / 2) - 1), value - chroma
    return _in_sector(np.minimum(np.floor(sixths), 5), low, chroma * share + low, chroma + low)


def _color_adjustment(name: str, amount: str, kernel: Callable[..., Array]) -> OpDef:
    def infer(images: Spec, amount: Spec) -> Spec:
        return _infer_colors(_infer_adjusted(images, amount))

    return define(OpDef(name, f"images: T, {amount}: float32", infer, kernel, accepts=_ADJUSTABLE))


ADJUST_HUE = _color_adjustment("AdjustHue", "delta", _adjust_hue)
ADJUST_SATURATION = _color_adjustment("AdjustSaturation", "scale", _adjust_saturation)


def _adjust_contrast(images: Array, factor: Array) -> Array:
    if images.size == 0:
        return images
    sums, count = windowing.merge_axes(images, images.ndim - 3), math.prod(images.shape[-3:-1])
    while (length := sums.shape[-2]) > 1:
        half = (length + 1) // 2
        sums = sums[..., :half, :] + windowing.span_of(sums, sums.ndim - 2, half, half)
    mean = sums[..., None, :] * (1 / np.float32(count))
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
