"""The CTC loss, by a sum over all alignments of the labels with the frames."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import shaping
from headrace._src.ops.ctc import frames


def _infer(logits: Spec, indices: Spec, values: Spec, lengths: Spec, **attrs: Any) -> list[Spec]:
    (count,) = shapes.with_rank(values.shape, 1, "the labels' values")
    shapes.merge(indices.shape, (count, 2), "the shapes of the labels' indices and of pairs")
    batch = frames.batch_size(logits, lengths)
    return [Spec(logits.dtype, (batch,)), Spec(logits.dtype, logits.shape)]


def _arrivals(chances: np.ndarray, states: np.ndarray, merges: bool) -> np.ndarray:
    """The log probability of reaching each state at each frame, before that frame counts.

    The states are the labels, with a blank before, between and after them.
    """
    is_label = np.arange(len(states)) % 2 == 1
    may_stay = merges | ~is_label
    may_skip = (is_label[2:] & (states[2:] != states[:-2])) if merges else is_label[2:]
    result = np.full(chances.shape, -np.inf)
    result[0, :2] = 0
    for time in range(1, len(chances)):
        last = result[time - 1] + chances[time - 1]
        now = np.where(may_stay, last, -np.inf)
        now[1:] = np.logaddexp(now[1:], last[:-1])
        now[2:] = np.logaddexp(now[2:], np.where(may_skip, last[:-2], -np.inf))
        result[time] = now
    return result


def _sequence_loss(logits: np.ndarray, labels: np.ndarray, merges: bool) -> tuple[Any, np.ndarray]:
    log_chances = frames.log_softmax(logits)
    states = np.full(2 * len(labels) + 1, logits.shape[1] - 1)
    states[1::2] = labels
    chances = log_chances[:, states]
    backward = _arrivals(chances[::-1, ::-1], states[::-1], merges)[::-1, ::-1]
    through = _arrivals(chances, states, merges) + chances + backward
    total, gradient = np.logaddexp.reduce(through[0]), np.exp(log_chances)
    if total > -np.inf:
        np.subtract.at(gradient.T, states, np.exp(through - total).T)
    return -total, gradient


def _checked(labels: np.ndarray, blank: int) -> np.ndarray:
    """The labels, less any blanks that pad their end."""
    own = labels[: np.count_nonzero(labels < blank)]
    if np.any((own < 0) | (own >= blank)):
        raise ValueError(f"labels must be in [0, {blank}), but are {labels.tolist()}")
    return own


def _loss(
    logits: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    lengths: np.ndarray,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> list[np.ndarray]:
    if np.any((indices[:, 0] < 0) | (indices[:, 0] >= len(lengths))):
        raise ValueError(f"the labels' rows must be in [0, {len(lengths)})")
    losses, gradients = np.zeros(len(lengths)), np.zeros_like(logits)
    for index, sequence in enumerate(frames.sequences(logits, lengths)):
        labels = _checked(values[indices[:, 0] == index], logits.shape[2] - 1)
        if preprocess_collapse_repeated:
            labels = labels[np.diff(labels, prepend=-1) != 0]
        if 0 < len(sequence) < len(labels) and not ignore_longer_outputs_than_inputs:
            raise ValueError(
                f"sequence {index} has {len(labels)} labels, but only {len(sequence)} frames"
            )
        if len(sequence) >= max(len(labels), 1):
            found = _sequence_loss(sequence, labels, ctc_merge_repeated)
            losses[index], gradients[: len(sequence), index] = found
    return [losses, gradients]


def _gradient(op: Operation, grad: Tensor, unused: Any) -> list[Tensor | None]:
    slope = apply("PreventGradient", op.outputs[1], message="CTCLoss has no second derivative")
    return [shaping.expand_dims(grad, -1) * slope, None, None, None]


LOSS = define(
    OpDef(
        "CTCLoss",
        "inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32",
        _infer,
        _loss,
        _gradient,
        {
            "preprocess_collapse_repeated": False,
            "ctc_merge_repeated": True,
            "ignore_longer_outputs_than_inputs": False,
        },
        accepts=dtypes.FLOATS,
        compiles=False,
    )
)
