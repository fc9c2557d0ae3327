"""What can be added to any optimizer: decoupled weight decay, and averages of the variables."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend.variable_functions import global_variables
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import graph_of
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.library import clipping, slots
from headrace._src.library.moving_averages import ExponentialMovingAverage
from headrace._src.library.optimizer import Optimizer
from headrace._src.library.optimizers import AdamOptimizer, MomentumOptimizer, like
from headrace._src.ops import assignments, gathering, grouping
from headrace._src.saving.checkpoints.saver import Saver


class DecoupledWeightDecayExtension(Optimizer):
    """Shrinks variables by `weight_decay` before each update (Loshchilov and Hutter, 2019).

    It goes before the optimizer among a class's bases.
    """

    _decay_var_list: Any = None

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay

    def minimize(self, *args: Any, decay_var_list: Any = None, **kwargs: Any) -> Any:
        self._decay_var_list = decay_var_list
        return super().minimize(*args, **kwargs)

    def apply_gradients(self, *args: Any, decay_var_list: Any = None, **kwargs: Any) -> Any:
        self._decay_var_list = decay_var_list or self._decay_var_list
        try:
            return super().apply_gradients(*args, **kwargs)
        finally:
            self._decay_var_list = None

    def _update(self, grad: Any, var: Variable) -> Any:
        if self._decay_var_list and not any(var is other for other in self._decay_var_list):
            return super()._update(grad, var)
        (rate,) = like(var, self._call_if_callable(self._weight_decay))
        if isinstance(grad, IndexedSlices):
            rows = gathering.gather(var, grad.indices)
            decay = assignments.SCATTER_UPDATE(var, grad.indices, rows - rate * rows)
        else:
            decay = var.assign_sub(rate * var, read_value=False)
        with graph_of(var).control_dependencies([] if decay is None else [decay]):
            return super()._update(grad, var)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass of an optimizer, whose first argument is `weight_decay`."""
    return type(f"{base_optimizer.__name__}W", (DecoupledWeightDecayExtension, base_optimizer), {})


class AdamWOptimizer(DecoupledWeightDecayExtension, AdamOptimizer):
    """Adam, with decoupled weight decay."""

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, MomentumOptimizer):
    """Momentum, with decoupled weight decay."""

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)


class MovingAverageOptimizer(Optimizer):
    """Another optimizer, with a moving average of each variable that it trains."""

    def __init__(
        self,
        opt: Optimizer,
        average_decay: Any = 0.9999,
        num_updates: Any = None,
        sequential_update: bool = True,
    ) -> None:
        super().__init__(False, "MovingAverage")
        self._optimizer, self._is_sequential = opt, sequential_update
        self._averages = ExponentialMovingAverage(average_decay, num_updates)
        self._swapped: dict[str, str] = {}

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(self, grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        pairs = list(grads_and_vars)
        step = self._optimizer.apply_gradients(pairs, *args, **kwargs)
        trained = [var for grad, var in pairs if grad is not None]
        with graph_of(trained).control_dependencies([step] if self._is_sequential else []):
            averaging = self._averages.apply(trained)
        for var in trained:
            own, average = slots.base_name(var), self._averages.average_name(var)
            self._swapped |= {own: average, average: own}
        return grouping.group(step, averaging, name="train_with_avg")

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any
    ) -> Saver:
        """A Saver that stores each variable under its average's name, and the other way round."""
        if not self._swapped:
            raise RuntimeError("Call minimize or apply_gradients before swapping_saver.")
        given = global_variables() if var_list is None else var_list
        by_key = given if isinstance(given, dict) else {slots.base_name(x): x for x in given}
        by_name = {slots.base_name(var): var for var in by_key.values()}
        own = {key: slots.base_name(var) for key, var in by_key.items()}
        partners = {key: self._swapped.get(x, x) for key, x in own.items()}
        if missing := sorted(set(partners.values()) - by_name.keys()):
            raise ValueError(f"var_list must also have {missing}, to swap with.")
        return Saver({key: by_name[x] for key, x in partners.items()}, name=name, **kwargs)


def clip_gradients_by_global_norm(gradients_variables: Any, clip_norm: Any = 20.0) -> Any:
    """The (gradient, variable) pairs with the gradients clipped, and their norm before that."""
    gradients, variables = zip(*gradients_variables, strict=True)
    clipped, norm = clipping.clip_by_global_norm(gradients, clip_norm)
    return list(zip(clipped, variables, strict=True)), norm
