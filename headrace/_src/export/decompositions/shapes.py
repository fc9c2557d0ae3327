"""Ops that give shapes, or that join, cut and fill."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.export import expressions as ex
from headrace._src.export.expressions import has_ranks, known, rank, with_constants
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph.building import apply, convert
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, shaping
from headrace._src.ops.binary import maximum, minimum


@DECOMPOSITIONS.row("ShapeN")
def _shape_n(op: Operation, inputs: list[Tensor], out_type: Any) -> list[Tensor]:
    return [apply("Shape", x, out_type=out_type) for x in inputs]


@DECOMPOSITIONS.row("Size")
def _size(op: Operation, x: Tensor, out_type: Any) -> Tensor:
    return ex.reduced("Prod", apply("Shape", x, out_type=out_type), [0])


@DECOMPOSITIONS.row("Rank")
def _rank(op: Operation, x: Tensor) -> Tensor:
    return shaping.shape(shaping.shape(x, dtypes.int32), dtypes.int32)[0]


@DECOMPOSITIONS.row(
    "BroadcastArgs", when=lambda op: all(x.shape.is_fully_defined() for x in op.inputs)
)
def _broadcast_args(op: Operation, *vectors: Any) -> Tensor:
    length = max(x.shape[0] for x in vectors)
    a, b = (ex.padded(x, {0: (length - x.shape[0], 0)}, ex.scalar(1, x)) for x in vectors)
    return ex.where(ex.equal(a, 1), b, a)


@DECOMPOSITIONS.row("ZerosLike", "OnesLike", when=lambda op: op.inputs[0].dtype.is_numeric)
@DECOMPOSITIONS.row("ZerosLike", "OnesLike", when=lambda op: op.inputs[0].dtype.is_bool)
def _filled_like(op: Operation, x: Tensor) -> Tensor:
    return apply("Fill", shaping.shape(x, dtypes.int32), ex.scalar(op.type == "OnesLike", x))


@DECOMPOSITIONS.row("Fill")
def _fill(op: Operation, dims: Tensor, value: Tensor) -> Tensor:
    return apply("BroadcastTo", ex.reshape(value, []), dims)


@DECOMPOSITIONS.row("BroadcastTo", when=lambda op: op.inputs[0].dtype.is_numeric)
def _broadcast_to(op: Operation, x: Tensor, shape: Tensor) -> Tensor:
    if x.spec.shape == ():
        return apply("Fill", shape, x)
    return x * apply("Fill", shape, ex.scalar(1, x))


@DECOMPOSITIONS.row("ExpandDims", when=with_constants(1))
def _expand_dims(op: Operation, x: Tensor, axis: Any) -> Tensor:
    sizes = ex.dims(x)
    sizes.insert(axis.spec.constant.item() % (len(sizes) + 1), 1)
    return ex.reshape(x, sizes)


@DECOMPOSITIONS.row(
    "Squeeze", when=lambda op: op.outputs[0].spec.shape is not None and has_ranks(op)
)
def _squeeze(op: Operation, x: Any, squeeze_dims: Any) -> Any:
    axes = {axis % rank(x) for axis in squeeze_dims}
    axes = axes or {axis for axis, dim in enumerate(x.spec.shape) if dim == 1}
    if rank(x) - len(axes) != op.outputs[0].spec.rank:
        return NotImplemented
    return ex.reshape(x, [size for axis, size in enumerate(ex.dims(x)) if axis not in axes])


@DECOMPOSITIONS.row("ConjugateTranspose", when=lambda op: not op.inputs[0].dtype.is_complex)
def _conjugate_transpose(op: Operation, x: Tensor, order: Tensor) -> Tensor:
    return apply("Transpose", x, order)


# Joining and cutting


@DECOMPOSITIONS.row("Pack")
def _pack(op: Operation, values: list[Tensor], axis: int) -> Tensor:
    return ex.concat([apply("ExpandDims", x, axis) for x in values], axis)


@DECOMPOSITIONS.row("Unpack")
def _unpack(op: Operation, x: Tensor, num: int, axis: int) -> list[Tensor]:
    parts = apply("Split", axis, x, num_split=num) if num > 1 else [x]
    return [apply("Squeeze", part, squeeze_dims=(axis,)) for part in parts]


@DECOMPOSITIONS.row("Split", when=with_constants(0))
def _split(op: Operation, axis: Any, x: Tensor, num_split: int) -> list[Tensor]:
    axis = axis.spec.constant.item() % rank(x)
    return _cut(x, axis, [ex.dims(x)[axis] // num_split] * num_split)


@DECOMPOSITIONS.row("SplitV", when=with_constants(2))
def _split_v(op: Operation, x: Tensor, sizes: Tensor, axis: Any, num_split: int) -> list[Tensor]:
    axis = axis.spec.constant.item() % rank(x)
    given = convert(ex.int32(sizes))
    rest = ex.dims(x)[axis] - ex.reduced("Sum", maximum(given, 0), [0])
    lengths = ex.where(given < 0, rest, given)
    return _cut(x, axis, [lengths[at] for at in range(num_split)])


def _cut(x: Tensor, axis: int, lengths: list[ex.Size]) -> list[Tensor]:
    edges = itertools.pairwise([0, *itertools.accumulate(lengths)])
    return [ex.sliced(x, {axis: slice(start, stop)}) for start, stop in edges]


def _has_fancy_masks(op: Operation) -> bool:
    attrs, count = op.attrs, shapes.size(op.inputs[1].spec.shape)
    is_fancy = attrs["ellipsis_mask"] or attrs["new_axis_mask"] or attrs["shrink_axis_mask"]
    return is_fancy and count is not None and (has_ranks(op) or not attrs["ellipsis_mask"])


@DECOMPOSITIONS.row("StridedSlice", when=_has_fancy_masks)
def _plain_slice(op: Operation, x: Tensor, *bounds: Tensor, **masks: int) -> Any:
    """A StridedSlice with only begin and end masks, then a Squeeze, then ExpandDims."""
    if any(each.spec.items() is None for each in bounds):
        return NotImplemented
    entries = list(zip(*map(_bounds, bounds), strict=True))
    spans: dict[int, slice] = {}
    dropped: list[int] = []
    added: list[int] = []
    axis = 0
    for bit, (begin, end, stride) in enumerate(entries):
        marks = {name.removesuffix("_mask") for name, mask in masks.items() if mask >> bit & 1}
        if "ellipsis" in marks:
            later = range(bit + 1, len(entries))
            axis = rank(x) - sum(not masks["new_axis_mask"] >> at & 1 for at in later)
        elif "new_axis" in marks:
            added.append(axis - len(dropped) + len(added))
        else:
            if "shrink_axis" in marks:
                spans[axis] = slice(begin, _after(begin))
                dropped.append(axis)
            else:
                ends = None if "begin" in marks else begin, None if "end" in marks else end
                spans[axis] = slice(*ends, stride)
            axis += 1
    x = ex.sliced(x, spans) if spans else x
    x = apply("Squeeze", x, squeeze_dims=tuple(dropped)) if dropped else x
    for axis in added:
        x = apply("ExpandDims", x, axis)
    return x


def _bounds(vector: Any) -> list[ex.Size]:
    """Unlike `items`, this makes no StridedSlice."""
    return [
        ex.gather(ex.int32(vector), at, 0) if x is None else min(max(x, -(2**31)), 2**31 - 1)
        for at, x in enumerate(vector.spec.items())
    ]


def _after(position: ex.Size) -> ex.Size:
    if isinstance(position, Tensor):
        return ex.where(ex.equal(position, -1), dtypes.int32.max, position + 1)
    return position + 1 or None


@DECOMPOSITIONS.row("Slice", when=has_ranks)
def _slice(op: Operation, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    begin, size = ex.int32(begin), ex.int32(size)
    end = ex.where(size < 0, shaping.shape(x, dtypes.int32), begin + size)
    masks = dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    attrs: Any = {f"{name}_mask": mask for name, mask in masks.items()}
    return apply("StridedSlice", x, begin, end, np.ones(rank(x), np.int32), **attrs)


@DECOMPOSITIONS.row("SliceSpan")
def _slice_span(op: Operation, begin: Tensor, end: Tensor, length: Tensor) -> list[Tensor]:
    bounds = (casts.cast(x, length.dtype) for x in (begin, end))
    start, stop = (minimum(maximum(ex.where(x < 0, x + length, x), 0), length) for x in bounds)
    return [start, maximum(stop - start, 0)]


@DECOMPOSITIONS.row("DynamicSlice", when=has_ranks)
def _dynamic_slice(
    op: Operation, x: Tensor, start: Tensor, size: Tensor, axis: int, pads: bool
) -> Tensor:
    axis %= rank(x)
    positions = ex.count_to(ex.items(ex.reshape(size, [1]))[0]) + ex.int32(start)
    if pads:
        length = ex.dims(x)[axis]
        positions = ex.where((positions < 0) | (positions > length), length, positions)
        x = ex.padded(x, {axis: (0, 1)})
    return ex.gather(x, positions, axis)


@DECOMPOSITIONS.row("Pad", when=lambda op: op.inputs[0].dtype.is_numeric)
def _pad(op: Operation, x: Tensor, widths: Tensor) -> Tensor:
    return apply("PadV2", x, widths, ex.scalar(0, x))


@DECOMPOSITIONS.row("PadV2", when=with_constants(1))
def _pad_by_joining(op: Operation, x: Tensor, widths: Tensor, value: Tensor) -> Tensor:
    for axis, (before, after) in enumerate(known(widths)):
        sizes = ex.dims(x)
        blocks = [
            [apply("Fill", ex.vector([*sizes[:axis], n, *sizes[axis + 1 :]]), value)] if n else []
            for n in (before, after)
        ]
        x = ex.concat([*blocks[0], x, *blocks[1]], axis)
    return x


@DECOMPOSITIONS.row("MirrorPad", when=with_constants(1))
def _mirror_pad(op: Operation, x: Tensor, widths: Tensor, mode: str) -> Tensor:
    repeats = int(mode == "SYMMETRIC")
    for axis, (before, after) in enumerate(known(widths)):
        if before or after:
            length = ex.dims(x)[axis]
            at = ex.count_to(length + before + after) - before
            at = ex.where(at < 0, -at - repeats, at)
            x = ex.gather(x, ex.where(at < length, at, 2 * length - 2 + repeats - at), axis)
    return x


@DECOMPOSITIONS.row("Tile", when=with_constants(1))
def _tile(op: Operation, x: Tensor, multiples: Tensor) -> Any:
    if 0 in known(multiples):
        return NotImplemented
    for axis, count in enumerate(known(multiples)):
        x = ex.concat([x] * count, axis)
    return x
