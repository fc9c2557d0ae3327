"""What the runtime sees of this back end: a program in, and one native call out."""

from __future__ import annotations

import copy
import ctypes
import mmap
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache

import numpy as np

from headrace._src.backends.cpu import codegen, drivers, stopwatch, support
from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.backends.llvm import jit
from headrace._src.compiler import pipeline
from headrace._src.core import activity
from headrace._src.core.activity import Kind
from headrace._src.ir.nodes import Program

PAST_DEADLINE = -2
_NO_DEADLINE = ctypes.c_int64(2**63 - 1)
_LATEST_SECONDS = 9e9
_HAS_SAME_CLOCK = time.get_clock_info("monotonic").implementation.endswith("(CLOCK_MONOTONIC)")


class Executable:
    def __init__(self, program: Program, threads: int) -> None:
        with jit.lock:
            with activity.span(Kind.COMPILE, "starting LLVM"):
                target = self._target = jit.host_target()
                self._support = support.shared()
            threads = min(threads or sys.maxsize, usable_cores())
            with activity.span(Kind.COMPILE, "fusing and planning memory"):
                self.step = pipeline.lower(program, target.registers, threads)
            with activity.span(Kind.COMPILE, "writing LLVM IR"):
                kernels, self._launches = codegen.emit_kernels(self.step, target)
                driver = drivers.emit_driver(self.step, self._launches, target, timed=False)
            with activity.span(Kind.COMPILE, "linking"):
                modules, exports = [*kernels.values(), driver], [*kernels, drivers.ENTRY]
                self._code = jit.link(modules, target, exports, self._support.symbols)
            self._entry = ctypes.c_void_p(self._code[drivers.ENTRY])
        self._threads = threads
        self._timed_driver: jit.Library | None = None

    def timed(self) -> Executable:
        """A twin that calls these very kernels, and takes a table of times as its first argument.

        The table is zeroed `int64`, with a row of two for `stopwatch` and then for each kernel.
        """
        imports = self._support.symbols | {x.name: self._code[x.name] for x in self._launches}
        twin = copy.copy(self)
        with jit.lock:
            driver = drivers.emit_driver(self.step, self._launches, self._target, timed=True)
            modules = [stopwatch.module_text(), driver]
            twin._timed_driver = jit.link(modules, self._target, [drivers.ENTRY], imports)
        twin._entry = ctypes.c_void_p(twin._timed_driver[drivers.ENTRY])
        return twin

    def run(
        self,
        arguments: tuple[np.ndarray, ...],
        deadline: float | None = None,
        report: Callable[[int], None] = lambda position: None,
    ) -> int:
        """Runs on contiguous arrays, as `step` lists them, and gives the driver's status.

        `report` gets the position of each report that is due. Loops give it 0 now and then.
        """
        try:
            pool = self._support.pools[self._threads]
        except KeyError:
            pool = self._support.pool(self._threads)
        if deadline is None:
            return self._support.call(self._entry, arguments, pool, _NO_DEADLINE, report)
        if not _HAS_SAME_CLOCK:
            deadline += time.clock_gettime(time.CLOCK_MONOTONIC) - time.monotonic()
        due = int(deadline * 1e9) if deadline < _LATEST_SECONDS else _NO_DEADLINE
        return self._support.call(self._entry, arguments, pool, due, report)


@cache
def is_available() -> bool:
    """Whether this process can run code that it makes. If not, it says so, once."""
    problem = _why_not_executable()
    if problem:
        message = (
            f"headrace cannot run compiled code here ({problem}), so it will interpret, slowly."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return problem is None


def _why_not_executable() -> str | None:
    if not hasattr(mmap, "PROT_EXEC"):
        return "it needs POSIX threads"
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        if protect(address, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC) == 0:
            return None
    return f"memory cannot be made executable: {os.strerror(ctypes.get_errno())}"
