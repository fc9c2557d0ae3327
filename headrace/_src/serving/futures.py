"""Results that are either there already or are futures."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any


def result_of(result: Any) -> Any:
    """The value, once it is there."""
    return result.result() if isinstance(result, Future) else result


def then(result: Any, function: Callable[[Any], Any]) -> Any:
    """`function` of the value, or a future of that. Cancelling it cancels the first future."""
    if not isinstance(result, Future):
        return function(result)
    later: Future[Any] = Future()
    later.add_done_callback(lambda done: done.cancelled() and result.cancel())
    result.add_done_callback(lambda done: settle(later, lambda: function(done.result())))
    return later


def settle(future: Future[Any], compute: Callable[[], Any]) -> None:
    """Gives a future what `compute` returns or raises, unless it was cancelled."""
    with suppress(InvalidStateError):
        try:
            value = compute()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(value)
