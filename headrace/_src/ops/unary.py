"""Elementwise functions of one tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import binary, casts, families, filling

Function = Callable[..., Tensor]

_SIGNED_NUMBERS = dtypes.SIGNED | dtypes.INEXACT
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _analytic(
    op_type: str,
    kernel: Callable[..., Any],
    gradient: Callable[[Tensor, Tensor, Tensor], Tensor],
    accepts: frozenset[DType] = dtypes.INEXACT,
) -> Function:
    """An op whose gradient for complex numbers is its real one, taken at their conjugates."""
    return families.unary(
        op_type, kernel, lambda g, x, y: gradient(g, casts.conj(x), casts.conj(y)), accepts
    )


def _from_result(op_type: str, kernel: Callable[..., Any], gradient: Any) -> Function:
    """An op that gives a function's gradient from its result `y` and that result's gradient."""
    return families.binary(op_type, kernel, gradient, dtypes.INEXACT, arguments=("y", "dy"))


def _reciprocal(x: Array) -> Array:
    return binary.truncating_divide(x.dtype.type(1), x)


def _sigmoid(x: Array) -> Array:
    # Far to the left exp overflows to infinity, which rightly gives 0.
    return 1 / (1 + np.exp(-x))


def log_of_one_more(x: Array) -> Array:
    """The kernel of `log1p`. NumPy's adds 1 to a complex number, and so loses a small real part."""
    result = np.log1p(x)
    if x.dtype.kind != "c":
        return result
    real = np.log1p(x.real * (2 + x.real) + x.imag * x.imag) / 2
    return np.where(np.abs(x) < 0.5, real + 1j * result.imag, result)


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _sign_gradient(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if not x.dtype.is_complex:
        return filling.zeros_like(x)
    # Only the part of the gradient that turns `y` about the origin counts.
    return binary.divide_no_nan(grad - y * y * casts.conj(grad), 2 * casts.cast(abs(x), x.dtype))


negative: Function = families.unary("Neg", np.negative, lambda g, x, y: -g, _SIGNED_NUMBERS)
sign: Function = families.unary("Sign", np.sign, _sign_gradient, _SIGNED_NUMBERS)
_abs = families.unary("Abs", np.abs, lambda g, x, y: g * sign(x), dtypes.SIGNED | dtypes.FLOATS)
square = _analytic("Square", np.square, lambda g, x, y: g * (2 * x), dtypes.NUMBERS)

# These three have an infinite slope at 0. Where that result is masked out, the gradient is still 0.
reciprocal = families.unary(
    "Reciprocal", _reciprocal, lambda g, x, y: _reciprocal_grad(y, g), _SIGNED_NUMBERS
)
_reciprocal_grad: Function = _from_result(
    "ReciprocalGrad",
    lambda y, dy: np.where(dy == 0, 0, -dy * np.conj(y * y)),
    lambda g, y, dy, z: (-2 * casts.conj(g * y) * dy, _reciprocal_grad(casts.conj(y), g)),
)
sqrt = families.unary("Sqrt", np.sqrt, lambda g, x, y: _sqrt_grad(y, g))
_sqrt_grad: Function = _from_result(
    "SqrtGrad",
    lambda y, dy: np.where(dy == 0, 0, 0.5 * dy / np.conj(y)),
    lambda g, y, dy, z: (-casts.conj(g / y) * z, _sqrt_grad(casts.conj(y), g)),
)
rsqrt = families.unary("Rsqrt", lambda x: 1 / np.sqrt(x), lambda g, x, y: _rsqrt_grad(y, g))
_rsqrt_grad: Function = _from_result(
    "RsqrtGrad",
    lambda y, dy: np.where(dy == 0, 0, -0.5 * (dy * np.conj(y)) * np.conj(y * y)),
    lambda g, y, dy, z: (-1.5 * casts.conj(g * y * y) * dy, _rsqrt_grad(casts.conj(y), g)),
)

exp: Function = _analytic("Exp", np.exp, lambda g, x, y: g * y)
expm1 = _analytic("Expm1", np.expm1, lambda g, x, y: g * exp(x))
log: Function = _analytic("Log", np.log, lambda g, x, y: g / x)
log1p: Function = _analytic("Log1p", log_of_one_more, lambda g, x, y: g / (1 + x))

sin: Function = _analytic("Sin", np.sin, lambda g, x, y: g * cos(x))
cos: Function = _analytic("Cos", np.cos, lambda g, x, y: -g * sin(x))
tan = _analytic("Tan", np.tan, lambda g, x, y: g * (1 + square(y)))
asin = _analytic("Asin", np.arcsin, lambda g, x, y: g * rsqrt(1 - square(x)))
acos = _analytic("Acos", np.arccos, lambda g, x, y: -g * rsqrt(1 - square(x)))
atan = _analytic("Atan", np.arctan, lambda g, x, y: g / (1 + square(x)))
sinh: Function = _analytic("Sinh", np.sinh, lambda g, x, y: g * cosh(x))
cosh: Function = _analytic("Cosh", np.cosh, lambda g, x, y: g * sinh(x))
asinh = _analytic("Asinh", np.arcsinh, lambda g, x, y: g / cosh(y))
acosh = _analytic("Acosh", np.arccosh, lambda g, x, y: g / sinh(y))
atanh = _analytic("Atanh", np.arctanh, lambda g, x, y: g / (1 - square(x)))

# Unlike the three above, TensorFlow's TanhGrad and SigmoidGrad leave conjugation to their caller.
tanh = _analytic("Tanh", np.tanh, lambda g, x, y: _tanh_grad(y, g))
_tanh_grad: Function = _from_result(
    "TanhGrad",
    lambda y, dy: dy * (1 - y * y),
    lambda g, y, dy, z: (g * casts.conj(-2 * dy * y), _tanh_grad(casts.conj(y), g)),
)
sigmoid = _analytic("Sigmoid", _sigmoid, lambda g, x, y: _sigmoid_grad(y, g))
_sigmoid_grad: Function = _from_result(
    "SigmoidGrad",
    lambda y, dy: dy * y * (1 - y),
    lambda g, y, dy, z: (g * casts.conj(dy * (1 - 2 * y)), _sigmoid_grad(casts.conj(y), g)),
)
_softplus_op = families.unary(
    "Softplus", _softplus, lambda g, x, y: g * sigmoid(x), dtypes.FLOATS, argument="features"
)

erf = families.unary(
    "Erf", primitives.erf, lambda g, x, y: g * _ERF_SLOPE * exp(-square(x)), dtypes.FLOATS
)
erfc = families.unary(
    "Erfc", primitives.erfc, lambda g, x, y: g * -_ERF_SLOPE * exp(-square(x)), dtypes.FLOATS
)

floor = families.unary("Floor", np.floor, None, dtypes.FLOATS)
ceil = families.unary("Ceil", np.ceil, None, dtypes.FLOATS)
rint = families.unary("Rint", np.rint, None, dtypes.FLOATS)
_round = families.unary(
    "Round", lambda x: x if x.dtype.kind == "i" else np.rint(x), None, _SIGNED_NUMBERS
)

is_nan = families.unary("IsNan", np.isnan, None, dtypes.FLOATS, dtypes.bool_)
is_inf = families.unary("IsInf", np.isinf, None, dtypes.FLOATS, dtypes.bool_)
is_finite = families.unary("IsFinite", np.isfinite, None, dtypes.FLOATS, dtypes.bool_)


@dispatch.elementwise
def abs(x: Any, name: str | None = None) -> Tensor:
    """The magnitude of each element, which is real even if `x` is complex."""
    with op_scope(name, "Abs", x) as scope:
        x = convert(x, name="x")
        return apply(casts.COMPLEX_ABS, x, name=scope) if x.dtype.is_complex else _abs(x, scope)


@dispatch.elementwise
def round(x: Any, name: str | None = None) -> Tensor:
    """The nearest whole numbers. Halves go to the even one."""
    x = convert(x, name="x")
    return x if x.dtype.is_integer else _round(x, name)


def softplus(features: Any, name: str | None = None) -> Tensor:
    """`log(1 + exp(features))`, accurate in both tails."""
    return _softplus_op(features, name)


def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, accurate in both tails."""
    with op_scope(name, "LogSigmoid", x) as scope:
        return negative(softplus(negative(x)), scope)


@dispatch.elementwise
def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """`1 / x`, but 0 where `x` is 0."""
    return binary.divide_no_nan(1, convert(x, name="x"), name or "reciprocal_no_nan")
