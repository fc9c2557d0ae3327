"""From an optimizer's formula to its ops, dense and sparse.

A formula takes the old values of the variable and its slots, then the op's other inputs, and
returns the new values. Where an index repeats, TensorFlow's sparse ops apply the formula once for
each use, which cannot be compiled. An optimizer wants the rows summed first, so it has a `Summing`
op, which can.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.registry import Effect, OpDef, Spec, State, define, no_gradient
from headrace._src.ir import primitives
from headrace._src.ir.scalar_functions import HALF_DTYPES
from headrace._src.ops.assignments import Writer, define_writer

_Formula = Callable[..., Sequence[Any]]
_TYPES = {"global_step": "int64"}
"""The inputs whose dtype is not the variable's."""

IN_TURN: dict[OpDef, OpDef] = {}
"""For each `Summing` op, TensorFlow's, which does the same if the indices are distinct."""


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


class Rule:
    """The shape rules and kernels that come from a formula and its arguments' names."""

    def __init__(self, formula: _Formula, states: str, operands: str) -> None:
        self._formula = formula
        self._names = f"{states} {operands}".split()
        self._state_count = len(states.split())
        self._grad_at = self._names.index("grad")

    def inputs(self, sparse: bool) -> str:
        arguments = [
            f"{name}: {'variable ' * (at < self._state_count)}{_TYPES.get(name, 'T')}"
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

    def write_summed(self, *inputs: Any, **attrs: Any) -> None:
        (grad, indices), rows = inputs[self._grad_at : self._grad_at + 2], len(inputs[0].read())
        primitives.require_in_range(indices, rows)
        self._write_rows(inputs, _summed(grad, indices, rows), indices, attrs)

    def write_in_turn(self, *inputs: Any, **attrs: Any) -> None:
        grad, indices = inputs[self._grad_at : self._grad_at + 2]
        primitives.require_in_range(indices, len(inputs[0].read()))
        for positions in _rounds(indices):
            self._write_rows(inputs, grad[positions], indices[positions], attrs)

    def _write_rows(self, inputs: Sequence[Any], grad: Any, indices: Any, attrs: Any) -> None:
        states: Sequence[State] = inputs[: self._state_count]
        before, after = inputs[self._state_count : self._grad_at], inputs[self._grad_at + 2 :]
        dtype = states[0].read().dtype
        old = [_widened(primitives.gather(state.read(), indices)) for state in states]
        new = self._formula(*old, *before, grad, *after, **attrs)
        for state, value in zip(states, new, strict=True):
            state.scatter("replace", indices, value.astype(dtype, copy=False))


def _widened(value: Any) -> Any:
    return value.astype(np.float32) if value.dtype in HALF_DTYPES else value


def _summed(values: Any, indices: Any, rows: int) -> Any:
    """Each row replaced by the sum of those with its index, so that duplicates write alike."""
    first = primitives.representatives(indices, rows)
    return primitives.gather(primitives.scatter("add", np.zeros_like(values), first, values), first)


def _rounds(indices: np.ndarray) -> list[np.ndarray]:
    """The positions of each index's first use, then those of each second use, and so on."""
    order = np.argsort(indices, kind="stable")
    earlier_uses = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    by_use = order[np.argsort(earlier_uses, kind="stable")]
    return np.split(by_use, np.cumsum(np.bincount(earlier_uses))[:-1])


def define_dense(name: str, rule: Rule, **attrs: Any) -> Writer:
    parts = rule.inputs(False), rule.dense_shape, rule.write_dense
    return define_writer(f"Apply{name}", *parts, dtypes.FLOATS, attrs)


def define_sparse(name: str, rule: Rule, **attrs: Any) -> Writer:
    parts = rule.inputs(True), rule.sparse_shape, rule.write_in_turn
    return define_writer(f"SparseApply{name}", *parts, dtypes.FLOATS, attrs, compiles=False)


def define_update(name: str, rule: Rule, **attrs: Any) -> Update:
    """The ops for a formula that one of our optimizers uses."""
    parts = rule.inputs(True), rule.sparse_shape, rule.write_summed
    summing = define_writer(f"SummingApply{name}", *parts, dtypes.FLOATS, attrs)
    IN_TURN.update(zip(summing, define_sparse(name, rule, **attrs), strict=True))
    return Update(define_dense(name, rule, **attrs), summing)


def define_for_resources(name: str, rule: Rule, sparse: bool = False, **attrs: Any) -> OpDef:
    """An op that has no twin for reference variables."""

    def check(*specs: Spec, **attrs: Any) -> tuple[()]:
        (rule.sparse_shape if sparse else rule.dense_shape)(*specs)
        return ()

    op_type = f"Resource{'Sparse' * sparse}Apply{name}"
    parts = rule.inputs(sparse), check, rule.write_in_turn if sparse else rule.write_dense
    return define(
        OpDef(op_type, *parts, no_gradient, attrs, dtypes.FLOATS, Effect.WRITES, not sparse)
    )
