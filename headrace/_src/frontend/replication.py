"""Which distribution strategy a thread is under, and which of its replicas the thread is.

The strategies are in `distribute/strategies`. Functions, optimizers and savers need only this.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple


class Mode(NamedTuple):
    strategy: Any = None
    replica: Any = None
    """The ReplicaContext, or None between the replicas."""
    trace_key: Hashable = None
    """A function is traced once for each."""


OUTSIDE = Mode()
SAVING = Mode(trace_key="saving")
"""Outside any strategy, but a sync-on-read variable is one plain variable, as it is once loaded."""


class _Thread(threading.local):
    mode = OUTSIDE


current = _Thread()

on_read_variables: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


@contextmanager
def entered(mode: Mode) -> Iterator[None]:
    previous, current.mode = current.mode, mode
    try:
        yield
    finally:
        current.mode = previous


def saving() -> AbstractContextManager[None]:
    """Where to trace the functions of a model that is to open without its strategy."""
    return entered(SAVING if on_read_variables else OUTSIDE)
