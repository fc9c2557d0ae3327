"""Gzip and zlib streams, in constant memory."""

from __future__ import annotations

import functools
import importlib
import io
import zlib
from collections.abc import Iterator
from typing import IO, Any

WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": 16 + zlib.MAX_WBITS}

BLOCK_BYTES = 1 << 18
"""The most that `inflate` gives at once."""

_INPUT_BYTES = 1 << 17


def guess(start: bytes) -> str:
    """The compression that a stream with these first bytes has: "GZIP", "ZLIB" or ""."""
    if start.startswith(b"\x1f\x8b\x08"):
        return "GZIP"
    is_zlib = len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return "ZLIB" if is_zlib else ""


@functools.cache
def _inflater() -> Any:
    """zlib-ng, which is up to twice as fast as zlib, on the platforms that have it."""
    try:
        return importlib.import_module("zlib_ng.zlib_ng")
    except ImportError:
        return zlib


def inflate(file: IO[bytes], window_bits: int) -> Iterator[bytes]:
    """Blocks of what the streams in a file hold: all that is sound, and then any zlib.error."""
    try:
        yield from _blocks(file, window_bits)
    except _inflater().error as error:
        raise zlib.error(*error.args) from None


def _blocks(file: IO[bytes], window_bits: int) -> Iterator[bytes]:
    data = file.read(_INPUT_BYTES)
    while data:
        stream = _inflater().decompressobj(window_bits)
        while not stream.eof:
            before = stream.copy()
            try:
                block = stream.decompress(data, BLOCK_BYTES)
            except _inflater().error:
                # The failed call has dropped its output, so it is redone in the smallest steps.
                steps = (before.decompress(data[at : at + 1]) for at in range(len(data)))
                yield from filter(None, steps)
                raise
            if block:
                yield block
            elif not (data or stream.eof):
                raise zlib.error("the compressed stream ends early")
            rest = stream.unused_data if stream.eof else stream.unconsumed_tail
            data = rest or file.read(_INPUT_BYTES)


class Deflating(io.RawIOBase):
    """Writes through a `zlib.compressobj`, which is flushed in `flush_mode` after each write."""

    def __init__(self, file: IO[bytes], compressor: Any, flush_mode: int) -> None:
        self._file, self._compressor, self._flush_mode = file, compressor, flush_mode

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(self._compressor.compress(data) + self._compressor.flush(self._flush_mode))
        return len(data)

    def catch_up(self) -> None:
        """Lets a reader of the file see all that has been written."""
        self._file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
        self._file.flush()

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._file:
                self._file.write(self._compressor.flush())
