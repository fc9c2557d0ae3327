"""The convolution layers: plain, transposed and separable."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from headrace._src.graph.tensor import Tensor
from headrace._src.library import convolution
from headrace._src.ops.joining import pad, stack
from headrace._src.ops.shaping import expand_dims, shape, squeeze
from headrace._src.tf1.layers.base import Layer
from headrace._src.tf1.layers.core import ZEROS, Affine, as_function, checked_format, known_size
from headrace._src.tf1.layers.input_spec import InputSpec


def normalize_tuple(value: Any, n: int, name: str) -> tuple[int, ...]:
    """`n` integers, from one or from `n`."""
    try:
        found = tuple(map(int, value)) if np.iterable(value) else (int(value),) * n
    except (TypeError, ValueError):
        found = ()
    if len(found) != n:
        raise ValueError(f"{name} must be an integer or {n} of them, but is {value!r}.")
    return found


def checked_padding(padding: str, *others: str) -> str:
    """One of the paddings, in lower case."""
    if not isinstance(padding, str) or padding.lower() not in ("valid", "same", *others):
        raise ValueError(
            f"padding must be one of {['valid', 'same', *others]}, but is {padding!r}."
        )
    return padding.lower()


def op_format(data_format: str, rank: int) -> str:
    """A layer's data format as ops spell it, for `rank` axes of space."""
    space = "DHW"[-rank:]
    return f"NC{space}" if data_format == "channels_first" else f"N{space}C"


class Convolution(Affine):
    """A convolution over `rank` axes. Subclasses differ in their filters and in `_convolve`."""

    rank: int

    def _configure(self, arguments: dict[str, Any]) -> None:
        Layer.__init__(self, arguments["trainable"], arguments["name"], **arguments["kwargs"])
        self._keep(arguments)
        self.filters = int(arguments["filters"])
        self.kernel_size, self.strides, self.dilation_rate = (
            normalize_tuple(arguments.get(key, 1), self.rank, key)
            for key in ("kernel_size", "strides", "dilation_rate")
        )
        self.padding = checked_padding(arguments["padding"], *["causal"] * (self.rank == 1))
        self.data_format = checked_format(arguments["data_format"])
        self.input_spec = InputSpec(ndim=self.rank + 2)
        self._format = op_format(self.data_format, self.rank)
        self._channel_axis = self._format.index("C")

    def build(self, input_shape: Any) -> None:
        channels = known_size(input_shape, self._channel_axis, self)
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={self._channel_axis: channels})
        self._add_filters(channels)
        self._add_bias(self.filters)
        self.built = True

    def _add_filters(self, channels: int) -> None:
        self.kernel = self._add("kernel", [*self.kernel_size, channels, self.filters])

    def call(self, inputs: Any) -> Tensor:  # type: ignore[override]
        padding = self.padding.upper()
        if padding == "CAUSAL":
            before = self.dilation_rate[0] * (self.kernel_size[0] - 1)
            inputs = pad(inputs, [[before * (axis == "W"), 0] for axis in self._format])
            padding = "VALID"
        return self._finish(
            self._convolve(inputs, padding), "NCHW" if self._channel_axis == 1 else None
        )

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        options = (self.strides, padding, self._format, self.dilation_rate)
        return convolution.convolution(
            x, self.kernel, *options, name=["conv1d", "Conv2D", "Conv3D"][self.rank - 1]
        )


class Transposed(Convolution):
    """The gradient of a convolution with respect to its input, as a layer."""

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())

    def _add_filters(self, channels: int) -> None:
        self.kernel = self._add("kernel", [*self.kernel_size, self.filters, channels])

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        sizes = [shape(x)[axis] if n is None else n for axis, n in enumerate(x.shape.as_list())]
        sizes[self._channel_axis] = self.filters
        first = 2 if self._channel_axis == 1 else 1
        for axis, (size, stride) in enumerate(
            zip(self.kernel_size, self.strides, strict=True), first
        ):
            sizes[axis] = sizes[axis] * stride + (
                max(size - stride, 0) if padding == "VALID" else 0
            )
        y = convolution.conv_transpose(
            x,
            self.kernel,
            stack(sizes),
            self.strides,
            padding,
            self._format,
            name=f"conv{self.rank}d_transpose",
        )
        y.set_shape([size if isinstance(size, int) else None for size in sizes])
        return y


class Separable(Convolution):
    """A convolution of each channel by itself, and then one that only mixes the channels."""

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = None,
        pointwise_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())
        self.depth_multiplier = int(depth_multiplier)

    def _add_filters(self, channels: int) -> None:
        depthwise = [*self.kernel_size, channels, self.depth_multiplier]
        pointwise = [*[1] * self.rank, channels * self.depth_multiplier, self.filters]
        self.depthwise_kernel = self._add("depthwise_kernel", depthwise, "depthwise")
        self.pointwise_kernel = self._add("pointwise_kernel", pointwise, "pointwise")

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        depthwise, pointwise = self.depthwise_kernel, self.pointwise_kernel
        layout = op_format(self.data_format, 2)
        convolve = partial(convolution.separable_conv2d, padding=padding, data_format=layout)
        if self.rank == 2:
            return convolve(x, depthwise, pointwise, self.strides, dilations=self.dilation_rate)
        height, rates = layout.index("H"), (1, *self.dilation_rate)
        x = expand_dims(x, height)
        depthwise = expand_dims(depthwise, 0)
        pointwise = expand_dims(pointwise, 0)
        y = convolve(x, depthwise, pointwise, self.strides * 2, dilations=rates)
        return squeeze(y, [height])


class Plain(Convolution):
    """A convolution in which each filter reads all the channels."""

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str = "channels_last",
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


class Conv1D(Plain):
    """A convolution along sequences."""

    rank = 1


class Conv2D(Plain):
    """A convolution over images."""

    rank = 2


class Conv3D(Plain):
    """A convolution through volumes."""

    rank = 3


class Conv2DTranspose(Transposed):
    """A transposed convolution over images."""

    rank = 2


class Conv3DTranspose(Transposed):
    """A transposed convolution through volumes."""

    rank = 3


class SeparableConv1D(Separable):
    """A separable convolution along sequences."""

    rank = 1


class SeparableConv2D(Separable):
    """A separable convolution over images."""

    rank = 2


conv1d = as_function(Conv1D)
conv2d = as_function(Conv2D)
conv3d = as_function(Conv3D)
conv2d_transpose = as_function(Conv2DTranspose)
conv3d_transpose = as_function(Conv3DTranspose)
separable_conv1d = as_function(SeparableConv1D)
separable_conv2d = as_function(SeparableConv2D)
