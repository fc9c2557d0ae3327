"""Stages that gather elements into small datasets."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from headrace._src.data.chunks import NOTHING, Chunk, boxed
from headrace._src.data.cursors import (
    ALL,
    Context,
    Recipe,
    Stage,
    State,
    attempt,
    invalid,
    require_positive,
)
from headrace._src.data.dataset_ops import stage
from headrace._src.data.functions import Caller, Closure
from headrace._src.data.mapper import Mapper, with_inputs
from headrace._src.data.stages.interleaving import Inner, Opener, state_of
from headrace._src.data.stages.sources import Slices

_WINDOWS_AT_ONCE = 64


@stage("WindowDataset")
class Window(Stage):
    saved = ("_input", "_parts", "_to_skip", "_is_drained")

    def __init__(
        self,
        context: Context,
        input_dataset: Recipe,
        size: int,
        shift: int,
        stride: int,
        drop_remainder: bool,
    ) -> None:
        super().__init__(context, input_dataset)
        self._span, self._shift, self._stride = (size - 1) * stride + 1, shift, stride
        self._drops = drop_remainder
        self._parts: list[Chunk] = []
        self._to_skip, self._is_drained = 0, False

    @staticmethod
    def prepare(size: int, shift: int, stride: int) -> None:
        require_positive(size=size, shift=shift, stride=stride)

    @staticmethod
    def cardinality(
        input_dataset: Recipe, size: int, shift: int, stride: int, drop_remainder: bool
    ) -> int:
        total = input_dataset.cardinality
        starts = total - (size - 1) * stride if drop_remainder else total
        return total if total < 0 else len(range(0, starts, shift))

    def _produce(self) -> Chunk | None:
        while not self._is_drained and sum(part.size for part in self._parts) < self._span:
            if (chunk := self._input.read(self._to_skip or ALL)) is None:
                self._is_drained = True
            elif self._to_skip:
                self._to_skip -= chunk.size
            else:
                self._parts.append(chunk)
        held = Chunk.joined(self._parts) if self._parts else NOTHING
        end = held.size if self._is_drained and not self._drops else held.size - self._span + 1
        if not (starts := range(0, end, self._shift)[:_WINDOWS_AT_ONCE]):
            return None
        following = starts[-1] + self._shift
        self._parts, self._to_skip = [held[following:]], max(0, following - held.size)
        return Chunk([self._windows(column, starts) for column in held.columns], len(starts))

    def _windows(self, column: Any, starts: range) -> np.ndarray:
        parts = (column[start : start + self._span : self._stride] for start in starts)
        return np.fromiter((Recipe(Slices, components=[x]) for x in parts), object, len(starts))


@stage("GroupByWindowDataset")
class GroupByWindow(Stage):
    """At the end, the groups that are not full come in the order of their keys."""

    saved = ("_input", "_keys", "_groups", "_sizes", "_full")

    def __init__(
        self,
        context: Context,
        input_dataset: Recipe,
        key_func: Closure,
        reduce_func: Closure,
        window_size_func: Closure,
    ) -> None:
        super().__init__(context, input_dataset)
        self._keys, self._reducer = Mapper(context, key_func), Opener(context, reduce_func)
        self._sizer = Caller(context, window_size_func)
        self._groups: dict[int, list[Any]] = {}
        self._sizes: dict[int, int] = {}
        self._keyed: deque[Any] = deque()
        """Pairs of a key and an element that are in no group yet, and errors."""
        self._full: int | None = None
        """The key of a group that has yet to be given to `reduce_func`."""
        self._current: Inner | None = None

    def _produce(self) -> Chunk | None:
        if self._current is not None:
            if (chunk := self._current.cursor.read()) is not None:
                return chunk
            self._current = None
        if self._full is not None:
            self._flush(self._full)
        elif self._keyed:
            self._fill_groups()
        elif found := self._keys.next_results(self._input):
            for inputs, keys in with_inputs(*found):
                if isinstance(keys, Chunk):
                    self._keyed += zip(keys.columns[0].tolist(), inputs.elements(), strict=True)
                else:
                    self._keyed.append(keys)
        elif self._groups:
            self._flush(min(self._groups))
        else:
            return None
        return NOTHING

    def _fill_groups(self) -> None:
        while self._keyed and self._full is None:
            if isinstance(self._keyed[0], BaseException):
                raise self._keyed.popleft()
            key, element = self._keyed[0]
            size = self._sizes.get(key) or attempt(self._size_for, key)
            self._keyed.popleft()
            if isinstance(size, BaseException):
                raise size
            self._groups.setdefault(key, []).append(element)
            if len(self._groups[key]) == size:
                self._full = key

    def _size_for(self, key: int) -> int:
        (size,) = self._sizer([np.array(key, np.int64)])
        if size.shape != () or size <= 0:
            raise invalid(f"A window's size must be a positive scalar, but is {size}")
        self._sizes[key] = int(size)
        return int(size)

    def _flush(self, key: int) -> None:
        """The group stays until the call is over, since that may be interrupted."""
        window = Recipe(Slices, components=Chunk.of(self._groups[key]).columns)
        opened = attempt(self._reducer.open, [np.array(key, np.int64), boxed(window)])
        del self._groups[key]
        self._full = None
        if isinstance(opened, BaseException):
            raise opened
        self._current = opened

    def state(self) -> State:
        return {"keyed": list(self._keyed), "current": state_of(self._current)} | super().state()

    def restore(self, state: State) -> None:
        super().restore(state)
        self._keyed, self._current = deque(state["keyed"]), self._reducer.reopen(state["current"])
