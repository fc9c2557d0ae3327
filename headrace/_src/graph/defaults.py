"""Each thread's stacks of default graphs and default sessions."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from headrace._src.core.settings import behavior


class DefaultStack(threading.local):
    def __init__(self) -> None:
        self.items: list[Any] = []

    def top(self) -> Any:
        return self.items[-1] if self.items else None

    def remove(self, item: Any) -> None:
        """Drops the latest entry for `item`. An InteractiveSession may close out of order."""
        for position in reversed(range(len(self.items))):
            if self.items[position] is item:
                del self.items[position]
                return

    @contextmanager
    def pushed(self, item: Any) -> Iterator[Any]:
        self.items.append(item)
        try:
            yield item
        finally:
            self.remove(item)


graphs = DefaultStack()
sessions = DefaultStack()


def executing_eagerly() -> bool:
    """Whether ops run as they are made, and do not go into a graph."""
    stack = graphs.items
    return stack[-1] is None if stack else behavior.eager


def get_default_session() -> Any:
    """The innermost session of this thread, or None."""
    return sessions.top()


def session_for(element: Any, session: Any) -> Any:
    """The session in which `eval` or `run` evaluates a tensor or an op."""
    session = session or sessions.top()
    if session is None:
        raise ValueError(
            f"Cannot evaluate {element.name!r}: there is no default session. "
            "Use `with sess.as_default():`, or pass `session=sess`."
        )
    if session.graph is not element.graph:
        raise ValueError(f"Cannot evaluate {element.name!r}: the session has another graph.")
    return session
