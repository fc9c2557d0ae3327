"""Runs requests on threads, so that the event loop is always free to answer.

Each model has a lane: a bounded queue with threads of its own. So a slow model holds up no other.

Passing the GIL to and fro for each request would cost more than a small model does. So while a
lane's jobs are quick, the loop hands over all that arrived together, and waits for them for a
moment. If they take longer after all, it goes on without them. Meanwhile they take each of their
stages together, because the code of a whole request overflows the processor's caches, and then
takes twice as long. A stage that is sure to be brief is not handed over at all, since moving its
objects to another core would cost more than it does.
"""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.core import errors, waiting
from headrace._src.serving.protocols import statuses
from headrace._src.serving.servables import as_op_error

_QUICK_SECONDS = 0.001
_PATIENCE_SECONDS = 0.004
"""The longest that the loop waits."""
_IDLE_SECONDS = 10.0
"""A thread with nothing to do for this long ends."""


OnDone = Callable[[Any, errors.OpError | None], None]
"""It takes a result and None, or None and an error."""


class Next(partial[Any]):
    """A job's function may give this, to go on with another stage."""


class Brief(Next):
    """A stage that cannot take long, whatever the request, so the event loop may run it."""


class Job:
    """A function that waits in a lane. Cancelling drops it, or if it has begun, ends its waits."""

    def __init__(self, function: Callable[[], Any], deadline: float, on_done: OnDone) -> None:
        self.deadline, self.on_done = deadline, on_done
        self._cancellation = waiting.Cancellation()
        self._limits = waiting.Limits(deadline, (self._cancellation,))
        self.function: Callable[[], Any] | None = function
        self.seconds = 0.0

    def cancel(self, reason: str) -> None:
        self.function, self._cancellation.reason = None, reason

    def run(self, now: float) -> tuple[Any, errors.OpError | None]:
        function, self.function = self.function, None
        if function is None or self._cancellation.reason or now >= self.deadline:
            return None, statuses.expired()
        try:
            waiting.adopt_limits(self._limits)
            return function(), None
        except BaseException as error:
            return None, as_op_error(error)


class Lane:
    """It belongs to the event loop on which it is made. `on_idle` is called there."""

    def __init__(self, name: str, capacity: int, on_idle: Callable[[], Any]) -> None:
        self.width = 1
        """The most jobs that run at once."""
        self.loop = asyncio.get_running_loop()
        self._name, self._capacity, self._on_idle = name, capacity, on_idle
        self._waiting: deque[Job] = deque()
        self._finished: list[tuple[Job, Any, errors.OpError | None]] = []
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._emptied = threading.Lock()
        self._lock = threading.Lock()
        self._threads = self._busy = 0
        self._is_dispatch_due = self._is_delivery_due = self._is_awaited = False
        self._is_idle_due = False
        self._slow_share = 0.0
        """Of the latest jobs. A mean time would be thrown by one pause of the process."""

    def submit(self, job: Job) -> None:
        """Its `on_done` is called later, on the loop."""
        if len(self._waiting) >= self._capacity and not self._make_room():
            problem = f"The queue of {self._name} is full, with {self._capacity} requests."
            self.loop.call_soon(job.on_done, None, errors.UnavailableError(None, None, problem))
            return
        self._waiting.append(job)
        if not self._is_dispatch_due:
            self._is_dispatch_due = True
            self.loop.call_soon(self._dispatch)

    def _make_room(self) -> bool:
        with self._lock:
            self._waiting = deque(job for job in self._waiting if job.function)
            return len(self._waiting) < self._capacity

    @property
    def is_unused(self) -> bool:
        return not (self._threads or self._waiting)

    def _dispatch(self) -> None:
        self._is_dispatch_due = False
        if not self._busy:
            self._run_brief_stages()
        with self._lock:
            is_quick = not self._busy and self._slow_share < 0.5
            self._is_awaited = is_awaited = is_quick and bool(self._waiting)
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
        if not self._threads and not self._is_idle_due:
            self._is_idle_due = True
            self.loop.call_later(_IDLE_SECONDS, self._go_idle)

    def _go_idle(self) -> None:
        """For a lane that has had no thread, whose end would have said so."""
        self._is_idle_due = False
        self._on_idle()

    def _run_brief_stages(self) -> None:
        """No thread is using the queue. What is left keeps its order."""
        own_limits = waiting.current_limits()
        while any(type(job.function) is Brief for job in self._waiting):
            now, jobs, self._waiting = time.monotonic(), self._waiting, deque()
            for job in jobs:
                if type(job.function) is Brief:
                    result, error = job.run(now)
                    if not isinstance(result, Next):
                        self._finished.append((job, result, error))
                        continue
                    job.function = result
                self._waiting.append(job)
        waiting.adopt_limits(own_limits)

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
            job.on_done(result, error)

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
            job = self._waiting.popleft()
        while True:
            start = time.monotonic()
            result, error = job.run(start)
            job.seconds += time.monotonic() - start
            if not isinstance(result, Next):
                break
            job.function = result
            if self._is_awaited and self._waiting:
                with self._lock:
                    self._waiting.append(job)
                return True
        with self._lock:
            self._slow_share += ((job.seconds > _QUICK_SECONDS) - self._slow_share) / 8
            self._finished.append((job, result, error))
            if self._is_awaited or self._is_delivery_due:
                return True
            self._is_delivery_due = True
        self._tell_loop(self._deliver)
        return True

    def _tell_loop(self, callback: Callable[[], Any]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so no one is waiting.
            self.loop.call_soon_threadsafe(callback)
