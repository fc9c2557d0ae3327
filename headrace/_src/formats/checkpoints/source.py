"""A file that is read in pieces, each checked against the file's length first."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from google.protobuf.message import DecodeError

from headrace._src.core import errors, locks, text
from headrace._src.formats import files


def damage(path: str, offset: int, problem: object) -> errors.DataLossError:
    message = f"{path} is damaged at offset {offset}: {text.shortened(problem)}."
    return errors.DataLossError(None, None, message)


@contextmanager
def decoding(path: str, offset: int) -> Iterator[None]:
    """Takes a ValueError in the block, or a message that does not parse, for damage here."""
    try:
        yield
    except (ValueError, DecodeError) as error:
        raise damage(path, offset, error) from None


class Source:
    """An open file, which several threads may read at once."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file = files.open_file(path)
        self.close = weakref.finalize(self, self._file.close)
        self._lock = locks.new_lock()
        self._has_descriptor = hasattr(os, "preadv") and not files.is_remote(path)
        with files.translating_errors(path):
            self.length = self._file.seek(0, os.SEEK_END)

    def check(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.length:
            problem = f"{what} needs {size} bytes there, but the file ends at {self.length}"
            raise damage(self.path, offset, problem)

    def read(self, offset: int, size: int, what: str) -> bytearray:
        self.check(offset, size, what)
        data = bytearray(size)
        self.read_into(offset, data)
        return data

    def read_into(self, offset: int, buffer: Any) -> None:
        """Fills a buffer of bytes."""
        rest = memoryview(buffer)
        with files.translating_errors(self.path):
            while rest:
                count = self._read_some(offset, rest)
                if not count:
                    raise damage(self.path, offset, "the file ends there")
                offset, rest = offset + count, rest[count:]

    def _read_some(self, offset: int, buffer: memoryview) -> int:
        if self._has_descriptor:
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer)  # type: ignore[attr-defined]
