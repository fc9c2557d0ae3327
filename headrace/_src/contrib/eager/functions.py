"""Gradients as functions of functions, and older spellings of what became TF2."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from headrace._src.autodiff.tape import GradientTape
from headrace._src.core import nest
from headrace._src.frontend import behavior
from headrace._src.frontend.function import function
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.ops import sources
from headrace._src.tf1 import flags

Function = Callable[..., Any]


def _result(f: Function, *args: Any, **kwargs: Any) -> Any:
    if (value := f(*args, **kwargs)) is None:
        raise ValueError(f"Cannot differentiate {f!r}, which returned None.")
    return value


def implicit_value_and_gradients(f: Function) -> Function:
    """A function that gives `f`'s value, and (gradient, variable) for each variable it trains."""

    def value_and_gradients(*args: Any, **kwargs: Any) -> tuple[Any, list[Any]]:
        with GradientTape() as tape:
            value = _result(f, *args, **kwargs)
        if not (variables := tape.watched_variables()):
            raise ValueError("No trainable variables were accessed while the function ran.")
        return value, list(zip(tape.gradient(value, variables), variables, strict=True))

    return value_and_gradients


def implicit_gradients(f: Function) -> Function:
    """The same, without the value."""
    both = implicit_value_and_gradients(f)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def value_and_gradients_function(f: Function, params: Any = None) -> Function:
    """A function that gives `f`'s value, and its gradient by each argument or by those listed."""

    def value_and_gradients(*args: Any, dy: Any = None) -> tuple[Any, list[Any]]:
        positions = [_position(f, x) for x in (range(len(args)) if params is None else params)]
        values = list(args)
        for at in positions:  # Copies, since one tensor may be passed twice.
            values[at] = nest.map_structure(sources.identity, _tensors(args[at]))
        chosen = [values[at] for at in positions]
        with GradientTape() as tape:
            tape.watch(chosen)
            value = _result(f, *values)
        return value, tape.gradient(value, chosen, None if dy is None else _tensors(dy))

    return value_and_gradients


def _tensors(value: Any) -> Any:
    """A list of numbers is one tensor, and a list of tensors stays a list."""
    return value if any(map(is_tensor, nest.flatten(value))) else convert(value)


def _position(f: Function, param: Any) -> int:
    return list(inspect.signature(f).parameters).index(param) if isinstance(param, str) else param


def gradients_function(f: Function, params: Any = None) -> Function:
    """The same, without the value."""
    both = value_and_gradients_function(f, params)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def defun(
    func: Function | None = None,
    input_signature: Any = None,
    autograph: bool = True,
    experimental_autograph_options: Any = None,
    experimental_relax_shapes: bool = False,
) -> Any:
    """`tf.function`."""
    return function(
        func,
        input_signature,
        autograph,
        experimental_autograph_options=experimental_autograph_options,
        reduce_retracing=experimental_relax_shapes,
    )


def iterator(dataset: Any) -> Any:
    """An iterator over a dataset, in eager mode."""
    if not executing_eagerly():
        raise RuntimeError("tfe.Iterator needs eager mode. Use make_one_shot_iterator in a graph.")
    return iter(dataset)


def run(main: Any = None, argv: Any = None) -> None:
    """`tf.app.run`, in eager mode."""
    behavior.enable_eager_execution()
    flags.run(main, argv)
