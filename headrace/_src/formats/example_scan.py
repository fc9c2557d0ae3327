"""Reading features straight from the bytes of a batch of Examples, in native code.

It knows only the encoding that protobuf's writers give. For any other, and for any fault, it gives
up, and the batch is left to protobuf.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats.records import native_scanner

Wanted = tuple[tuple[bytes, DType], ...]
"""The key and dtype of each feature."""

_KINDS = {dtypes.string: (0x0A, 16), dtypes.float32: (0x12, 4), dtypes.int64: (0x1A, 8)}
"""The tag of each kind of list, and the bytes that the scanner writes for a value."""


class Column(NamedTuple):
    """One feature of many examples."""

    counts: np.ndarray
    """How many values each has, or -1 if it lacks the feature."""
    values: np.ndarray


def _hash(key: bytes) -> int:
    """FNV-1a, in 64 bits with the constants for 32."""
    return functools.reduce(lambda total, x: (total ^ x) * 16777619 % 2**64, key, 2166136261)


class _Keys:
    """The wanted features, as the scanner takes them."""

    def __init__(self, wanted: Wanted) -> None:
        self.are_distinct = len({key for key, _ in wanted}) == len(wanted)
        self._texts = [np.frombuffer(key + b"\0", np.uint8) for key, _ in wanted]
        self._kinds = np.array([_KINDS[dtype] for _, dtype in wanted], np.int64)
        self.mask = (4 << len(wanted).bit_length()) - 1
        self._table = np.full((self.mask + 1, 3), -1, np.int64)
        for number, (key, _) in enumerate(wanted):
            places = (turn & self.mask for turn in itertools.count(_hash(key)))
            free = next(place for place in places if self._table[place, 0] < 0)
            self._table[free] = number, self._texts[number].ctypes.data, len(key)
        self.table, self.kinds = self._table.ctypes.data, self._kinds.ctypes.data


_keys_of = functools.lru_cache(64)(_Keys)


def scan(records: Sequence[bytes], wanted: Wanted) -> list[Column] | None:
    """A column for each wanted feature, or None if the records are not all regular."""
    keys, count, width = _keys_of(wanted), len(records), len(wanted)
    if not keys.are_distinct or (scanner := native_scanner()) is None:
        return None
    data = b"".join(records)
    # One block has the records' bounds, and then the ends, counts and spans of the features.
    starts = list(itertools.accumulate([0, count + 1, width, width * count, 2 * width * count]))
    block = np.zeros(starts[-1], np.int64)
    np.fromiter(map(len, records), np.int64, count).cumsum(out=block[1 : count + 1])
    address = block.ctypes.data
    bounds, ends, counts, spans = (address + 8 * start for start in starts[:-1])
    if not scanner.find_features(data, bounds, count, keys.table, keys.mask, spans):
        return None
    arguments = data, spans, count, keys.kinds, width, counts, ends
    if (size := scanner.read_features(*arguments, None)) < 0:
        return None
    values = np.empty(size + 1, np.uint8)
    scanner.read_features(*arguments, values.ctypes.data)
    limits = itertools.pairwise([0, *block[starts[1] : starts[2]].tolist()])
    rows = block[starts[2] : starts[3]].reshape(width, count)
    return [
        Column(row, _typed(values[start + -start % 8 : end], dtype, data))
        for row, (start, end), (_, dtype) in zip(rows, limits, wanted, strict=True)
    ]


def _typed(written: np.ndarray, dtype: DType, data: bytes) -> np.ndarray:
    if dtype is not dtypes.string:
        return written.view(dtype.numpy)
    starts, ends = written.view(np.int64).reshape(-1, 2).T.tolist()
    return np.array([data[a:b] for a, b in zip(starts, ends)], object)  # noqa: B905
