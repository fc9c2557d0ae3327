"""TFRecord files. A record is its length in 8 bytes, a CRC of those, its bytes, and their CRC."""

from __future__ import annotations

import functools
import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from headrace._src.core import errors
from headrace._src.core.namespaces import deferred
from headrace._src.formats import compression, crc32c, files
from headrace._src.formats.record_options import TFRecordOptions, as_options

MAX_RECORD_BYTES = 1 << 32

_HEADER = struct.Struct("<QI")
_LENGTH = struct.Struct("<Q")
_FOOTER = struct.Struct("<I")
_FRAME_BYTES = _HEADER.size + _FOOTER.size
_BLOCK_BYTES = compression.BLOCK_BYTES
_NATIVE_BYTES = _BLOCK_BYTES // 2
"""A file with less is not worth loading the compiler for."""
_LARGE_BYTES = 1 << 16
"""Records of this size are read by themselves, which spares a copy."""
_TRUSTED_BYTES = 1 << 24
"""The most memory that a length is given before the file has shown that it has the bytes."""


class _DamageError(Exception):
    """What is wrong with the record that is being read."""


@functools.lru_cache(1 << 12)
def _header(length: int) -> bytes:
    return _HEADER.pack(length, crc32c.masked(length.to_bytes(8, "little")))


def _length_in(header: bytes) -> int | None:
    """None if the header is not whole and sound."""
    length = int.from_bytes(header[:8], "little")
    return length if header == _header(length) else None


def framed(record: bytes) -> bytes:
    return _header(len(record)) + record + _FOOTER.pack(crc32c.masked(record))


def starts_with_record(data: bytes) -> bool:
    return _length_in(data[: _HEADER.size]) is not None


@functools.cache
def _length_crcs() -> np.ndarray:
    """The stored CRC of each length that a block can hold. A CRC is linear in each bit."""
    crcs = np.array([crc32c.extend(0, bytes(8))], np.uint32)
    while len(crcs) < _BLOCK_BYTES:
        change = crc32c.extend(0, len(crcs).to_bytes(8, "little")) ^ crcs[0]
        crcs = np.concatenate([crcs, crcs ^ change])
    return crc32c.mask(crcs)


def native_scanner() -> Any:
    """The compiled functions that walk records and Examples, or None."""
    return deferred("backends.cpu.records:scanner")()


def _whole_records(block: bytes, first: int) -> list[bytes]:
    if len(block) - first >= _NATIVE_BYTES and (scanner := native_scanner()):
        found = np.empty(len(block) // _FRAME_BYTES + 1, np.int64)
        starts = found[: scanner.find_records(block, first, len(block), found.ctypes.data) + 1]
        spans = zip(starts.tolist(), (starts[1:] - _FRAME_BYTES).tolist())  # noqa: B905
        return [block[start:end] for start, end in spans]
    records, unpack = [], _LENGTH.unpack_from
    start, limit = first + _HEADER.size, len(block) - _FOOTER.size
    while start <= limit and (end := start + unpack(block, start - _HEADER.size)[0]) <= limit:
        records.append(block[start:end])
        start = end + _FRAME_BYTES
    return records


def _split(block: bytes, first: int) -> tuple[list[bytes], int]:
    """The whole and sound records from the offset `first`, and how many bytes they take."""
    records, limit = _whole_records(block, first), len(block) - _FOOTER.size
    if not records:
        return [], 0
    lengths = np.fromiter(map(len, records), np.intp, len(records))
    sizes = (lengths + _FRAME_BYTES).cumsum()
    footers, words = sizes + (first - _FOOTER.size), np.ndarray(limit + 1, "<u4", block, 0, (1,))
    wrong = words[footers] != crc32c.masked_each(records)
    wrong |= words[footers - lengths - _FOOTER.size] != _length_crcs()[lengths]
    count = int(wrong.argmax()) if np.count_nonzero(wrong) else len(records)
    return records[:count], int(sizes[count - 1]) if count else 0


class RecordReader:
    """Reads a file's records a batch at a time, with every CRC checked."""

    def __init__(self, path: files.Path, options: Any = None) -> None:
        options = as_options(options)
        self._path = files.as_path(path)
        self._compression = TFRecordOptions.get_compression_type_string(options)
        self._offset = 0
        """Where the next record starts, in the file as it would be with no compression."""
        self._block, self._used = b"", 0
        self._reads_ahead = True
        self._failure: errors.OpError | None = None
        file: Any = files.open_file(path)
        file = file.detach() if isinstance(file, io.BufferedReader) else file
        self._file = file
        self._inflated = None
        if self._compression:
            self._inflated = compression.inflate(self._file, options._window_bits())

    def read_batch(self) -> list[bytes]:
        """The next records, of up to 256 KiB in all or just one, and none at the file's end.

        A fault raises DataLossError once all before it is read. If a plain file is still being
        written, a later call goes on from the same place.
        """
        if self._failure:
            raise self._failure
        try:
            return self._read_from_block() or self._read_one()
        except OSError as cause:
            self._failure = files.translate(cause, self._path)
            raise self._failure from None
        except MemoryError:
            problem = f"{self._path}: the record at {self._place()} does not fit in memory."
            self._failure = errors.ResourceExhaustedError(None, None, problem)
            raise self._failure from None
        except (_DamageError, zlib.error) as cause:
            failure = errors.DataLossError(None, None, self._describe(cause))
            if self._file.seekable() and not self._compression:
                self._file.seek(self._offset)
                self._block, self._used = b"", 0
            else:
                self._failure = failure
            raise failure from None

    def _read_from_block(self) -> list[bytes]:
        records, size = _split(self._block, self._used)
        self._used += size
        self._offset += size
        return records

    def _read_one(self) -> list[bytes]:
        """A record that goes past the block's end, or that is damaged."""
        header = self._take(_HEADER.size)
        if not header:
            return []
        if len(header) < _HEADER.size:
            raise _DamageError("the file ends inside its header")
        if (length := _length_in(header)) is None:
            raise _DamageError("its length fails its CRC")
        if length > MAX_RECORD_BYTES:
            raise _DamageError(f"it claims {length} bytes, and the limit is {MAX_RECORD_BYTES}")
        self._reads_ahead = length < _LARGE_BYTES
        record, footer = self._take(length), self._take(_FOOTER.size)
        if len(record) < length or len(footer) < _FOOTER.size:
            raise _DamageError(f"the file ends inside it, as it should have {length} bytes")
        if _FOOTER.unpack(footer)[0] != crc32c.masked(record):
            raise _DamageError("its bytes fail their CRC")
        self._offset += length + _FRAME_BYTES
        return [record]

    def _take(self, count: int) -> bytes:
        """The next `count` bytes, or all that are left."""
        pieces = []
        try:
            while count and (self._used < len(self._block) or self._next_block(count)):
                pieces.append(self._block[self._used : self._used + count])
                self._used += len(pieces[-1])
                count -= len(pieces[-1])
            return b"".join(pieces)
        finally:
            pieces.clear()  # The traceback of a MemoryError would keep them.

    def _next_block(self, needed: int) -> bytes:
        size = _BLOCK_BYTES if self._reads_ahead else min(needed, _TRUSTED_BYTES)
        self._block = next(self._inflated, b"") if self._inflated else self._file.read(size)
        self._used = 0
        return self._block

    def _place(self) -> str:
        return f"offset {self._offset}" + (" after decompression" if self._compression else "")

    def _describe(self, problem: Exception) -> str:
        message = f"{self._path}: the record at {self._place()} is damaged: {problem}."
        return message + (self._advice() if self._offset == 0 else "")

    def _advice(self) -> str:
        if not (files.exists(self._path) and files.status(self._path).length):
            return ""  # It may be a pipe, which cannot be read again.
        with files.opened(self._path) as file:
            start = file.read(_HEADER.size)
        is_plain = starts_with_record(start)
        actual = "" if is_plain else compression.guess(start)
        if not (actual or is_plain):
            return " This may not be a TFRecord file."
        if actual == self._compression:
            return ""
        return (
            f" The likely cause is compression_type={self._compression!r}: "
            f"the file looks as if it needs {actual!r}."
        )

    def close(self) -> None:
        self._file.close()
        self._failure = errors.FailedPreconditionError(None, None, "The reader is closed.")

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()


class _RecordIterator:
    def __init__(self, path: files.Path, options: Any) -> None:
        self._reader = RecordReader(path, options)
        self._batch: Iterator[bytes] = iter(())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        for record in self._batch:
            return record
        self._batch = iter(self._reader.read_batch())
        return next(self._batch)

    def close(self) -> None:
        self._reader.close()
        self._batch = iter(())


def tf_record_iterator(path: files.Path, options: Any = None) -> Iterator[bytes]:
    """The records of a file. `options` are TFRecordOptions, or the name of a compression."""
    return _RecordIterator(path, options)


class TFRecordWriter:
    """Writes a new record file. `options` are TFRecordOptions, or the name of a compression."""

    def __init__(self, path: files.Path, options: Any = None) -> None:
        options = as_options(options)
        is_compressed = TFRecordOptions.get_compression_type_string(options)
        compressor = options._compressor() if is_compressed else None
        self._path = files.as_path(path)
        self._stream: Any = files.open_file(path, "wb")
        self._deflating = None
        if compressor:
            mode = options.flush_mode or zlib.Z_NO_FLUSH
            self._deflating = compression.Deflating(self._stream, compressor, mode)
            size = options.input_buffer_size or _BLOCK_BYTES
            self._stream = io.BufferedWriter(self._deflating, size)

    def write(self, record: Any) -> None:
        """Appends a record, which is bytes or text."""
        if type(record) is not bytes:
            record = _as_bytes(record)
        if len(record) > MAX_RECORD_BYTES:
            raise ValueError(f"A record's limit is {MAX_RECORD_BYTES} bytes, not {len(record)}.")
        write = self._open_stream().write
        try:
            write(_header(len(record)))
            write(record)
            write(_FOOTER.pack(crc32c.masked(record)))
        except OSError as cause:
            raise files.translate(cause, self._path) from None

    def flush(self) -> None:
        """Lets readers see all the records so far."""
        with files.translating_errors(self._path):
            self._open_stream().flush()
            if self._deflating:
                self._deflating.catch_up()

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            with files.translating_errors(self._path):
                stream.close()

    def _open_stream(self) -> Any:
        if self._stream is None:
            raise errors.FailedPreconditionError(None, None, "Writer is closed.")
        return self._stream

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if getattr(self, "_stream", None) is not None:
            self.close()


def _as_bytes(record: Any) -> bytes:
    if isinstance(record, str):
        return record.encode()
    if not isinstance(record, (bytes, bytearray, memoryview)):
        raise TypeError(f"A record must be bytes or text, but is a {type(record).__name__}.")
    return bytes(record)
