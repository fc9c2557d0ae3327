"""Losses that draw the embeddings of one class together, and push those of others apart."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse.tensor import to_dense
from headrace._src.ops.activations import relu
from headrace._src.ops.binary import minimum, squared_difference, truediv
from headrace._src.ops.casts import cast
from headrace._src.ops.filling import eye, meshgrid
from headrace._src.ops.joining import stack
from headrace._src.ops.logic import equal, where
from headrace._src.ops.matmul import matmul
from headrace._src.ops.printing import print_v1
from headrace._src.ops.reductions import (
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_sum,
)
from headrace._src.ops.shaping import reshape, shape, transpose
from headrace._src.ops.softmax import softmax_cross_entropy_with_logits_v1
from headrace._src.ops.unary import sqrt, square


def pairwise_distance(feature: Any, squared: bool = False) -> Tensor:
    """The distance of each row from each other."""
    lengths = reduce_sum(square(feature), 1, keepdims=True)
    squares = lengths + transpose(lengths) - 2 * matmul(feature, feature, transpose_b=True)
    is_apart = (squares > 0) & ~eye(shape(feature)[0], dtype=dtypes.bool_)
    # The root's gradient is infinite at zero.
    return where(is_apart, squares if squared else sqrt(where(is_apart, squares, 1.0)), 0.0)


def _pairs(labels: Any) -> tuple[Tensor, Tensor]:
    """Which two different examples have the same label, and which two have not."""
    same = equal(reshape(labels, [-1, 1]), reshape(labels, [1, -1]))
    return same & ~eye(shape(same)[0], dtype=dtypes.bool_), ~same


def _mean_over(mask: Tensor, values: Tensor, name: str) -> Tensor:
    weights = cast(mask, values.dtype)
    return truediv(reduce_sum(values * weights), reduce_sum(weights), name=name)


def contrastive_loss(
    labels: Any, embeddings_anchor: Any, embeddings_positive: Any, margin: float = 1.0
) -> Tensor:
    """The squared distance of pairs labelled 1, and what those labelled 0 lack of `margin`."""
    distances = sqrt(reduce_sum(squared_difference(embeddings_anchor, embeddings_positive), 1))
    alike = cast(labels, distances.dtype)
    each = alike * square(distances) + (1 - alike) * square(relu(margin - distances))
    return reduce_mean(each, name="contrastive_loss")


def triplet_semihard_loss(labels: Any, embeddings: Any, margin: float = 1.0) -> Tensor:
    """For each positive pair, the rival is the nearest negative beyond it, or the farthest."""
    distances, (positive, negative) = pairwise_distance(embeddings, True), _pairs(labels)
    candidates = distances[:, None, :]
    beyond = negative[:, None, :] & (candidates > distances[:, :, None])
    nearest = reduce_min(where(beyond, candidates, distances.dtype.max), 2)
    farthest = reduce_max(where(negative, distances, 0.0), 1, keepdims=True)
    rivals = where(reduce_any(beyond, 2), nearest, farthest)
    return _mean_over(positive, relu(margin + distances - rivals), "triplet_semihard_loss")


def lifted_struct_loss(labels: Any, embeddings: Any, margin: float = 1.0) -> Tensor:
    """Each positive pair against a soft maximum over the negatives of both its members."""
    distances, (positive, negative) = pairwise_distance(embeddings), _pairs(labels)
    each = reduce_logsumexp(where(negative, margin - distances, distances.dtype.min), 1)
    both = reduce_logsumexp(stack(meshgrid(each, each)), 0)
    return _mean_over(positive, square(relu(both + distances)) / 2, "liftedstruct_loss")


def _npairs(
    overlaps: Tensor, anchors: Any, positives: Any, reg_lambda: float, print_losses: bool
) -> Tensor:
    targets = overlaps / reduce_sum(overlaps, 1, keepdims=True)
    logits = matmul(anchors, positives, transpose_b=True)
    entropy = reduce_mean(softmax_cross_entropy_with_logits_v1(targets, logits))
    penalty = reg_lambda / 4 * reduce_mean(reduce_sum(square(anchors) + square(positives), 1))
    if print_losses:
        entropy = print_v1(entropy, ["cross entropy:", entropy, "l2loss:", penalty])
    return entropy + penalty


def npairs_loss(
    labels: Any,
    embeddings_anchor: Any,
    embeddings_positive: Any,
    reg_lambda: float = 0.002,
    print_losses: bool = False,
) -> Tensor:
    """The cross entropy of telling each anchor's positives from the other anchors'."""
    same = cast(~_pairs(labels)[1], dtypes.float32)
    return _npairs(same, embeddings_anchor, embeddings_positive, reg_lambda, print_losses)


def npairs_loss_multilabel(
    sparse_labels: Any,
    embeddings_anchor: Any,
    embeddings_positive: Any,
    reg_lambda: float = 0.002,
    print_losses: bool = False,
) -> Tensor:
    """`npairs_loss` by the number of shared labels, from a sparse row of each example's flags."""
    flags = stack([reshape(cast(to_dense(row), dtypes.float32), [-1]) for row in sparse_labels])
    overlaps = reduce_sum(minimum(flags[:, None], flags), -1)
    return _npairs(overlaps, embeddings_anchor, embeddings_positive, reg_lambda, print_losses)
