"""Products, convolutions and pooling, with the biases and activations that fuse into them."""

from __future__ import annotations

from typing import Any

from headrace._src.export.tfjs.arithmetic import of_floats, of_numbers
from headrace._src.export.tfjs.quantized import factored
from headrace._src.export.tfjs.writer import OPS, Writer, row, same
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

_FUSED = {
    "Conv2D": "_FusedConv2D",
    "DepthwiseConv2dNative": "FusedDepthwiseConv2dNative",
    "MatMul": "_FusedMatMul",
    "BatchMatMulV2": "_FusedMatMul",
}
_CONVOLUTION = "strides", "padding", "explicit_paddings", "data_format", "dilations"


# Products


def is_last(op: Operation) -> bool:
    """Whether the channels are."""
    return op.attrs["data_format"].endswith("C")


def has_one_kind_of_step(op: Operation) -> bool:
    return max(op.attrs["strides"]) == 1 or max(op.attrs["dilations"]) == 1


def groups_of(image: Tensor, filters: Tensor) -> int:
    """An unknown number of channels is taken to be the filter's. The runtime checks that."""
    have, taken = (x.spec.shape and x.spec.shape[n] for x, n in ((image, -1), (filters, -2)))
    return have // taken if have and taken else 1


def _is_ungrouped(op: Operation) -> bool:
    return groups_of(*op.inputs) == 1


def _product(out: Writer, op: Operation, bias: Tensor | None = None, *activation: str) -> str:
    x, weights = op.inputs
    if "MatMul" in op.type:
        flips = [op.attrs[key] for key in sorted(op.attrs)]
        attrs = dict(zip(("transpose_a", "transpose_b"), flips, strict=True))
        plain, axis = "MatMul", int(not flips[1]) if weights.spec.rank == 2 else -1
    else:
        attrs = {key: op.attrs[key] for key in _CONVOLUTION}
        plain, axis = op.type, 3 if op.type == "Conv2D" else 2 if weights.shape[3] == 1 else -1
    name, factors = factored(out, weights, axis)
    if bias is not None and factors is None:
        steps = ["BiasAdd", *activation]
        return out.node(_FUSED[op.type], x, name, bias, fused_ops=steps, num_args=1, **attrs)
    y = out.node(plain, x, name, **attrs)
    y = y if factors is None else out.node("Mul", y, factors)
    y = y if bias is None else out.node("AddV2", y, bias)
    return out.node(activation[0], y) if activation else y


@row("MatMul", of_floats)
@row("BatchMatMulV2", of_floats, lambda op: op.inputs[1].spec.rank == 2)
@row("Conv2D", of_floats, is_last, has_one_kind_of_step, _is_ungrouped)
@row("DepthwiseConv2dNative", of_floats, is_last, has_one_kind_of_step)
def _alone(out: Writer, op: Operation, *inputs: Tensor, **attrs: Any) -> str:
    return _product(out, op)


@row("BatchMatMulV2", of_floats, lambda op: all(x.spec.rank for x in op.inputs))
def _batched(out: Writer, op: Operation, x: Tensor, y: Tensor, **flips: bool) -> str:
    """TensorFlow.js broadcasts a single matrix, but goes wrong with other batches that differ."""
    first, second = (tuple(z.shape.as_list()[:-2]) for z in (x, y))
    is_single = any(set(batch) <= {1} for batch in (first, second))
    is_alike = first == second and (len(first) == 1 or None not in first)
    if is_single or is_alike:
        return out.node("BatchMatMulV2", x, y, **flips)
    parts = [out.node("SplitV", out.node("Shape", z), [len(z.shape) - 2, 2], 0) for z in (x, y)]
    batch = out.node("BroadcastArgs", *parts)
    shapes = (out.node("ConcatV2", batch, f"{part}:1", 0, N=2) for part in parts)
    whole = (out.node("BroadcastTo", z, shape) for z, shape in zip((x, y), shapes, strict=True))
    return out.node("BatchMatMulV2", *whole, **flips)


def _biased_product(out: Writer, op: Operation) -> Operation | None:
    """The product, if `op` adds a bias to one that nothing else reads."""
    if op.type not in ("BiasAdd", "AddV2"):
        return None
    y, bias = op.inputs
    fuses = y.op.type in _FUSED and OPS.find(y.op) is _alone and out.shared.uses[y] == 1
    is_bias = y.spec.shape and y.spec.shape[-1] and bias.spec.shape == y.spec.shape[-1:]
    return y.op if fuses and is_bias else None


@row("BiasAdd", of_numbers, is_last)
@row("AddV2", of_numbers)
def _add(out: Writer, op: Operation, x: Tensor, y: Tensor, **_: Any) -> str:
    product = _biased_product(out, op)
    return _product(out, product, y) if product else out.node("AddV2", x, y)


@row("Relu Relu6", of_floats)
def _activation(out: Writer, op: Operation, x: Tensor) -> str:
    product = _biased_product(out, x.op) if out.shared.uses[x] == 1 else None
    return _product(out, product, x.op.inputs[1], op.type) if product else out.node(op.type, x)


# Other ops on images


def _is_plain_pool(op: Operation) -> bool:
    is_spatial = op.attrs["ksize"][-1] == op.attrs["strides"][-1] == 1
    return is_spatial and op.attrs["padding"] != "EXPLICIT"


def _is_undilated(op: Operation) -> bool:
    return max(op.attrs["dilations"]) == 1


same("LeakyRelu", of_floats, attrs="alpha")
same("LRN", attrs="depth_radius bias alpha beta")
same(
    "MaxPool AvgPool MaxPool3D AvgPool3D",
    of_floats,
    is_last,
    _is_plain_pool,
    attrs="ksize strides padding",
)
same(
    "Conv3D",
    of_floats,
    is_last,
    has_one_kind_of_step,
    _is_ungrouped,
    attrs="strides padding data_format dilations",
)
same("Dilation2D", of_floats, attrs="strides rates padding")
same("ResizeBilinear ResizeNearestNeighbor", of_floats, attrs="align_corners half_pixel_centers")
same("CropAndResize", of_floats, attrs="method extrapolation_value")


@row(
    "Conv2DBackpropInput",
    lambda op: op.inputs[1].dtype.is_floating and op.inputs[0].spec.shape == (4,),
    lambda op: groups_of(op.outputs[0], op.inputs[1]) == 1,
    is_last,
    _is_undilated,
)
def _transposed(out: Writer, op: Operation, *inputs: Tensor, **attrs: Any) -> str:
    return out.node(op.type, *inputs, **{key: attrs[key] for key in _CONVOLUTION})
