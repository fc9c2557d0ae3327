"""Locks that a forked child finds free, since the threads that held them are not in it."""

from __future__ import annotations

import logging  # noqa: F401  # A fork must take its lock after `compiling`, whose holder may log.
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

_every: weakref.WeakSet[Any] = weakref.WeakSet()

compiling = threading.RLock()
"""Held to compile or to import a back end, and across a fork, so that no child has half of one."""


def new_lock(kind: Callable[[], Any] = threading.Lock) -> Any:
    lock = kind()
    _every.add(lock)
    return lock


def _free_all() -> None:
    for lock in _every:
        lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all)
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )
