"""Drawing the outlines of boxes on images."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments
from headrace._src.ops.images import specs

_DEFAULT_COLORS = (
    *((1, 1, 0, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 0, 1), (0.5, 0, 0.5, 1)),
    *((0.5, 0.5, 0, 1), (0.5, 0, 0, 1), (0, 0, 0.5, 1), (0, 1, 1, 1), (1, 0, 1, 1)),
)


def _infer(images: Spec, boxes: Spec, colors: Spec | None = None) -> Spec:
    batch, height, width, channels = shapes.with_rank(images.shape, 4, "images")
    arguments.check_choice("the number of channels", channels or 1, (1, 3, 4))
    batch = shapes.merge_dim(batch, specs.boxes_of(boxes, 3)[0], "the batch sizes")
    if colors is not None:
        _, depth = shapes.with_rank(colors.shape, 2, "colors")
        if depth is not None and depth < (channels or 0):
            raise ValueError(f"colors must have {channels} columns or more, but has {depth}")
    return Spec(images.dtype, (batch, height, width, channels))


def _outline(image: np.ndarray, box: list[int], color: np.ndarray) -> None:
    top, left, bottom, right = box
    if top > bottom or left > right or min(bottom, right) < 0:
        return
    rows, columns = slice(max(top, 0), bottom + 1), slice(max(left, 0), right + 1)
    image[[row for row in (top, bottom) if 0 <= row < image.shape[0]], columns] = color
    image[rows, [column for column in (left, right) if 0 <= column < image.shape[1]]] = color


def _draw(images: np.ndarray, boxes: np.ndarray, colors: Any = ()) -> np.ndarray:
    _, height, width, channels = images.shape
    if len(colors) == 0:
        colors = np.array([[1]] if channels == 1 else _DEFAULT_COLORS)
    corners = boxes * np.array([height - 1, width - 1] * 2, np.float32)
    corners = np.clip(np.nan_to_num(corners, nan=-1), -(2**31), 2**31).astype(np.int64)
    result = images.copy()
    for image, its_boxes in zip(result, corners.tolist(), strict=True):
        for n, box in enumerate(its_boxes):
            _outline(image, box, colors[n % len(colors), :channels])
    return result


def _define(name: str, inputs: str) -> OpDef:
    accepts = frozenset({dtypes.float16, dtypes.float32})
    return define(OpDef(name, inputs, _infer, _draw, no_gradient, accepts=accepts, compiles=False))


DRAW = _define("DrawBoundingBoxes", "images: T, boxes: float32")
DRAW_V2 = _define("DrawBoundingBoxesV2", "images: T, boxes: float32, colors: float32")


def draw_bounding_boxes(images: Any, boxes: Any, colors: Any, name: str | None = None) -> Tensor:
    """The images with their boxes outlined, in each of `colors` in turn."""
    if colors is None:
        return apply(DRAW, images, boxes, name=name)
    return apply(DRAW_V2, images, boxes, colors, name=name)


def draw_bounding_boxes_v1(
    images: Any, boxes: Any, name: str | None = None, colors: Any = None
) -> Tensor:
    """TF1's spelling of `draw_bounding_boxes`."""
    return draw_bounding_boxes(images, boxes, colors, name)
