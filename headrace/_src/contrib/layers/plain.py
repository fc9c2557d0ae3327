"""The layers that have no weights, or only biases, and those that chain other layers."""

from __future__ import annotations

from functools import partial
from typing import Any

from headrace._src.autodiff.custom import custom_gradient
from headrace._src.contrib.framework.arg_scopes import add_arg_scope
from headrace._src.contrib.framework.model_variables import model_variable
from headrace._src.contrib.layers.collecting import (
    activated,
    collect_named_outputs,
    get_variable_collections,
)
from headrace._src.contrib.layers.dimensions import (
    channel_dimension,
    first_dimension,
    last_dimension,
    layer_format,
)
from headrace._src.contrib.layers.initializers import XAVIER
from headrace._src.core import dtypes
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.scopes import GraphKeys, add_to_collections
from headrace._src.graph.tensor import Tensor
from headrace._src.library.shared_variables import get_variable
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import activations, softmax as softmax_ops
from headrace._src.ops.contractions import tensordot
from headrace._src.ops.filling import one_hot
from headrace._src.ops.gathering import gather_nd
from headrace._src.ops.logic import not_equal, where
from headrace._src.ops.shaping import reshape, shape, transpose
from headrace._src.ops.sources import identity, stop_gradient
from headrace._src.tf1.layers import core
from headrace._src.tf1.layers.core import ZEROS, checked_format


@add_arg_scope
def bias_add(
    inputs: Any,
    activation_fn: Any = None,
    initializer: Any = ZEROS,
    regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    """Adds a variable to each channel."""
    with variable_scope(scope, "BiasAdd", [inputs], reuse=reuse) as own:
        inputs = convert(inputs)
        collections = get_variable_collections(variables_collections, "biases")
        dims = [channel_dimension(inputs.shape, data_format, 2)]
        biases = model_variable(
            "biases", dims, inputs.dtype, initializer, regularizer, trainable, collections
        )
        outputs = activations.bias_add(inputs, biases, data_format)
        return activated(outputs, activation_fn, outputs_collections, own.name)


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: Any = None,
    seed: int | None = None,
) -> Tensor:
    """While training, keeps a share `keep_prob` of the inputs, and scales those up."""
    with variable_scope(scope, "Dropout", [inputs]) as own:
        layer = core.Dropout(1 - keep_prob, noise_shape, seed, own.name)
        outputs = layer(convert(inputs), training=is_training, scope=own)
        return collect_named_outputs(outputs_collections, own.name, outputs)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> Tensor:
    """Merges all axes but the first."""
    with op_scope(scope, "Flatten", inputs) as name:
        return collect_named_outputs(outputs_collections, name, core.flatten(convert(inputs)))


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Tensor:
    """The softmax along the last axis."""
    with variable_scope(scope, "softmax", [logits]):
        logits = convert(logits)
        rows = reshape(logits, [-1, last_dimension(logits.shape, 2)])
        # Programs fetch this op by its name, such as "Predictions/Reshape_1".
        outputs = reshape(softmax_ops.softmax(rows), shape(logits))
        outputs.set_shape(logits.shape)
        return outputs


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: Any,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    """A vector for each label, which has `on_value` at that label's place."""
    with op_scope(scope, "OneHotEncoding", labels, num_classes) as name:
        outputs = one_hot(labels, num_classes, on_value, off_value)
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def dense_to_sparse(
    tensor: Any, eos_token: Any = 0, outputs_collections: Any = None, scope: Any = None
) -> SparseTensor:
    """The items that are not `eos_token`."""
    with variable_scope(scope, "dense_to_sparse", [tensor]) as own:
        places = where(not_equal(tensor := convert(tensor), eos_token))
        outputs = SparseTensor(places, gather_nd(tensor, places), shape(tensor, dtypes.int64))
        return collect_named_outputs(outputs_collections, own.name, outputs)


@add_arg_scope
def images_to_sequence(
    inputs: Any,
    data_format: str = "NHWC",
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    """Each row of each image as a sequence: [width, images * height, channels]."""
    with op_scope(scope, "ImagesToSequence", inputs) as name:
        is_last = layer_format(data_format, 2) == "channels_last"
        columns = transpose(inputs, [2, 0, 1, 3] if is_last else [3, 0, 2, 1])
        outputs = reshape(
            columns, [first_dimension(columns.shape), -1, last_dimension(columns.shape)]
        )
        return collect_named_outputs(outputs_collections, name, outputs)


@add_arg_scope
def sequence_to_images(
    inputs: Any,
    height: int,
    output_data_format: str = "channels_last",
    outputs_collections: Any = None,
    scope: str | None = None,
) -> Tensor:
    """Undoes `images_to_sequence`."""
    with op_scope(scope, "SequenceToImages", inputs) as name:
        columns = reshape(
            inputs, [first_dimension(inputs.shape), -1, height, last_dimension(inputs.shape)]
        )
        is_last = checked_format(output_data_format) == "channels_last"
        outputs = transpose(columns, [1, 2, 0, 3] if is_last else [1, 3, 2, 0])
        return collect_named_outputs(outputs_collections, name, outputs)


def scale_gradient(inputs: Any, gradient_multiplier: Any) -> Tensor:
    """`inputs`, through which the gradient flows multiplied."""

    @custom_gradient
    def scaled(x: Tensor) -> Any:
        return identity(x), lambda grad: grad * stop_gradient(convert(gradient_multiplier, x.dtype))

    return scaled(convert(inputs))


def _chain(inputs: Any, layer: Any, calls: Any, default_scope: str, kwargs: dict[str, Any]) -> Any:
    scope = kwargs.pop("scope", None)
    name = scope or getattr(getattr(layer, "func", layer), "__name__", default_scope.lower())
    with variable_scope(scope, default_scope, [inputs]):
        outputs = convert(inputs)
        for number, args in enumerate(calls, 1):
            outputs = layer(outputs, *args, **kwargs, scope=f"{name}_{number}")
        return outputs


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Applies a layer several times, each in a numbered scope."""
    return _chain(inputs, layer, [args] * repetitions, "Repeat", kwargs)


def stack(inputs: Any, layer: Any, stack_args: Any, **kwargs: Any) -> Any:
    """Applies a layer once for each item of `stack_args`, each in a numbered scope."""
    if not isinstance(stack_args, (list, tuple)):
        raise ValueError(f"stack_args must be a list or a tuple, but is {stack_args!r}.")
    calls = [args if isinstance(args, (list, tuple)) else [args] for args in stack_args]
    return _chain(inputs, layer, calls, "Stack", kwargs)


def legacy_fully_connected(
    x: Any,
    num_output_units: int,
    activation_fn: Any = None,
    weight_init: Any = XAVIER,
    bias_init: Any = ZEROS,
    name: Any = None,
    weight_collections: Any = (GraphKeys.WEIGHTS,),
    bias_collections: Any = (GraphKeys.BIASES,),
    output_collections: Any = (GraphKeys.ACTIVATIONS,),
    trainable: bool = True,
    weight_regularizer: Any = None,
    bias_regularizer: Any = None,
) -> Tensor:
    """The oldest dense layer, whose variables are named "weights" and "bias"."""

    def make(name: str, dims: Any, initializer: Any, regularizer: Any, collections: Any) -> Any:
        keys = list(dict.fromkeys([*(collections or ()), GraphKeys.GLOBAL_VARIABLES]))
        return get_variable(name, dims, x.dtype, initializer, regularizer, trainable, keys)

    with variable_scope(name, "fully_connected", [x := convert(x)]):
        dims = [last_dimension(x.shape, 2), num_output_units]
        y = tensordot(
            x, make("weights", dims, weight_init, weight_regularizer, weight_collections), 1
        )
        if bias_init is not None:
            y += make("bias", dims[1:], bias_init, bias_regularizer, bias_collections)
        y = y if activation_fn is None else activation_fn(y)
        add_to_collections(output_collections or (), y)
        return y


legacy_linear = partial(legacy_fully_connected, activation_fn=None)
legacy_relu = partial(legacy_fully_connected, activation_fn=activations.relu)
