"""What a user must be told about an export: how it differs, in ways that a comparison may miss."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from headrace._src.frontend.logs import get_logger

MOST_LISTED = 3

_collected: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def add(note: str) -> None:
    """With no report to go in, as in `tf.lite`'s converter, it is logged."""
    if (found := _collected.get()) is None:
        get_logger().warning(note)
    elif note not in found:
        found.append(note)


@contextmanager
def collected() -> Iterator[list[str]]:
    found: list[str] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def listed(names: Iterable[str]) -> str:
    """The first few names, for a sentence."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - MOST_LISTED} more" if distinct[MOST_LISTED:] else ""
    return ", ".join(map(repr, distinct[:MOST_LISTED])) + more
