"""The simulated GPUs' memory."""

import bisect
import ctypes
import mmap
import threading
from collections import defaultdict

_FAR = 1 << 60
"""Added to each device address, so that the host faults if it follows one."""
_ALIGNMENT = 16

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

_lock = threading.RLock()
_regions = {}
_starts = []


class _Region:
    def __init__(self, device, size):
        self.device, self.size, self.is_live = device, size, False
        length = size + -size % mmap.PAGESIZE
        self._pages = mmap.mmap(-1, length + mmap.PAGESIZE)
        first = ctypes.addressof(ctypes.c_char.from_buffer(self._pages))
        assert _libc.mprotect(first + length, mmap.PAGESIZE, 0) == 0
        self.start = first + length - size
        with _lock:
            _regions[self.start] = self
            bisect.insort(_starts, self.start)


class _Block:
    def __init__(self, region, pool):
        self.ptr, self._region, self._pool = region.start + _FAR, region, pool
        region.is_live = True
        pool.used += region.size
        ctypes.memset(region.start, 255, region.size)

    def __del__(self):
        self._region.is_live = False
        self._pool.used -= self._region.size
        self._pool.free[self._region.size].append(self._region)


class Pool:
    """One device's. As CuPy's does, it gives a freed block to the next request of that size."""

    def __init__(self, device, capacity):
        self.device, self.capacity, self.limit = device, capacity, 0
        self.used, self.free = 0, defaultdict(list)

    def malloc(self, size):
        size += -size % _ALIGNMENT
        if self.used + size > (self.limit or self.capacity):
            raise MemoryError(f"Out of memory allocating {size:,} bytes.")
        return _Block(
            self.free[size].pop() if self.free[size] else _Region(self.device, size), self
        )


def is_on_device(address):
    return address >= _FAR


def host_address(address, size=0, device=None):
    """Where some bytes of a device really are."""
    assert is_on_device(address), "It is the host's address."
    address -= _FAR
    with _lock:
        region = _regions[_starts[bisect.bisect(_starts, address) - 1]]
    assert region.start <= address <= address + size <= region.start + region.size, "Out of bounds."
    assert region.is_live, "It has been freed."
    assert device in (None, region.device), "It is another device's."
    return address
