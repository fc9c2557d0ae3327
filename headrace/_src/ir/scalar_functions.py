"""The scalar functions that a back end must provide, and the rest in terms of those.

Functions go by NumPy's names. Half-precision types are for storage: arithmetic is in float32.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.ir import build
from headrace._src.ir.nodes import Node

NATIVE_DTYPES = frozenset(dtype.numpy for dtype in dtypes.REALS | {dtypes.bool_})
HALF_DTYPES = frozenset(dtype.numpy for dtype in dtypes.HALVES)

COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})
CHEAP = COMPARISONS | set(
    "add subtract multiply negative absolute maximum minimum floor ceil rint trunc copysign "
    "bitwise_and bitwise_or bitwise_xor invert left_shift right_shift "
    "where cast bitcast copy".split()
)
COSTLY = frozenset(
    "divide fmod sqrt power exp expm1 log log1p sin cos tan arcsin arccos arctan arctan2 "
    "sinh cosh tanh arcsinh arccosh arctanh erf erfc lgamma".split()
)
"""On integers, `divide` and `fmod` truncate, and give 0 for a zero divisor."""


class NotTraceableError(Exception):
    """A kernel did something that has no primitive. Its ops stay in the interpreter."""


def native(dtype: Any) -> np.dtype[Any]:
    if np.dtype(dtype) not in NATIVE_DTYPES:
        raise NotTraceableError(f"the dtype {np.dtype(dtype)}")
    return np.dtype(dtype)


def widened(x: Node) -> Node:
    return build.cast(x, np.float32) if x.dtype in HALF_DTYPES else x


def apply(function: str, operands: Sequence[Node], dtype: Any) -> Node:
    """`function` of operands that have one dtype."""
    operands = [widened(operand) for operand in operands]
    if operands[0].dtype != operands[-1].dtype:
        raise NotTraceableError(f"{function} of {operands[0].dtype} and {operands[-1].dtype}")
    if operands[0].dtype == np.bool_:
        function = _ON_BOOLS.get(function, function)
    if function in _DERIVED:
        return build.cast(_DERIVED[function](*operands), dtype)
    if function not in CHEAP and function not in COSTLY:
        raise NotTraceableError(f"np.{function}")
    return build.cast(_map(function, *operands), dtype)


def _map(function: str, *operands: Any) -> Node:
    dtype = operands[-1].dtype if function == "where" else operands[0].dtype
    inputs = [x if isinstance(x, Node) else build.constant(x, dtype) for x in operands]
    return build.elementwise(function, inputs, np.bool_ if function in COMPARISONS else dtype)


def _sign(x: Node) -> Node:
    negative = _map("where", _map("less", x, 0), np.array(-1).astype(x.dtype), x)
    # Adding zero turns -0.0 into 0.0.
    return _map("where", _map("greater", x, 0), 1, _map("add", negative, 0))


def _rounds_down(x: Node, y: Node) -> tuple[Node, Node]:
    """The truncated remainder, and where flooring the quotient differs from truncating it."""
    rest = _map("fmod", x, y)
    signs_differ = _map("not_equal", _map("less", rest, 0), _map("less", y, 0))
    return rest, _map("bitwise_and", _map("not_equal", rest, 0), signs_differ)


def _remainder(x: Node, y: Node) -> Node:
    rest, down = _rounds_down(x, y)
    result = _map("where", down, _map("add", rest, y), rest)
    return _map("copysign", result, y) if x.dtype.kind == "f" else result


def _floor_divide(x: Node, y: Node) -> Node:
    if x.dtype.kind == "f":
        raise NotTraceableError("np.floor_divide of floats")
    return _map("subtract", _map("divide", x, y), build.cast(_rounds_down(x, y)[1], x.dtype))


def _power(x: Node, y: Node) -> Node:
    shape = np.broadcast_shapes(x.shape, y.shape)
    exponent = build.uniform_value(y)
    if exponent is not None and exponent in (1, 2, 3, 4):
        result = x
        for _ in range(int(exponent) - 1):
            result = _map("multiply", result, x)
        return build.broadcast(result, shape)
    if x.dtype.kind == "f":
        return _map("power", x, y)
    result = build.full(shape, 1, x.dtype)
    for bit in range(8 * x.dtype.itemsize):
        chosen = _map("not_equal", _map("bitwise_and", _map("right_shift", y, bit), 1), 0)
        result = _map("where", chosen, _map("multiply", result, x), result)
        x = _map("multiply", x, x)
    return result


def _logical(function: str) -> Callable[..., Node]:
    return lambda *operands: _map(function, *(build.cast(x, np.bool_) for x in operands))


def _rounding(function: str) -> Callable[..., Node]:
    return lambda x: _map(function, x) if x.dtype.kind == "f" else x


def _magnitude_is(comparison: str) -> Callable[..., Node]:
    def compare(x: Node) -> Node:
        x = x if x.dtype.kind == "f" else build.cast(x, np.float32)
        return _map(comparison, _map("absolute", x), np.inf)

    return compare


_ON_BOOLS = {"add": "bitwise_or", "multiply": "bitwise_and"}

_DERIVED: dict[str, Callable[..., Node]] = {
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "square": lambda x: _map("multiply", x, x),
    "reciprocal": lambda x: _map("divide", build.constant(1, x.dtype), x),
    "isnan": lambda x: _map("not_equal", x, x),
    "isinf": _magnitude_is("equal"),
    "isfinite": _magnitude_is("less"),
    "signbit": lambda x: _map("less", _map("copysign", build.constant(1, x.dtype), x), 0),
    "sign": _sign,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "power": _power,
    "logical_and": _logical("bitwise_and"),
    "logical_or": _logical("bitwise_or"),
    "logical_xor": _logical("bitwise_xor"),
    "logical_not": _logical("invert"),
    **{function: _rounding(function) for function in ("floor", "ceil", "rint", "trunc")},
}
