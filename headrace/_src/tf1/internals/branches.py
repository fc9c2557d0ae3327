"""Branches whose predicate may be known, and values that wait for ops."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend import control_flow
from headrace._src.graph.building import graph_of, op_scope
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.ops import sources
from headrace._src.ops.static_values import get_static_value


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
