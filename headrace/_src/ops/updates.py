"""The formulas of the common optimizers, and their ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.ir import primitives
from headrace._src.ops.update_rules import Rule, define_dense, define_update


def _gradient_descent(var: Any, alpha: Any, grad: Any) -> Sequence[Any]:
    return (var - grad * alpha,)


def _momentum(
    var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, use_nesterov: bool
) -> Sequence[Any]:
    accum = accum * momentum + grad
    step = grad * lr + accum * momentum * lr if use_nesterov else accum * lr
    return var - step, accum


def _adam(
    var: Any,
    m: Any,
    v: Any,
    beta1_power: Any,
    beta2_power: Any,
    lr: Any,
    beta1: Any,
    beta2: Any,
    epsilon: Any,
    grad: Any,
    use_nesterov: bool,
) -> Sequence[Any]:
    alpha = lr * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    m = m + (grad - m) * (1 - beta1)
    v = v + (grad * grad - v) * (1 - beta2)
    step = grad * (1 - beta1) + m * beta1 if use_nesterov else m
    return var - step * alpha / (np.sqrt(v) + epsilon), m, v


def _adagrad(var: Any, accum: Any, lr: Any, grad: Any, update_slots: bool) -> Sequence[Any]:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / np.sqrt(accum), accum


def _adadelta(
    var: Any, accum: Any, accum_update: Any, lr: Any, rho: Any, epsilon: Any, grad: Any
) -> Sequence[Any]:
    accum = accum * rho + grad * grad * (1 - rho)
    update = np.sqrt(accum_update + epsilon) / np.sqrt(accum + epsilon) * grad
    return var - update * lr, accum, accum_update * rho + update * update * (1 - rho)


def _rms_prop(
    var: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any
) -> Sequence[Any]:
    ms = ms + (grad * grad - ms) * (1 - rho)
    mom = mom * momentum + grad * lr / np.sqrt(ms + epsilon)
    return var - mom, ms, mom


def _centered_rms_prop(
    var: Any, mg: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any
) -> Sequence[Any]:
    ms = ms + (grad * grad - ms) * (1 - rho)
    mg = mg + (grad - mg) * (1 - rho)
    mom = mom * momentum + grad * lr / np.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


def ftrl(
    var: Any,
    accum: Any,
    linear: Any,
    grad: Any,
    lr: Any,
    l1: Any,
    l2: Any,
    l2_shrinkage: Any,
    lr_power: Any,
    multiply_linear_by_lr: bool,
) -> Sequence[Any]:
    is_usable = lr >= 0 if multiply_linear_by_lr else lr > 0
    primitives.require(is_usable, lambda lr: f"the learning rate must be positive, but is {lr}", lr)
    new_accum = accum + grad * grad
    scale, old_scale = np.power(new_accum, -lr_power), np.power(accum, -lr_power)
    shrunk, growth = grad + 2 * l2_shrinkage * var, scale - old_scale
    if multiply_linear_by_lr:
        shrunk, l1, l2 = shrunk * lr, l1 * lr, l2 * lr
    else:
        scale, growth = scale / lr, growth / lr
    linear = linear + (shrunk - growth * var)
    solution = (np.sign(linear) * l1 - linear) / (scale + 2 * l2)
    return np.where(np.abs(linear) <= l1, 0, solution), new_accum, linear


GRADIENT_DESCENT = define_dense("GradientDescent", Rule(_gradient_descent, "var", "alpha grad"))
ADAM = define_dense(
    "Adam",
    Rule(_adam, "var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad"),
    use_nesterov=False,
)
MOMENTUM = define_update(
    "Momentum", Rule(_momentum, "var accum", "lr grad momentum"), use_nesterov=False
)
ADAGRAD = define_update("Adagrad", Rule(_adagrad, "var accum", "lr grad"), update_slots=True)
ADADELTA = define_update(
    "Adadelta", Rule(_adadelta, "var accum accum_update", "lr rho epsilon grad")
)
RMS_PROP = define_update("RMSProp", Rule(_rms_prop, "var ms mom", "lr rho momentum epsilon grad"))
CENTERED_RMS_PROP = define_update(
    "CenteredRMSProp", Rule(_centered_rms_prop, "var mg ms mom", "lr rho momentum epsilon grad")
)
FTRL = define_update(
    "FtrlV2",
    Rule(ftrl, "var accum linear", "grad lr l1 l2 l2_shrinkage lr_power"),
    multiply_linear_by_lr=False,
)
