"""Elementwise ops, casts and reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.model import constant
from headrace._src.export.tfjs import weights
from headrace._src.export.tfjs.writer import OPS, Writer, outputs_of, row, same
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


def from_front(out: Writer, axes: Tensor, x: Tensor) -> Any:
    """For the ops that take no negative axis."""
    known = constant(axes)
    if known is None or not x.spec.rank:
        return out.node("FloorMod", axes, out.node("Rank", x))
    return known % x.spec.rank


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


@row("TopKV2", not_of_bools)
def _top_k(out: Writer, op: Operation, x: Tensor, k: Tensor, **_: Any) -> list[str]:
    return outputs_of(out.node("TopKV2", x, k, sorted=True), 2)


@row("Cumsum Cumprod", of_numbers)
def _scan(out: Writer, op: Operation, x: Tensor, axis: Tensor, **attrs: bool) -> str:
    return out.node(op.type, x, from_front(out, axis, x), **attrs)


def _has_known_lengths(op: Operation) -> bool:
    x, length = op.inputs
    return constant(length) is not None and x.shape[-1:].is_fully_defined()


@OPS.row("RFFT", when=_has_known_lengths)
def _real_fourier(out: Writer, op: Operation, x: Tensor, length: Any, **_: Any) -> str:
    """It takes no notice of the length. Only the row below can read its complex result."""
    *others, have = x.shape.as_list()
    wanted, whole = length.spec.constant.item(), [0] * len(others)
    longer = out.node("Pad", x, [*([0, 0] for _ in others), [0, max(wanted - have, 0)]])
    return out.node("RFFT", out.node("Slice", longer, [*whole, 0], [*(-1 for _ in others), wanted]))


@OPS.row("ComplexAbs", "Real", "Imag", when=lambda op: op.inputs[0].op.type == "RFFT")
def _complex_part(out: Writer, op: Operation, z: Tensor, **_: Any) -> str:
    return out.node(op.type, z)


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
