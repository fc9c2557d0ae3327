"""Stages that pass on some of their input's elements, and call no function."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.data.chunks import NOTHING, Chunk, strings
from headrace._src.data.cursors import (
    ALL,
    INFINITE,
    UNKNOWN,
    Context,
    Cursor,
    Recipe,
    Stage,
    State,
    attempt,
    invalid,
    reopened,
    require_positive,
    same_cardinality,
)
from headrace._src.data.dataset_ops import stage
from headrace._src.graph.registry import Spec


@stage("TakeDataset")
class Take(Cursor):
    """It lets its input go with the last element, which frees any threads and files."""

    saved = ("_left",)

    def __init__(self, context: Context, input_dataset: Recipe, count: int) -> None:
        super().__init__()
        self._context, self._recipe = context, input_dataset
        self._input = input_dataset.open(context) if count else None
        self._left = ALL if count < 0 else count

    @staticmethod
    def cardinality(input_dataset: Recipe, count: int) -> int:
        total = input_dataset.cardinality
        if count == 0 or (total == INFINITE and count > 0):
            return count
        return total if count < 0 or total == UNKNOWN else min(total, count)

    def _produce(self) -> Chunk | None:
        chunk = self._input.read(self._left) if self._input else None
        self._left = 0 if chunk is None else self._left - chunk.size
        if not self._left:
            self._input = None
        return chunk

    def state(self) -> State:
        return super().state() | {"input": self._input and self._input.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._input = reopened(self._recipe, self._context, state["input"])


@stage("SkipDataset")
class Skip(Stage):
    saved = ("_input", "_left")

    def __init__(self, context: Context, input_dataset: Recipe, count: int) -> None:
        super().__init__(context, input_dataset)
        self._left, self._ended = count, count < 0

    @staticmethod
    def cardinality(input_dataset: Recipe, count: int) -> int:
        total = input_dataset.cardinality
        return total if total < 0 else 0 if count < 0 else max(0, total - count)

    def _produce(self) -> Chunk | None:
        chunk = self._input.read(self._left or ALL)
        if chunk is None or not self._left:
            return chunk
        self._left -= chunk.size
        return NOTHING


@stage("ShardDataset")
class Shard(Stage):
    saved = ("_input", "_seen")

    def __init__(
        self, context: Context, input_dataset: Recipe, num_shards: int, index: int
    ) -> None:
        super().__init__(context, input_dataset)
        self._count, self._index, self._seen = num_shards, index, 0

    @staticmethod
    def prepare(num_shards: int, index: int, require_non_empty: bool = False) -> None:
        require_positive(num_shards=num_shards)
        if not 0 <= index < num_shards:
            raise ValueError(f"index must be in [0, {num_shards}), but is {index}")
        if require_non_empty:
            raise NotImplementedError("require_non_empty is not implemented")

    @staticmethod
    def cardinality(input_dataset: Recipe, num_shards: int, index: int) -> int:
        total = input_dataset.cardinality
        return total if total < 0 else len(range(index, total, num_shards))

    def _produce(self) -> Chunk | None:
        if (chunk := self._input.read()) is None:
            return None
        first = (self._index - self._seen) % self._count
        self._seen += chunk.size
        return chunk[first :: self._count]


@stage("UniqueDataset")
class Unique(Stage):
    def __init__(self, context: Context, input_dataset: Recipe) -> None:
        super().__init__(context, input_dataset)
        self._seen: set[Any] = set()

    @staticmethod
    def prepare(specs: Sequence[Spec]) -> None:
        if len(specs) != 1 or specs[0].dtype not in (*dtypes.INDICES, dtypes.string):
            raise ValueError("each element must be one tensor of int32, int64 or string")

    def _produce(self) -> Chunk | None:
        if (chunk := self._input.read()) is None:
            return None
        if getattr(chunk.columns[0], "ndim", 0) != 1:
            self._input.unread(chunk[1:])
            if (chunk := chunk[:1].tightened()).columns[0].ndim != 1:
                raise invalid("unique needs elements that are scalars")
        fresh = []
        for position, value in enumerate(chunk.columns[0].tolist()):
            if value not in self._seen:
                self._seen.add(value)
                fresh.append(position)
        return chunk[np.array(fresh, np.intp)]

    def state(self) -> State:
        seen = list(self._seen)
        are_strings = seen and isinstance(seen[0], bytes)
        return super().state() | {"seen": strings(seen) if are_strings else np.array(seen, int)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._seen = set(state["seen"].tolist())


@stage("IgnoreErrorsDataset")
class IgnoreErrors(Stage):
    def __init__(self, context: Context, input_dataset: Recipe, log_warning: bool) -> None:
        super().__init__(context, input_dataset)
        self._warns = log_warning

    def _produce(self) -> Chunk | None:
        result = attempt(self._input.read)
        if not isinstance(result, errors.OpError):
            return result
        if self._warns:
            logging.getLogger("tensorflow").warning("Ignoring an element: %s", result)
        return NOTHING


@stage("AssertCardinalityDataset")
class AssertCardinality(Stage):
    saved = ("_input", "_seen")

    def __init__(self, context: Context, input_dataset: Recipe, cardinality: int) -> None:
        super().__init__(context, input_dataset)
        self._expected, self._seen = cardinality, 0

    cardinality = staticmethod(lambda cardinality: cardinality)

    def _produce(self) -> Chunk | None:
        left = ALL if self._expected == INFINITE else self._expected - self._seen
        chunk = self._input.read(max(1, left))
        if (chunk is None) == (left > 0):
            expected = "no end" if left == ALL else f"{self._expected} elements"
            found = f"ended after {self._seen}" if chunk is None else "has more"
            problem = f"The dataset was said to have {expected}, but it {found}."
            self._ended = True
            raise errors.FailedPreconditionError(None, None, problem)
        self._seen += chunk.size if chunk else 0
        return chunk


@stage(
    *("OptionsDataset", "ModelDataset", "OptimizeDataset", "OptimizeDatasetV2", "FinalizeDataset"),
    *("MaxIntraOpParallelismDataset", "PrivateThreadPoolDataset", "RewriteDataset"),
)
class Unchanged(Stage):
    """The op types that only tune TensorFlow's runtime."""

    vectors = ("optimizations", *(f"optimizations_{x}" for x in ("enabled", "disabled", "default")))

    cardinality = staticmethod(same_cardinality)

    def _produce(self) -> Chunk | None:
        return self._input.read()
