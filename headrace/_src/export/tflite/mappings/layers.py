"""Products, convolutions, pooling and the other ops on images, all with channels last."""

from __future__ import annotations

from typing import Any

from headrace._src.export.tflite import schema
from headrace._src.export.tflite.building import Builder, direct, row
from headrace._src.export.tflite.model import ABSENT, Value
from headrace._src.graph.operation import Operation


def _channels_last(op: Operation) -> bool:
    return op.attrs.get("data_format", "NHWC") in ("NHWC", "NDHWC")


def _slides_plainly(op: Operation) -> bool:
    return _channels_last(op) and op.attrs["padding"] in schema.PADDINGS


def _filter_shape(op: Operation) -> Any:
    shape = op.inputs[1].spec.shape
    return shape if shape is not None and None not in shape else None


def _is_convolution(op: Operation) -> bool:
    return _slides_plainly(op) and _filter_shape(op) is not None


def _has_one_group(op: Operation, image: Any) -> bool:
    return image.spec.shape is not None and image.spec.shape[-1] == _filter_shape(op)[-2]


def _sliding(op: Operation, dilates: bool = True) -> dict[str, int]:
    options = {"padding": schema.PADDINGS[op.attrs["padding"]]}
    for axis, letter in enumerate(op.attrs["data_format"].lower()[1:-1], 1):
        options[f"stride_{letter}"] = op.attrs["strides"][axis]
        if dilates:
            options[f"dilation_{letter}_factor"] = op.attrs["dilations"][axis]
    return options


@row(
    "MatMul BatchMatMulV2",
    "BATCH_MATMUL",
    max_rank=5,
    when=lambda op: (op.inputs[1].spec.rank or 0) <= 5,
)
def _product(out: Builder, op: Operation, x: Value, y: Value, **attrs: Any) -> list[Value]:
    flips_x = attrs.get("transpose_a") or attrs.get("adj_x", False)
    flips_y = attrs.get("transpose_b") or attrs.get("adj_y", False)
    if not (y.is_constant and y.rank == 2 and x.rank and not flips_x and 0 not in (y.shape or ())):
        return out.add_for(op, "BATCH_MATMUL", x, y, adj_x=flips_x, adj_y=flips_y)
    rows = y if flips_y else out.transposed(y, (1, 0))
    return out.add_for(op, "FULLY_CONNECTED", x, rows, ABSENT, keep_num_dims=x.rank > 2)


@row("BiasAdd", "ADD", when=_channels_last)
def _bias_add(out: Builder, op: Operation, x: Value, bias: Value, **_: Any) -> list[Value]:
    return out.add_for(op, "ADD", x, bias)


@row("Conv2D", "CONV_2D", when=_is_convolution)
def _convolution(out: Builder, op: Operation, x: Value, filters: Value, **_: Any) -> list[Value]:
    filters = out.transposed(filters, (3, 0, 1, 2))
    return out.add_for(op, "CONV_2D", x, filters, ABSENT, **_sliding(op))


@row("DepthwiseConv2dNative", "DEPTHWISE_CONV_2D", when=_is_convolution)
def _depthwise(out: Builder, op: Operation, x: Value, filters: Value, **_: Any) -> list[Value]:
    height, width, channels, copies = _filter_shape(op)
    filters = out.reshaped(filters, (1, height, width, channels * copies))
    options = _sliding(op) | {"depth_multiplier": copies}
    return out.add_for(op, "DEPTHWISE_CONV_2D", x, filters, ABSENT, **options)


@row("Conv3D", "CONV_3D", when=lambda op: _is_convolution(op) and _has_one_group(op, op.inputs[0]))
def _convolution_3d(out: Builder, op: Operation, x: Value, filters: Value, **_: Any) -> list[Value]:
    return out.add_for(op, "CONV_3D", x, filters, ABSENT, **_sliding(op))


def _is_transposed_convolution(op: Operation) -> bool:
    if not _is_convolution(op) or op.inputs[0].spec.shape != (len(op.attrs["strides"]),):
        return False
    return max(op.attrs["dilations"]) == 1 and _has_one_group(op, op.outputs[0])


@row("Conv2DBackpropInput", "TRANSPOSE_CONV", when=_is_transposed_convolution)
def _transposed(
    out: Builder, op: Operation, sizes: Value, filters: Value, x: Value, **_: Any
) -> list[Value]:
    inputs = out.cast(sizes, "int32"), out.transposed(filters, (2, 0, 1, 3)), x, ABSENT
    return out.add_for(op, "TRANSPOSE_CONV", *inputs, **_sliding(op, dilates=False))


@row("Conv3DBackpropInputV2", "CONV_3D_TRANSPOSE", when=_is_transposed_convolution)
def _transposed_3d(out: Builder, op: Operation, sizes: Value, *inputs: Value, **_: Any) -> Any:
    sizes = out.cast(sizes, "int32")
    return out.add_for(op, "CONV_3D_TRANSPOSE", sizes, *inputs, ABSENT, **_sliding(op))


def _pools_pixels(op: Operation) -> bool:
    return _slides_plainly(op) and op.attrs["ksize"][3] == op.attrs["strides"][3] == 1


def _window(op: Operation) -> dict[str, int]:
    _, height, width, _ = op.attrs["ksize"]
    return _sliding(op, dilates=False) | {"filter_height": height, "filter_width": width}


def _has_two_blocked_axes(op: Operation) -> bool:
    rank = op.inputs[0].spec.rank
    return rank in (3, 4) and op.inputs[1].spec.shape == (rank - 2,)


def _block(op: Operation) -> dict[str, int]:
    return {"block_size": op.attrs["block_size"]}


direct("MaxPool", "MAX_POOL_2D", _window, when=_pools_pixels)
direct("AvgPool", "AVERAGE_POOL_2D", _window, when=_pools_pixels)
direct("SpaceToDepth", "SPACE_TO_DEPTH", _block, when=_channels_last)
direct("DepthToSpace", "DEPTH_TO_SPACE", _block, when=_channels_last)
direct("SpaceToBatchND", "SPACE_TO_BATCH_ND", indices=[1, 2], when=_has_two_blocked_axes)
direct("BatchToSpaceND", "BATCH_TO_SPACE_ND", indices=[1, 2], when=_has_two_blocked_axes)
direct("ResizeBilinear", "RESIZE_BILINEAR", lambda op: dict(op.attrs))
direct("ResizeNearestNeighbor", "RESIZE_NEAREST_NEIGHBOR", lambda op: dict(op.attrs))
direct("Rfft2d", "RFFT2D")
direct(
    "LRN",
    "LOCAL_RESPONSE_NORMALIZATION",
    lambda op: {name.removeprefix("depth_"): value for name, value in op.attrs.items()},
)
