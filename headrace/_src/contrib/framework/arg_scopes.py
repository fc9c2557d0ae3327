"""Default arguments for layers, set for the length of a `with` block."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

Scope = dict[Any, dict[str, Any]]
"""The defaults of each function."""

_open_scopes: list[Scope] = [{}]


def current_arg_scope() -> Scope:
    """The defaults that are in force."""
    return _open_scopes[-1]


def arg_scope_func_key(op: Any) -> Any:
    """What a scope files a function's defaults under."""
    return getattr(op, "_key_op", str(op))


def add_arg_scope(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function, so that `arg_scope` can give it defaults."""
    key = arg_scope_func_key(func)

    @wraps(func)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **{**current_arg_scope().get(key, {}), **kwargs})

    with_defaults._key_op = key  # type: ignore[attr-defined]
    return with_defaults


def has_arg_scope(func: Any) -> bool:
    """Whether `add_arg_scope` has decorated it."""
    return hasattr(func, "_key_op")


def _check_decorated(func: Any) -> None:
    if not has_arg_scope(func):
        name = getattr(func, "__name__", func)
        raise ValueError(f"{name} takes no arg_scope. Decorate it with @add_arg_scope.")


def arg_scoped_arguments(func: Any) -> tuple[str, ...]:
    """The names of the arguments that have defaults."""
    _check_decorated(func)
    parameters = inspect.signature(func).parameters.values()
    return tuple(p.name for p in parameters if p.default is not p.empty)


@contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Scope]:
    """Gives a list of functions these defaults, or re-enters the scope that another yielded."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("An arg_scope that is re-entered takes no further defaults.")
        scope = list_ops_or_scope.copy()
    elif isinstance(list_ops_or_scope, (list, tuple)):
        scope = current_arg_scope().copy()
        for func in list_ops_or_scope:
            _check_decorated(func)
            scope[func._key_op] = scope.get(func._key_op, {}) | kwargs
    else:
        raise TypeError(f"Expected a list of functions or a scope, but got {list_ops_or_scope!r}.")
    _open_scopes.append(scope)
    try:
        yield scope
    finally:
        _open_scopes.pop()
