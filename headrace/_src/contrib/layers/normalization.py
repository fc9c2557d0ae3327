"""Batch, layer, instance and group normalization."""

from __future__ import annotations

from functools import partial
from typing import Any

from headrace._src.contrib.framework.arg_scopes import add_arg_scope
from headrace._src.contrib.framework.model_variables import model_variable
from headrace._src.contrib.layers.collecting import (
    activated,
    collect_variables,
    get_variable_collections,
    model_getter,
)
from headrace._src.contrib.layers.dimensions import channel_dimension, layer_format
from headrace._src.core import dtypes, shapes
from headrace._src.frontend.variable_scope import AUTO_REUSE, get_variable_scope, variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.scopes import GraphKeys, add_to_collections, control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.library import normalization
from headrace._src.ops.joining import concat
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.shaping import reshape, shape, squeeze
from headrace._src.ops.sources import identity
from headrace._src.ops.unary import sqrt, square
from headrace._src.tf1.internals.branches import smart_cond, smart_constant_value
from headrace._src.tf1.internals.training import assign_moving_average
from headrace._src.tf1.layers.core import ONES, ZEROS
from headrace._src.tf1.layers.normalization import BatchNormalization


class _BatchNorm(BatchNormalization):
    """The layer with contrib's options. Its caller decides where the updates go."""

    learned_order = ("beta", "gamma")
    batch_weights: Any = None
    zero_debias = False
    pending: list[Any]

    def _moments(self, x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
        if self.batch_weights is None:
            return super()._moments(x, axes)
        weights = reshape(self.batch_weights, [-1, *[1] * (len(self._spread) - 1)])
        return normalization.weighted_moments(x, axes, weights, keepdims=True)

    def _track(self, variable: Any, value: Tensor, decay: Any, training: Any, x: Tensor) -> None:
        if not (self.zero_debias and variable is self.moving_mean):
            super()._track(variable, value, decay, training, x)
        elif smart_constant_value(training) is not False:
            with variable_scope(get_variable_scope(), reuse=AUTO_REUSE, auxiliary_name_scope=False):
                debiased = partial(assign_moving_average, variable, value, decay)
                self.add_update(smart_cond(training, debiased, lambda: identity(variable)))

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        self.pending.append(updates() if callable(updates) else updates)


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: dict[str, Any] | None = None,
    param_regularizers: dict[str, Any] | None = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    batch_weights: Any = None,
    fused: bool | None = None,
    data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
    renorm_clipping: dict[str, Any] | None = None,
    renorm_decay: Any = 0.99,
    adjustment: Any = None,
) -> Tensor:
    """Batch normalization. With no `updates_collections`, the result waits for the updates."""
    inputs, axis = convert(inputs), 1 if layer_format(data_format, 2) == "channels_first" else -1
    is_plain = batch_weights is None and not renorm and adjustment is None
    # TensorFlow fuses a matrix too, which makes its moving variance the unbiased one.
    as_images = fused is not False and is_plain and inputs.ndim == 2
    is_core = updates_collections == GraphKeys.UPDATE_OPS and batch_weights is None
    is_core &= not (as_images or zero_debias_moving_mean)
    options = {f"{key}_initializer": x for key, x in (param_initializers or {}).items()}
    options |= {f"{key}_regularizer": x for key, x in (param_regularizers or {}).items()}
    getter = model_getter(rename=False)
    with variable_scope(scope, "BatchNorm", [inputs], reuse=reuse, custom_getter=getter) as own:
        layer = (BatchNormalization if is_core else _BatchNorm)(
            -1 if as_images else axis,
            decay,
            epsilon,
            center,
            scale,
            renorm=renorm,
            renorm_clipping=renorm_clipping,
            renorm_momentum=renorm_decay,
            fused=fused if batch_weights is None else False,
            trainable=trainable,
            adjustment=adjustment,
            name=own.name,
            _reuse=reuse,
            **options,
        )
        updates: list[Any] = []
        vars(layer).update(
            batch_weights=batch_weights, zero_debias=zero_debias_moving_mean, pending=updates
        )
        outputs = layer(
            inputs[:, None, None] if as_images else inputs, training=is_training, scope=own
        )
        outputs = squeeze(outputs, [1, 2]) if as_images else outputs
        kinds = ("moving_mean", "moving_variance", "beta", "gamma")
        collect_variables(variables_collections, **{kind: getattr(layer, kind) for kind in kinds})
        outputs = _with_updates(outputs, updates, updates_collections)
        return activated(outputs, activation_fn, outputs_collections, own.name)


def _with_updates(outputs: Tensor, updates: list[Any], collections: Any) -> Tensor:
    if collections is None:
        with control_dependencies(updates):
            return identity(outputs)
    for update in updates if not executing_eagerly() else ():
        add_to_collections(collections, update)
    return outputs


def _shift_and_scale(given: dict[str, Any], dims: Any, spread: Any = None) -> list[Any]:
    """Beta and gamma, or None for one that a layer's arguments do not ask for."""
    found = []
    for name, wanted, start in (("beta", given["center"], ZEROS), ("gamma", given["scale"], ONES)):
        made = None
        if wanted:
            made = model_variable(
                name,
                dims,
                given["inputs"].dtype,
                (given.get("param_initializers") or {}).get(name, start),
                trainable=given["trainable"],
                collections=get_variable_collections(given["variables_collections"], name),
            )
        found.append(made if made is None or spread is None else reshape(made, spread))
    return found


def _standardized(x: Tensor, axes: Any, beta: Any, gamma: Any, epsilon: float) -> Tensor:
    mean, variance = normalization.moments(x, axes, keepdims=True)
    return normalization.batch_normalization(x, mean, variance, beta, gamma, epsilon)


def _known_rank(inputs: Tensor) -> int:
    if inputs.ndim is None:
        raise ValueError(f"The rank of {inputs.name} must be known in order to normalize it.")
    return inputs.ndim


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> Tensor:
    """Normalizes each example over the axes from `begin_norm_axis` on."""
    with variable_scope(scope, "LayerNorm", [inputs], reuse=reuse) as own:
        rank = _known_rank(inputs := convert(inputs))
        first, first_of_params = (
            shapes.normalize_axis(x, rank) for x in (begin_norm_axis, begin_params_axis)
        )
        beta, gamma = _shift_and_scale(locals(), inputs.shape[first_of_params:])
        epsilon = 1e-3 if inputs.dtype is dtypes.float16 else 1e-12
        outputs = _standardized(inputs, list(range(first, rank)), beta, gamma, epsilon)
        return activated(outputs, activation_fn, outputs_collections, own.name)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: dict[str, Any] | None = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> Tensor:
    """Normalizes each channel of each example."""
    with variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse) as own:
        rank = _known_rank(inputs := convert(inputs))
        axis = 1 if layer_format(data_format, 2) == "channels_first" else rank - 1
        spread = [-1, *[1] * (rank - axis - 1)]
        beta, gamma = _shift_and_scale(
            locals(), [channel_dimension(inputs.shape, data_format)], spread
        )
        outputs = _standardized(
            inputs, [a for a in range(1, rank) if a != axis], beta, gamma, epsilon
        )
        return activated(outputs, activation_fn, outputs_collections, own.name)


@add_arg_scope
def group_norm(
    inputs: Any,
    groups: int = 32,
    channels_axis: int = -1,
    reduction_axes: Any = (-3, -2),
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: dict[str, Any] | None = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
    mean_close_to_zero: bool = False,
) -> Tensor:
    """Normalizes each group of channels. `mean_close_to_zero` only permits a less exact sum."""
    rank = _known_rank(inputs := convert(inputs))
    axis, *others = (shapes.normalize_axis(x, rank) for x in (channels_axis, *reduction_axes))
    channels = inputs.shape.as_list()[axis]
    if channels is None or channels % groups or axis in others:
        raise ValueError(
            f"Axis {axis} of {inputs.shape} must divide into {groups} groups, and not be reduced."
        )
    with variable_scope(scope, "GroupNorm", [inputs], reuse=reuse) as own:
        split, sizes = [groups, channels // groups], shape(inputs)
        grouped = reshape(inputs, concat([sizes[:axis], split, sizes[axis + 1 :]], 0))
        beta, gamma = _shift_and_scale(locals(), [channels], [*split, *[1] * (rank - axis - 1)])
        axes = [axis + 1, *(other + (other > axis) for other in others)]
        outputs = reshape(_standardized(grouped, axes, beta, gamma, epsilon), sizes)
        outputs.set_shape(inputs.shape)
        return activated(outputs, activation_fn, outputs_collections, own.name)


@add_arg_scope
def unit_norm(inputs: Any, dim: int, epsilon: float = 1e-7, scope: Any = None) -> Tensor:
    """Scales the vectors along `dim` to length 1."""
    with variable_scope(scope, "UnitNorm", [inputs]):
        return inputs / sqrt(epsilon + reduce_sum(square(inputs), dim, keepdims=True))
