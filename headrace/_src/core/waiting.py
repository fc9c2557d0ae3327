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

from headrace._src.core import activity, errors, locks

T = TypeVar("T")

_FIRST_PAUSE, _PAUSE = 0.002, 0.05
"""The seconds between looks at what cannot notify the condition that is waited on."""


class Cancellation:
    """Ends the waits that are made under it, within a twentieth of a second."""

    def __init__(self) -> None:
        self.reason: str | None = None

    def cancel(self, reason: str) -> None:
        self.reason = reason


class _Limits(NamedTuple):
    deadline: float = math.inf
    cancellations: tuple[Cancellation, ...] = ()
    on_stall: tuple[Callable[[], None], ...] = ()


class _Thread(threading.local):
    limits = _Limits()


_thread = _Thread()


def call_limited(
    function: Callable[..., T],
    *arguments: Any,
    deadline: float | None = None,
    cancellation: Cancellation | None = None,
    on_stall: Callable[[], None] | None = None,
) -> T:
    """Calls `function` with these limits on its waits, besides those that this thread has.

    `deadline` is a `time.monotonic`. `on_stall` is called by each wait that is not brief.
    """
    outer = _thread.limits
    try:
        _thread.limits = _Limits(
            outer.deadline if deadline is None else min(deadline, outer.deadline),
            (*outer.cancellations, cancellation) if cancellation else outer.cancellations,
            (*outer.on_stall, on_stall) if on_stall else outer.on_stall,
        )
        return function(*arguments)
    finally:
        _thread.limits = outer


def with_these_limits(function: Callable[[], T]) -> Callable[[], T]:
    """`function`, for a new thread to call under the limits that this thread has now."""
    limits = _thread.limits

    def call() -> T:
        _thread.limits = limits
        return function()

    return call


def new_condition() -> threading.Condition:
    # Ctrl-C cannot stop a wait from taking an RLock back, as it can with a plain lock.
    return threading.Condition(locks.new_lock(threading.RLock))


def wait_until(
    condition: threading.Condition,
    ready: Callable[[], Any],
    on_pause: Callable[[float], None] | None = None,
) -> None:
    """Returns once `ready()` holds. Hold `condition`, and notify it of each change.

    Raises DeadlineExceededError or CancelledError. `on_pause` is told now and then how many seconds
    the wait has taken.
    """
    if not ready():
        with activity.span(activity.Kind.INPUT, "blocked"):
            _block(condition, ready, on_pause)


def _block(
    condition: threading.Condition,
    ready: Callable[[], Any],
    on_pause: Callable[[float], None] | None,
) -> None:
    limits, start, stalled = _thread.limits, time.monotonic(), False
    while True:
        check_limits()
        pause = _PAUSE if stalled or not limits.on_stall else _FIRST_PAUSE
        condition.wait(min(pause, limits.deadline - time.monotonic()))
        if ready():
            return
        waited = time.monotonic() - start
        if not stalled and waited >= _FIRST_PAUSE:
            stalled = True
            for on_stall in limits.on_stall:
                on_stall()
        if on_pause is not None:
            on_pause(waited)


def check_limits() -> None:
    """Raises what a wait would. An op that may work for long without waiting calls this."""
    limits = _thread.limits
    for cancellation in limits.cancellations:
        if cancellation.reason is not None:
            raise errors.CancelledError(None, None, cancellation.reason)
    if time.monotonic() > limits.deadline:
        raise deadline_exceeded()


def deadline_exceeded() -> errors.OpError:
    return errors.DeadlineExceededError(None, None, "The step ran past its timeout.")
