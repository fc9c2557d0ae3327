"""The shapes of image arguments: one image or a batch, with sizes known now or only when run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions, casts, shaping, sources, static_values

Size = Any
"""An int, or an int32 scalar tensor."""


def images_of(value: Any, name: str = "image") -> Tensor:
    """A tensor that ends with the height, the width and the channels."""
    images = convert(value, name=name)
    shapes.with_rank_at_least(images.spec.shape, 3, name)
    return images


def image_or_batch(value: Any, name: str = "image") -> Tensor:
    """A tensor of rank 3 or 4. One of unknown rank must turn out to be a single image."""
    images = convert(value, name=name)
    if images.spec.rank is None:
        return shaping.ensure_shape(images, [None] * 3)
    if images.spec.rank not in (3, 4):
        raise ValueError(f"{name} must have rank 3 or 4, but has shape {images.shape}.")
    return images


def as_batch(function: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """Applies a function of batches to what `image_or_batch` gave."""
    if images.spec.rank == 4:
        return function(images)
    return shaping.squeeze(function(shaping.expand_dims(images, 0)), [0])


def size_of(images: Tensor) -> list[Size]:
    """The height and the width."""
    dims = images.spec.shape or (None,) * 3
    return [dims[at] if dims[at] is not None else _measured(images, at) for at in (-3, -2)]


def _measured(images: Tensor, axis: int) -> Tensor:
    return shaping.shape(images, dtypes.int32)[axis]


def as_size(value: Any) -> Size:
    """`value` as an int, if it is known now."""
    known = static_values.get_static_value(value)
    if known is None:
        return casts.cast(value, dtypes.int32)
    if int(known) != known:
        raise TypeError(f"A size or offset must be a whole number, but is {known}.")
    return int(known)


def with_size(images: Tensor, height: Size, width: Size, like: Tensor) -> Tensor:
    """`images`, known to have this size, and otherwise the shape of `like`."""
    *batch, _, _, channels = like.spec.shape or ()
    sizes = [size if isinstance(size, int) else None for size in (height, width)]
    images.set_shape([*batch, *sizes, channels])
    return images


def provided(x: Tensor, ok: Any, problem: str) -> Tensor:
    """`x`, if `ok`: a bool, which is checked now, or a tensor, which is checked when it runs."""
    if not is_tensor(ok):
        if not ok:
            raise ValueError(problem)
        return x
    with scopes.control_dependencies([assertions.require(ok, [problem])]):
        return sources.identity(x)
