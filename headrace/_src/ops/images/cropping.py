"""CropAndResize, which samples boxes of images on a grid, and the ops of its gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, shaping
from headrace._src.ops.images import sampling, specs

_METHODS = ("bilinear", "nearest")


class _Grid(NamedTuple):
    """Where crops sample their images. The arrays broadcast to [boxes, height, width]."""

    image: Array
    y: Array
    x: Array
    inside: Array
    """With a last axis of 1, for the channels."""

    def nearest(self) -> tuple[Array, Array, Array]:
        return self.image, sampling.round_half_away(self.y), sampling.round_half_away(self.x)

    def corners(self) -> list[tuple[Array, Array, Array]]:
        """The pixels around each sample: top left, top right, bottom left and bottom right."""
        ends = np.floor, np.ceil
        return [(self.image, down(self.y), across(self.x)) for down in ends for across in ends]

    def fractions(self) -> list[Array]:
        """How far down and across each sample is from its top left pixel."""
        return [(position - np.floor(position))[..., None] for position in (self.y, self.x)]


def _positions(start: Array, end: Array, length: int, count: int) -> Array:
    if count == 1:
        return (0.5 * (start + end) * (length - 1))[:, None]
    step = (end - start) * (length - 1) / (count - 1)
    return (start * (length - 1))[:, None] + np.arange(count, dtype=np.float32) * step[:, None]


def _grid(shape: Sequence[int], boxes: Array, box_ind: Array, size: Sequence[int]) -> _Grid:
    boxes, box_ind = boxes.reshape(box_ind.size, 4), box_ind.reshape(box_ind.size)
    primitives.require_in_range(box_ind, shape[0], "box_ind")
    primitives.require(np.isfinite(boxes), lambda: "boxes must be finite")
    y = _positions(boxes[:, 0], boxes[:, 2], shape[1], size[0])[:, :, None]
    x = _positions(boxes[:, 1], boxes[:, 3], shape[2], size[1])[:, None, :]
    inside = sampling.inside(y, shape[1]) & sampling.inside(x, shape[2])
    return _Grid(box_ind[:, None, None], y, x, inside[..., None])


def _corner_pixels(image: Array, grid: _Grid) -> list[Array]:
    return [sampling.pixels_at(image, *at).astype(np.float32, copy=False) for at in grid.corners()]


def _box_count(boxes: Spec, box_ind: Spec) -> shapes.Dim:
    if shapes.size(boxes.shape) == shapes.size(box_ind.shape) == 0:
        return 0
    (count,), (indices,) = specs.boxes_of(boxes, 2), shapes.with_rank(box_ind.shape, 1, "box_ind")
    return shapes.merge_dim(count, indices, "the lengths of boxes and box_ind")


def _infer(
    image: Spec, boxes: Spec, box_ind: Spec, size: Spec, method: str, extrapolation_value: float
) -> Spec:
    arguments.check_choice("method", method, _METHODS)
    count, channels = _box_count(boxes, box_ind), specs.batch_of(image, "image")[3]
    return Spec(dtypes.float32, (count, *specs.size_of(size, "crop_size"), channels))


def _crop(
    image: Array, boxes: Array, box_ind: Array, size: Any, method: str, extrapolation_value: float
) -> Array:
    grid = _grid(image.shape, boxes, box_ind, size.tolist())
    if method == "nearest":
        crops = sampling.pixels_at(image, *grid.nearest()).astype(np.float32, copy=False)
    else:
        top_left, top_right, bottom_left, bottom_right = _corner_pixels(image, grid)
        down, across = grid.fractions()
        top = top_left + (top_right - top_left) * across
        bottom = bottom_left + (bottom_right - bottom_left) * across
        crops = top + (bottom - top) * down
    return np.where(grid.inside, crops, np.float32(extrapolation_value))


def _crop_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    """As in TensorFlow, the boxes' gradient is the bilinear method's, whichever was used."""
    image, boxes, box_ind, _ = op.inputs
    for_image = None
    if image.dtype.is_floating:
        size, method = shaping.shape(image, dtypes.int32), op.attrs["method"]
        for_image = apply(GRAD_IMAGE, grad, boxes, box_ind, size, T=image.dtype, method=method)
    return [for_image, apply(GRAD_BOXES, grad, image, boxes, box_ind), None, None]


def _check_grads(grads: Spec, image: Spec, boxes: Spec, box_ind: Spec) -> None:
    expected = _box_count(boxes, box_ind), None, None, specs.batch_of(image, "the image")[3]
    shapes.merge(specs.batch_of(grads, "grads"), expected, "the shapes of grads and of the crops")


def _infer_grad_image(
    grads: Spec,
    boxes: Spec,
    box_ind: Spec,
    image_size: Spec,
    T: DType,  # noqa: N803
    method: str,
) -> Spec:
    arguments.check_choice("method", method, _METHODS)
    specs.vector(image_size, 4, "image_size")
    image = Spec(T, shapes.with_rank(image_size.as_shape(), 4))
    _check_grads(grads, image, boxes, box_ind)
    return image


def _grad_image(
    grads: Array, boxes: Array, box_ind: Array, image_size: Any, method: str, **attrs: Any
) -> Array:
    shape = image_size.tolist()
    grid = _grid(shape, boxes, box_ind, grads.shape[1:3])
    grads = np.where(grid.inside, grads, 0)
    if method == "nearest":
        places, shares = [grid.nearest()], [grads]
    else:
        down, across = grid.fractions()
        places = grid.corners()
        shares = [grads * y * x for y in (1 - down, down) for x in (1 - across, across)]
    total = np.broadcast_to(np.float32(0), (math.prod(shape[:3]), shape[3]))
    for place, share in zip(places, shares, strict=True):
        total = primitives.scatter("add", total, sampling.pixel_numbers(shape, *place), share)
    return total.reshape(shape)


def _infer_grad_boxes(grads: Spec, image: Spec, boxes: Spec, box_ind: Spec, method: str) -> Spec:
    arguments.check_choice("method", method, ["bilinear"])
    _check_grads(grads, image, boxes, box_ind)
    return Spec(dtypes.float32, (_box_count(boxes, box_ind), 4))


def _by_ends(slopes: Array, length: int) -> list[Array]:
    """From the gradients of a box's samples along one axis, those of its two ends."""
    count = slopes.shape[1]
    progress = np.linspace(0, 1, count, dtype=np.float32) if count > 1 else np.float32(0.5)
    return [
        primitives.total(slopes * part, [1]) * (length - 1) for part in (1 - progress, progress)
    ]


def _grad_boxes(grads: Array, image: Array, boxes: Array, box_ind: Array, method: str) -> Array:
    grid = _grid(image.shape, boxes, box_ind, grads.shape[1:3])
    top_left, top_right, bottom_left, bottom_right = _corner_pixels(image, grid)
    down, across = grid.fractions()
    by_y = (1 - across) * (bottom_left - top_left) + across * (bottom_right - top_right)
    by_x = (1 - down) * (top_right - top_left) + down * (bottom_right - bottom_left)
    by_y, by_x = (np.where(grid.inside, slope * grads, 0) for slope in (by_y, by_x))
    top, bottom = _by_ends(primitives.total(by_y, [2, 3]), image.shape[1])
    left, right = _by_ends(primitives.total(by_x, [1, 3]), image.shape[2])
    return np.stack([top, left, bottom, right], 1)


CROP_AND_RESIZE = define(
    OpDef(
        "CropAndResize",
        "image: T, boxes: float32, box_ind: int32, crop_size: static int32",
        _infer,
        _crop,
        _crop_gradient,
        {"method": "bilinear", "extrapolation_value": 0.0},
        specs.PIXELS,
    )
)
GRAD_IMAGE = define(
    OpDef(
        "CropAndResizeGradImage",
        "grads: float32, boxes: float32, box_ind: int32, image_size: static int32",
        _infer_grad_image,
        _grad_image,
        attrs={"method": "bilinear"},
    )
)
GRAD_BOXES = define(
    OpDef(
        "CropAndResizeGradBoxes",
        "grads: float32, image: T, boxes: float32, box_ind: int32",
        _infer_grad_boxes,
        _grad_boxes,
        attrs={"method": "bilinear"},
        accepts=specs.PIXELS,
    )
)


def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Each box of `image[box_indices]`, at `crop_size`. A box is [top, left, bottom, right].

    Its coordinates run from 0 at the first pixel's center to 1 at the last's.
    """
    attrs = {"method": method, "extrapolation_value": float(extrapolation_value or 0)}
    return apply(CROP_AND_RESIZE, image, boxes, box_indices, crop_size, name=name, **attrs)


def crop_and_resize_v1(
    image: Any,
    boxes: Any,
    box_ind: Any = None,
    crop_size: Any = None,
    method: str = "bilinear",
    extrapolation_value: float = 0,
    name: str | None = None,
    box_indices: Any = None,
) -> Tensor:
    """TF1's spelling of `crop_and_resize`."""
    box_indices = arguments.either("box_indices", box_indices, "box_ind", box_ind)
    return crop_and_resize(image, boxes, box_indices, crop_size, method, extrapolation_value, name)
