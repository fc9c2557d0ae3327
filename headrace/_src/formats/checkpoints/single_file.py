"""The checkpoint format of TensorFlow before 0.12: one table, which has the elements in it too.

Its first record lists the tensors. A sharded checkpoint is several such files, and a pattern.
"""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from headrace._src.core import dtypes, locks
from headrace._src.formats import files, tensors
from headrace._src.formats.checkpoints import slices, stored, table
from headrace._src.formats.checkpoints.protos import SavedTensorSlices
from headrace._src.formats.checkpoints.source import Source, damage, decoding
from headrace._src.formats.checkpoints.stored import Item, Piece, Reader, Stored

_MAX_ELEMENTS_PER_BYTE = 22
"""An element takes at least a byte, and Snappy can shrink that by this much."""


class SingleFileReader(Reader):
    def __init__(self, pattern: str, paths: Iterable[str]) -> None:
        super().__init__(pattern)
        self._open: dict[str, tuple[Source, table.Table]] = {}
        self._lock = locks.new_lock()
        with self:
            for path in paths:
                self._list_tensors(path)
        for name, tensor in self.tensors.items():
            with decoding(*tensor.origin):
                stored.check_together(name, [piece.part for piece in tensor.pieces], ())

    def _list_tensors(self, path: str) -> None:
        first = self._opened(path)[1].find(b"")
        with decoding(path, 0):
            listing = first and SavedTensorSlices.FromString(first.value)
            if not listing or not listing.HasField("meta"):
                raise ValueError("it does not list its tensors")
            for meta in listing.meta.tensor:
                shape = stored.checked_shape(meta.shape)
                known = self.tensors.setdefault(meta.name, Stored(meta.type, shape, [], (path, 0)))
                known.pieces.extend(Piece(slices.from_proto(shape, x), path) for x in meta.slice)
                if (known.dtype_number, known.shape) != (meta.type, shape):
                    raise ValueError(f"{meta.name} has two shapes or two dtypes")

    def _opened(self, path: str) -> tuple[Source, table.Table]:
        with self._lock:
            if path not in self._open:
                source = Source(path)
                self._open[path] = source, table.Table(source)
            return self._open[path]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][0].close()

    def _check_sizes(self, name: str, pieces: list[Piece]) -> None:
        counts: Counter[str] = Counter()
        for part, path in pieces:
            counts[path] += math.prod(part.shape)
            if counts[path] > self._opened(path)[0].length * _MAX_ELEMENTS_PER_BYTE:
                raise damage(path, 0, f"it is too short for {counts[path]} elements of {name}")

    def _read_piece(self, name: str, piece: Piece, into: np.ndarray | None) -> None:
        part, path = piece
        record = self._opened(path)[1].find(part.key(stored.name_bytes(name)))
        with decoding(path, record.offset if record else 0):
            if record is None:
                raise ValueError(f"it lists {name}, but does not hold it")
            proto = SavedTensorSlices.FromString(record.value).data.data
            values = tensors.listed(proto, self.dtype(name))
            if values.size != math.prod(part.shape):
                raise ValueError(f"{name} has {values.size} elements for {list(part.shape)}")
        if into is not None:
            into.reshape(-1)[:] = values


def write(path: str, items: Iterable[Item]) -> None:
    """Saves a checkpoint, atomically."""
    groups = stored.grouped(items)
    files.makedirs(os.path.dirname(path))
    with files.atomic_writer(path) as file:
        table.write(file, _records(groups))


def _records(groups: dict[str, list[Item]]) -> Iterator[tuple[bytes, bytes]]:
    listing = SavedTensorSlices(meta={"versions": {"producer": 1}})
    by_key = {}
    for name, group in groups.items():
        shape = tensors.shape_proto(group[0].place.whole_shape)
        number = dtypes.as_dtype(group[0].array.dtype).as_datatype_enum
        meta = listing.meta.tensor.add(name=name, shape=shape, type=number)
        for item in group:
            item.place.fill(meta.slice.add())
            by_key[item.place.key(stored.name_bytes(name))] = item
    yield b"", listing.SerializeToString()
    for key in sorted(by_key):
        yield key, _message(by_key[key]).SerializeToString()


def _message(item: Item) -> Any:
    if item.array.nbytes >= table.MAX_BLOCK_BYTES:
        raise ValueError(f"{item.name} is past the 2 GiB that a V1 checkpoint allows a tensor")
    message = SavedTensorSlices(data={"name": item.name})
    item.place.fill(message.data.slice)
    tensors.list_elements(item.array, message.data.data)
    return message
