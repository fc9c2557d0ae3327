"""TF1's functions over variables: listing them, initialising them and writing them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace._src.frontend.variable_writes import write
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import graph_of, op_scope
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operand import unwrapped
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    assignments,
    grouping,
    joining,
    logic,
    shaping,
    slicing,
    sources,
    variables,
)
from headrace._src.ops.assignments import Writer


def _lister(key: str) -> Callable[..., list[Variable]]:
    def function(scope: str | None = None) -> list[Variable]:
        """The variables of this kind, or those whose names start with the pattern `scope`."""
        return get_default_graph().get_collection(key, scope)

    return function


global_variables = _lister(GraphKeys.GLOBAL_VARIABLES)
local_variables = _lister(GraphKeys.LOCAL_VARIABLES)
trainable_variables = _lister(GraphKeys.TRAINABLE_VARIABLES)
model_variables = _lister(GraphKeys.MODEL_VARIABLES)
moving_average_variables = _lister(GraphKeys.MOVING_AVERAGE_VARIABLES)


def all_variables() -> list[Variable]:
    """The old name of `global_variables`."""
    return global_variables()


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    """An op that gives each of the variables its initial value."""
    return grouping.group(*[unwrapped(x).initializer for x in var_list], name=name)


def global_variables_initializer() -> Operation:
    """An op that initialises the global variables that have been made so far."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """An op that initialises the local variables that have been made so far."""
    return variables_initializer(local_variables())


def _or_all(var_list: Iterable[Variable] | None) -> list[Variable]:
    return global_variables() + local_variables() if var_list is None else list(var_list)


def report_uninitialized_variables(
    var_list: Iterable[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of those variables, global and local by default, that lack a value."""
    listed = _or_all(var_list)
    with op_scope(name, "report_uninitialized_variables", listed):
        names = sources.constant(np.array([variable._shared_name for variable in listed], object))
        if not listed:
            return names
        ready = joining.stack([variables.is_variable_initialized(variable) for variable in listed])
        return slicing.boolean_mask(names, logic.logical_not(ready))


def assert_variables_initialized(var_list: Iterable[Variable] | None = None) -> Tensor | None:
    """The variables' ranks, which raise FailedPreconditionError if one of them lacks a value."""
    values = [sources.identity(variable) for variable in _or_all(var_list)]
    if not values:
        return None
    with graph_of(values).as_default() as graph, graph.control_dependencies(values):
        ranks = [shaping.rank(value) for value in values]
        return sources.identity(ranks[0]) if len(ranks) == 1 else joining.stack(ranks)


def assign(
    ref: Any,
    value: Any,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """Replaces a variable's value, and gives the new one."""
    is_slice = isinstance(ref, Tensor) and hasattr(ref, "assign")
    if is_slice or (isinstance(ref, Variable) and variables.is_resource(ref)):
        return ref.assign(value, name=name)
    validate = validate_shape is None or validate_shape
    return write(assignments.ASSIGN, ref, value, name=name, validate_shape=validate)


def assign_add(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """Adds to a variable, and gives its new value."""
    return write(assignments.ASSIGN_ADD, ref, value, name=name)


def assign_sub(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """Subtracts from a variable, and gives its new value."""
    return write(assignments.ASSIGN_SUB, ref, value, name=name)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Adds 1 and gives the value from before. At `limit` it raises OutOfRangeError instead."""
    return assignments.COUNT_UP_TO(ref, name=name, limit=limit)


def _scatterer(writer: Writer, locking: bool = False) -> Callable[..., Any]:
    def function(
        ref: Any, indices: Any, updates: Any, use_locking: bool = locking, name: str | None = None
    ) -> Any:
        """Combines `updates` into a variable at `indices`, in place, and gives its new value."""
        return write(writer, ref, indices, updates, name=name)

    return function


scatter_update = _scatterer(assignments.SCATTER_UPDATE, locking=True)
scatter_add = _scatterer(assignments.SCATTER_ADD)
scatter_sub = _scatterer(assignments.SCATTER_SUB)
scatter_mul = _scatterer(assignments.SCATTER_MUL)
scatter_div = _scatterer(assignments.SCATTER_DIV)
scatter_min = _scatterer(assignments.SCATTER_MIN)
scatter_max = _scatterer(assignments.SCATTER_MAX)
scatter_nd_update = _scatterer(assignments.SCATTER_ND_UPDATE, locking=True)
scatter_nd_add = _scatterer(assignments.SCATTER_ND_ADD)
scatter_nd_sub = _scatterer(assignments.SCATTER_ND_SUB)


def batch_scatter_update(
    ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None
) -> Any:
    """`scatter_update` along the last axis of `indices`, for each position on those before it."""
    return ref.batch_scatter_update(IndexedSlices(updates, indices), use_locking, name)
