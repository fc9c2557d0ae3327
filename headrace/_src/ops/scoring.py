"""Ops that score weights and predictions."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply, op_scope
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import casts, filling, joining, reductions, scattering, shaping

L2_LOSS = define(
    OpDef(
        "L2Loss",
        "t: T",
        lambda t: Spec(t.dtype, ()),
        lambda t: primitives.total(t * t, range(t.ndim)) / 2,
        lambda op, grad: op.inputs[0] * grad,
        accepts=dtypes.FLOATS,
    )
)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return apply(L2_LOSS, t, name=name)


def _infer_in_top_k(predictions: Spec, targets: Spec, k: Spec) -> Spec:
    rows, _ = shapes.with_rank(predictions.shape, 2, "predictions")
    (count,) = shapes.with_rank(targets.shape, 1, "targets")
    shapes.with_rank(k.shape, 0, "k")
    rows = shapes.merge_dim(rows, count, "the numbers of predictions and of targets")
    return Spec(dtypes.bool_, (rows,))


def _in_top_k(predictions: Array, targets: Array, k: Array) -> Array:
    is_target = primitives.iota(predictions.shape[1], targets.dtype, targets) == targets[:, None]
    score = primitives.total(np.where(is_target, predictions, 0), [1], keepdims=True)
    better = primitives.total((predictions > score).astype(k.dtype), [1])
    return (better < k) & np.any(is_target, 1) & np.all(np.isfinite(predictions), 1)


IN_TOP_K = define(
    OpDef(
        "InTopKV2",
        "predictions: float32, targets: T, k: T",
        _infer_in_top_k,
        _in_top_k,
        no_gradient,
        accepts=dtypes.INDICES,
    )
)


def in_top_k(targets: Any, predictions: Any, k: Any, name: str | None = None) -> Tensor:
    """Whether fewer than `k` classes beat each row's target. A row that is not finite is False."""
    with op_scope(name, "in_top_k", predictions, targets):
        return apply(IN_TOP_K, predictions, targets, k, name=name)


def in_top_k_v1(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    return in_top_k(targets, predictions, k, name)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """How often each label, a row, meets each prediction, a column."""
    with op_scope(name, "confusion_matrix", labels, predictions, num_classes, weights) as scope:
        columns = [
            shaping.reshape(casts.cast(x, dtypes.int32), [-1]) for x in (labels, predictions)
        ]
        pairs = joining.stack(columns, 1)
        if num_classes is None:
            num_classes = reductions.reduce_max(pairs) + 1
        if weights is None:
            weights = filling.ones_like(columns[0])
        counts = shaping.reshape(casts.cast(weights, dtype), [-1])
        return scattering.scatter_nd(pairs, counts, [num_classes, num_classes], name=scope)


def confusion_matrix_v1(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    weights: Any = None,
) -> Tensor:
    return confusion_matrix(labels, predictions, num_classes, weights, dtype, name)
