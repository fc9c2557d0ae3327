"""The native code that all steps share (support.ll), and the thread pools that it runs."""

from __future__ import annotations

import ctypes
import os
import string
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from headrace._src.backends.cpu import pool
from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.backends.llvm import jit
from headrace._src.backends.llvm.target import Target

_EXPORTS = "headrace_start", "headrace_share", "headrace_call", "headrace_poll", "headrace_report"
_FROM_PYTHON = (
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyErr_CheckSignals",
    "PyObject_CallFunction",
    "Py_DecRef",
)


def module_text(target: Target) -> str:
    # A tuple's length and an array's data pointer each come straight after the object's header.
    template = string.Template(Path(__file__).with_suffix(".ll").read_text())
    return pool.module_text(target) + template.substitute(
        monotonic_clock=time.CLOCK_MONOTONIC,
        object_header=object.__basicsize__,
        tuple_header=tuple.__basicsize__,
    )


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Support:
    """It lasts as long as the process, since its threads do."""

    def __init__(self) -> None:
        target = jit.host_target()
        python = {name: _address(getattr(ctypes.pythonapi, name)) for name in _FROM_PYTHON}
        self._code = jit.link([module_text(target)], target, _EXPORTS, python)
        self.symbols = {name: self._code[name] for name in _EXPORTS}
        """What steps link against."""
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        self._start = ctypes.CFUNCTYPE(None, pointer, number)(self._code["headrace_start"])
        # As a PYFUNCTYPE, it raises the exception that a signal's handler left.
        signature = ctypes.PYFUNCTYPE(
            number, pointer, ctypes.py_object, pointer, number, ctypes.py_object
        )
        self.call: Callable[..., int] = signature(self._code["headrace_call"])
        """(step, tuple of arrays, pool, deadline, report) to a status. It releases the GIL."""
        self._allocate = ctypes.CDLL(None).calloc
        self._allocate.restype = pointer
        self.pools: dict[int, int | None] = {}
        self._forget_pools()
        os.register_at_fork(after_in_child=self._forget_pools)
        # Freeing the code as Python exits would pull it from under the workers.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def _forget_pools(self) -> None:
        self.pools.clear()
        self._lock = threading.Lock()

    def pool(self, threads: int) -> int | None:
        """The pool for a session's `intra_op_parallelism_threads`, where 0 means every core."""
        with self._lock:
            if threads not in self.pools:
                count = min(threads, usable_cores()) if threads > 0 else usable_cores()
                if count not in self.pools:
                    self.pools[count] = self._new_pool(count) if count > 1 else None
                self.pools[threads] = self.pools[count]
            return self.pools[threads]

    def _new_pool(self, threads: int) -> int:
        block = self._allocate(pool.HEADER_BYTES + pool.SHARE_BYTES * (threads + 1), 1)
        if block is None:
            raise MemoryError
        address: int = block + -block % pool.SHARE_BYTES
        self._start(address, threads)
        return address


@cache
def shared() -> Support:
    """Call it with `jit.lock` held."""
    return Support()
