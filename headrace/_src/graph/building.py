"""Making ops. `apply` adds each op to a graph, or in eager mode runs it."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from headrace._src.core import activity, conversion, dtypes, tracebacks, user_line
from headrace._src.core.dtypes import DType
from headrace._src.graph import eager, evaluation, registry, signatures
from headrace._src.graph.default_graph import eager_context, get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor, eager_tensor
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import (
    EagerOperation,
    Operation,
    describe_failure,
    variable_behind,
)
from headrace._src.graph.registry import Argument, OpDef, Spec
from headrace._src.graph.tensor import Tensor

CONST = registry.define(
    OpDef(
        "Const",
        "",
        infer=lambda value, dtype: Spec(dtype, value.shape, value),
        kernel=lambda value, dtype: value,
        gradient=registry.no_gradient,
    )
)

_SHORT_LIST = 8
_INDEX_TYPES = (dtypes.int32, dtypes.int64)

_conversions: list[tuple[int, Any, Callable[..., Any]]] = []


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, or stands for one as a variable does."""
    return hasattr(x, "_as_tensor")


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether it is a tensor of a graph, which has no value yet."""
    return isinstance(tensor, Tensor) and not isinstance(tensor, EagerTensor)


def is_tensor_like(x: Any) -> bool:
    """Whether `x` is a dense, sparse or ragged tensor, or stands for one as a variable does."""
    return hasattr(x, "_as_tensor") or hasattr(x, "_with_stored")


def _first_tensor(values: Iterable[Any]) -> Any:
    for value in values:
        found = _first_tensor(value) if isinstance(value, (list, tuple)) else value
        if isinstance(found, Operation) or is_tensor(found):
            return found
    return None


def graph_of(*values: Any) -> Graph:
    """Where an op on `values` goes.

    That is the eager context, the function being built, their first's graph or the default graph.
    """
    if executing_eagerly():
        return eager_context()
    default = get_default_graph()
    graph = None if default.building_function else getattr(_first_tensor(values), "graph", None)
    return default if graph is None or graph.building_function else graph


def op_scope(name: str | None, default_name: str, *values: Any) -> AbstractContextManager[str]:
    """A name scope in the graph of `values`, for a function that makes several ops.

    An op that is given the yielded scope as its name takes the scope's own name.
    """
    if executing_eagerly():
        return tracebacks.hiding
    return _Scope(_scope_in(graph_of(*values), name or default_name))


class _Scope:
    """A generator's own block cannot change the traceback of an error in the caller's."""

    def __init__(self, scope: AbstractContextManager[str]) -> None:
        self._scope = scope

    def __enter__(self) -> str:
        return self._scope.__enter__()

    def __exit__(self, *exception: Any) -> None:
        tracebacks.hiding.__exit__(*exception)
        self._scope.__exit__(*exception)


@contextmanager
def _scope_in(graph: Graph, name: str) -> Iterator[str]:
    with graph.as_default(), graph.name_scope(name) as scope:
        yield scope


def constant_of(array: np.ndarray, name: str | None = None) -> Tensor:
    """A Const op that takes ownership of `array`."""
    array.flags.writeable = False
    if executing_eagerly():
        return eager_tensor(array)
    return apply(CONST, name=name, value=array, dtype=dtypes.as_dtype(array.dtype))


def convert(value: Any, dtype: Any = None, name: str | None = None, hint: Any = None) -> Tensor:
    """`value` as a tensor. It must take `dtype`, and takes `hint` if it can."""
    if dtype is None and type(value) is EagerTensor:
        return value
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
            if dtype is not None and dtype != first.dtype:
                value = _tensors_cast(value, dtype)
            parts = [convert(item, dtype or first.dtype, str(n)) for n, item in enumerate(value)]
            return apply("Pack", parts, name=scope, axis=0)
    if hasattr(type(value), "__tf_tensor__"):
        return convert(value.__tf_tensor__(dtype, name), dtype)
    for _, base_type, function in _conversions:
        if isinstance(value, base_type):
            made = function(value, dtype=dtype, name=name, as_ref=False)
            if made is not NotImplemented:
                return convert(made, dtype, name)
    return constant_of(np.array(_to_array(value, dtype, hint), order="C"), name)


def _tensors_cast(value: Any, dtype: DType) -> Any:
    """TensorFlow casts the tensors in a list, if the first has another dtype than is asked."""
    if isinstance(value, (list, tuple)):
        return [_tensors_cast(item, dtype) for item in value]
    return apply("Cast", value, DstT=dtype) if is_tensor(value) and dtype != value.dtype else value


def register_tensor_conversion_function(
    base_type: Any, conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Lets ops take objects of a type, through `conversion_func(value, dtype, name, as_ref)`.

    The lowest priority is tried first, and may give NotImplemented.
    """
    for each in base_type if isinstance(base_type, tuple) else (base_type,):
        if not isinstance(each, type) or issubclass(each, (int, float, np.generic, np.ndarray)):
            raise TypeError(f"base_type must be a class, and no number or array, but is {each!r}.")
    if not callable(conversion_func):
        raise TypeError(f"conversion_func must be callable, but is {conversion_func!r}.")
    bisect.insort(_conversions, (priority, base_type, conversion_func), key=lambda x: x[0])


def _to_array(value: Any, dtype: DType | None, hint: Any) -> np.ndarray:
    if dtype is None and hint is not None:
        try:
            return conversion.to_array(value, dtypes.as_dtype(hint))
        except TypeError:
            pass
    return conversion.to_array(value, dtype)


def convert_index(value: Any, name: str | None = None) -> Tensor:
    """Sizes or positions. NumPy's may be any whole numbers, such as the uint8 of some labels."""
    if _first_tensor([value]) is not None:
        return convert(value, name=name)
    array = np.asarray(value)
    if array.size == 0 or (array.dtype.kind in "iu" and array.itemsize < 4):
        return convert(value, dtypes.int32, name)
    is_whole = isinstance(value, np.ndarray) and array.dtype.kind == "f" and not (array % 1).any()
    return convert(value, dtypes.int64 if is_whole or array.dtype.kind == "u" else None, name)


def convert_all(*values: Any, names: Sequence[str] = ()) -> list[Tensor]:
    """Tensors for `values`. Those that are not tensors yet take the dtype of the first that is."""
    if set(map(type, values)) == {EagerTensor}:
        return list(values)
    first = _first_tensor(values)
    dtype = None if first is None else first.dtype
    tensors = []
    for position, value in enumerate(values):
        name = names[position] if names else None
        tensors.append(convert(value, None if is_tensor(value) else dtype, name))
        dtype = dtype or tensors[0].dtype
    return tensors


def apply(op_type: OpDef | str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Makes an op. Returns its one output, a list of several, or the op if it has none.

    In eager mode it runs the op, and gives None if that has no output.
    """
    try:
        if executing_eagerly():
            definition = registry.OPS[op_type] if isinstance(op_type, str) else op_type
            for value in inputs:
                if type(value) is not EagerTensor:
                    return eager.run(definition, _eager_inputs(definition, inputs), attrs)
            return eager.run(definition, inputs, attrs)
        op = make_op(op_type, *inputs, name=name, **attrs)
    except Exception as error:
        tracebacks.hide_library_frames(error)
        raise
    return op.outputs[0] if len(op.outputs) == 1 else list(op.outputs) or op


def make_op(
    op_type: OpDef | str, /, *inputs: Any, name: str | None = None, **attrs: Any
) -> Operation:
    """Makes an op, converting whichever inputs are not tensors yet."""
    definition = registry.OPS[op_type] if isinstance(op_type, str) else op_type
    attrs = {**definition.attrs, **attrs}
    if executing_eagerly():
        operands = _eager_inputs(definition, inputs)
        results = eager.run(definition, operands, attrs)
        results = [results] if isinstance(results, Tensor) else results or []
        return EagerOperation(definition, operands, attrs, results)
    with activity.span(activity.Kind.BUILD, "making ops"):
        return _add_op(definition, inputs, name, attrs)


def _add_op(
    definition: OpDef, inputs: Sequence[Any], name: str | None, attrs: dict[str, Any]
) -> Operation:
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
    items = list(signatures.flatten(definition, inputs))
    bound: signatures.Bindings = {}
    converted: dict[int, tuple[Tensor, Spec]] = {}
    # Tensors go first, so that Python values take their dtypes.
    for position in sorted(range(len(items)), key=lambda at: not is_tensor(items[at][2])):
        argument, label, value = items[position]
        tensor = _convert_input(argument, label, value, bound)
        tensor = graph.capture_variable(tensor) if argument.is_variable else graph.capture(tensor)
        spec = (tensor.spec.held or tensor.spec) if argument.is_variable else tensor.spec
        signatures.check_dtype(definition, argument, label, spec.dtype, bound)
        converted[position] = tensor, spec
    ordered = [converted[position] for position in range(len(items))]
    return [tensor for tensor, _ in ordered], [spec for _, spec in ordered]


def _eager_inputs(definition: OpDef, inputs: Sequence[Any]) -> list[Any]:
    """The inputs as a flat list of eager tensors. Their dtypes are checked when the op runs."""
    arguments: Sequence[Argument] = definition.arguments
    tensors = list(inputs)
    try:
        if definition.has_lists or len(inputs) != len(arguments):
            tensors = [value for _, _, value in signatures.flatten(definition, inputs)]
            arguments = definition.arguments_for(len(tensors))
        for position, value in enumerate(tensors):
            if type(value) is not EagerTensor:
                tensors[position] = _eager_input(arguments[position], value, arguments, tensors)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(eager.describe_failure(definition, error)) from None
    return tensors


def _eager_input(
    argument: Argument, value: Any, arguments: Sequence[Argument], others: Sequence[Any]
) -> Tensor:
    if not argument.is_variable and is_tensor(value):
        return eager_context().capture(value._as_tensor())
    like = None
    if len(argument.type) == 1:
        for peer, other in zip(arguments, others):  # noqa: B905
            if peer.type == argument.type and is_tensor(other):
                like = other.spec.held.dtype if getattr(other, "is_handle", False) else other.dtype
                break
    if not argument.is_variable:
        kind = type(value)
        # Zeros are left out because 0.0 equals -0.0.
        if kind is bool and like in dtypes.INTEGERS:
            return _literal(argument, int(value), like)
        if kind is int or kind is bool or (kind is float and value):
            return _literal(argument, value, like)
        if kind in (list, tuple) and len(value) <= _SHORT_LIST:
            if set(map(type, value)) <= {int}:
                return _literal(argument, tuple(value), like)
    return eager_context().capture(_converted_like(argument, value, like))


def _converted_like(argument: Argument, value: Any, like: DType | None) -> Tensor:
    bound = {} if like is None else {argument.type: ("", like)}
    return _convert_input(argument, argument.name, value, bound)


_literal = lru_cache(4096, typed=True)(_converted_like)


def _convert_input(
    argument: Argument, label: str, value: Any, bound: signatures.Bindings
) -> Tensor:
    if argument.is_variable:
        tensor = getattr(value, "handle", value)
        if not isinstance(tensor, Tensor) or not (tensor.is_handle or variable_behind(tensor)):
            raise TypeError(f"{label} must be a variable, but is {value!r}")
        return tensor
    if is_tensor(value) or argument.type == "any":
        return convert(value, name=label)
    if (first := _first_tensor([value])) is not None:
        is_unfit = argument.type == "index" and getattr(first, "dtype", None) not in _INDEX_TYPES
        return convert(value, dtypes.int32 if is_unfit else None, label)
    if argument.type == "index":
        return convert_index(value, label)
    if len(argument.type) > 1:
        return convert(value, argument.type, label)
    return convert(value, bound[argument.type][1] if argument.type in bound else None, label)
