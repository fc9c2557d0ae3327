"""Flipping, turning, cropping and padding images."""

from __future__ import annotations

from functools import partial
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend import control_flow
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.images import layout
from headrace._src.library.images.layout import Size
from headrace._src.ops import binary, casts, joining, rearranging, shaping, slicing, static_values


def flip_left_right(image: Any) -> Tensor:
    """An image or a batch, mirrored along its width."""
    with op_scope(None, "flip_left_right", image):
        return rearranging.reverse(layout.images_of(image), [-2])


def flip_up_down(image: Any) -> Tensor:
    """An image or a batch, mirrored along its height."""
    with op_scope(None, "flip_up_down", image):
        return rearranging.reverse(layout.images_of(image), [-3])


def transpose(image: Any, name: str | None = None) -> Tensor:
    """An image or a batch, with its rows as columns."""
    with op_scope(name, "transpose", image):
        image = layout.image_or_batch(image)
        return shaping.transpose(image, [1, 0, 2] if image.spec.rank == 3 else [0, 2, 1, 3])


_TURNS = (
    lambda image: image,
    lambda image: transpose(flip_left_right(image)),
    lambda image: rearranging.reverse(image, [-3, -2]),
    lambda image: flip_left_right(transpose(image)),
)


def rot90(image: Any, k: Any = 1, name: str | None = None) -> Tensor:
    """An image or a batch, after `k` quarter turns anticlockwise."""
    with op_scope(name, "rot90", image, k):
        image, turns = layout.image_or_batch(image), layout.as_size(k) % 4
        if isinstance(turns, int):
            return _TURNS[turns](image)
        return control_flow.switch_case(turns, [partial(turn, image) for turn in _TURNS])


def _crop(image: Tensor, top: Size, left: Size, height: Size, width: Size) -> Tensor:
    batch = len(image.shape) - 3
    block = slicing.slice(image, [*[0] * batch, top, left, 0], [*[-1] * batch, height, width, -1])
    return layout.with_size(block, height, width, like=image)


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """The part of an image or a batch that has this top left corner and size."""
    box = offset_height, offset_width, target_height, target_width
    with op_scope(None, "crop_to_bounding_box", image, box):
        image = layout.image_or_batch(image)
        top, left, height, width = map(layout.as_size, box)
        spans = zip(("height", "width"), (top, left), (height, width), strict=True)
        for (side, start, length), whole in zip(spans, layout.size_of(image), strict=True):
            image = layout.provided(image, start >= 0, f"offset_{side} must not be negative.")
            image = layout.provided(image, length > 0, f"target_{side} must be positive.")
            problem = f"offset_{side} + target_{side} must not exceed the image's {side}."
            image = layout.provided(image, start + length <= whole, problem)
        return _crop(image, top, left, height, width)


def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    """An image or a batch, placed at these offsets on zeros of the target size."""
    box = offset_height, offset_width, target_height, target_width
    with op_scope(None, "pad_to_bounding_box", image, box):
        image = layout.image_or_batch(image)
        top, left, height, width = map(layout.as_size, box)
        spans = zip(("height", "width"), (top, left), (height, width), strict=True)
        widths = [[0, 0]] * (len(image.shape) - 3)
        for (side, start, whole), length in zip(spans, layout.size_of(image), strict=True):
            image = layout.provided(image, start >= 0, f"offset_{side} must not be negative.")
            problem = f"offset_{side} + the image's {side} must not exceed target_{side}."
            image = layout.provided(image, start + length <= whole, problem)
            widths.append([start, whole - start - length])
        return layout.with_size(joining.pad(image, [*widths, [0, 0]]), height, width, like=image)


def central_crop(image: Any, central_fraction: Any) -> Tensor:
    """The middle of an image or a batch: this fraction of its height, and of its width."""
    with op_scope(None, "central_crop", image, central_fraction):
        image = convert(image, name="image")
        known = static_values.get_static_value(central_fraction)
        fraction = casts.cast(central_fraction, dtypes.float64) if known is None else float(known)
        fits = (fraction > 0) & (fraction <= 1)
        image = layout.provided(image, fits, "central_fraction must be in (0, 1].")
        if known == 1:
            return image
        image = layout.image_or_batch(image)
        height, width = layout.size_of(image)
        top, left = _margin(height, fraction), _margin(width, fraction)
        return _crop(image, top, left, height - 2 * top, width - 2 * left)


def _margin(length: Size, fraction: Any) -> Size:
    whole = casts.cast(length, dtypes.float64)
    return layout.as_size(casts.cast((whole - whole * fraction) / 2, dtypes.int32))


def _at_least_zero(size: Size) -> Size:
    return max(size, 0) if isinstance(size, int) else binary.maximum(size, 0)


def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Tensor:
    """An image or a batch at a new size, by cropping or adding zeros evenly at both ends."""
    with op_scope(None, "resize_image_with_crop_or_pad", image, target_height, target_width):
        image = layout.image_or_batch(image)
        height, width = layout.as_size(target_height), layout.as_size(target_width)
        rows, columns = layout.size_of(image)
        over = [_at_least_zero(excess) for excess in (rows - height, columns - width)]
        under = [_at_least_zero(lack) for lack in (height - rows, width - columns)]
        kept = rows - over[0], columns - over[1]
        image = crop_to_bounding_box(image, over[0] // 2, over[1] // 2, *kept)
        return pad_to_bounding_box(image, under[0] // 2, under[1] // 2, height, width)
