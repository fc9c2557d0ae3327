"""Reading a file at a position that is this process's own.

A fork shares the system's position, so a child that read on would make its parent skip data.
"""

from __future__ import annotations

import io
import os
from typing import IO, Any

_PIECE_BYTES = 1 << 16


def open_for_reading(path: str) -> IO[bytes]:
    has_position = hasattr(os, "preadv") and os.path.isfile(path)  # A pipe has none.
    return io.BufferedReader(_PositionedFile(path)) if has_position else open(path, "rb")


class _PositionedFile(io.FileIO):
    _position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_CUR:
            offset, whence = self._position + offset, os.SEEK_SET
        self._position = super().seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self.fileno(), [buffer], self._position)
        self._position += count
        return count

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return self.readall()
        data = os.pread(self.fileno(), size, self._position)
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        pieces, size = [], os.fstat(self.fileno()).st_size
        while piece := self.read(max(size - self._position, _PIECE_BYTES)):
            pieces.append(piece)
        return b"".join(pieces)
