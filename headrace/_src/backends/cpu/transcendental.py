"""exp, log and their relatives as vector code, good to four units in the last place.

Each reduces its argument to a small interval, and sums a Taylor series there. Functions that are
not here call the C library, one lane at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cpu.assembly import FLOAT32, FLOAT64, INT32, INT64, Function, Value


class _Format(NamedTuple):
    integer: np.dtype[Any]
    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int
    ln2_high: float
    """ln 2 with so few bits that its product with any exponent is exact."""
    ln2_low: float


_FORMATS = {
    FLOAT32: _Format(INT32, 23, 127, 7, 5, 355 / 512, math.log(2) - 355 / 512),
    FLOAT64: _Format(INT64, 52, 1023, 13, 11, 355 / 512, -2.12194440054690582e-4),
}


def _fma(fn: Function, x: Any, y: Any, z: Any) -> Value:
    return fn.intrinsic("fmuladd", x, y, z)


def _polynomial(fn: Function, x: Value, coefficients: Sequence[float]) -> Value:
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = _fma(fn, result, x, coefficient)
    return result


def _clamp(fn: Function, x: Value, low: float, high: float) -> Value:
    """NaN passes through."""
    x = fn.select(fn.binary("fcmp ogt", low, x), low, x)
    return fn.select(fn.binary("fcmp olt", high, x), high, x)


def _reduce(fn: Function, x: Value) -> tuple[Value, Value]:
    """(n, p) with exp(x) = 2**n * (1 + p). n is an integer."""
    form = _FORMATS[x.dtype]
    # Adding this rounds to an integer, and leaves that integer in the low bits.
    shifter = x.dtype.type(1.5 * 2**form.fraction_bits)
    shifted = _fma(fn, x, 1 / math.log(2), shifter)
    n = fn.binary("fsub", shifted, shifter)
    r = _fma(fn, n, -form.ln2_low, _fma(fn, n, -form.ln2_high, x))
    tail = _polynomial(fn, r, [1 / math.factorial(k) for k in range(2, form.exp_terms + 1)])
    bits = fn.convert("bitcast", shifted, form.integer)
    return fn.binary("sub", bits, shifter.view(form.integer)), _fma(
        fn, tail, fn.binary("fmul", r, r), r
    )


def _power_of_two(fn: Function, n: Value, dtype: np.dtype[Any]) -> Value:
    form = _FORMATS[dtype]
    return fn.convert(
        "bitcast", fn.binary("shl", fn.binary("add", n, form.bias), form.fraction_bits), dtype
    )


def _exp(fn: Function, x: Value) -> Value:
    form = _FORMATS[x.dtype]
    limit = (form.bias + form.fraction_bits + 4) * math.log(2)
    n, p = _reduce(fn, _clamp(fn, x, -limit, limit))
    # Scaling in two halves overflows and underflows exactly where the result does.
    half = fn.binary("ashr", n, 1)
    first = _power_of_two(fn, half, x.dtype)
    second = _power_of_two(fn, fn.binary("sub", n, half), x.dtype)
    return fn.binary("fmul", _fma(fn, p, first, first), second)


def _saturation(dtype: np.dtype[Any]) -> float:
    """Beyond this, exp(-x) vanishes beside 1."""
    return (_FORMATS[dtype].fraction_bits + 3) * math.log(2)


def _small_expm1(fn: Function, x: Value) -> Value:
    n, p = _reduce(fn, _clamp(fn, x, -_saturation(x.dtype), _saturation(x.dtype)))
    scale = _power_of_two(fn, n, x.dtype)
    return _fma(fn, p, scale, fn.binary("fsub", scale, 1))


def _expm1(fn: Function, x: Value) -> Value:
    large = fn.binary("fcmp ogt", x, _saturation(x.dtype))
    return fn.select(large, _exp(fn, x), _small_expm1(fn, x))


def _tanh(fn: Function, x: Value) -> Value:
    e = _small_expm1(fn, fn.binary("fmul", fn.intrinsic("fabs", x), -2))
    return fn.intrinsic("copysign", fn.binary("fdiv", e, fn.binary("fadd", e, 2)), x)


def _log(fn: Function, x: Value) -> Value:
    form = _FORMATS[x.dtype]
    # x = 2**e * m, with m between the square roots of 1/2 and 2.
    floor = x.dtype.type(math.sqrt(0.5)).view(form.integer)
    bits = fn.convert("bitcast", x, form.integer)
    e = fn.binary("ashr", fn.binary("sub", bits, floor), form.fraction_bits)
    m = fn.convert(
        "bitcast", fn.binary("sub", bits, fn.binary("shl", e, form.fraction_bits)), x.dtype
    )
    exponent = fn.convert(
        "sitofp", e if e.dtype == INT32 else fn.convert("trunc", e, INT32), x.dtype
    )
    # log(m) = 2 * atanh(s)
    s = fn.binary("fdiv", fn.binary("fsub", m, 1), fn.binary("fadd", m, 1))
    series = _polynomial(
        fn, fn.binary("fmul", s, s), [2 / (2 * k + 1) for k in range(form.log_terms)]
    )
    low = _fma(fn, s, series, fn.binary("fmul", exponent, form.ln2_low))
    result = _fma(fn, exponent, form.ln2_high, low)
    result = fn.select(fn.binary("fcmp olt", x, math.inf), result, x)
    result = fn.select(fn.binary("fcmp olt", x, np.finfo(x.dtype).tiny), -math.inf, result)
    return fn.select(fn.binary("fcmp olt", x, 0), math.nan, result)


def _log1p(fn: Function, x: Value) -> Value:
    """log(1 + x), corrected by what the rounding of 1 + x lost."""
    u = fn.binary("fadd", x, 1)
    lost = fn.binary("fdiv", fn.binary("fsub", x, fn.binary("fsub", u, 1)), u)
    return fn.binary("fadd", _log(fn, u), fn.select(fn.binary("fcmp uno", lost, lost), 0, lost))


FUNCTIONS: dict[str, Callable[[Function, Value], Value]] = {
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "log": _log,
    "log1p": _log1p,
}
