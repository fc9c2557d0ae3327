"""Converting images between dtypes and colour spaces, and adjusting their colours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.library.images import layout
from headrace._src.ops import binary, casts, joining, reductions, shaping, sources, unary
from headrace._src.ops.images import colors

_LUMA = (0.2989, 0.5870, 0.1140)


def convert_image_dtype(
    image: Any, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """`image` as `dtype`, scaled so that white stays white: 1 for floats, the maximum for ints."""
    target = dtypes.as_dtype(dtype)
    with op_scope(name, "convert_image", image) as scope:
        image = convert(image, name="image")
        source, cast = image.dtype, casts.saturate_cast if saturate else casts.cast
        if not {source, target} <= dtypes.REALS:
            raise AttributeError(f"Cannot convert an image from {source.name} to {target.name}.")
        if source is target:
            return sources.identity(image, scope)
        if source.is_floating and target.is_floating:
            return casts.cast(image, target, scope)
        if source.is_floating:
            return cast(image * (target.max + 0.5), target, scope)
        if target.is_floating:
            return binary.multiply(casts.cast(image, target), 1 / source.max, scope)
        old, new = int(source.max) + 1, int(target.max) + 1
        if old > new:
            return cast(image // (old // new), target, scope)
        return binary.multiply(cast(image, target), new // old, scope)


def _in_floats(function: Callable[[Tensor], Tensor], image: Any) -> Tensor:
    """Applies a function of float images to an image of any dtype."""
    image = convert(image, name="image")
    if image.dtype in (dtypes.float16, dtypes.float32):
        return function(image)
    result = function(convert_image_dtype(image, dtypes.float32))
    return convert_image_dtype(result, image.dtype, saturate=True)


def adjust_brightness(image: Any, delta: Any) -> Tensor:
    """`image` plus `delta`, on the scale where white is 1."""
    with op_scope(None, "adjust_brightness", image, delta):
        return _in_floats(lambda x: x + casts.cast(delta, x.dtype), image)


def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Tensor:
    """`gain * image**gamma`, on the scale where white is 1."""
    with op_scope(None, "adjust_gamma", image, gamma, gain):
        image = layout.provided(convert(image), gamma >= 0, "gamma must not be negative.")
        return _in_floats(lambda x: gain * x**gamma, image)


def _adjust(definition: OpDef, image: Any, amount: Any, name: str | None, default: str) -> Tensor:
    with op_scope(name, default, image, amount):
        return _in_floats(lambda x: apply(definition, x, amount), image)


def adjust_contrast(images: Any, contrast_factor: Any) -> Tensor:
    """Scales each pixel's distance from the mean of its image and channel."""
    return _adjust(colors.ADJUST_CONTRAST, images, contrast_factor, None, "adjust_contrast")


def adjust_hue(image: Any, delta: Any, name: str | None = None) -> Tensor:
    """Turns an RGB image's hues by `delta` of a full circle."""
    return _adjust(colors.ADJUST_HUE, image, delta, name, "adjust_hue")


def adjust_saturation(image: Any, saturation_factor: Any, name: str | None = None) -> Tensor:
    """Scales an RGB image's saturation, which stays within [0, 1]."""
    return _adjust(colors.ADJUST_SATURATION, image, saturation_factor, name, "adjust_saturation")


def per_image_standardization(image: Any) -> Tensor:
    """Each image in float32, with a mean of 0 and, unless it is nearly flat, a variance of 1."""
    with op_scope(None, "per_image_standardization", image) as scope:
        image, axes = casts.cast(layout.images_of(image), dtypes.float32), [-3, -2, -1]
        count = casts.cast(reductions.reduce_prod(shaping.shape(image)[-3:]), dtypes.float32)
        centered = image - reductions.reduce_mean(image, axes, keepdims=True)
        variance = reductions.reduce_mean(unary.square(centered), axes, keepdims=True)
        return binary.divide(centered, unary.sqrt(binary.maximum(variance, 1 / count)), scope)


def _with_channels(images: Tensor, count: int) -> Tensor:
    dims = shapes.with_rank_at_least(images.spec.shape, 1, "images")
    if dims is not None and dims[-1] not in (None, count):
        raise ValueError(f"images must have a last dimension of {count}, not {images.shape}.")
    return images


def _mixed(images: Tensor, rows: Sequence[Sequence[float]]) -> Tensor:
    """A channel for each of `rows`, which weights the three of `images`."""
    if not images.dtype.is_floating:
        raise TypeError(f"images must be floats, but is {images.dtype.name}.")
    channels = joining.unstack(_with_channels(images, 3), 3, -1)
    weights = np.transpose(rows).astype(images.dtype.numpy)
    first, second, third = (x[..., None] * w for x, w in zip(channels, weights, strict=True))
    return first + second + third


def rgb_to_grayscale(images: Any, name: str | None = None) -> Tensor:
    """The brightness of RGB images, as one channel of the same dtype."""
    with op_scope(name, "rgb_to_grayscale", images) as scope:
        images = convert(images, name="images")
        gray = _mixed(convert_image_dtype(images, dtypes.float32), [_LUMA])
        return convert_image_dtype(gray, images.dtype, name=scope)


def grayscale_to_rgb(images: Any, name: str | None = None) -> Tensor:
    """Images of one channel, with that channel three times."""
    with op_scope(name, "grayscale_to_rgb", images) as scope:
        (gray,) = joining.unstack(_with_channels(convert(images, name="images"), 1), 1, -1)
        return joining.stack([gray] * 3, -1, scope)


def _conversion(source: str, target: str, *rows: Sequence[float]) -> Callable[[Any], Tensor]:
    def function(images: Any) -> Tensor:
        with op_scope(None, f"{source}_to_{target}".lower(), images):
            return _mixed(convert(images, name="images"), rows)

    function.__doc__ = f"Float images in {source}, converted to {target}."
    return function


rgb_to_yiq = _conversion(
    "RGB",
    "YIQ",
    (0.299, 0.587, 0.114),
    (0.59590059, -0.27455667, -0.32134392),
    (0.2115, -0.52273617, 0.31119955),
)
yiq_to_rgb = _conversion(
    "YIQ",
    "RGB",
    (1, 0.95598634, 0.6208248),
    (1, -0.27201283, -0.64720424),
    (1, -1.10674021, 1.70423049),
)
rgb_to_yuv = _conversion(
    "RGB",
    "YUV",
    (0.299, 0.587, 0.114),
    (-0.14714119, -0.28886916, 0.43601035),
    (0.61497538, -0.51496512, -0.10001026),
)
yuv_to_rgb = _conversion(
    "YUV", "RGB", (1, 0, 1.13988303), (1, -0.394642334, -0.58062185), (1, 2.03206185, 0)
)
