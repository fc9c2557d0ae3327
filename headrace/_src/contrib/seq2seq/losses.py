"""The loss of a batch of sequences."""

from __future__ import annotations

from typing import Any

from headrace._src.contrib.seq2seq.feeding import with_rank
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, logic, reductions, shaping, softmax
from headrace._src.ops.shaping import size_of


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Tensor:
    """The weighted cross-entropy of each step, reduced along the axes that are asked for.

    An average divides by the sum of the weights, and a sum by the number that are not zero.
    """
    averaged = average_across_batch, average_across_timesteps
    summed = sum_over_batch, sum_over_timesteps
    if any(averaged) and any(summed):
        raise ValueError("To use a sum_over option, switch off both average_across options.")
    with op_scope(name, "sequence_loss", logits, targets, weights):
        logits, targets = with_rank(logits, 3, "logits"), with_rank(targets, 2, "targets")
        weights = with_rank(convert(weights, hint=logits.dtype), 2, "weights")
        loss = softmax_loss_function or softmax.sparse_softmax_cross_entropy_with_logits
        rows = shaping.reshape(logits, [-1, size_of(logits, 2)])
        losses = loss(labels=shaping.reshape(targets, [-1]), logits=rows)
        losses = shaping.reshape(losses, [size_of(logits, 0), size_of(logits, 1)]) * weights
        axes = [axis for axis in (0, 1) if averaged[axis] or summed[axis]]
        if not axes:
            return losses
        shares = casts.cast(logic.not_equal(weights, 0), losses.dtype) if any(summed) else weights
        return binary.divide_no_nan(*(reductions.reduce_sum(x, axes) for x in (losses, shares)))
