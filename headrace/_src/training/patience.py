"""Waiting for another task: look often, and say now and then what is awaited."""

from __future__ import annotations

import math
import time

from headrace._src.frontend.logs import get_logger

_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
_FIRST_NOTE, _NOTE_PERIOD = 2.0, 30.0


class Patience:
    """The pauses of one wait. They start short and grow to at most `longest_pause` seconds."""

    def __init__(self, max_wait_secs: float | None = None, longest_pause: float = math.inf) -> None:
        self._start = time.monotonic()
        self._limit = math.inf if max_wait_secs is None else max_wait_secs
        self._longest = min(longest_pause, _LONGEST_PAUSE)
        self._pause, self._next_note = _FIRST_PAUSE, _FIRST_NOTE

    def pause(self, awaited: str) -> bool:
        """Sleeps for a moment, unless the time is up. Gives whether it is worth looking again."""
        waited = time.monotonic() - self._start
        if waited >= self._limit:
            return False
        if waited >= self._next_note:
            self._next_note = waited + _NOTE_PERIOD
            get_logger().warning("Waiting for %s (%d s so far).", awaited, waited)
        time.sleep(min(self._pause, self._longest, self._limit - waited))
        self._pause = min(self._pause * 1.5, _LONGEST_PAUSE)
        return True
