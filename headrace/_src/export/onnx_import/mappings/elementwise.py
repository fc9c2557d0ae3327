"""Arithmetic, logic, activations and casts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.table import map_all, maps
from headrace._src.export.onnx_import.values import Setting
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import activations, binary, casts, filling, logic, sources, unary


def _of_all(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda *xs: functools.reduce(function, xs)


def _unless_unsigned(function: Callable[[Tensor], Tensor], otherwise: Callable[..., Tensor]) -> Any:
    return lambda x: otherwise(x) if x.dtype.is_unsigned else function(x)


map_all(
    Abs=_unless_unsigned(unary.abs, sources.identity),
    Acos=unary.acos,
    Acosh=unary.acosh,
    Asin=unary.asin,
    Asinh=unary.asinh,
    Atan=unary.atan,
    Atanh=unary.atanh,
    Ceil=unary.ceil,
    Cos=unary.cos,
    Cosh=unary.cosh,
    Erf=unary.erf,
    Exp=unary.exp,
    Expm1=unary.expm1,
    Floor=unary.floor,
    IsNaN=unary.is_nan,
    Log=unary.log,
    Log1p=unary.log1p,
    Neg=unary.negative,
    Reciprocal=unary.reciprocal,
    Round=unary.round,
    Sigmoid=unary.sigmoid,
    Sign=_unless_unsigned(unary.sign, lambda x: binary.minimum(x, 1)),
    Sin=unary.sin,
    Sinh=unary.sinh,
    Softplus=unary.softplus,
    Sqrt=unary.sqrt,
    Tan=unary.tan,
    Tanh=unary.tanh,
    Add=binary.add,
    Sub=binary.subtract,
    Mul=binary.multiply,
    Div=lambda x, y: binary.truncatediv(x, y) if x.dtype.is_integer else binary.realdiv(x, y),
    Max=_of_all(binary.maximum),
    Min=_of_all(binary.minimum),
    Sum=_of_all(binary.add),
    Mean=lambda *xs: functools.reduce(binary.add, xs) / len(xs),
    And=logic.logical_and,
    Or=logic.logical_or,
    Xor=logic.logical_xor,
    Not=logic.logical_not,
    Equal=logic.equal,
    Greater=logic.greater,
    GreaterOrEqual=logic.greater_equal,
    Less=logic.less,
    LessOrEqual=logic.less_equal,
    Where=logic.where,
    BitwiseAnd=logic.bitwise_and,
    BitwiseOr=logic.bitwise_or,
    BitwiseXor=logic.bitwise_xor,
    BitwiseNot=logic.invert,
    Identity=lambda x: x,
    Relu=activations.relu,
    Softsign=activations.softsign,
    LeakyRelu=lambda x, alpha: activations.leaky_relu(x, alpha),
    PRelu=lambda x, slope: logic.where(x < 0, x * slope, x),
)


@maps("ThresholdedRelu")
def thresholded_relu(x: Tensor, alpha: float) -> Tensor:
    return logic.where(x > alpha, x, 0)


@maps("Elu")
def elu(x: Tensor, alpha: float) -> Tensor:
    y = activations.elu(x)
    return y if alpha == 1 else logic.where(x < 0, y * alpha, y)


@maps("Selu")
def _selu(x: Tensor, alpha: float, gamma: float) -> Tensor:
    return elu(x, alpha) * gamma


@maps("HardSigmoid")
def hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return clip(x * alpha + beta, 0, 1)


@maps("HardSwish")
def _hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


@maps("Gelu", "com.microsoft.Gelu")
def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    return activations.gelu(
        x, values.choice("approximate", approximate, {"none": False, "tanh": True})
    )


@maps("com.microsoft.BiasGelu")
def _bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return activations.gelu(x + bias)


@maps("com.microsoft.FastGelu")
def _fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activations.gelu(x if bias is None else x + bias, approximate=True)


@maps("Clip", settings="min max")
def clip(x: Tensor, min: Setting = None, max: Setting = None) -> Tensor:
    with np.errstate(over="ignore"):  # Old opsets' defaults are too large for float16.
        x = x if min is None else binary.maximum(x, values.tensor_of(min, x.dtype))
        return x if max is None else binary.minimum(x, values.tensor_of(max, x.dtype))


@maps("Pow")
def _pow(x: Tensor, y: Tensor) -> Tensor:
    exponent = y.spec.constant
    if exponent is not None and exponent.shape == () and exponent == 2:
        return x * x
    if x.dtype.is_integer and y.dtype.is_floating:
        return casts.cast(casts.cast(x, dtypes.float64) ** casts.cast(y, dtypes.float64), x.dtype)
    return binary.pow(x, casts.cast(y, x.dtype))


@maps("Mod")
def _mod(x: Tensor, y: Tensor, fmod: int) -> Tensor:
    return binary.truncatemod(x, y) if fmod else binary.floormod(x, y)


@maps("BitShift")
def _bit_shift(x: Tensor, y: Tensor, direction: str) -> Tensor:
    shifts = {"LEFT": logic.left_shift, "RIGHT": logic.right_shift}
    shifted = values.choice("direction", direction, shifts)(x, y)
    emptied = filling.zeros_like(x)
    if direction == "RIGHT" and not x.dtype.is_unsigned:
        emptied = -casts.cast(x < 0, x.dtype)
    return logic.where((y >= 0) & (y < 8 * x.dtype.size), shifted, emptied)


@maps("IsInf")
def _is_inf(x: Tensor, detect_negative: int, detect_positive: int) -> Tensor:
    return unary.is_inf(x) & logic.where(x < 0, bool(detect_negative), bool(detect_positive))


def converted(x: Tensor, dtype: DType, saturate: int = 1) -> Tensor:
    if dtype in dtypes.FLOAT8S and saturate:
        x = clip(casts.cast(x, dtypes.float32), float(dtype.min), float(dtype.max))
    if dtypes.string in (x.dtype, dtype) and x.dtype is not dtype:
        raise NotImplementedError("a cast to or from strings is not supported")
    return casts.cast(x, dtype)


@maps("Cast")
def _cast(x: Tensor, to: int, saturate: int = 1) -> Tensor:
    return converted(x, values.dtype_of(to), saturate)


@maps("BitCast")
def _bit_cast(x: Tensor, to: int) -> Tensor:
    x = casts.cast(x, dtypes.uint8) if x.dtype is dtypes.bool_ else x
    return casts.bitcast(x, values.dtype_of(to))


@maps("CastLike", settings="like")
def _cast_like(x: Tensor, like: Setting, saturate: int = 1) -> Tensor:
    dtype = like.dtype.numpy if isinstance(like, Tensor) else like.dtype
    return converted(x, values.supported(dtype), saturate)
