"""Measuring, trimming, slicing and recasing each string."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import families
from headrace._src.ops.arguments import check_choice
from headrace._src.ops.strings import elements
from headrace._src.ops.strings.elements import array_of, as_attr, items_of

_CONTINUATIONS = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*")


def _counts_bytes(unit: str) -> bool:
    check_choice("unit", unit, ("BYTE", "UTF8_CHAR"))
    return unit == "BYTE"


def _measure(unit: str) -> Callable[[bytes], int]:
    return len if _counts_bytes(unit) else lambda text: len(text.translate(None, _CONTINUATIONS))


LENGTH = elements.elementwise("StringLength", _measure, dtypes.int32, unit="BYTE")


@dispatch.overloadable("flat")
def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """The length of each string, in units of "BYTE" or "UTF8_CHAR"."""
    return apply(LENGTH, input, name=name, unit=as_attr(unit))


def length_v1(input: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    """`length`, with TF1's order of arguments."""
    return length(input, unit, name)


def _case_op(op_type: str, of_ascii: Callable[[bytes], bytes], of_text: Any) -> OpDef:
    def prepare(encoding: str) -> Callable[[bytes], bytes]:
        check_choice("encoding", encoding, ("", "utf-8"))
        if not encoding:
            return of_ascii
        return lambda text: of_text(text.decode("utf-8", "replace")).encode()

    return elements.elementwise(op_type, prepare, encoding="")


LOWER = _case_op("StringLower", bytes.lower, str.lower)
UPPER = _case_op("StringUpper", bytes.upper, str.upper)
STRIP = elements.elementwise("StringStrip", lambda: bytes.strip)


@dispatch.overloadable("flat")
def lower(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Each string in lower case. Only ASCII letters change, unless `encoding` is "utf-8"."""
    return apply(LOWER, input, name=name, encoding=as_attr(encoding))


@dispatch.overloadable("flat")
def upper(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Each string in upper case. Only ASCII letters change, unless `encoding` is "utf-8"."""
    return apply(UPPER, input, name=name, encoding=as_attr(encoding))


@dispatch.overloadable("flat")
def strip(input: Any, name: str | None = None) -> Tensor:
    """Each string without the ASCII white space at its ends."""
    return apply(STRIP, input, name=name)


def _infer_substr(x: Spec, pos: Spec, count: Spec, unit: str) -> Spec:
    _counts_bytes(unit)
    steering = shapes.merge(pos.shape, count.shape, "the shapes of pos and len")
    return Spec(dtypes.string, shapes.broadcast(x.shape, steering))


def _slice(units: Any, start: int, count: int) -> Any:
    if abs(start) > len(units):
        raise ValueError(f"pos {start} is out of range for a string of length {len(units)}")
    start += len(units) if start < 0 else 0
    return units[start:] if count < 0 else units[start : start + count]


def _slice_characters(text: bytes, start: int, count: int) -> bytes:
    return b"".join(_slice(_CHARACTER.findall(text), start, max(count, 0)))


def _substr(x: np.ndarray, pos: np.ndarray, count: np.ndarray, unit: str) -> np.ndarray:
    operands = np.broadcast_arrays(x, pos, count)
    cut = _slice if _counts_bytes(unit) else _slice_characters
    return array_of(map(cut, *map(items_of, operands)), operands[0].shape)


SUBSTR = families.host_op(
    "Substr", "input: string, pos: T, len: T", _infer_substr, _substr, dtypes.INDICES, unit="BYTE"
)


@dispatch.overloadable("flat")
def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Tensor:
    """Up to `len` units of each string from `pos`, which counts from the end if negative."""
    return apply(SUBSTR, input, pos, len, name=name, unit=as_attr(unit))


def substr_v1(
    input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE"
) -> Tensor:
    """`substr`, with TF1's order of arguments."""
    return substr(input, pos, len, unit, name)
