"""The logits that every CTC op takes: [time, batch, classes], with a length for each sequence."""

from __future__ import annotations

import numpy as np

from headrace._src.core import shapes
from headrace._src.graph.registry import Spec


def batch_size(logits: Spec, lengths: Spec) -> int | None:
    _, batch, classes = shapes.with_rank(logits.shape, 3, "inputs")
    if classes == 0:
        raise ValueError("inputs must have at least one class, the blank")
    (count,) = shapes.with_rank(lengths.shape, 1, "sequence_length")
    return shapes.merge_dim(batch, count, "the batch sizes of inputs and sequence_length")


def sequences(logits: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """Each sequence's own frames."""
    if np.any((lengths < 0) | (lengths > len(logits))):
        raise ValueError(f"each sequence_length must be from 0 to {len(logits)}")
    return [logits[:length, index] for index, length in enumerate(lengths)]


def log_softmax(frames: np.ndarray) -> np.ndarray:
    return frames - np.logaddexp.reduce(frames.astype(np.float64), axis=1, keepdims=True)
