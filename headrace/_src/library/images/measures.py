"""Measures of images: their edges, their roughness, and how alike two are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import convolution, pooling
from headrace._src.library.images import colors, layout
from headrace._src.ops import (
    activations,
    casts,
    filling,
    joining,
    logic,
    reductions,
    shaping,
    softmax,
    unary,
)

_IMAGE_AXES = [-3, -2, -1]
_SCALE_POWERS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def _differences(images: Tensor) -> tuple[Tensor, Tensor]:
    down = images[..., 1:, :, :] - images[..., :-1, :, :]
    return down, images[..., 1:, :] - images[..., :-1, :]


def total_variation(images: Any, name: str | None = None) -> Tensor:
    """For each image, the sum of the absolute differences between neighbouring pixels."""
    with op_scope(name, "total_variation", images):
        parts = _differences(layout.image_or_batch(images, "images"))
        down, across = (reductions.reduce_sum(unary.abs(part), _IMAGE_AXES) for part in parts)
        return down + across


def _batch(image: Any) -> Tensor:
    batch = convert(image, name="image")
    shapes.with_rank(batch.spec.shape, 4, "image")
    return batch


def image_gradients(image: Any) -> tuple[Tensor, Tensor]:
    """For a batch, the change to the next pixel down, and across. At the far edge it is zero."""
    with op_scope(None, "image_gradients", image):
        down, across = _differences(_batch(image))
        dy = joining.pad(down, [[0, 0], [0, 1], [0, 0], [0, 0]])
        return dy, joining.pad(across, [[0, 0], [0, 0], [0, 1], [0, 0]])


def sobel_edges(image: Any) -> Tensor:
    """For a batch, the Sobel filter's response down and across, along a new last axis."""
    with op_scope(None, "sobel_edges", image):
        x = joining.pad(_batch(image), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
        dy = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
        return joining.stack([dy, across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]], -1)


def _comparable(a: Any, b: Any, max_val: Any) -> list[Tensor]:
    """Two sets of images of one size, and the value of white, all on the scale of float32."""
    a, b = layout.images_of(a, "a"), layout.images_of(b, "b")
    first, second = (x.spec.shape and x.spec.shape[-3:] for x in (a, b))
    if (
        not shapes.is_known(shapes.merge(first, second, "the shapes of the images"))
        or first != second
    ):
        same = reductions.reduce_all(logic.equal(shaping.shape(a)[-3:], shaping.shape(b)[-3:]))
        a = layout.provided(a, same, "The images must have one shape.")
    values = a, b, casts.cast(max_val, a.dtype)
    return [colors.convert_image_dtype(x, dtypes.float32) for x in values]


def psnr(a: Any, b: Any, max_val: Any, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    with op_scope(name, "PSNR", a, b):
        a, b, white = _comparable(a, b, max_val)
        error = reductions.reduce_mean(unary.square(a - b), _IMAGE_AXES)
        return (2 * unary.log(white) - unary.log(error)) * (10 / math.log(10))


def _planes(images: Tensor) -> Tensor:
    """Images with any leading dimensions as one batch."""
    tail = (images.spec.shape or (None,) * 3)[-3:]
    batch = shaping.reshape(images, joining.concat([[-1], shaping.shape(images)[-3:]], 0))
    batch.set_shape([None, *tail])
    return batch


def _like(batch: Tensor, images: Tensor) -> Tensor:
    """The inverse of `_planes`, for a batch whose height and width may have changed."""
    dims = joining.concat([shaping.shape(images)[:-3], shaping.shape(batch)[1:]], 0)
    return shaping.reshape(batch, dims)


def _blurred(images: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean of each window that fits. A Gaussian can be applied an axis at a time."""
    batch = _planes(images)
    columns = joining.tile(weights[:, None, None, None], [1, 1, shaping.shape(batch)[3], 1])
    for filters in (columns, shaping.transpose(columns, [1, 0, 2, 3])):
        batch = convolution.depthwise_conv2d(batch, filters, [1, 1, 1, 1], "VALID")
    return _like(batch, images)


def _similarities(
    a: Tensor, b: Tensor, white: Tensor, size: Any, sigma: Any, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """For each window and channel: the likeness in brightness, and in contrast and structure."""
    for side in layout.size_of(a):
        a = layout.provided(a, side >= size, "The images must be as large as filter_size.")
    offsets = casts.cast(2 * filling.range(size) - (size - 1), dtypes.float32) / 2
    weights = softmax.softmax(-0.5 * unary.square(offsets / sigma))
    mean_a, mean_b = _blurred(a, weights), _blurred(b, weights)
    product, squares = 2 * mean_a * mean_b, unary.square(mean_a) + unary.square(mean_b)
    covariance = 2 * _blurred(a * b, weights) - product
    variances = _blurred(unary.square(a) + unary.square(b), weights) - squares
    c1, c2 = unary.square(k1 * white), unary.square(k2 * white)
    return (product + c1) / (squares + c1), (covariance + c2) / (variances + c2)


def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: Any = 11,
    filter_sigma: Any = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity (Wang et al., 2004) of each pair of images, or of each window."""
    with op_scope(None, "SSIM", img1, img2):
        a, b, white = _comparable(img1, img2, max_val)
        brightness, structure = _similarities(a, b, white, filter_size, filter_sigma, k1, k2)
        axes = [-1] if return_index_map else _IMAGE_AXES
        return reductions.reduce_mean(brightness * structure, axes)


def _halved(images: Tensor) -> Tensor:
    return _like(pooling.avg_pool2d(_planes(images), 2, 2, "SAME"), images)


def ssim_multiscale(
    img1: Any,
    img2: Any,
    max_val: Any,
    power_factors: Sequence[float] = _SCALE_POWERS,
    filter_size: Any = 11,
    filter_sigma: Any = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """`ssim` over a scale for each of `power_factors`, each half the last (Wang et al., 2003)."""
    with op_scope(None, "MS-SSIM", img1, img2):
        a, b, white = _comparable(img1, img2, max_val)
        score: Any = 1.0
        for scale, power in enumerate(power_factors):
            if scale:
                a, b = _halved(a), _halved(b)
            brightness, likeness = _similarities(a, b, white, filter_size, filter_sigma, k1, k2)
            if scale == len(power_factors) - 1:
                likeness *= brightness
            score *= activations.relu(reductions.reduce_mean(likeness, [-3, -2])) ** power
        return reductions.reduce_mean(score, [-1])
