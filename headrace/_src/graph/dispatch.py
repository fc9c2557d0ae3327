"""Letting sparse and ragged tensors take over a function that is written for dense ones.

Neither converts to a tensor, so the function fails on them, and only then are its arguments looked
at. Dense tensors pay for no test.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from headrace._src.core import tracebacks

Function = TypeVar("Function", bound=Callable[..., Any])

_OVERLOADS: dict[tuple[type, str], Callable[..., Any]] = {}


def overload(kind: type, *families: str) -> Callable[[Function], Function]:
    """Registers what the functions of `families` do when given a `kind`.

    It is called with the dense function and then that function's arguments.
    """

    def register(handler: Function) -> Function:
        _OVERLOADS.update({(kind, family): handler for family in families})
        return handler

    return register


def retry(
    error: TypeError, family: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """The result of the overload for a call that failed, or else its `error` again."""
    for argument in (*args, *kwargs.values()):
        for item in argument if isinstance(argument, (list, tuple)) else (argument,):
            if handler := _OVERLOADS.get((type(item), family)):
                try:
                    return handler(function, *args, **kwargs)
                except Exception as failure:
                    raise failure from failure.__cause__  # `error` is no part of its story.
    raise error


def overloadable(family: str) -> Callable[[Function], Function]:
    """Opens a function to overloads. The cheapest ops spare this call, and use `retry` directly."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def dispatching(*args: Any, **kwargs: Any) -> Any:
            try:
                try:
                    return function(*args, **kwargs)
                except TypeError as error:
                    return retry(error, family, dispatching, *args, **kwargs)
            except Exception as error:
                tracebacks.hide_library_frames(error)
                raise

        return cast(Function, dispatching)

    return decorate


def elementwise(function: Function) -> Function:
    return overloadable("elementwise")(function)
