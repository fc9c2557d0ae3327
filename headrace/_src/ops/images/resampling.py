"""For kernels: applying tables of taps to the rows and columns of a batch of images."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from headrace._src.core.namespaces import deferred
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import windowing
from headrace._src.ops.images.taps import Taps

_FEW_CHANNELS = 8
"""With fewer, a row is handled as one run of numbers, since a pixel is too short for a vector."""
_MOST_UNROLLED_TAPS = 16

Combine = Callable[[Array, Taps, int], Array]


def _natively(name: str, x: Array, *arguments: object) -> Array | None:
    """For a plain array, the same bits from loops that are compiled once for all sizes."""
    is_plain = isinstance(x, np.ndarray)
    return deferred(f"backends.cpu.resampling:{name}")(x, *arguments) if is_plain else None


def _tap(x: Array, taps: Taps, k: int, axis: int) -> Array:
    pixels = primitives.gather(x, np.ascontiguousarray(taps.sources[:, k]), axis)
    return pixels.astype(np.float32, copy=False)


def _weight(x: Array, taps: Taps, k: int, axis: int) -> np.ndarray:
    return np.ascontiguousarray(taps.weights[:, k]).reshape(-1, *[1] * (x.ndim - axis - 1))


def _weighted_sum(x: Array, taps: Taps, axis: int) -> Array:
    count = taps.sources.shape[1]
    if count > _MOST_UNROLLED_TAPS:
        weights = taps.weights.T.reshape(count, -1, *[1] * (x.ndim - axis - 1))
        pixels = primitives.gather(x, np.ascontiguousarray(taps.sources.T), axis)
        return np.sum(pixels.astype(np.float32, copy=False) * weights, axis)
    total = _tap(x, taps, 0, axis) * _weight(x, taps, 0, axis)
    for k in range(1, count):
        term = _tap(x, taps, k, axis)
        term *= _weight(x, taps, k, axis)
        total += term
    return total


def _interpolated(x: Array, taps: Taps, axis: int) -> Array:
    """Unlike a weighted sum, this gives equal neighbours' value exactly."""
    first, result = _tap(x, taps, 0, axis), _tap(x, taps, 1, axis)
    result -= first
    result *= _weight(x, taps, 1, axis)
    result += first
    return result


def _along_width(combine: Combine, x: Array, taps: Taps) -> Array:
    channels = x.shape[3]
    if not 0 < channels < _FEW_CHANNELS:
        return combine(x, taps, 2)
    sources = taps.sources[:, None] * channels + np.arange(channels, dtype=np.int32)[:, None]
    spread = Taps(windowing.merge_axes(sources, 0), np.repeat(taps.weights, channels, 0))
    rows = combine(windowing.merge_axes(x, 2), spread, 2)
    return windowing.split_axis(rows, 2, len(taps.sources), channels)


def resample(x: Array, rows: Taps, columns: Taps) -> Array:
    """In float32. The pass along the width costs more, so it runs where there are fewer rows."""
    passes = [(rows, 1), (columns, 2)]
    for taps, axis in passes[::-1] if len(rows.sources) > x.shape[1] else passes:
        if (result := _natively("weighted_sum", x, taps, axis)) is not None:
            x = result
        else:
            x = _weighted_sum(x, taps, 1) if axis == 1 else _along_width(_weighted_sum, x, taps)
        x = _zero_where_unweighted(x, taps, axis)
    return x


def _zero_where_unweighted(x: Array, taps: Taps, axis: int) -> Array:
    """A result that no pixel makes up is 0, even if its spare taps point at a NaN."""
    is_weighted = taps.weights.any(1).reshape(-1, *[1] * (3 - axis))
    return x if is_weighted.all() else np.where(is_weighted, x, 0)


def interpolate(x: Array, rows: Taps, columns: Taps) -> Array:
    """`resample` for tables of two neighbours."""
    if (result := _natively("interpolate", x, rows, columns)) is not None:
        return result
    if rows.sources.size < x.shape[1]:
        x = primitives.gather(x, rows.sources.ravel(), 1)
        rows = rows._replace(sources=np.arange(x.shape[1], dtype=np.int32).reshape(-1, 2))
    return _interpolated(_along_width(_interpolated, x, columns), rows, 1)


def choose(x: Array, rows: Taps, columns: Taps) -> Array:
    """`resample` for tables of one pixel, in x's dtype."""
    passes = [(rows, 1), (columns, 2)]
    for taps, axis in passes[::-1] if len(rows.sources) > x.shape[1] else passes:
        x = primitives.gather(x, taps.sources[:, 0], axis)
    return x


def sum_chosen(x: Array, rows: Taps, columns: Taps) -> Array:
    """`resample` for tables whose weights are 0 or 1, in x's dtype."""
    for taps, axis in ((rows, 1), (columns, 2)):
        pixels = primitives.gather(x, np.ascontiguousarray(taps.sources.T), axis)
        counted = (taps.weights.T != 0).reshape(*taps.weights.T.shape, *[1] * (3 - axis))
        x = primitives.total(pixels if counted.all() else np.where(counted, pixels, 0), [axis])
    return x
