"""The pooling layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.contrib.framework.arg_scopes import add_arg_scope
from headrace._src.contrib.framework.model_variables import model_variable
from headrace._src.contrib.layers.collecting import collect_named_outputs, get_variable_collections
from headrace._src.contrib.layers.dimensions import (
    channel_dimension,
    layer_format,
    n_positive_integers,
)
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import pooling
from headrace._src.library.initializers import Constant
from headrace._src.ops.filling import linspace, meshgrid
from headrace._src.ops.joining import stack, unstack
from headrace._src.ops.matmul import matmul
from headrace._src.ops.reductions import reduce_max
from headrace._src.ops.shaping import reshape, shape, transpose
from headrace._src.ops.softmax import softmax
from headrace._src.tf1.layers.convolutional import checked_padding, normalize_tuple, op_format


def _pooling(reduce: Any, kind: str, default_format: str) -> Callable[..., Tensor]:
    rank = len(default_format) - 2

    def layer(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str = default_format,
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> Tensor:
        layout = op_format(layer_format(data_format, rank), rank)
        window = normalize_tuple(kernel_size, rank, "kernel_size")
        strides = normalize_tuple(stride, rank, "stride")
        with op_scope(scope, f"{kind}Pool{rank}D", inputs) as name:
            outputs = reduce(inputs, window, strides, checked_padding(padding).upper(), layout)
            return collect_named_outputs(outputs_collections, name, outputs)

    layer.__name__ = layer.__qualname__ = f"{kind.lower()}_pool{rank}d"
    layer.__doc__ = reduce.__doc__
    return add_arg_scope(layer)


max_pool2d = _pooling(pooling.max_pool, "Max", "NHWC")
max_pool3d = _pooling(pooling.max_pool3d, "Max", "NDHWC")
avg_pool2d = _pooling(pooling.avg_pool, "Avg", "NHWC")
avg_pool3d = _pooling(pooling.avg_pool3d, "Avg", "NDHWC")


@add_arg_scope
def pool(
    inputs: Any,
    kernel_size: Any,
    pooling_type: str,
    padding: str = "VALID",
    data_format: str | None = None,
    dilation_rate: Any = 1,
    stride: Any = 1,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    """The "MAX" or the "AVG" of each window, over as many axes as the input has."""
    with op_scope(scope, f"{pooling_type.lower()}_pool", inputs) as name:
        if (inputs := convert(inputs)).ndim is None or inputs.ndim < 3:
            raise ValueError(f"pool needs three axes or more, but got the shape {inputs.shape}.")
        window, strides, rates = (
            n_positive_integers(inputs.ndim - 2, x) for x in (kernel_size, stride, dilation_rate)
        )
        outputs = pooling.pool(
            inputs, window, pooling_type, strides, padding, data_format, rates, name
        )
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def maxout(inputs: Any, num_units: int, axis: int = -1, scope: Any = None) -> Tensor:
    """The greatest of each of `num_units` groups of channels."""
    with variable_scope(scope, "MaxOut", [inputs]):
        inputs = convert(inputs)
        sizes = [
            shape(inputs)[at] if n is None else n for at, n in enumerate(inputs.shape.as_list())
        ]
        if not isinstance(channels := sizes[axis], int) or channels % num_units:
            raise ValueError(
                f"Axis {axis} of {inputs.shape} does not divide into {num_units} units."
            )
        sizes[axis] = num_units
        return reduce_max(reshape(inputs, [*sizes, channels // num_units]), -1)


@add_arg_scope
def spatial_softmax(
    features: Any,
    temperature: Any = None,
    name: Any = None,
    variables_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
) -> Tensor:
    """For each channel, the row and the column, from -1 to 1, at which it is expected to peak."""
    with variable_scope(name, "spatial_softmax"):
        if layer_format(data_format, 2) == "channels_last":
            features = transpose(features, [0, 3, 1, 2])
        channels = channel_dimension(features.shape, "NCHW")
        height, width = unstack(shape(features)[2:])
        temperature = model_variable(
            "temperature",
            (),
            initializer=Constant(1.0 if temperature is None else temperature),
            collections=get_variable_collections(variables_collections, "temperature"),
            trainable=trainable,
        )
        grids = meshgrid(linspace(-1.0, 1.0, height), linspace(-1.0, 1.0, width), indexing="ij")
        attention = softmax(reshape(features, [-1, height * width]) / temperature)
        return reshape(matmul(attention, reshape(stack(grids, -1), [-1, 2])), [-1, channels * 2])
