"""The pieces under optimizers and moving averages, which programs use to make their own."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert, graph_of, op_scope
from headrace._src.library import moving_averages, slots
from headrace._src.library.initializers import Zeros
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import binary, casts, filling, shaping


def assign_moving_average(
    variable: Variable, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> Any:
    """Moves `variable` by `1 - decay` of the way to `value`, and gives the result."""
    with op_scope(name, "AssignMovingAvg", [variable, value, decay]) as scope:
        rate = casts.cast(1.0 - convert(decay, hint=dtypes.float32), variable.dtype)
        with graph_of(variable).colocate_with(variable):
            if not zero_debias:
                return variable.assign_sub((variable - value) * rate, name=scope)
            state = moving_averages.debiasing_variables(variable)
            return variable.assign(moving_averages.debiased(*state, value, rate), name=scope)


def weighted_moving_average(
    value: Any,
    decay: Any,
    weight: Any,
    truediv: bool = True,
    collections: Any = None,
    name: str | None = None,
) -> Any:
    """The moving average of `value * weight`, over that of `weight`. Running it updates both."""
    with variable_scope(name, "WeightedMovingAvg", [value, weight, decay]):
        options = {"initializer": Zeros(), "trainable": False, "collections": collections}
        top, bottom = (
            assign_moving_average(get_variable(key, x.shape, x.dtype, **options), x, decay, False)
            for key, x in (("value_x_weight", value * weight), ("weight", weight))
        )
        return (binary.truediv if truediv else binary.div)(top, bottom)


def create_slot(primary: Any, val: Any, name: str, colocate_with_primary: bool = True) -> Variable:
    """A variable beside `primary`, which starts as `val`."""
    return slots.create_slot(primary, convert(val), name)


def create_slot_with_initializer(
    primary: Any,
    initializer: Any,
    shape: Any,
    dtype: Any,
    name: str,
    colocate_with_primary: bool = True,
) -> Variable:
    """A variable beside `primary`, made as by `get_variable`."""
    return slots.create_slot(primary, initializer, name, shape, dtype)


def create_zeros_slot(
    primary: Any, name: str, dtype: Any = None, colocate_with_primary: bool = True
) -> Variable:
    """Zeros of `primary`'s shape."""
    if dtype is None:
        return slots.create_filled_slot(primary, 0, name)
    shape = primary.shape if primary.shape.is_fully_defined() else shaping.shape(primary)
    return create_slot(primary, filling.zeros(shape, dtype), name)
