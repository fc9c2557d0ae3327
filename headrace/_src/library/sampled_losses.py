"""Losses over very many classes, estimated from the true ones and a few that are drawn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import embedding, nn_losses
from headrace._src.ops import filling, joining, logic, matmul, reductions, shaping, softmax, unary
from headrace._src.ops.casts import cast
from headrace._src.ops.sampling import candidates
from headrace._src.ops.sources import stop_gradient


def _sampled_loss(
    loss: Callable[..., Tensor],
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Any,
    remove_accidental_hits: bool,
    partition_strategy: str,
    name: str | None,
    seed: int | None = None,
) -> Tensor:
    def rows(table: Any, ids: Tensor) -> Tensor:
        return cast(embedding.embedding_lookup_v1(table, ids, partition_strategy), inputs.dtype)

    with op_scope(name, "sampled_loss", labels, inputs):
        inputs, labels = convert(inputs, name="inputs"), cast(labels, dtypes.int64)
        if sampled_values is None:
            sampled_values = candidates.log_uniform_candidate_sampler(
                labels, num_true, num_sampled, True, num_classes, seed
            )
        sampled, *counts = map(stop_gradient, sampled_values)
        sampled, labels = cast(sampled, dtypes.int64), shaping.reshape(labels, [-1, num_true])
        true_odds, drawn_odds = (unary.log(cast(count, inputs.dtype)) for count in counts)
        true = reductions.reduce_sum(rows(weights, labels) * inputs[:, None], 2)
        true += rows(biases, labels) - true_odds
        drawn = matmul.matmul(inputs, rows(weights, sampled), transpose_b=True)
        drawn += rows(biases, sampled) - drawn_odds
        if remove_accidental_hits:
            is_hit = reductions.reduce_any(logic.equal(labels[:, :, None], sampled), 1)
            drawn = logic.where(is_hit, convert(drawn.dtype.min, drawn.dtype), drawn)
        targets = joining.concat([filling.ones_like(true) / num_true, filling.zeros_like(drawn)], 1)
        return loss(labels=targets, logits=joining.concat([true, drawn], 1))


def _logistic(labels: Tensor, logits: Tensor) -> Tensor:
    return reductions.reduce_sum(nn_losses.sigmoid_cross_entropy_with_logits(labels, logits), 1)


def nce_loss_v1(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    given = weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values
    return _sampled_loss(_logistic, *given, remove_accidental_hits, partition_strategy, name)


def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: str | None = "nce_loss",
) -> Tensor:
    """Noise-contrastive estimation: the logistic loss of telling true classes from drawn ones."""
    given = weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values
    return nce_loss_v1(*given, remove_accidental_hits, "div", name)


def sampled_softmax_loss_v1(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    given = weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values
    loss = softmax.softmax_cross_entropy_with_logits
    return _sampled_loss(loss, *given, remove_accidental_hits, partition_strategy, name, seed)


def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: int | None = None,
    name: str | None = "sampled_softmax_loss",
) -> Tensor:
    """The softmax loss among the true classes and `num_sampled` drawn ones."""
    given = weights, biases, labels, inputs, num_sampled, num_classes, num_true, sampled_values
    return sampled_softmax_loss_v1(*given, remove_accidental_hits, "div", name, seed)
