"""Applying a function to chunks: in one run where that gives the same, and else to each element."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from headrace._src.core import errors
from headrace._src.data.chunks import CHUNK_BYTES, CHUNK_ELEMENTS, Chunk, Element
from headrace._src.data.cursors import Context, Cursor, attempt, invalid
from headrace._src.data.functions import Caller, Closure

Results = list[Chunk | errors.OpError]
"""An error stands for one element."""

_GROWTH = 16
_ONE_BY_ONE = 64
_ONE_BY_ONE_IF_SLOW = 8
_PARTS = 8
_WORKING_BYTES = 16 * CHUNK_BYTES


class Mapper(Caller):
    def __init__(self, context: Context, closure: Closure) -> None:
        super().__init__(context, closure)
        self.limit = 1
        """How many elements to take next. It grows as the results' sizes become known."""
        self._vectorizes = not self.is_visible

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
        results = self._results(chunk, first)
        if not self.is_visible and chunk.size >= self.limit:
            sample = next((x for x in results if isinstance(x, Chunk)), None)
            fitting = sample.fitting_count() if sample else CHUNK_ELEMENTS
            self.limit = min(self.limit * _GROWTH, fitting, self._most())
        return results

    def _most(self) -> int:
        if not self._vectorizes:
            return _ONE_BY_ONE_IF_SLOW if self.function.is_slow else _ONE_BY_ONE
        return 1 << max(0, (_WORKING_BYTES // self.function.widest).bit_length() - 1)

    def _results(self, chunk: Chunk, first: int) -> Results:
        if chunk.size > 1 and self._vectorizes and (dense := chunk.tightened()).is_dense:
            result = attempt(self.on_chunk, dense, first)
            if isinstance(result, Chunk):
                return [result]
            if result is not None:
                return self._in_parts(chunk, first)
            self._vectorizes = False
        if chunk.size > 1 and not chunk.is_dense:
            self._vectorizes = self._vectorizes and chunk.tightened().is_dense
        self.limit = min(self.limit, self._most())
        numbers = iter(range(first, first + chunk.size))
        return one_by_one(lambda element: self(element, next(numbers)), chunk)

    def _in_parts(self, chunk: Chunk, first: int) -> Results:
        """Finds the elements that a failure belongs to. With none, they must differ in shape."""
        step = -(-chunk.size // _PARTS)
        starts = range(0, chunk.size, step)
        results = [x for n in starts for x in self._results(chunk[n : n + step], first + n)]
        if all(isinstance(result, Chunk) for result in results):
            self._vectorizes = False
        return results


def one_by_one(function: Callable[[Element], Element], chunk: Chunk) -> Results:
    results: Results = []
    run: list[Element] = []
    for position in range(chunk.size):
        result = attempt(function, chunk.element(position))
        if isinstance(result, errors.OpError):
            results += [Chunk.of(run), result] if run else [result]
            run = []
        else:
            run.append(result)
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
