"""`tf.image.resize`, in both of its versions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.images import geometry, layout
from headrace._src.library.images.layout import Size
from headrace._src.ops import arguments, binary, casts, joining, reductions, unary
from headrace._src.ops.images import resizing, specs

Resizer = Callable[[Tensor, Tensor], Tensor]
"""(batch, size) to a batch."""


class ResizeMethod:
    """The methods of `resize`."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


class ResizeMethodV1:
    """The methods of TF1's `resize_images`."""

    BILINEAR = 0
    NEAREST_NEIGHBOR = 1
    BICUBIC = 2
    AREA = 3


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "bilinear": resizing.resize_bilinear,
    "nearest": resizing.resize_nearest_neighbor,
    "bicubic": resizing.resize_bicubic,
    "area": resizing.resize_area,
}
"""In the order of TF1's numbers."""
_FILTERS = {
    "bilinear": "triangle",
    "bicubic": "keyscubic",
    **{name: name for name in ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")},
}


def _floats(sizes: Any) -> Tensor:
    return casts.cast(sizes, dtypes.float32)


def _whole(pair: Tensor) -> list[Size]:
    return [layout.as_size(size) for size in joining.unstack(casts.cast(pair, dtypes.int32), 2)]


def _filter(images: Tensor, size: Tensor, **attrs: Any) -> Tensor:
    scale = _floats(size) / _floats(layout.size_of(images))
    return apply(resizing.SCALE_AND_TRANSLATE, images, size, scale, [0.0, 0.0], **attrs)


def _resizer(method: str, antialias: bool) -> Resizer:
    arguments.check_choice("method", method, _FUNCTIONS | _FILTERS)
    if method in _FILTERS and (antialias or method not in _FUNCTIONS):
        return partial(_filter, kernel_type=_FILTERS[method], antialias=bool(antialias))
    if method == "area":
        return resizing.resize_area
    return partial(_FUNCTIONS[method], half_pixel_centers=True)


def _resizer_v1(method: Any, align_corners: bool) -> Resizer:
    functions: dict[Any, Any] = {**dict(enumerate(_FUNCTIONS.values())), **_FUNCTIONS}
    arguments.check_choice("method", method, functions)

    def resize_unless_same(images: Tensor, size: Tensor) -> Tensor:
        old, new = (images.spec.shape or ())[1:3], size.spec.items()
        is_same = shapes.is_known(old) and old == new
        return images if is_same else functions[method](images, size, align_corners)

    return resize_unless_same


def _resize(
    resizer: Resizer, images: Any, size: Any, preserve_aspect_ratio: bool, name: str | None
) -> Tensor:
    with op_scope(name, "resize", images, size):
        images = layout.image_or_batch(images, "images")
        try:
            size = convert(size, dtypes.int32, "size")
        except (TypeError, ValueError):
            raise ValueError(f"size must be two int32s, but is {size!r}.") from None
        specs.vector(size.spec, 2, "size")
        if preserve_aspect_ratio:
            old = _floats(layout.size_of(images))
            scale = reductions.reduce_min(_floats(size) / old)
            size = convert(_whole(unary.round(scale * old)))
        return layout.as_batch(lambda batch: resizer(batch, size), images)


def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """An image or a batch at a new height and width. All methods but "nearest" give float32."""
    return _resize(_resizer(method, antialias), images, size, preserve_aspect_ratio, name)


def resize_v1(
    images: Any,
    size: Any,
    method: Any = ResizeMethodV1.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """TF1's `resize`, which puts pixels at their top left corners and not their centers."""
    return _resize(_resizer_v1(method, align_corners), images, size, preserve_aspect_ratio, name)


def _resize_with_pad(resizer: Resizer, image: Any, height: Any, width: Any) -> Tensor:
    with op_scope(None, "resize_image_with_pad", image, height, width):
        image, target = layout.image_or_batch(image), [layout.as_size(n) for n in (height, width)]
        for side, size in zip(("height", "width"), target, strict=True):
            image = layout.provided(image, size > 0, f"target_{side} must be positive.")
        old, new = _floats(layout.size_of(image)), _floats(target)
        fitted = old / reductions.reduce_max(old / new)
        top, left = _whole(binary.maximum((new - fitted) / 2, 0))
        resized = _resize(resizer, image, _whole(fitted), False, None)
        return geometry.pad_to_bounding_box(resized, top, left, *target)


def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """An image or a batch, resized to fit without distortion, and centered on zeros."""
    return _resize_with_pad(_resizer(method, antialias), image, target_height, target_width)


def resize_with_pad_v1(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: Any = ResizeMethodV1.BILINEAR,
    align_corners: bool = False,
) -> Tensor:
    """`resize_with_pad`, by TF1's `resize`."""
    return _resize_with_pad(_resizer_v1(method, align_corners), image, target_height, target_width)
