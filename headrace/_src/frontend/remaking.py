"""The warning for a tf.function that is made, traced and thrown away, again and again."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any

from headrace._src.core import user_line
from headrace._src.frontend.logs import get_logger

_WASTED_TO_WARN_AT = 5
_FEW_CALLS = 2


class Series:
    """The tf.functions of one piece of code."""

    def __init__(self) -> None:
        self._wasted = 0
        self._has_warned = False

    def note_dropped(self, calls: int) -> None:
        self._wasted = self._wasted + 1 if calls <= _FEW_CALLS else 0

    def note_traced(self, name: str, is_method: bool) -> None:
        """It logs, since each case of a test makes one too, and tests often forbid warnings."""
        if self._wasted < _WASTED_TO_WARN_AT or self._has_warned:
            return
        self._has_warned = True
        what = "the object that it is a method of" if is_method else "its tf.function"
        get_logger().warning(
            "%s keeps being traced again, which is slow: %s is made anew each time. "
            "Make that once, outside the loop.\n  Called at %s",
            *(name, what, user_line.current()),
        )


_by_code: weakref.WeakKeyDictionary[CodeType, Series] = weakref.WeakKeyDictionary()


def series_of(function: Callable[..., Any]) -> Series:
    """Only a program's own code has a past. It cannot change what Keras, or headrace, makes."""
    function = getattr(function, "func", function)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if not isinstance(code, CodeType) or code.co_filename.startswith(user_line.PACKAGE):
        return Series()
    return Series() if user_line.is_in_keras() else _by_code.setdefault(code, Series())
