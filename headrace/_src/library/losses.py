"""TensorFlow 1's `tf.losses`: weighted, reduced, and kept in a collection."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.tensor import Tensor
from headrace._src.library import nn_losses
from headrace._src.ops import (
    activations,
    arguments,
    binary,
    casts,
    filling,
    logic,
    reductions,
    shaping,
    softmax,
    sources,
    unary,
)


class Reduction:
    """The ways to reduce weighted losses. All but NONE and SUM divide their sum by something."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return tuple(value for key, value in vars(Reduction).items() if key.isupper())

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in cls.all():
            raise ValueError(f"reduction must be one of {sorted(set(cls.all()))}, but is {key!r}.")


_LOSSES = scopes.GraphKeys.LOSSES
_BY_NONZERO = Reduction.SUM_BY_NONZERO_WEIGHTS


# Collections


def add_loss(loss: Any, loss_collection: str | None = _LOSSES) -> None:
    """Adds `loss` to a collection, unless that is None or ops run eagerly."""
    if loss_collection and not executing_eagerly():
        scopes.add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> list[Any]:
    """The losses in a collection."""
    return scopes.get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Any]:
    """The losses that variables' regularizers made."""
    return scopes.get_collection(scopes.GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    """The sum of the regularization losses."""
    losses = get_regularization_losses(scope)
    return binary.add_n(losses, name=name) if losses else sources.constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of all the losses."""
    extra = get_regularization_losses(scope) if add_regularization_losses else []
    return binary.add_n(get_losses(scope) + extra, name=name)


# Weighting


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """`losses * weights`, reduced. `weights` is a scalar, or has the rank of `losses`."""
    Reduction.validate(reduction)
    with op_scope(scope, "weighted_loss", losses, weights):
        losses, weights = convert(losses), casts.cast(convert(weights), dtypes.float32)
        check_weights(weights.spec.shape, losses.spec.shape)
        weights = shaping.broadcast_to(weights, shaping.shape(losses))
        loss = _reduced(casts.cast(losses, dtypes.float32) * weights, weights, reduction)
        loss = casts.cast(loss, losses.dtype)
        add_loss(loss, loss_collection)
        return loss


def check_weights(weights: shapes.Shape, losses: shapes.Shape) -> None:
    """Raises a ValueError unless the weights are a scalar, or broadcast without gaining axes."""
    if not weights or losses is None:
        return
    if not shapes.compatible(tuple(None if n == 1 else n for n in weights), losses):
        raise ValueError(
            f"weights of shape {shapes.describe(weights)} cannot be broadcast to values of shape "
            f"{shapes.describe(losses)}. They must be a scalar, or have the same rank."
        )


def _reduced(weighted: Tensor, weights: Tensor, reduction: str) -> Tensor:
    if reduction == Reduction.NONE:
        return weighted
    total = reductions.reduce_sum(weighted)
    if reduction == Reduction.SUM:
        return total
    if reduction == Reduction.SUM_OVER_BATCH_SIZE:
        count = casts.cast(shaping.size(weighted), total.dtype)
    elif reduction == Reduction.MEAN:
        count = reductions.reduce_sum(weights)
    else:
        count = reductions.reduce_sum(casts.cast(logic.not_equal(weights, 0), total.dtype))
    return binary.divide_no_nan(total, count, name="value")


# The losses


def _pair(labels: Any, predictions: Any, dtype: Any = dtypes.float32) -> tuple[Tensor, Tensor]:
    """Both as tensors of one shape, and of `dtype`, or if that is None, of the predictions' own."""
    if labels is None or predictions is None:
        raise ValueError("A loss needs both labels and predictions, but one of them is None.")
    labels, predictions = convert(labels), convert(predictions)
    shapes.merge(labels.spec.shape, predictions.spec.shape, "The shapes of labels and predictions")
    dtype = dtype or predictions.dtype
    return casts.cast(labels, dtype), casts.cast(predictions, dtype)


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The L1 loss."""
    with op_scope(scope, "absolute_difference", predictions, labels, weights) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = unary.abs(predictions - labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The squared error."""
    with op_scope(scope, "mean_squared_error", predictions, labels, weights) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = binary.squared_difference(predictions, labels)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def mean_pairwise_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
) -> Tensor:
    """The sum over examples of the mean squared difference between two of an example's errors."""
    with op_scope(scope, "mean_pairwise_squared_error", predictions, labels, weights):
        labels, predictions = _pair(labels, predictions)
        errors, weights = predictions - labels, casts.cast(weights, dtypes.float32)
        check_weights(weights.spec.shape, errors.spec.shape)
        present = casts.cast(logic.not_equal(weights, 0), errors.dtype) * filling.ones_like(errors)
        rest = filling.range(1, shaping.rank(errors))
        count, total, squares = (
            reductions.reduce_sum(x, rest, keepdims=True) for x in (present, errors, errors**2)
        )
        spread = binary.divide_no_nan(squares, binary.maximum(count - 1, 0))
        shift = binary.divide_no_nan(total**2, binary.maximum(count * (count - 1), 0))
        loss = reductions.reduce_sum(2 * (spread - shift) * weights, name="value")
        add_loss(loss, loss_collection)
        return loss


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond it."""
    with op_scope(scope, "huber_loss", predictions, labels, weights) as scope:
        labels, predictions = _pair(labels, predictions)
        error = unary.abs(predictions - labels)
        near = binary.minimum(error, delta)
        losses = 0.5 * near * near + (error - near) * delta
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: Any = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross entropy of probabilities."""
    with op_scope(scope, "log_loss", predictions, labels, weights) as scope:
        labels, predictions = _pair(labels, predictions)
        hit, miss = unary.log(predictions + epsilon), unary.log(1 - predictions + epsilon)
        losses = -(labels * hit) - (1 - labels) * miss
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """How far each logit falls short of a margin of 1, for labels of 0 and 1."""
    with op_scope(scope, "hinge_loss", logits, labels, weights) as scope:
        labels, logits = _pair(labels, logits)
        losses = activations.relu(1 - (2 * labels - 1) * logits)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def cosine_distance(
    labels: Any,
    predictions: Any,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
    dim: Any = None,
) -> Tensor:
    """One less the dot product along `axis` of vectors that have unit length already."""
    with op_scope(scope, "cosine_distance_loss", predictions, labels, weights) as scope:
        if (axis := arguments.either("axis", axis, "dim", dim)) is None:
            raise ValueError("cosine_distance needs an axis.")
        labels, predictions = _pair(labels, predictions)
        losses = 1 - reductions.reduce_sum(predictions * labels, axis, keepdims=True)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross entropy of independent classes. Smoothing moves the labels towards one half."""
    with op_scope(
        scope, "sigmoid_cross_entropy_loss", logits, multi_class_labels, weights
    ) as scope:
        labels, logits = _pair(multi_class_labels, logits, None)
        if label_smoothing > 0:
            labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
        losses = nn_losses.sigmoid_cross_entropy_with_logits(labels, logits, "xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross entropy of exclusive classes. Smoothing moves the labels towards uniform."""
    with op_scope(scope, "softmax_cross_entropy_loss", logits, onehot_labels, weights) as scope:
        labels, logits = _pair(onehot_labels, logits, None)
        if label_smoothing > 0:
            classes = casts.cast(shaping.shape(labels)[-1], labels.dtype)
            labels = labels * (1 - label_smoothing) + label_smoothing / classes
        labels = sources.stop_gradient(labels, "labels_stop_gradient")
        losses = softmax.softmax_cross_entropy_with_logits(labels, logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _BY_NONZERO,
) -> Tensor:
    """The cross entropy against class numbers. Labels and weights may end in an axis of 1."""
    with op_scope(scope, "sparse_softmax_cross_entropy_loss", logits, labels, weights) as scope:
        softmax.check_given(labels, logits)
        logits = convert(logits)
        labels, weights = (_one_per_row(convert(x), logits) for x in (labels, weights))
        losses = softmax.sparse_softmax_cross_entropy_with_logits(labels, logits, "xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def _one_per_row(x: Tensor, logits: Tensor) -> Tensor:
    """`x` without its last axis, if it has as many as `logits`."""
    if x.ndim is None or logits.ndim is None:
        return shaping.reshape(x, shaping.shape(x)[: shaping.rank(logits) - 1])
    return shaping.squeeze(x, [-1]) if x.ndim == logits.ndim else x
