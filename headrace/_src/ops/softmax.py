"""Softmax, and the cross entropies that are fused with it."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, is_tensor, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import (
    arguments,
    casts,
    families,
    filling,
    joining,
    reductions,
    shaping,
    sources,
    unary,
)


def _row_totals(x: Array) -> Array:
    return primitives.total(x, [x.ndim - 1], keepdims=True)


def _exponentials(logits: Array) -> tuple[Array, Array, Array]:
    """The logits less their row's greatest, the exponentials of those, and each row's total."""
    shifted = logits - np.max(logits, -1, keepdims=True, initial=-np.inf)
    powers = np.exp(shifted)
    return shifted, powers, _row_totals(powers)


def _softmax(logits: Array) -> Array:
    _, powers, totals = _exponentials(logits)
    return powers / totals


def _log_softmax(logits: Array) -> Array:
    shifted, _, totals = _exponentials(logits)
    return shifted - np.log(totals)


def _infer_softmax(logits: Spec) -> Spec:
    return Spec(logits.dtype, shapes.with_rank_at_least(logits.shape, 1, "logits"))


def _through_softmax(grad: Tensor, probabilities: Tensor) -> Tensor:
    return (grad - reductions.reduce_sum(grad * probabilities, -1, keepdims=True)) * probabilities


def _softmax_gradient(op: Operation, grad: Tensor) -> Tensor:
    return _through_softmax(grad, op.outputs[0])


def _log_softmax_gradient(op: Operation, grad: Tensor) -> Tensor:
    return grad - reductions.reduce_sum(grad, -1, keepdims=True) * unary.exp(op.outputs[0])


SOFTMAX, LOG_SOFTMAX = (
    define(OpDef(name, "logits: T", _infer_softmax, kernel, gradient, accepts=dtypes.FLOATS))
    for name, kernel, gradient in [
        ("Softmax", _softmax, _softmax_gradient),
        ("LogSoftmax", _log_softmax, _log_softmax_gradient),
    ]
)


def _is_last(axis: Any, x: Tensor) -> bool:
    if is_tensor(axis):
        return False
    if axis in (None, -1) or x.ndim is None:
        return axis in (None, -1)
    if not -x.ndim <= axis < x.ndim:
        problem = f"axis {axis} is not in [{-x.ndim}, {x.ndim}), the axes of {x.name!r}."
        raise errors.InvalidArgumentError(None, None, problem)
    return axis == x.ndim - 1


def _order_ending_in(axis: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """The permutation that moves `axis` of `x` to the end, and its inverse."""
    rank = shaping.rank(x)
    chosen = casts.cast(axis, dtypes.int32) % rank
    before = filling.range(chosen)
    return (
        joining.concat([before, filling.range(chosen + 1, rank), [chosen]], 0),
        joining.concat([before, [rank - 1], filling.range(chosen, rank - 1)], 0),
    )


def _along(op_type: OpDef, logits: Any, axis: Any, name: str | None) -> Tensor:
    with op_scope(name, op_type.name, logits) as scope:
        x = convert(logits, name="logits")
        if _is_last(axis, x):
            return apply(op_type, x, name=scope)
        there, back = _order_ending_in(axis, x)
        result = shaping.transpose(apply(op_type, shaping.transpose(x, there)), back, name=scope)
        result.set_shape(x.spec.shape)
        return result


@dispatch.overloadable("softmax")
def softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """`exp(logits)`, scaled to sum to 1 along `axis`, by default the last."""
    return _along(SOFTMAX, logits, axis, name)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return _along(LOG_SOFTMAX, logits, axis, name)


def softmax_v1(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    return softmax(logits, arguments.either("axis", axis, "dim", dim), name)


def log_softmax_v1(
    logits: Any, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    return log_softmax(logits, arguments.either("axis", axis, "dim", dim), name)


# Cross entropy. Each op's second output is the gradient of its first with respect to the logits.


def _infer_cross_entropy(logits: Spec, labels: Spec) -> list[Spec]:
    agree = shapes.compatible(logits.shape, labels.shape)
    shape = (shapes.merge if agree else shapes.broadcast)(logits.shape, labels.shape)
    shape = shapes.with_rank(shape, 2, "logits")
    return [Spec(logits.dtype, shape[:1]), Spec(logits.dtype, shape)]


def _cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    if logits.shape != labels.shape:
        logits = np.broadcast_to(logits, np.broadcast_shapes(logits.shape, labels.shape))
    shifted, powers, totals = _exponentials(logits)
    is_masked = (shifted == -np.inf) & (labels == 0)
    terms = np.where(is_masked, 0, labels * (np.log(totals) - shifted))
    return primitives.total(terms, [1]), powers / totals - labels


def _infer_sparse_cross_entropy(logits: Spec, labels: Spec) -> list[Spec]:
    rows, classes = shapes.with_rank(logits.shape, 2, "logits")
    (count,) = shapes.with_rank(labels.shape, 1, "labels")
    rows = shapes.merge_dim(rows, count, "the numbers of rows of logits and of labels")
    if classes == 0:
        raise ValueError("logits must have at least one class, but have none")
    return [Spec(logits.dtype, (rows,)), Spec(logits.dtype, (rows, classes))]


def _sparse_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    classes = logits.shape[1]
    primitives.require_in_range(labels, classes, "labels")
    is_label = primitives.iota(classes, np.int32, like=labels) == labels.astype(np.int32)[:, None]
    shifted, powers, totals = _exponentials(logits)
    loss = np.log(totals[:, 0]) - primitives.total(np.where(is_label, shifted, 0), [1])
    return loss, powers / totals - is_label.astype(logits.dtype)


def _is_zero(grad: Tensor) -> bool:
    """Whether `grad` is the zeros that stand for the gradient of an unused output."""
    value = grad.spec.constant
    return grad.op.type == "ZerosLike" if value is None else not value.any()


def _to_logits(op: Operation, loss_grad: Tensor, slope_grad: Tensor) -> Tensor:
    grad = shaping.expand_dims(loss_grad, -1) * op.outputs[1]
    if _is_zero(slope_grad):
        return grad
    return grad + _through_softmax(slope_grad, softmax(op.inputs[0]))


def _to_labels(op: Operation, loss_grad: Tensor, slope_grad: Tensor) -> Tensor:
    return shaping.expand_dims(-loss_grad, -1) * log_softmax(op.inputs[0]) - slope_grad


def _cross_entropy_gradient(op: Operation, *grads: Tensor) -> list[Tensor | None]:
    return [
        families.unbroadcast(to(op, *grads), op.inputs[at]) if op.needs_gradient(at) else None
        for at, to in enumerate((_to_logits, _to_labels))
    ]


CROSS_ENTROPY = define(
    OpDef(
        "SoftmaxCrossEntropyWithLogits",
        "features: T, labels: T",
        _infer_cross_entropy,
        _cross_entropy,
        _cross_entropy_gradient,
        accepts=dtypes.FLOATS,
    )
)
SPARSE_CROSS_ENTROPY = define(
    OpDef(
        "SparseSoftmaxCrossEntropyWithLogits",
        "features: T, labels: index",
        _infer_sparse_cross_entropy,
        _sparse_cross_entropy,
        lambda op, *grads: [_to_logits(op, *grads), None],
        accepts=dtypes.FLOATS,
    )
)


def _as_rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else shaping.reshape(x, [-1, shaping.shape(x)[-1]])


def _like_rows_of(losses: Tensor, logits: Tensor) -> Tensor:
    return losses if logits.ndim == 2 else shaping.reshape(losses, shaping.shape(logits)[:-1])


def _needs_broadcast(labels: Spec, logits: Spec) -> bool:
    """Labels of another rank are taken as rows, as the logits are, if they may be as many."""
    if labels.rank == logits.rank:
        return not shapes.compatible(labels.shape, logits.shape)
    sizes = shapes.size(labels.shape), shapes.size(logits.shape)
    return None not in sizes and sizes[0] != sizes[1]


def check_given(labels: Any, logits: Any) -> None:
    if labels is None or logits is None:
        raise ValueError("Both labels and logits must be given.")


def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: Any = -1, name: str | None = None
) -> Tensor:
    """The cross entropy of `softmax(logits)` against the distributions `labels`, along `axis`."""
    with op_scope(name, "softmax_cross_entropy_with_logits", logits, labels) as scope:
        logits = convert(logits, name="logits")
        labels = casts.cast(convert(labels, name="labels"), logits.dtype)
        if _needs_broadcast(labels.spec, logits.spec):
            labels = shaping.broadcast_to(labels, shaping.shape(logits))
        if not _is_last(axis, logits):
            order, _ = _order_ending_in(axis, logits)
            logits, labels = shaping.transpose(logits, order), shaping.transpose(labels, order)
        losses, _ = apply(CROSS_ENTROPY, _as_rows(logits), _as_rows(labels), name=scope)
        return _like_rows_of(losses, logits)


def softmax_cross_entropy_with_logits_v2_v1(
    labels: Any, logits: Any, axis: Any = None, name: str | None = None, dim: Any = None
) -> Tensor:
    return softmax_cross_entropy_with_logits(
        labels, logits, arguments.either("axis", axis, "dim", dim), name
    )


def softmax_cross_entropy_with_logits_v1(
    labels: Any = None, logits: Any = None, dim: Any = -1, name: str | None = None, axis: Any = None
) -> Tensor:
    """As v2's, but no gradient flows to `labels`."""
    check_given(labels, logits)
    with op_scope(name, "softmax_cross_entropy_with_logits_sg", logits, labels) as scope:
        labels = sources.stop_gradient(labels, "labels_stop_gradient")
        return softmax_cross_entropy_with_logits(
            labels, logits, dim if axis is None else axis, scope
        )


def sparse_softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """The cross entropy of `softmax(logits)` against the class numbers `labels`."""
    check_given(labels, logits)
    with op_scope(name, SPARSE_CROSS_ENTROPY.name, labels, logits):
        labels, logits = convert(labels, name="labels"), convert(logits, name="logits")
        shape = logits.spec.shape
        if shape == () or (shape and not shapes.compatible(shape[:-1], labels.spec.shape)):
            raise ValueError(
                f"labels must have the shape of logits without its last axis, but they have shapes "
                f"{shapes.describe(labels.spec.shape)} and {shapes.describe(shape)}."
            )
        if logits.ndim == 2:
            return apply(SPARSE_CROSS_ENTROPY, logits, labels, name=name)[0]
        flat = shaping.reshape(labels, [-1])
        losses, _ = apply(SPARSE_CROSS_ENTROPY, _as_rows(logits), flat, name=name)
        return shaping.reshape(losses, shaping.shape(labels))


def sparse_softmax_cross_entropy_with_logits_v1(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    return sparse_softmax_cross_entropy_with_logits(labels, logits, name)
