"""The decorators that TensorFlow marks its own API with, and that copied code brings along."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace._src.tf1 import logs

_silenced: list[None] = []


def unchanged(value: Any) -> Any:
    """A decorator that concerns only TensorFlow's own documentation or exports."""
    return value


def marking(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    """The same, for one that takes arguments."""
    return unchanged


def _warning(applies: Callable[..., Any], advice: str, once: bool) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        warned = False

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal warned
            if not (warned or _silenced) and applies(function, args, kwargs):
                warned = once
                logs.warning("This use of %s is deprecated. %s", function.__qualname__, advice)
            return function(*args, **kwargs)

        return function if isinstance(function, type) else call

    return decorate


def _given(function: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return {**dict(zip(inspect.signature(function).parameters, args, strict=False)), **kwargs}


def deprecated(date: Any, instructions: str, warn_once: bool = True) -> Callable[[Any], Any]:
    """Logs a warning at a function's first call."""
    return _warning(lambda *call: True, instructions, warn_once)


def deprecated_args(date: Any, instructions: str, *names: Any, warn_once: bool = True) -> Any:
    """Logs a warning when one of the arguments is first given. `(name, value)` excuses a value."""
    excused: dict[str, Any] = dict(
        name if isinstance(name, tuple) else (name, object()) for name in names
    )
    return _warning(
        lambda *call: any(x is not excused.get(key, x) for key, x in _given(*call).items()),
        instructions,
        warn_once,
    )


def deprecated_arg_values(date: Any, instructions: str, warn_once: bool = True, **old: Any) -> Any:
    """Logs a warning when an argument first has one of these values."""
    return _warning(
        lambda *call: any(key in old and x is old[key] for key, x in _given(*call).items()),
        instructions,
        warn_once,
    )


def deprecated_argument_lookup(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    """The value of whichever of an argument's two names was given."""
    if old_value is not None and new_value is not None:
        raise ValueError(f"Cannot specify both {old_name!r} and {new_name!r}.")
    return new_value if old_value is None else old_value


@contextmanager
def silence() -> Iterator[None]:
    """Hides the warnings of the decorators above."""
    _silenced.append(None)
    try:
        yield
    finally:
        _silenced.pop()


def make_decorator(target: Any, decorator_func: Any, *descriptions: Any, **named: Any) -> Any:
    """`decorator_func`, with the name, the docstring and the signature of `target`."""
    return functools.update_wrapper(decorator_func, target)


def unwrap(maybe_tf_decorator: Any) -> tuple[list[Any], Any]:
    """The wrappers of a function, outermost first, and the function."""
    wrappers, inner = [], maybe_tf_decorator
    while hasattr(inner, "__wrapped__"):
        wrappers.append(inner)
        inner = inner.__wrapped__
    return wrappers, inner


def fn_args(fn: Callable[..., Any]) -> tuple[str, ...]:
    """The names of the arguments that a callable still takes by position."""
    parameters = inspect.signature(fn).parameters.values()
    bound = getattr(fn, "keywords", {})
    kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return tuple(x.name for x in parameters if x.kind not in kinds and x.name not in bound)
