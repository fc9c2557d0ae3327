"""Conversions, shapes, names and gradients, as `tensorflow.python.framework` spells them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.tensor_shape import Dimension, TensorShape
from headrace._src.frontend import control_flow
from headrace._src.frontend.variable_scope import VariableScope, variable_scope
from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph import registry
from headrace._src.graph.building import convert, graph_of, op_scope
from headrace._src.graph.graph import Graph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys, NameScopeV1, add_to_collection, get_collection
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import grouping, sources, variables
from headrace._src.ops.static_values import get_static_value

uid = itertools.count(1).__next__


def convert_to_tensor_or_indexed_slices(value: Any, dtype: Any = None, name: Any = None) -> Any:
    """A tensor, unless `value` is an IndexedSlices."""
    if not isinstance(value, IndexedSlices):
        return convert(value, dtype, name)
    convert(value.values, dtype)
    return value


def convert_n_to_tensor(
    values: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None
) -> list[Tensor]:
    """A tensor for each of `values`."""
    return [
        convert(x, dtype, name and f"{name}_{n}", preferred_dtype) for n, x in enumerate(values)
    ]


def convert_n_to_tensor_or_indexed_slices(
    values: Any, dtype: Any = None, name: str | None = None
) -> list[Any]:
    """The same, but None and IndexedSlices stay as they are."""
    return [
        None if x is None else convert_to_tensor_or_indexed_slices(x, dtype, name and f"{name}_{n}")
        for n, x in enumerate(values)
    ]


def graph_from_inputs(op_input_list: Any, graph: Graph | None = None) -> Graph:
    """Where an op on these values would go."""
    return graph or graph_of(list(op_input_list))


def strip_name_scope(name: str, export_scope: str | None) -> str:
    """`name` without the scope that it starts with."""
    scope = re.escape((export_scope or "").rstrip("/"))
    return re.sub(rf"^(\^|loc:@)?{scope}/+", r"\1", name) if scope else name


def prepend_name_scope(name: str, import_scope: str | None) -> str:
    """`name` inside a scope."""
    scope = (import_scope or "").rstrip("/")
    return re.sub(r"^(\^|loc:@)?", lambda mark: f"{mark[0]}{scope}/", name) if scope else name


def op_scope_v1(values: Any, name: str | None, default_name: str | None = None) -> NameScopeV1:
    """`name_scope`, with its arguments in their oldest order."""
    return NameScopeV1(name, default_name, values)


def variable_op_scope(
    values: Any,
    name_or_scope: Any,
    default_name: str | None = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
) -> AbstractContextManager[VariableScope]:
    """`variable_scope`, with its arguments in their oldest order."""
    defaults = initializer, regularizer, caching_device, partitioner, custom_getter, reuse, dtype
    return variable_scope(name_or_scope, default_name, values, *defaults, use_resource, constraint)


class _GradientRegistry:
    """Programs ask `name in ops._gradient_registry._registry` before they register a gradient."""

    @property
    def _registry(self) -> _GradientRegistry:
        return self

    def __contains__(self, name: str) -> bool:
        return registry.find_gradient(name) is not None

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, {**registry.OPS, **registry._named_gradients})

    def list(self) -> Any:
        return [*self]

    def lookup(self, name: str) -> Callable[..., Any] | None:
        if (gradient := registry.find_gradient(name)) is None:
            raise LookupError(f"No gradient is registered under the name {name!r}.")
        return None if gradient is registry.no_gradient else gradient


gradient_registry = _GradientRegistry()


def get_gradient_function(op: Operation) -> Callable[..., Any] | None:
    """What makes the gradients of an op's inputs."""
    return gradient_registry.lookup(op.gradient_name) if op.inputs else None


def scalar() -> TensorShape:
    return TensorShape([])


def vector(length: Any) -> TensorShape:
    return TensorShape([length])


def matrix(rows: Any, cols: Any) -> TensorShape:
    return TensorShape([rows, cols])


def unknown_shape(rank: int | None = None, ndims: int | None = None) -> TensorShape:
    return TensorShape(shapes.unknown(ndims if rank is None else rank))


def as_dimension(value: Any) -> Dimension:
    return Dimension(value)


def constant_value_as_shape(tensor: Any) -> TensorShape:
    """The shape that a vector holds, as far as it is known. An element of -1 is unknown."""
    tensor = convert(tensor)
    value = get_static_value(tensor)
    sizes = tensor.spec.items() if value is None else value.ravel().tolist()
    return TensorShape(sizes and [None if size == -1 else size for size in sizes])


def smart_constant_value(pred: Any) -> bool | None:
    """A predicate's value, if that is known as the graph is built."""
    value = get_static_value(pred)
    return None if value is None else bool(value)


def smart_cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: Any = None) -> Any:
    """`cond`, but only one branch is built if `pred` is known."""
    known = smart_constant_value(pred)
    if known is None:
        return control_flow.cond_v1(pred, true_fn, false_fn, name=name)
    return true_fn() if known else false_fn()


def with_dependencies(dependencies: Any, output_tensor: Any, name: str | None = None) -> Any:
    """`output_tensor`, once `dependencies` have run."""
    with op_scope(name, "control_dependency", [*dependencies, output_tensor]) as scope:
        with graph_of(output_tensor).control_dependencies(dependencies):
            if not isinstance(output_tensor, IndexedSlices):
                return sources.identity(output_tensor, scope)
            values = sources.identity(output_tensor.values, scope)
            return IndexedSlices(values, output_tensor.indices, output_tensor.dense_shape)


def _kind_of_variable(name: str, is_resource: bool) -> type:
    class Kind(type):
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, Variable) and variables.is_resource(value) == is_resource

        def __call__(cls, *args: Any, **kwargs: Any) -> Variable:
            return VariableV1(*args, **{**kwargs, "use_resource": is_resource})

    def refuse_subclass(cls: type) -> None:
        raise NotImplementedError(f"{name} cannot be subclassed. Subclass tf.Variable.")

    return Kind(name, (), {"__init_subclass__": refuse_subclass})


ResourceVariable = _kind_of_variable("ResourceVariable", True)
RefVariable = _kind_of_variable("RefVariable", False)


def is_resource_variable(var: Any) -> bool:
    return isinstance(var, ResourceVariable)


class _Resource:
    def __init__(self, handle: Any, create: Any, is_initialized: Any) -> None:
        self.handle, self.create, self.is_initialized = handle, create, is_initialized


def register_resource(
    handle: Any, create_op: Any, is_initialized_op: Any, is_shared: bool = True
) -> None:
    """Lists a resource for `initialize_resources`."""
    key = GraphKeys.RESOURCES if is_shared else GraphKeys.LOCAL_RESOURCES
    add_to_collection(key, _Resource(handle, create_op, is_initialized_op))


def shared_resources() -> list[_Resource]:
    return get_collection(GraphKeys.RESOURCES)


def local_resources() -> list[_Resource]:
    return get_collection(GraphKeys.LOCAL_RESOURCES)


def initialize_resources(resource_list: Any, name: str = "init") -> Operation:
    """An op that creates these resources."""
    return grouping.group([resource.create for resource in resource_list], name=name)


def shape_tensor(shape: Any) -> Tensor:
    """A shape as a vector of integers, even if it is empty."""
    return convert(shape, name="shape", hint=dtypes.int32)
