"""The line of the user's program that called into the library."""

from __future__ import annotations

import contextlib
import linecache
import os
import sys
from types import FrameType
from typing import NamedTuple

PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_LIBRARY_FILES = (PACKAGE, contextlib.__file__)


class UserLine(NamedTuple):
    filename: str
    number: int

    def __str__(self) -> str:
        source = linecache.getline(self.filename, self.number).strip()
        return f"{self.filename}:{self.number}" + (f": {source}" if source else "")


def is_in_library(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_LIBRARY_FILES)


def _caller() -> FrameType:
    frame: FrameType = sys._getframe(2)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARY_FILES):
        frame = frame.f_back
    return frame


def current() -> UserLine:
    frame = _caller()
    return UserLine(frame.f_code.co_filename, frame.f_lineno)


def is_in_keras() -> bool:
    """Whether it is Keras that has called headrace. It expects TF2's behaviour in any program."""
    return "keras" in sys.modules and _caller().f_globals.get("__name__", "").startswith("keras.")
