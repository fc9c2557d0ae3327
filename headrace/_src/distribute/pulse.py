"""Telling a task that is busy from one that has died, or is frozen, which Ray does not notice."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from headrace._src.core import locks, settings
from headrace._src.distribute import rendezvous

_PERIOD_SECONDS = 5
_LONGEST_GAP = 1
"""A longer time between two looks may be this process's own pause, and is not held against it."""


class Pulse:
    """A call that has waited for a while looks at it often. A quick step never does."""

    def __init__(self, task: str, send_ping: Callable[[], Any]) -> None:
        self._task, self._send_ping = task, send_ping
        self._ping: Any = None
        self._looked_at = self._silence = 0.0
        self._patience = rendezvous.Wait()
        self._lock = locks.new_lock()

    def check(self, waited: float) -> None:
        """Raises UnavailableError if a ping fails, or has no answer within the cluster's wait."""
        period = min(_PERIOD_SECONDS, settings.cluster_wait() / 2)
        if waited < period:
            return
        with self._lock:
            now = time.monotonic()
            if self._ping is None:
                if now - self._looked_at >= period:
                    self._ping, self._patience = self._send_ping(), rendezvous.Wait()
                    self._looked_at, self._silence = now, 0
            elif self._ping.has_succeeded(waited):
                self._ping = None
            else:
                self._silence += min(now - self._looked_at, _LONGEST_GAP)
                self._looked_at = now
                self._patience.note(f"{self._task} to answer a call", self._silence)
