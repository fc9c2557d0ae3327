"""Making the processes that save in one folder take turns."""

from __future__ import annotations

import contextlib
import importlib
import math
import os
import time
from collections.abc import Iterator
from typing import Any

_PAUSE = 0.005


@contextlib.contextmanager
def taking_turns_in(folder: str, patience: float = math.inf) -> Iterator[None]:
    """Holds the folder's lock for the block, or goes without after `patience` seconds."""
    with contextlib.ExitStack() as stack:
        # Remote stores and some mounts have no locks, and Windows has no fcntl.
        with contextlib.suppress(OSError, ImportError):
            fcntl = importlib.import_module("fcntl")
            descriptor = os.open(folder.removeprefix("file://") or ".", os.O_RDONLY)
            stack.callback(os.close, descriptor)
            _lock(fcntl, descriptor, time.monotonic() + patience)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A forked child would keep it.
        yield


def _lock(fcntl: Any, descriptor: int, deadline: float) -> None:
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE)
