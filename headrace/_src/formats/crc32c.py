"""CRC32C, and the masked form that records and checkpoints store."""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Sequence
from typing import Any

import google_crc32c
import numpy as np

_MASK_OFFSET = 0xA282EAD8
_LARGE_BYTES = 1 << 18


def extend(crc: int, data: Any) -> int:
    """The CRC of what gave `crc`, then `data`: any C-contiguous buffer or array, not copied.

    Other threads run while a large buffer is read.
    """
    size = data.nbytes if isinstance(data, (np.ndarray, memoryview)) else len(data)
    native = _native_extend() if size >= _LARGE_BYTES else None
    if native is None:
        return google_crc32c.extend(crc, data)
    view = np.frombuffer(data, np.uint8)
    return native(crc, view.ctypes.data, view.size)


def mask(crc: Any) -> Any:
    """The stored form of a CRC, or of a uint32 array of them."""
    return ((crc >> 15 | crc << 17) + _MASK_OFFSET) & 0xFFFFFFFF


def masked(data: Any) -> int:
    """The stored form of the CRC of `data`."""
    return mask(google_crc32c.value(data) if type(data) is bytes else extend(0, data))


def masked_each(strings: Sequence[bytes]) -> np.ndarray:
    """`masked` for each of many short strings."""
    return mask(np.fromiter(map(google_crc32c.value, strings), np.uint32, len(strings)))


@functools.cache
def _native_extend() -> Any:
    """The C function behind google_crc32c, whose own wrapper frees the GIL only for `bytes`."""
    try:
        extension = importlib.import_module("google_crc32c._crc32c")
        function = ctypes.CDLL(extension.__file__).crc32c_extend
    except (ImportError, OSError, AttributeError):
        return None
    function.argtypes = ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t
    function.restype = ctypes.c_uint32
    return function
