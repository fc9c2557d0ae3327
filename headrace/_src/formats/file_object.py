"""GFile: a file object for any path that the file layer takes."""

from __future__ import annotations

import io
import os
from typing import IO, Any, Self

from headrace._src.core import errors
from headrace._src.formats import files


class GFile:
    """A file, which is opened when it is first used.

    As in TensorFlow, sizes and offsets count bytes even in text, which is UTF-8; lines come without
    carriage returns; and reading and writing have a position each, so "r+" writes as "w+" does.
    """

    _reader: IO[bytes] | None = None
    _writer: IO[bytes] | None = None

    def __init__(self, name: files.Path, mode: str = "r") -> None:
        self._access = mode.replace("b", "")
        if self._access not in ("r", "w", "a", "r+", "w+", "a+"):
            problem = f"mode must be r, w or a, with any of + and b, but is {mode!r}."
            raise errors.InvalidArgumentError(None, None, problem)
        self._name, self._mode = os.fspath(name), mode
        self._closed = False

    @property
    def name(self) -> Any:
        return self._name

    @property
    def mode(self) -> str:
        return self._mode

    @property
    def closed(self) -> bool:
        return self._closed

    def readable(self) -> bool:
        return self._access not in ("w", "a")

    def writable(self) -> bool:
        return self._access != "r"

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        raise io.UnsupportedOperation("A GFile has no file descriptor.")

    def size(self) -> int:
        """The file's length in bytes."""
        self.flush()
        return files.status(self._name).length

    def read(self, n: int | None = -1) -> Any:
        """`n` bytes, or all that are left. Text goes on to the end of its last character."""
        with files.translating_errors(self._name):
            reader = self._open_reader()
            data = reader.read(-1 if n is None else n)
            if "b" not in self._mode:
                data += reader.read(_missing_bytes(data))
        return self._in_mode(data)

    def readline(self) -> Any:
        """The next line with its newline, or nothing at the file's end."""
        try:
            return self._in_mode(self._open_reader().readline().replace(b"\r", b""))
        except OSError as cause:
            raise files.translate(cause, self._name) from None

    def readlines(self) -> list[Any]:
        return list(self)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__

    def seek(self, offset: int | None = None, whence: int = 0, position: int | None = None) -> None:
        """Moves the place of reading. `position` is an old name for `offset`."""
        if (offset is None) == (position is None):
            raise TypeError("seek takes one of offset and position.")
        if whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
            raise errors.InvalidArgumentError(None, None, f"whence is {whence}, not 0, 1 or 2.")
        reader, size = self._open_reader(), self.size()
        place = (0, reader.tell(), size)[whence] + (offset or position or 0)
        if not 0 <= place <= size:
            kind = errors.InvalidArgumentError if place < 0 else errors.OutOfRangeError
            raise kind(None, None, f"{files.as_path(self._name)} has no offset {place}.")
        with files.translating_errors(self._name):
            reader.seek(place)

    def tell(self) -> int:
        """The place of reading, or if the file is not for reading, that of writing."""
        with files.translating_errors(self._name):
            return (self._open_reader() if self.readable() else self._open_writer()).tell()

    def write(self, file_content: Any) -> None:
        """Writes text or bytes, in either mode."""
        data = file_content.encode() if isinstance(file_content, str) else file_content
        try:
            self._open_writer().write(data)
        except OSError as cause:
            raise files.translate(cause, self._name) from None

    def flush(self) -> None:
        if self._writer is not None:
            with files.translating_errors(self._name):
                self._writer.flush()

    def close(self) -> None:
        """Closes the file. If it is for writing and has had nothing written, it is made empty."""
        if not self._closed and self._access[0] != "r":
            self._open_writer()
        self._closed = True
        self._release()

    def _release(self) -> None:
        opened = filter(None, (self._reader, self._writer))
        self._reader = self._writer = None
        with files.translating_errors(self._name):
            for file in opened:
                file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        if kind is not None:
            self._closed = True  # A block that fails before it writes leaves the old file.
        self.close()

    def __del__(self) -> None:
        if self._reader is not None or self._writer is not None:
            self._release()

    def _open_reader(self) -> IO[bytes]:
        if self._reader is None:
            if not self.readable():
                raise errors.PermissionDeniedError(None, None, "File isn't open for reading.")
            self._reader = files.open_file(self._name)
        return self._reader

    def _open_writer(self) -> IO[bytes]:
        if self._writer is None:
            if not self.writable():
                raise errors.PermissionDeniedError(None, None, "File isn't open for writing.")
            self._writer = files.open_file(self._name, "ab" if "a" in self._access else "wb")
        return self._writer

    def _in_mode(self, data: bytes) -> Any:
        return data if "b" in self._mode else data.decode()


class FastGFile(GFile):
    """An old name for GFile."""


def _missing_bytes(data: bytes) -> int:
    """How many more bytes the last UTF-8 character of `data` needs."""
    for count, byte in enumerate(reversed(data[-3:]), 1):
        if byte >= 0xC0:
            return max(2 + (byte >= 0xE0) + (byte >= 0xF0) - count, 0)
    return 0
