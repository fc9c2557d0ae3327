"""The layers with weights, then biases or a normalizer, and then an activation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from headrace._src.contrib.framework.arg_scopes import add_arg_scope
from headrace._src.contrib.layers.collecting import activated, collect_variables, model_getter
from headrace._src.contrib.layers.dimensions import layer_format
from headrace._src.contrib.layers.initializers import XAVIER
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.convolution import depthwise_conv2d
from headrace._src.ops.activations import elu, relu, relu6
from headrace._src.ops.joining import tile
from headrace._src.tf1.layers import convolutional
from headrace._src.tf1.layers.convolutional import (
    Conv1D,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
    SeparableConv2D,
)
from headrace._src.tf1.layers.core import ZEROS, Dense

Arguments = dict[str, Any]
"""All of a layer function's, by name."""


def _run(cls: Any, default_scope: str, given: Arguments, **options: Any) -> Tensor:
    """Applies one of `tf.layers`, and what follows it."""
    inputs, normalizer = given["inputs"], given["normalizer_fn"]
    with variable_scope(
        given["scope"], default_scope, [inputs], reuse=given["reuse"], custom_getter=model_getter()
    ) as scope:
        if not issubclass(cls, convolutional.Separable):
            options["kernel_initializer"] = given["weights_initializer"]
            options["kernel_regularizer"] = given["weights_regularizer"]
        layer = cls(
            use_bias=not normalizer and given["biases_initializer"] is not None,
            bias_initializer=given["biases_initializer"],
            bias_regularizer=given["biases_regularizer"],
            trainable=given["trainable"],
            name=scope.name,
            _reuse=given["reuse"],
            **options,
        )
        outputs = layer(convert(inputs), scope=scope)
        for kernel in ("kernel", "depthwise_kernel", "pointwise_kernel"):
            collect_variables(given["variables_collections"], weights=getattr(layer, kernel, None))
        collect_variables(given["variables_collections"], biases=layer.bias)
        if normalizer is not None:
            outputs = normalizer(outputs, **given["normalizer_params"] or {})
        return activated(outputs, given["activation_fn"], given["outputs_collections"], scope.name)


def _window(given: Arguments, rank: int) -> Arguments:
    """The arguments of a convolution of `tf.layers`."""
    return {
        "filters": given.get("num_outputs") or 0,
        "kernel_size": given["kernel_size"],
        "strides": given["stride"],
        "padding": given["padding"],
        "data_format": layer_format(given.get("data_format"), rank),
        **({"dilation_rate": given["rate"]} if "rate" in given else {}),
    }


def _scoped(function: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
    """A member of a family, under the name that `repeat` and `stack` give its scopes."""
    function.__name__ = function.__qualname__ = name
    return add_arg_scope(function)


@add_arg_scope
def fully_connected(
    inputs: Any,
    num_outputs: int,
    activation_fn: Any = relu,
    normalizer_fn: Any = None,
    normalizer_params: dict[str, Any] | None = None,
    weights_initializer: Any = XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """A dense layer along the last axis."""
    if not isinstance(num_outputs, (int, np.integer)):
        raise ValueError(f"num_outputs must be an integer, but is {num_outputs!r}.")
    return _run(Dense, "fully_connected", locals(), units=num_outputs)


linear = partial(fully_connected, activation_fn=None)
with_relu = partial(fully_connected, activation_fn=relu)
with_relu6 = partial(fully_connected, activation_fn=relu6)
with_elu = partial(fully_connected, activation_fn=elu)


@add_arg_scope
def convolution(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    rate: Any = 1,
    activation_fn: Any = relu,
    normalizer_fn: Any = None,
    normalizer_params: dict[str, Any] | None = None,
    weights_initializer: Any = XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    conv_dims: int | None = None,
) -> Tensor:
    """A convolution over one, two or three axes, as the input's rank says."""
    inputs = convert(inputs)
    given, rank = dict(locals()), (inputs.ndim or 0) - 2
    if rank not in ((1, 2, 3) if conv_dims is None else (conv_dims,)):
        wanted = "3, 4 or 5" if conv_dims is None else conv_dims + 2
        raise ValueError(f"The convolution needs {wanted} axes, but got the shape {inputs.shape}.")
    return _run([Conv1D, Conv2D, Conv3D][rank - 1], "Conv", given, **_window(given, rank))


def _convolution(rank: int) -> Callable[..., Tensor]:
    def layer(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
        rate: Any = 1,
        activation_fn: Any = relu,
        normalizer_fn: Any = None,
        normalizer_params: dict[str, Any] | None = None,
        weights_initializer: Any = XAVIER,
        weights_regularizer: Any = None,
        biases_initializer: Any = ZEROS,
        biases_regularizer: Any = None,
        reuse: Any = None,
        variables_collections: Any = None,
        outputs_collections: Any = None,
        trainable: bool = True,
        scope: Any = None,
    ) -> Tensor:
        """A convolution over a fixed number of axes."""
        given = {key: value for key, value in locals().items() if key != "rank"}
        return convolution(**given, conv_dims=rank)

    return _scoped(layer, f"convolution{rank}d")


def _transposed(cls: Any, default_format: str) -> Callable[..., Tensor]:
    def layer(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str = default_format,
        activation_fn: Any = relu,
        normalizer_fn: Any = None,
        normalizer_params: dict[str, Any] | None = None,
        weights_initializer: Any = XAVIER,
        weights_regularizer: Any = None,
        biases_initializer: Any = ZEROS,
        biases_regularizer: Any = None,
        reuse: Any = None,
        variables_collections: Any = None,
        outputs_collections: Any = None,
        trainable: bool = True,
        scope: Any = None,
    ) -> Tensor:
        """A transposed convolution."""
        return _run(cls, f"Conv{cls.rank}d_transpose", locals(), **_window(locals(), cls.rank))

    return _scoped(layer, f"convolution{cls.rank}d_transpose")


convolution1d, convolution2d, convolution3d = map(_convolution, (1, 2, 3))
convolution2d_transpose = _transposed(Conv2DTranspose, "NHWC")
convolution3d_transpose = _transposed(Conv3DTranspose, "NDHWC")


class _Depthwise(SeparableConv2D):
    """The first half of a separable convolution."""

    def _add_filters(self, channels: int) -> None:
        dims = [*self.kernel_size, channels, self.depth_multiplier]
        self.filters = channels * self.depth_multiplier
        self.depthwise_kernel = self._add("depthwise_kernel", dims, "depthwise")

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        return depthwise_conv2d(
            x, self.depthwise_kernel, self.strides, padding, self._format, self.dilation_rate
        )


@add_arg_scope
def separable_convolution2d(
    inputs: Any,
    num_outputs: int | None,
    kernel_size: Any,
    depth_multiplier: int = 1,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str = "NHWC",
    rate: Any = 1,
    activation_fn: Any = relu,
    normalizer_fn: Any = None,
    normalizer_params: dict[str, Any] | None = None,
    weights_initializer: Any = XAVIER,
    pointwise_initializer: Any = None,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """A convolution of each channel, and unless `num_outputs` is None, one that mixes them."""
    return _run(
        _Depthwise if num_outputs is None else SeparableConv2D,
        "SeparableConv2d",
        locals(),
        **_window(locals(), 2),
        depth_multiplier=depth_multiplier,
        depthwise_initializer=weights_initializer,
        pointwise_initializer=pointwise_initializer or weights_initializer,
        depthwise_regularizer=weights_regularizer,
        pointwise_regularizer=weights_regularizer,
    )


class _InPlane(Conv2D):
    """One filter, which each channel is convolved with by itself."""

    def _add_filters(self, channels: int) -> None:
        self.kernel, self.filters = self._add("kernel", [*self.kernel_size, 1, 1]), channels

    def _convolve(self, x: Tensor, padding: str) -> Tensor:
        return depthwise_conv2d(
            x, tile(self.kernel, [1, 1, self.filters, 1]), self.strides, padding
        )


@add_arg_scope
def convolution2d_in_plane(
    inputs: Any,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    activation_fn: Any = relu,
    normalizer_fn: Any = None,
    normalizer_params: dict[str, Any] | None = None,
    weights_initializer: Any = XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> Tensor:
    """Convolves each channel with the same filter."""
    return _run(_InPlane, "ConvInPlane", locals(), **_window(locals(), 2))
