"""Applying a function to chunks: in one run where that gives the same, and else to each element."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from headrace._src.core import errors, text
from headrace._src.data.batching_rules import UnevenError
from headrace._src.data.chunks import CHUNK_BYTES, NOTHING, Chunk, Element, Loose
from headrace._src.data.cursors import Context, Cursor, attempt, invalid, require_positive
from headrace._src.data.functions import Caller, Closure

Results = list[Chunk | errors.OpError]
"""An error stands for one element."""

_GROWTH = 16
_ONE_BY_ONE = 64
_ONE_BY_ONE_IF_SLOW = 8
_WORTH_STACKING = CHUNK_BYTES // 8
_PARTS = 8
_SMALLEST_MEAN_GROUP = 3
_LARGE_SAMPLE = 1024
_BYTES_IF_SLOW = 6 * CHUNK_BYTES
"""Each hand-over between threads costs time, so a thread takes several large elements."""
_WORKING_BYTES = 16 * CHUNK_BYTES


class Mapper(Caller):
    def __init__(self, context: Context, closure: Closure) -> None:
        super().__init__(context, closure)
        self.limit = 1
        """How many elements to take next. It grows as the results' sizes become known."""
        self._vectorizes = not self.is_visible

    def state(self) -> list[Any]:
        """Cursors that call one function share its call numbers, in turns of these sizes."""
        return [self.limit, self._vectorizes]

    def restore(self, state: list[Any]) -> None:
        self.limit, self._vectorizes = state
        require_positive(limit=self.limit)

    def next_results(self, source: Cursor) -> tuple[Chunk, Results] | None:
        """The source's next elements, and what the function gives for them."""
        if (chunk := source.read(self.limit)) is None:
            return None
        first = self.reserve(chunk.size)
        try:
            return chunk, self.apply(chunk, first)
        except BaseException:
            source.unread(chunk)
            self.reserve(-chunk.size)
            raise

    def apply(self, chunk: Chunk, first: int) -> Results:
        """`first` is the number of the first call."""
        if chunk.size > 1 and self._vectorizes:
            self._vectorizes = self.has_vectorized_form
        results = self._results(chunk, np.arange(first, first + chunk.size, dtype=np.uint64))
        if not self.is_visible and chunk.size >= min(self.limit, self._most()):
            sample = next((x for x in results if isinstance(x, Chunk)), None)
            room = _BYTES_IF_SLOW if self.function.is_slow else CHUNK_BYTES
            fitting = sample.fitting_count(room) if sample else self.limit
            self.limit = min(self.limit * _GROWTH, fitting, self._most())
        return results

    def _most(self) -> int:
        if not self._vectorizes:
            return _ONE_BY_ONE_IF_SLOW if self.function.is_slow else _ONE_BY_ONE
        fitting = 1 << max(0, (_WORKING_BYTES // self.function.widest).bit_length() - 1)
        return min(fitting, _ONE_BY_ONE) if self.function.is_slow else fitting

    def _results(self, chunk: Chunk, numbers: np.ndarray) -> Results:
        if chunk.size == 1 or not self._vectorizes:
            return self._each(chunk, numbers)
        if not (chunk := chunk.tightened()).is_dense:
            rows = (x.rows for x in chunk.columns if type(x) is Loose)
            shapes = (tuple(x.shape for x in element) for element in zip(*rows, strict=True))
            return self._by_groups(chunk, numbers, shapes)
        try:
            result = attempt(self.on_chunk, chunk, numbers)
        except UnevenError as uneven:
            return self._by_groups(chunk, numbers, map(tuple, uneven.sizes.tolist()))
        return [result] if isinstance(result, Chunk) else self._in_parts(chunk, numbers)

    def _each(self, chunk: Chunk, numbers: np.ndarray) -> Results:
        remaining = iter(numbers.tolist())
        return one_by_one(lambda element: self._one(element, next(remaining)), chunk)

    def _one(self, element: Element, number: int) -> Element:
        """A decoder is given only bytes, so it cannot say which file is bad."""
        try:
            return self(element, number)
        except errors.InvalidArgumentError as error:
            texts = [x.item() for x in element if x.shape == () and type(x.item()) is bytes]
            if not (texts and self.function.reads_files):
                raise
            names = text.shortened(", ".join(x.decode(errors="replace") for x in texts))
            raise type(error)(
                None, error.op, f"{error.message}\n  For the element {names}"
            ) from error.__cause__

    def _in_parts(self, chunk: Chunk, numbers: np.ndarray) -> Results:
        """Finds the elements that a failure belongs to. With none, a rule lacks their case."""
        step = -(-chunk.size // _PARTS)
        parts = [slice(start, start + step) for start in range(0, chunk.size, step)]
        results = [x for part in parts for x in self._results(chunk[part], numbers[part])]
        if all(isinstance(result, Chunk) for result in results):
            self._vectorizes = False
        return results

    def _by_groups(self, chunk: Chunk, numbers: np.ndarray, keys: Iterable[Hashable]) -> Results:
        """Elements with equal keys are alike in shape, and so can go together."""
        groups: dict[Hashable, list[int]] = {}
        for position, key in enumerate(keys):
            groups.setdefault(key, []).append(position)
        if len(groups) * _SMALLEST_MEAN_GROUP > chunk.size:
            self._vectorizes = self._vectorizes and chunk.size < _LARGE_SAMPLE
            return self._each(chunk, numbers)
        indices = list(map(np.array, groups.values()))
        results = [x for index in indices for x in self._results(chunk[index], numbers[index])]
        return _in_order(results, np.concatenate(indices))


def _in_order(results: Results, positions: np.ndarray) -> Results:
    """The results for the elements at `positions`, sorted by those."""
    chunks = [x for x in results if isinstance(x, Chunk)]
    failures = [x for x in results if not isinstance(x, Chunk)]
    failed = np.repeat(
        [not isinstance(x, Chunk) for x in results], [getattr(x, "size", 1) for x in results]
    )
    good = Chunk.joined(chunks)[positions[~failed].argsort()] if chunks else NOTHING
    ordered: Results = []
    start = 0
    for earlier, (position, n) in enumerate(
        sorted(zip(positions[failed].tolist(), itertools.count()))
    ):
        ordered += [good[start : position - earlier], failures[n]]
        start = position - earlier
    return [x for x in (*ordered, good[start:]) if getattr(x, "size", 1)]


def one_by_one(function: Callable[[Element], Element], chunk: Chunk) -> Results:
    results: Results = []
    run: list[Element] = []
    for position in range(chunk.size):
        result = attempt(function, chunk.element(position))
        if isinstance(result, list) and sum(x.nbytes for x in result) < _WORTH_STACKING:
            run.append(result)
            continue
        results += [Chunk.of(run)] if run else []
        results.append(Chunk.of([result]) if isinstance(result, list) else result)
        run = []
    return [*results, Chunk.of(run)] if run else results


def with_inputs(chunk: Chunk, results: Results) -> Iterator[tuple[Chunk, Chunk | errors.OpError]]:
    """Each result of a function that gives one scalar, after the elements that it is for."""
    start = 0
    for result in results:
        size = result.size if isinstance(result, Chunk) else 1
        inputs, start = chunk[start : start + size], start + size
        if isinstance(result, Chunk) and getattr(result.columns[0], "ndim", 0) != 1:
            for n in range(size):
                one = result[n : n + 1].tightened()
                is_scalar = one.columns[0].ndim == 1
                yield inputs[n : n + 1], one if is_scalar else invalid("A scalar was expected")
        else:
            yield inputs, result
