"""The scalar functions, on scalars and vectors. NaN and infinity come out as in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.backends.llvm import transcendental
from headrace._src.backends.llvm.assembly import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    Function,
    Value,
    is_float,
)
from headrace._src.ir.scalar_functions import HALF_DTYPES, NotTraceableError

_UINT32 = np.dtype(np.uint32)

# An opcode, or an intrinsic's name after "@", for floats, signed integers, and unsigned or bools.
_INSTRUCTIONS: dict[str, tuple[str | None, str | None, str | None]] = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", None, None),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "greater": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    "greater_equal": ("fcmp oge", "icmp sge", "icmp uge"),
    "bitwise_and": (None, "and", "and"),
    "bitwise_or": (None, "or", "or"),
    "bitwise_xor": (None, "xor", "xor"),
    "maximum": (None, "@smax", "@umax"),
    "minimum": (None, "@smin", "@umin"),
    "absolute": ("@fabs", None, None),
    "multiply_add": ("@fmuladd", None, None),
    "rint": ("@rint", None, None),
    **{name: (f"@{name}", None, None) for name in ("sqrt", "floor", "ceil", "trunc", "copysign")},
}


def apply(fn: Function, function: str, operands: Sequence[Value], dtype: np.dtype[Any]) -> Value:
    if function == "where":
        return fn.select(*operands)
    if function == "cast":
        return cast(fn, operands[0], dtype)
    if function == "bitcast":
        return fn.convert("bitcast", operands[0], dtype)
    kind = operands[0].dtype.kind
    instruction = _INSTRUCTIONS.get(function, (None,) * 3)[{"f": 0, "i": 1}.get(kind, 2)]
    if instruction is not None:
        if instruction.startswith("@"):
            return fn.intrinsic(instruction[1:], *operands)
        return fn.binary(instruction, *operands)
    special = (_ON_FLOATS if kind == "f" else _ON_INTEGERS).get(function)
    if special:
        return special(fn, *operands)
    return fn.libm("pow" if function == "power" else function.replace("arc", "a"), *operands)


def _extreme(order: str, fn: Function, x: Value, y: Value) -> Value:
    """The greater ("gt") or lesser ("lt"), or NaN if either is."""
    if x.constant is not None:
        x, y = y, x
    if y.constant is not None and not np.isnan(y.constant):
        return fn.select(fn.binary(f"fcmp o{order}", y, x), y, x)
    ordered = fn.select(fn.binary(f"fcmp o{order}", x, y), x, y)
    return fn.select(fn.binary("fcmp uno", x, x), x, ordered)


def _divide_integers(operation: str, fn: Function, x: Value, y: Value) -> Value:
    """The two divisors that trap, 0 and -1, never reach the instruction."""
    zero = fn.binary("icmp eq", y, 0)
    if x.dtype.kind == "u":
        return fn.select(zero, 0, fn.binary(f"u{operation}", x, fn.select(zero, 1, y)))
    minus_one = fn.binary("icmp eq", y, -1)
    result = fn.binary(f"s{operation}", x, fn.select(fn.binary("or", zero, minus_one), 1, y))
    if operation == "div":
        result = fn.select(minus_one, fn.binary("sub", 0, x), result)
    return fn.select(zero, 0, result)


def _shift(left: bool, fn: Function, x: Value, amount: Value) -> Value:
    """Shifting by the width or more moves every bit out."""
    last = 8 * x.dtype.itemsize - 1
    if x.dtype.kind == "i" and not left:
        return fn.binary("ashr", x, fn.intrinsic("umin", amount, last))
    shifted = fn.binary("shl" if left else "lshr", x, amount)
    return fn.select(fn.binary("icmp ule", amount, last), shifted, 0)


def _absolute_integer(fn: Function, x: Value) -> Value:
    return fn.intrinsic("smax", x, fn.binary("sub", 0, x)) if x.dtype.kind == "i" else x


_ON_FLOATS: dict[str, Callable[..., Value]] = {
    "negative": lambda fn, x: fn.emit(f"fneg {x}", x.dtype, x.lanes),
    "maximum": partial(_extreme, "gt"),
    "minimum": partial(_extreme, "lt"),
    **transcendental.FUNCTIONS,
}

_ON_INTEGERS: dict[str, Callable[..., Value]] = {
    "negative": lambda fn, x: fn.binary("sub", 0, x),
    "invert": lambda fn, x: fn.binary("xor", x, -1),
    "absolute": _absolute_integer,
    "divide": partial(_divide_integers, "div"),
    "fmod": partial(_divide_integers, "rem"),
    "left_shift": partial(_shift, True),
    "right_shift": partial(_shift, False),
}


def cast(fn: Function, x: Value, dtype: np.dtype[Any]) -> Value:
    if x.dtype == dtype:
        return x
    if x.dtype in HALF_DTYPES:
        return cast(fn, _from_half(fn, x), dtype)
    if dtype in HALF_DTYPES:
        return _to_half(fn, cast(fn, x, FLOAT32), dtype)
    if dtype == BOOL:
        return fn.binary("fcmp une" if is_float(x.dtype) else "icmp ne", x, 0)
    if is_float(dtype):
        if is_float(x.dtype):
            return fn.convert("fptrunc" if dtype == FLOAT32 else "fpext", x, dtype)
        return fn.convert("sitofp" if x.dtype.kind == "i" else "uitofp", x, dtype)
    if is_float(x.dtype):
        return _float_to_integer(fn, x, dtype)
    if x.dtype != BOOL and x.dtype.itemsize >= dtype.itemsize:
        return fn.convert("trunc" if x.dtype.itemsize > dtype.itemsize else "bitcast", x, dtype)
    return fn.convert("sext" if x.dtype.kind == "i" else "zext", x, dtype)


def _float_to_integer(fn: Function, x: Value, dtype: np.dtype[Any]) -> Value:
    """Small types wrap, as in C. Out of range, the result is arbitrary, but it is a value."""
    if dtype == np.uint64:
        wide = fn.convert("fptoui", x, dtype)
    else:
        wide = fn.convert("fptosi", x, INT64 if dtype in (INT64, _UINT32) else INT32)
    return cast(fn, fn.emit(f"freeze {wide}", wide.dtype, wide.lanes), dtype)


def _half_type(fn: Function, lanes: int) -> str:
    if fn.target.is_x86 and not fn.target.has("f16c"):
        raise NotTraceableError("float16, for which this CPU has no instructions")
    return "half" if lanes == 1 else f"<{lanes} x half>"


def _from_half(fn: Function, x: Value) -> Value:
    if x.dtype != np.float16:
        bits = fn.binary("shl", fn.convert("zext", x, _UINT32), 16)
        return fn.convert("bitcast", bits, FLOAT32)
    half, result = _half_type(fn, x.lanes), Value("", FLOAT32, x.lanes)
    typed = fn.name(f"bitcast {x} to {half}")
    return result._replace(text=fn.name(f"fpext {half} {typed} to {result.type}"))


def _to_half(fn: Function, x: Value, dtype: np.dtype[Any]) -> Value:
    if dtype == np.float16:
        half, result = _half_type(fn, x.lanes), Value("", dtype, x.lanes)
        rounded = fn.name(f"fptrunc {x} to {half}")
        return result._replace(text=fn.name(f"bitcast {half} {rounded} to {result.type}"))
    bits = fn.convert("bitcast", x, _UINT32)
    odd = fn.binary("and", fn.binary("lshr", bits, 16), 1)
    nearest_even = fn.binary("lshr", fn.binary("add", fn.binary("add", bits, 0x7FFF), odd), 16)
    return fn.convert("trunc", fn.select(fn.binary("fcmp uno", x, x), 0x7FC0, nearest_even), dtype)
