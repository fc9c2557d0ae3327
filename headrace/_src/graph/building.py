"""Making ops. Every op of every graph is made by `apply`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from headrace._src.core import conversion, dtypes, user_line
from headrace._src.core.dtypes import DType
from headrace._src.graph import evaluation, registry
from headrace._src.graph.graph import Graph, get_default_graph
from headrace._src.graph.registry import Argument, OpDef, Spec
from headrace._src.graph.tensor import Operation, Tensor, describe_failure, variable_behind

CONST = registry.define(
    OpDef(
        "Const",
        "",
        infer=lambda value, dtype: Spec(dtype, value.shape, value),
        kernel=lambda value, dtype: value,
        gradient=registry.no_gradient,
    )
)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, or stands for one as a variable does."""
    return hasattr(x, "_as_tensor")


def _first_tensor(values: Iterable[Any]) -> Any:
    for value in values:
        found = _first_tensor(value) if isinstance(value, (list, tuple)) else value
        if isinstance(found, Operation) or is_tensor(found):
            return found
    return None


def graph_of(*values: Any) -> Graph:
    """The function being built, or the graph of the first of `values`, or the default graph."""
    default = get_default_graph()
    tensor = None if default.building_function else _first_tensor(values)
    return default if tensor is None or tensor.graph.building_function else tensor.graph


@contextmanager
def op_scope(name: str | None, default_name: str, *values: Any) -> Iterator[str]:
    """A name scope in the graph of `values`, for a function that makes several ops.

    An op that is given the yielded scope as its name takes the scope's own name.
    """
    graph = graph_of(*values)
    with graph.as_default(), graph.name_scope(name or default_name) as scope:
        yield scope


def constant_of(array: np.ndarray, name: str | None = None) -> Tensor:
    """A Const op that takes ownership of `array`."""
    array.flags.writeable = False
    return apply(CONST, name=name, value=array, dtype=dtypes.as_dtype(array.dtype))


def convert(value: Any, dtype: Any = None, name: str | None = None, hint: Any = None) -> Tensor:
    """`value` as a tensor. It must take `dtype`, and takes `hint` if it can."""
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    if is_tensor(value):
        tensor: Tensor = value._as_tensor()
        if dtype is not None and tensor.dtype is not dtype:
            raise ValueError(f"Expected {dtype.name}, but {tensor.name!r} is {tensor.dtype.name}.")
        return tensor
    if isinstance(value, Operation):
        raise TypeError(f"Cannot convert the operation {value.name!r} to a tensor.")
    if isinstance(value, (list, tuple)) and (first := _first_tensor(value)) is not None:
        with op_scope(name, "packed", first) as scope:
            parts = [convert(item, dtype or first.dtype, str(n)) for n, item in enumerate(value)]
            return apply("Pack", parts, name=scope, axis=0)
    return constant_of(np.array(_to_array(value, dtype, hint), order="C"), name)


def _to_array(value: Any, dtype: DType | None, hint: Any) -> np.ndarray:
    if dtype is None and hint is not None:
        try:
            return conversion.to_array(value, dtypes.as_dtype(hint))
        except TypeError:
            pass
    return conversion.to_array(value, dtype)


def convert_all(*values: Any, names: Sequence[str] = ()) -> list[Tensor]:
    """Tensors for `values`. Those that are not tensors yet take the dtype of the first that is."""
    first = _first_tensor(values)
    dtype = None if first is None else first.dtype
    tensors = []
    for position, value in enumerate(values):
        name = names[position] if names else None
        tensors.append(convert(value, None if is_tensor(value) else dtype, name))
        dtype = dtype or tensors[0].dtype
    return tensors


def apply(op_type: OpDef | str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Makes an op. Returns its one output, a list of several, or the op if it has none."""
    op = make_op(op_type, *inputs, name=name, **attrs)
    return op.outputs[0] if len(op.outputs) == 1 else list(op.outputs) or op


def make_op(
    op_type: OpDef | str, /, *inputs: Any, name: str | None = None, **attrs: Any
) -> Operation:
    """Makes an op, converting whichever inputs are not tensors yet."""
    definition = registry.OPS[op_type] if isinstance(op_type, str) else op_type
    attrs = {**definition.attrs, **attrs}
    with op_scope(name, definition.name, *inputs) as scope:
        graph = get_default_graph()
        try:
            tensors, specs = _convert_inputs(graph, definition, inputs)
            outputs = definition.output_specs(specs, attrs)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            message = describe_failure(definition.name, scope[:-1], user_line.current(), error)
            raise kind(message) from None
    outputs = evaluation.with_known_values(definition, specs, attrs, outputs)
    return graph.add_op(scope[:-1], definition, tensors, attrs, outputs)


def _convert_inputs(
    graph: Graph, definition: OpDef, inputs: Sequence[Any]
) -> tuple[list[Tensor], list[Spec]]:
    items = list(_flatten(definition, inputs))
    bound: dict[str, tuple[str, DType]] = {}
    converted: dict[int, tuple[Tensor, Spec]] = {}
    # Tensors go first, so that Python values take their dtypes.
    for position in sorted(range(len(items)), key=lambda at: not is_tensor(items[at][2])):
        argument, label, value = items[position]
        tensor = _convert_input(argument, label, value, bound)
        tensor = graph.capture_variable(tensor) if argument.is_variable else graph.capture(tensor)
        spec = (tensor.spec.held or tensor.spec) if argument.is_variable else tensor.spec
        _check_dtype(definition, argument, label, spec.dtype, bound)
        converted[position] = tensor, spec
    ordered = [converted[position] for position in range(len(items))]
    return [tensor for tensor, _ in ordered], [spec for _, spec in ordered]


def _flatten(definition: OpDef, inputs: Sequence[Any]) -> Iterator[tuple[Argument, str, Any]]:
    if len(inputs) != len(definition.arguments):
        raise TypeError(f"it takes {len(definition.arguments)} inputs, but got {len(inputs)}")
    for argument, value in zip(definition.arguments, inputs, strict=True):
        if not argument.is_list:
            yield argument, argument.name, value
        elif isinstance(value, (list, tuple)):
            yield from ((argument, f"{argument.name}_{n}", item) for n, item in enumerate(value))
        else:
            raise TypeError(f"{argument.name} must be a list, but is a {type(value).__name__}")


def _convert_input(
    argument: Argument, label: str, value: Any, bound: dict[str, tuple[str, DType]]
) -> Tensor:
    if argument.is_variable:
        tensor = getattr(value, "handle", value)
        if not isinstance(tensor, Tensor) or variable_behind(tensor) is None:
            raise TypeError(f"{label} must be a variable, but is {value!r}")
        return tensor
    if is_tensor(value) or _first_tensor([value]) is not None or argument.type == "any":
        return convert(value, name=label)
    if argument.type == "index":
        return convert(value, dtypes.int32 if np.size(value) == 0 else None, label)
    if len(argument.type) > 1:
        return convert(value, argument.type, label)
    return convert(value, bound[argument.type][1] if argument.type in bound else None, label)


def _check_dtype(
    definition: OpDef,
    argument: Argument,
    label: str,
    dtype: DType,
    bound: dict[str, tuple[str, DType]],
) -> None:
    if len(argument.type) == 1:
        first, expected = bound.setdefault(argument.type, (label, dtype))
        if dtype is not expected:
            raise TypeError(
                f"{first} and {label} must have one dtype, but are {expected.name} and {dtype.name}"
            )
        allowed = definition.accepts if argument.type == "T" else dtypes.ALL
    else:
        groups = {"index": dtypes.INDICES, "any": dtypes.ALL}
        allowed = groups.get(argument.type) or frozenset({dtypes.as_dtype(argument.type)})
    if dtype not in allowed:
        raise TypeError(f"{label} is {dtype.name}, but must be one of {dtypes.describe(allowed)}")
