"""Ops on images, with their channels at the other end. The transposes cancel later."""

from __future__ import annotations

from typing import Any

from headrace._src.export.model import constant
from headrace._src.export.rewriting import like
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.export.transposes import order_of, transposed
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_SLIDING = """Conv2D Conv3D DepthwiseConv2dNative MaxPool AvgPool MaxPool3D AvgPool3D SpaceToDepth
    DepthToSpace""".split()
_BACKWARDS = "Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"


def _other_format(data_format: str) -> str:
    letters = data_format[1:].replace("C", "")
    return f"N{letters}C" if data_format[1] == "C" else f"NC{letters}"


@DECOMPOSITIONS.row(
    *_SLIDING, *_BACKWARDS, when=lambda op: "_" not in op.attrs["data_format"], first=True
)
def _other_layout(op: Operation, *given: Any, data_format: str, **attrs: Any) -> Any:
    other, inputs = _other_format(data_format), list(given)
    order = [data_format.index(letter) for letter in other]
    for key in attrs.keys() & {"ksize", "strides", "dilations"}:
        attrs[key] = tuple(attrs[key][axis] for axis in order)
    if widths := attrs.get("explicit_paddings"):
        attrs["explicit_paddings"] = tuple(
            widths[2 * axis + end] for axis in order for end in (0, 1)
        )
    image = 2 if op.type in _BACKWARDS else 0
    inputs[image] = apply("Transpose", inputs[image], order)
    if image and inputs[0].spec.shape == (len(order),):
        sizes = constant(inputs[0])
        inputs[0] = apply("GatherV2", inputs[0], order, 0) if sizes is None else sizes[order]
    (result,) = like(op, inputs, data_format=other, **attrs)
    if (shape := op.outputs[0].spec.shape) is not None:
        result.set_shape([shape[axis] for axis in order])
    return apply("Transpose", result, [other.index(letter) for letter in data_format])


@DECOMPOSITIONS.row("BiasAdd", when=lambda op: op.inputs[0].spec.rank)
def _bias_before_transpose(op: Operation, x: Any, bias: Tensor, data_format: str) -> Any:
    order = order_of(x)
    if order and order[1 if data_format.startswith("NC") else -1] in (1, len(order) - 1):
        # It joins the convolution that it follows, if the target has it in that layout.
        is_first = order[1 if data_format.startswith("NC") else -1] == 1
        inner = apply("BiasAdd", x.op.inputs[0], bias, data_format="NCHW" if is_first else "NHWC")
        return transposed(inner, order)
    return NotImplemented


@DECOMPOSITIONS.row(
    "BiasAdd", when=lambda op: op.inputs[0].spec.rank or op.attrs["data_format"] == "NHWC"
)
def _bias_as_sum(op: Operation, x: Any, bias: Tensor, data_format: str) -> Tensor:
    if data_format.startswith("NC"):
        bias = apply("Reshape", bias, [-1] + [1] * (x.spec.rank - 2))
    return x + bias
