"""The functions that the CPU takes from the C library, which a GPU does not have.

Each is worked out in float64 from those of `transcendental`, so a float32 result is all but
correctly rounded. A float64 one is good to a few units in the last place. Near its zeros,
lgamma is good to 2e-14.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from headrace._src.backends.llvm import arithmetic, transcendental
from headrace._src.backends.llvm.assembly import FLOAT64, INT64, Function, Value, literal

_LARGE = 2.0**28
"""Beyond this, x * x + 1 is x * x."""
_STIRLING = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156
_STIRLING_FROM = 10
_LN2 = 6.93147180369123816490e-01, 1.90821492927058770002e-10
"""The first part has 32 bits, so its product with any exponent is exact."""
_FRACTION_BITS = 190
_TABLE_BITS = 1200


class _Real:
    """A float64 or a bool of the function being written, with Python's operators."""

    def __init__(self, fn: Function, value: Value) -> None:
        self.fn, self.value = fn, value

    def __call__(self, function: str, *others: Any) -> _Real:
        """A scalar function, of this and the others."""
        operands = [self.value, *map(_value, others)]
        return _Real(self.fn, arithmetic.apply(self.fn, function, operands, FLOAT64))

    def _reflected(self, function: str, other: float) -> _Real:
        return _Real(self.fn, _value(other))(function, self)

    def __add__(self, other: Any) -> _Real:
        return self("add", other)

    def __sub__(self, other: Any) -> _Real:
        return self("subtract", other)

    def __rsub__(self, other: float) -> _Real:
        return self._reflected("subtract", other)

    def __mul__(self, other: Any) -> _Real:
        return self("multiply", other)

    def __truediv__(self, other: Any) -> _Real:
        return self("divide", other)

    def __rtruediv__(self, other: float) -> _Real:
        return self._reflected("divide", other)

    def __lt__(self, other: Any) -> _Real:
        return self("less", other)

    def __gt__(self, other: Any) -> _Real:
        return self("greater", other)

    def __and__(self, other: _Real) -> _Real:
        return self("bitwise_and", other)

    def __or__(self, other: _Real) -> _Real:
        return self("bitwise_or", other)

    def __abs__(self) -> _Real:
        return self("absolute")

    def choose(self, if_true: Any, if_false: Any) -> _Real:
        return self("where", if_true, if_false)

    def polynomial(self, coefficients: Any) -> _Real:
        return _Real(self.fn, transcendental.polynomial(self.fn, self.value, coefficients))

    @property
    def has_sign(self) -> _Real:
        return self._reflected("copysign", 1) < 0


def _value(x: Any) -> Value:
    return x.value if isinstance(x, _Real) else literal(x, FLOAT64)


def call(fn: Function, name: str, *operands: Value) -> Value:
    wide = (_Real(fn, arithmetic.cast(fn, x, FLOAT64)) for x in operands)
    return arithmetic.cast(fn, _FUNCTIONS[name](*wide).value, operands[0].dtype)


def _atan2(y: _Real, x: _Real) -> _Real:
    is_steep = abs(y) > abs(x)
    ratio = is_steep.choose(abs(x) / abs(y), abs(y) / abs(x))
    ratio = abs(x)("equal", abs(y)).choose(x("equal", 0).choose(0, 1), ratio)
    for _ in range(2):  # Each halves the angle.
        ratio = ratio / ((ratio * ratio + 1)("sqrt") + 1)
    angle = ratio * 4 * (ratio * ratio).polynomial([(-1) ** k / (2 * k + 1) for k in range(12)])
    angle = is_steep.choose(math.pi / 2 - angle, angle)
    return x.has_sign.choose(math.pi - angle, angle)("copysign", y)


def _other_side(x: _Real) -> _Real:
    return ((1 - x) * (x + 1))("sqrt")


def _sinh(x: _Real) -> _Real:
    near, root = abs(x)("expm1"), (abs(x) * 0.5)("exp")
    size = (abs(x) > 20).choose(root * 0.5 * root, (near + near / (near + 1)) * 0.5)
    return size("copysign", x)


def _cosh(x: _Real) -> _Real:
    whole, root = abs(x)("exp"), (abs(x) * 0.5)("exp")
    return (abs(x) > 20).choose(root * 0.5 * root, (whole + 1 / whole) * 0.5)


def _asinh(x: _Real) -> _Real:
    near = (abs(x) + x * x / ((x * x + 1)("sqrt") + 1))("log1p")
    return (abs(x) > _LARGE).choose(abs(x)("log") + math.log(2), near)("copysign", x)


def _acosh(x: _Real) -> _Real:
    near = (x - 1 + (x - 1)("sqrt") * (x + 1)("sqrt"))("log1p")
    return (x > _LARGE).choose(x("log") + math.log(2), near)


def _atanh(x: _Real) -> _Real:
    return ((abs(x) * 2 / (1 - abs(x)))("log1p") * 0.5)("copysign", x)


def _exact_sum(x: _Real, y: _Real) -> tuple[_Real, _Real]:
    """The sum, and what its rounding lost."""
    total = x + y
    second = total - x
    return total, (x - (total - second)) + (y - second)


def _exact_product(x: _Real, y: _Real) -> tuple[_Real, _Real]:
    product = x * y
    return product, _Real(x.fn, x.fn.intrinsic("fma", x.value, y.value, (product * -1).value))


def _long_log(x: _Real) -> tuple[_Real, _Real]:
    """The logarithm of a positive, finite number, as the sum of two."""
    e, m = (_Real(x.fn, part) for part in transcendental.decompose(x.fn, x.value))
    # log(m) = 2 * atanh(s)
    below, below_rest = _exact_sum(m, _Real(x.fn, _value(1)))
    s = (m - 1) / below
    back, back_rest = _exact_product(s, below)
    s_rest = (m - 1 - back - back_rest - s * below_rest) / below
    tail = s * s * (s * (s * s).polynomial([2 / (2 * k + 3) for k in range(12)]) + s_rest * 2)
    high, rest = _exact_sum(e * _LN2[0], s * 2)
    return _exact_sum(high, rest + s_rest * 2 + e * _LN2[1] + tail)


def _pow(x: _Real, y: _Real) -> _Real:
    """exp would magnify the rounding of y * log(x), so that is worked out to more places."""
    fn, is_usual = x.fn, (abs(x) > 0) & (abs(x) < math.inf)
    logarithm, missed = _long_log(abs(x))
    exponent, lost = _exact_product(y, is_usual.choose(logarithm, abs(x)("log")))
    rest = (abs(exponent) < 750).choose(lost + y * missed, 0)
    size = _Real(fn, transcendental.exp(fn, exponent.value, rest.value))
    is_fraction = y("floor") < y
    is_odd = ((y * 0.5)("floor") * 2 + 1)("equal", y) & (abs(y) < 2.0**53)
    result = (is_odd & x.has_sign).choose(size * -1, size)
    result = (is_fraction & (x < 0) & (x > -math.inf)).choose(math.nan, result)
    is_one = x("equal", 1) | y("equal", 0)
    unsigned_one = x("equal", -1) & abs(y)("equal", math.inf)
    return (is_one | unsigned_one).choose(1, result)


def _exponent_bits(x: _Real) -> Value:
    return x.fn.binary("lshr", x.fn.convert("bitcast", abs(x).value, INT64), 52)


def _fmod(x: _Real, y: _Real) -> _Real:
    """Long division, in which every step is exact."""
    fn, size, divisor = x.fn, abs(x), abs(y)
    spare = fn.select((divisor < np.finfo(np.float64).tiny).value, literal(54), 2)
    steps = fn.binary("add", fn.binary("sub", _exponent_bits(x), _exponent_bits(y)), spare)
    with fn.loop(0, steps, carried=[divisor.value]) as loop:
        part = _Real(fn, loop.carried[0])
        loop.carried = [(part * 2 > size).choose(part, part * 2).value]
    with fn.loop(0, steps, carried=[size.value, *loop.carried]) as loop:
        rest, part = (_Real(fn, value) for value in loop.carried)
        smaller = (part * 0.5)("maximum", divisor)
        loop.carried = [(rest < part).choose(rest, rest - part).value, smaller.value]
    is_defined = (size < math.inf) & (divisor > 0)
    return is_defined.choose(_Real(fn, loop.carried[0])("copysign", x), math.nan)


def _lgamma(x: _Real) -> _Real:
    """Stirling's series, after stepping up to where it is accurate. Below zero, by reflection."""
    z, passed = abs(x), _Real(x.fn, _value(1))
    for _ in range(_STIRLING_FROM):
        is_low = z < _STIRLING_FROM
        z, passed = is_low.choose(z + 1, z), is_low.choose(passed * z, passed)
    series = (1 / (z * z)).polynomial(_STIRLING) / z + (math.log(2 * math.pi) - 1) / 2
    result = (z - 0.5) * (z("log") - 1) + series - passed("log")
    wave = abs(((x - x("rint")) * math.pi)("sin"))
    result = (x < 0).choose(math.log(math.pi) - wave("log") - abs(x)("log") - result, result)
    result = (x("equal", 1) | x("equal", 2)).choose(0, result)
    is_pole = (x < 0) & wave("equal", 0)
    return (is_pole | abs(x)("equal", math.inf)).choose(math.inf, result)


@cache
def _two_over_pi() -> int:
    """Its first `_TABLE_BITS` bits, by Machin's formula."""
    one = 1 << _TABLE_BITS + 64

    def arctangent(n: int) -> int:
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(300))

    return (2 * one << _TABLE_BITS) // (16 * arctangent(5) - 4 * arctangent(239))


def _quarter_turns(x: _Real) -> tuple[Value, _Real]:
    """(n, r) with |x| = n * pi/2 + r, up to whole turns, for any x of a million or more.

    Of 2/pi, only a window of bits matters: higher ones give whole turns, and lower ones too little.
    """
    fn, size = x.fn, _TABLE_BITS // 8 + 64
    table = f"@two_over_pi = private constant [{size} x i8] ["
    entries = _two_over_pi().to_bytes(size, "little")
    fn.declarations[table + ", ".join(f"i8 {byte}" for byte in entries) + "]"] = None
    bits = fn.convert("bitcast", x.value, INT64)
    whole = fn.binary("or", fn.binary("and", bits, 2**52 - 1), 2**52)
    lowest = fn.binary("sub", _TABLE_BITS - _FRACTION_BITS + 1075, _exponent_bits(x))
    lowest = fn.intrinsic("smin", lowest, _TABLE_BITS)
    at = fn.element("@two_over_pi", np.dtype(np.uint8), fn.binary("lshr", lowest, 3))
    shift = fn.name(f"zext {fn.binary('and', lowest, 7)} to i256")
    window = fn.name(f"lshr i256 {fn.name(f'load i256, ptr {at}, align 1')}, {shift}")
    turns = fn.name(f"mul i256 {window}, {fn.name(f'zext {whole} to i256')}")

    def word(start: int) -> Value:
        return fn.emit(f"trunc i256 {fn.name(f'lshr i256 {turns}, {start}')} to i64", INT64)

    high, low = word(_FRACTION_BITS - 64), word(_FRACTION_BITS - 128)
    n = fn.binary("add", word(_FRACTION_BITS), fn.binary("lshr", high, 63))
    parts = (
        _Real(fn, fn.convert(how, y, FLOAT64)) for how, y in (("sitofp", high), ("uitofp", low))
    )
    return n, (next(parts) + next(parts) * 2.0**-64) * (math.pi * 2.0**-65)


def _wave_of_large(name: str, x: _Real) -> _Real:
    n, r = _quarter_turns(x)
    result = _Real(x.fn, transcendental.wave_of_turns(name, x.fn, n, r.value))
    result = (x < 0).choose(result * -1, result) if name == "sin" else result
    return (abs(x) < math.inf).choose(result, math.nan)


_FUNCTIONS: dict[str, Callable[..., _Real]] = {
    "sin": partial(_wave_of_large, "sin"),
    "cos": partial(_wave_of_large, "cos"),
    "tan": lambda x: x("sin") / x("cos"),
    "asin": lambda x: _atan2(x, _other_side(x)),
    "acos": lambda x: _atan2(_other_side(x), x),
    "atan": lambda x: _atan2(x, _Real(x.fn, _value(1))),
    "atan2": _atan2,
    "sinh": _sinh,
    "cosh": _cosh,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
    "pow": _pow,
    "fmod": _fmod,
    "lgamma": _lgamma,
}
