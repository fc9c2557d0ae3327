"""What the shape rules of image ops share."""

from __future__ import annotations

from headrace._src.core import dtypes, shapes
from headrace._src.graph.registry import Spec

PIXELS = dtypes.REALS - {dtypes.uint32, dtypes.uint64}


def batch_of(images: Spec, what: str = "images") -> shapes.Dims:
    """The shape of a batch of images that have pixels to sample."""
    dims = shapes.with_rank(images.shape, 4, what)
    if 0 in dims[1:3]:
        raise ValueError(
            f"{what} must have rows and columns, but has shape {shapes.describe(dims)}"
        )
    return dims


def vector(spec: Spec, length: int, what: str) -> shapes.Dims:
    """What is known of the items of a vector that must have this length."""
    if not shapes.compatible(spec.shape, (length,)):
        raise ValueError(f"{what} must have shape [{length}], not {shapes.describe(spec.shape)}")
    return spec.items() or (None,) * length


def size_of(size: Spec, what: str = "size") -> shapes.Dims:
    """The height and width that an input asks for."""
    dims = vector(size, 2, what)
    if any(dim is not None and dim <= 0 for dim in dims):
        raise ValueError(f"{what} must be positive, but is {shapes.describe(dims)}")
    return dims


def boxes_of(boxes: Spec, rank: int, what: str = "boxes") -> shapes.Dims:
    """The leading dimensions of an array of boxes."""
    dims = shapes.with_rank(boxes.shape, rank, what)
    if dims[-1] not in (None, 4):
        raise ValueError(f"{what} must have 4 columns, but has shape {shapes.describe(dims)}")
    return dims[:-1]


def check_scalars(**inputs: Spec) -> None:
    for what, spec in inputs.items():
        shapes.with_rank(spec.shape, 0, what)
