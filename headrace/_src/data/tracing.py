"""Tracing a program's Python function on elements of known types."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.core import nest, tracebacks
from headrace._src.data import structure
from headrace._src.data.functions import Function
from headrace._src.frontend import autograph
from headrace._src.graph.building import graph_of
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec


class Traced(NamedTuple):
    function: Function
    result_spec: Any


def converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, to be called under AutoGraph."""
    if not callable(function):
        raise TypeError(f"Expected a function, but got {function!r:.60}.")

    def call(*arguments: Any) -> Any:
        with autograph.converting(frozenset()):
            return autograph.converted(function)(*arguments)

    call.__name__ = getattr(function, "__name__", "function")
    return call


def spread(element: Any) -> tuple[Any, ...]:
    """The arguments that a function gets for an element: a plain tuple is several."""
    return element if type(element) is tuple else (element,)


def trace(
    function: Callable[..., Any], specs: Sequence[Any], near: Any = None, by_rows: bool = False
) -> Traced:
    """Traces a function that has an argument of each type, for the graph of `near`."""
    call, flat = converted(function), [structure.components(spec) for spec in specs]
    result_specs = []

    def build(*tensors: Tensor) -> list[Tensor]:
        remaining = iter(tensors)
        groups = [list(itertools.islice(remaining, len(own))) for own in flat]
        result = call(*map(structure.decode, specs, groups))
        result = structure.normalized(tuple(result) if isinstance(result, list) else result)
        result_specs.append(structure.spec_of(result))
        return structure.encode(result_specs[0], result, by_rows)

    try:
        with graph_of(near).as_default():
            traced = Function.trace(call.__name__, [x for own in flat for x in own], build)
    except Exception as error:
        tracebacks.hide_library_frames(error)
        raise
    return Traced(traced, result_specs[0])


def require_scalar(traced: Traced, dtype: Any, what: str) -> Function:
    spec = traced.result_spec
    if not (isinstance(spec, TensorSpec) and spec.is_compatible_with(TensorSpec((), dtype))):
        raise ValueError(f"{what} must return a scalar {dtype.name}, but returns {spec}.")
    return traced.function


def with_state(
    function: Callable[..., Any], state_spec: Any, dataset: Any, has_output: bool
) -> tuple[Traced, Any]:
    """Traces a step of `scan` or `reduce`, loosening the state's shapes until they hold."""
    while True:
        traced = trace(function, [state_spec, dataset.element_spec], dataset._tensor)
        following = traced.result_spec
        if has_output and not (isinstance(following, tuple) and len(following) == 2):
            raise TypeError(f"scan_func must return (state, output), but returns {following}.")
        following = following[0] if has_output else following
        try:
            wider = structure.common([state_spec, following])
        except TypeError:
            raise TypeError(f"The state is {state_spec}, but becomes {following}.") from None
        if nest.flatten(wider) == nest.flatten(state_spec):
            return traced, state_spec
        state_spec = wider
