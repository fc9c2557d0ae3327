"""Stages whose function gives a dataset for each element."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.core import errors
from headrace._src.data import background
from headrace._src.data.chunks import CHUNK_BYTES, NOTHING, Chunk, Element
from headrace._src.data.cursors import (
    ALL,
    AUTOTUNE,
    Context,
    Cursor,
    Recipe,
    Stage,
    State,
    attempt,
    invalid,
    require_positive,
)
from headrace._src.data.dataset_ops import stage
from headrace._src.data.functions import Caller, Closure
from headrace._src.data.stages.files import FileCursor
from headrace._src.data.stages.mapping import check_parallelism

_STEPS_AT_ONCE = 256


class Inner(NamedTuple):
    """A dataset that a function gave, and the call that would give it again."""

    cursor: Cursor
    arguments: Element
    number: int

    def state(self) -> list[Any]:
        return [self.arguments, self.number, self.cursor.state()]


class Opener(Caller):
    """Calls a function that gives a dataset. If `reads_ahead`, a slow one gets a thread."""

    def __init__(self, context: Context, closure: Closure, reads_ahead: bool = False) -> None:
        super().__init__(context, closure)
        self._context, self._reads_ahead = context, reads_ahead
        self.is_quick = not (self.is_visible or self.function.is_slow)
        """Whether its datasets so far could be read early, without a wait and unseen."""

    def open(self, arguments: Element, number: int | None = None) -> Inner:
        number = self.reserve(1) if number is None else number
        (result,) = self(arguments, number)
        if not isinstance(recipe := result.item(), Recipe):
            raise invalid("The function must return a dataset")
        self.is_quick = self.is_quick and not (recipe.is_visible or _may_wait(recipe))
        cursor = recipe.open(self._context)
        if self._reads_ahead and _may_wait(recipe):
            cursor = background.prefetched(cursor, None)
        return Inner(cursor, arguments, number)

    def reopen(self, state: Any) -> Any:
        if not isinstance(state, list):
            return state
        inner = self.open(*state[:2])
        inner.cursor.restore(state[2])
        return inner


def _may_wait(recipe: Recipe) -> bool:
    """Whether reading it may take long without the GIL."""
    return any(
        (isinstance(x, Recipe) and issubclass(x.kind, FileCursor))
        or (isinstance(x, Closure) and (x.function.is_slow or x.function.has_effects))
        for x in (recipe, *recipe.walk())
    )


def _default_cycle(num_parallel_calls: int | None) -> int:
    cores = usable_cores()
    return (
        -(-cores // 2) if num_parallel_calls == AUTOTUNE else min(cores, num_parallel_calls or ALL)
    )


def state_of(inner: Any) -> Any:
    return inner.state() if isinstance(inner, Inner) else inner


@stage(
    *("FlatMapDataset", "InterleaveDataset", "ParallelInterleaveDataset"),
    *("LegacyParallelInterleaveDatasetV2", "ParallelInterleaveDatasetV2"),
    *("ParallelInterleaveDatasetV3", "ParallelInterleaveDatasetV4"),
)
class Interleave(Stage):
    saved = ("_input", "_turn", "_taken", "_is_drained")

    def __init__(
        self,
        context: Context,
        input_dataset: Recipe,
        f: Closure,
        cycle_length: int = 1,
        block_length: int = ALL,
        num_parallel_calls: int | None = None,
    ) -> None:
        super().__init__(context, input_dataset)
        self._is_parallel = num_parallel_calls is not None
        self._opener = Opener(context, f, self._is_parallel)
        if cycle_length == AUTOTUNE:
            cycle_length = _default_cycle(num_parallel_calls)
        self._cycle_length = cycle_length
        self._block = ALL if cycle_length == 1 else block_length
        self._cycle: list[Inner | None] = [None]
        """It grows to its length as turns come, since that may be far more than the inputs."""
        self._upcoming: deque[Inner | BaseException] = deque()
        self._turn = self._taken = 0
        self._is_drained = False

    @staticmethod
    def prepare(
        cycle_length: int = 1, block_length: int = 1, num_parallel_calls: int = AUTOTUNE
    ) -> None:
        require_positive(block_length=block_length)
        if cycle_length != AUTOTUNE:
            require_positive(cycle_length=cycle_length)
        check_parallelism(num_parallel_calls)

    def _produce(self) -> Chunk | None:
        """Small datasets, such as windows, are joined so that later stages get large chunks."""
        parts: list[Chunk] = []
        size = 0
        try:
            for _ in range(_STEPS_AT_ONCE):
                if (chunk := self._step()) is None:
                    return None
                if chunk.size:
                    parts.append(chunk)
                if self._ready or not (self._opener.is_quick and self._input.at_hand):
                    break
                if (size := size + chunk.nbytes) >= CHUNK_BYTES // 2:
                    break
        finally:
            self.unread(Chunk.joined(parts) if parts else NOTHING)
        return NOTHING

    def _step(self) -> Chunk | None:
        inner = self._cycle[self._turn]
        if inner is None:
            return self._fill_place()
        if self._turn == self._taken == 0 and (rounds := self._whole_rounds()):
            return rounds
        chunk = inner.cursor.read(self._block - self._taken)
        self._taken += chunk.size if chunk else 0
        if chunk is None:
            self._cycle[self._turn] = None
        if chunk is None or self._taken == self._block:
            self._pass_turn()
        return chunk or NOTHING

    def _pass_turn(self) -> None:
        self._turn, self._taken = self._turn + 1, 0
        if self._turn == len(self._cycle):
            if self._turn < self._cycle_length and (self._upcoming or not self._is_drained):
                self._cycle.append(None)
            else:
                self._turn = 0

    def _fill_place(self) -> Chunk | None:
        empty = self._cycle_length - len(self._cycle) + self._cycle.count(None)
        while len(self._upcoming) < (empty if self._is_parallel else 1) and not self._is_drained:
            if (found := attempt(self._open_next)) is not None:
                self._upcoming.append(found)
        if not self._upcoming:
            self._pass_turn()
            return NOTHING if any(self._cycle) else None
        if isinstance(self._upcoming[0], Inner):
            self._cycle[self._turn] = self._upcoming.popleft()  # type: ignore[assignment]
        else:
            self._ready.append(self._upcoming.popleft())  # type: ignore[arg-type]
        return NOTHING

    def _open_next(self) -> Inner | BaseException | None:
        if (chunk := self._input.read(1)) is None:
            self._is_drained = True
            return None
        try:
            inner = attempt(self._opener.open, chunk.element(0))
        except BaseException:
            self._input.unread(chunk)
            raise
        if isinstance(inner, errors.OutOfRangeError):
            return invalid(f"A function ran out of input: {inner}".rstrip("."))
        if isinstance(inner, Inner):
            inner.cursor.start()
        return inner

    def _whole_rounds(self) -> Chunk | None:
        """As many turns of the whole cycle as the elements at hand allow."""
        is_full = len(self._cycle) == self._cycle_length and None not in self._cycle
        if self._block == ALL or not (is_full or (self._is_drained and not self._upcoming)):
            return None
        cursors: Any = [inner.cursor for inner in self._cycle if inner]
        if not (rounds := min(cursor.at_hand for cursor in cursors) // self._block):
            return None
        sample = Chunk.joined([cursor.peek(1) for cursor in cursors])
        rounds = min(rounds, max(1, sample.fitting_count() // (len(cursors) * self._block)))
        joined = Chunk.joined([cursor.read(rounds * self._block) for cursor in cursors])
        order = np.arange(joined.size).reshape(len(cursors), rounds, self._block)
        return joined[order.swapaxes(0, 1).ravel()]

    def state(self) -> State:
        cycle, upcoming = (list(map(state_of, x)) for x in (self._cycle, self._upcoming))
        return {"cycle": cycle, "upcoming": upcoming} | super().state()

    def restore(self, state: State) -> None:
        super().restore(state)
        self._cycle = list(map(self._opener.reopen, state["cycle"]))
        self._upcoming = deque(map(self._opener.reopen, state["upcoming"]))
