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
from headrace._src.formats import compression, crc32c, files
from headrace._src.formats.record_options import TFRecordOptions, as_options

MAX_RECORD_BYTES = 1 << 32

_HEADER = struct.Struct("<QI")
_FOOTER = struct.Struct("<I")
_FRAME_BYTES = _HEADER.size + _FOOTER.size
_BUFFER_BYTES = 1 << 18
_LARGE_BYTES = 1 << 12
"""Records of this size are read one by one, which copies them less."""
_TRUSTED_BYTES = 1 << 26
"""The most memory that a length is given before the file has shown that it has the bytes."""
_KEPT_HEADERS = 1 << 14


class _DamageError(Exception):
    """What is wrong with the record that is being read."""


@functools.lru_cache(_KEPT_HEADERS)
def _header(length: int) -> bytes:
    return _HEADER.pack(length, crc32c.masked(length.to_bytes(8, "little")))


class _Lengths(dict[bytes, int]):
    """The length in each header, checked once. A bad header has one that nothing can hold."""

    def __missing__(self, header: bytes) -> int:
        length = int.from_bytes(header[:8], "little")
        if header != _header(length):
            return 1 << 64
        if len(self) >= _KEPT_HEADERS:
            self.clear()
        self[header] = length
        return length


_lengths = _Lengths()


def _split(block: bytes) -> tuple[list[bytes], int]:
    """The whole and sound records that `block` starts with, and how many bytes they take."""
    records, start, limit, lengths = [], _HEADER.size, len(block) - _FOOTER.size, _lengths
    while start <= limit and (end := start + lengths[block[start - 12 : start]]) <= limit:
        records.append(block[start:end])
        start = end + 16
    if not records:
        return [], 0
    ends = np.cumsum(np.fromiter(map(len, records), np.intp, len(records)) + _FRAME_BYTES)
    words = np.ndarray(limit + 1, "<u4", block, strides=(1,))
    wrong = np.flatnonzero(crc32c.masked_each(records) != words[ends - _FOOTER.size])
    count = int(wrong[0]) if wrong.size else len(records)
    return records[:count], int(ends[count - 1]) if count else 0


class RecordReader:
    """Reads a file's records a batch at a time, with every CRC checked."""

    def __init__(self, path: files.Path, options: Any = None) -> None:
        options = as_options(options)
        self._path = files.as_path(path)
        self._compression = TFRecordOptions.get_compression_type_string(options)
        self._offset = 0
        self._reads_singly = False
        self._failure: errors.OpError | None = None
        file: Any = files.open_file(path)
        file = file.detach() if isinstance(file, io.BufferedReader) else file
        if self._compression:
            file = compression.Inflating(file, options._window_bits())
        self._stream = io.BufferedReader(file, _BUFFER_BYTES)

    def read_batch(self) -> list[bytes]:
        """The next records, of about 256 KiB in all or just one, and none at the file's end.

        A fault raises DataLossError once all before it is read. If a plain file is still being
        written, a later call goes on from the same place.
        """
        if self._failure:
            raise self._failure
        try:
            return self._read_buffered() or self._read_one()
        except OSError as cause:
            self._failure = files.translate(cause, self._path)
            raise self._failure from None
        except (_DamageError, zlib.error) as cause:
            failure = errors.DataLossError(None, None, self._describe(cause))
            if self._stream.seekable():
                self._stream.seek(self._offset)
            else:
                self._failure = failure
            raise failure from None

    def _read_buffered(self) -> list[bytes]:
        if self._reads_singly:
            return []
        records, size = _split(self._stream.peek())
        self._offset += len(self._stream.read(size))
        return records

    def _read_one(self) -> list[bytes]:
        header = self._stream.read(_HEADER.size)
        if not header:
            return []
        if len(header) < _HEADER.size:
            raise _DamageError("the file ends inside its header")
        length = _HEADER.unpack(header)[0]
        if header != _header(length):
            raise _DamageError("its length fails its CRC")
        if length > MAX_RECORD_BYTES:
            raise _DamageError(f"it claims {length} bytes, and the limit is {MAX_RECORD_BYTES}")
        record, footer = self._read_bytes(length), self._stream.read(_FOOTER.size)
        if len(record) < length or len(footer) < _FOOTER.size:
            raise _DamageError(f"the file ends inside it, as it should have {length} bytes")
        if _FOOTER.unpack(footer)[0] != crc32c.masked(record):
            raise _DamageError("its bytes fail their CRC")
        self._offset += length + _FRAME_BYTES
        self._reads_singly = length >= _LARGE_BYTES
        return [record]

    def _read_bytes(self, length: int) -> bytes:
        if length <= _TRUSTED_BYTES:
            return self._stream.read(length)
        gathered = io.BytesIO()
        while piece := self._stream.read(min(length - gathered.tell(), _BUFFER_BYTES)):
            gathered.write(piece)
        return gathered.getvalue()

    def _describe(self, problem: Exception) -> str:
        place = f"offset {self._offset}" + (" after decompression" if self._compression else "")
        message = f"{self._path}: the record at {place} is damaged: {problem}."
        return message + (self._advice() if self._offset == 0 else "")

    def _advice(self) -> str:
        if not (files.exists(self._path) and files.status(self._path).length):
            return ""  # It may be a pipe, which cannot be read again.
        with files.opened(self._path) as file:
            start = file.read(_HEADER.size)
        is_plain = _lengths[start] <= MAX_RECORD_BYTES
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
        self._stream.close()
        self._failure = errors.FailedPreconditionError(None, None, "The reader is closed.")

    def __del__(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()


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
            size = options.input_buffer_size or _BUFFER_BYTES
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
