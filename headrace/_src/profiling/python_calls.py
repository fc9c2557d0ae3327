"""Spans for one thread's calls of Python functions, other than the library's own."""

from __future__ import annotations

import sys
from time import perf_counter_ns
from types import FrameType
from typing import Any

from headrace._src.core import activity, user_line


class PythonCalls:
    def __init__(self, listener: activity.Listener) -> None:
        self._listener: activity.Listener | None = listener
        self._starts: dict[FrameType, int] = {}
        self._previous = sys.getprofile()
        sys.setprofile(self._hear)

    def stop(self) -> None:
        """Only its own thread can take the hook off, which it does at its next call."""
        self._listener = None

    def _hear(self, frame: FrameType, event: str, _: Any) -> None:
        if self._listener is None:
            sys.setprofile(self._previous)
        elif event == "call" and not user_line.is_in_library(frame):
            self._starts[frame] = perf_counter_ns()
        elif event == "return" and (start := self._starts.pop(frame, None)):
            code = frame.f_code
            line = user_line.UserLine(code.co_filename, code.co_firstlineno)
            span = activity.Span(activity.Subject(activity.Kind.USER, code.co_qualname, "", line))
            span.start, span.duration = start, perf_counter_ns() - start
            self._listener(span)
