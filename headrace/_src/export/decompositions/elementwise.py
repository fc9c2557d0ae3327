"""Elementwise ops as formulas."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.export.expressions import (
    equal,
    has_ranks,
    is_floating,
    is_integer,
    rank,
    scalar,
    where,
)
from headrace._src.export.tables import DECOMPOSITIONS, Condition
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts
from headrace._src.ops.binary import maximum, minimum
from headrace._src.ops.unary import abs, exp, floor, log, log1p, sign, sqrt, tanh

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_HUGE = 1e9
"""Beyond this, adding 1 to a square changes nothing, and squaring may overflow."""


def _log1p(x: Tensor) -> Tensor:
    """The quotient makes up for the rounding of 1 + x (Goldberg, 1991)."""
    rounded = x + 1
    near = where(equal(rounded, 1), x, log(rounded) * (x / (rounded - 1)))
    return where(x > 1, log(rounded), near)


def _expm1(x: Tensor) -> Tensor:
    half = tanh(x * 0.5)
    return where(abs(x) < 0.5, 2 * half / (1 - half), exp(x) - 1)


def _sinh(x: Tensor) -> Tensor:
    return (apply("Expm1", x) - apply("Expm1", -x)) * 0.5


def _asinh(x: Tensor) -> Tensor:
    size = abs(x)
    near = log1p(size + size * size / (1 + sqrt(size * size + 1)))
    return sign(x) * where(size > _HUGE, log(size) + math.log(2), near)


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    is_below, is_left = (y < 0) | (1 / y < 0), (x < 0) | (1 / x < 0)
    angle = apply("Atan", where(equal(y, 0), y, y / x))
    return where(is_left, angle + where(is_below, scalar(-math.pi, x), math.pi), angle)


def _round_to_even(x: Tensor) -> Tensor:
    below = floor(x)
    is_odd = below - 2 * floor(below * 0.5) > 0
    return where((x - below > 0.5) | (equal(x - below, 0.5) & is_odd), below + 1, below)


def _floor_mod(x: Tensor, y: Tensor) -> Tensor:
    rest = apply("TruncateMod", x, y)
    return where(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest)


def _truncate_div(x: Tensor, y: Tensor) -> Tensor:
    return x // y if x.dtype.is_unsigned else sign(x) * sign(y) * (abs(x) // abs(y))


def _unless_zero(test: Tensor, value: Tensor) -> Tensor:
    return where(equal(test, 0), scalar(0, value), value)


def _is_real(op: Operation) -> bool:
    return is_floating(op) or is_integer(op)


def _is_signed(op: Operation) -> bool:
    return _is_real(op) and not op.inputs[0].dtype.is_unsigned


def _is_bool(op: Operation) -> bool:
    return op.inputs[-1].dtype is dtypes.bool_


_FLOAT_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Rsqrt": lambda x: 1 / sqrt(x),
    "Reciprocal": lambda x: 1 / x,
    "Log1p": _log1p,
    "Expm1": _expm1,
    "Erfc": lambda x: 1 - apply("Erf", x),
    "Tan": lambda x: apply("Sin", x) / apply("Cos", x),
    "Asin": lambda x: apply("Atan2", x, sqrt((1 - x) * (1 + x))),
    "Acos": lambda x: apply("Atan2", sqrt((1 - x) * (1 + x)), x),
    "Atan": lambda x: apply("Atan2", x, scalar(1, x)),
    "Atan2": _atan2,
    "Sinh": _sinh,
    "Cosh": lambda x: (exp(x) + exp(-x)) * 0.5,
    "Asinh": _asinh,
    "Acosh": lambda x: log(x + sqrt(x - 1) * sqrt(x + 1)),
    "Atanh": lambda x: (log1p(x) - log1p(-x)) * 0.5,
    "Ceil": lambda x: -floor(-x),
    "Round": lambda x: apply("Rint", x),
    "Rint": _round_to_even,
    "Sigmoid": lambda x: 1 / (1 + exp(-x)),
    "Softplus": lambda x: maximum(x, 0) + log1p(exp(-abs(x))),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Elu": lambda x: where(x < 0, apply("Expm1", x), x),
    "Selu": lambda x: _SELU_SCALE * where(x < 0, _SELU_ALPHA * apply("Expm1", x), x),
    "LeakyRelu": lambda x, alpha: where(x > 0, x, x * alpha),
    "IsNan": lambda x: ~equal(x, x),
    "IsInf": lambda x: equal(abs(x), math.inf),
    "IsFinite": lambda x: abs(x) < math.inf,
    "DivNoNan": lambda x, y: _unless_zero(y, x / y),
    "MulNoNan": lambda x, y: _unless_zero(y, x * y),
    "Xdivy": lambda x, y: _unless_zero(x, x / y),
    "Xlogy": lambda x, y: _unless_zero(x, x * log(y)),
    "Xlog1py": lambda x, y: _unless_zero(x, x * log1p(y)),
    "FloorDiv": lambda x, y: floor(x / y),
    "TruncateDiv": lambda x, y: sign(x / y) * floor(abs(x / y)),
    "ApproximateEqual": lambda x, y, tolerance: abs(x - y) < tolerance,
    "ReluGrad": lambda g, y: where(y > 0, g, scalar(0, g)),
    "Relu6Grad": lambda g, y: where((y > 0) & (y < 6), g, scalar(0, g)),
    "LeakyReluGrad": lambda g, x, alpha: where(x > 0, g, g * alpha),
    "EluGrad": lambda g, y: where(y < 0, g * (y + 1), g),
    "SeluGrad": lambda g, y: g * where(y < 0, y + _SELU_SCALE * _SELU_ALPHA, _SELU_SCALE),
    "SoftsignGrad": lambda g, x: g / apply("Square", 1 + abs(x)),
    "TanhGrad": lambda y, g: g * (1 - y * y),
    "SigmoidGrad": lambda y, g: g * y * (1 - y),
    "SqrtGrad": lambda y, g: g * 0.5 / y,
    "RsqrtGrad": lambda y, g: g * -0.5 * y * y * y,
    "ReciprocalGrad": lambda y, g: -g * y * y,
}
_INTEGER_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Round": lambda x: x,
    "RealDiv": lambda x, y: apply("TruncateDiv", x, y),
    "FloorDiv": lambda x, y: apply("TruncateDiv", x - apply("FloorMod", x, y), y),
    "TruncateDiv": _truncate_div,
}
_REAL_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Conj": lambda x: x,
    "Square": lambda x: x * x,
    "SquaredDifference": lambda x, y: apply("Square", x - y),
    "Relu": lambda x: maximum(x, 0),
    "Relu6": lambda x: minimum(maximum(x, 0), 6),
    "Sign": lambda x: where(x > 0, scalar(1, x), where(x < 0, scalar(0, x) - 1, x)),
    "Maximum": lambda x, y: where((x >= y) | ~equal(x, x), x, y),
    "Minimum": lambda x, y: where((x <= y) | ~equal(x, x), x, y),
    "FloorMod": _floor_mod,
    "TruncateMod": lambda x, y: x - apply("TruncateDiv", x, y) * y,
    "AddN": lambda terms: functools.reduce(lambda x, y: x + y, terms),
}
_SIGNED_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Neg": lambda x: x * -1,
    "Abs": lambda x: maximum(x, -x),
    "FloorMod": lambda x, y: x - apply("FloorDiv", x, y) * y,
}
_BOOL_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "SelectV2": lambda condition, x, y: (condition & x) | (~condition & y),
}


def _add(formulas: dict[str, Callable[..., Tensor]], when: Condition) -> None:
    for op_type, formula in formulas.items():
        row = functools.partial(lambda f, op, *inputs, **attrs: f(*inputs, **attrs), formula)
        DECOMPOSITIONS.row(op_type, when=when)(row)


_add(_FLOAT_FORMULAS, is_floating)
_add(_INTEGER_FORMULAS, is_integer)
_add(_REAL_FORMULAS, _is_real)
_add(_SIGNED_FORMULAS, _is_signed)
_add(_BOOL_FORMULAS, _is_bool)


@DECOMPOSITIONS.row("NotEqual")
def _not_equal(op: Operation, x: Tensor, y: Tensor, **attrs: Any) -> Tensor:
    return ~apply("Equal", x, y, **attrs)


@DECOMPOSITIONS.row("Select", when=has_ranks)
def _select(op: Operation, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if rank(condition) == 1 and rank(x) > 1:
        condition = apply("Reshape", condition, [-1] + [1] * (rank(x) - 1))
    return where(condition, x, y)


@DECOMPOSITIONS.row("ToBool", when=has_ranks)
def _to_bool(op: Operation, x: Tensor) -> Any:
    if rank(x):
        return apply("Size", x, out_type=dtypes.int32) > 0
    return casts.cast(x, dtypes.bool_) if _is_real(op) or _is_bool(op) else NotImplemented


@DECOMPOSITIONS.row("Bitcast", when=is_integer)
def _bitcast(op: Operation, x: Tensor, type: dtypes.DType) -> Any:
    return casts.cast(x, type) if type.is_integer and type.size == x.dtype.size else NotImplemented
