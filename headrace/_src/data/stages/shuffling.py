"""Shuffling, and the dataset of random numbers. A seed gives what it gives in TensorFlow."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, locks
from headrace._src.data.chunks import CHUNK_ELEMENTS, NOTHING, Chunk, Column, Loose, loosened
from headrace._src.data.cursors import (
    ALL,
    INFINITE,
    UNKNOWN,
    Context,
    Cursor,
    Recipe,
    Shared,
    Stage,
    State,
    require_positive,
    same_cardinality,
)
from headrace._src.data.dataset_ops import stage
from headrace._src.graph.registry import OpDef, Spec, define
from headrace._src.ops import philox

_FEWEST_COUNTERS = 64

DUMMY_SEED_GENERATOR, _ = (
    define(OpDef(name, "", lambda: Spec(dtypes.resource, ()), lambda: None, compiles=False))
    for name in ("DummySeedGenerator", "DummyMemoryCache")
)


class _Words:
    """A Philox stream, 32 bits at a time."""

    def __init__(self, stream: np.ndarray) -> None:
        self._stream, self._used = stream, 0
        self._block = np.zeros(0, np.uint32)

    def take(self, count: int) -> np.ndarray:
        if len(self._block) < count:
            first, skipped = divmod(self._used, 4)
            counters = np.arange(max(_FEWEST_COUNTERS, count // 4 + 2), dtype=np.uint64) + first
            self._block = np.stack(philox.words_at(self._stream, counters), 1).ravel()[skipped:]
        words, self._block = self._block[:count], self._block[count:]
        self._used += count
        return words

    def state(self) -> list[Any]:
        return [self._stream, self._used]

    def restore(self, state: list[Any]) -> None:
        self._stream, self._used = state
        self._block = self._block[:0]


class Seeds(Shared):
    """Gives each pass over a dataset its stream."""

    def __init__(self, seed: int, seed2: int, varies: bool) -> None:
        self._source, self._varies = _Words(philox.new_stream(seed, seed2)), varies
        self._lock = locks.new_lock()
        self._is_seeded = bool(seed or seed2)

    def set_default(self, seed: int) -> None:
        """Takes `seed`, unless it has one."""
        with self._lock:
            if not self._is_seeded:
                self._source, self._is_seeded = _Words(philox.new_stream(seed, 1)), True

    def next_words(self) -> _Words:
        with self._lock:
            if not self._varies:
                return _Words(self._source.state()[0])
            return _Words(philox.new_stream(*self._source.take(2).tolist()))

    def state(self) -> Any:
        return self._source.state()

    def restore(self, state: Any) -> None:
        self._source.restore(state)


@stage("RandomDataset", "RandomDatasetV2")
class Random(Cursor):
    saved = ("_words",)

    def __init__(self, seeds: Seeds) -> None:
        super().__init__()
        self._words = seeds.next_words()

    @staticmethod
    def prepare(seed: int, seed2: int, rerandomize_each_iteration: bool = False) -> Any:
        return {"seeds": Seeds(seed, seed2, rerandomize_each_iteration)}

    cardinality = staticmethod(lambda: INFINITE)

    def _produce(self) -> Chunk:
        return Chunk([self._words.take(CHUNK_ELEMENTS // 8).astype(np.int64)])


class _Pool:
    """Elements in numbered places, which are used again once they are emptied."""

    def __init__(self, expected: int) -> None:
        self._expected = expected
        self._columns: list[Column] = []
        self._capacity = self._used = 0
        self._free: list[int] = []

    def put(self, chunk: Chunk) -> list[int]:
        kept = max(0, len(self._free) - chunk.size)
        places, self._free[kept:] = self._free[kept:], []
        start, self._used = self._used, self._used + chunk.size - len(places)
        index: Any = slice(start, self._used) if not places else None
        places += range(start, self._used)
        index = index or np.array(places)
        if self._used > self._capacity:
            self._grow(chunk, start)
        for position, column in enumerate(chunk.columns):
            held = self._columns[position]
            if type(held) is Loose or type(column) is Loose or held.shape[1:] != column.shape[1:]:
                held = self._columns[position] = loosened(held)
                held.rows[index] = loosened(column).rows
            else:
                held[index] = column
        return places

    def _grow(self, chunk: Chunk, filled: int) -> None:
        enough = self._expected + 2 * chunk.size
        wanted = max(4 * self._capacity, 1024 if chunk.nbytes < 4096 * chunk.size else 0)
        self._capacity = max(self._used, min(wanted, enough), self._capacity * 9 // 8)
        models = self._columns or [column[:0] for column in chunk.columns]
        self._columns = [_extended(column, filled, self._capacity) for column in models]

    def view(self, places: list[int]) -> Chunk:
        return Chunk(self._columns, 0)[np.array(places, np.intp)]

    def take(self, places: list[int]) -> Chunk:
        self._free += places
        return self.view(places)


def _extended(column: Column, filled: int, capacity: int) -> Column:
    if type(column) is Loose:
        return Loose(_extended(column.rows, filled, capacity))
    larger = np.empty((capacity, *column.shape[1:]), column.dtype)
    larger[:filled] = column[:filled]
    return larger


@stage("ShuffleDataset", "ShuffleDatasetV3")
class Shuffle(Stage):
    """Each step swaps the first element with one of the first `buffer_size`, and gives it."""

    saved = ("_input", "_words", "_is_drained", "_most")

    def __init__(
        self, context: Context, input_dataset: Recipe, buffer_size: int, seeds: Seeds
    ) -> None:
        super().__init__(context, input_dataset)
        self._size = ALL if buffer_size == UNKNOWN else buffer_size
        self._words = seeds.next_words()
        total = input_dataset.cardinality
        self._pool = _Pool(self._size if total < 0 else min(total, self._size))
        self._order: list[int] = []
        """The places of the elements. Those before `_head` are gone."""
        self._head = 0
        self._is_drained = False
        self._most = 16

    @staticmethod
    def prepare(buffer_size: int, seed: int, seed2: int, reshuffle_each_iteration: bool) -> Any:
        if buffer_size != UNKNOWN:
            require_positive(buffer_size=buffer_size)
        return {"seeds": Seeds(seed, seed2, reshuffle_each_iteration)}

    cardinality = staticmethod(same_cardinality)

    def _produce(self) -> Chunk | None:
        if len(self._order) - self._head < self._size and not self._is_drained:
            if (chunk := self._input.read()) is None:
                self._is_drained = True
            else:
                self._order += self._pool.put(chunk)
        held = len(self._order) - self._head
        count = min(self._most, held if self._is_drained else held - self._size + 1)
        if count <= 0:
            return None if self._is_drained else NOTHING
        chunk = self._pool.take(self._draw(count, held))
        if count == self._most:
            self._most = chunk.fitting_count()
        return chunk

    def _draw(self, count: int, held: int) -> list[int]:
        order, head, steps = self._order, self._head, np.arange(count)
        picks = self._words.take(count) % np.minimum(held - steps, self._size) + steps + head
        places = []
        for front, pick in zip(range(head, head + count), picks.tolist(), strict=True):
            places.append(order[pick])
            order[pick] = order[front]
        self._head += count
        if self._head > held:
            del order[: self._head]
            self._head = 0
        return places

    def state(self) -> State:
        return super().state() | {"buffer": self._pool.view(self._order[self._head :])}

    def restore(self, state: State) -> None:
        super().restore(state)
        require_positive(most=self._most)
        if state["buffer"].size:
            self._order = self._pool.put(state["buffer"])
