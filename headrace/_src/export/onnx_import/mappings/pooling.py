"""Pooling."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings import windows
from headrace._src.export.onnx_import.mappings.windows import Ints, Widths, Windows, with_ends
from headrace._src.export.onnx_import.table import map_all, maps
from headrace._src.export.onnx_import.values import Setting
from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    filling,
    logic,
    pooling,
    reductions,
    scattering,
    shaping,
    unary,
)


def _spatial(x: Tensor) -> list[int]:
    return list(range(2, values.rank_of(x)))


map_all(
    GlobalAveragePool=lambda x: reductions.reduce_mean(x, _spatial(x), True),
    GlobalMaxPool=lambda x: reductions.reduce_max(x, _spatial(x), True),
    GlobalLpPool=lambda x, p: reductions.reduce_sum(abs(x) ** p, _spatial(x), True) ** (1 / p),
)


def _overhang(image: Tensor, layout: Windows, widths: Widths, ceil_mode: int) -> Widths:
    """How far `ceil_mode` takes the last window beyond the padding. None starts in the padding."""
    found: Widths = [(0, 0)] * layout.rank
    for axis, (before, after) in enumerate(widths if ceil_mode else ()):
        length, stride = values.length_of(image, axis + 1), layout.strides[axis]
        room = before + length + after - layout.spans[axis]
        last = -values.larger(-room // stride, -((before + length - 1) // stride))
        found[axis] = 0, values.larger(last * stride - room, 0)
    return found


def _added(a: Widths, b: Widths) -> Widths:
    return [(x[0] + y[0], x[1] + y[1]) for x, y in zip(a, b, strict=True)]


def _taps(image: Tensor, layout: Windows) -> list[Tensor]:
    """For each place in a window, what every window has there."""
    values.check_unrolled(math.prod(layout.sizes))
    axes = [
        [slice(at, at + 1 - span or None, stride) for at in range(0, span, gap)]
        for span, gap, stride in zip(layout.spans, layout.dilations, layout.strides, strict=True)
    ]
    return [image[(slice(None), *key)] for key in itertools.product(*axes)]


def _pooled(kind: str, image: Tensor, layout: Windows, widths: Widths) -> Tensor:
    """The maximum or the mean of each window. For a mean, the padding counts as zeros."""
    is_dilated, is_max = max(layout.dilations) > 1, kind == "MAX"
    fits = all(
        isinstance(width, int) and width < size
        for pair, size in zip(widths, layout.sizes, strict=True)
        for width in pair
    )
    padding = layout.padding_attrs(widths) if is_max and fits and not is_dilated else None
    if padding is None:
        lowest = -math.inf if image.dtype.is_floating else image.dtype.min
        image = windows.padded(image, widths, lowest if is_max else 0)
    if is_dilated:
        taps = _taps(image, layout)
        return functools.reduce(binary.maximum, taps) if is_max else binary.add_n(taps) / len(taps)
    steps: dict[str, Any] = {"ksize": with_ends(layout.sizes), "strides": with_ends(layout.strides)}
    return apply(
        pooling.POOLS[kind, layout.rank], image, **steps, **padding or {"padding": "VALID"}
    )


@maps("MaxPool")
def _max_pool(
    x: Tensor,
    kernel_shape: list[int],
    auto_pad: str,
    outputs: int,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> tuple[Tensor, ...]:
    layout = Windows(kernel_shape, strides, dilations, pads, auto_pad)
    image = layout.image_of(x)
    widths = layout.widths(image)
    widths = _added(widths, _overhang(image, layout, widths, ceil_mode))
    y = _pooled("MAX", image, layout, widths)
    if outputs == 1:
        return (layout.restored(y),)
    numbers = windows.padded(layout.image_of(_numbered(x, storage_order)), widths, -1)
    pairs = zip(_taps(windows.padded(image, widths), layout), _taps(numbers, layout), strict=True)
    found = filling.zeros_like(y, dtypes.int64)
    for tap, number in reversed(list(pairs)):  # The first of equals wins.
        found = logic.where(logic.equal(tap, y) & (number >= 0), number, found)
    return layout.restored(y), layout.restored(found)


def _numbered(x: Tensor, by_columns: int) -> Tensor:
    """Each element's place in memory."""
    order = [0, 1, *_spatial(x)[:: -1 if by_columns else 1]]
    lengths = values.lengths_of(x)
    numbers = filling.range(math.prod(lengths), dtype=dtypes.int64)
    return shaping.transpose(values.reshaped(numbers, [lengths[n] for n in order]), order)


@maps("MaxUnpool", settings="indices output_shape")
def _max_unpool(
    x: Tensor,
    indices: Setting,
    output_shape: Setting = None,
    *,
    kernel_shape: list[int],
    strides: Ints = None,
    pads: Ints = None,
) -> Tensor:
    count = len(kernel_shape)
    lengths, steps, cuts = values.lengths_of(x), strides or [1] * count, pads or [0] * 2 * count
    for n, size in enumerate(kernel_shape):
        lengths[n + 2] = (lengths[n + 2] - 1) * steps[n] + size - cuts[n] - cuts[n + count]
    lengths = lengths if output_shape is None else values.items(output_shape, "output_shape")
    flat = scattering.tensor_scatter_nd_update(
        filling.zeros(values.vector_of([math.prod(lengths)]), x.dtype),
        shaping.reshape(values.tensor_of(indices), [-1, 1]),
        shaping.reshape(x, [-1]),
    )
    return values.reshaped(flat, lengths)


@maps("AveragePool")
def _average_pool(
    x: Tensor,
    kernel_shape: list[int],
    auto_pad: str,
    count_include_pad: int,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    ceil_mode: int = 0,
) -> Tensor:
    layout = Windows(kernel_shape, strides, dilations, pads, auto_pad)
    image = layout.image_of(x)
    widths = layout.widths(image)
    overhang = _overhang(image, layout, widths, ceil_mode)
    y = _pooled("AVG", image, layout, _added(widths, overhang))
    uncounted = overhang if count_include_pad else _added(widths, overhang)
    if layout.padding_attrs(uncounted) != {"padding": "VALID"}:
        counted = filling.ones(values.vector_of([1, *values.lengths_of(image)[1:-1], 1]), x.dtype)
        counted = windows.padded(counted, widths, 1) if count_include_pad else counted
        y /= _pooled("AVG", counted, layout, uncounted)
    return layout.restored(y)


@maps("LpPool")
def _lp_pool(
    x: Tensor,
    kernel_shape: list[int],
    auto_pad: str,
    p: int,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    ceil_mode: int = 0,
) -> Tensor:
    layout = Windows(kernel_shape, strides, dilations, pads, auto_pad)
    image = layout.image_of(unary.abs(x) ** p)
    widths = layout.widths(image)
    mean = _pooled(
        "AVG", image, layout, _added(widths, _overhang(image, layout, widths, ceil_mode))
    )
    return layout.restored((mean * math.prod(kernel_shape)) ** (1 / p))
