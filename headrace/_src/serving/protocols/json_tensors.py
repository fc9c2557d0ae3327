"""JSON text to arrays.

A numeric tensor never becomes nested lists, which would take ten times its memory and hold the GIL
for seconds. Its brackets and commas give its shape, and without the brackets it is one flat list,
which is parsed a piece at a time.
"""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.core.dtypes import DType
from headrace._src.serving.protocols import json_text
from headrace._src.serving.servables import invalid

MAX_RANK = 32
_PIECE_BYTES = 1 << 18

_INTEGERS = "int8 int16 int32 int64 uint8 uint32 uint64".split()
_ITEM_TYPES: dict[DType, type] = {
    dtypes.float32: float,
    dtypes.float64: float,
    dtypes.bool_: bool,
    **{dtypes.as_dtype(name): int for name in _INTEGERS},
}
_DECODERS: dict[type, Any] = {
    float: msgspec.json.Decoder(list[float]),
    bool: msgspec.json.Decoder(list[bool]),
    int: msgspec.json.Decoder(list[int]),
}
_BRACKETS_TO_SPACES = bytes.maketrans(b"[]", b"  ")
_STARTS_EMPTY = re.compile(rb"[\[\s]++\]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))


def read(text: bytes, dtype: DType | None, name: str) -> np.ndarray:
    """The tensor in `text`, which is valid JSON."""
    if dtype is dtypes.string:
        return _strings(json_text.values(text), name)
    if dtype is None or dtype not in _ITEM_TYPES:
        kind = "of a type" if dtype is None else f"{dtype.name},"
        problem = f"The input {name!r} is {kind} which JSON cannot carry. Use gRPC."
        raise errors.UnimplementedError(None, None, problem)
    if b'"' in text or b"{" in text:
        raise _wrong_type(name, dtype, "it holds a string or an object")
    shape = _shape(text.translate(None, _NOT_STRUCTURE), name)
    if _STARTS_EMPTY.match(text):  # Commas alone cannot tell [] from [1].
        if text.translate(None, b"[], \t\r\n"):
            raise _ragged(name)
        return np.empty((*shape[:-1], 0), dtype.numpy)
    flat = text.translate(_BRACKETS_TO_SPACES)
    values, filled = np.empty(shape, dtype.numpy), 0
    for piece in (flat,) if len(flat) <= _PIECE_BYTES else _pieces(flat):
        filled += _read_into(values, filled, piece, dtype, name)
    if filled != values.size:
        raise _ragged(name)
    return values


def _shape(skeleton: bytes, name: str) -> list[int]:
    """The first list at each depth sets a dimension, and all the others must look like it."""
    rank = len(skeleton) - len(skeleton.lstrip(b"["))
    if rank > MAX_RANK:
        raise _too_deep(name)
    shape, item = [], b""
    for depth in range(1, rank + 1):
        length = skeleton.find(b"]" * depth) + depth - (rank - depth)
        shape.append(max((length - 1) // (len(item) + 1), 1))
        item = b"[%b%b]" % ((item + b",") * (shape[-1] - 1), item)
    if item != skeleton:
        raise _ragged(name)
    return shape[::-1]


def _pieces(flat: bytes) -> Iterator[bytes]:
    start = 0
    while (comma := flat.find(b",", start + _PIECE_BYTES)) >= 0:
        yield flat[start:comma]
        start = comma + 1
    yield flat[start:]


def _read_into(values: np.ndarray, start: int, flat: bytes, dtype: DType, name: str) -> int:
    """Gives the number of values in `flat`."""
    try:
        items = _items(b"[%b]" % flat, _ITEM_TYPES[dtype])
        _store(values, start, items)
        return len(items)
    except (struct.error, OverflowError):
        raise _wrong_type(name, dtype, "a value is out of range") from None
    except msgspec.ValidationError as error:
        raise _wrong_type(name, dtype, str(error).partition(" - at")[0]) from None
    except msgspec.DecodeError:  # An empty list among full ones left two commas side by side.
        raise _ragged(name) from None


def _store(values: np.ndarray, start: int, items: list[Any]) -> None:
    try:
        # This is quicker than NumPy is with a list, and it checks the range of integers.
        layout = f"{len(items)}{values.dtype.char}"
        struct.pack_into(layout, values.data, start * values.itemsize, *items)
    except OverflowError:  # Some Pythons refuse a float that would round to infinity.
        if values.dtype.kind != "f":
            raise
        with np.errstate(over="ignore"):
            values.flat[start : start + len(items)] = items


def _items(text: bytes, kind: type) -> list[Any]:
    try:
        return _DECODERS[kind].decode(text)
    except msgspec.ValidationError:
        if kind is not float or json_text.SPECIAL_EXPONENT not in text:
            raise
    _DECODERS[float].decode(text.replace(json_text.SPECIAL_EXPONENT, b""))  # Checks the types.
    return json_text.values(text)


def _strings(value: Any, name: str) -> np.ndarray:
    shape, level = [], [value]
    while level and type(level[0]) is list:
        shape.append(len(level[0]))
        if len(shape) > MAX_RANK:
            raise _too_deep(name)
        if any(type(item) is not list or len(item) != shape[-1] for item in level):
            raise _ragged(name)
        level = list(itertools.chain.from_iterable(level))
    strings = [json_text.as_bytes(item) for item in level]
    if None in strings:
        if type(level[strings.index(None)]) is list:
            raise _ragged(name)
        raise _wrong_type(name, dtypes.string, 'each value must be a string or {"b64": "..."}')
    return np.array(strings, object).reshape(shape)


def _ragged(name: str) -> errors.OpError:
    return invalid(f"The input {name!r} is ragged: its lists differ in length or in depth.")


def _too_deep(name: str) -> errors.OpError:
    return invalid(f"The input {name!r} has more than {MAX_RANK} dimensions.")


def _wrong_type(name: str, dtype: DType, problem: str) -> errors.OpError:
    return invalid(f"The input {name!r} is not of the expected type {dtype.name}: {problem}.")
