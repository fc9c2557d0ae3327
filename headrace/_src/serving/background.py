"""Keeping loads, unloads and compiles from hurting the requests that run meanwhile."""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from headrace._src.backends.cpu import executable, jit, support
from headrace._src.saving import translation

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


def trim_heap() -> None:
    """Returns to the system what `free` has kept."""
    if trim := getattr(_glibc(), "malloc_trim", None):
        trim(0)


@functools.cache
def _glibc() -> Any:
    return ctypes.CDLL(None) if sys.platform == "linux" else None
