"""Slots: the variables that optimizers and moving averages keep beside another."""

from __future__ import annotations

from typing import Any

from headrace._src.core import shapes
from headrace._src.core.tensor_shape import as_shape
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import filling, shaping, variables


def create_slot(
    primary: Any, initializer: Any, name: str, shape: Any = None, dtype: Any = None
) -> Variable:
    """An untrainable variable of `primary`'s kind. `initializer` is as for `get_variable`."""
    graph = primary.graph
    with graph.as_default(), graph.control_dependencies(None), graph.colocate_with(primary):
        # Checkpoints depend on the name: the current variable scope's, the primary's, then `name`.
        with variable_scope(None, f"{primary.op.name}/{name}"):
            return get_variable(
                "",
                shape,
                dtype,
                initializer,
                trainable=False,
                validate_shape=shapes.is_known(
                    as_shape(shape if callable(initializer) else initializer.shape)
                ),
                use_resource=variables.is_resource(primary)
                if isinstance(primary, Variable)
                else None,
            )


def create_filled_slot(primary: Any, value: float, name: str) -> Variable:
    """A slot of `primary`'s shape and dtype, in which every element starts as `value`."""

    def initializer(shape: Any, dtype: Any, partition_info: Any = None) -> Any:
        return filling.fill(shape, convert(value, dtype))

    if shapes.is_known(as_shape(primary.shape)):
        return create_slot(primary, initializer, name, primary.shape, primary.dtype)
    with primary.graph.as_default(), primary.graph.control_dependencies(None):
        return create_slot(
            primary, initializer(shaping.shape(primary), primary.dtype), name, None, primary.dtype
        )
