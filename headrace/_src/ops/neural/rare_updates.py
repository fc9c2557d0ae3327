"""The formulas of the less common optimizers, and their ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.ops import updates
from headrace._src.ops.update_rules import (
    Rule,
    define_dense,
    define_for_resources,
    define_sparse,
    define_update,
)


def _keras_momentum(
    var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, use_nesterov: bool
) -> Sequence[Any]:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


def _amsgrad(var: Any, m: Any, v: Any, vhat: Any, *operands: Any) -> Sequence[Any]:
    beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad = operands
    alpha = lr * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    m = m + (grad - m) * (1 - beta1)
    v = v + (grad * grad - v) * (1 - beta2)
    vhat = np.maximum(vhat, v)
    return var - m * alpha / (np.sqrt(vhat) + epsilon), m, v, vhat


def _ada_max(var: Any, m: Any, v: Any, *operands: Any) -> Sequence[Any]:
    beta1_power, lr, beta1, beta2, epsilon, grad = operands
    m = m + (grad - m) * (1 - beta1)
    v = np.maximum(v * beta2, np.abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


def _adagrad_v2(
    var: Any, accum: Any, lr: Any, epsilon: Any, grad: Any, update_slots: bool
) -> Sequence[Any]:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (np.sqrt(accum) + epsilon), accum


def _unshrunk_ftrl(*values: Any, multiply_linear_by_lr: bool) -> Sequence[Any]:
    var, accum, linear, grad, lr, l1, l2, lr_power = values
    return updates.ftrl(var, accum, linear, grad, lr, l1, l2, 0, lr_power, multiply_linear_by_lr)


def _toward_zero(x: Any, distance: Any) -> Any:
    return np.sign(x) * np.maximum(np.abs(x) - np.maximum(distance, 0), 0)


def _proximal_descent(var: Any, alpha: Any, l1: Any, l2: Any, grad: Any) -> Sequence[Any]:
    return (_toward_zero(var - grad * alpha, alpha * l1) / (1 + alpha * l2),)


def _proximal_adagrad(var: Any, accum: Any, lr: Any, l1: Any, l2: Any, grad: Any) -> Sequence[Any]:
    accum = accum + grad * grad
    return *_proximal_descent(var, lr / np.sqrt(accum), l1, l2, grad), accum


def _dual_averaging(var: Any, total: Any, squares: Any, *operands: Any) -> Sequence[Any]:
    grad, lr, l1, l2, global_step = operands
    total, squares, steps = total + grad, squares + grad * grad, global_step.astype(lr.dtype)
    var = -lr * _toward_zero(total, steps * l1) / (l2 * steps * lr + np.sqrt(squares))
    return var, total, squares


def _by_sign(scale: Any, var: Any, m: Any, *operands: Any) -> Sequence[Any]:
    """Descent whose step grows where the gradient has the sign of its own moving average."""
    lr, base, sign_decay, beta, grad = operands
    m = m * beta + grad * (1 - beta)
    return var - lr * scale(base, sign_decay * np.sign(grad) * np.sign(m)) * grad, m


_add_sign = partial(_by_sign, np.add)
_power_sign = partial(_by_sign, lambda logbase, agreement: np.exp(logbase * agreement))

_KERAS_MOMENTUM = Rule(_keras_momentum, "var accum", "lr grad momentum")
define_for_resources("KerasMomentum", _KERAS_MOMENTUM, use_nesterov=False)
define_for_resources("KerasMomentum", _KERAS_MOMENTUM, sparse=True, use_nesterov=False)
define_for_resources(
    "AdamWithAmsgrad",
    Rule(_amsgrad, "var m v vhat", "beta1_power beta2_power lr beta1 beta2 epsilon grad"),
)
ADA_MAX = define_dense(
    "AdaMax", Rule(_ada_max, "var m v", "beta1_power lr beta1 beta2 epsilon grad")
)
ADD_SIGN = define_dense("AddSign", Rule(_add_sign, "var m", "lr alpha sign_decay beta grad"))
POWER_SIGN = define_dense(
    "PowerSign", Rule(_power_sign, "var m", "lr logbase sign_decay beta grad")
)
for _define in (define_dense, define_sparse):
    _define("AdagradV2", Rule(_adagrad_v2, "var accum", "lr epsilon grad"), update_slots=True)
    _define(
        "Ftrl",
        Rule(_unshrunk_ftrl, "var accum linear", "grad lr l1 l2 lr_power"),
        multiply_linear_by_lr=False,
    )
PROXIMAL_DESCENT = define_update(
    "ProximalGradientDescent", Rule(_proximal_descent, "var", "alpha l1 l2 grad")
)
PROXIMAL_ADAGRAD = define_update(
    "ProximalAdagrad", Rule(_proximal_adagrad, "var accum", "lr l1 l2 grad")
)
ADAGRAD_DA = define_update(
    "AdagradDA", Rule(_dual_averaging, "var total squares", "grad lr l1 l2 global_step")
)
