"""The queue of calls that a coordinator has scheduled, and the thread that feeds each worker."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from headrace._src.core import errors, nest, waiting
from headrace._src.distribute import rendezvous
from headrace._src.frontend.logs import get_logger

_RETRY_SECONDS = 0.2


class RemoteValue:
    """What a scheduled function will return."""

    def __init__(self) -> None:
        self._changed = waiting.new_condition()
        self._outcome: tuple[Any, BaseException | None] | None = None

    def _settle(self, result: Any, error: BaseException | None) -> None:
        with self._changed:
            self._outcome = result, error
            self._changed.notify_all()

    def get(self) -> Any:
        """Waits for the result, and gives it as tensors."""
        with self._changed:
            waiting.wait_until(self._changed, lambda: self._outcome)
        result, error = self._outcome or (None, None)
        if error is not None:
            raise error
        return result

    def fetch(self) -> Any:
        """Waits for the result, and gives it as NumPy values."""
        return nest.map_structure(lambda x: x.numpy() if hasattr(x, "numpy") else x, self.get())


class WorkerLostError(Exception):
    """A worker died with a call in hand."""


class Worker(Protocol):
    name: str

    def connect(self) -> bool:
        """Whether it is ready for a call."""

    def run(self, call: Any) -> Any: ...


class Dispatcher:
    """The first error cancels the calls that have not started, and is raised once."""

    def __init__(self, workers: list[Worker]) -> None:
        self._changed = waiting.new_condition()
        self._queue: deque[tuple[Any, RemoteValue]] = deque()
        self._running = 0
        self._error: BaseException | None = None
        self._is_closed = False
        self._names = ", ".join(worker.name for worker in workers)
        self._standstill: tuple[float, rendezvous.Wait] | None = None
        """Since when calls have been queued with no worker to take them."""
        self._threads = [
            threading.Thread(target=self._feed, args=[x], name="headrace worker", daemon=True)
            for x in workers
        ]
        self._threads.append(threading.Thread(target=self._watch, daemon=True))
        for thread in self._threads:
            thread.start()

    def add(self, call: Any) -> RemoteValue:
        with self._changed:
            self._raise_any_error()
            self._queue.append((call, value := RemoteValue()))
            self._changed.notify_all()
        return value

    def done(self) -> bool:
        with self._changed:
            self._raise_any_error()
            return not (self._queue or self._running)

    def join(self) -> None:
        with self._changed:
            waiting.wait_until(self._changed, self.done)

    def close(self, seconds: float) -> None:
        """Waits up to `seconds` for the calls that are running."""
        with self._changed:
            self._is_closed = True
            self._cancel_queue("its coordinator has gone")
            self._changed.notify_all()
        deadline = time.monotonic() + seconds
        for thread in self._threads if seconds else ():
            thread.join(max(0, deadline - time.monotonic()))

    def _raise_any_error(self) -> None:
        if self._error is not None:
            waiting.wait_until(self._changed, lambda: not self._running)
            self._cancel_queue("an earlier one failed")
            error, self._error = self._error, None
            if error is not None:
                raise error

    def _cancel_queue(self, reason: str) -> None:
        while self._queue:
            error = errors.CancelledError(None, None, f"The function was not run: {reason}.")
            self._queue.popleft()[1]._settle(None, error)

    def _feed(self, worker: Worker) -> None:
        while not self._is_closed:
            if not worker.connect():
                time.sleep(_RETRY_SECONDS)
            elif taken := self._take():
                self._run(worker.run, *taken)

    def _watch(self) -> None:
        with self._changed:
            while not self._changed.wait_for(lambda: self._is_closed, _RETRY_SECONDS):
                if self._queue and not self._running:
                    self._note_standstill()

    def _note_standstill(self) -> None:
        self._standstill = self._standstill or (time.monotonic(), rendezvous.Wait())
        start, wait = self._standstill
        try:
            wait.note(f"any of the workers, {self._names}", time.monotonic() - start)
        except errors.UnavailableError as error:
            self._error, self._standstill = error, None
            self._cancel_queue("no worker answers")
            self._changed.notify_all()

    def _take(self) -> tuple[Any, RemoteValue] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            self._running += bool(self._queue)
            self._standstill = None
            return self._queue.popleft() if self._queue else None

    def _run(self, run: Callable[[Any], Any], call: Any, value: RemoteValue) -> None:
        result, error = None, None
        try:
            result = run(call)
        except Exception as raised:
            error = raised
        with self._changed:
            self._running -= 1
            if isinstance(error, WorkerLostError):
                get_logger().warning("%s is lost, so its function will be run again.", error)
                self._queue.appendleft((call, value))
            else:
                value._settle(result, error)
                self._error = self._error or error
            if self._error is not None:
                self._cancel_queue("an earlier one failed")
            self._changed.notify_all()
