"""Watching files that, like a vocabulary, have no length or checksum to say that they are whole."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable

from headrace._src.core import errors
from headrace._src.formats import files

_QUIET_SECONDS = 1.0
"""A file that has not been written to for this long is taken to be whole."""


class PlainFiles:
    """Made just before some of `paths` are read."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._before = {path: files.status(path) for path in paths}

    def settle(self, read: Collection[str]) -> None:
        """Forgets all but those that were read. Waits to see that they are not being written."""
        self._before = {path: status for path, status in self._before.items() if path in read}
        newest = max((status.mtime_nsec for status in self._before.values()), default=0)
        time.sleep(min(max(newest / 1e9 + _QUIET_SECONDS - time.time(), 0), _QUIET_SECONDS))
        for path, status in self._before.items():
            if files.status(path) != status:
                raise errors.UnavailableError(None, None, f"{path} is still being written.")

    def have_grown(self) -> bool:
        """If so, a copy had only paused. One that is gone, or has shrunk, is no better now."""
        try:
            return any(files.status(path).length > x.length for path, x in self._before.items())
        except errors.OpError:
            return False
