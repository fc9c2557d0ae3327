"""Keeping the library's own frames out of a user's traceback."""

from __future__ import annotations

from types import TracebackType

from headrace._src.core import settings, user_line

filtering = True


def hide_library_frames(error: BaseException) -> None:
    """Drops those below the frame that is handling `error`, unless HEADRACE_DEBUG is set."""
    kept: TracebackType | None = error.__traceback__
    if not filtering or settings.debug_level() > 0:
        return
    while kept is not None:
        following = kept.tb_next
        while following is not None and user_line.is_in_library(following.tb_frame):
            following = following.tb_next
        kept.tb_next = following
        kept = following
