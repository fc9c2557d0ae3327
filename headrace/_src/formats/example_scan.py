"""Reading features straight from the bytes of a batch of Examples, all of them at each step.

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

Wanted = tuple[tuple[bytes, DType], ...]
"""The key and dtype of each feature."""

_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A
"""The tags of fields 1 to 3, when a length follows."""
_LIST_TAGS = {dtypes.string: _FIRST, dtypes.float32: _SECOND, dtypes.int64: _THIRD}
_LONG_SPAN = 24
"""From this many items, spans are cheaper to slice one by one than to index."""


class Column(NamedTuple):
    """One feature of many examples."""

    counts: np.ndarray
    """How many values each has, or -1 if it lacks the feature."""
    values: np.ndarray


class _IrregularError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _IrregularError


class _Keys:
    """Finds keys among the wanted ones, by comparing them as rows of 8-byte words."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self.width = max(map(len, keys)) // 8 * 8 + 8
        self._masks = self._rows([b"\xff" * size for size in range(self.width + 1)])
        self._factors = np.cumprod(np.full(self.width // 8, 0x9E3779B97F4A7C15, np.uint64))
        self._words, self._sizes = self._rows(keys), np.array([len(key) for key in keys])
        hashes = self._hash(self._words, self._sizes)
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]
        self.are_distinct = len(set(hashes.tolist())) == len(keys)

    def _rows(self, strings: Sequence[bytes]) -> np.ndarray:
        data = b"".join(string.ljust(self.width, b"\0") for string in strings)
        return np.frombuffer(data, "<u8").reshape(len(strings), -1)

    def _hash(self, words: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return (words @ self._factors).view(np.int64) + sizes

    def find(self, data: bytes, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
        """The positions of the spans that are wanted keys, and which key each of those is."""
        windows = np.ndarray(len(data) - self.width + 1, f"V{self.width}", data, strides=(1,))
        words = windows[starts].view("<u8").reshape(len(starts), self.width // 8)
        words &= self._masks.take(sizes, axis=0, mode="clip")
        keys = self._order.take(self._hashes.searchsorted(self._hash(words, sizes)), mode="clip")
        same = sizes == self._sizes[keys]
        for column in (words == self._words.take(keys, axis=0)).T:
            same &= column
        positions = same.nonzero()[0]
        return positions, keys[positions]


@functools.lru_cache(64)
def _keys_of(wanted: Wanted) -> _Keys:
    return _Keys([key for key, _ in wanted])


class _Wire:
    """Bytes in protobuf's encoding. A method takes spans of them, as vectors of starts and ends."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._bytes = np.frombuffer(data, np.uint8)
        self._after_tags = self._bytes[1:]

    def _payloads(self, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The spans of the fields whose tags are at these offsets."""
        first = self._after_tags.take(tags, mode="clip")
        starts, sizes = tags + 2, first.astype(np.intp)
        longer = (first > 127).nonzero()[0]
        for shift in (7, 14, 21, 28):
            if not longer.size:
                break
            byte = self._bytes.take(starts[longer], mode="clip")
            sizes[longer] += (byte.astype(np.intp) - 1) << shift  # The 1 is the last byte's flag.
            starts[longer] += 1
            longer = longer[byte > 127]
        _require(not longer.size)
        return starts, starts + sizes

    def field(self, starts: np.ndarray, tag: int) -> tuple[np.ndarray, np.ndarray]:
        """The spans of the fields at `starts`, which must have this tag."""
        _require((self._bytes.take(starts, mode="clip") == tag).all())
        return self._payloads(starts)

    def only_field(self, starts: np.ndarray, ends: np.ndarray, tag: int) -> np.ndarray:
        """Where the payload of each message's one field starts. An empty message stays so."""
        inner_starts, inner_ends = self._payloads(starts)
        empty = starts == ends
        _require((empty | (inner_ends == ends) & (self._bytes[starts] == tag)).all())
        return np.minimum(inner_starts, ends)

    def items(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
        """The items of messages that repeat their field 1: each one's message, start and end.

        All the first items come before all the second ones, and so on.
        """
        owners, at, limits = np.arange(len(starts)), starts, ends
        steps = [(owners[:0],) * 4]
        while True:
            going = at < limits
            if (count := np.count_nonzero(going)) < len(going):
                _require((at <= limits).all())
                owners, at, limits = owners[going], at[going], limits[going]
            if not count:
                break
            steps.append((owners, at, *self._payloads(at)))
            at = steps[-1][3]
        owners, tags, starts, ends = map(np.concatenate, zip(*steps, strict=True))
        _require((self._bytes[tags] == _FIRST).all())
        return owners, starts, ends

    def slices(self, starts: np.ndarray, ends: np.ndarray) -> list[bytes]:
        data = self.data
        return [data[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]

    def joined(self, starts: np.ndarray, ends: np.ndarray, dtype: type[np.generic]) -> np.ndarray:
        """The items of all the spans, as one vector."""
        width, sizes = np.dtype(dtype).itemsize, ends - starts
        limits = sizes.cumsum()
        total = int(limits[-1]) if len(limits) else 0
        if total >= _LONG_SPAN * width * len(sizes):
            return np.frombuffer(b"".join(self.slices(starts, ends)), dtype)
        offsets = (ends - limits).repeat(sizes // width)
        offsets += np.arange(0, total, width)
        return np.ndarray(len(self.data) - width + 1, dtype, self.data, strides=(1,))[offsets]


def _strings(wire: _Wire, starts: np.ndarray, ends: np.ndarray) -> Column:
    owners, item_starts, item_ends = wire.items(starts, ends)
    order = owners.argsort(kind="stable")
    values = np.fromiter(wire.slices(item_starts[order], item_ends[order]), object, len(order))
    return Column(np.bincount(owners, minlength=len(starts)), values)


def _floats(wire: _Wire, starts: np.ndarray, ends: np.ndarray) -> Column:
    starts = wire.only_field(starts, ends, _FIRST)
    sizes = ends - starts
    _require(not (sizes & 3).any())
    return Column(sizes >> 2, wire.joined(starts, ends, np.float32))


def _integers(wire: _Wire, starts: np.ndarray, ends: np.ndarray) -> Column:
    starts = wire.only_field(starts, ends, _FIRST)
    data, sizes = wire.joined(starts, ends, np.uint8), ends - starts
    is_last = data < 128
    if is_last.all():
        return Column(sizes, data.astype(np.int64))
    limits, lasts = sizes.cumsum(), is_last.nonzero()[0]
    _require(is_last[limits - 1].all())
    counts = lasts.searchsorted(limits)
    counts[1:] -= counts[:-1].copy()
    return Column(counts, _varints(data, lasts))


def _varints(data: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Each is read back from its last byte. All the bytes of `data` belong to some varint."""
    values = data[lasts].astype(np.int64)
    longer = np.arange(len(lasts))
    for _ in range(10):
        lasts = lasts - 1  # The first wraps round to the last byte of all, which stops it too.
        byte = data[lasts]
        going = (byte > 127).nonzero()[0]
        if not going.size:
            return values
        longer, lasts = longer[going], lasts[going]
        values[longer] = values[longer] << 7 | byte[going] & 127
    raise _IrregularError


_READERS = {dtypes.string: _strings, dtypes.float32: _floats, dtypes.int64: _integers}


def scan(records: Sequence[bytes], wanted: Wanted) -> list[Column] | None:
    """A column for each wanted feature, or None if the records are not all regular."""
    keys = _keys_of(wanted)
    if not keys.are_distinct:
        return None
    wire = _Wire(b"".join([*records, bytes(keys.width + 1)]))
    columns: dict[int, Column] = {}
    try:
        starts, ends = _feature_spans(wire, records, keys, len(wanted))
        for dtype in _READERS:
            if rows := [row for row, feature in enumerate(wanted) if feature[1] is dtype]:
                found = _columns(wire, starts[rows], ends[rows], dtype)
                columns.update(zip(rows, found, strict=True))
    except _IrregularError:
        return None
    return [columns[row] for row in range(len(wanted))]


def _feature_spans(wire: _Wire, records: Sequence[bytes], keys: _Keys, count: int) -> np.ndarray:
    """The starts and ends of the Feature messages, by key and record. Missing ones are empty."""
    sizes = np.fromiter(map(len, records), np.intp, len(records))
    limits = sizes.cumsum()
    owners, entries, entry_ends = wire.items(
        wire.only_field(limits - sizes, limits, _FIRST), limits
    )
    key_starts, key_ends = wire.field(entries, _FIRST)
    starts, ends = wire.field(key_ends, _SECOND)
    _require((ends == entry_ends).all())
    positions, which = keys.find(wire.data, key_starts, key_ends - key_starts)
    spans = np.zeros((2, count * len(records)), np.intp)
    cells = which * len(records) + owners[positions]  # Of two with one key, the later is kept.
    spans[0][cells], spans[1][cells] = starts[positions], ends[positions]
    return spans.reshape(2, count, len(records))


def _columns(wire: _Wire, starts: np.ndarray, ends: np.ndarray, dtype: DType) -> list[Column]:
    lists = wire.only_field(starts.ravel(), ends.ravel(), _LIST_TAGS[dtype])
    counts, values = _READERS[dtype](wire, lists, ends.ravel())
    counts = counts.reshape(starts.shape)
    bounds = itertools.pairwise([0, *counts.sum(axis=1).cumsum().tolist()])
    counts[starts == ends] = -1
    return [Column(row, values[a:b]) for row, (a, b) in zip(counts, bounds, strict=True)]
