"""Where the workers of a synchronous job swap messages. The chief's task keeps it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from headrace._src.core import errors


class Meeting:
    """Once a worker has gone, every round that is not complete fails, and says which."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._names: dict[str, str] = {}
        """Of the workers that are still here, by client."""
        self._posted: dict[int, Sequence[Any]] = {}
        self._fault: str | None = None

    def swap(self, client: str, name: str, index: int, messages: Sequence[Any]) -> list[Any]:
        """Takes a message for each worker, and gives each worker's message for this one."""
        with self._changed:
            self._names[client] = name
            posted = self._posted
            if self._fault is None:
                posted[index] = messages
                if len(posted) == len(messages):
                    self._posted = {}
                    self._changed.notify_all()
            self._changed.wait_for(lambda: len(posted) == len(messages) or self._fault)
            if len(posted) < len(messages):
                raise errors.UnavailableError(None, None, self._fault or "")
            return [posted[sender][index] for sender in range(len(messages))]

    def leave(self, client: str, reason: str, linger: float = 0) -> None:
        """Waits up to `linger` seconds for the others to leave too."""
        with self._changed:
            if (name := self._names.pop(client, None)) is not None:
                self._fault = self._fault or f"{name} {reason}"
                self._changed.notify_all()
            self._changed.wait_for(lambda: not self._names, linger)
