"""`variable_creator_scope`: functions that stand between a constructor and its variable."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any


class _Creators(threading.local):
    stack: tuple[Callable[..., Any], ...] = ()


_creators = _Creators()


@contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Makes each new variable with `variable_creator(next_creator, **kwargs)`.

    It may change the constructor's arguments, wrap the result, or raise.
    """
    previous = _creators.stack
    _creators.stack = (*previous, variable_creator)
    try:
        yield
    finally:
        _creators.stack = previous


def creators() -> tuple[Callable[..., Any], ...]:
    """This thread's, outermost first."""
    return _creators.stack


def create(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An instance of a variable class, through the creators. The innermost is asked first."""
    creator: Callable[..., Any] = partial(type.__call__, cls)
    if not _creators.stack:
        return creator(*args, **kwargs)
    arguments = inspect.signature(partial(cls.__init__, None)).bind(*args, **kwargs)
    arguments.apply_defaults()
    for outer in _creators.stack:
        creator = partial(outer, creator)
    return creator(**arguments.arguments)
