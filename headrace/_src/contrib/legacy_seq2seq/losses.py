"""The losses of lists of logits, and models for several lengths."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend.variable_scope import get_variable_scope, variable_scope
from headrace._src.graph.building import op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, reductions, shaping, softmax

_EPSILON = 1e-12


def _cross_entropy(labels: Any, logits: Any) -> Tensor:
    return softmax.sparse_softmax_cross_entropy_with_logits(shaping.reshape(labels, [-1]), logits)


def sequence_loss_by_example(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """Each row's weighted cross-entropy, summed over the steps or divided by its weights' sum."""
    if len(counts := {len(logits), len(targets), len(weights)}) > 1:
        raise ValueError(f"logits, targets and weights must be as long, not {sorted(counts)}.")
    loss = softmax_loss_function or _cross_entropy
    with op_scope(name, "sequence_loss_by_example", logits, targets, weights):
        rows = zip(logits, targets, weights, strict=True)
        total = binary.add_n([loss(labels=y, logits=x) * weight for x, y, weight in rows])
        return total / (binary.add_n(weights) + _EPSILON) if average_across_timesteps else total


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The sum or the mean of `sequence_loss_by_example`."""
    with op_scope(name, "sequence_loss", logits, targets, weights):
        options = average_across_timesteps, softmax_loss_function
        total = reductions.reduce_sum(sequence_loss_by_example(logits, targets, weights, *options))
        if not average_across_batch:
            return total
        return total / casts.cast(shaping.shape(targets[0])[0], total.dtype)


def model_with_buckets(
    encoder_inputs: Any,
    decoder_inputs: Any,
    targets: Any,
    weights: Any,
    buckets: Any,
    seq2seq: Any,
    softmax_loss_function: Any = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[Tensor]]:
    """The outputs and the loss of `seq2seq` for each pair of lengths, all on the same variables."""
    given = {"encoder_inputs": encoder_inputs, "targets": targets, "weights": weights}
    for (what, items), least in zip(given.items(), (*buckets[-1], buckets[-1][1]), strict=True):
        if len(items) < least:
            raise ValueError(f"The last bucket needs {least} {what}, but there are {len(items)}.")
    loss = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[Any] = []
    losses = []
    with op_scope(name, "model_with_buckets", encoder_inputs):
        for source, target in buckets:
            with variable_scope(get_variable_scope(), reuse=bool(outputs)):
                outputs.append(seq2seq(encoder_inputs[:source], decoder_inputs[:target])[0])
                expected = targets[:target], weights[:target]
                losses.append(
                    loss(outputs[-1], *expected, softmax_loss_function=softmax_loss_function)
                )
    return outputs, losses
