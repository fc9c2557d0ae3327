"""Ops that reshape, join, cut and pad."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings import sources
from headrace._src.export.onnx_import.table import map_all, maps
from headrace._src.export.onnx_import.values import Length, Setting
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, filling, gathering, joining, logic, rearranging, shaping

_FAR = 2**31 - 1
"""Exporters write some huge number for a slice that runs to the end."""

map_all(
    Concat=lambda *xs, axis: joining.concat(list(xs), axis),
    Transpose=lambda x, perm=None: shaping.transpose(x, perm),
    ReverseSequence=lambda x, lengths, time_axis, batch_axis: rearranging.reverse_sequence(
        x, lengths, time_axis, batch_axis
    ),
)


@maps("Reshape", settings="shape")
def _reshape(x: Tensor, shape: Setting, allowzero: int = 0) -> Tensor:
    if allowzero:
        return shaping.reshape(x, values.tensor_of(shape))
    lengths = values.items(shape, "shape")
    for axis, length in enumerate(lengths):  # A length of 0 stands for the input's.
        if isinstance(length, int) and length == 0:
            lengths[axis] = values.length_of(x, axis)
        elif isinstance(length, Tensor) and axis < (x.spec.rank or 0):
            lengths[axis] = logic.where(logic.equal(length, 0), values.length_of(x, axis), length)
    return values.reshaped(x, lengths)


@maps("Flatten")
def flatten(x: Tensor, axis: int) -> Tensor:
    lengths = values.lengths_of(x)
    if not -len(lengths) <= axis <= len(lengths):
        raise ValueError(f"the axis {axis} does not fit a rank of {len(lengths)}")
    rows, columns = math.prod(lengths[:axis]), math.prod(lengths[axis:])
    return values.reshaped(x, [-1 if isinstance(columns, int) and columns else rows, columns])


@maps("Squeeze", settings="axes")
def _squeeze(x: Tensor, axes: Setting = None) -> Tensor:
    return shaping.squeeze(x, None if axes is None else values.fixed(axes, "axes"))


@maps("Unsqueeze", settings="axes")
def _unsqueeze(x: Tensor, axes: Setting) -> Tensor:
    places = values.fixed(axes, "axes")
    if min(places, default=0) < 0 and len(places) > 1:
        places = [shapes.normalize_axis(n, values.rank_of(x) + len(places)) for n in places]
    for axis in sorted(places):
        x = shaping.expand_dims(x, axis)
    return x


@maps("Expand", settings="shape")
def _expand(x: Tensor, shape: Setting) -> Tensor:
    own = shaping.shape(x, dtypes.int64)
    return shaping.broadcast_to(x, shaping.broadcast_dynamic_shape(own, values.tensor_of(shape)))


@maps("Tile", settings="repeats")
def _tile(x: Tensor, repeats: Setting) -> Tensor:
    return joining.tile(x, values.tensor_of(repeats))


@maps("Split", settings="split")
def _split(
    x: Tensor, split: Setting = None, *, axis: int, outputs: int, num_outputs: int = 0
) -> tuple[Tensor, ...]:
    if split is not None:
        return tuple(joining.split(x, values.vector_of(values.items(split, "split")), axis))
    if not num_outputs:
        return tuple(joining.split(x, outputs, axis))
    if num_outputs != outputs:
        raise ValueError(f"num_outputs is {num_outputs}, but it has {outputs} outputs")
    length = values.length_of(x, axis)
    part = (length + num_outputs - 1) // num_outputs
    sizes = [*[part] * (num_outputs - 1), length - part * (num_outputs - 1)]
    return tuple(joining.split(x, values.vector_of(sizes), axis))


@maps("Slice", settings="starts ends axes steps")
def _slice(
    x: Tensor, starts: Setting, ends: Setting, axes: Setting = None, steps: Setting = None
) -> Tensor:
    firsts, lasts = values.items(starts, "starts"), values.items(ends, "ends")
    places = range(len(firsts)) if axes is None else values.fixed(axes, "axes")
    strides = [1] * len(firsts) if steps is None else values.fixed(steps, "steps")
    key = [slice(None)] * values.rank_of(x)
    for axis, first, last, step in zip(places, firsts, lasts, strides, strict=True):
        if step < 0:  # Unlike Python, ONNX moves a start that is before the beginning onto it.
            first = values.larger(first, -values.length_of(x, axis))
        key[values.axis_of(x, axis)] = slice(_near(first), _near(last), step)
    return x[tuple(key)]


def _near(bound: Length) -> Length:
    return min(max(bound, -_FAR), _FAR) if isinstance(bound, int) else bound


def _cropped(x: Tensor, widths: Sequence[tuple[Length, Length]]) -> Tensor:
    """`x` without as many places at each end as a negative width says."""
    key = [slice(None)] * len(widths)
    for axis, (before, after) in enumerate(widths):
        if any(isinstance(width, Tensor) or width < 0 for width in (before, after)):
            end = values.length_of(x, axis) - values.larger(-after, 0)
            key[axis] = slice(values.larger(-before, 0), end)
    return x if all(part.stop is None for part in key) else x[tuple(key)]


def padded(x: Tensor, widths: Sequence[tuple[Length, Length]], fill: Setting = 0) -> Tensor:
    """`x` with more places at the ends of each axis. A negative width crops."""
    added = [values.larger(width, 0) for pair in widths for width in pair]
    if any(isinstance(width, Tensor) or width for width in added):
        x = joining.pad(x, shaping.reshape(values.vector_of(added), [-1, 2]), constant_values=fill)
    return _cropped(x, widths)


@maps("Pad", settings="pads value axes")
def _pad(
    x: Tensor, pads: Setting, value: Setting = None, axes: Setting = None, *, mode: str
) -> Tensor:
    amounts, rank = values.items(pads, "pads"), values.rank_of(x)
    places = range(rank) if axes is None else values.fixed(axes, "axes")
    if len(amounts) != 2 * len(places):
        raise ValueError(f"it needs {2 * len(places)} pads, but has {len(amounts)}")
    widths: list[tuple[Length, Length]] = [(0, 0)] * rank
    for n, axis in enumerate(places):
        widths[values.axis_of(x, axis)] = amounts[n], amounts[n + len(places)]
    if values.choice("mode", mode, ("constant", "edge", "reflect", "wrap")) == "constant":
        return padded(x, widths, 0 if value is None else values.scalar_of(value, x.dtype))
    x = _cropped(x, widths)
    for axis, pair in enumerate(widths):
        before, after = (values.larger(width, 0) for width in pair)
        if any(isinstance(width, Tensor) or width for width in (before, after)):
            length = values.length_of(x, axis)
            places_read = filling.range(-before, length + after, dtype=dtypes.int64)
            x = gathering.gather(x, _inside(places_read, length, mode), axis=axis)
    return x


def _inside(places: Tensor, length: Length, mode: str) -> Tensor:
    """The places that stand in for those outside an axis."""
    if mode == "edge":
        return binary.minimum(binary.maximum(places, 0), length - 1)
    if mode == "wrap":
        return places % length
    period = values.larger(2 * length - 2, 1)
    return binary.minimum(places % period, -places % period)


@maps("Trilu", settings="k")
def _trilu(x: Tensor, k: Setting = None, *, upper: int) -> Tensor:
    offsets = sources.diagonal_offsets(x)
    diagonal = values.scalar_of(0 if k is None else k, dtypes.int64)
    kept = offsets >= diagonal if upper else offsets <= diagonal
    return logic.where(kept, x, values.tensor_of(np.zeros((), x.dtype.numpy)))


@maps("DepthToSpace")
def _depth_to_space(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = values.lengths_of(x)
    depth, block = channels // blocksize**2, [blocksize] * 2
    forms = {
        "DCR": ([*block, depth], [0, 3, 4, 1, 5, 2]),
        "CRD": ([depth, *block], [0, 1, 4, 2, 5, 3]),
    }
    parts, order = values.choice("mode", mode, forms)
    x = shaping.transpose(values.reshaped(x, [batch, *parts, height, width]), order)
    return values.reshaped(x, [batch, depth, height * blocksize, width * blocksize])


@maps("SpaceToDepth")
def _space_to_depth(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = values.lengths_of(x)
    rows, columns = height // blocksize, width // blocksize
    order = values.choice("mode", mode, {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]})
    x = values.reshaped(x, [batch, channels, rows, blocksize, columns, blocksize])
    return values.reshaped(
        shaping.transpose(x, order), [batch, channels * blocksize**2, rows, columns]
    )
