"""TensorFlow 1's signatures for convolution. `use_cudnn_on_gpu` changes no result."""

from __future__ import annotations

from typing import Any

from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.library import convolution as v2
from headrace._src.ops import arguments
from headrace._src.ops.convolution import DEPTHWISE, FAMILIES


def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Tensor:
    x = arguments.either("input", input, "value", value)
    return v2.conv1d(x, filters, stride, padding, data_format, dilations, name)


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = v2.ONES_2D,
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    filters = arguments.either("filters", filters, "filter", filter)
    return v2.conv2d(input, filters, strides, padding, data_format, dilations, name)


def conv3d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NDHWC",
    dilations: Any = v2.ONES_3D,
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    filters = arguments.either("filters", filters, "filter", filter)
    return v2.conv3d(input, filters, strides, padding, data_format, dilations, name)


def convolution(
    input: Any,
    filter: Any,
    padding: Any,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    filters = arguments.either("filters", filters, "filter", filter)
    dilations = arguments.either("dilations", dilations, "dilation_rate", dilation_rate)
    return v2.convolution(input, filters, strides, padding, data_format, dilations, name)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    dilations = arguments.either("dilations", dilations, "rate", rate)
    return v2.depthwise_conv2d(input, filter, strides, padding, data_format, dilations, name)


def depthwise_conv2d_native(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = v2.ONES_2D,
    name: str | None = None,
) -> Tensor:
    name = name or DEPTHWISE.forward.name
    return v2.depthwise_conv2d(input, filter, strides, padding, data_format, dilations, name)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    dilations = arguments.either("dilations", dilations, "rate", rate)
    return v2.separable_conv2d(
        input, depthwise_filter, pointwise_filter, strides, padding, data_format, dilations, name
    )


def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    y = arguments.either("input", input, "value", value)
    filters = arguments.either("filters", filters, "filter", filter)
    return v2.conv2d_transpose(
        y, filters, output_shape, strides, padding, data_format, dilations, name
    )


def conv3d_transpose(
    value: Any,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NDHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    y = arguments.either("input", input, "value", value)
    filters = arguments.either("filters", filters, "filter", filter)
    return v2.conv3d_transpose(
        y, filters, output_shape, strides, padding, data_format, dilations, name
    )


def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = v2.ONES_2D,
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """The gradient of `conv2d` with respect to its input."""
    filters = arguments.either("filters", filters, "filter", filter)
    attrs = v2.op_attrs(2, strides, padding, data_format, dilations)
    return apply(FAMILIES[2].backprop_input, input_sizes, filters, out_backprop, name=name, **attrs)


def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = v2.ONES_2D,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` with respect to its filter."""
    attrs = v2.op_attrs(2, strides, padding, data_format, dilations)
    return apply(FAMILIES[2].backprop_filter, input, filter_sizes, out_backprop, name=name, **attrs)


def conv3d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NDHWC",
    dilations: Any = v2.ONES_3D,
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv3d` with respect to its filter."""
    attrs = v2.op_attrs(3, strides, padding, data_format, dilations)
    return apply(FAMILIES[3].backprop_filter, input, filter_sizes, out_backprop, name=name, **attrs)
