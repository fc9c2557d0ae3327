"""Convolution, pooling and resizing, for which ONNX wants the channels first."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.export import expressions as ex
from headrace._src.export.onnx import quantized
from headrace._src.export.onnx.kinds import SINGLE, both, of
from headrace._src.export.onnx.writer import OPS, OWN_DECOMPOSITIONS, Value, Writer, int64s
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.windowing import Sliding

_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")
_TRANSPOSED = ("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")


def _channels_first(op: Operation) -> bool:
    return op.attrs["data_format"] in ("NCHW", "NCDHW")


def _sliding(op: Operation) -> Sliding:
    attrs = op.attrs
    widths, dilations = attrs.get("explicit_paddings", ()), attrs.get("dilations", ())
    return Sliding(attrs["strides"], attrs["padding"], widths, dilations)


def _padding(op: Operation, window: Sequence[Any]) -> dict[str, Any] | None:
    """The attributes that pad the first input as the op does, if any can."""
    lengths = shapes.with_rank(op.inputs[0].spec.shape, len(window) + 2)[2:]
    pairs = enumerate(zip(lengths, window, strict=True), 2)
    sweeps = [_sliding(op).sweep(axis, length or 1, size) for axis, (length, size) in pairs]
    varies = any(
        n is None and s.stride > 1 and s.span > 1 for n, s in zip(lengths, sweeps, strict=True)
    )
    if not (varies and op.attrs["padding"] == "SAME"):
        return {"pads": [s.before for s in sweeps] + [s.after for s in sweeps]}
    is_plain = all(s.dilation == 1 and s.size >= s.stride for s in sweeps)
    return {"auto_pad": "SAME_UPPER"} if is_plain else None


def _groups(op: Operation, image: Tensor) -> int | None:
    """If the image's channels are not known, they are taken to be the filter's."""
    inputs, channels = op.inputs[1].shape[-2], image.spec.shape and image.spec.shape[1]
    return inputs if op.type.startswith("Depthwise") else (channels or inputs) // inputs


def _has_filter(op: Operation) -> bool:
    return _channels_first(op) and op.inputs[1].shape.is_fully_defined()


def _filter(out: Writer, op: Operation) -> Value:
    arrange = partial(_outputs_first, out, op)
    return quantized.rearranged(out, op.inputs[1], arrange, int(op.type in _TRANSPOSED))


def _outputs_first(out: Writer, op: Operation, filters: Value) -> Value:
    *window, inputs, outputs = filters.shape.as_list()
    if op.type.startswith("Depthwise"):
        return out.reshaped(out.transposed(filters, [2, 3, 0, 1]), [inputs * outputs, 1, *window])
    return out.transposed(filters, [len(window) + 1, len(window), *range(len(window))])


def _geometry(op: Operation, image: Tensor) -> dict[str, Any]:
    return {
        "kernel_shape": op.inputs[1].shape.as_list()[:-2],
        "strides": list(op.attrs["strides"][2:]),
        "dilations": list(op.attrs["dilations"][2:]),
        "group": _groups(op, image),
    }


def _convolution_padding(op: Operation) -> dict[str, Any] | None:
    return _padding(op, op.inputs[1].shape.as_list()[:-2]) if _has_filter(op) else None


@OPS.row(*_CONVOLUTIONS, when=both(of(SINGLE), _convolution_padding))
def _convolve(out: Writer, op: Operation, x: Tensor, filters: Tensor, **attrs: Any) -> str:
    padding = _convolution_padding(op) or {}
    return out.node("Conv", x, _filter(out, op), **_geometry(op, x), **padding)


def _follows_convolution(op: Operation) -> bool:
    is_first = op.attrs["data_format"].startswith("NC")
    return is_first and op.inputs[0].op.type in (*_CONVOLUTIONS, *_TRANSPOSED)


@OPS.row("BiasAdd", when=both(of(SINGLE), _follows_convolution))
def _bias(out: Writer, op: Operation, x: Tensor, bias: Tensor, data_format: str) -> str:
    spread = [-1] + [1] * (ex.rank(x) - 2)
    return out.with_bias(x, bias) or out.node("Add", x, out.reshaped(bias, spread))


@OPS.row(*_TRANSPOSED, when=both(of(SINGLE, 1), _has_filter))
def _convolve_back(
    out: Writer, op: Operation, sizes: Tensor, _: Any, x: Tensor, **attrs: Any
) -> str:
    """With no padding, the result covers every window. That is cut or padded to `sizes`."""
    (image,) = op.outputs
    geometry, sliding = _geometry(op, image), _sliding(op)
    window, lengths = geometry["kernel_shape"], image.shape.as_list()[2:]
    pairs = enumerate(zip(lengths, window, strict=True), 2)
    sweeps = [sliding.sweep(axis, length or 1, size) for axis, (length, size) in pairs]
    if None not in lengths:
        spare = [(s.windows - 1) * s.stride + s.span - s.before - s.length for s in sweeps]
        geometry["pads"] = [s.before for s in sweeps] + [max(n, 0) for n in spare]
        geometry["output_padding"] = [max(-n, 0) for n in spare]
        return out.node("ConvTranspose", x, _filter(out, op), **geometry)
    whole = out.node("ConvTranspose", x, _filter(out, op), **geometry)
    wanted = out.node("Slice", out.indices(sizes), int64s(-len(window)), int64s(5))
    excess = out.node("Sub", out.node("Shape", whole, start=2), wanted)
    before: Value = int64s(*(s.before for s in sweeps))
    if sliding.padding == "SAME":
        before = out.node("Div", out.node("Max", excess, np.int64(0)), np.int64(2))
    edges = int64s(0, 0), out.node("Neg", before), int64s(0, 0), out.node("Sub", before, excess)
    return out.node("Pad", whole, out.node("Concat", *edges, axis=0))


def _pool_padding(op: Operation) -> dict[str, Any] | None:
    is_spatial = _channels_first(op) and op.attrs["ksize"][1] == op.attrs["strides"][1] == 1
    return _padding(op, op.attrs["ksize"][2:]) if is_spatial else None


@OPS.row("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D", when=both(of(SINGLE), _pool_padding))
def _pool(out: Writer, op: Operation, x: Tensor, ksize: Any, strides: Any, **attrs: Any) -> str:
    kind, padding = "MaxPool" if op.type.startswith("Max") else "AveragePool", _pool_padding(op)
    return out.node(kind, x, kernel_shape=ksize[2:], strides=strides[2:], **padding or {})


@OPS.row("SpaceToDepth", "DepthToSpace", when=both(of(SINGLE), _channels_first))
def _blocks(out: Writer, op: Operation, x: Tensor, block_size: int, data_format: str) -> str:
    return out.node(op.type, x, blocksize=block_size)


# Our resizing ops have one layout, so this stands for them in the other.

_RESIZE = OpDef(
    "ResizeChannelsFirst",
    "images: float32, size: int32",
    lambda x, size, **attrs: Spec(x.dtype, (*x.shape[:2], *(size.items() or (None, None)))),
    None,
)


def _resize(x: Tensor, size: Tensor, **attrs: str) -> Tensor:
    first = ex.transpose(casts.cast(x, dtypes.float32), [0, 3, 1, 2])
    return ex.transpose(apply(_RESIZE, first, size, **attrs), [0, 2, 3, 1])


@OWN_DECOMPOSITIONS.row("ResizeBilinear")
def _bilinear(op: Operation, x: Tensor, size: Tensor, align_corners: bool, **grid: bool) -> Tensor:
    plain = "half_pixel" if grid["half_pixel_centers"] else "asymmetric"
    mapping = "align_corners" if align_corners else plain
    return _resize(x, size, mode="linear", coordinate_transformation_mode=mapping)


def _doubles(op: Operation) -> bool:
    """At other ratios, rounding would sometimes choose another pixel than ours does."""
    old, new = (shapes.with_rank(x.spec.shape, 4)[1:3] for x in (op.inputs[0], op.outputs[0]))
    ratios = {a and b and b / a for a, b in zip(old, new, strict=True)}
    return ratios <= {1, 2, 4, 8, 16} and not op.attrs["align_corners"]


@OWN_DECOMPOSITIONS.row(
    "ResizeNearestNeighbor", when=both(of(frozenset({dtypes.float32})), _doubles)
)
def _nearest(op: Operation, x: Tensor, size: Tensor, **grid: bool) -> Tensor:
    return _resize(x, size, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


@OPS.row(_RESIZE.name)
def _write_resize(out: Writer, op: Operation, x: Tensor, size: Tensor, **attrs: str) -> str:
    sizes = out.node("Concat", out.node("Shape", x, end=2), out.indices(size), axis=0)
    return out.node("Resize", x, None, None, sizes, **attrs)
