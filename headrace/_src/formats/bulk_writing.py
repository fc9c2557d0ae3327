"""Writing a large file to the disk as fast as the disk takes it.

Going through the page cache costs more processor time than all the rest of a save, pushes out what
is worth caching, and gains nothing for a file that is synced at once. So Linux is asked to write
straight from a few buffers, each filled while the others are on their way.
"""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from headrace._src.core import threads
from headrace._src.formats import files

LARGE_BYTES = 1 << 27
"""A smaller file is not worth the buffers and the threads."""
_BUFFER_BYTES = 1 << 23
_BUFFERS = 4


@contextlib.contextmanager
def synced_writer(path: str, least_size: int) -> Iterator[Any]:
    """A new file with `write` and `tell`, which is on the disk when the block ends."""
    with files.opened(path, "wb") as file:
        if least_size < LARGE_BYTES or files.is_remote(path) or sys.platform != "linux":
            yield file
        else:
            with contextlib.closing(_DirectWriter(file.name, file.fileno(), least_size)) as writer:
                yield writer
                writer.finish()
    files.sync(path)


class _DirectWriter:
    def __init__(self, path: str, cached: int, least_size: int) -> None:
        self._cached = cached
        os.ftruncate(cached, least_size)  # Writes that make a file longer would take turns.
        self._free = list(_aligned_buffers())
        self._busy: deque[Future[np.ndarray]] = deque()
        self._buffer, self._start, self._used = self._free.pop(), 0, 0
        try:
            self._direct = os.open(path, os.O_WRONLY | os.O_DIRECT)
        except OSError:  # Some file systems have only the cached way.
            self._direct = os.dup(cached)

    def tell(self) -> int:
        return self._start + self._used

    def write(self, data: Any) -> None:
        rest = np.frombuffer(data, np.uint8)
        while len(rest):
            count = min(len(rest), _BUFFER_BYTES - self._used)
            self._buffer[self._used : self._used + count] = rest[:count]
            self._used, rest = self._used + count, rest[count:]
            if self._used == _BUFFER_BYTES:
                self._send()

    def _send(self) -> None:
        self._busy.append(threads.start(self._store, self._buffer, self._start))
        self._buffer = self._free.pop() if self._free else self._busy.popleft().result()
        self._start, self._used = self.tell(), 0

    def _store(self, buffer: np.ndarray, offset: int) -> np.ndarray:
        try:
            done = os.pwrite(self._direct, buffer.data, offset)
        except OSError as error:
            if error.errno != errno.EINVAL:  # That means that the size or the place does not suit.
                raise
            done = 0
        self._store_cached(buffer[done:], offset + done)
        return buffer

    def _store_cached(self, data: np.ndarray, offset: int) -> None:
        done = 0
        while done < len(data):
            done += os.pwrite(self._cached, data[done:].data, offset + done)

    def finish(self) -> None:
        while self._busy:
            self._busy.popleft().result()
        self._store_cached(self._buffer[: self._used], self._start)

    def close(self) -> None:
        wait(self._busy)
        os.close(self._direct)


def _aligned_buffers() -> np.ndarray:
    """In huge pages if possible, so that the disk gets each buffer as one piece."""
    memory = mmap.mmap(-1, (_BUFFERS + 1) * _BUFFER_BYTES, mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(memory, np.uint8)
    skipped = -array.ctypes.data % _BUFFER_BYTES
    return array[skipped : skipped + _BUFFERS * _BUFFER_BYTES].reshape(_BUFFERS, -1)
