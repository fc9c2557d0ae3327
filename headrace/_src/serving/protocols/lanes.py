"""Runs requests on threads, so that the event loop is always free to answer.

Each model has a lane: a bounded queue with threads of its own. So a slow model holds up no other.

Passing the GIL to and fro for each request would cost more than a small model does. So while a
lane's jobs are quick, the loop hands over all that arrived together, and waits for them for a
moment. If they take longer after all, it goes on without them.
"""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from headrace._src.core import errors, waiting
from headrace._src.serving.protocols import statuses
from headrace._src.serving.servables import as_op_error

_QUICK_SECONDS = 0.001
_PATIENCE_SECONDS = 0.004
"""The longest that the loop waits."""
_IDLE_SECONDS = 10.0
"""A thread with nothing to do for this long ends."""


class Job(asyncio.Future):
    """A call that waits in a lane. Cancelling drops it, or ends the model's loops and waits."""

    function: Callable[[], Any] | None
    deadline: float
    cancellation: waiting.Cancellation

    def cancel(self, msg: Any = None) -> bool:
        self.function = None
        self.cancellation.cancel("The request was given up.")
        return super().cancel(msg)

    def run(self) -> tuple[Any, errors.OpError | None]:
        function, self.function = self.function, None
        if function is None or time.monotonic() >= self.deadline:
            return None, statuses.expired()
        try:
            limits: Any = {"deadline": self.deadline, "cancellation": self.cancellation}
            return waiting.call_limited(function, **limits), None
        except BaseException as error:
            return None, as_op_error(error)


class Lane:
    """It belongs to the event loop on which it is made. `on_idle` is called there."""

    def __init__(self, name: str, capacity: int, on_idle: Callable[[], Any]) -> None:
        self.width = 1
        """The most jobs that run at once."""
        self.loop = asyncio.get_running_loop()
        self._name, self._capacity, self._on_idle = name, capacity, on_idle
        self._waiting: dict[Job, None] = {}
        """In order of arrival. Unlike a deque, it can drop a job from the middle."""
        self._finished: list[tuple[Job, Any, errors.OpError | None]] = []
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._emptied = threading.Lock()
        self._lock = threading.Lock()
        self._threads = self._busy = 0
        self._is_dispatch_due = self._is_delivery_due = self._is_awaited = False
        self._usual_seconds = 0.0

    def submit(self, function: Callable[[], Any], deadline: float) -> Job:
        """Raises UnavailableError if the queue is full."""
        job = Job(loop=self.loop)
        job.function, job.deadline, job.cancellation = function, deadline, waiting.Cancellation()
        with self._lock:
            if len(self._waiting) >= self._capacity:
                self._waiting = dict.fromkeys(x for x in self._waiting if x.function)
            if len(self._waiting) >= self._capacity:
                problem = f"The queue of {self._name} is full, with {self._capacity} requests."
                raise errors.UnavailableError(None, None, problem)
            self._waiting[job] = None
        if not self._is_dispatch_due:
            self._is_dispatch_due = True
            self.loop.call_soon(self._dispatch)
        return job

    @property
    def is_unused(self) -> bool:
        return not (self._threads or self._waiting)

    def _dispatch(self) -> None:
        self._is_dispatch_due = False
        with self._lock:
            self._is_awaited = is_awaited = not self._busy and self._usual_seconds < _QUICK_SECONDS
            if is_awaited:
                self._emptied.acquire(blocking=False)
                self._call_a_thread()
        if is_awaited:
            self._emptied.acquire(timeout=_PATIENCE_SECONDS)
        with self._lock:
            self._is_awaited = False
            for _ in range(min(len(self._waiting), self.width - self._busy)):
                self._call_a_thread()
        self._deliver()

    def _call_a_thread(self) -> None:
        if self._busy == self._threads:
            threading.Thread(target=self._work, name=f"serving {self._name}", daemon=True).start()
            self._threads += 1
        self._busy += 1
        self._calls.put(None)

    def _deliver(self) -> None:
        with self._lock:
            finished, self._finished, self._is_delivery_due = self._finished, [], False
        for job, result, error in finished:
            if job.cancelled():
                if isinstance(result, Future):
                    result.cancel()
            elif error:
                job.set_exception(error)
            else:
                job.set_result(result)

    def _work(self) -> None:
        while self._is_called():
            while self._run_next():
                pass
        self._tell_loop(self._on_idle)

    def _is_called(self) -> bool:
        with contextlib.suppress(queue.Empty):
            self._calls.get(timeout=_IDLE_SECONDS)
            return True
        with self._lock:
            with contextlib.suppress(queue.Empty):
                self._calls.get_nowait()
                return True
            self._threads -= 1
            return False

    def _run_next(self) -> bool:
        with self._lock:
            if not self._waiting:
                self._busy -= 1
                if self._is_awaited and self._emptied.locked():
                    self._emptied.release()
                return False
            job = next(iter(self._waiting))
            del self._waiting[job]
        start = time.monotonic()
        result, error = job.run()
        with self._lock:
            self._usual_seconds += (time.monotonic() - start - self._usual_seconds) / 8
            self._finished.append((job, result, error))
            if self._is_awaited or self._is_delivery_due:
                return True
            self._is_delivery_due = True
        self._tell_loop(self._deliver)
        return True

    def _tell_loop(self, callback: Callable[[], Any]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so no one is waiting.
            self.loop.call_soon_threadsafe(callback)
