"""Conversions, scopes and gradients, as `tensorflow.python.framework.ops` spells them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from headrace._src.frontend.variable_scope import VariableScope, variable_scope
from headrace._src.graph import registry
from headrace._src.graph.building import convert, graph_of
from headrace._src.graph.graph import Graph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import NameScopeV1
from headrace._src.graph.tensor import Tensor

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
