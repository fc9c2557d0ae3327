"""Convolution and its two gradients, each as one contraction over a view of windows.

Images are [batch, *space, channels], and filters [*space, inputs of one group, outputs]. Nothing is
reshaped between `unfold` and `contract`, since that would copy every window.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ir.tracer import is_traced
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
    patches, flipped = _reversed(_by_group(dy, groups), _by_group(filters, groups), sweeps)
    dx = primitives.contract(patches, np.moveaxis(flipped, -1, lead + rank), rank + 1, lead)
    return _ungrouped(_interleave_phases(dx, sweeps), groups)


# Depthwise filters are [*space, channels, copies]. Each channel keeps to itself, so there is no
# matrix product to gain from, and the channels stay last, where they fill a vector.


def depthwise(x: Array, filters: Array, sweeps: Sequence[Sweep]) -> Array:
    rank, patches = len(sweeps), _patches(_copied(x, filters.shape[-1]), sweeps)
    return _summed_products(patches, windowing.merge_axes(filters, rank), range(-rank - 1, -1))


def depthwise_filter_gradient(x: Array, dy: Array, sweeps: Sequence[Sweep]) -> Array:
    rank, channels = len(sweeps), x.shape[-1]
    copies = dy.shape[-1] // channels
    dy = np.expand_dims(dy, tuple(range(-rank - 1, -1)))
    sums = _summed_products(_patches(_copied(x, copies), sweeps), dy, range(rank + 1))
    return windowing.split_axis(sums, rank, channels, copies)


def depthwise_input_gradient(dy: Array, filters: Array, sweeps: Sequence[Sweep]) -> Array:
    rank, (channels, copies) = len(sweeps), filters.shape[-2:]
    patches, flipped = _reversed(dy, filters, sweeps)
    phases = (1,) * (flipped.ndim - rank - 2)
    patches = patches.reshape(*patches.shape[:-1], *phases, channels * copies)
    flipped = windowing.merge_axes(flipped, flipped.ndim - 2)
    dx = _summed_products(patches, flipped, range(rank + 1, 2 * rank + 1))
    dx = primitives.total(windowing.split_axis(dx, dx.ndim - 1, channels, copies), [dx.ndim])
    return _interleave_phases(dx, sweeps)


def _copied(x: Array, copies: int) -> Array:
    """`x` with each channel repeated."""
    return windowing.merge_axes(np.broadcast_to(x[..., None], (*x.shape, copies)), x.ndim - 1)


def _summed_products(patches: Array, b: Array, axes: Sequence[int]) -> Array:
    summed = [axis % patches.ndim for axis in axes]
    if is_traced(patches, b):
        return primitives.total(patches * b, summed)
    # The product would be as large as all the windows, and einsum never stores it.
    labels = list(range(patches.ndim))
    kept = [axis for axis in labels if axis not in summed]
    return np.einsum(patches, labels, b, labels[-b.ndim :], kept)


def _reversed(dy: Array, filters: Array, sweeps: Sequence[Sweep]) -> tuple[Array, Array]:
    """The patches of `dy` and the flipped filters, by phase, whose products make an input's."""
    lead, strided = filters.ndim - len(sweeps) - 2, _is_strided(sweeps)
    if strided:
        filters = _split_phases(filters, sweeps)
    backward = [
        _backward(sweep, taps, 1 if strided else sweep.dilation)
        for sweep, taps in zip(sweeps, filters.shape[lead:], strict=False)
    ]
    return _patches(dy, backward), np.flip(filters, tuple(range(lead, lead + len(sweeps))))


def _is_strided(sweeps: Sequence[Sweep]) -> bool:
    return any(sweep.stride > 1 for sweep in sweeps)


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
        spaced = windowing.spaced(filters, axis, sweep.dilation)
        taps = -(-sweep.span // sweep.stride)
        padded = windowing.span_of(spaced, axis, 0, taps * sweep.stride)
        filters = windowing.split_axis(padded, axis, taps, sweep.stride)
    return _unzipped(filters, start, rank)


def _interleave_phases(dx: Array, sweeps: Sequence[Sweep]) -> Array:
    """From [..., *steps, *phases, channels] to the input's own shape."""
    if not _is_strided(sweeps):
        return dx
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
