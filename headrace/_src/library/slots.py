"""Slots: the variables that optimizers and moving averages keep beside another."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from headrace._src.core import shapes
from headrace._src.core.tensor_shape import as_shape
from headrace._src.frontend import replication
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert, graph_of
from headrace._src.graph.graph import Graph
from headrace._src.graph.scopes import init_scope
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import filling, shaping, variables


def base_name(primary: Any) -> str:
    """The name of a variable, or of a tensor's op, which those of its slots start with."""
    return primary.name.rpartition(":")[0]


@contextmanager
def beside(primary: Any) -> Iterator[Graph]:
    """Makes ops where `primary` is: in its graph or eagerly, and free of control dependencies."""
    with init_scope(), graph_of(primary).as_default() as graph, graph.control_dependencies(None):
        with _on_its_server(primary):
            yield graph


def _on_its_server(primary: Any) -> AbstractContextManager[Any]:
    """A slot must be on its variable's parameter server, even if a restore is what makes it."""
    strategy = getattr(primary, "_distribute_strategy", None)
    if strategy is None or replication.current.mode.strategy is not None:
        return nullcontext()
    return strategy.scope() if strategy.extended._has_servers else nullcontext()


def create_slot(
    primary: Any, initializer: Any, name: str, shape: Any = None, dtype: Any = None
) -> Variable:
    """An untrainable variable of `primary`'s kind. `initializer` is as for `get_variable`."""
    dims = as_shape(shape if callable(initializer) else initializer.shape)
    is_resource = variables.is_resource(primary) if isinstance(primary, Variable) else None
    with beside(primary) as graph, graph.colocate_with(primary):
        # Checkpoints depend on the name: the current variable scope's, the primary's, then `name`.
        with variable_scope(None, f"{base_name(primary)}/{name}") as scope:
            scope.set_partitioner(None)
            slot = get_variable(
                "",
                shape,
                dtype,
                initializer,
                trainable=False,
                validate_shape=shapes.is_known(dims),
                use_resource=is_resource,
            )
    if (part := getattr(primary, "_save_slice_info", None)) and slot.shape.rank != 0:
        ending = base_name(slot)[len(base_name(primary)) + 1 :]
        boxes = (sizes[: slot.shape.rank] for sizes in part[1:])
        slot._save_slice_info = Variable.SaveSliceInfo(f"{part.full_name}/{ending}", *boxes)
    return slot


def create_filled_slot(primary: Any, value: float, name: str) -> Variable:
    """A slot of `primary`'s shape and dtype, in which every element starts as `value`."""

    def initializer(shape: Any, dtype: Any, partition_info: Any = None) -> Any:
        return filling.fill(shape, convert(value, dtype))

    if shapes.is_known(as_shape(primary.shape)):
        return create_slot(primary, initializer, name, primary.shape, primary.dtype)
    with beside(primary) as graph, graph.colocate_with(primary):
        return create_slot(
            primary, initializer(shaping.shape(primary), primary.dtype), name, None, primary.dtype
        )
