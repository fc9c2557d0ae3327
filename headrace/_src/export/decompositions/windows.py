"""Sliding windows, as a strided slice for each place in the window."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, known, with_constants
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.binary import maximum, minimum
from headrace._src.ops.windowing import Sliding

_MOST_TAPS = 256


def _widths(x: Tensor, sizes: Sequence[int], sliding: Sliding) -> dict[int, Sequence[ex.Size]]:
    widths: dict[int, Sequence[ex.Size]] = {}
    for axis, (length, size) in enumerate(zip(ex.dims(x), sizes, strict=True)):
        sweep = sliding.sweep(axis, 1 if isinstance(length, Tensor) else length, size)
        widths[axis] = sweep.before, sweep.after
        if isinstance(length, Tensor) and sliding.padding == "SAME" and sweep.stride > 1:
            total = maximum(sweep.span - 1 - (length - 1) % sweep.stride, 0)
            widths[axis] = total // 2, total - total // 2
    return widths


def _taps(x: Tensor, sizes: Sequence[int], sliding: Sliding, fill: Any = None) -> list[Tensor]:
    x = ex.padded(x, _widths(x, sizes, sliding), fill)
    choices = []
    for axis, size in enumerate(sizes):
        sweep = sliding.sweep(axis, 1, size)
        starts = range(0, sweep.span, sweep.dilation)
        choices.append([slice(at, at + 1 - sweep.span or None, sweep.stride) for at in starts])
    return [ex.sliced(x, dict(enumerate(spans))) for spans in itertools.product(*choices)]


@DECOMPOSITIONS.row("ExtractImagePatches", "ExtractVolumePatches", when=has_ranks)
def _patches(
    op: Operation, x: Tensor, ksizes: Any, strides: Any, padding: str, rates: Any = ()
) -> Any:
    return ex.concat(_taps(x, ksizes, Sliding(strides, padding, (), rates)), len(ksizes) - 1)


@DECOMPOSITIONS.row(
    "Dilation2D", when=lambda op: op.inputs[1].shape.is_fully_defined() and has_ranks(op)
)
def _dilation(
    op: Operation, x: Tensor, filters: Any, strides: Any, rates: Any, padding: str
) -> Any:
    height, width, depth = filters.spec.shape
    window = (1, height, width, 1), Sliding(strides, padding, (), rates)
    inside = _taps(ex.filled([1, *ex.dims(x)[1:3], 1], 1, x), *window)
    weights = ex.reshape(filters, [height * width, depth])
    sums = (
        ex.where(flags > 0, tap + ex.gather(weights, at, 0), ex.lowest(x))
        for at, (tap, flags) in enumerate(zip(_taps(x, *window), inside, strict=True))
    )
    return functools.reduce(maximum, sums)


@DECOMPOSITIONS.row("MaxPoolV2", when=with_constants(1, 2))
def _max_pool_v2(op: Operation, x: Tensor, ksize: Tensor, strides: Tensor, **attrs: Any) -> Tensor:
    return apply("MaxPool", x, ksize=tuple(known(ksize)), strides=tuple(known(strides)), **attrs)


def _is_small_pool(op: Operation) -> bool:
    return has_ranks(op) and ex.product(op.attrs["ksize"]) <= _MOST_TAPS


def pool_by_slices(op: Operation, x: Tensor, ksize: Any, strides: Any, **attrs: Any) -> Any:
    """A last resort for a target, since its own pooling in any layout is faster."""
    if not _is_small_pool(op):
        return NotImplemented
    sliding = Sliding(strides, attrs["padding"], attrs.get("explicit_paddings", ()))
    if op.type.startswith("Max"):
        return functools.reduce(maximum, _taps(x, ksize, sliding, ex.lowest(x)))
    swept = [
        n if (k, s) != (1, 1) else 1 for n, k, s in zip(ex.dims(x), ksize, strides, strict=True)
    ]
    counts = apply("AddN", _taps(ex.filled(swept, 1, x), ksize, sliding))
    return apply("AddN", _taps(x, ksize, sliding)) / casts.cast(counts, x.dtype)


@DECOMPOSITIONS.row(
    "Conv2D",
    "Conv3D",
    "DepthwiseConv2dNative",
    when=lambda op: op.attrs["padding"] != "VALID" and op.inputs[1].shape.is_fully_defined(),
)
def padded_first(op: Operation, x: Tensor, filters: Any, **attrs: Any) -> Any:
    if x.spec.shape is None:
        return NotImplemented
    spatial = iter(filters.spec.shape)
    sizes = [1 if letter in "NC" else next(spatial) for letter in attrs["data_format"]]
    widths = attrs.pop("explicit_paddings", ())
    sliding = Sliding(attrs["strides"], attrs.pop("padding"), widths, attrs["dilations"])
    return apply(
        op.type, ex.padded(x, _widths(x, sizes, sliding)), filters, padding="VALID", **attrs
    )


@DECOMPOSITIONS.row("MaxPoolWithArgmax", when=_is_small_pool)
def _pool_with_argmax(
    op: Operation, x: Tensor, ksize: Any, strides: Any, padding: str, **attrs: Any
) -> list[Tensor]:
    """Of equal maxima, the first counts."""
    sliding, sizes = Sliding(strides, padding), ex.dims(x)
    sizes[0] = sizes[0] if attrs["include_batch_in_index"] else 1
    places = ex.reshape(ex.count_to(ex.product(sizes)), sizes)
    nowhere = ex.scalar(places.dtype.max, places)
    best = apply("MaxPool", x, ksize=ksize, strides=strides, padding=padding, data_format="NHWC")
    pairs = zip(_taps(x, ksize, sliding), _taps(places, ksize, sliding, nowhere), strict=True)
    candidates = (ex.where(ex.equal(value, best), place, nowhere) for value, place in pairs)
    return [best, casts.cast(functools.reduce(minimum, candidates), attrs["Targmax"])]
