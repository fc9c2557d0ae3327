"""Ops that move elements, and ops that make a tensor from a shape."""

from __future__ import annotations

from typing import Any

from headrace._src.export.model import constant
from headrace._src.export.tfjs import quantized
from headrace._src.export.tfjs.arithmetic import from_front, not_of_bools, of_floats
from headrace._src.export.tfjs.writer import Writer, row, same
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_FAR = 2**31 - 1


def _checks_indices(op: Operation) -> bool:
    return op.attrs["bad_indices_policy"] != "IGNORE"


def _scatters_rows(op: Operation) -> bool:
    return all(x.spec.rank != 0 for x in (*op.inputs, *op.outputs))


def _is_plain_slice(op: Operation) -> bool:
    """It goes wrong with some of the other kinds of index."""
    return not any(op.attrs[f"{kind}_mask"] for kind in ("ellipsis", "new_axis", "shrink_axis"))


same("Shape Size Rank Reshape ExpandDims Slice Tile ReverseV2 Pad PadV2 ZerosLike OnesLike")
same("BroadcastTo BroadcastArgs SpaceToBatchND BatchToSpaceND SplitV")
same("Where", lambda op: op.inputs[0].spec.rank)
same("Unique", not_of_bools)
same("Pack Unpack", attrs="axis")
same("Split", attrs="num_split")
same("MirrorPad", attrs="mode")
same("GatherNd", _checks_indices)
same("ScatterNd", _checks_indices, _scatters_rows, lambda op: op.inputs[1].dtype.size >= 4)
same("DepthToSpace", lambda op: op.attrs["data_format"] == "NHWC", attrs="block_size data_format")
same("NonMaxSuppressionV2 NonMaxSuppressionV3", of_floats)


@row("NonMaxSuppressionV4", of_floats)
def _suppress(out: Writer, op: Operation, *inputs: Tensor, **attrs: bool) -> list[str]:
    """Its own V4 is missing from the list of ops that make a model asynchronous."""
    kept = out.node("NonMaxSuppressionV3", *inputs)
    count = out.node("Size", kept)
    if attrs["pad_to_max_output_size"]:
        widths = out.node("Mul", out.node("Sub", inputs[2], count), [[0, 1]])
        kept = out.node("Pad", kept, widths)
    return [kept, count]


@row("Squeeze")
def _squeeze(out: Writer, op: Operation, x: Tensor, squeeze_dims: Any) -> str:
    return out.node("Squeeze", x, axis=squeeze_dims)


@row("ConcatV2")
def _concat(out: Writer, op: Operation, *inputs: Tensor) -> str:
    return out.node("ConcatV2", *inputs, N=len(inputs) - 1)


@row("Transpose")
def _transpose(out: Writer, op: Operation, x: Tensor, perm: Tensor) -> str:
    return out.node("Transpose", x, from_front(out, perm, x))


@row("StridedSlice", _is_plain_slice)
def _strided_slice(out: Writer, op: Operation, x: Tensor, *bounds: Tensor, **masks: int) -> str:
    """A bound beyond 32 bits only means the end."""
    arrays = [constant(bound) for bound in bounds]
    near = (b if a is None else a.clip(-_FAR, _FAR) for a, b in zip(arrays, bounds, strict=True))
    return out.node("StridedSlice", x, *near, **masks)


@row("GatherV2", lambda op: op.attrs["batch_dims"] == 0)
def _gather(out: Writer, op: Operation, x: Tensor, indices: Tensor, axis: Tensor, **_: Any) -> str:
    table, factors = quantized.factored(out, x, 0) if constant(axis) == 0 else (x, None)
    rows = out.node("GatherV2", table, indices, axis)
    if factors is None:
        return rows
    column = factors.reshape(-1, *[1] * (len(x.shape) - 1))
    return out.node("Mul", rows, out.node("GatherV2", column, indices, axis))


@row("TensorScatterUpdate", _checks_indices, _scatters_rows)
def _update(out: Writer, op: Operation, x: Tensor, *changes: Tensor, **_: Any) -> str:
    """The CPU back end writes into its input, which may be a weight, so it gets a true copy."""
    copy = out.node("LogicalOr" if x.dtype.is_bool else "Maximum", x, x)
    return out.node(op.type, copy, *changes)


@row("Fill")
def _fill(out: Writer, op: Operation, shape: Tensor, value: Tensor) -> str:
    return out.node("Fill", shape, value, T=value.dtype)


@row("Range")
def _range(out: Writer, op: Operation, *bounds: Tensor) -> str:
    return out.node("Range", *bounds, Tidx=bounds[0].dtype)


@row("RandomUniform RandomStandardNormal TruncatedNormal")
def _random(out: Writer, op: Operation, shape: Tensor, **_: Any) -> str:
    """Given a seed, TensorFlow.js would draw the same numbers at every call."""
    return out.node(op.type, shape, dtype=op.outputs[0].dtype)
