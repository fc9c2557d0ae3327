"""What Python's logical operators, `assert` and built-in functions do in rewritten code."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend import control_flow, tensor_array
from headrace._src.frontend.autograph_statements import Block, if_exp, is_symbolic
from headrace._src.graph.building import convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.ops import assertions, binary, casts, filling, logic, printing


def and_(left: Block, right: Block) -> Any:
    first = left()
    return if_exp(first, right, lambda: first)


def or_(left: Block, right: Block) -> Any:
    first = left()
    return if_exp(first, lambda: first, right)


def not_(value: Any) -> Any:
    return logic.logical_not(casts.cast(value, dtypes.bool_)) if is_symbolic(value) else not value


def assert_stmt(test: Any, message: Block) -> None:
    """`message` gives a tuple of the message, if there is one."""
    if not __debug__:
        return
    if is_symbolic(test):
        assertions.require(control_flow.truth(test, "What is asserted"), message())
    elif not test:
        raise AssertionError(*message())


def _on_tensors(builtin: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def either(*args: Any, **kwargs: Any) -> Any:
        return (symbolic if any(map(is_symbolic, args)) else builtin)(*args, **kwargs)

    return either


def _is_dataset(value: Any) -> bool:
    return (
        hasattr(value, "_graph_iterator")
        and hasattr(value, "cardinality")
        and not executing_eagerly()
    )


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    return iterable.enumerate(start) if _is_dataset(iterable) else enumerate(iterable, start)


def _zip(*iterables: Any, strict: bool = False) -> Any:
    if not (iterables and all(map(_is_dataset, iterables))):
        return zip(*iterables, strict=strict)
    if strict:
        raise ValueError("In a tf.function, a zip of datasets cannot be strict.")
    return iterables[0].zip(iterables)


def _map(function: Any, *iterables: Any, **options: Any) -> Any:
    if not (iterables and all(map(_is_dataset, iterables))):
        return map(function, *iterables, **options)
    return _zip(*iterables, **options).map(function)


def _filter(function: Any, iterable: Any) -> Any:
    return iterable.filter(function) if _is_dataset(iterable) else filter(function, iterable)


def _next(iterator: Any, *default: Any) -> Any:
    if not (default and hasattr(iterator, "_graph_iterator")) or executing_eagerly():
        return next(iterator, *default)
    optional = iterator.get_next_as_optional()
    return if_exp(optional.has_value(), optional.get_value, lambda: default[0])


def _len(value: Any) -> Any:
    if _is_dataset(value):
        count = value.cardinality()
        assertions.require(count >= 0, ["The dataset's length is infinite or unknown."])
        return count
    if isinstance(value, tensor_array.TensorArray) and not executing_eagerly():
        return value.size()
    return tensor_array.length_of(convert(value)) if is_symbolic(value) else len(value)


def _range(*bounds: Any) -> Any:
    start, limit, stride = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    # Python's is empty where the limit is behind the start. TensorFlow's is an error.
    if not is_symbolic(stride):
        limit = (binary.maximum if stride > 0 else binary.minimum)(limit, start)
    return filling.range(start, limit, stride)


def _extreme(pairwise: Callable[..., Any]) -> Callable[..., Any]:
    def of(*values: Any) -> Any:
        return functools.reduce(pairwise, values if len(values) > 1 else values[0])

    return of


BUILTINS: dict[Any, Callable[..., Any]] = {
    enumerate: _enumerate,
    zip: _zip,
    map: _map,
    filter: _filter,
    next: _next,
    len: _len,
    range: _on_tensors(range, _range),
    int: _on_tensors(int, lambda x: casts.cast(x, dtypes.int32)),
    float: _on_tensors(float, lambda x: casts.cast(x, dtypes.float32)),
    min: _on_tensors(min, _extreme(binary.minimum)),
    max: _on_tensors(max, _extreme(binary.maximum)),
}


def print_at_run_time(*values: Any, sep: str = " ", end: str = "\n", file: Any = None) -> None:
    printing.print(*values, sep=sep, end=end, output_stream=file or sys.stdout)
