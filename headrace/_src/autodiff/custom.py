"""Gradients that users define."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import nest
from headrace._src.graph import registry
from headrace._src.graph.building import convert, make_op
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Operation, Tensor
from headrace._src.ops import grouping


class RegisterGradient:
    """Decorates `(op, *output gradients)` to input gradients, for an op type or an override."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"op_type must be a string, but is {op_type!r}.")
        self._op_type = op_type

    def __call__(self, f: Callable[..., Any]) -> Callable[..., Any]:
        registry.define_gradient(self._op_type, f)
        return f


def no_gradient(op_type: str) -> None:
    """Declares that no gradient flows through ops of a type."""
    RegisterGradient(op_type)(registry.no_gradient)


def custom_gradient(f: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Decorates a function that returns its result and a function for that result's gradient.

    The latter takes the results' gradients and returns the arguments'. If `f` uses trainable
    variables, it also takes `variables=`, and returns a pair whose second item is their gradients.
    """
    return custom_gradient if f is None else _WithGradient(f)


class _WithGradient:
    def __init__(self, f: Any) -> None:
        functools.update_wrapper(self, f)
        self._f = f

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise ValueError("A function with a custom gradient takes no keywords in a graph.")
        args = nest.map_leaves(convert, args)
        result, gradient = self._f(*args)
        outputs = iter(_attach(gradient, [*map(convert, nest.leaves(result))], nest.leaves(args)))
        return nest.map_leaves(lambda _: next(outputs), result)

    def __get__(self, instance: Any, owner: type | None = None) -> _WithGradient:
        """A method is bound first, so that `self` is not taken for an argument."""
        return _WithGradient(self._f.__get__(instance, owner))


def _attach(
    gradient: Callable[..., Any], results: list[Tensor], arguments: list[Tensor]
) -> Sequence[Tensor]:
    """`results`, through an op that sends their gradients straight to what they were made from."""
    variables = _variables_between(arguments, results)
    signature = inspect.getfullargspec(gradient)
    if variables and not (signature.varkw or "variables" in signature.args + signature.kwonlyargs):
        names = ", ".join(variable.name for variable in variables)
        raise TypeError(f"The function uses {names}, so its gradient must take `variables`.")

    def backward(op: Operation, *grads: Any) -> list[Any]:
        grads, variable_grads = grads[: len(results)], []
        if variables:
            argument_grads, variable_grads = gradient(*grads, variables=variables)
        else:
            argument_grads = gradient(*grads)
        return [
            *[None] * len(results),
            *_one_each(argument_grads, arguments, "arguments"),
            *_one_each(variable_grads, variables, "variables"),
        ]

    definition = dataclasses.replace(grouping.IDENTITY_N, gradient=backward)
    return make_op(definition, [*results, *arguments, *variables]).outputs[: len(results)]


def _one_each(grads: Any, owners: Sequence[Any], what: str) -> list[Any]:
    flat = nest.leaves(grads) if owners else []
    if len(flat) != len(owners):
        raise ValueError(f"A custom gradient gave {len(flat)} results for {len(owners)} {what}.")
    return flat


def _variables_between(arguments: Sequence[Tensor], results: Sequence[Tensor]) -> list[Any]:
    """The trainable variables that `results` depend on other than through `arguments`."""
    boundary, seen, pending = set(arguments), set(), set(results)
    while pending:
        tensor = pending.pop()
        if tensor not in boundary and tensor not in seen:
            seen.add(tensor)
            pending.update(tensor.op.inputs)
    trainable = results[0].graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
    return sorted((v for v in trainable if v.handle in seen), key=lambda v: v.name)
