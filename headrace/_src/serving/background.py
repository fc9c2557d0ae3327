"""Keeping loads, unloads and compiles from hurting the requests that run meanwhile."""

from __future__ import annotations

import ctypes
import gc
import mmap
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from headrace._src.backends.cpu import executable, support
from headrace._src.backends.llvm import jit
from headrace._src.saving import translation

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_IN_HEAP = 32 << 20
_SHORT_TURN = 1e-4
_lock = threading.Lock()
_usual_turns: list[float] = []
"""An item for each block of `sharing_python`. The first is the interval from before them all."""


@contextmanager
def sharing_python() -> Iterator[None]:
    """Makes Python's turns short while any thread is in such a block.

    A request lets go of the interpreter at every system call and kernel. Each time it would wait
    out 5 ms of a thread that is importing or compiling a graph.
    """
    with _lock:
        _usual_turns.append(sys.getswitchinterval())
        sys.setswitchinterval(min(_usual_turns[0], _SHORT_TURN))
    try:
        yield
    finally:
        with _lock:
            usual = _usual_turns.pop()
            if not _usual_turns:
                sys.setswitchinterval(usual)


def load_compiler() -> None:
    """Loading a shared library stops every thread, so a server does it before it has requests."""
    translation.load_all()
    if executable.is_available():
        with jit.lock:
            support.shared()


@contextmanager
def returning_memory() -> Iterator[None]:
    """What the block drops goes back to the system, cycles and all.

    `malloc_trim` leaves the end of each thread's heap, which only `free` gives back, and only past
    a threshold. Setting that stops glibc adapting its thresholds, so they are left at their most.
    """
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _LARGEST_IN_HEAP)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, 0)
    try:
        yield
    finally:
        gc.collect()
        _call_glibc("mallopt", _M_TRIM_THRESHOLD, 2 * _LARGEST_IN_HEAP)
        trim_heap()
        _drop_compiler_pages()


def trim_heap() -> None:
    _call_glibc("malloc_trim", 0)


def _drop_compiler_pages() -> None:
    """Compiling brings in 20 MB of LLVM's code. The next compile will read it from its file."""
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for line in maps.read().splitlines():
            if b" r-xp " in line and line.endswith(b"/libllvmlite.so"):
                start, end = (int(x, 16) for x in line.split()[0].split(b"-"))
                span = ctypes.c_void_p(start), ctypes.c_size_t(end - start)
                _call_glibc("madvise", *span, mmap.MADV_DONTNEED)


def _call_glibc(name: str, *arguments: object) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
