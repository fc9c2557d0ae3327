"""Conditions on an op's dtypes. They follow the kernels that ONNX Runtime has for a CPU."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.export.tables import Condition

SINGLE = frozenset({dtypes.float16, dtypes.float32})
FLOATS = SINGLE | {dtypes.float64}
COMMON = FLOATS | dtypes.INDICES
ORDERED = COMMON | {dtypes.int8, dtypes.uint8}
REALS = FLOATS | dtypes.INTEGERS
PLAIN = REALS | {dtypes.bool_, dtypes.bfloat16}
STORED = PLAIN | {dtypes.string}
"""All that an ONNX tensor can be here."""


def of(
    allowed: frozenset[DType], position: int = 0, *, constants: tuple[int, ...] = ()
) -> Condition:
    """One input has one of some dtypes, and some others are constants."""
    return lambda op: (
        op.inputs[position].dtype in allowed
        and all(op.inputs[at].spec.constant is not None for at in constants)
    )


def both(first: Condition, second: Condition) -> Condition:
    return lambda op: first(op) and second(op)
