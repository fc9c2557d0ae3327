"""The objects behind accumulators. Bad gradients raise ValueError."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes, waiting
from headrace._src.core.dtypes import DType


class Accumulator:
    """Sums gradients that are not older than its step, which each take moves on by one."""

    def __init__(self, dtype: DType, shape: shapes.Shape, reduction_type: str) -> None:
        self.dtype, self.shape = dtype, shape
        self._averages = reduction_type == "MEAN"
        self._changed = waiting.new_condition()
        self._step = 0
        self._clear()

    def _clear(self) -> None:
        self._sum: Any = None
        self._by_sender: dict[Any, Any] = {}
        self.count = 0

    def apply(self, step: int, gradient: Any) -> None:
        with self._changed:
            if step >= self._step:
                self._sum = gradient if self._sum is None else self._add(self._sum, gradient)
                self._count_one()

    def apply_from(self, sender: Hashable, step: int, gradient: Any) -> None:
        """Keeps a sender's first gradient of a step, to be summed in the order of the senders."""
        with self._changed:
            if step > self._step:
                self._step = step
                self._clear()
            if step == self._step and sender not in self._by_sender:
                self._by_sender[sender or ((), self.count)] = gradient
                self._count_one()

    def _count_one(self) -> None:
        self.count += 1
        self._changed.notify_all()

    def set_step(self, step: int) -> None:
        """What senders gave is dropped, since it was for the step that this replaces."""
        with self._changed:
            self.count -= len(self._by_sender)
            self._step, self._by_sender = step, {}

    def take(self, required: int) -> Any:
        if required < 1:
            raise ValueError(f"num_required must be positive, but is {required}")
        with self._changed:
            waiting.wait_until(self._changed, lambda: self.count >= required)
            terms = [self._by_sender[sender] for sender in sorted(self._by_sender)]
            terms, count = terms if self._sum is None else [self._sum, *terms], self.count
            self._step += 1
            self._clear()
        return self._result(functools.reduce(self._add, terms), count)

    def _own(self, values: np.ndarray) -> np.ndarray:
        if values.dtype != self.dtype.numpy:
            given = dtypes.as_dtype(values.dtype).name
            raise ValueError(f"the accumulator holds {self.dtype.name}, not {given}")
        return np.array(values)

    def _add(self, total: Any, gradient: Any) -> Any:
        raise NotImplementedError

    def _result(self, total: Any, count: int) -> Any:
        raise NotImplementedError


_BOTH = "the shapes of the accumulator and the gradient"


class DenseAccumulator(Accumulator):
    def gradient(self, values: np.ndarray) -> np.ndarray:
        """A checked copy."""
        shapes.merge(self.shape, values.shape, _BOTH)
        return self._own(values)

    def _add(self, total: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        shapes.merge(total.shape, gradient.shape, _BOTH)
        total += gradient
        return total

    def _result(self, total: np.ndarray, count: int) -> np.ndarray:
        return total / total.dtype.type(count) if self._averages else total


class Rows(NamedTuple):
    indices: np.ndarray
    """Distinct and in order."""
    values: np.ndarray
    counts: np.ndarray
    """How many gradients had each row."""


def _merged(indices: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """The distinct indices, and for each column the sum of each index's entries."""
    distinct, places = np.unique(indices, return_inverse=True)
    sums = [np.zeros((len(distinct), *column.shape[1:]), column.dtype) for column in columns]
    for total, column in zip(sums, columns, strict=True):
        np.add.at(total, places, column)
    return [distinct, *sums]


class SparseAccumulator(Accumulator):
    """A row's mean is over the gradients that have that row."""

    def gradient(self, indices: np.ndarray, values: np.ndarray, shape: shapes.Shape = None) -> Rows:
        """A checked copy, in which repeated rows are summed."""
        whole = shapes.merge(self.shape or None, shape, _BOTH)
        whole = shapes.merge(whole, (None, *values.shape[1:]), _BOTH)
        length = whole[0] if whole and whole[0] is not None else np.inf
        if len(bad := indices[(indices < 0) | (indices >= length)]):
            raise ValueError(f"the index {bad[0]} is not in [0, {length})")
        indices, values = _merged(indices, self._own(values))
        return Rows(indices, values, np.ones(len(indices), np.int64))

    def _add(self, total: Rows, gradient: Rows) -> Rows:
        shapes.merge(total.values.shape[1:], gradient.values.shape[1:], _BOTH)
        return Rows(*_merged(*map(np.concatenate, zip(total, gradient, strict=True))))

    def _result(self, total: Rows, count: int) -> list[np.ndarray]:
        indices, values, counts = total
        if self._averages:
            values = values / counts.astype(values.dtype).reshape(-1, *[1] * (values.ndim - 1))
        length = self.shape[0] if self.shape and self.shape[0] is not None else -1
        return [indices, values, np.array([length, *values.shape[1:]], np.int64)]
