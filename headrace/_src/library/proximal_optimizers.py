"""TF1's optimizers whose L1 penalty sets small weights to exactly zero."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert
from headrace._src.library.optimizers import FusedOptimizer, like
from headrace._src.ops import casts
from headrace._src.ops.neural import rare_updates


class _PenalizedOptimizer(FusedOptimizer):
    def __init__(self, learning_rate: Any, l1: Any, l2: Any, use_locking: bool, name: str) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._l1_regularization_strength = l1
        self._l2_regularization_strength = l2

    def _prepare(self) -> None:
        self._scalars = [
            self._tensor(self._learning_rate, "learning_rate"),
            self._tensor(self._l1_regularization_strength, "l1_regularization_strength"),
            self._tensor(self._l2_regularization_strength, "l2_regularization_strength"),
        ]


def _positive(name: str, value: float) -> float:
    if value <= 0:
        raise ValueError(f"{name} must be positive, but is {value}.")
    return value


class ProximalGradientDescentOptimizer(_PenalizedOptimizer):
    """Forward-backward splitting (Duchi and Singer, 2009)."""

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(
            learning_rate, l1_regularization_strength, l2_regularization_strength, use_locking, name
        )

    def _apply(self, grad: Any, var: Variable) -> Any:
        return rare_updates.PROXIMAL_DESCENT(var, *like(var, *self._scalars), grad)


class ProximalAdagradOptimizer(_PenalizedOptimizer):
    """Forward-backward splitting with Adagrad's learning rates."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        self._initial_value = _positive("initial_accumulator_value", initial_accumulator_value)
        super().__init__(
            learning_rate, l1_regularization_strength, l2_regularization_strength, use_locking, name
        )

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_value, "accumulator", self._name)

    def _apply(self, grad: Any, var: Variable) -> Any:
        states = self._with_slots(var, "accumulator")
        return rare_updates.PROXIMAL_ADAGRAD(*states, *like(var, *self._scalars), grad)


class AdagradDAOptimizer(_PenalizedOptimizer):
    """Adagrad with dual averaging (Duchi, Hazan and Singer, 2011)."""

    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        self._initial_value = _positive(
            "initial_gradient_squared_accumulator_value", initial_gradient_squared_accumulator_value
        )
        super().__init__(
            learning_rate, l1_regularization_strength, l2_regularization_strength, use_locking, name
        )
        self._global_step = global_step

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "gradient_accumulator", self._name)
            self._filled_slot(var, self._initial_value, "gradient_squared_accumulator", self._name)

    def _prepare(self) -> None:
        super()._prepare()
        self._steps = casts.cast(convert(self._global_step), dtypes.int64) + 1

    def _apply(self, grad: Any, var: Variable) -> Any:
        states = self._with_slots(var, "gradient_accumulator", "gradient_squared_accumulator")
        return rare_updates.ADAGRAD_DA(*states, grad, *like(var, *self._scalars), self._steps)
