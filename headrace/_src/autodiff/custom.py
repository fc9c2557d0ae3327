"""Gradients that users define."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from headrace._src.autodiff import tape
from headrace._src.autodiff.gradients import gradients_v1
from headrace._src.core import dtypes, nest
from headrace._src.graph import recording, registry
from headrace._src.graph.building import convert, make_op
from headrace._src.graph.default_graph import executing_eagerly_outside_functions
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor, tensor_of
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, grouping, logic, reductions, shaping, sources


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
        if kwargs and not executing_eagerly_outside_functions():
            raise ValueError("A function with a custom gradient takes no keywords in a graph.")
        args = nest.map_structure(lambda x: x if hasattr(x, "_stored") else convert(x), args)
        with recording.watching_variables() as accessed:
            result, gradient = self._f(*args, **kwargs)
        return _attach_to_nest(gradient, result, tape.stored_values(args), accessed)

    def __get__(self, instance: Any, owner: type | None = None) -> _WithGradient:
        """A method is bound first, so that `self` is not taken for an argument."""
        return _WithGradient(self._f.__get__(instance, owner))


def with_gradient(f: Callable[..., Any], values: Sequence[Any]) -> Sequence[Tensor]:
    """As `custom_gradient(f)(*values)`, but no gradient goes to whatever else `f` uses."""
    arguments = list(map(convert, values))
    results, gradient = f(*arguments)
    return _attach(gradient, list(map(convert, results)), arguments, [])


def _attach_to_nest(
    gradient: Callable[..., Any], result: Any, arguments: list[Tensor], accessed: Iterable[Any]
) -> Any:
    leaves = nest.flatten(result)
    results = [*map(convert, tape.stored_values(leaves))]
    variables = _trainable(accessed, arguments, results)
    outputs = _attach(gradient, results, arguments, variables, leaves)
    return nest.pack_sequence_as(result, [*map(tape.in_layout_of, leaves, outputs)])


def _attach(
    gradient: Callable[..., Any],
    results: list[Tensor],
    arguments: list[Tensor],
    variables: list[Any],
    layouts: Sequence[Any] = (),
) -> Sequence[Tensor]:
    """Copies of `results`, whose gradients go straight to what they were made from.

    If some are the values of sparse or ragged tensors, `layouts` has what each result stands for.
    """
    if variables and not _takes_variables(gradient):
        names = ", ".join(variable.name for variable in variables)
        raise TypeError(f"The function uses {names}, so its gradient must take `variables`.")

    def backward(*grads: Any) -> list[Any]:
        grads = tuple(map(tape.in_layout_of, layouts, grads)) or grads
        variable_grads = []
        if variables:
            argument_grads, variable_grads = gradient(*grads, variables=variables)
        else:
            argument_grads = gradient(*grads)
        return [
            *_one_each(argument_grads, arguments, "arguments"),
            *_one_each(variable_grads, variables, "variables"),
        ]

    if executing_eagerly():
        outputs = [tensor_of(result.stored, result.spec) for result in results]  # type: ignore[attr-defined]
        tape.record([*arguments, *(variable.handle for variable in variables)], outputs, backward)
        return outputs
    count = len(results)
    definition = dataclasses.replace(
        grouping.IDENTITY_N, gradient=lambda op, *grads: [None] * count + backward(*grads[:count])
    )
    return make_op(definition, [*results, *arguments, *variables]).outputs[:count]


def _takes_variables(gradient: Callable[..., Any]) -> bool:
    signature = inspect.getfullargspec(gradient)
    return bool(signature.varkw) or "variables" in signature.args + signature.kwonlyargs


def _one_each(grads: Any, owners: Sequence[Any], what: str) -> list[Any]:
    flat = tape.stored_values(grads) if owners else []
    if len(flat) != len(owners):
        raise ValueError(f"A custom gradient gave {len(flat)} results for {len(owners)} {what}.")
    return flat


def _trainable(
    accessed: Iterable[Any], arguments: Sequence[Tensor], results: Sequence[Tensor]
) -> list[Any]:
    """The trainable variables that `results` depend on other than through `arguments`."""
    if executing_eagerly():
        return list(accessed)
    boundary, seen, pending = set(arguments), set(), set(results)
    while pending:
        tensor = pending.pop()
        if not (tensor in boundary or tensor in seen or isinstance(tensor, EagerTensor)):
            seen.add(tensor)
            pending.update(tensor.op.inputs)
    found = [v for v in map(recording.variable_of, seen) if v is not None and v.trainable]
    return sorted(found, key=lambda variable: (variable.name, variable._serial))


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but with the gradient of the identity."""

    def gradient(*grads: Any, variables: Sequence[Any] | None = None) -> Any:
        return (grads, [None] * len(variables)) if variables else grads

    return custom_gradient(lambda *args, **kwargs: (f(*args, **kwargs), gradient))


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but keeping none of its intermediate values: its gradient calls it again."""

    @functools.wraps(f)
    def function(*args: Any, **kwargs: Any) -> Any:
        leaves = nest.flatten((args, kwargs))
        stored = tape.stored_values(leaves)
        arguments = [x for x in stored if isinstance(x, Tensor)]

        def call(tensors: Iterable[Tensor]) -> Any:
            tensors = iter(tensors)
            flat = [
                tape.in_layout_of(leaf, next(tensors)) if isinstance(x, Tensor) else leaf
                for leaf, x in zip(leaves, stored, strict=True)
            ]
            positional, keywords = nest.pack_sequence_as((args, kwargs), flat)
            return f(*positional, **keywords)

        def gradient(*grads: Any, variables: Sequence[Any] | None = None) -> Any:
            weights = tape.stored_values(grads)
            found = _recomputed_gradients(call, arguments, variables or [], weights)
            return (found[: len(arguments)], found[len(arguments) :]) if variables else found

        with recording.paused(), recording.watching_variables() as accessed:
            result = call(arguments)
        return _attach_to_nest(gradient, result, arguments, accessed)

    return function


def _recomputed_gradients(
    call: Callable[..., Any], arguments: list[Tensor], variables: Sequence[Any], grads: Any
) -> list[Any]:
    if executing_eagerly():
        inputs = [sources.identity(x) for x in arguments]
        with tape.GradientTape() as recorder:
            recorder.watch([inputs, variables])
            results = tape.stored_values(call(inputs))
        return recorder.gradient(results, [*inputs, *variables], list(grads))
    first = next(grad for grad in grads if grad is not None)
    inputs = [_following(x, first) for x in arguments]
    results = tape.stored_values(call(inputs))
    return gradients_v1(results, [*inputs, *variables], list(grads), stop_gradients=inputs)


def _following(x: Tensor, grad: Tensor) -> Tensor:
    """`x`, by a way through `grad`, so that the compiler cannot reuse what it made from `x`."""
    if x.dtype not in dtypes.NUMBERS:
        return sources.identity(x)
    sample = reductions.reduce_sum(casts.real(shaping.reshape(grad, [-1])[:1]))
    return logic.where((sample < 0) & (sample > 0), filling.zeros([], x.dtype), x)
