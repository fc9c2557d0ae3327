"""Runs compiled code with every buffer against a page that cannot be touched.

A buffer is seldom a whole number of pages, so a run guards either the starts or the ends.
"""

import contextlib
import ctypes
import mmap
from unittest import mock

import numpy as np

from headrace._src.backends.cpu.executable import Executable
from headrace._src.compiler import memory

PAGE = mmap.PAGESIZE
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _whole_pages(size):
    return -(-size // PAGE) * PAGE


def _bytes_of(node):
    return node.size * node.dtype.itemsize


def _pages(size):
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)


def _allow_only(block, spans):
    """Forbids every page of `block` that none of the (start, size) `spans` lies in."""
    assert _protect(block.ctypes.data, len(block), 0) == 0
    for start, size in spans:
        first = start // PAGE * PAGE
        length = _whole_pages(start + size) - first if size else 0
        assert _protect(block.ctypes.data + first, length, mmap.PROT_READ | mmap.PROT_WRITE) == 0


def _fenced(array, at_end):
    block = _pages(_whole_pages(array.nbytes) + 2 * PAGE)
    start = len(block) - PAGE - array.nbytes if at_end else PAGE
    _allow_only(block, [(start, array.nbytes)])
    copy = np.ndarray(array.shape, array.dtype, block, start)
    copy[...] = array
    return copy


def _spread(lifetimes, at_end):
    """A memory plan in which each temporary has pages of its own, and a gap on either side."""
    offsets, size = {}, PAGE
    for node in lifetimes:
        room = _whole_pages(_bytes_of(node))
        offsets[node] = size + (room - _bytes_of(node)) * at_end
        size += room + PAGE
    return offsets, size


def _temporaries(step, bases):
    """The (start, size) of each temporary, in bodies too, for an arena at each of `bases`."""
    calls = [task for task in step.tasks if isinstance(task, memory.Call)]
    inner_arenas = {call.arguments[0][-1] for call in calls}
    for node, offset in step.offsets.items():
        if node not in inner_arenas:
            yield from ((base + offset, _bytes_of(node)) for base in bases)
    for call in calls:
        offset = step.offsets[call.arguments[0][-1]]
        for body in call.bodies:
            copies = [offset + thread * body.arena_bytes for thread in range(call.threads)]
            yield from _temporaries(body, [base + copy for base in bases for copy in copies])


@contextlib.contextmanager
def guard_pages(at_end):
    """For the steps that are compiled within it. A stray access kills the process."""
    plan, run = memory.plan_memory, Executable.run

    def plan_with_gaps(program, tasks, in_place):
        with mock.patch.object(memory, "_pack", lambda lifetimes: _spread(lifetimes, at_end)):
            step = plan(program, tasks, in_place)
        arena = len(program.inputs) + len(program.outputs) + len(step.constants)
        step.offsets = {x: at.offset for x, at in step.addresses.items() if at.argument == arena}
        return step

    def run_fenced(self, arguments, *rest):
        *arrays, arena = arguments
        spans = list(_temporaries(self.step, [0]))
        copies, scratch = [_fenced(x, at_end) for x in arrays], _pages(self.step.arena_bytes)
        _allow_only(scratch, spans)
        for start, size in spans:
            scratch[start : start + size] = (
                0xFF  # A float that is read before it is written is NaN.
            )
        status = run(self, (*copies, scratch), *rest)
        for array, copy in zip(arrays, copies, strict=True):
            if array.tobytes() != copy.tobytes():
                array[...] = copy
        for start, size in spans if status else ():  # A failed check is worded from the arena.
            arena[start : start + size] = scratch[start : start + size]
        return status

    with mock.patch.object(memory, "plan_memory", plan_with_gaps):
        with mock.patch.object(Executable, "run", run_fenced):
            yield
