"""Ending a REST request whose time is up, or whose client has left."""

from __future__ import annotations

import asyncio
from typing import Any

from headrace._src.serving.protocols import statuses
from headrace._src.serving.protocols.bodies import HttpError, Receive

_FIRST_LOOK_SECONDS = 0.02
"""Most requests are over by then, and so cost one timer and no task."""


class Vigil:
    """A context that cancels what is awaited in it, and raises the reason instead."""

    def __init__(self, seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._task: Any = asyncio.current_task()
        self._seconds = seconds
        self._receive: Receive | None = None
        self._is_slow = False
        self._listener: asyncio.Task[None] | None = None
        self._reason: Exception | None = None

    def __enter__(self) -> Vigil:
        self._timer = self._loop.call_later(min(self._seconds, _FIRST_LOOK_SECONDS), self._look)
        return self

    def body_has_arrived(self, receive: Receive) -> None:
        """All that is left for `receive` to tell is that the client has gone."""
        self._receive = receive
        if self._is_slow:
            self._listener = self._loop.create_task(self._listen(receive))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._timer.cancel()
        if self._listener is not None:
            self._listener.cancel()
        if self._reason and not self._task.uncancel() and kind is asyncio.CancelledError:
            raise self._reason from None

    def _look(self) -> None:
        self._is_slow = True
        self._timer = self._loop.call_later(self._seconds - _FIRST_LOOK_SECONDS, self._expire)
        if self._receive:
            self.body_has_arrived(self._receive)

    def _expire(self) -> None:
        late_body = HttpError(408, "The request's body did not arrive in time.")
        self._end(statuses.expired() if self._receive else late_body)

    async def _listen(self, receive: Receive) -> None:
        if (await receive())["type"] == "http.disconnect":
            self._end(HttpError(499, "The client has left."))

    def _end(self, reason: Exception) -> None:
        if self._reason is None:
            self._reason = reason
            self._task.cancel()
