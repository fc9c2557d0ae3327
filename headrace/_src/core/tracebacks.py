"""Keeping the library's own frames out of a user's traceback, and what they say of an error."""

from __future__ import annotations

import opcode
from types import TracebackType

from headrace._src.core import settings, user_line

filtering = True
_RAISE = opcode.opmap["RAISE_VARARGS"]


def is_accident(error: BaseException) -> bool:
    """Whether Python raised it of its own accord, so that no `raise` statement has worded it.

    "list index out of range" tells a user nothing, so an importer says what it was reading.
    """
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    found = last is not None and last.tb_frame.f_code.co_code[last.tb_lasti] != _RAISE
    return getattr(error, "_is_accident", found)


def hide_library_frames(error: BaseException) -> None:
    """Drops those below the frame that is handling `error`, unless HEADRACE_DEBUG is set."""
    kept: TracebackType | None = error.__traceback__
    if not filtering or settings.debug_level() > 0:
        return
    vars(error)["_is_accident"] = is_accident(error)  # Only the frames that go can tell.
    while kept is not None:
        following = kept.tb_next
        while following is not None and user_line.is_in_library(following.tb_frame):
            following = following.tb_next
        kept.tb_next = following
        kept = following


class Hiding:
    """A block whose errors lose the library's frames below it. It yields "", as a scope would."""

    def __enter__(self) -> str:
        return ""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            hide_library_frames(error)


hiding = Hiding()
