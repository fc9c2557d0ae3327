"""Calling a user's function with those of the arguments on offer that it names."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any


def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Its named parameters, less those that a `functools.partial` has filled."""
    filled = getattr(function, "keywords", None) or {}
    return {
        name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in filled
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def call(function: Callable[..., Any], **offered: Any) -> Any:
    wanted = parameters(function)
    return function(**{name: value for name, value in offered.items() if name in wanted})


def check_parameters(what: str, function: Any, *offered: str) -> None:
    """Raises unless `call` can fill every parameter that has no default."""
    if not callable(function):
        raise TypeError(f"{what} must be a function, but is {function!r}.")
    needed = {name for name, x in parameters(function).items() if x.default is x.empty}
    if unknown := sorted(needed - set(offered)):
        raise ValueError(f"{what} has the parameters {unknown}, but may have only {offered}.")
