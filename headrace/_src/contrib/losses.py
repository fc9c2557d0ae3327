"""`tf.contrib.losses`. Predictions come before labels, and weights match the leading axes."""

from __future__ import annotations

from typing import Any

from headrace._src.contrib.framework.arg_scopes import add_arg_scope
from headrace._src.core import dtypes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.library import losses as core
from headrace._src.ops import filling
from headrace._src.ops.binary import subtract
from headrace._src.ops.casts import cast
from headrace._src.ops.reductions import reduce_sum, reduce_variance
from headrace._src.ops.shaping import rank, squeeze
from headrace._src.tf1.metrics.state import paired, without_extra_axis


def _aligned(weights: Any, losses: Tensor) -> Tensor:
    """The weights with the rank of the losses."""
    weights = without_extra_axis(cast(weights, dtypes.float32), losses)
    if weights.ndim is None or (losses.ndim is None and weights.ndim):
        raise ValueError("The ranks of the losses and of their weights must be known.")
    return weights[(..., *[None] * (losses.ndim - weights.ndim))] if weights.ndim else weights


def compute_weighted_loss(losses: Any, weights: Any = 1.0, scope: str | None = None) -> Tensor:
    """The weighted sum of the losses, over the number whose weight is not 0."""
    return core.compute_weighted_loss(losses, _aligned(weights, convert(losses)), scope)


def _reweighted(loss: Any, labels: Any, predictions: Any, weights: Any, **options: Any) -> Tensor:
    each = loss(labels, predictions, loss_collection=None, reduction=core.Reduction.NONE, **options)
    return compute_weighted_loss(each, weights, options["scope"])


def absolute_difference(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    """The L1 loss."""
    return _reweighted(core.absolute_difference, labels, predictions, weights, scope=scope)


def mean_squared_error(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    """The squared error."""
    return _reweighted(core.mean_squared_error, labels, predictions, weights, scope=scope)


def log_loss(
    predictions: Any,
    labels: Any = None,
    weights: Any = 1.0,
    epsilon: float = 1e-7,
    scope: str | None = None,
) -> Tensor:
    """The cross entropy of probabilities."""
    return _reweighted(core.log_loss, labels, predictions, weights, epsilon=epsilon, scope=scope)


def sigmoid_cross_entropy(
    logits: Any,
    multi_class_labels: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
) -> Tensor:
    """The cross entropy of independent classes."""
    options = {"label_smoothing": label_smoothing, "scope": scope}
    return _reweighted(core.sigmoid_cross_entropy, multi_class_labels, logits, weights, **options)


def softmax_cross_entropy(
    logits: Any,
    onehot_labels: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
) -> Tensor:
    """The cross entropy of exclusive classes."""
    options = {"label_smoothing": label_smoothing, "scope": scope}
    return _reweighted(core.softmax_cross_entropy, onehot_labels, logits, weights, **options)


def sparse_softmax_cross_entropy(
    logits: Any, labels: Any, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    """The cross entropy against class numbers."""
    return _reweighted(core.sparse_softmax_cross_entropy, labels, logits, weights, scope=scope)


def cosine_distance(
    predictions: Any,
    labels: Any = None,
    axis: Any = None,
    weights: Any = 1.0,
    scope: str | None = None,
    dim: Any = None,
) -> Tensor:
    """One less the dot product along `axis` of vectors that have unit length already."""
    each = core.cosine_distance(
        labels, predictions, axis, 1.0, scope, None, core.Reduction.NONE, dim
    )
    return compute_weighted_loss(squeeze(each, [dim if axis is None else axis]), weights, scope)


def hinge_loss(logits: Any, labels: Any = None, scope: str | None = None) -> Tensor:
    """How far each logit falls short of a margin of 1. It is neither reduced nor collected."""
    return core.hinge_loss(labels, logits, 1.0, scope, None, core.Reduction.NONE)


def mean_pairwise_squared_error(
    predictions: Any, labels: Any = None, weights: Any = 1.0, scope: str | None = None
) -> Tensor:
    """The weighted sum over examples of twice the variance of an example's errors."""
    with op_scope(scope, "mean_pairwise_squared_error", predictions, labels, weights):
        errors = subtract(*paired(predictions, labels, dtypes.float32))
        variances = reduce_variance(errors, filling.range(1, rank(errors)))
        core.add_loss(
            loss := reduce_sum(2 * variances * cast(weights, dtypes.float32), name="value")
        )
        return loss


@add_arg_scope
def add_loss(loss: Any, loss_collection: str | None = GraphKeys.LOSSES) -> None:
    """Adds `loss` to a collection."""
    core.add_loss(loss, loss_collection)
