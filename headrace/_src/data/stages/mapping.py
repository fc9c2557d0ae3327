"""Stages that call a function on each element, and prefetching."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.core import errors
from headrace._src.data import background
from headrace._src.data.chunks import NOTHING, Chunk, Element
from headrace._src.data.cursors import (
    AUTOTUNE,
    UNKNOWN,
    Context,
    Cursor,
    Recipe,
    Stage,
    invalid,
    same_cardinality,
)
from headrace._src.data.dataset_ops import stage
from headrace._src.data.functions import Caller, Closure
from headrace._src.data.mapper import Mapper, one_by_one, with_inputs

_MOST_THREADS = 256
_SCANNED_AT_ONCE = 64


def check_parallelism(num_parallel_calls: int = AUTOTUNE) -> None:
    if num_parallel_calls <= 0 and num_parallel_calls != AUTOTUNE:
        raise ValueError(f"num_parallel_calls must be positive, but is {num_parallel_calls}")


@stage("PrefetchDataset")
class Prefetch(Stage):
    def __init__(self, context: Context, input_dataset: Recipe, buffer_size: int) -> None:
        super().__init__(context, input_dataset)
        if buffer_size:
            elements = None if buffer_size == AUTOTUNE else buffer_size
            self._input = background.prefetched(self._input, elements)

    @staticmethod
    def prepare(buffer_size: int) -> None:
        if buffer_size < AUTOTUNE:
            raise ValueError(f"buffer_size must not be negative, but is {buffer_size}")

    cardinality = staticmethod(same_cardinality)

    def _produce(self) -> Chunk | None:
        return self._input.read()


def _cardinality_if_kept(input_dataset: Recipe, preserve_cardinality: bool) -> int:
    return input_dataset.cardinality if preserve_cardinality else UNKNOWN


class _Calling(Stage):
    """Its function may raise OutOfRangeError, which in TF1 ends the dataset."""

    _preserves_cardinality = True

    def _give(self, results: Sequence[Any]) -> Chunk | None:
        for result in results:
            if not isinstance(result, errors.OutOfRangeError):
                self._ready.append(result)
            elif self._preserves_cardinality:
                self._ready.append(invalid(f"A function ran out of input: {result}".rstrip(".")))
            else:
                return None
        return NOTHING


@stage("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2")
class Map(_Calling):
    saved = ("_input", "_mapper")

    def __init__(
        self,
        context: Context,
        input_dataset: Recipe,
        f: Closure,
        preserve_cardinality: bool,
        num_parallel_calls: int | None = None,
        force_synchronous: bool = False,
    ) -> None:
        super().__init__(context, input_dataset)
        self._mapper = Mapper(context, f)
        self._preserves_cardinality = preserve_cardinality
        threads = 0 if force_synchronous else _threads(input_dataset, f, num_parallel_calls)
        self._is_threaded = threads > 0
        if threads:
            next_job = functools.partial(_next_job, self._mapper)
            capacity = threads if f.is_visible else 2 * threads + 1
            self._input = background.Background(self._input, next_job, threads, capacity)

    prepare = staticmethod(check_parallelism)
    cardinality = staticmethod(_cardinality_if_kept)

    def _produce(self) -> Chunk | None:
        if self._is_threaded:
            return self._give([self._input.take()]) if self._input.fill() else None
        found = self._mapper.next_results(self._input)
        return found and self._give(found[1])


def _threads(source: Recipe, f: Closure, asked: int | None) -> int:
    """Threads only slow a function that holds the GIL, unless it waits in a py_function."""
    if asked is None:
        is_unseen = f.function.is_slow and not (f.is_visible or source.is_visible)
        return usable_cores() if is_unseen else 0
    if f.function.draws_from_generator:
        return 1  # Which element got which numbers would depend on the threads' timing.
    if f.function.has_effects or "PyFuncStateless" in (op.type for op in f.function.ops):
        return max(2, usable_cores()) if asked == AUTOTUNE else min(asked, _MOST_THREADS)
    if not f.function.is_slow:
        return 0
    return usable_cores() if asked == AUTOTUNE else min(asked, 4 * usable_cores())


def _next_job(mapper: Mapper, source: Cursor) -> tuple[int, background.Job] | None:
    if (chunk := source.read(mapper.limit)) is None:
        return None
    return 1, functools.partial(mapper.apply, chunk, mapper.reserve(chunk.size))


@stage("FilterDataset", "ParallelFilterDataset")
class Filter(_Calling):
    saved = ("_input", "_mapper")

    def __init__(self, context: Context, input_dataset: Recipe, predicate: Closure) -> None:
        super().__init__(context, input_dataset)
        self._mapper = Mapper(context, predicate)

    def _produce(self) -> Chunk | None:
        if (found := self._mapper.next_results(self._input)) is None:
            return None
        for inputs, result in with_inputs(*found):
            if not isinstance(result, Chunk):
                self._give([result])
            elif self._keep(inputs, result.columns[0]) is None:
                return None
        return NOTHING

    def _keep(self, inputs: Chunk, verdicts: np.ndarray) -> Chunk | None:
        positions = verdicts.nonzero()[0]
        return self._give([inputs[positions]] if len(positions) else [])


@stage("TakeWhileDataset")
class TakeWhile(Filter):
    def _keep(self, inputs: Chunk, verdicts: np.ndarray) -> Chunk | None:
        count = inputs.size if verdicts.all() else int(verdicts.argmin())
        self._give([inputs[:count]] if count else [])
        return NOTHING if count == inputs.size else None


@stage("ScanDataset")
class Scan(_Calling):
    saved = ("_input", "_carried", "_limit")

    def __init__(
        self,
        context: Context,
        input_dataset: Recipe,
        initial_state: Element,
        f: Closure,
        preserve_cardinality: bool,
    ) -> None:
        super().__init__(context, input_dataset)
        self._caller, self._carried = Caller(context, f), initial_state
        self._preserves_cardinality = preserve_cardinality
        self._limit = 1

    cardinality = staticmethod(_cardinality_if_kept)

    def _produce(self) -> Chunk | None:
        if (chunk := self._input.read(self._limit)) is None:
            return None
        carried = self._carried
        try:
            results = one_by_one(self._step, chunk)
        except BaseException:
            self._carried = carried
            self._input.unread(chunk)
            raise
        if not self._caller.is_visible and isinstance(results[0], Chunk):
            self._limit = min(2 * self._limit, _SCANNED_AT_ONCE, results[0].fitting_count())
        return self._give(results)

    def _step(self, element: Element) -> Element:
        results, count = self._caller([*self._carried, *element]), len(self._carried)
        self._carried = results[:count]
        return results[count:]
