"""Spans of time that the library spends, for whichever profilers are listening.

With no listener, `span` and `call` record nothing. Paths where even that call would show test
`activity.listeners` first.
"""

from __future__ import annotations

import contextlib
import enum
import os
import threading
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, NamedTuple, Self

from headrace._src.core import locks, user_line
from headrace._src.core.user_line import UserLine


class Kind(enum.StrEnum):
    STEP = "step"
    """A `Session.run`, or a call of a traced function."""
    NATIVE = "native"
    """One call of a compiled stage."""
    INTERPRETED = "interpreted"
    """An op of a graph, run by its NumPy kernel. The note says why."""
    EAGER = "eager"
    COMPILE = "compile"
    INPUT = "input"
    """An op of a queue or an iterator, or a wait within one."""
    BUILD = "build"
    """Making ops, tracing functions and planning steps."""
    PROFILER = "profiler"
    """Work that an unprofiled run would not do."""
    USER = "user"
    """A span that the program named. It need not nest, and takes no time from the others."""


class Subject(NamedTuple):
    """What time was spent on. Spans with equal subjects are summed."""

    kind: Kind
    name: str
    note: str = ""
    line: UserLine | None = None


class _Thread(threading.local):
    innermost: Span | None = None


_thread = _Thread()


class Span:
    """Times a `with` block, in nanoseconds, and then goes to the listeners on the same thread."""

    __slots__ = ("asked", "details", "duration", "inside", "parent", "start", "subject")

    def __init__(self, subject: Subject, details: Any = None, asked: int = 0) -> None:
        self.asked = asked or perf_counter_ns()
        """When the work of recording it began, which is a little before its start."""
        self.subject = subject
        self.details = details
        self.parent: Span | None = None
        self.inside = 0
        """The time of the spans within this one."""

    def __enter__(self) -> Self:
        if self.subject.kind is not Kind.USER:
            parent = self.parent = _thread.innermost
            if parent is not None and parent.subject.kind is Kind.PROFILER:
                self.subject = parent.subject
            _thread.innermost = self
        self.start = perf_counter_ns()
        return self

    def __exit__(self, *exception: object) -> None:
        self.duration = perf_counter_ns() - self.start
        if self.subject.kind is not Kind.USER:
            _thread.innermost = self.parent
        if self.parent is not None:
            self.parent.inside += self.duration
        for listener in listeners:
            listener(self)


Listener = Callable[[Span], None]

listeners: tuple[Listener, ...] = ()
_lock = locks.new_lock()
_UNRECORDED = contextlib.nullcontext()


def listen(listener: Listener) -> None:
    global listeners
    with _lock:
        listeners = (*listeners, listener)


def stop_listening(listener: Listener) -> None:
    global listeners
    with _lock:
        listeners = tuple(other for other in listeners if other != listener)


def span(kind: Kind, name: str, note: str = "") -> contextlib.AbstractContextManager[Any]:
    return Span(Subject(kind, name, note)) if listeners else _UNRECORDED


def call(kind: Kind, name: str) -> contextlib.AbstractContextManager[Any]:
    """A span for something that a line of the user's program has asked for."""
    if not listeners:
        return _UNRECORDED
    asked, line = perf_counter_ns(), user_line.current()
    subject = Subject(kind, name, "", None if line.filename == threading.__file__ else line)
    return Span(subject, None, asked)


def _forget_listeners() -> None:
    global listeners
    listeners = ()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_listeners)
