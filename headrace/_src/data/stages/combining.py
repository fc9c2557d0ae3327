"""Stages with several inputs, or with several passes over one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from headrace._src.data.chunks import CHUNK_BYTES, NOTHING, Chunk
from headrace._src.data.cursors import (
    ALL,
    INFINITE,
    UNKNOWN,
    Context,
    Cursor,
    Recipe,
    State,
    attempt,
    invalid,
    reopened,
)
from headrace._src.data.dataset_ops import stage
from headrace._src.data.stages.sources import Slices

_CHOICES_AT_ONCE = 256


class _Chain(Cursor):
    """Goes through the datasets that `_recipe` gives, one after another."""

    saved = ("_finished", "_has_given")

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context, self._finished, self._has_given = context, 0, False
        self._input: Cursor | None = None

    def _recipe(self) -> Recipe | None:
        raise NotImplementedError

    def _produce(self) -> Chunk | None:
        if self._input is None:
            if (recipe := self._recipe()) is None:
                return None
            self._input, self._has_given = recipe.open(self._context), False
        had_given, self._has_given = self._has_given, True  # An error counts as an element.
        if (chunk := self._input.read()) is not None:
            return chunk
        self._input, self._has_given = None, had_given
        self._finished += 1
        return NOTHING

    def state(self) -> State:
        return super().state() | {"input": self._input and self._input.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        if (recipe := self._recipe()) is not None:
            self._input = reopened(recipe, self._context, state["input"])


@stage("ConcatenateDataset")
class Concatenate(_Chain):
    """One cursor serves nested ones too, since a loop may concatenate thousands of datasets."""

    nests = False

    def __init__(self, context: Context, input_dataset: Recipe, another_dataset: Recipe) -> None:
        super().__init__(context)
        self._halves = input_dataset, another_dataset
        self._recipes = [*_pieces(self._halves), None]

    @staticmethod
    def cardinality(input_dataset: Recipe, another_dataset: Recipe) -> int:
        sizes = [x.cardinality for x in _pieces([input_dataset, another_dataset])]
        return INFINITE if INFINITE in sizes else UNKNOWN if UNKNOWN in sizes else sum(sizes)

    def _recipe(self) -> Recipe | None:
        return self._recipes[self._finished]

    def state(self) -> State:
        return super().state() | {"is_flat": True}

    def restore(self, state: State) -> None:
        super().restore(state if "is_flat" in state else _flattened(state, self._halves))


def _halves_of(recipe: Recipe) -> Sequence[Recipe]:
    names = ("input_dataset", "another_dataset") if recipe.kind is Concatenate else ()
    return [recipe.arguments[name] for name in names]


def _pieces(recipes: Sequence[Recipe]) -> Iterator[Recipe]:
    pending = list(reversed(recipes))
    while pending:
        if halves := _halves_of(recipe := pending.pop()):
            pending += reversed(halves)
        else:
            yield recipe


def _flattened(state: State, halves: Sequence[Recipe]) -> State:
    """Older files have a state for each of the nested concatenations."""
    done, inner = state["finished"], state["input"]
    before = len(list(_pieces(halves[:done])))
    if inner is None or not (quarters := _halves_of(halves[done])):
        return state | {"finished": before}
    inner = _flattened(inner, quarters)
    ready, finished = [*state["ready"], *inner["ready"]], before + inner["finished"]
    return state | {"ready": ready, "finished": finished, "input": inner["input"]}


@stage("RepeatDataset")
class Repeat(_Chain):
    def __init__(self, context: Context, input_dataset: Recipe, count: int) -> None:
        super().__init__(context)
        self._repeated, self._count = input_dataset, ALL if count < 0 else count

    @staticmethod
    def cardinality(input_dataset: Recipe, count: int) -> int:
        total = input_dataset.cardinality
        if total == 0 or count == 0:
            return 0
        return INFINITE if count < 0 else total if total < 0 else total * count

    def _recipe(self) -> Recipe | None:
        is_empty = self._count == ALL and self._finished and not self._has_given
        return None if self._finished >= self._count or is_empty else self._repeated

    def _produce(self) -> Chunk | None:
        if issubclass(self._repeated.kind, Slices) and self._input is None:
            return self._several_passes() or super()._produce()
        return super()._produce()

    def _several_passes(self) -> Chunk | None:
        """A few elements in memory are repeated by indexing."""
        whole = Chunk(self._repeated.arguments["components"], self._repeated.cardinality)
        if not 0 < whole.size <= _CHOICES_AT_ONCE:
            return None
        passes = min(whole.fitting_count() // whole.size, self._count - self._finished)
        if passes < 2:
            return None
        self._finished, self._has_given = self._finished + passes, True
        return whole[np.arange(passes * whole.size) % whole.size]


class _Several(Cursor):
    def __init__(self, context: Context, recipes: Sequence[Recipe]) -> None:
        super().__init__()
        self._inputs = [recipe.open(context) for recipe in recipes]

    def state(self) -> State:
        return super().state() | {"inputs": [cursor.state() for cursor in self._inputs]}

    def restore(self, state: State) -> None:
        super().restore(state)
        for cursor, own in zip(self._inputs, state["inputs"], strict=True):
            cursor.restore(own)


@stage("ZipDataset")
class Zip(_Several):
    """An error in one input takes the place of an element of each."""

    def __init__(self, context: Context, input_datasets: Sequence[Recipe]) -> None:
        super().__init__(context, input_datasets)

    @staticmethod
    def cardinality(input_datasets: Sequence[Recipe]) -> int:
        sizes = [recipe.cardinality for recipe in input_datasets]
        finite = (size for size in sizes if size != INFINITE)
        return UNKNOWN if UNKNOWN in sizes else min(finite, default=INFINITE)

    def _produce(self) -> Chunk | None:
        if not all(cursor.fill() for cursor in self._inputs):
            return None
        count = min(cursor.at_hand for cursor in self._inputs) or 1
        parts = [attempt(cursor.read, count) for cursor in self._inputs]
        failures = [part for part in parts if not isinstance(part, Chunk)]
        self._ready += failures[:1]
        return NOTHING if failures else Chunk([x for part in parts for x in part.columns], count)


@stage("DirectedInterleaveDataset")
class Directed(_Several):
    """Takes each element from the input that a selector names."""

    saved = ("_selector", "_drained")

    def __init__(
        self,
        context: Context,
        selector_input_dataset: Recipe,
        data_input_datasets: Sequence[Recipe],
        stop_on_empty_dataset: bool,
    ) -> None:
        super().__init__(context, data_input_datasets)
        self._selector = selector_input_dataset.open(context)
        self._stops_early = stop_on_empty_dataset
        self._drained = [False] * len(self._inputs)

    @staticmethod
    def cardinality(selector_input_dataset: Recipe, data_input_datasets: Sequence[Recipe]) -> int:
        sizes = {x.cardinality for x in (selector_input_dataset, *data_input_datasets)}
        return INFINITE if sizes == {INFINITE} else UNKNOWN

    def _produce(self) -> Chunk | None:
        if (choices := self._selector.read(_CHOICES_AT_ONCE)) is None:
            return None
        parts: list[Chunk] = []
        used = size = 0
        try:
            for choice in choices.columns[0].tolist():
                is_valid = 0 <= choice < len(self._inputs)
                if parts and not (is_valid and self._inputs[choice].at_hand and size < CHUNK_BYTES):
                    break
                has_more = is_valid and self._inputs[choice].fill()
                used += 1
                if not is_valid:
                    raise invalid(f"The choice {choice} is not in [0, {len(self._inputs)})")
                if has_more:
                    parts.append(self._inputs[choice].read(1) or NOTHING)
                    size += parts[-1].nbytes
                    continue
                self._drained[choice] = True
                if self._stops_early or all(self._drained):
                    return None
        finally:
            self._selector.unread(choices[used:])
        return Chunk.joined(parts) if parts else NOTHING
