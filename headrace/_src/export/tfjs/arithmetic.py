"""Elementwise ops, casts and reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.tfjs import weights
from headrace._src.export.tfjs.writer import Writer, outputs_of, row, same
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor


def of_floats(op: Operation) -> bool:
    return op.inputs[0].dtype.is_floating


def of_integers(op: Operation) -> bool:
    """Narrower ones would not wrap round, and so are widened and cast back."""
    return op.inputs[0].dtype in dtypes.INDICES


def of_numbers(op: Operation) -> bool:
    return of_floats(op) or of_integers(op)


def not_of_bools(op: Operation) -> bool:
    return op.inputs[0].dtype is not dtypes.bool_


same(
    """Acos Acosh Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh DivNoNan Elu Erf Exp Expm1 Floor
    IsFinite IsInf IsNan Log Log1p RealDiv Reciprocal Round Rsqrt Selu Sigmoid Sin Sinh
    Softmax LogSoftmax Softplus Sqrt Tan Tanh""",
    of_floats,
)
same("Abs AddN Mul Neg Pow Sign Square SquaredDifference Sub FloorMod", of_numbers)
same("FloorDiv", of_integers)
same("Maximum Minimum Greater GreaterEqual Less LessEqual", not_of_bools)
same("LogicalAnd LogicalOr LogicalNot SelectV2")
same("Equal NotEqual", lambda op: op.attrs.get("incompatible_shape_error", True))
same("Sum Prod", of_numbers, attrs="keep_dims")
same("Mean", of_floats, attrs="keep_dims")
same("Max Min Any All", attrs="keep_dims")
same("ArgMax ArgMin", not_of_bools)
same("Cumsum Cumprod", of_numbers, attrs="exclusive reverse")


@row("TopKV2", not_of_bools)
def _top_k(out: Writer, op: Operation, x: Tensor, k: Tensor, **_: Any) -> list[str]:
    return outputs_of(out.node("TopKV2", x, k, sorted=True), 2)


@row("Rint")
def _rint(out: Writer, op: Operation, x: Tensor) -> str:
    return out.node("Round", x)


@row("FloorDiv", of_floats)
def _floor_divide(out: Writer, op: Operation, x: Tensor, y: Tensor) -> str:
    return out.node("Floor", out.node("RealDiv", x, y))  # Its own FloorDiv gives integers.


@row(
    "Cast",
    lambda op: not op.attrs.get("Truncate"),
    lambda op: op.outputs[0].dtype not in dtypes.FLOAT8S,
)
def _cast(out: Writer, op: Operation, x: Tensor, **_: Any) -> str:
    """Every integer is an int32, so a cast to a narrower type must do the wrapping round itself."""
    source, target = x.dtype, op.outputs[0].dtype
    is_same = weights.held_as(source) is weights.held_as(target)
    y = out.name_of(x) if is_same else out.node("Cast", x, DstT=target)
    if not (target.is_integer and target.size < 4) or np.can_cast(source.numpy, target.numpy):
        return y
    low, count = int(target.min), 1 << 8 * target.size
    return out.node("AddV2", out.node("FloorMod", out.node("Sub", y, low), count), low)
