"""Variants of Adam and of momentum."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.library.optimizers import AdamOptimizer, FusedOptimizer, MomentumOptimizer, like
from headrace._src.ops import (
    assignments,
    binary,
    gathering,
    grouping,
    logic,
    norms,
    shaping,
    unary,
    updates,
)
from headrace._src.ops.neural import rare_updates


def _dense(grad: Any, var: Variable) -> Any:
    if isinstance(grad, IndexedSlices):
        grad = IndexedSlices(grad.values, grad.indices, shaping.shape(var))
    return convert(grad)


class _ByRows(AdamOptimizer):
    """A sparse gradient changes only its own rows, by `_new_rows`."""

    def _constants(self, var: Variable) -> list[Any]:
        return like(var, self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t)

    def _step_size(self, var: Variable) -> Any:
        rate, power1, power2 = like(var, self._lr_t, *self._get_beta_accumulators())
        return rate * unary.sqrt(1 - power2) / (1 - power1)

    def _new_rows(self, var: Variable, grad: Any, m: Any, v: Any) -> tuple[Any, Any, Any]:
        """The step, and the new `m` and `v`."""
        _, beta1, beta2, epsilon = self._constants(var)
        m, v = beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad * grad
        return self._step_size(var) * m / (unary.sqrt(v) + epsilon), m, v

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        _, *slots = self._with_slots(var, "m", "v")
        old = [gathering.gather(slot, grad.indices) for slot in slots]
        step, *new = self._new_rows(var, grad.values, *old)
        writes = [
            assignments.SCATTER_UPDATE(x, grad.indices, y) for x, y in zip(slots, new, strict=True)
        ]
        return grouping.group(assignments.SCATTER_SUB(var, grad.indices, step), *writes)


class LazyAdamOptimizer(_ByRows):
    """Adam, but a sparse gradient leaves the other rows and their averages alone."""


class NadamOptimizer(_ByRows):
    """Adam with Nesterov's momentum (Dozat, 2016)."""

    def _apply(self, grad: Any, var: Variable) -> Any:
        scalars = [*like(var, *self._get_beta_accumulators()), *self._constants(var)]
        return updates.ADAM(*self._with_slots(var, "m", "v"), *scalars, grad, use_nesterov=True)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        _, beta1, beta2, epsilon = self._constants(var)
        (_, m, v), rows, g = self._with_slots(var, "m", "v"), grad.indices, grad.values
        dense = _dense(grad, var)
        new_m, new_v = beta1 * m + (1 - beta1) * dense, beta2 * v + (1 - beta2) * dense * dense
        ahead = (1 - beta1) * g + beta1 * gathering.gather(new_m, rows)
        step = self._step_size(var) * ahead / (unary.sqrt(gathering.gather(new_v, rows)) + epsilon)
        writes = m.assign(new_m, read_value=False), v.assign(new_v, read_value=False)
        return grouping.group(assignments.SCATTER_SUB(var, rows, step), *writes)


class AdaMaxOptimizer(_ByRows):
    """Adam under the infinity norm (Kingma and Ba, 2015)."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def _decay_rates(self) -> dict[str, Any]:
        return {"beta1_power": self._beta1}

    def _apply(self, grad: Any, var: Variable) -> Any:
        scalars = [*like(var, *self._get_beta_accumulators()), *self._constants(var)]
        return rare_updates.ADA_MAX(*self._with_slots(var, "m", "v"), *scalars, grad)

    def _new_rows(self, var: Variable, grad: Any, m: Any, v: Any) -> tuple[Any, Any, Any]:
        rate, beta1, beta2, epsilon = self._constants(var)
        (power,) = like(var, *self._get_beta_accumulators())
        m, v = beta1 * m + (1 - beta1) * grad, binary.maximum(beta2 * v, abs(grad))
        return rate / (1 - power) * m / (v + epsilon), m, v


class LARSOptimizer(MomentumOptimizer):
    """Momentum, with each variable's step in proportion to its norm (You and others, 2017)."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any = 0.9,
        weight_decay: Any = 0.0001,
        eeta: Any = 0.001,
        epsilon: Any = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Any = None,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, momentum, False, name, use_nesterov)
        self._weight_decay, self._eeta, self._epsilon = weight_decay, eeta, epsilon
        self._skip_list = skip_list or ()

    def _apply(self, grad: Any, var: Variable) -> Any:
        rate, momentum, one = like(var, self._learning_rate_tensor, self._momentum_tensor, 1.0)
        grad = _dense(grad, var)
        if not any(part in var.name for part in self._skip_list):
            size, slope = norms.norm(var), norms.norm(grad)
            trust = self._eeta * size / (slope + self._weight_decay * size + self._epsilon)
            rate *= logic.where((size > 0) & (slope > 0), trust, one)
            grad += self._weight_decay * var
        states = self._with_slots(var, "momentum")
        return updates.MOMENTUM(
            *states, one, grad * rate, momentum, use_nesterov=self._use_nesterov
        )


class _BySign(FusedOptimizer):
    """Steps grow where the gradient has the sign of its average (Bello and others, 2017)."""

    _rule: Any

    def _configure(self, *constants: Any, sign_decay_fn: Any) -> None:
        self._constants, self._sign_decay_fn = constants, sign_decay_fn
        self._sign_decay: Any = 1.0

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if self._sign_decay_fn is not None:
            self._sign_decay = self._sign_decay_fn(global_step)
        return super().apply_gradients(grads_and_vars, global_step, *args, **kwargs)

    def _create_slots(self, var_list: list[Variable]) -> None:
        for var in var_list:
            self._zeros_slot(var, "m", self._name)

    def _apply(self, grad: Any, var: Variable) -> Any:
        rate, base, beta = self._constants
        scalars = like(var, self._call_if_callable(rate), base, self._sign_decay, beta)
        return type(self)._rule(*self._with_slots(var, "m"), *scalars, _dense(grad, var))


class AddSignOptimizer(_BySign):
    """The step is scaled by `alpha` plus the agreement of the signs."""

    _rule = rare_updates.ADD_SIGN

    def __init__(
        self,
        learning_rate: Any = 0.1,
        alpha: Any = 1.0,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str = "AddSignOptimizer",
    ) -> None:
        super().__init__(use_locking, name)
        self._configure(learning_rate, alpha, beta, sign_decay_fn=sign_decay_fn)


class PowerSignOptimizer(_BySign):
    """The step is scaled by `base` to the power of the agreement of the signs."""

    _rule = rare_updates.POWER_SIGN

    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: float = math.e,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str = "PowerSignOptimizer",
    ) -> None:
        super().__init__(use_locking, name)
        self._configure(learning_rate, math.log(base), beta, sign_decay_fn=sign_decay_fn)
