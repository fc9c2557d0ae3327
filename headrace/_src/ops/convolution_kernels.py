"""Convolution and its two gradients, each as one contraction over a view of windows.

Images are [batch, *space, channels], and filters [*space, inputs of one group, outputs]. Nothing is
reshaped between `unfold` and `contract`, since that would copy every window.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import windowing
from headrace._src.ops.windowing import Sweep


def convolve(x: Array, filters: Array, sweeps: Sequence[Sweep]) -> Array:
    groups = x.shape[-1] // filters.shape[-2]
    patches = _patches(_by_group(x, groups), sweeps)
    y = primitives.contract(patches, _by_group(filters, groups), len(sweeps) + 1, int(groups > 1))
    return _ungrouped(y, groups)


def filter_gradient(x: Array, dy: Array, sweeps: Sequence[Sweep], groups: int) -> Array:
    patches = _patches(_by_group(x, groups), sweeps)
    half, lead = len(sweeps) + 1, int(groups > 1)
    by_tap = np.moveaxis(patches, range(-half, 0), range(lead, lead + half))
    return _ungrouped(primitives.contract(by_tap, _by_group(dy, groups), half, lead), groups)


def input_gradient(dy: Array, filters: Array, sweeps: Sequence[Sweep], groups: int) -> Array:
    """Convolves `dy` with the flipped filter.

    With a stride of s, position `q * s + b` of the padded input meets only the taps `a * s + b`.
    So each phase `b` has a short filter of its own, and no zeros are put between the items of `dy`.
    """
    rank, lead = len(sweeps), int(groups > 1)
    strided = any(sweep.stride > 1 for sweep in sweeps)
    dy, filters = _by_group(dy, groups), _by_group(filters, groups)
    if strided:
        filters = _split_phases(filters, sweeps)
    backward = [
        _backward(sweep, taps, 1 if strided else sweep.dilation)
        for sweep, taps in zip(sweeps, filters.shape[lead:], strict=False)
    ]
    flipped = np.moveaxis(np.flip(filters, tuple(range(lead, lead + rank))), -1, lead + rank)
    dx = primitives.contract(_patches(dy, backward), flipped, rank + 1, lead)
    return _ungrouped(_interleave_phases(dx, sweeps) if strided else dx, groups)


def _backward(sweep: Sweep, taps: int, dilation: int) -> Sweep:
    """The sweep over `dy` that has a window for each stride of the unpadded input."""
    first, last = sweep.before // sweep.stride, (sweep.before + sweep.length - 1) // sweep.stride
    before, after = (taps - 1) * dilation - first, last + 1 - sweep.windows
    return Sweep(sweep.windows, taps, 1, dilation, before, after)


def _split_phases(filters: Array, sweeps: Sequence[Sweep]) -> Array:
    """`filters`, with zeros between dilated taps, as [..., *taps, *phases, inputs, outputs]."""
    rank = len(sweeps)
    start = filters.ndim - rank - 2
    for axis, sweep in reversed(list(enumerate(sweeps, start))):
        spaced = windowing.span_of(np.expand_dims(filters, axis + 1), axis + 1, 0, sweep.dilation)
        taps = -(-sweep.span // sweep.stride)
        padded = windowing.span_of(windowing.merge_axes(spaced, axis), axis, 0, taps * sweep.stride)
        filters = windowing.split_axis(padded, axis, taps, sweep.stride)
    return _unzipped(filters, start, rank)


def _interleave_phases(dx: Array, sweeps: Sequence[Sweep]) -> Array:
    """From [..., *steps, *phases, channels] to the input's own shape."""
    rank = len(sweeps)
    start = dx.ndim - 2 * rank - 1
    dx = np.moveaxis(dx, range(start + rank, start + 2 * rank), range(start + 1, dx.ndim - 1, 2))
    for axis in range(start, start + rank):
        dx = windowing.merge_axes(dx, axis)
    spans = {axis: (s.before % s.stride, s.length) for axis, s in enumerate(sweeps, start)}
    return windowing.spans_of(dx, spans)


def _patches(x: Array, sweeps: Sequence[Sweep]) -> Array:
    """A view of `x` as [..., *windows, *taps, channels]."""
    rank = len(sweeps)
    start = x.ndim - rank - 1
    return _unzipped(windowing.unfold(x, dict(enumerate(sweeps, start))), start, rank)


def _unzipped(x: Array, start: int, pairs: int) -> Array:
    """`x` with its axes [a, b, a, b, ...] from `start` on in the order [a, a, ..., b, b, ...]."""
    end = start + 2 * pairs
    return np.moveaxis(x, range(start + 1, end, 2), range(start + pairs, end))


def _by_group(x: Array, groups: int) -> Array:
    """`x` with its last axis dealt into a new first one, if there are several groups."""
    if groups == 1:
        return x
    return np.moveaxis(windowing.split_axis(x, x.ndim - 1, groups, x.shape[-1] // groups), -2, 0)


def _ungrouped(x: Array, groups: int) -> Array:
    return x if groups == 1 else windowing.merge_axes(np.moveaxis(x, 0, -2), x.ndim - 2)
