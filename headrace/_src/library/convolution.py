"""The many spellings of convolution, over the 2-D and 3-D ops."""

from __future__ import annotations

from typing import Any

from headrace._src.graph.building import apply, convert, convert_all, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining, shaping, windowing
from headrace._src.ops.convolution import DEPTHWISE, FAMILIES

ONES_2D, ONES_3D = [1] * 4, [1] * 5


def op_attrs(
    rank: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    data_format = windowing.data_format_for(rank, data_format)
    return {
        "strides": windowing.per_axis("strides", strides, data_format),
        "dilations": windowing.per_axis("dilations", dilations, data_format),
        "data_format": data_format,
        **windowing.padding_attrs(padding),
    }


def _convolve(x: Any, filters: Any, attrs: dict[str, Any], name: str | None) -> Tensor:
    rank = len(attrs["data_format"]) - 2
    with op_scope(name, "conv1d" if rank == 1 else f"Conv{rank}D", x, filters) as scope:
        x, filters = convert_all(x, filters, names=["input", "filter"])
        if rank == 1:
            height = attrs["data_format"].index("W") - 4
            x, filters = shaping.expand_dims(x, height), shaping.expand_dims(filters, 0)
            rows = _convolve(x, filters, windowing.with_unit_height(attrs), scope)
            return shaping.squeeze(rows, [height])
        if x.ndim is None or x.ndim <= rank + 2:
            return apply(FAMILIES[rank].forward, x, filters, name=scope, **attrs)
        batch, image = shaping.shape(x)[: -rank - 1], shaping.shape(x)[-rank - 1 :]
        y = _convolve(shaping.reshape(x, joining.concat([[-1], image], 0)), filters, attrs, None)
        return shaping.reshape(y, joining.concat([batch, shaping.shape(y)[1:]], 0))


def _transposed(
    y: Any, filters: Any, output_shape: Any, attrs: dict[str, Any], name: str | None
) -> Tensor:
    rank = len(attrs["data_format"]) - 2
    with op_scope(name, f"conv{rank}d_transpose", y, filters, output_shape) as scope:
        if rank > 1:
            return apply(
                FAMILIES[rank].backprop_input, output_shape, filters, y, name=scope, **attrs
            )
        y, filters = convert_all(y, filters, names=["input", "filter"])
        height, shape = attrs["data_format"].index("W"), convert(output_shape)
        shape = joining.concat([shape[:height], [1], shape[height:]], 0)
        y, filters = shaping.expand_dims(y, height), shaping.expand_dims(filters, 0)
        rows = _transposed(y, filters, shape, windowing.with_unit_height(attrs), scope)
        return shaping.squeeze(rows, [height])


# Forward


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slides `filters`, of shape [width, inputs, outputs], along each sequence."""
    layout = windowing.format_like(1, data_format)
    return _convolve(input, filters, op_attrs(1, stride, padding, layout, dilations), name)


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slides `filters`, of shape [height, width, inputs, outputs], over each image."""
    return _convolve(input, filters, op_attrs(2, strides, padding, data_format, dilations), name)


def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Slides `filters`, of shape [depth, height, width, inputs, outputs], through each volume."""
    return _convolve(input, filters, op_attrs(3, strides, padding, data_format, dilations), name)


def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, as the rank of `filters` says."""
    with op_scope(name, "convolution", input, filters) as scope:
        x, filters = convert_all(input, filters, names=["input", "filters"])
        if (rank := filters.ndim or x.ndim) is None:
            raise ValueError("convolution needs to know the rank of its input or of its filters.")
        layout = windowing.format_like(rank - 2, data_format)
        padding = padding.upper() if isinstance(padding, str) else padding
        return _convolve(x, filters, op_attrs(rank - 2, strides, padding, layout, dilations), scope)


def atrous_conv2d(
    value: Any, filters: Any, rate: Any, padding: Any, name: str | None = None
) -> Tensor:
    """`conv2d` with its taps `rate` apart."""
    return convolution(value, filters, padding=padding, dilations=rate, name=name)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Convolves each channel with its own filters, of shape [height, width, channels, copies]."""
    attrs = op_attrs(2, strides, padding, data_format, dilations)
    return apply(DEPTHWISE.forward, input, filter, name=name or "depthwise", **attrs)


def depthwise_conv2d_backprop_input(
    input_sizes: Any,
    filter: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = ONES_2D,
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` with respect to its input."""
    attrs = op_attrs(2, strides, padding, data_format, dilations)
    return apply(DEPTHWISE.backprop_input, input_sizes, filter, out_backprop, name=name, **attrs)


def depthwise_conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = ONES_2D,
    name: str | None = None,
) -> Tensor:
    """The gradient of `depthwise_conv2d` with respect to its filter."""
    attrs = op_attrs(2, strides, padding, data_format, dilations)
    return apply(DEPTHWISE.backprop_filter, input, filter_sizes, out_backprop, name=name, **attrs)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`depthwise_conv2d`, then a 1-by-1 `conv2d` that mixes the channels."""
    with op_scope(name, "separable_conv2d", input, depthwise_filter, pointwise_filter) as scope:
        x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
        return conv2d(x, pointwise_filter, 1, "VALID", data_format, name=scope)


# Transposed


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv1d` with respect to an input of shape `output_shape`."""
    attrs = op_attrs(1, strides, padding, windowing.format_like(1, data_format), dilations)
    return _transposed(input, filters, output_shape, attrs, name)


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` with respect to an input of shape `output_shape`."""
    attrs = op_attrs(2, strides, padding, data_format, dilations)
    return _transposed(input, filters, output_shape, attrs, name)


def conv3d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv3d` with respect to an input of shape `output_shape`."""
    attrs = op_attrs(3, strides, padding, data_format, dilations)
    return _transposed(input, filters, output_shape, attrs, name)


def conv_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The 1-D, 2-D or 3-D transposed convolution, as the length of `output_shape` says."""
    with op_scope(name, "conv_transpose", input, filters, output_shape) as scope:
        shape = convert(output_shape, name="output_shape")
        if (dims := shape.spec.items()) is None:
            raise ValueError("conv_transpose needs to know the length of output_shape.")
        attrs = op_attrs(len(dims) - 2, strides, padding, data_format, dilations)
        return _transposed(input, filters, shape, attrs, scope)


def atrous_conv2d_transpose(
    value: Any, filters: Any, output_shape: Any, rate: Any, padding: Any, name: str | None = None
) -> Tensor:
    """The gradient of `atrous_conv2d` with respect to an input of shape `output_shape`."""
    attrs = op_attrs(2, 1, padding, None, rate)
    return _transposed(value, filters, output_shape, attrs, name or "atrous_conv2d_transpose")
