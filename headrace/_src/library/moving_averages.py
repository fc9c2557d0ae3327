"""Exponential moving averages of variables and tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend import variable_functions
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert, graph_of, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operand import unwrapped
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys
from headrace._src.library import slots
from headrace._src.library.initializers import Zeros
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import binary, casts, grouping


class ExponentialMovingAverage:
    """Keeps a variable that moves `1 - decay` of the way to a value at each update.

    A variable's average starts at its initial value. A tensor's starts at zero, and `zero_debias`
    corrects for that. With `num_updates`, the decay is lower at first.
    """

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self.name = name
        self._decay = decay
        self._num_updates = num_updates
        self._zero_debias = zero_debias
        self._averages: dict[Any, Variable] = {}
        self._debiasing: dict[Any, tuple[Variable, Variable]] = {}

    def apply(self, var_list: Iterable[Any] | None = None) -> Operation:
        """An op that updates the averages, by default those of the trainable variables."""
        values = variable_functions.trainable_variables() if var_list is None else var_list
        values = list(map(unwrapped, values))
        for value in values:
            if not value.dtype.is_floating:
                raise TypeError(f"Cannot average {value.name!r}, which is {value.dtype.name}.")
            if executing_eagerly() and not isinstance(value, Variable):
                raise TypeError("In eager mode, only variables can be averaged.")
            if value not in self._averages:
                self._averages[value] = self._new_average(value)
        with op_scope(self.name, self.name, values) as scope:
            decay = convert(self._decay, name="decay", hint=dtypes.float32)
            if self._num_updates is not None:
                count = casts.cast(self._num_updates, decay.dtype)
                decay = binary.minimum(decay, (1.0 + count) / (10.0 + count))
            rate = 1.0 - decay
            return grouping.group(*[self._update(value, rate) for value in values], name=scope)

    def _new_average(self, value: Any) -> Variable:
        if not isinstance(value, Variable):
            return slots.create_filled_slot(value, 0, self.name)
        with slots.beside(value) as graph:
            if not executing_eagerly():
                graph.add_to_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, value)
            return slots.create_slot(value, value.initialized_value(), self.name)

    def _update(self, value: Any, rate: Any) -> Any:
        average = self._averages[value]
        with op_scope(None, "AssignMovingAvg"), graph_of(average).colocate_with(average):
            rate = casts.cast(rate, average.dtype)
            if isinstance(value, Variable) or not self._zero_debias:
                return average.assign_sub((average - value) * rate, read_value=False)
            if value not in self._debiasing:
                self._debiasing[value] = debiasing_variables(average)
            unbiased = debiased(*self._debiasing[value], value, rate)
            return average.assign(unbiased, read_value=False)

    def average(self, var: Any) -> Variable | None:
        """The variable that holds the average of `var`, if it has one."""
        return self._averages.get(var)

    def average_name(self, var: Any) -> str:
        """The name that the average of `var` has, or would be given."""
        if var in self._averages:
            return slots.base_name(self._averages[var])
        return graph_of(var).unique_name(f"{slots.base_name(var)}/{self.name}", mark_as_used=False)

    def variables_to_restore(
        self, moving_avg_variables: Iterable[Variable] | None = None
    ) -> dict[str, Any]:
        """Checkpoint names to variables, such that each averaged variable gets its average."""
        if moving_avg_variables is None:
            trainable = variable_functions.trainable_variables()
            moving_avg_variables = trainable + variable_functions.moving_average_variables()
        averaged = dict.fromkeys(moving_avg_variables)
        others = [x for x in variable_functions.global_variables() if x not in averaged]
        plain = _by_saved_name(others, lambda variable: variable.op.name, "")
        return plain | _by_saved_name(averaged, self.average_name, f"/{self.name}")


def _by_saved_name(
    variables: Iterable[Variable], name_of: Callable[[Variable], str], suffix: str
) -> dict[str, Any]:
    """The parts of a partitioned variable are listed under its whole name and `suffix`."""
    by_name: dict[str, Any] = {}
    for variable in variables:
        if part := variable._save_slice_info:
            by_name.setdefault(part.full_name + suffix, []).append(variable)
        else:
            by_name[name_of(variable)] = variable
    return by_name


def debiased(biased: Variable, count: Variable, value: Any, rate: Any) -> Any:
    """Updates an average that started at zero, and gives it with that start taken out."""
    weight = 1.0 - (1.0 - rate) ** count.assign_add(1.0)
    return biased.assign_sub((biased - value) * rate) / weight


def debiasing_variables(average: Variable) -> tuple[Variable, Variable]:
    """The average before it is corrected, and the number of updates."""
    with (
        variable_scope(slots.base_name(average)) as scope,
        graph_of(average).colocate_with(average),
    ):
        scope.set_partitioner(None)
        options: dict[str, Any] = {"initializer": Zeros(), "trainable": False}
        biased = get_variable("biased", average.shape, average.dtype, **options)
        return biased, get_variable("local_step", [], average.dtype, **options)
