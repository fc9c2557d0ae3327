"""Resizing and cropping images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, known, with_constants
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.binary import maximum, minimum
from headrace._src.ops.images import taps
from headrace._src.ops.unary import ceil, floor


def _float(x: Any) -> Tensor:
    return casts.cast(x, dtypes.float32)


def _pixels(positions: Tensor, length: ex.Size) -> Tensor:
    return minimum(maximum(ex.int32(positions), 0), length - 1)


def _centers(old: ex.Size, new: Tensor, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    """Where each new pixel is among the old, worked out as the kernels do."""
    ends = ex.int32(new > 1) if align_corners else 0
    step = _float(old - ends) / _float(new - ends)
    return (_float(ex.count_to(new)) + 0.5 * half_pixel_centers) * step


@DECOMPOSITIONS.row("ResizeNearestNeighbor", when=has_ranks)
def _nearest(op: Operation, x: Tensor, size: Tensor, **grid: bool) -> Tensor:
    for axis in (1, 2):
        old = ex.dims(x)[axis]
        centers = _centers(old, size[axis - 1], **grid)
        below = floor(centers)
        chosen = below + _float(centers - below >= 0.5) if grid["align_corners"] else below
        x = ex.gather(x, _pixels(chosen, old), axis)
    return x


@DECOMPOSITIONS.row("ResizeBilinear", when=has_ranks)
def _bilinear(op: Operation, x: Tensor, size: Tensor, **grid: bool) -> Tensor:
    x = _float(x)
    for axis in (1, 2):
        old = ex.dims(x)[axis]
        at = _centers(old, size[axis - 1], **grid) - 0.5 * grid["half_pixel_centers"]
        first, second = (ex.gather(x, _pixels(end(at), old), axis) for end in (floor, ceil))
        x = first + (second - first) * ex.reshape(at - floor(at), [-1] + [1] * (3 - axis))
    return x


def _has_sizes(op: Operation) -> bool:
    is_fixed = with_constants(*range(1, len(op.inputs)))(op)
    return is_fixed and op.inputs[0].shape[1:3].is_fully_defined()


@DECOMPOSITIONS.row("ResizeBicubic", "ResizeArea", "ScaleAndTranslate", when=_has_sizes)
def _by_matrices(op: Operation, x: Any, size: Tensor, *mapping: Any, **attrs: Any) -> Tensor:
    lengths, x = x.spec.shape[1:3], _float(x)
    for axis, equation in enumerate(("bhwc,hn->bnwc", "bhwc,wn->bhnc")):
        old, new = lengths[axis], known(size)[axis]
        table = _taps(op.type, old, new, [each.spec.constant[axis] for each in mapping], attrs)
        matrix = np.zeros((old, new), np.float32)
        np.add.at(matrix, (table.sources, np.arange(new)[:, None]), table.weights)
        x = apply("Einsum", [x, matrix], equation=equation)
    return x


def _taps(op_type: str, old: int, new: int, mapping: Sequence[Any], attrs: Any) -> taps.Taps:
    if op_type == "ResizeBicubic":
        return taps.cubic(old, new, **attrs)
    if op_type == "ResizeArea":
        sources, weights = taps.covered(old, new, **attrs)
        return taps.Taps(sources, weights / taps.step(old, new, **attrs))
    return taps.filtered(old, new, *mapping, attrs["kernel_type"].lower(), attrs["antialias"])


@DECOMPOSITIONS.row("CropAndResize", when=with_constants(3))
def _crop_and_resize(
    op: Operation, image: Tensor, boxes: Tensor, owners: Tensor, size: Tensor, **attrs: Any
) -> Tensor:
    batch, height, width, depth = ex.dims(image)
    rows, columns = known(size)
    y = ex.reshape(_samples(boxes[:, 0:1], boxes[:, 2:3], height, rows), [-1, rows, 1])
    x = ex.reshape(_samples(boxes[:, 1:2], boxes[:, 3:4], width, columns), [-1, 1, columns])
    pixels = ex.reshape(_float(image), [batch * height * width, depth])

    def at(y: Tensor, x: Tensor) -> Tensor:
        row = ex.reshape(owners, [-1, 1, 1]) * height + _pixels(y, height)
        return ex.gather(pixels, row * width + _pixels(x, width), 0)

    def between(first: Tensor, second: Tensor, position: Tensor) -> Tensor:
        return first + (second - first) * apply("ExpandDims", position - floor(position), 3)

    if attrs["method"] == "nearest":
        crops = at(floor(y + 0.5), floor(x + 0.5))
    else:
        top, bottom = (between(at(e(y), floor(x)), at(e(y), ceil(x)), x) for e in (floor, ceil))
        crops = between(top, bottom, y)
    inside = (y >= 0) & (y <= _float(height - 1)) & (x >= 0) & (x <= _float(width - 1))
    return ex.where(apply("ExpandDims", inside, 3), crops, attrs["extrapolation_value"])


def _samples(start: Tensor, end: Tensor, length: ex.Size, count: int) -> Tensor:
    last = _float(length - 1)
    if count == 1:
        return 0.5 * (start + end) * last
    return start * last + np.arange(count, dtype=np.float32) * ((end - start) * last / (count - 1))


@DECOMPOSITIONS.row("AdjustContrastv2")
def _contrast(op: Operation, x: Tensor, factor: Tensor) -> Tensor:
    mean = ex.reduced("Mean", x, [-3, -2], keep_dims=True)
    return (x - mean) * casts.cast(factor, x.dtype) + mean


@DECOMPOSITIONS.row("NonMaxSuppression")
def _first_suppression(op: Operation, *inputs: Tensor, iou_threshold: float) -> Tensor:
    return apply("NonMaxSuppressionV2", *inputs, np.float32(iou_threshold))


@DECOMPOSITIONS.row("NonMaxSuppressionV4")
@DECOMPOSITIONS.row("NonMaxSuppressionV5", when=lambda op: known(op.inputs[5]) == 0)
def _counted_suppression(op: Operation, *inputs: Tensor, pad_to_max_output_size: bool) -> Any:
    chosen = apply("NonMaxSuppressionV3", *inputs[:5])
    (count,) = ex.dims(chosen)
    lists = [chosen, ex.gather(inputs[1], chosen, 0)][: len(op.outputs) - 1]
    missing = inputs[2] - count if pad_to_max_output_size else 0
    return [*(ex.padded(x, {0: (0, missing)}) for x in lists), count]
