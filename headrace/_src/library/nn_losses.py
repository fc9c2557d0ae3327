"""The losses of `tf.nn` that are built from other ops."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.frontend import replication
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, convert_all, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    arguments,
    assertions,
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


def _alike(logits: Any, labels: Any, names: tuple[str, str] = ("logits", "labels")) -> list[Tensor]:
    softmax.check_given(labels, logits)
    logits, labels = convert_all(logits, labels, names=names)
    shapes.merge(logits.spec.shape, labels.spec.shape, f"The shapes of {' and '.join(names)}")
    return [logits, labels]


def _softplus_parts(x: Tensor, negative: Tensor, positive: Tensor) -> tuple[Tensor, Tensor]:
    """`negative * softplus(x) + positive * softplus(-x)` is the first, plus the second times
    `negative + positive`. Neither overflows, and a weight of 0 cancels an infinite `x`.

    Both branch the same way at 0, where `maximum` and `abs` would give the wrong gradient.
    """
    is_above = x >= 0
    large = binary.multiply_no_nan(x, logic.where(is_above, negative, -positive))
    return large, unary.log1p(unary.exp(logic.where(is_above, -x, x)))


def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The cross entropy of each `sigmoid(logits)` against its probability in `labels`."""
    with op_scope(name, "logistic_loss", logits, labels) as scope:
        logits, labels = _alike(logits, labels)
        return binary.add(*_softplus_parts(logits, 1 - labels, labels), name=scope)


def weighted_cross_entropy_with_logits(
    labels: Any, logits: Any, pos_weight: Any, name: str | None = None
) -> Tensor:
    """`sigmoid_cross_entropy_with_logits`, with its positive term scaled by `pos_weight`."""
    with op_scope(name, "logistic_loss", logits, labels) as scope:
        logits, labels = _alike(logits, labels)
        negative, positive = 1 - labels, labels * pos_weight
        large, small = _softplus_parts(logits, negative, positive)
        return binary.add(large, (negative + positive) * small, name=scope)


def weighted_cross_entropy_with_logits_v1(
    labels: Any = None,
    logits: Any = None,
    pos_weight: Any = None,
    name: str | None = None,
    targets: Any = None,
) -> Tensor:
    labels = arguments.either("labels", labels, "targets", targets)
    return weighted_cross_entropy_with_logits(labels, logits, pos_weight, name)


def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """The Poisson negative log likelihood. The full loss adds Stirling's `log(targets!)`."""
    with op_scope(name, "log_poisson_loss", log_input, targets):
        log_rate, counts = _alike(log_input, targets, ("log_input", "targets"))
        loss = unary.exp(log_rate) - binary.multiply_no_nan(log_rate, counts)
        if not compute_full_loss:
            return loss
        exact = (counts >= 0) & (counts <= 1)
        n = logic.where(exact, filling.ones_like(counts), counts)
        stirling = n * unary.log(n) - n + 0.5 * unary.log(2 * math.pi * n)
        return loss + logic.where(exact, filling.zeros_like(counts), stirling)


def zero_fraction(value: Any, name: str | None = None) -> Tensor:
    """The fraction of the items that are zero, as a float32. NaN if there are none at all."""
    with op_scope(name, "zero_fraction", value):
        x = convert(value, name="value")
        is_zero = casts.cast(logic.equal(x, filling.zeros([], x.dtype)), dtypes.float32)
        return sources.identity(reductions.reduce_mean(is_zero), "fraction")


def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    """The weighted sum of the losses, over the batch size: by default theirs, in each replica."""
    losses = convert(per_example_loss)
    if global_batch_size is None:
        global_batch_size = shaping.shape(losses)[0] * _replica_count("compute_average_loss")
    size = convert(global_batch_size)
    shapes.merge(size.spec.shape, (), "The shapes of global_batch_size and a scalar")
    if sample_weight is not None:
        weights = casts.cast(sample_weight, losses.dtype)
        if weights.spec.rank and losses.spec.rank:  # A last axis of 1 may be on either alone.
            if weights.spec.rank == losses.spec.rank + 1:
                weights = shaping.squeeze(weights, [-1])
            elif weights.spec.rank == losses.spec.rank - 1:
                weights = shaping.expand_dims(weights, -1)
        losses *= weights
    checks = []
    if size.spec.constant is None or size.spec.constant < 0:
        checks = [assertions.require(size >= 0, ["global_batch_size must not be negative:", size])]
    with scopes.control_dependencies(checks):
        return binary.divide_no_nan(reductions.reduce_sum(losses), casts.cast(size, losses.dtype))


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    """This replica's share of the sum of losses that every replica computes."""
    return reductions.reduce_sum(regularization_loss) / _replica_count("scale_regularization_loss")


def _replica_count(function: str) -> int:
    mode = replication.current.mode
    if mode.strategy is not None and mode.replica is None:
        raise RuntimeError(f"Under a strategy, call {function} inside strategy.run.")
    return 1 if mode.replica is None else mode.replica.num_replicas_in_sync
