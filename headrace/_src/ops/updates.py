"""The optimizers' ops. One formula gives both the dense op and the sparse one.

A formula takes the old values of the variable and its slots, then the op's other inputs, and
returns the new values. A sparse op first sums the gradient's rows that have the same index.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.registry import Spec, State
from headrace._src.ir import primitives
from headrace._src.ir.scalar_functions import HALF_DTYPES
from headrace._src.ops.assignments import Writer, define_writer

_Formula = Callable[..., Sequence[Any]]


class Update(NamedTuple):
    """An op that is dense or sparse as the gradient among its inputs is."""

    dense: Writer
    sparse: Writer

    def __call__(self, *inputs: Any, **attrs: Any) -> Any:
        for at, grad in enumerate(inputs):
            if isinstance(grad, IndexedSlices):
                parts = (*inputs[:at], grad.values, grad.indices, *inputs[at + 1 :])
                return self.sparse(*parts, **attrs)
        return self.dense(*inputs, **attrs)


class _Rule:
    """The shape rules and kernels that come from a formula and its arguments' names."""

    def __init__(self, formula: _Formula, states: str, operands: str) -> None:
        self._formula = formula
        self._names = f"{states} {operands}".split()
        self._state_count = len(states.split())
        self._grad_at = self._names.index("grad")

    def inputs(self, sparse: bool) -> str:
        arguments = [
            f"{name}: variable T" if at < self._state_count else f"{name}: T"
            for at, name in enumerate(self._names)
        ]
        arguments[self._grad_at] += ", indices: index" * sparse
        return ", ".join(arguments)

    def dense_shape(self, *specs: Spec, **attrs: Any) -> shapes.Shape:
        shape = specs[0].shape
        for at, (name, spec) in enumerate(zip(self._names, specs, strict=True)):
            if at < self._state_count or at == self._grad_at:
                shape = shapes.merge(shape, spec.shape, f"the shapes of the variable and of {name}")
            else:
                shapes.with_rank(spec.shape, 0, name)
        return shape

    def sparse_shape(self, *inputs: Spec, **attrs: Any) -> shapes.Shape:
        specs = list(inputs)
        count = shapes.with_rank(specs.pop(self._grad_at + 1).shape, 1, "indices")
        grad, specs[self._grad_at] = specs[self._grad_at], specs[0]
        shape = shapes.with_rank_at_least(self.dense_shape(*specs), 1, "the variable")
        if shape is not None:
            what = "the shapes of grad and of the rows that it goes to"
            shapes.merge(grad.shape, count + shape[1:], what)
        return shape

    def write_dense(self, *values: Any, **attrs: Any) -> None:
        states: Sequence[State] = values[: self._state_count]
        old = [_widened(state.read()) for state in states]
        new = self._formula(*old, *values[self._state_count :], **attrs)
        for state, value in zip(states, new, strict=True):
            state.write(value)

    def write_sparse(self, *inputs: Any, **attrs: Any) -> None:
        values = list(inputs)
        indices = values.pop(self._grad_at + 1)
        states: Sequence[State] = values[: self._state_count]
        rows, dtype = len(states[0].read()), states[0].read().dtype
        primitives.require_in_range(indices, rows)
        values[self._grad_at] = _summed(values[self._grad_at], indices, rows)
        old = [_widened(primitives.gather(state.read(), indices)) for state in states]
        new = self._formula(*old, *values[self._state_count :], **attrs)
        for state, value in zip(states, new, strict=True):
            state.scatter("replace", indices, value.astype(dtype, copy=False))


def _widened(value: Any) -> Any:
    return value.astype(np.float32) if value.dtype in HALF_DTYPES else value


def _summed(values: Any, indices: Any, rows: int) -> Any:
    """Each row replaced by the sum of those with its index, so that duplicates write alike."""
    first = primitives.representatives(indices, rows)
    return primitives.gather(primitives.scatter("add", np.zeros_like(values), first, values), first)


def _define_dense(name: str, rule: _Rule, **attrs: Any) -> Writer:
    return define_writer(
        f"Apply{name}", rule.inputs(False), rule.dense_shape, rule.write_dense, dtypes.FLOATS, attrs
    )


def _define(name: str, rule: _Rule, **attrs: Any) -> Update:
    sparse = define_writer(
        f"SparseApply{name}",
        rule.inputs(True),
        rule.sparse_shape,
        rule.write_sparse,
        dtypes.FLOATS,
        attrs,
    )
    return Update(_define_dense(name, rule, **attrs), sparse)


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
) -> Sequence[Any]:
    alpha = lr * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    m = m + (grad - m) * (1 - beta1)
    v = v + (grad * grad - v) * (1 - beta2)
    return var - m * alpha / (np.sqrt(v) + epsilon), m, v


def _adagrad(var: Any, accum: Any, lr: Any, grad: Any) -> Sequence[Any]:
    accum = accum + grad * grad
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


def _ftrl(
    var: Any,
    accum: Any,
    linear: Any,
    grad: Any,
    lr: Any,
    l1: Any,
    l2: Any,
    l2_shrinkage: Any,
    lr_power: Any,
) -> Sequence[Any]:
    primitives.require(lr > 0, lambda lr: f"the learning rate must be positive, but is {lr}", lr)
    new_accum = accum + grad * grad
    scale = np.power(new_accum, -lr_power)
    growth = (scale - np.power(accum, -lr_power)) / lr
    linear = linear + (grad + 2 * l2_shrinkage * var - growth * var)
    solution = (np.sign(linear) * l1 - linear) / (scale / lr + 2 * l2)
    return np.where(np.abs(linear) <= l1, 0, solution), new_accum, linear


GRADIENT_DESCENT = _define_dense("GradientDescent", _Rule(_gradient_descent, "var", "alpha grad"))
ADAM = _define_dense(
    "Adam", _Rule(_adam, "var m v", "beta1_power beta2_power lr beta1 beta2 epsilon grad")
)
MOMENTUM = _define(
    "Momentum", _Rule(_momentum, "var accum", "lr grad momentum"), use_nesterov=False
)
ADAGRAD = _define("Adagrad", _Rule(_adagrad, "var accum", "lr grad"))
ADADELTA = _define("Adadelta", _Rule(_adadelta, "var accum accum_update", "lr rho epsilon grad"))
RMS_PROP = _define("RMSProp", _Rule(_rms_prop, "var ms mom", "lr rho momentum epsilon grad"))
CENTERED_RMS_PROP = _define(
    "CenteredRMSProp", _Rule(_centered_rms_prop, "var mg ms mom", "lr rho momentum epsilon grad")
)
FTRL = _define("FtrlV2", _Rule(_ftrl, "var accum linear", "grad lr l1 l2 l2_shrinkage lr_power"))
