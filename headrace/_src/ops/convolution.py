"""The convolution ops. Each of a family's three has the other two as its gradient."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import convolution_kernels, filling, shaping, windowing


class _Layout(NamedTuple):
    """A convolution's attributes."""

    strides: tuple[int, ...]
    padding: str
    data_format: str
    dilations: tuple[int, ...]
    explicit_paddings: tuple[int, ...] = ()
    use_cudnn_on_gpu: bool = True
    depthwise: bool = False

    @property
    def channel_axis(self) -> int:
        return self.data_format.index("C")

    @property
    def sliding(self) -> windowing.Sliding:
        return windowing.Sliding(self.strides, self.padding, self.explicit_paddings, self.dilations)

    def sweeps(self, image: Any, filters: Any) -> list[windowing.Sweep]:
        """The sweeps of a filter over an image, given their shapes."""
        axes = enumerate(windowing.spatial_axes(self.data_format))
        return [self.sliding.sweep(axis, int(image[axis]), int(filters[at])) for at, axis in axes]

    def channels_last(self, x: Array) -> Array:
        return np.moveaxis(x, self.channel_axis, -1)

    def restored(self, x: Array) -> Array:
        return np.moveaxis(x, -1, self.channel_axis)


def _shapes(
    image: shapes.Shape, filters: shapes.Shape, result: shapes.Shape, layout: _Layout
) -> tuple[shapes.Dims, shapes.Dims, shapes.Dims]:
    """The three shapes of a convolution, checked against one another."""
    rank = len(windowing.data_format_for(len(layout.data_format) - 2, layout.data_format))
    layout.sliding.check(rank, fixed_axes=(0, layout.channel_axis))
    image = shapes.with_rank(image, rank, "the input")
    filters = shapes.with_rank(filters, rank, "the filter")
    if 0 in filters[:-1]:
        raise ValueError(f"the filter must not be empty, but has shape {shapes.describe(filters)}")
    count_outputs = _depthwise_outputs if layout.depthwise else _grouped_outputs
    dims = list(image)
    dims[layout.channel_axis] = count_outputs(image[layout.channel_axis], *filters[-2:])
    for at, axis in enumerate(windowing.spatial_axes(layout.data_format)):
        dims[axis] = layout.sliding.windows(axis, image[axis], filters[at])
    shapes.merge(tuple(dims), result, "the shapes of the convolution and of out_backprop")
    return image, filters, tuple(dims)


def _grouped_outputs(channels: shapes.Dim, inputs: shapes.Dim, outputs: shapes.Dim) -> shapes.Dim:
    if channels is None or inputs is None:
        return outputs
    if channels == 0 or channels % inputs:
        raise ValueError(f"the input has {channels} channels, but the filter takes {inputs}")
    if outputs is not None and outputs % (groups := channels // inputs):
        raise ValueError(f"the filter's {outputs} outputs do not divide into {groups} groups")
    return outputs


def _depthwise_outputs(channels: shapes.Dim, inputs: shapes.Dim, copies: shapes.Dim) -> shapes.Dim:
    channels = shapes.merge_dim(channels, inputs, "the channels of the input and the filter")
    if channels == 0:
        raise ValueError("the input must have a channel, but has none")
    return shapes.size((channels, copies))


def _infer(x: Spec, filters: Spec, **attrs: Any) -> Spec:
    return Spec(x.dtype, _shapes(x.shape, filters.shape, None, _Layout(**attrs))[2])


def _image_shape(sizes: shapes.Shape, filters: Any, dy: Any, layout: _Layout) -> shapes.Shape:
    """The shape that `input_sizes` stands for. It may have just the height and the width."""
    if sizes is None or (len(sizes), len(layout.data_format)) != (2, 4):
        return sizes
    dims = [dy[0] if dy else None, *sizes]
    dims.insert(layout.channel_axis, shapes.with_rank(filters, 4, "the filter")[2])
    return tuple(dims)


def _infer_input(sizes: Spec, filters: Spec, dy: Spec, **attrs: Any) -> Spec:
    layout = _Layout(**attrs)
    image = _image_shape(sizes.as_shape(), filters.shape, dy.shape, layout)
    batch, *others = _shapes(image, filters.shape, dy.shape, layout)[0]
    return Spec(dy.dtype, (dy.shape[0] if batch is None and dy.shape else batch, *others))


def _infer_filter(x: Spec, sizes: Spec, dy: Spec, **attrs: Any) -> Spec:
    return Spec(x.dtype, _shapes(x.shape, sizes.as_shape(), dy.shape, _Layout(**attrs))[1])


def _convolve(x: Array, filters: Array, **attrs: Any) -> Array:
    layout = _Layout(**attrs)
    kernel = convolution_kernels.depthwise if layout.depthwise else convolution_kernels.convolve
    sweeps = layout.sweeps(x.shape, filters.shape)
    return layout.restored(kernel(layout.channels_last(x), filters, sweeps))


def _backprop_input(sizes: np.ndarray, filters: Array, dy: Array, **attrs: Any) -> Array:
    layout = _Layout(**attrs)
    image: Any = _image_shape(tuple(sizes.tolist()), filters.shape, dy.shape, layout)
    if 0 in image or dy.size == 0:
        return filling.zeros_array(image, dy.dtype)
    operands = layout.channels_last(dy), filters, layout.sweeps(image, filters.shape)
    if layout.depthwise:
        return layout.restored(convolution_kernels.depthwise_input_gradient(*operands))
    groups = image[layout.channel_axis] // filters.shape[-2]
    return layout.restored(convolution_kernels.input_gradient(*operands, groups))


def _backprop_filter(x: Array, sizes: np.ndarray, dy: Array, **attrs: Any) -> Array:
    layout = _Layout(**attrs)
    operands = layout.channels_last(x), layout.channels_last(dy), layout.sweeps(x.shape, sizes)
    if layout.depthwise:
        return convolution_kernels.depthwise_filter_gradient(*operands)
    groups = x.shape[layout.channel_axis] // int(sizes[-2])
    return convolution_kernels.filter_gradient(*operands, groups)


class Family(NamedTuple):
    forward: OpDef
    backprop_input: OpDef
    backprop_filter: OpDef


def _related(op: Operation) -> Family:
    return next(family for family in (*FAMILIES.values(), DEPTHWISE) if op.definition in family)


def _forward(op: Operation, x: Tensor, filters: Tensor) -> Tensor:
    return apply(_related(op).forward, x, filters, **op.attrs)


def _to_input(op: Operation, x: Tensor, filters: Tensor, dy: Tensor) -> Tensor:
    return apply(_related(op).backprop_input, shaping.shape(x), filters, dy, **op.attrs)


def _to_filter(op: Operation, x: Tensor, filters: Tensor, dy: Tensor) -> Tensor:
    return apply(_related(op).backprop_filter, x, shaping.shape(filters), dy, **op.attrs)


def _gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, filters = op.inputs
    return [
        to(op, x, filters, grad) if op.needs_gradient(position) else None
        for position, to in enumerate((_to_input, _to_filter))
    ]


def _backprop_input_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, filters, dy = op.inputs
    return [None, _to_filter(op, grad, filters, dy), _forward(op, grad, filters)]


def _backprop_filter_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, _, dy = op.inputs
    return [_to_input(op, x, grad, dy), None, _forward(op, x, grad)]


def _define_family(name: str, suffix: str, depthwise: bool = False, **attrs: Any) -> Family:
    def member(op_type: str, inputs: str, infer: Any, kernel: Any, gradient: Any) -> OpDef:
        infer, kernel = (partial(function, depthwise=depthwise) for function in (infer, kernel))
        accepts = dtypes.FLOATS | {dtypes.int32}
        return define(OpDef(op_type, inputs, infer, kernel, gradient, attrs, accepts))

    return Family(
        member(name, "input: T, filter: T", _infer, _convolve, _gradient),
        member(
            f"{name}BackpropInput{suffix}",
            "input_sizes: static index, filter: T, out_backprop: T",
            _infer_input,
            _backprop_input,
            _backprop_input_gradient,
        ),
        member(
            f"{name}BackpropFilter{suffix}",
            "input: T, filter_sizes: static index, out_backprop: T",
            _infer_filter,
            _backprop_filter,
            _backprop_filter_gradient,
        ),
    )


FAMILIES = {
    2: _define_family(
        "Conv2D",
        "",
        data_format="NHWC",
        dilations=(1,) * 4,
        explicit_paddings=(),
        use_cudnn_on_gpu=True,
    ),
    3: _define_family("Conv3D", "V2", data_format="NDHWC", dilations=(1,) * 5),
}
"""The ops for each number of spatial axes."""
DEPTHWISE = _define_family(
    "DepthwiseConv2dNative",
    "",
    depthwise=True,
    data_format="NHWC",
    dilations=(1,) * 4,
    explicit_paddings=(),
)
