"""What all metrics share: their variables, their collections, and how inputs line up."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from headrace._src.core import dtypes, shapes
from headrace._src.frontend.variable_functions import assign_add
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph.building import convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.scopes import GraphKeys, add_to_collections, control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.library import losses
from headrace._src.ops.casts import cast
from headrace._src.ops.filling import ones, ones_like, zeros
from headrace._src.ops.joining import concat
from headrace._src.ops.logic import equal
from headrace._src.ops.shaping import broadcast_to, expand_dims, rank, reshape, shape, squeeze
from headrace._src.ops.sources import identity

Metric = tuple[Tensor, Any]
"""The value so far, and the op that takes in a batch and gives the new value."""


def metric_variable(
    shape: Any,
    dtype: Any,
    validate_shape: bool = True,
    name: str | None = None,
    declared: Any = None,
) -> Variable:
    """A local variable that starts at zero. One that grows has a `declared` shape."""
    if executing_eagerly():
        raise RuntimeError("TensorFlow 1's metrics need a graph, but eager execution is enabled.")
    return VariableV1(
        lambda: zeros(shape, dtype),
        trainable=False,
        collections=[GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES],
        validate_shape=validate_shape,
        name=name,
        shape=declared,
        synchronization=VariableSynchronization.ON_READ,
        aggregation=VariableAggregation.SUM,
    )


class Total(NamedTuple):
    """A running sum, before and after a batch."""

    before: Any
    after: Any


def running_total(name: str, amount: Tensor, dims: Any = (), needs: Iterable[Any] = ()) -> Total:
    """Sums `amount` over the batches, each time after the ops in `needs`."""
    variable = metric_variable(dims, amount.dtype, name=name)
    with control_dependencies([amount, *needs]):
        return Total(variable, assign_add(variable, amount))


def collected(
    value: Any, update: Any, metrics_collections: Any, updates_collections: Any
) -> Metric:
    """The metric, with its two parts added to their collections."""
    add_to_collections(metrics_collections or (), value)
    add_to_collections(updates_collections or (), update)
    return value, update


def metric_of(formula: Callable[..., Any], totals: Iterable[Any], *collections: Any) -> Metric:
    """The metric that a formula gives of some totals, or of other metrics."""
    before, after = zip(*totals, strict=True)
    value = identity(formula(*map(convert, before)), name="value")
    return collected(value, identity(formula(*map(convert, after)), name="update_op"), *collections)


def without_extra_axis(x: Tensor, other: Tensor) -> Tensor:
    """`x` without its last axis, if that has size 1 and `x` has one axis more than `other`."""
    dims = x.spec.shape
    if dims is not None and (not dims or dims[-1] not in (1, None)):
        return x
    if dims is not None and other.ndim is not None:
        return squeeze(x, [-1]) if len(dims) == other.ndim + 1 else x
    extra = cast(equal(rank(x), rank(other) + 1), dtypes.int32)
    return reshape(x, shape(x)[: rank(x) - extra])


def same_rank(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    """Both, without a last axis of size 1 that only one of them has."""
    if labels is None or predictions is None:
        raise ValueError("A metric needs both labels and predictions, but one of them is None.")
    labels, predictions = convert(labels), convert(predictions)
    return without_extra_axis(labels, predictions), without_extra_axis(predictions, labels)


def paired(labels: Any, predictions: Any, dtype: Any = None) -> tuple[Tensor, Tensor]:
    """Both, with one shape, and cast to `dtype` if that is given."""
    labels, predictions = same_rank(labels, predictions)
    shapes.merge(labels.spec.shape, predictions.spec.shape, "The shapes of labels and predictions")
    return (
        (labels, predictions) if dtype is None else (cast(labels, dtype), cast(predictions, dtype))
    )


def weights_for(values: Tensor, weights: Any, dtype: Any = dtypes.float32) -> Tensor:
    """A weight for each value. Weights may lack a last axis, or have an extra one of size 1."""
    if weights is None:
        return ones_like(values, dtype)
    weights = without_extra_axis(cast(convert(weights), dtype), values)
    if weights.ndim is None or values.ndim is None:
        missing = cast(equal(rank(weights) + 1, rank(values)), dtypes.int32)
        weights = reshape(weights, concat([shape(weights), ones([missing], dtypes.int32)], 0))
    elif weights.ndim and weights.ndim + 1 == values.ndim:
        weights = expand_dims(weights, -1)
    losses.check_weights(weights.spec.shape, values.spec.shape)
    return broadcast_to(weights, shape(values))
