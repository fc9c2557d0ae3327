"""Reading a tensor bundle."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from headrace._src.core import dtypes, locks
from headrace._src.formats import crc32c
from headrace._src.formats.checkpoints import bundle_index, bundle_strings, slices, stored
from headrace._src.formats.checkpoints.source import Source, damage, decoding
from headrace._src.formats.checkpoints.stored import Piece, Reader, Stored

_CHUNK_BYTES = 1 << 19
"""A chunk is still in the cache when its checksum is taken."""


class BundleReader(Reader):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        self._index = bundle_index.read(prefix)
        self._shards: dict[int, Source] = {}
        self._lock = locks.new_lock()
        for key, entry in self._index.entries.items():
            if not key.startswith(b"\0"):
                origin = bundle_index.index_path(prefix), self._index.offsets[key]
                with decoding(*origin):
                    self.tensors[stored.name_text(key)] = self._describe(key, entry, origin)

    def _describe(self, key: bytes, entry: Any, origin: tuple[str, int]) -> Stored:
        name, shape = stored.name_text(key), stored.checked_shape(entry.shape)
        if not entry.slices:
            return Stored(entry.dtype, shape, [Piece(slices.whole(shape), entry)], origin)
        parts = [slices.from_proto(shape, proto) for proto in entry.slices]
        stored.check_together(name, parts, [entry.dtype])
        pieces = [Piece(part, self._index.entries.get(part.key(key))) for part in parts]
        for part, own in pieces:
            if not own or (own.dtype, stored.checked_shape(own.shape)) != (entry.dtype, part.shape):
                raise ValueError(f"a slice of {name} has no entry that fits it")
        return Stored(entry.dtype, shape, pieces, origin)

    def _shard(self, number: int) -> Source:
        with self._lock:
            if number not in self._shards:
                path = bundle_index.data_path(self.path, number, self._index.shard_count)
                self._shards[number] = Source(path)
            return self._shards[number]

    def close(self) -> None:
        while self._shards:
            self._shards.popitem()[1].close()

    def _check_sizes(self, name: str, pieces: list[Piece]) -> None:
        dtype = self.dtype(name)
        totals: Counter[int] = Counter()
        for part, entry in pieces:
            count = math.prod(part.shape)
            if dtype is dtypes.string:
                fits = entry.size >= bundle_strings.least_size(count)
            else:
                fits = entry.size == count * dtype.size
            if not fits:
                problem = f"{name} cannot have {count} elements in {entry.size} bytes"
                raise damage(*self.tensors[name].origin, problem)
            self._shard(entry.shard_id).check(entry.offset, entry.size, name)
            totals[entry.shard_id] += entry.size
        for shard, total in totals.items():  # Slices that share bytes would multiply them.
            self._shard(shard).check(0, total, name)

    def _read_piece(self, name: str, piece: Piece, into: np.ndarray | None) -> None:
        entry = piece.location
        source = self._shard(entry.shard_id)
        with decoding(source.path, entry.offset):
            if self.dtype(name) is dtypes.string:
                data = source.read(entry.offset, entry.size, name)
                strings, checksum = bundle_strings.decode(data, math.prod(piece.part.shape))
                if into is not None:
                    into.reshape(-1)[:] = strings
            else:
                checksum = _read_numbers(source, entry, into)
            if checksum != entry.crc32c:
                raise ValueError(f"{name} does not match its checksum")


def _read_numbers(source: Source, entry: Any, into: np.ndarray | None) -> int:
    """Returns their checksum."""
    if into is None:
        memory = np.empty(min(entry.size, _CHUNK_BYTES), np.uint8)
    else:
        memory = into.reshape(-1).view(np.uint8)
    crc = 0
    for start in range(0, entry.size, _CHUNK_BYTES):
        chunk = memory[0 if into is None else start :][: min(entry.size - start, _CHUNK_BYTES)]
        source.read_into(entry.offset + start, chunk)
        crc = crc32c.extend(crc, chunk)
    if into is not None and into.dtype == np.bool_:
        np.minimum(memory, 1, out=memory)  # Compiled code takes a bool's byte to be 0 or 1.
    return crc32c.mask(crc)
