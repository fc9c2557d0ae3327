"""A log of spans that stays bounded however long the run, and the slices that a viewer draws."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace._src.compiler.accounting import KernelFacts
from headrace._src.core import locks
from headrace._src.core.activity import Kind, Span
from headrace._src.core.user_line import UserLine
from headrace._src.runtime.measurements import InterpretedOp, NativeCall

KERNEL = "kernel"
MOST_SLICES = 100_000
_MOST_NAMED = 6


class Thread(NamedTuple):
    number: int
    name: str


class Slice(NamedTuple):
    name: str
    category: str
    start: int
    duration: int
    arguments: dict[str, Any]


class EventLog:
    """A listener. Of a long run it keeps the start, which has the compiles, and the end."""

    def __init__(self) -> None:
        self.dropped = 0
        self._first: list[tuple[Span, Thread]] = []
        self._last: deque[tuple[Span, Thread]] = deque()
        self._room_first = self._room_last = MOST_SLICES // 2
        self._lock = locks.new_lock(threading.RLock)

    def __call__(self, span: Span) -> None:
        thread = threading.current_thread()
        entry = span, Thread(thread.native_id or threading.get_native_id(), thread.name)
        with self._lock:
            if self._room_first > 0:
                self._first.append(entry)
                self._room_first -= _slice_count(span)
                return
            self._last.append(entry)
            self._room_last -= _slice_count(span)
            while self._room_last < 0:
                count = _slice_count(self._last.popleft()[0])
                self._room_last += count
                self.dropped += count

    def slices(self) -> Iterator[tuple[Thread, Slice]]:
        with self._lock:
            entries = [*self._first, *self._last]
        # Viewers want a slice before those inside it.
        entries.sort(key=lambda entry: entry[0].start)
        return ((thread, each) for span, thread in entries for each in _slices(span))


def _slice_count(span: Span) -> int:
    return 1 + len(span.details.times) if span.subject.kind is Kind.NATIVE else 1


def _slices(span: Span) -> Iterator[Slice]:
    kind, name, note, line = span.subject
    arguments: dict[str, Any] = {"line": _place(line)} if line else {}
    if note:
        arguments["why" if kind is Kind.INTERPRETED else "of"] = note
    match span.details:
        case InterpretedOp(source=source):
            arguments["name"] = source.name
        case NativeCall(stage=stage):
            arguments["arena_bytes"] = stage.arena_bytes
        case dict():
            arguments |= span.details
    yield Slice(name, kind.value, span.start, span.duration, arguments)
    if kind is Kind.NATIVE:
        yield from _kernel_slices(span)


def _kernel_slices(span: Span) -> Iterator[Slice]:
    """They are laid end to end, with all of a kernel's calls in a loop as one."""
    start = span.start
    for kernel, time, calls in span.details.kernels():
        labels = [*dict.fromkeys(source.label for source in kernel.shares)]
        name = "+".join(labels[:_MOST_NAMED]) or kernel.form
        yield Slice(name, KERNEL, start, time, _kernel_arguments(kernel) | {"calls": calls})
        start += time


def _kernel_arguments(kernel: KernelFacts) -> dict[str, Any]:
    return {
        "form": kernel.form,
        "ops": _listed([source.name for source in kernel.shares]),
        "line": _listed([*dict.fromkeys(_place(source.line) for source in kernel.shares)]),
        "flops": kernel.flops,
        "bytes_read": kernel.bytes_read,
        "bytes_written": kernel.bytes_written,
    }


def _place(line: UserLine) -> str:
    return f"{line.filename}:{line.number}"


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
