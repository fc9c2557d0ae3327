"""Datasets that start from tensors, from numbers, or from a generator."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.data.chunks import CHUNK_ELEMENTS, Chunk, Column, Element
from headrace._src.data.cursors import INFINITE, Context, Cursor, State
from headrace._src.data.dataset_ops import stage
from headrace._src.data.functions import Caller, Closure
from headrace._src.graph.registry import Spec

_SAMPLED_ELEMENTS = 64
_ENDLESS = 2**63 - 1


@stage("TensorSliceDataset")
class Slices(Cursor):
    saved = ("_position",)

    def __init__(self, components: Sequence[Column], size: int) -> None:
        super().__init__()
        self._all = Chunk(components, size)
        self._position = 0

    @staticmethod
    def prepare(components: Sequence[Column]) -> Any:
        if not components or any(getattr(x, "ndim", 1) == 0 for x in components):
            raise ValueError("there must be components to slice, and each needs at least one axis")
        if len(sizes := set(map(len, components))) > 1:
            raise ValueError(f"the components' first dimensions differ: {sorted(sizes)}")
        return {"size": sizes.pop()}

    cardinality = staticmethod(lambda size: size)

    def _produce(self) -> Chunk | None:
        start, total = self._position, self._all.size
        if start >= total:
            return None
        count = self._all[start : start + _SAMPLED_ELEMENTS].fitting_count()
        self._position = min(total, start + count)
        return self._all[start : self._position]


@stage("TensorDataset")
class Single(Slices):
    @staticmethod
    def prepare(components: Sequence[Column]) -> Any:
        return {"components": [x[None] for x in components], "size": 1}


@stage("ListDataset")
class Listed(Slices):
    @staticmethod
    def prepare(tensors: Sequence[np.ndarray], specs: Sequence[Spec]) -> Any:  # type: ignore[override]
        width = len(specs)
        elements = [list(tensors[at : at + width]) for at in range(0, len(tensors), width)]
        return {"components": Chunk.of(elements).columns, "size": len(elements)}


@stage("RangeDataset")
class Range(Cursor):
    saved = ("_position",)

    def __init__(self, start: int, stop: int, step: int, specs: Sequence[Spec]) -> None:
        super().__init__()
        self._numbers, self._dtype = range(start, stop, step), specs[0].dtype.numpy
        self._position = 0

    @staticmethod
    def prepare(step: int, specs: Sequence[Spec]) -> None:
        if step == 0:
            raise ValueError("step must not be zero")
        if specs[0].dtype not in dtypes.REALS:
            raise ValueError(f"a range cannot be of {specs[0].dtype.name}")

    @staticmethod
    def cardinality(start: int, stop: int, step: int) -> int:
        if (stop >= _ENDLESS and step > 0) or (stop < -_ENDLESS and step < 0):
            return INFINITE
        return max(0, -((start - stop) // step))

    def _produce(self) -> Chunk | None:
        numbers = self._numbers[self._position : self._position + CHUNK_ELEMENTS]
        if not numbers:
            return None
        self._position += len(numbers)
        column = np.arange(len(numbers), dtype=np.int64) * numbers.step + numbers.start
        with np.errstate(over="ignore"):
            return Chunk([column.astype(self._dtype, copy=False)])


@stage("GeneratorDataset")
class Generated(Cursor):
    """`next_func` takes what `init_func` gave, and ends the dataset with OutOfRangeError."""

    _key: Element | None = None

    def __init__(
        self, context: Context, init_func: Closure, next_func: Closure, finalize_func: Closure
    ) -> None:
        super().__init__()
        self._init, self._next, self._finalize = (
            Caller(context, closure) for closure in (init_func, next_func, finalize_func)
        )

    def _produce(self) -> Chunk | None:
        if self._key is None:
            self._key = self._init([])
        try:
            return Chunk([x[None] for x in self._next(self._key)], 1)
        except errors.OutOfRangeError:
            self._finish()
            return None

    def _finish(self) -> None:
        key, self._key = self._key, None
        if key is not None and not sys.is_finalizing():
            with contextlib.suppress(errors.OpError):
                self._finalize(key)

    __del__ = _finish  # `weakref.finalize` would keep the generator, and what that refers to.

    def state(self) -> State:
        problem = "An iterator over from_generator cannot be saved, since a generator cannot be."
        raise errors.FailedPreconditionError(None, None, problem)
