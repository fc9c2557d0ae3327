"""Holding Ctrl-C back until work that it would leave half done reaches a safe point."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` adds microseconds to each call.
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE = 0.5
"""The seconds after which Ctrl-C is raised wherever the work has got to, as a second one is."""


class _Holder:
    """Stands in for the program's handler."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler
        self.is_holding = True
        """A handler that is installed meanwhile may go on calling this one afterwards."""
        self._timer: threading.Timer | None = None

    def __call__(self, number: int, frame: Any) -> None:
        if self._timer is not None:
            self.release(frame)
        elif not self.is_holding:
            self.handler(number, frame)
        else:
            self._timer = threading.Timer(_PATIENCE, _send, (threading.get_ident(), number))
            self._timer.start()

    def release(self, frame: Any = None) -> None:
        timer, self._timer = self._timer, None
        if timer is not None:
            timer.cancel()
            self.handler(_signal.SIGINT, frame)


def _send(thread: int, number: int) -> None:
    if hasattr(_signal, "pthread_kill"):
        _signal.pthread_kill(thread, number)
    else:
        _signal.raise_signal(number)


class _Thread(threading.local):
    holder: _Holder | None = None


_thread = _Thread()


def call_holding(function: Callable[[], T]) -> T:
    """Calls `function`. Ctrl-C waits for its end, or for it to call `release`."""
    if _thread.holder or threading.current_thread() is not threading.main_thread():
        return function()
    if not callable(handler := _signal.getsignal(_signal.SIGINT)):
        return function()
    holder = _Holder(handler)
    try:
        _signal.signal(_signal.SIGINT, holder)
        _thread.holder = holder
        return function()
    finally:
        _thread.holder, holder.is_holding = None, False
        if _signal.getsignal(_signal.SIGINT) is holder:
            _signal.signal(_signal.SIGINT, handler)
        holder.release()


def release() -> None:
    """Raises any Ctrl-C that is held back."""
    if holder := _thread.holder:
        holder.release()
