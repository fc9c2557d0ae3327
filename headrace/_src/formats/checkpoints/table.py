"""The sorted table: keys in order, with their values, in blocks that each have a checksum.

After the blocks of records comes an index block, which has a record for each of them, and then a
footer that says where the index is. A key is stored as what it adds to the start of the one before.
"""

from __future__ import annotations

import bisect
import os
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from headrace._src.formats import crc32c, varints
from headrace._src.formats.checkpoints import snappy
from headrace._src.formats.checkpoints.source import Source, damage, decoding

MAX_BLOCK_BYTES = 1 << 31
MAX_KEY_GROWTH = 256
"""How many times longer than their block its keys may be, once they are spelled out."""

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_PLAIN, _SNAPPY = 0, 1
_BLOCK_BYTES = 1 << 18
_RESTART_INTERVAL = 16
"""Every so many keys one is stored whole, and the end of the block says where those are."""


class Record(NamedTuple):
    key: bytes
    value: bytes
    offset: int
    """Where it is in the file, or if it is compressed, where its block is."""


class Table:
    """Reads a table, a block at a time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._last_keys: list[bytes] = []
        self._blocks: list[list[int]] = []
        self._recent: tuple[int, dict[bytes, Record]] = -1, {}
        """The block that was last searched, since one may hold thousands of small tensors."""
        end = 0
        for key, value, offset in self._records(*self._index_place()):
            with decoding(source.path, offset):
                place, _ = varints.decode(value, 0, 2)
                if place[0] < end:
                    raise ValueError("two blocks overlap")
            end = sum(place) + _TRAILER_BYTES
            self._last_keys.append(key)
            self._blocks.append(place)

    def __iter__(self) -> Iterator[Record]:
        for place in self._blocks:
            yield from self._records(*place)

    def find(self, key: bytes) -> Record | None:
        position = bisect.bisect_left(self._last_keys, key)
        if position == len(self._blocks):
            return None
        recent, records = self._recent
        if recent != position:
            records = {x.key: x for x in self._records(*self._blocks[position])}
            if len(records) > 1:
                self._recent = position, records
        return records.get(key)

    def _index_place(self) -> list[int]:
        start = max(self._source.length - _FOOTER_BYTES, 0)
        footer = self._source.read(start, _FOOTER_BYTES, "a checkpoint's footer")
        with decoding(self._source.path, start):
            if not footer.endswith(MAGIC):
                raise ValueError("it does not end as a checkpoint does")
            return varints.decode(footer, 0, 4)[0][2:]

    def _records(self, offset: int, size: int) -> list[Record]:
        if size > MAX_BLOCK_BYTES:
            raise damage(self._source.path, offset, f"a block of {size} bytes is past the limit")
        data = self._source.read(offset, size + _TRAILER_BYTES, "a block")
        compression, checksum = data[size], int.from_bytes(data[-4:], "little")
        with decoding(self._source.path, offset):
            if crc32c.masked(memoryview(data)[:-4]) != checksum:
                raise ValueError("a block does not match its checksum")
            del data[size:]
            if compression == _PLAIN:
                return [Record(key, value, offset + at) for key, value, at in _parse(data)]
            if compression == _SNAPPY:
                return [x._replace(offset=offset) for x in _parse(snappy.decompress(data))]
            raise ValueError(f"a block has the unknown compression {compression}")


def _parse(block: bytearray) -> Iterator[Record]:
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    if end < 0:
        raise ValueError("a block is too short for its list of restarts")
    at, key, allowance = 0, b"", len(block) * MAX_KEY_GROWTH
    while at < end:
        (shared, added, size), start = varints.decode(block, at, 3)
        allowance -= shared + added
        if shared > len(key) or start + added + size > end or allowance < 0:
            raise ValueError("a record does not fit its block")
        previous, key = key, key[:shared] + block[start : start + added]
        if at and key <= previous:
            raise ValueError("the keys are out of order")
        yield Record(key, bytes(memoryview(block)[start + added : start + added + size]), at)
        at = start + added + size


def write(file: IO[bytes], records: Iterable[tuple[bytes, bytes]]) -> None:
    """Writes a table of (key, value) pairs, which must come in the order of their keys."""
    index, offset = _Block(), 0
    for block in _blocks(records):
        place, offset = block.write(file, offset)
        index.add(block.last_key, place)
    unused_place, offset = _Block().write(file, offset)
    index_place, _ = index.write(file, offset)
    file.write((unused_place + index_place).ljust(_FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC)


def _blocks(records: Iterable[tuple[bytes, bytes]]) -> Iterator[_Block]:
    block = _Block()
    for key, value in records:
        if len(block.data) >= _BLOCK_BYTES:
            yield block
            block = _Block()
        block.add(key, value)
    yield block


class _Block:
    def __init__(self) -> None:
        self.data = bytearray()
        self.last_key = b""
        self._count = 0
        self._restarts = [0]

    def add(self, key: bytes, value: bytes) -> None:
        shared = len(os.path.commonprefix([self.last_key, key]))  # noqa: RUF071
        if self._count and self._count % _RESTART_INTERVAL == 0:
            self._restarts.append(len(self.data))
            shared = 0
        self.data += b"".join(map(varints.encode, (shared, len(key) - shared, len(value))))
        self.data += key[shared:]
        self.data += value
        self.last_key = key
        self._count += 1

    def write(self, file: IO[bytes], offset: int) -> tuple[bytes, int]:
        """Returns the block's place, as an index has it, and the offset after the block."""
        for number in (*self._restarts, len(self._restarts)):
            self.data += number.to_bytes(4, "little")
        place = varints.encode(offset) + varints.encode(len(self.data))
        self.data.append(_PLAIN)
        self.data += crc32c.masked(self.data).to_bytes(4, "little")
        file.write(self.data)
        return place, offset + len(self.data)
