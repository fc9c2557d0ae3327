"""Users' own ops, defined as ours are."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import registry
from headrace._src.graph.building import apply
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.ir.scalar_functions import NotTraceableError
from headrace._src.ir.tracer import is_traced


def register_op(definition: OpDef) -> Callable[..., Any]:
    """Adds an op type, and returns the function `(*inputs, name=None, **attrs)` that makes one.

        cube = register_op(OpDef(
            "Cube",
            "x: T",
            infer=lambda x: Spec(x.dtype, x.shape),
            kernel=lambda x: x * x * x,
            gradient=lambda op, grad: 3 * grad * op.inputs[0] ** 2,
        ))

    A kernel of ufuncs, reductions, reshaping, basic slicing and this module's primitives is
    compiled with the rest of its step. Give any other `compiles=False`, so that the ops around it
    still are.
    """
    if not isinstance(definition, OpDef):
        raise TypeError(f"register_op takes an OpDef, but got {definition!r}.")
    if not callable(definition.kernel):
        raise TypeError(f"The op type {definition.name!r} needs a kernel.")
    guarded = dataclasses.replace(definition, kernel=_guarded(definition, definition.kernel))
    for argument in guarded.arguments:
        if len(argument.type) > 1 and argument.type not in ("any", "index"):
            dtypes.as_dtype(argument.type)  # Refuses a misspelt dtype before the name is taken.
    registry.define(guarded)

    def function(*inputs: Any, name: str | None = None, **attrs: Any) -> Any:
        return apply(guarded, *inputs, name=name, **attrs)

    return function


def _guarded(definition: OpDef, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """`kernel`, held to the promises that the rest of the system relies on."""

    def guarded(*values: Any, **attrs: Any) -> Any:
        try:
            results = kernel(*map(_read_only, values), **attrs)
        except (AttributeError, TypeError) as error:
            if is_traced(*values):  # It used something that arrays have and tracers lack.
                raise NotTraceableError(f"the kernel of {definition.name}: {error}") from error
            raise
        inputs = values[1:] if definition.effect is Effect.RANDOM else values
        _check_shapes(results, definition.output_specs([_spec(x) for x in inputs], attrs))
        return results

    return guarded


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _spec(value: Any) -> Spec:
    known = value if isinstance(value, np.ndarray) else None
    return Spec(dtypes.as_dtype(value.dtype), value.shape, known)


def _check_shapes(results: Any, specs: Sequence[Spec]) -> None:
    results = results if isinstance(results, (list, tuple)) else [results]
    if specs and len(results) != len(specs):
        raise ValueError(f"its kernel gave {len(results)} results, but it has {len(specs)} outputs")
    for result, spec in zip(results, specs, strict=False):
        shapes.merge(np.shape(result), spec.shape, "its kernel's result's shape and its rule's")
