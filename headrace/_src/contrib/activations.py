"""`tf.contrib.nn` and `tf.contrib.sparsemax`."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    binary,
    casts,
    filling,
    logic,
    random,
    reductions,
    scans,
    shaping,
    sorting,
    unary,
)

_SELU_LIMIT = -1.7580993408473766


def alpha_dropout(
    x: Any, keep_prob: Any, noise_shape: Any = None, seed: Any = None, name: str | None = None
) -> Tensor:
    """Dropout that keeps SELU's outputs at mean 0 and variance 1 (Klambauer and others, 2017)."""
    if isinstance(keep_prob, (int, float)) and not 0 < keep_prob <= 1:
        raise ValueError(f"keep_prob must be in (0, 1], but is {keep_prob}.")
    with op_scope(name, "alpha_dropout", x):
        x = convert(x)
        keep = convert(keep_prob, x.dtype)
        sizes = shaping.shape(x) if noise_shape is None else noise_shape
        dropped = logic.where(
            random.uniform(sizes, dtype=x.dtype, seed=seed) < keep, x, _SELU_LIMIT
        )
        scale = unary.rsqrt(keep * (1 + (1 - keep) * _SELU_LIMIT**2))
        return scale * (dropped - _SELU_LIMIT * (1 - keep))


def scaled_softplus(x: Any, alpha: Any, clip: Any = None, name: str | None = None) -> Tensor:
    """`alpha * softplus(x / alpha)`, and at most `clip`."""
    with op_scope(name, "scaled_softplus", x):
        result = alpha * unary.softplus(convert(x) / alpha)
        return result if clip is None else binary.minimum(result, clip)


def sparsemax(logits: Any, name: str | None = None) -> Tensor:
    """The probabilities that are nearest to each row (Martins and Astudillo, 2016)."""
    with op_scope(name, "sparsemax", logits):
        logits = convert(logits)
        sums = scans.cumsum(sorting.top_k(logits, shaping.shape(logits)[-1])[0], -1)
        counts = casts.cast(
            filling.range(1, shaping.shape(logits)[-1] + 1, dtype=dtypes.int32), sums.dtype
        )
        return binary.maximum(logits - reductions.reduce_max((sums - 1) / counts, -1, True), 0.0)
