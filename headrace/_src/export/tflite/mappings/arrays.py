"""Ops that make, move and pick elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import model as frozen
from headrace._src.export.tflite import schema
from headrace._src.export.tflite.building import Builder, direct, row
from headrace._src.export.tflite.model import Value, constant
from headrace._src.graph.operation import Operation


def _known(*positions: int) -> Any:
    return lambda op: all(frozen.constant(op.inputs[at]) is not None for at in positions)


def _picks_strictly(op: Operation) -> bool:
    depth = (op.inputs[1].spec.shape or (None,))[-1]
    return depth != 0 and op.attrs.get("bad_indices_policy") != "IGNORE"


def _axis(axis: Value, x: Value) -> int:
    number = int(axis.array().item())
    return number % x.rank if x.rank else number


direct("BroadcastArgs", "BROADCAST_ARGS")
direct("BroadcastTo", "BROADCAST_TO", indices=[1])
direct("DynamicUpdateSlice", "DYNAMIC_UPDATE_SLICE", indices=[2])
direct("Fill", "FILL", indices=[0])
direct("GatherNd", "GATHER_ND", when=_picks_strictly)
direct("Pad", "PAD", indices=[1], max_rank=5, when=lambda op: op.inputs[0].spec.rank)
direct("PadV2", "PADV2", indices=[1], max_rank=5, when=lambda op: op.inputs[0].spec.rank)
direct("Range", "RANGE")
direct("ScatterNd", "SCATTER_ND", indices=[0, 2], when=lambda op: op.inputs[0].spec.rank != 1)
direct("Slice", "SLICE", indices=[1, 2], max_rank=5)
direct("Tile", "TILE")
direct("Where", "WHERE", when=lambda op: op.inputs[0].spec.rank)
direct("Shape", "SHAPE", lambda op: {"out_type": schema.TYPE_CODES[op.outputs[0].dtype.name]})
direct("ReverseSequence", "REVERSE_SEQUENCE", lambda op: dict(op.attrs))
direct("Split", "SPLIT", lambda op: {"num_splits": len(op.outputs)}, indices=[0])
direct("SplitV", "SPLIT_V", lambda op: {"num_splits": len(op.outputs)}, indices=[1, 2])
direct("Unpack", "UNPACK", lambda op: {"num": len(op.outputs), "axis": op.attrs["axis"]})
direct("Pack", "PACK", lambda op: {"values_count": len(op.inputs), "axis": op.attrs["axis"]})
direct("OneHot", "ONE_HOT", lambda op: dict(op.attrs), when=lambda op: op.inputs[0].dtype.size >= 4)
direct(
    "MirrorPad",
    "MIRROR_PAD",
    lambda op: {"mode": schema.MIRROR_MODES[op.attrs["mode"]]},
    indices=[1],
)
direct(
    "Unique",
    "UNIQUE",
    lambda op: {"idx_out_type": schema.TYPE_CODES[op.outputs[1].dtype.name]},
)
direct(
    "TopKV2",
    "TOPK_V2",
    indices=[1],
    when=lambda op: op.outputs[1].dtype is dtypes.int32,
)
for _name in ("Max", "Min", "Prod", "Sum"):
    direct(f"UnsortedSegment{_name}", f"UNSORTED_SEGMENT_{_name.upper()}", indices=[1, 2])


@row("Reshape ExpandDims Squeeze", "RESHAPE")
def _reshape(out: Builder, op: Operation, x: Value, *others: Value, **attrs: Any) -> Any:
    """With a constant shape, the runtime can plan its memory and delegate what follows."""
    shape = op.outputs[0].spec.shape
    if shape is not None and shape.count(None) <= (0 not in shape):
        return out.reshaped(x, shape)
    if op.type == "Squeeze":
        return out.add_for(
            op, "SQUEEZE", x, squeeze_dims=np.array(attrs["squeeze_dims"] or [], np.int32)
        )
    name = "RESHAPE" if op.type == "Reshape" else "EXPAND_DIMS"
    return out.add_for(op, name, x, out.cast(others[0], "int32"))


@row("Transpose", "TRANSPOSE", max_rank=6)
def _transpose(out: Builder, op: Operation, x: Value, order: Value) -> Any:
    if order.data is None:
        return out.add_for(op, "TRANSPOSE", x, out.cast(order, "int32"))
    return out.transposed(x, [axis % len(order.data) for axis in order.data.tolist()])


@row("ConcatV2", "CONCATENATION", when=_known(-1))
def _concat(out: Builder, op: Operation, *inputs: Value) -> list[Value]:
    return out.add_for(op, "CONCATENATION", *inputs[:-1], axis=_axis(inputs[-1], inputs[0]))


@row("ReverseV2", "REVERSE_V2", when=_known(1))
def _reverse(out: Builder, op: Operation, x: Value, axes: Value) -> Value:
    for axis in axes.array().ravel():
        one = constant([_axis(constant(axis), x)], np.int32)
        x = out.add("REVERSE_V2", x, one, result=Value(x.dtype, x.shape))
    return x


def _is_plain_slice(op: Operation) -> bool:
    """With new axes or an ellipsis, the kernel mistakes which axes the other masks are for."""
    return not (op.attrs.get("ellipsis_mask") or op.attrs.get("new_axis_mask"))


direct(
    "StridedSlice",
    "STRIDED_SLICE",
    lambda op: dict(op.attrs),
    indices=[1, 2, 3],
    max_rank=5,
    when=lambda op: op.inputs[0].spec.rank and _is_plain_slice(op),
)


@row("GatherV2", "GATHER", when=_known(2))
def _gather(
    out: Builder, op: Operation, table: Value, indices: Value, axis: Value, batch_dims: int = 0
) -> Any:
    if indices.dtype != "int64":
        indices = out.cast(indices, "int32")
    return out.add_for(op, "GATHER", table, indices, axis=_axis(axis, table), batch_dims=batch_dims)


@row(
    "NonMaxSuppressionV4",
    "NON_MAX_SUPPRESSION_V4",
    when=lambda op: op.attrs["pad_to_max_output_size"],
)
def _suppress(out: Builder, op: Operation, *inputs: Value, **_: Any) -> list[Value]:
    return out.add_for(op, "NON_MAX_SUPPRESSION_V4", *inputs)
