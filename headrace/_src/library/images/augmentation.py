"""Random changes to images. A stateless function takes a seed tensor, and depends on it alone."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.images import colors, files, geometry, layout
from headrace._src.ops import binary, logic, random, shaping, slicing, stateless_random

Draw = Callable[..., Tensor]
"""(shape, minval, maxval, dtype) to uniform numbers."""


def _stateful(seed: int | None) -> Draw:
    return partial(random.uniform, seed=seed)


def _stateless(seed: Any) -> Draw:
    return lambda shape, *args: stateless_random.stateless_uniform(shape, seed, *args)


def _check(ok: Any, problem: str) -> None:
    if not is_tensor(ok) and not ok:
        raise ValueError(problem)


def _flip(flip: Callable[[Tensor], Tensor], image: Any, draw: Draw) -> Tensor:
    with op_scope(None, f"random_{flip.__name__}", image):
        image = layout.images_of(image)
        if image.spec.rank == 4:
            # TensorFlow flips for high draws in a batch, and for low ones otherwise.
            chosen = draw(shaping.shape(image)[:1], 0, 1.0)[:, None, None, None] > 0.5
        else:
            chosen = draw([], 0, 1.0) < 0.5
        result = logic.where(chosen, flip(image), image)
        result.set_shape(image.shape)
        return result


def random_flip_left_right(image: Any, seed: int | None = None) -> Tensor:
    """Mirrors each image along its width, half of the time."""
    return _flip(geometry.flip_left_right, image, _stateful(seed))


def random_flip_up_down(image: Any, seed: int | None = None) -> Tensor:
    """Mirrors each image along its height, half of the time."""
    return _flip(geometry.flip_up_down, image, _stateful(seed))


def stateless_random_flip_left_right(image: Any, seed: Any) -> Tensor:
    """`random_flip_left_right`, as `seed` decides."""
    return _flip(geometry.flip_left_right, image, _stateless(seed))


def stateless_random_flip_up_down(image: Any, seed: Any) -> Tensor:
    """`random_flip_up_down`, as `seed` decides."""
    return _flip(geometry.flip_up_down, image, _stateless(seed))


def _delta(max_delta: Any, draw: Draw, most: float = float("inf")) -> Tensor:
    _check(max_delta >= 0, "max_delta must not be negative.")
    _check(max_delta <= most, f"max_delta must not exceed {most}.")
    return draw([], -max_delta, max_delta)


def _factor(lower: Any, upper: Any, draw: Draw) -> Tensor:
    _check(lower >= 0, "lower must not be negative.")
    _check(lower < upper, "lower must be less than upper.")
    return draw([], lower, upper)


def _quality(least: Any, most: Any, draw: Draw) -> Tensor:
    _check((least >= 0) & (most <= 100), "The qualities must be from 0 to 100.")
    _check(least < most, "min_jpeg_quality must be less than max_jpeg_quality.")
    return draw([], least, most, dtypes.int32)


def random_brightness(image: Any, max_delta: Any, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by one draw from [-max_delta, max_delta)."""
    return colors.adjust_brightness(image, _delta(max_delta, _stateful(seed)))


def stateless_random_brightness(image: Any, max_delta: Any, seed: Any) -> Tensor:
    """`random_brightness`, as `seed` decides."""
    return colors.adjust_brightness(image, _delta(max_delta, _stateless(seed)))


def random_hue(image: Any, max_delta: Any, seed: int | None = None) -> Tensor:
    """`adjust_hue` by one draw from [-max_delta, max_delta)."""
    return colors.adjust_hue(image, _delta(max_delta, _stateful(seed), most=0.5))


def stateless_random_hue(image: Any, max_delta: Any, seed: Any) -> Tensor:
    """`random_hue`, as `seed` decides."""
    return colors.adjust_hue(image, _delta(max_delta, _stateless(seed), most=0.5))


def random_contrast(image: Any, lower: Any, upper: Any, seed: int | None = None) -> Tensor:
    """`adjust_contrast` by one draw from [lower, upper)."""
    return colors.adjust_contrast(image, _factor(lower, upper, _stateful(seed)))


def stateless_random_contrast(image: Any, lower: Any, upper: Any, seed: Any) -> Tensor:
    """`random_contrast`, as `seed` decides."""
    return colors.adjust_contrast(image, _factor(lower, upper, _stateless(seed)))


def random_saturation(image: Any, lower: Any, upper: Any, seed: int | None = None) -> Tensor:
    """`adjust_saturation` by one draw from [lower, upper)."""
    return colors.adjust_saturation(image, _factor(lower, upper, _stateful(seed)))


def stateless_random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Tensor:
    """`random_saturation`, as `seed` decides."""
    _check(seed is not None, "A stateless function needs a seed.")
    return colors.adjust_saturation(image, _factor(lower, upper, _stateless(seed)))


def random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: int | None = None
) -> Tensor:
    """`adjust_jpeg_quality` to one draw from [min_jpeg_quality, max_jpeg_quality)."""
    quality = _quality(min_jpeg_quality, max_jpeg_quality, _stateful(seed))
    return files.adjust_jpeg_quality(image, quality)


def stateless_random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any
) -> Tensor:
    """`random_jpeg_quality`, as `seed` decides."""
    quality = _quality(min_jpeg_quality, max_jpeg_quality, _stateless(seed))
    return files.adjust_jpeg_quality(image, quality)


def stateless_random_crop(value: Any, size: Any, seed: Any, name: str | None = None) -> Tensor:
    """`random_crop`, as `seed` decides."""
    with op_scope(name, "random_crop", value, size) as scope:
        value, size = convert(value, name="value"), convert(size, dtypes.int32, "size")
        # A size that is too large is left for the slice to refuse.
        places = binary.maximum(shaping.shape(value) - size + 1, 1)
        draws = _stateless(seed)(shaping.shape(places), 0, dtypes.int32.max, dtypes.int32)
        return slicing.slice(value, draws % places, size, scope)
