"""`tf.logging`: functions over the logger that `tf.get_logger` gives."""

from __future__ import annotations

import collections
import logging
import sys
from collections.abc import Callable
from typing import Any

from headrace._src.frontend.logs import get_logger

DEBUG, INFO, WARN, ERROR, FATAL = (
    logging.DEBUG,
    logging.INFO,
    logging.WARNING,
    logging.ERROR,
    logging.CRITICAL,
)

_calls: collections.Counter[tuple[str, int]] = collections.Counter()


def log(level: int, msg: Any, *args: Any, **kwargs: Any) -> None:
    """Logs `msg % args`."""
    get_logger().log(level, msg, *args, **{"stacklevel": 2, **kwargs})


def _at_level(level: int) -> Callable[..., None]:
    def log_at_level(msg: Any, *args: Any, **kwargs: Any) -> None:
        get_logger().log(level, msg, *args, **{"stacklevel": 2, **kwargs})

    return log_at_level


debug, info, warning, error, fatal = map(_at_level, (DEBUG, INFO, WARN, ERROR, FATAL))


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    """Logs if `condition` is true."""
    if condition:
        log(level, msg, *args, stacklevel=3)


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Logs on the first call from a line, and then on every `n`th."""
    if _earlier_calls() % n == 0:
        log(level, msg, *args, stacklevel=3)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Logs on the first `n` calls from a line."""
    if _earlier_calls() < n:
        log(level, msg, *args, stacklevel=3)


def _earlier_calls() -> int:
    caller = sys._getframe(2)
    line = (caller.f_code.co_filename, caller.f_lineno)
    _calls[line] += 1
    return _calls[line] - 1


def task_level_status_message(msg: Any) -> None:
    """Logs an error."""
    log(ERROR, msg, stacklevel=3)


def get_verbosity() -> int:
    """The lowest level that is logged."""
    return get_logger().getEffectiveLevel()


def set_verbosity(v: int | str) -> None:
    """Sets the lowest level that is logged."""
    get_logger().setLevel(v)


def flush() -> None:
    """Writes out whatever the logger's handlers hold back."""
    for handler in (*get_logger().handlers, *logging.root.handlers):
        handler.flush()
