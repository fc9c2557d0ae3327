"""TF1's optimizers. Their formulas are in `ops.updates`."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.tensor import Tensor
from headrace._src.library.optimizer import Optimizer
from headrace._src.ops import (
    assignments,
    binary,
    casts,
    grouping,
    scattering,
    shaping,
    updates,
)


class FusedOptimizer(Optimizer):
    """An optimizer whose update, `_apply`, takes dense gradients and any sparse ones alike."""

    def _apply(self, grad: Any, var: Variable) -> Any:
        raise NotImplementedError

    def _apply_dense(self, grad: Any, var: Variable) -> Any:
        return self._apply(grad, var)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply(grad, var)

    def _takes_repeated_indices(self) -> bool:
        """Whether `Unique`, which splits a compiled step, can be left out.

        A subclass that has its own sparse update is promised distinct indices.
        """
        methods = ("_apply_sparse", "_resource_apply_sparse")
        return all(getattr(type(self), m) is getattr(FusedOptimizer, m) for m in methods)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        if self._takes_repeated_indices():
            return self._apply(grad, var)
        return super()._apply_sparse_duplicate_indices(grad, var)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Any, handle: Variable, indices: Any
    ) -> Any:
        if self._takes_repeated_indices():
            return self._apply(IndexedSlices(grad, indices), handle)
        return super()._resource_apply_sparse_duplicate_indices(grad, handle, indices)

    def _tensor(self, value: Any, name: str) -> Tensor:
        return convert(self._call_if_callable(value), name=name)

    def _with_slots(self, var: Variable, *names: str) -> list[Any]:
        return [var, *(self.get_slot(var, name) for name in names)]


def like(var: Variable, *values: Any) -> list[Tensor]:
    return [casts.cast(value, var.dtype) for value in values]


class GradientDescentOptimizer(FusedOptimizer):
    """Plain gradient descent."""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._tensor(self._learning_rate, "learning_rate")

    def _apply(self, grad: Any, var: Variable) -> Any:
        (rate,) = like(var, self._learning_rate_tensor)
        if isinstance(grad, IndexedSlices):
            return assignments.SCATTER_SUB(var, grad.indices, grad.values * rate)
        return updates.GRADIENT_DESCENT(var, rate, grad)


class MomentumOptimizer(FusedOptimizer):
    """Gradient descent with momentum, classical or Nesterov's."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._momentum = momentum
        self._use_nesterov = use_nesterov

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "momentum", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._tensor(self._learning_rate, "learning_rate")
        self._momentum_tensor = self._tensor(self._momentum, "momentum")

    def _apply(self, grad: Any, var: Variable) -> Any:
        rate, momentum = like(var, self._learning_rate_tensor, self._momentum_tensor)
        states = self._with_slots(var, "momentum")
        return updates.MOMENTUM(*states, rate, grad, momentum, use_nesterov=self._use_nesterov)


class AdamOptimizer(FusedOptimizer):
    """Adam (Kingma and Ba, 2015). A sparse gradient still moves every row."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
        use_own_namescope_for_non_slot_vars: bool = False,
    ) -> None:
        super().__init__(use_locking, name, use_own_namescope_for_non_slot_vars)
        self._lr = learning_rate
        self._beta1 = beta1
        self._beta2 = beta2
        self._epsilon = epsilon

    def _create_slots(self, var_list: list[Variable]) -> None:
        first = min(var_list, key=lambda var: var.name)
        for name, beta in self._decay_rates().items():
            self._create_non_slot_variable(beta, name, first)
        for var in var_list:
            self._zeros_slot(var, "m", self._name)
            self._zeros_slot(var, "v", self._name)

    def _decay_rates(self) -> dict[str, Any]:
        """By the name of the variable that holds its power."""
        return {"beta1_power": self._beta1, "beta2_power": self._beta2}

    def _get_beta_accumulators(self) -> tuple[Any, ...]:
        graph = get_default_graph()
        return tuple(self._get_non_slot_variable(name, graph) for name in self._decay_rates())

    def _prepare(self) -> None:
        self._lr_t = self._tensor(self._lr, "learning_rate")
        self._beta1_t = self._tensor(self._beta1, "beta1")
        self._beta2_t = self._tensor(self._beta2, "beta2")
        self._epsilon_t = self._tensor(self._epsilon, "epsilon")

    def _apply(self, grad: Any, var: Variable) -> Any:
        if isinstance(grad, IndexedSlices):
            rows = shaping.expand_dims(grad.indices, -1)
            grad = scattering.scatter_nd(rows, grad.values, shaping.shape(var, rows.dtype))
        constants = (self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t)
        scalars = like(var, *self._get_beta_accumulators(), *constants)
        return updates.ADAM(*self._with_slots(var, "m", "v"), *scalars, grad)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        graph, powers = get_default_graph(), self._get_beta_accumulators()
        pairs = zip(powers, (self._beta1_t, self._beta2_t), strict=False)
        with graph.control_dependencies(update_ops), graph.colocate_with(powers[0]):
            decays = [power.assign(power * beta, read_value=False) for power, beta in pairs]
        return grouping.group(*update_ops, *decays, name=name_scope)


class AdagradOptimizer(FusedOptimizer):
    """Adagrad (Duchi, Hazan and Singer, 2011)."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        if initial_accumulator_value <= 0:
            raise ValueError(
                f"initial_accumulator_value must be positive, but is {initial_accumulator_value}."
            )
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._initial_accumulator_value = initial_accumulator_value

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_accumulator_value, "accumulator", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._tensor(self._learning_rate, "learning_rate")

    def _apply(self, grad: Any, var: Variable) -> Any:
        (rate,) = like(var, self._learning_rate_tensor)
        return updates.ADAGRAD(*self._with_slots(var, "accumulator"), rate, grad)


class AdadeltaOptimizer(FusedOptimizer):
    """Adadelta (Zeiler, 2012)."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        self._lr = learning_rate
        self._rho = rho
        self._epsilon = epsilon

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "accum", self._name)
            self._zeros_slot(var, "accum_update", self._name)

    def _prepare(self) -> None:
        self._lr_t = self._tensor(self._lr, "lr")
        self._rho_t = self._tensor(self._rho, "rho")
        self._epsilon_t = self._tensor(self._epsilon, "epsilon")

    def _apply(self, grad: Any, var: Variable) -> Any:
        scalars = like(var, self._lr_t, self._rho_t, self._epsilon_t)
        return updates.ADADELTA(*self._with_slots(var, "accum", "accum_update"), *scalars, grad)


class RMSPropOptimizer(FusedOptimizer):
    """RMSProp (Tieleman and Hinton, 2012). `centered` divides by the gradient's deviation."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._decay = decay
        self._momentum = momentum
        self._epsilon = epsilon
        self._centered = centered

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._filled_slot(var, 1, "rms", self._name)
            if self._centered:
                self._zeros_slot(var, "mg", self._name)
            self._zeros_slot(var, "momentum", self._name)

    def _prepare(self) -> None:
        self._learning_rate_tensor = self._tensor(self._learning_rate, "learning_rate")
        self._decay_tensor = self._tensor(self._decay, "decay")
        self._momentum_tensor = self._tensor(self._momentum, "momentum")
        self._epsilon_tensor = self._tensor(self._epsilon, "epsilon")

    def _apply(self, grad: Any, var: Variable) -> Any:
        scalars = like(
            var,
            self._learning_rate_tensor,
            self._decay_tensor,
            self._momentum_tensor,
            self._epsilon_tensor,
        )
        if self._centered:
            states = self._with_slots(var, "mg", "rms", "momentum")
            return updates.CENTERED_RMS_PROP(*states, *scalars, grad)
        return updates.RMS_PROP(*self._with_slots(var, "rms", "momentum"), *scalars, grad)


class FtrlOptimizer(FusedOptimizer):
    """Follow the regularized leader (McMahan and others, 2013)."""

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float | None = None,
    ) -> None:
        super().__init__(use_locking, name)
        if learning_rate_power > 0:
            raise ValueError(
                f"learning_rate_power must be 0 or less, but is {learning_rate_power}."
            )
        for label, value in (
            ("initial_accumulator_value", initial_accumulator_value),
            ("l1_regularization_strength", l1_regularization_strength),
            ("l2_regularization_strength", l2_regularization_strength),
            ("l2_shrinkage_regularization_strength", l2_shrinkage_regularization_strength),
        ):
            if value < 0:
                raise ValueError(f"{label} must be 0 or more, but is {value}.")
        self._learning_rate = learning_rate
        self._learning_rate_power = learning_rate_power
        self._initial_accumulator_value = initial_accumulator_value
        self._l1 = l1_regularization_strength
        self._l2 = l2_regularization_strength
        self._l2_shrinkage = l2_shrinkage_regularization_strength
        self._beta = beta or 0.0
        self._accum_name = accum_name or name
        self._linear_name = linear_name or name

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._filled_slot(var, self._initial_accumulator_value, "accum", self._accum_name)
            self._zeros_slot(var, "linear", self._linear_name)

    def _prepare(self) -> None:
        rate = self._tensor(self._learning_rate, "learning_rate")
        # Beta enters the formula just where L2 does, so the op takes the two as one.
        l2 = self._l2 + self._beta / (2 * binary.maximum(rate, 1e-36)) if self._beta else self._l2
        constants = (self._l1, l2, self._l2_shrinkage, self._learning_rate_power)
        self._scalars = [rate, *map(convert, constants)]

    def _apply(self, grad: Any, var: Variable) -> Any:
        states = self._with_slots(var, "accum", "linear")
        return updates.FTRL(*states, grad, *like(var, *self._scalars))
