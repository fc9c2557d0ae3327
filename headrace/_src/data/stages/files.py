"""Datasets that read files: what they share, and the one for TFRecords."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from headrace._src.core import errors
from headrace._src.data.chunks import CHUNK_BYTES, NOTHING, Chunk, strings
from headrace._src.data.cursors import Cursor, kept
from headrace._src.data.dataset_ops import stage
from headrace._src.formats import record_options
from headrace._src.formats.records import RecordReader


class FileCursor(Cursor):
    """Reads files one after another. A subclass defines `_read_file`.

    A checkpoint holds how many elements of the file were read, and restoring reads past them.
    """

    saved = ("_file_number", "_position")
    vectors: ClassVar[tuple[str, ...]] = ("filenames",)

    def __init__(self, filenames: np.ndarray) -> None:
        super().__init__()
        self._paths = [os.fsdecode(name) for name in filenames.ravel().tolist()]
        self._file_number = self._position = self._to_skip = 0
        self._items: Iterator[Chunk | errors.OpError] | None = None

    def _read_file(self, path: str) -> Iterator[Chunk | errors.OpError]:
        """Chunks of about CHUNK_BYTES at most, and errors that stand for one element each.

        An error that is raised ends the file. The iterator should not refer to `self`, so that an
        abandoned cursor closes its file at once.
        """
        raise NotImplementedError

    def _produce(self) -> Chunk | None:
        if self._items is None and self._file_number >= len(self._paths):
            return None
        try:
            if self._items is None:
                self._items = self._read_file(self._paths[self._file_number])
                self._to_skip = self._position
            item = next(self._items)
        except StopIteration:
            self._next_file()
            return NOTHING
        except errors.OpError:
            self._next_file()
            raise
        except BaseException:
            self._items = None  # An interrupted generator is finished, but the file is not.
            raise
        return self._unread_part(item)

    def _unread_part(self, item: Chunk | errors.OpError) -> Chunk:
        size = item.size if isinstance(item, Chunk) else 1
        skipped = min(size, self._to_skip)
        self._to_skip -= skipped
        self._position += size - skipped
        if isinstance(item, Chunk):
            return item[skipped:] if skipped else item
        if not skipped:
            self._ready.append(kept(item))
        return NOTHING

    def _next_file(self) -> None:
        self._items, self._position = None, 0
        self._file_number += 1


@stage("TFRecordDataset", "TFRecordDatasetV2")
class Records(FileCursor):
    vectors = ("filenames", "byte_offsets")

    def __init__(self, filenames: np.ndarray, compression_type: bytes) -> None:
        super().__init__(filenames)
        self._compression = compression_type.decode()

    @staticmethod
    def prepare(compression_type: bytes, buffer_size: int, byte_offsets: Any = ()) -> None:
        record_options.as_options(compression_type.decode())
        if buffer_size < -1:
            raise ValueError(f"buffer_size must not be negative, but is {buffer_size}")
        if np.any(byte_offsets):
            raise NotImplementedError("byte_offsets are not implemented")

    def _read_file(self, path: str) -> Iterator[Chunk]:
        return _record_chunks(RecordReader(path, self._compression))


def _record_chunks(reader: RecordReader) -> Iterator[Chunk]:
    records: list[bytes] = []
    size = 0
    try:
        while batch := reader.read_batch():
            records += batch
            size += sum(map(len, batch)) + 16 * len(batch)
            if size >= CHUNK_BYTES // 2:
                yield Chunk([strings(records)])
                records, size = [], 0
    except errors.OpError:
        yield Chunk([strings(records)])
        raise
    finally:
        reader.close()
    yield Chunk([strings(records)])
