"""exp, log, sin, erf and their relatives as vector code, good to four units in the last place.

Each reduces its argument to a small interval, and evaluates a polynomial there: a Taylor series,
but for erfc, which is good to six units. Other functions call the C library, one lane at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.llvm.assembly import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Function,
    Value,
    literal,
)


class _Format(NamedTuple):
    integer: np.dtype[Any]
    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int
    ln2_high: float
    """ln 2 with so few bits that its product with any exponent is exact."""
    ln2_low: float
    sin_terms: int
    erf_terms: int
    erfc_coefficients: Sequence[float]


# (1 + 2x) * exp(x * x) * erfc(x) in powers of (x - 3) / (x + 3). Each polynomial interpolates it at
# the Chebyshev points of the range in which erfc is not zero: x up to 11, and up to 28.
# fmt: off
_ERFC_32 = (
    1.25300806, -0.135621156, -0.047562373, 0.129646858, -0.119270944, 0.0682927481, -0.023800059,
    0.00257290446, 0.00200978233, -0.000775897423, -0.000269006802,
)
_ERFC_64 = (
    1.2530080582697296, -0.1356211061245807, -0.047562294353446374, 0.12964515870270552,
    -0.11927366341552853, 0.06830802734580459, -0.02377051491423367, 0.002529391788270445,
    0.001888690312003782, -0.0007798320379611115, -0.00010515949033775975, 0.00012509815174864322,
    4.948147875576539e-06, -2.009663087595395e-05, -7.275875746667183e-07, 3.463997532352904e-06,
    3.4899197889744293e-07, -6.050048623933503e-07, -1.311166137536459e-07, 9.186243026143847e-08,
    3.2916343967663206e-08, -8.500119502115306e-09, -4.210104975119195e-09,
)
# fmt: on
_ERFC_VANISHES = 28

_HALF_PI = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
"""The first two parts have 33 bits, so their products with up to 2**20 quarter turns are exact."""
_LARGEST_ANGLE = 2**20

_FORMATS = {
    FLOAT32: _Format(INT32, 23, 127, 7, 5, 355 / 512, math.log(2) - 355 / 512, 5, 11, _ERFC_32),
    FLOAT64: _Format(INT64, 52, 1023, 13, 11, 355 / 512, -2.12194440054690582e-4, 9, 18, _ERFC_64),
}


def _fma(fn: Function, x: Any, y: Any, z: Any) -> Value:
    return fn.intrinsic("fmuladd", x, y, z)


def polynomial(fn: Function, x: Value, coefficients: Sequence[float]) -> Value:
    result: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = _fma(fn, result, x, coefficient)
    return result


def _clamp(fn: Function, x: Value, low: float, high: float) -> Value:
    """NaN passes through."""
    x = fn.select(fn.binary("fcmp ogt", low, x), low, x)
    return fn.select(fn.binary("fcmp olt", high, x), high, x)


def _nearest(fn: Function, x: Value, scale: float) -> tuple[Value, Value]:
    """The whole number nearest to x * scale, as a float and as an integer."""
    form = _FORMATS[x.dtype]
    # Adding this rounds to an integer, and leaves that integer in the low bits.
    shifter = x.dtype.type(1.5 * 2**form.fraction_bits)
    shifted = _fma(fn, x, scale, shifter)
    bits = fn.convert("bitcast", shifted, form.integer)
    return fn.binary("fsub", shifted, shifter), fn.binary("sub", bits, shifter.view(form.integer))


def _reduce(fn: Function, x: Value, rest: Value | None = None) -> tuple[Value, Value]:
    """(n, p) with exp(x + rest) = 2**n * (1 + p). n is an integer, and `rest` is small."""
    form = _FORMATS[x.dtype]
    whole, n = _nearest(fn, x, 1 / math.log(2))
    r = _fma(fn, whole, -form.ln2_low, _fma(fn, whole, -form.ln2_high, x))
    if rest is not None:
        r = fn.binary("fadd", r, rest)
    tail = polynomial(fn, r, [1 / math.factorial(k) for k in range(2, form.exp_terms + 1)])
    return n, _fma(fn, tail, fn.binary("fmul", r, r), r)


def _power_of_two(fn: Function, n: Value, dtype: np.dtype[Any]) -> Value:
    form = _FORMATS[dtype]
    return fn.convert(
        "bitcast", fn.binary("shl", fn.binary("add", n, form.bias), form.fraction_bits), dtype
    )


def exp(fn: Function, x: Value, rest: Value | None = None) -> Value:
    form = _FORMATS[x.dtype]
    limit = (form.bias + form.fraction_bits + 4) * math.log(2)
    n, p = _reduce(fn, _clamp(fn, x, -limit, limit), rest)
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
    return fn.intrinsic("copysign", fn.select(large, exp(fn, x), _small_expm1(fn, x)), x)


def _tanh(fn: Function, x: Value) -> Value:
    e = _small_expm1(fn, fn.binary("fmul", fn.intrinsic("fabs", x), -2))
    return fn.intrinsic("copysign", fn.binary("fdiv", e, fn.binary("fadd", e, 2)), x)


def decompose(fn: Function, x: Value) -> tuple[Value, Value]:
    """Floats (e, m) with x = 2**e * m, and m between the square roots of 1/2 and 2."""
    form = _FORMATS[x.dtype]
    lift = None
    if not fn.target.is_x86:  # There, subnormal numbers count as zero.
        subnormal = fn.binary("fcmp olt", x, np.finfo(x.dtype).tiny)
        x = fn.select(subnormal, fn.binary("fmul", x, 2.0**form.fraction_bits), x)
        lift = fn.select(subnormal, form.fraction_bits, literal(0, x.dtype))
    floor = x.dtype.type(math.sqrt(0.5)).view(form.integer)
    bits = fn.convert("bitcast", x, form.integer)
    e = fn.binary("ashr", fn.binary("sub", bits, floor), form.fraction_bits)
    m = fn.convert(
        "bitcast", fn.binary("sub", bits, fn.binary("shl", e, form.fraction_bits)), x.dtype
    )
    exponent = fn.convert(
        "sitofp", e if e.dtype == INT32 else fn.convert("trunc", e, INT32), x.dtype
    )
    return exponent if lift is None else fn.binary("fsub", exponent, lift), m


def _log(fn: Function, x: Value) -> Value:
    form = _FORMATS[x.dtype]
    exponent, m = decompose(fn, x)
    # log(m) = 2 * atanh(s)
    s = fn.binary("fdiv", fn.binary("fsub", m, 1), fn.binary("fadd", m, 1))
    series = polynomial(
        fn, fn.binary("fmul", s, s), [2 / (2 * k + 1) for k in range(form.log_terms)]
    )
    low = _fma(fn, s, series, fn.binary("fmul", exponent, form.ln2_low))
    result = _fma(fn, exponent, form.ln2_high, low)
    result = fn.select(fn.binary("fcmp olt", x, math.inf), result, x)
    result = fn.select(fn.binary("fcmp oeq", x, 0), -math.inf, result)
    return fn.select(fn.binary("fcmp olt", x, 0), math.nan, result)


def _log1p(fn: Function, x: Value) -> Value:
    """log(1 + x), corrected by what the rounding of 1 + x lost."""
    u = fn.binary("fadd", x, 1)
    lost = fn.binary("fdiv", fn.binary("fsub", x, fn.binary("fsub", u, 1)), u)
    result = fn.binary("fadd", _log(fn, u), fn.select(fn.binary("fcmp uno", lost, lost), 0, lost))
    return fn.intrinsic("copysign", result, x)


def _quarter_turns(fn: Function, x: Value) -> tuple[Value, Value]:
    """(n, r) with x = n * pi/2 + r. Near a multiple of pi/2, float32 would lose all of r."""
    r = x if x.dtype == FLOAT64 else fn.convert("fpext", x, FLOAT64)
    whole, n = _nearest(fn, r, 2 / math.pi)
    for part in _HALF_PI:
        r = _fma(fn, whole, -part, r)
    if x.dtype == FLOAT64:
        return n, r
    return fn.convert("trunc", n, INT32), fn.convert("fptrunc", r, FLOAT32)


def _wave(name: str, fn: Function, x: Value) -> Value:
    large = fn.binary("fcmp ogt", fn.intrinsic("fabs", x), _LARGEST_ANGLE)
    usual = wave_of_turns(name, fn, *_quarter_turns(fn, x))
    return fn.select_rarely(large, lambda: fn.libm(name, x), usual)


def wave_of_turns(name: str, fn: Function, n: Value, r: Value) -> Value:
    """sin of n * pi/2 + r, or cos, which is a quarter turn ahead."""
    n = fn.binary("add", n, 1) if name == "cos" else n
    square, terms = fn.binary("fmul", r, r), _FORMATS[r.dtype].sin_terms
    odd = polynomial(fn, square, [(-1) ** k / math.factorial(2 * k + 1) for k in range(terms)])
    even = polynomial(fn, square, [(-1) ** k / math.factorial(2 * k) for k in range(terms + 1)])
    swapped, negated = (fn.binary("icmp ne", fn.binary("and", n, bit), 0) for bit in (1, 2))
    result = fn.select(swapped, even, fn.binary("fmul", r, odd))
    return fn.select(negated, fn.binary("fmul", result, -1), result)


def _erfc_of_magnitude(fn: Function, x: Value) -> Value:
    form = _FORMATS[x.dtype]
    x = _clamp(fn, fn.intrinsic("fabs", x), 0, _ERFC_VANISHES)
    t = fn.binary("fdiv", fn.binary("fsub", x, 3), fn.binary("fadd", x, 3))
    scaled = fn.binary("fdiv", polynomial(fn, t, form.erfc_coefficients), _fma(fn, x, 2, 1))
    # exp would magnify the rounding of x * x. `high` has so few bits that its square is exact.
    grid = 2 ** ((form.fraction_bits + 1) // 3)
    high = fn.binary("fmul", _nearest(fn, x, grid)[0], 1 / grid)
    rest = fn.binary("fmul", fn.binary("fsub", high, x), fn.binary("fadd", high, x))
    power = fn.binary("fmul", fn.binary("fmul", high, -1), high)
    return fn.binary("fmul", scaled, exp(fn, power, rest))


def _erfc(fn: Function, x: Value) -> Value:
    tail = _erfc_of_magnitude(fn, x)
    return fn.select(fn.binary("fcmp olt", x, 0), fn.binary("fsub", 2, tail), tail)


def _erf(fn: Function, x: Value) -> Value:
    slope, terms = 2 / math.sqrt(math.pi), range(_FORMATS[x.dtype].erf_terms)
    series = [slope * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in terms]
    square = fn.binary("fmul", x, x)
    near = fn.binary("fmul", x, polynomial(fn, square, series))
    far = fn.intrinsic("copysign", fn.binary("fsub", 1, _erfc_of_magnitude(fn, x)), x)
    return fn.select(fn.binary("fcmp olt", square, 1), near, far)


FUNCTIONS: dict[str, Callable[[Function, Value], Value]] = {
    "exp": exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "log": _log,
    "log1p": _log1p,
    "sin": partial(_wave, "sin"),
    "cos": partial(_wave, "cos"),
    "erf": _erf,
    "erfc": _erfc,
}
