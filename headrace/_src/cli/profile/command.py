"""Listening while a program runs, and reporting however it ends."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time

from headrace._src.cli import layout
from headrace._src.cli.profile.report import Report
from headrace._src.core import activity, errors
from headrace._src.profiling import chrome
from headrace._src.profiling.events import EventLog
from headrace._src.profiling.totals import Totals


class ProfileUntilExit:
    """Reports as Python exits: after any traceback, and the program's threads and exit handlers."""

    def __init__(self, name: str, rows: int, trace: str | None) -> None:
        self._name, self._rows, self._trace = name, rows, trace
        self._pid = os.getpid()
        self._totals, self._log = Totals(), EventLog()
        self._listeners: list[activity.Listener] = [*([self._log] if trace else []), self._totals]
        for listener in self._listeners:
            activity.listen(listener)
        atexit.register(self._finish)
        self._start = time.perf_counter_ns()

    def _finish(self) -> None:
        wall_time = time.perf_counter_ns() - self._start
        if os.getpid() != self._pid:
            return
        for listener in self._listeners:
            activity.stop_listening(listener)
        self._totals.finish()
        _show(Report(self._totals, wall_time, self._rows, _width()).text(self._name))
        if self._trace:
            _show("\n" + layout.printable(self._write_trace(self._trace)))

    def _write_trace(self, path: str) -> str:
        try:
            chrome.write(path, self._log, self._start)
        except errors.OpError as error:
            return f"headrace: can't write the trace: {error.message}"
        return f"The trace is in {path}. Open it at https://ui.perfetto.dev."


def _width() -> int:
    try:
        return max(80, min(100, os.get_terminal_size(2).columns))
    except OSError:
        return 100


def _show(text: str) -> None:
    """The program may have closed or replaced its streams."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    with (
        contextlib.suppress(OSError),
        open(2, "w", errors="backslashreplace", closefd=False) as out,
    ):
        print(text, file=out)
