"""Chunks and the states of cursors as bytes: a version, an outline in JSON, and raw arrays."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.data.chunks import Chunk, Loose
from headrace._src.data.cursors import Recipe
from headrace._src.data.stages.sources import Slices
from headrace._src.ops.imported.ragged_variants import RaggedParts

VERSION = 1
FAULTS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What using a stored value raises, if it is not what was written."""

_MAGIC = b"headrace.data\0"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sHQ")


def dumps(value: Any) -> bytes:
    writer = _Writer()
    outline = json.dumps(writer.outline(value), separators=(",", ":")).encode()
    return b"".join([_HEADER.pack(_MAGIC, VERSION, len(outline)), outline, *writer.blocks])


def loads(data: bytes) -> Any:
    """Raises DataLossError for anything that `dumps` did not give."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise errors.DataLossError(None, None, "This is not dataset state that headrace wrote.")
    _, version, size = _HEADER.unpack_from(data)
    if version != VERSION:
        problem = f"The dataset state has version {version}, but this headrace reads {VERSION}."
        raise errors.DataLossError(None, None, problem)
    start = _HEADER.size + size
    try:
        return _Reader(memoryview(data)[start:]).value(json.loads(data[_HEADER.size : start]))
    except FAULTS:
        raise errors.DataLossError(None, None, "The dataset state is damaged.") from None


class _Writer:
    """An outline is a plain scalar, or a list that starts with a tag."""

    def __init__(self) -> None:
        self.blocks: list[bytes] = []

    def outline(self, value: Any) -> Any:
        if value is None or isinstance(value, (int, str)):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, errors.OpError):
            return ["error", value.error_code, value.message]
        tag, *parts = _taken_apart(value)
        return [tag, *map(self.outline, parts)]

    def _array(self, array: np.ndarray) -> list[Any]:
        if not array.dtype.hasobject:
            self.blocks.append(array.tobytes())
            return ["array", dtypes.as_dtype(array.dtype).name, array.shape]
        items = array.ravel().tolist()
        if any(type(item) is not bytes for item in items):
            return ["objects", array.shape, *map(self.outline, items)]
        self.blocks += [np.array(list(map(len, items)), np.int64).tobytes(), *items]
        return ["strings", array.shape]


def _taken_apart(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return ["list", *value]
    if isinstance(value, dict):
        return ["dict", list(value), list(value.values())]
    if isinstance(value, Chunk):
        return ["chunk", value.columns, value.size]
    if isinstance(value, Loose):
        return ["loose", value.rows]
    if isinstance(value, RaggedParts):
        return ["ragged", value.splits, value.values]
    if isinstance(value, Recipe) and value.kind is Slices:
        return ["slices", value.arguments["components"]]
    what = "a dataset other than a window" if isinstance(value, Recipe) else f"{value!r:.60}"
    raise errors.UnimplementedError(None, None, f"A buffer that holds {what} cannot be saved.")


def _all_of(items: Iterable[Any], *kinds: type) -> Any:
    if any(type(item) not in kinds for item in items):
        raise TypeError
    return items


def _checked_chunk(columns: list[Any], size: int) -> Chunk:
    is_size = type(size) is int and size >= 0
    if not is_size or any(len(x) != size for x in _all_of(columns, np.ndarray, Loose)):
        raise ValueError
    return Chunk(columns, size)


def _checked_loose(rows: np.ndarray) -> Loose:
    if rows.ndim != 1 or len({row.dtype for row in _all_of(rows, np.ndarray)}) > 1:
        raise ValueError
    return Loose(rows)


def _checked_ragged(splits: list[np.ndarray], values: np.ndarray) -> RaggedParts:
    _all_of([*splits, values], np.ndarray)
    if any(x.ndim != 1 or x.dtype.kind != "i" for x in splits):
        raise ValueError
    return RaggedParts(splits, values)


_ASSEMBLERS: dict[str, Any] = {
    "list": lambda *items: list(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "chunk": _checked_chunk,
    "loose": _checked_loose,
    "ragged": _checked_ragged,
    "slices": lambda components: Recipe(Slices, components=components),
    "error": lambda code, text: errors.error_of(code, str(text)),
}


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self._data = data

    def value(self, outline: Any) -> Any:
        if not isinstance(outline, list):
            return outline
        tag, *parts = outline
        if tag == "array":
            return self._array(dtypes.as_dtype(parts[0]).numpy, parts[1])
        if tag == "strings":
            items = [bytes(self._take(n)) for n in self._array(np.int64, parts[0]).ravel().tolist()]
        elif tag == "objects":
            items = list(map(self.value, parts[1:]))
        else:
            return _ASSEMBLERS[tag](*map(self.value, parts))
        return np.fromiter(items, object, len(items)).reshape(parts[0])

    def _array(self, dtype: Any, shape: list[int]) -> np.ndarray:
        block = self._take(math.prod(_all_of(shape, int)) * np.dtype(dtype).itemsize)
        if dtype == np.bool_:  # Compiled code takes a bool's byte to be 0 or 1.
            return np.frombuffer(block, np.uint8).astype(np.bool_).reshape(shape)
        return np.frombuffer(block, dtype).reshape(shape).copy()

    def _take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._data):
            raise ValueError
        block, self._data = self._data[:size], self._data[size:]
        return block
