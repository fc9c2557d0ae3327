"""Ops that move elements about."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.export.expressions import known
from headrace._src.export.onnx.kinds import COMMON, ORDERED, PLAIN, REALS, STORED, both, of
from headrace._src.export.onnx.writer import OPS, Value, Writer, int64s
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_FIRST, _LAST = np.iinfo(np.int64).min, np.iinfo(np.int64).max
_SPREAD = STORED - {dtypes.bfloat16}
_PADDED = ORDERED | {dtypes.bool_, dtypes.uint32, dtypes.uint64}
_REDUCTIONS = {"TensorScatterAdd": "add", "TensorScatterMin": "min", "TensorScatterMax": "max"}


def _number(x: Tensor) -> int:
    return int(np.ravel(known(x))[0])


@OPS.row("Shape", "Size", when=of(STORED))
def _shape(out: Writer, op: Operation, x: Tensor, out_type: Any) -> str:
    found = out.node(op.type, x)
    return found if out_type is dtypes.int64 else out.cast(found, out_type)


@OPS.row("Reshape", when=of(STORED))
def _reshape(out: Writer, op: Operation, x: Tensor, shape: Tensor) -> str:
    sizes = out.indices(shape, flat=True)
    has_no_zero = isinstance(sizes, np.ndarray) and sizes.all()
    return out.node("Reshape", x, sizes, **({} if has_no_zero else {"allowzero": 1}))


@OPS.row("ExpandDims", when=of(STORED))
def _expand_dims(out: Writer, op: Operation, x: Tensor, axis: Tensor) -> str:
    return out.node("Unsqueeze", x, out.indices(axis, flat=True))


@OPS.row("Squeeze", when=of(STORED))
def _squeeze(out: Writer, op: Operation, x: Tensor, squeeze_dims: Any) -> str:
    return out.node("Squeeze", x, *([int64s(*squeeze_dims)] if squeeze_dims else []))


@OPS.row("Transpose", when=of(STORED, constants=(1,)))
def _transpose(out: Writer, op: Operation, x: Tensor, order: Tensor) -> Value:
    axes = known(order)
    return out.transposed(x, [axis % len(axes) for axis in axes]) if axes else x


@OPS.row("BroadcastTo", when=of(_SPREAD))
def _broadcast_to(out: Writer, op: Operation, x: Tensor, shape: Tensor) -> str:
    return out.node("Expand", x, out.indices(shape, flat=True))


@OPS.row("Tile", when=of(_SPREAD))
def _tile(out: Writer, op: Operation, x: Tensor, multiples: Tensor) -> Value:
    return x if x.spec.shape == () else out.node("Tile", x, out.indices(multiples))


@OPS.row("Range", when=of(COMMON - {dtypes.float16}))
def _range(out: Writer, op: Operation, *bounds: Tensor) -> str:
    return out.node("Range", *bounds)


@OPS.row("ConcatV2", when=of(STORED, constants=(-1,)))
def _concat(out: Writer, op: Operation, *inputs: Tensor) -> str:
    return out.node("Concat", *inputs[:-1], axis=_number(inputs[-1]))


@OPS.row("Split", when=of(STORED, 1, constants=(0,)))
def _split(out: Writer, op: Operation, axis: Tensor, x: Tensor, num_split: int) -> list[Any]:
    if num_split == 1:
        return [x]
    return out.node_of(num_split, "Split", x, axis=_number(axis), num_outputs=num_split)


def _has_lengths(op: Operation) -> bool:
    parts = [x.spec.shape for x in op.outputs]
    return all(shape and shape[_number(op.inputs[2])] is not None for shape in parts)


@OPS.row("SplitV", when=both(of(STORED, constants=(2,)), _has_lengths))
def _split_v(out: Writer, op: Operation, x: Tensor, _: Tensor, axis: Tensor, num_split: int) -> Any:
    lengths = int64s(*(part.shape[_number(axis)] for part in op.outputs))
    return out.node_of(num_split, "Split", x, lengths, axis=_number(axis))


@OPS.row("Slice", when=of(STORED))
def _slice(out: Writer, op: Operation, x: Tensor, begin: Tensor, size: Tensor) -> Value:
    starts, sizes = out.indices(begin), out.indices(size)
    if isinstance(starts, np.ndarray) and isinstance(sizes, np.ndarray):
        ends: Value = np.where(sizes < 0, _LAST, starts + sizes)
    else:
        is_open = out.node("Less", sizes, np.int64(0))
        ends = out.node("Where", is_open, np.int64(_LAST), out.node("Add", starts, sizes))
    return x if x.spec.shape == () else out.node("Slice", x, starts, ends)


def _is_plain_slice(op: Operation) -> bool:
    masks = ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
    has_count = shapes.size(op.inputs[3].spec.shape) is not None
    return has_count and not any(op.attrs[mask] for mask in masks)


@OPS.row("StridedSlice", when=both(of(STORED), _is_plain_slice))
def _strided_slice(out: Writer, op: Operation, x: Tensor, *bounds: Tensor, **masks: int) -> Value:
    begin, end, steps = map(out.indices, bounds)
    axes = np.arange(bounds[2].shape[0], dtype=np.int64)

    def choose(flags: Value, a: Value, b: Value) -> Value:
        if isinstance(flags, np.ndarray) and not flags.any():
            return b
        is_known = not any(isinstance(each, (str, Tensor)) for each in (flags, a, b))
        return np.where(flags, a, b) if is_known else out.node("Where", flags, a, b)

    back = steps < 0 if isinstance(steps, np.ndarray) else out.node("Less", steps, np.int64(0))
    for_begin, for_end = ((masks[name] >> axes & 1) > 0 for name in ("begin_mask", "end_mask"))
    starts = choose(for_begin, choose(back, np.int64(_LAST), np.int64(0)), begin)
    ends = choose(for_end, choose(back, np.int64(_FIRST), np.int64(_LAST)), end)
    return out.node("Slice", x, starts, ends, axes, steps) if len(axes) else x


@OPS.row("Pad", "PadV2", when=of(_PADDED))
@OPS.row("MirrorPad", when=both(of(_PADDED), lambda op: op.attrs["mode"] == "REFLECT"))
def _pad(
    out: Writer, op: Operation, x: Tensor, widths: Tensor, *value: Tensor, **attrs: Any
) -> Any:
    pads = out.reshaped(out.transposed(out.indices(widths), [1, 0]), [-1])
    mode = {"mode": "reflect"} if attrs else {}
    return x if x.spec.shape == () else out.node("Pad", x, pads, *value, **mode)


@OPS.row("GatherV2", when=both(of(STORED, constants=(2,)), lambda op: not op.attrs["batch_dims"]))
def _gather(out: Writer, op: Operation, x: Tensor, indices: Tensor, axis: Tensor, **_: Any) -> str:
    return out.node("Gather", x, indices, axis=_number(axis))


def _has_plain_indices(op: Operation) -> bool:
    shape = op.inputs[1].spec.shape
    return op.attrs["bad_indices_policy"] != "IGNORE" and (not shape or shape[-1] != 0)


@OPS.row("GatherNd", when=both(of(STORED), _has_plain_indices))
def _gather_nd(out: Writer, op: Operation, x: Tensor, indices: Tensor, **attrs: Any) -> str:
    return out.node("GatherND", x, out.indices(indices))


@OPS.row("TensorScatterUpdate", when=both(of(STORED), _has_plain_indices))
def _scatter(out: Writer, op: Operation, x: Tensor, indices: Tensor, rows: Tensor, **_: Any) -> str:
    return out.node("ScatterND", x, out.indices(indices), rows)


@OPS.row(*_REDUCTIONS, when=both(of(REALS - {dtypes.float16}), _has_plain_indices))
def _combine(out: Writer, op: Operation, x: Tensor, indices: Tensor, rows: Tensor, **_: Any) -> str:
    """ScatterND may run on several threads, which lose updates to the same place."""
    shape = out.node("Shape", x)
    every = out.node("Range", np.int64(0), out.node("Size", x), np.int64(1))
    places = out.node(
        "GatherND", out.node("Reshape", every, shape, allowzero=1), out.indices(indices)
    )
    flat = (out.reshaped(each, [-1]) for each in (x, places, rows))
    combined = out.node("ScatterElements", *flat, reduction=_REDUCTIONS[op.type])
    return out.node("Reshape", combined, shape, allowzero=1)


@OPS.row("Where", when=both(of(PLAIN), lambda op: op.inputs[0].spec.rank != 0))
def _where(out: Writer, op: Operation, x: Tensor) -> str:
    return out.transposed(out.node("NonZero", out.cast(x, dtypes.bool_)), [1, 0])
