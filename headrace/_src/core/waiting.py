"""The one way that an op blocks.

A wait ends at the running step's deadline, when its session is closed, and on Ctrl-C. An op that
may wait says so with `OpDef.waits`, and its resource guards itself with a `new_condition`.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from headrace._src.core import activity, errors, interrupts, locks

T = TypeVar("T")

_FIRST_PAUSE, _PAUSE = 0.002, 0.05
"""The seconds between looks at what cannot notify the condition that is waited on."""


class Cancellation:
    """Ends the waits that are made under it, within a twentieth of a second."""

    def __init__(self) -> None:
        self.reason: str | None = None

    def cancel(self, reason: str) -> None:
        self.reason = reason

    def check(self) -> None:
        if self.reason is not None:
            raise errors.CancelledError(None, None, self.reason)


class Limits(NamedTuple):
    deadline: float = math.inf
    cancellations: tuple[Cancellation, ...] = ()
    on_stall: tuple[Callable[[float], None], ...] = ()


class _Thread(threading.local):
    limits = Limits()


_thread = _Thread()


def call_limited(
    function: Callable[..., T],
    *arguments: Any,
    deadline: float | None = None,
    cancellation: Cancellation | None = None,
    on_stall: Callable[[float], None] | None = None,
) -> T:
    """Calls `function` with these limits on its waits, besides those that this thread has.

    `deadline` is a `time.monotonic`. A wait that is not brief calls `on_stall` now and then, with
    the seconds that it has taken.
    """
    outer = _thread.limits
    try:
        _thread.limits = Limits(
            outer.deadline if deadline is None else min(deadline, outer.deadline),
            (*outer.cancellations, cancellation) if cancellation else outer.cancellations,
            (*outer.on_stall, on_stall) if on_stall else outer.on_stall,
        )
        return function(*arguments)
    finally:
        _thread.limits = outer


def current_limits() -> Limits:
    return _thread.limits


def adopt_limits(limits: Limits) -> None:
    """For a new thread that does part of the work of the one whose limits these are."""
    _thread.limits = limits


def new_condition() -> threading.Condition:
    # Ctrl-C cannot stop a wait from taking an RLock back, as it can with a plain lock.
    return threading.Condition(locks.new_lock(threading.RLock))


def wait_until(condition: threading.Condition, ready: Callable[[], Any]) -> None:
    """Returns once `ready()` holds. Hold `condition`, and notify it of each change.

    Raises DeadlineExceededError or CancelledError.
    """
    if not ready():
        with activity.span(activity.Kind.INPUT, "blocked"):
            _block(condition, ready)


def _block(condition: threading.Condition, ready: Callable[[], Any]) -> None:
    limits, start = _thread.limits, time.monotonic()
    pause = _FIRST_PAUSE if limits.on_stall else _PAUSE
    while True:
        check_limits()
        condition.wait(min(pause, limits.deadline - time.monotonic()))
        if ready():
            return
        if (waited := time.monotonic() - start) >= _FIRST_PAUSE:
            pause = _PAUSE
            for on_stall in limits.on_stall:
                on_stall(waited)


def check_limits() -> None:
    """Raises what a wait would. An op that may work for long without waiting calls this."""
    interrupts.release()
    limits = _thread.limits
    for cancellation in limits.cancellations:
        cancellation.check()
    if time.monotonic() > limits.deadline:
        raise deadline_exceeded()


def deadline_exceeded() -> errors.OpError:
    return errors.DeadlineExceededError(None, None, "The step ran past its timeout.")
