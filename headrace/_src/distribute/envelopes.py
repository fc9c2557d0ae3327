"""The cheapest form in which Ray can carry a step's values.

Ray passes bytes as they are, but takes longer over any other object than we do. What is over 100 kB
goes through its object store, at the price of several more messages. For a large array that does
not matter. One of middling size, between processes of one machine, goes through a window instead:
shared memory that the client lends to the task for the length of a call.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import pickle
import sys
import uuid
import weakref
from typing import Any, NamedTuple

import numpy as np

# Conda's Python is built for an old C library, and so lacks `os.memfd_create`.
_LIBC: Any = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
HAS_WINDOWS = hasattr(_LIBC, "memfd_create")
_CLOSE_ON_EXEC = 1
_INLINE_BYTES = 48 << 10
WINDOW_BYTES = 16 << 20
_ALIGNMENT = 64


class Address(NamedTuple):
    path: str
    name: str


class Window:
    """Its pages are taken as they are used, and go when its last user does."""

    def __init__(self) -> None:
        name = f"headrace-{uuid.uuid4().hex}"
        if (descriptor := _LIBC.memfd_create(name.encode(), _CLOSE_ON_EXEC)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, os.close, descriptor)
        os.ftruncate(descriptor, WINDOW_BYTES)
        self.address = Address(f"/proc/{os.getpid()}/fd/{descriptor}", name)


@functools.lru_cache(64)
def mapped(address: Address) -> np.ndarray:
    """Raises OSError for the window of another machine, container or user."""
    if address.name not in os.readlink(address.path):
        raise FileNotFoundError(address.path)
    with open(address.path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), WINDOW_BYTES), np.uint8)


class _InWindow(NamedTuple):
    address: Address
    head: bytes
    spans: list[slice]


def pack(value: Any, window: Address | None) -> Any:
    outside: list[memoryview] = []
    room = _INLINE_BYTES

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        nonlocal room
        if (size := buffer.raw().nbytes) <= room:
            room -= size
            return True
        outside.append(buffer.raw())
        return False

    head = pickle.dumps(value, 5, buffer_callback=stays_inside)
    if not outside:
        return head
    spans, end = [], 0
    for data in outside:
        start = end + -end % _ALIGNMENT
        spans.append(slice(start, end := start + data.nbytes))
    if window is None or end > WINDOW_BYTES:
        return [value]
    for span, data in zip(spans, outside, strict=True):
        mapped(window)[span] = np.frombuffer(data, np.uint8)
    return pickle.dumps(_InWindow(window, head, spans), 5)


def unpack(packed: Any, borrow: bool = False) -> Any:
    """The value. Only if it may `borrow` does it share memory with a window."""
    if isinstance(packed, list):
        return packed[0]
    value = pickle.loads(packed)
    if type(value) is not _InWindow:
        return value
    memory = mapped(value.address)
    buffers = [memory[span] if borrow else memory[span].copy() for span in value.spans]
    return pickle.loads(value.head, buffers=buffers)
