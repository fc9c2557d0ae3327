"""Comparisons, logical and bitwise ops, and choosing by a condition."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.primitives import Array
from headrace._src.ops import families, filling

_BOOL = frozenset({dtypes.bool_})
_VALUES = dtypes.NUMBERS | {dtypes.bool_, dtypes.string}


def _may_broadcast(a: shapes.Shape, b: shapes.Shape) -> bool:
    pairs = zip(reversed(a or ()), reversed(b or ()), strict=False)
    return all(len({m, n} - {1, None}) < 2 for m, n in pairs)


def _infer_equality(x: Spec, y: Spec, incompatible_shape_error: bool = True) -> Spec:
    if incompatible_shape_error or _may_broadcast(x.shape, y.shape):
        return Spec(dtypes.bool_, shapes.broadcast(x.shape, y.shape))
    return Spec(dtypes.bool_, ())


def _equality(op_type: str, compare: np.ufunc) -> Callable[..., Tensor]:
    """If the op may not fail on shapes that do not broadcast, those are one unequal pair."""

    def kernel(x: Array, y: Array, incompatible_shape_error: bool = True) -> Array:
        if incompatible_shape_error or _may_broadcast(x.shape, y.shape):
            return compare(x, y)
        return compare(0, 1)

    return families.binary_function(
        define(OpDef(op_type, "x: T, y: T", _infer_equality, kernel, no_gradient, accepts=_VALUES))
    )


equal = _equality("Equal", np.equal)
not_equal = _equality("NotEqual", np.not_equal)
less = families.binary("Less", np.less, None, dtypes.REALS, dtypes.bool_)
less_equal = families.binary("LessEqual", np.less_equal, None, dtypes.REALS, dtypes.bool_)
greater = families.binary("Greater", np.greater, None, dtypes.REALS, dtypes.bool_)
greater_equal = families.binary("GreaterEqual", np.greater_equal, None, dtypes.REALS, dtypes.bool_)

logical_not = families.unary("LogicalNot", np.logical_not, None, _BOOL)
logical_and = families.binary("LogicalAnd", np.logical_and, None, _BOOL)
logical_or = families.binary("LogicalOr", np.logical_or, None, _BOOL)


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    """Where exactly one of `x` and `y` holds."""
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), name)


def _shift(function: np.ufunc) -> Callable[[Array, Array], Array]:
    # Processors disagree about shifts by the width or more, so TensorFlow clamps the count.
    return lambda x, y: function(x, np.minimum(np.maximum(y, 0), 8 * x.dtype.itemsize - 1))


invert = families.unary("Invert", np.invert, None, dtypes.INTEGERS)
bitwise_and = families.binary("BitwiseAnd", np.bitwise_and, None, dtypes.INTEGERS)
bitwise_or = families.binary("BitwiseOr", np.bitwise_or, None, dtypes.INTEGERS)
bitwise_xor = families.binary("BitwiseXor", np.bitwise_xor, None, dtypes.INTEGERS)
left_shift = families.binary("LeftShift", _shift(np.left_shift), None, dtypes.INTEGERS)
right_shift = families.binary("RightShift", _shift(np.right_shift), None, dtypes.INTEGERS)


def _infer_select(condition: Spec, t: Spec, e: Spec) -> Spec:
    shape = shapes.merge(t.shape, e.shape, "the shapes of the two choices")
    if not condition.shape:
        return Spec(t.dtype, shape)
    if condition.rank != 1 or shape == ():
        what = "the shapes of the condition and the choices"
        return Spec(t.dtype, shapes.merge(condition.shape, shape, what))
    if shape is None:
        return Spec(t.dtype, None)
    what = "the condition's length and the choices' first dimension"
    return Spec(t.dtype, (shapes.merge_dim(condition.shape[0], shape[0], what), *shape[1:]))


def _select(condition: Array, t: Array, e: Array) -> Array:
    return np.where(condition.reshape(condition.shape + (1,) * (t.ndim - condition.ndim)), t, e)


def _select_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    condition, zeros = op.inputs[0], filling.zeros_like(op.outputs[0])
    return [None, apply(SELECT, condition, grad, zeros), apply(SELECT, condition, zeros, grad)]


def _infer_select_v2(condition: Spec, t: Spec, e: Spec) -> Spec:
    return Spec(t.dtype, shapes.broadcast(condition.shape, shapes.broadcast(t.shape, e.shape)))


def _select_v2_gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
    condition, t, e = op.inputs
    return [
        None,
        families.unbroadcast(where(condition, grad, 0), t, [condition.spec.shape, e.spec.shape]),
        families.unbroadcast(where(condition, 0, grad), e, [condition.spec.shape, t.spec.shape]),
    ]


_CHOICE = "condition: bool, t: T, e: T"
SELECT: OpDef = define(
    OpDef(
        "Select", _CHOICE, _infer_select, _select, _select_gradient, accepts=_VALUES, chooses=True
    )
)
SELECT_V2 = define(
    OpDef(
        "SelectV2",
        _CHOICE,
        _infer_select_v2,
        np.where,
        _select_v2_gradient,
        accepts=_VALUES,
        chooses=True,
    )
)
WHERE = define(
    OpDef(
        "Where",
        "input: T",
        lambda x: Spec(dtypes.int64, (None, x.rank)),
        np.argwhere,
        no_gradient,
        accepts=dtypes.NUMBERS | _BOOL,
        compiles=False,
    )
)


@dispatch.overloadable("where")
def _where(select: OpDef, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if (x is None) != (y is None):
        raise ValueError("where needs both x and y, or neither.")
    if x is None:
        return apply(WHERE, condition, name=name)
    return apply(select, condition, x, y, name=name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere, or with neither, the indices where it does."""
    return _where(SELECT_V2, condition, x, y, name)


def where_v1(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`where` with no broadcasting, except that a vector condition chooses whole rows."""
    return _where(SELECT, condition, x, y, name)
