"""Stopping a group of threads together, and passing the first error on to whoever joins them."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from headrace._src.core import errors
from headrace._src.frontend.logs import get_logger

_JOIN_PAUSE = 0.05


class Coordinator:
    """Any thread may ask all to stop. An error of `clean_stop_exception_types` is no failure."""

    def __init__(self, clean_stop_exception_types: Any = None) -> None:
        given = clean_stop_exception_types
        self._clean_types = (errors.OutOfRangeError,) if given is None else tuple(given)
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._failure: BaseException | None = None
        self._threads: set[threading.Thread] = set()
        self._joined = False

    def request_stop(self, ex: Any = None) -> None:
        """`ex` is an exception or a `sys.exc_info()`. That of the first request is kept."""
        failure = ex[1] if isinstance(ex, tuple) and len(ex) == 3 else ex
        if not (failure is None or isinstance(failure, BaseException)):
            failure = ValueError(f"ex must be an exception or sys.exc_info(), but is {ex!r}.")
        if isinstance(failure, self._clean_types):
            failure = None
        with self._lock:
            if self._joined and failure is not None:
                raise failure  # Nobody is left to raise it.
            if not self._stop.is_set():
                self._failure = failure
                self._stop.set()

    def clear_stop(self) -> None:
        with self._lock:
            self._joined, self._failure = False, None
            self._stop.clear()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        """Turns what the block raises into a request to stop."""
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        """Whether a stop is requested before `timeout` seconds have passed."""
        return self._stop.wait(timeout)

    def register_thread(self, thread: threading.Thread) -> None:
        """Makes `join` wait for `thread`."""
        with self._lock:
            self._threads.add(thread)

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for `threads` and the registered ones, and raises any error that stopped them.

        Threads that outlive a request to stop by the grace period are a RuntimeError.
        """
        with self._lock:
            every = [*self._threads.union(threads or ())]
        while (live := _alive(every)) and not self.should_stop():
            live[0].join(_JOIN_PAUSE)
        deadline = time.monotonic() + stop_grace_period_secs
        for thread in _alive(every):
            thread.join(min(max(0, deadline - time.monotonic()), threading.TIMEOUT_MAX))
        with self._lock:
            self._joined, self._threads = True, set()
        self.raise_requested_exception()
        if names := ", ".join(thread.name for thread in _alive(every)):
            message = f"Coordinator stopped with threads still running: {names}"
            if not ignore_live_threads:
                raise RuntimeError(message)
            get_logger().info(message)

    @property
    def joined(self) -> bool:
        return self._joined

    def raise_requested_exception(self) -> None:
        """Raises the error that was given to `request_stop`, if one was."""
        if (failure := self._failure) is not None:
            raise failure


def _alive(threads: list[threading.Thread]) -> list[threading.Thread]:
    return [thread for thread in threads if thread.is_alive()]


class LooperThread(threading.Thread):
    """Calls `target`, or `run_loop`, at an interval or with no pause, until `coord` stops."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Any = None,
        kwargs: Any = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"coord must be a Coordinator, but is {coord!r}.")
        if target is None and (args or kwargs):
            raise ValueError("args and kwargs need a target.")
        super().__init__(daemon=True)
        self._coord, self._timer_interval_secs = coord, timer_interval_secs
        self._call = target, args or (), kwargs or {}
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Any = None,
        kwargs: Any = None,
    ) -> LooperThread:
        """A LooperThread that has been started."""
        thread = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        thread.start()
        return thread

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(max(0, due - time.monotonic())):
                due += self._timer_interval_secs or 0
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Called as the thread starts."""

    def stop_loop(self) -> None:
        """Called as the thread stops, unless an error of its own stops it."""

    def run_loop(self) -> None:
        target, args, kwargs = self._call
        if target is not None:
            target(*args, **kwargs)
