"""Locks that a forked child finds free, since the threads that held them are not in it."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

_every: weakref.WeakSet[Any] = weakref.WeakSet()


def new_lock(kind: Callable[[], Any] = threading.Lock) -> Any:
    lock = kind()
    _every.add(lock)
    return lock


def _free_all() -> None:
    for lock in _every:
        lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all)
