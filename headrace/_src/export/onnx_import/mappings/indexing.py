"""Ops that gather, scatter and search."""

from __future__ import annotations

import math

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.table import maps
from headrace._src.export.onnx_import.values import Setting
from headrace._src.frontend import control_flow
from headrace._src.graph.tensor import Tensor
from headrace._src.library.images import boxes as image_boxes
from headrace._src.ops import (
    binary,
    casts,
    filling,
    gathering,
    joining,
    logic,
    reductions,
    scattering,
    segments,
    shaping,
    sorting,
)


@maps("Gather", settings="indices")
def _gather(x: Tensor, indices: Setting, axis: int) -> Tensor:
    places = values.from_front(indices, values.length_of(x, axis))
    return gathering.gather(x, places, axis=values.axis_of(x, axis))


def _coordinates(x: Tensor, indices: Setting, axis: int) -> Tensor:
    """For each index, its own place, but with the index itself along `axis`."""
    indices = values.from_front(values.tensor_of(indices, dtypes.int64), values.length_of(x, axis))
    lengths, shape = values.lengths_of(indices), shaping.shape(indices)
    columns = [
        values.along(filling.range(length, dtype=dtypes.int64), n, len(lengths))
        for n, length in enumerate(lengths)
    ]
    columns[values.axis_of(x, axis)] = indices
    return joining.stack([shaping.broadcast_to(column, shape) for column in columns], -1)


def _from_front_nd(x: Tensor, indices: Setting, first_axis: int = 0) -> Tensor:
    indices = values.tensor_of(indices, dtypes.int64)
    lengths = shaping.shape(x, dtypes.int64)[
        first_axis : first_axis + values.length_of(indices, -1)
    ]
    return values.from_front(indices, lengths)


@maps("GatherElements", settings="indices")
def _gather_elements(x: Tensor, indices: Setting, axis: int) -> Tensor:
    return gathering.gather_nd(x, _coordinates(x, indices, axis))


@maps("GatherND", settings="indices")
def _gather_nd(x: Tensor, indices: Setting, batch_dims: int = 0) -> Tensor:
    return gathering.gather_nd(x, _from_front_nd(x, indices, batch_dims), batch_dims)


def _scatter_product(x: Tensor, coordinates: Tensor, updates: Tensor) -> Tensor:
    lengths = shaping.shape(x, dtypes.int64)[: values.length_of(coordinates, -1)]
    count = reductions.reduce_prod(lengths)
    rows = gathering.gather_nd(shaping.reshape(filling.range(count), lengths), coordinates)
    factors = segments.unsorted_segment_prod(updates, rows, count)
    return x * shaping.reshape(factors, shaping.shape(x))


_SCATTERS = {
    "none": scattering.tensor_scatter_nd_update,
    "add": scattering.tensor_scatter_nd_add,
    "mul": _scatter_product,
    "max": scattering.tensor_scatter_nd_max,
    "min": scattering.tensor_scatter_nd_min,
}


@maps("ScatterElements", "Scatter", settings="indices")
def _scatter_elements(
    x: Tensor, indices: Setting, updates: Tensor, axis: int, reduction: str = "none"
) -> Tensor:
    scatter = values.choice("reduction", reduction, _SCATTERS)
    return scatter(x, _coordinates(x, indices, axis), updates)


@maps("ScatterND", settings="indices")
def _scatter_nd(x: Tensor, indices: Setting, updates: Tensor, reduction: str = "none") -> Tensor:
    return values.choice("reduction", reduction, _SCATTERS)(x, _from_front_nd(x, indices), updates)


@maps("NonZero")
def _non_zero(x: Tensor) -> Tensor:
    return shaping.transpose(logic.where(casts.cast(x, dtypes.bool_)))


@maps("Compress")
def _compress(x: Tensor, condition: Tensor, axis: int | None = None) -> Tensor:
    x = shaping.reshape(x, [-1]) if axis is None else x
    return gathering.gather(x, logic.where(condition)[:, 0], axis=axis or 0)


@maps("TopK", settings="k")
def _top_k(
    x: Tensor, k: Setting, axis: int, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, ...]:
    del sorted  # Without it any order will do.

    def ordered(y: Tensor) -> Tensor:
        return y if largest else -y if y.dtype.is_floating else logic.invert(y)

    count = values.scalar_of(k, dtypes.int32)
    top, places = sorting.top_k(ordered(values.moved(x, axis, -1)), count, index_type=dtypes.int64)
    return values.moved(ordered(top), -1, axis), values.moved(places, -1, axis)


@maps("NonMaxSuppression", settings="most overlap least_score")
def _non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Setting = None,
    overlap: Setting = None,
    least_score: Setting = None,
    *,
    center_point_box: int,
) -> Tensor:
    if center_point_box:
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = joining.concat([centres - halves, centres + halves], -1)
    images, classes, count = values.lengths_of(scores)
    limit = binary.minimum(values.scalar_of(0 if most is None else most, dtypes.int64), count)
    limits = (
        casts.cast(limit, dtypes.int32),
        values.scalar_of(0 if overlap is None else overlap, boxes.dtype),
        values.scalar_of(-math.inf if least_score is None else least_score, boxes.dtype),
    )

    def one_class(n: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        image, label = n // classes, n % classes
        kept = image_boxes.non_max_suppression(boxes[image], scores[image, label], *limits)
        kept = casts.cast(kept, dtypes.int64)
        rows = joining.stack([kept * 0 + image, kept * 0 + label, kept], 1)
        return n + 1, joining.concat([found, rows], 0)

    start = filling.zeros([], dtypes.int64), filling.zeros([0, 3], dtypes.int64)
    return control_flow.loop(lambda n, _: n < images * classes, one_class, start, loosen=True)[1]
