"""Stages that stack elements, or take them apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from headrace._src.core import errors, shapes
from headrace._src.data.chunks import NOTHING, Chunk, Column, Element, Loose, rows_of
from headrace._src.data.cursors import (
    ALL,
    INFINITE,
    INTERRUPTIONS,
    UNKNOWN,
    Context,
    Recipe,
    Stage,
    attempt,
    invalid,
    require_positive,
)
from headrace._src.data.dataset_ops import stage
from headrace._src.data.sparse_variants import pack_sparse

_UNEVEN_AT_ONCE = 16


@stage("BatchDataset", "BatchDatasetV2", "ParallelBatchDataset")
class Batch(Stage):
    """As in TensorFlow, an error takes the place of the batch that was being filled."""

    saved: ClassVar[tuple[str, ...]] = ("_input", "_parts", "_held")

    def __init__(
        self, context: Context, input_dataset: Recipe, batch_size: int, drop_remainder: bool = False
    ) -> None:
        super().__init__(context, input_dataset)
        self._size, self._drops = batch_size, drop_remainder
        self._parts: list[Chunk] = []
        self._held = 0

    @staticmethod
    def prepare(batch_size: int) -> Any:
        require_positive(batch_size=batch_size)

    @staticmethod
    def cardinality(input_dataset: Recipe, batch_size: int, drop_remainder: bool = False) -> int:
        total = input_dataset.cardinality
        return (
            total if total < 0 else (total + (batch_size - 1) * (not drop_remainder)) // batch_size
        )

    def _produce(self) -> Chunk | None:
        try:
            chunk = self._input.read(self._size - self._held if self._held else ALL)
        except errors.OpError as error:
            if not isinstance(error, INTERRUPTIONS):
                self._parts, self._held = [], 0
            raise
        if chunk is not None and chunk.size >= self._size:
            return self._whole_batches(chunk)
        if chunk is not None:
            self._parts.append(chunk)
            self._held += chunk.size
            if self._held < self._size:
                return NOTHING
        parts, self._parts, self._held = self._parts, [], 0
        if not parts or (chunk is None and self._drops):
            return None
        return self._one_batch(Chunk.joined(parts))

    def _whole_batches(self, chunk: Chunk) -> Chunk:
        size, is_plain = self._size, self._only_stacks(chunk)
        count = chunk.size // size if is_plain else min(chunk.size // size, _UNEVEN_AT_ONCE)
        self._input.unread(chunk[count * size :])
        if is_plain:
            columns = [x[: count * size].reshape(count, size, *x.shape[1:]) for x in chunk.columns]
            return Chunk(columns, count)
        self._ready += [attempt(self._one_batch, chunk[n * size :][:size]) for n in range(count)]
        return NOTHING

    def _only_stacks(self, chunk: Chunk) -> bool:
        return chunk.is_dense

    def _one_batch(self, chunk: Chunk) -> Chunk:
        return Chunk([x[None] for x in self._stack(chunk)], 1)

    def _stack(self, chunk: Chunk) -> Element:
        columns = list(chunk.tightened().columns)
        for position, column in enumerate(columns):
            if type(column) is Loose:
                first = column.rows[0].shape
                other = next(row.shape for row in column.rows if row.shape != first)
                raise invalid(
                    f"Cannot batch tensors with different shapes in component {position}: "
                    f"{list(first)} and {list(other)}. Use padded_batch or ragged_batch"
                )
        return columns


@stage("PaddedBatchDataset", "PaddedBatchDatasetV2")
class PaddedBatch(Batch):
    vectors = ("padded_shapes",)

    def __init__(
        self,
        context: Context,
        input_dataset: Recipe,
        batch_size: int,
        padded_shapes: Sequence[np.ndarray],
        padding_values: Sequence[np.ndarray],
        drop_remainder: bool = False,
    ) -> None:
        super().__init__(context, input_dataset, batch_size, drop_remainder)
        self._shapes, self._values = [x.tolist() for x in padded_shapes], padding_values

    @staticmethod
    def prepare(  # type: ignore[override]
        batch_size: int, padded_shapes: Sequence[np.ndarray], padding_values: Sequence[np.ndarray]
    ) -> None:
        require_positive(batch_size=batch_size)
        for shape, value in zip(padded_shapes, padding_values, strict=True):
            shapes.with_rank(shape.shape, 1, "a padded shape")
            shapes.with_rank(value.shape, 0, "a padding value")

    def _only_stacks(self, chunk: Chunk) -> bool:
        return chunk.is_dense and all(
            column.ndim == len(dims) + 1
            and all(dim in (-1, size) for dim, size in zip(dims, column.shape[1:], strict=True))
            for column, dims in zip(chunk.columns, self._shapes, strict=True)
        )

    def _stack(self, chunk: Chunk) -> Element:
        return list(map(_padded, chunk.columns, self._shapes, self._values))


def _bounding_shape(found: set[tuple[int, ...]], wanted: Sequence[int]) -> list[int]:
    """`wanted`, with the greatest size found in the place of each -1."""
    for shape in found:
        if len(shape) != len(wanted) or any(0 <= a < b for a, b in zip(wanted, shape, strict=True)):
            problem = f"An element of shape {list(shape)} does not fit in {list(wanted)}."
            is_long = len(shape) == len(wanted)
            raise (errors.DataLossError if is_long else errors.InvalidArgumentError)(
                None, None, problem
            )
    return [dim if dim >= 0 else max(x[axis] for x in found) for axis, dim in enumerate(wanted)]


def _padded(column: Column, wanted: Sequence[int], padding: np.ndarray) -> np.ndarray:
    found = [row.shape for row in column.rows] if type(column) is Loose else [column.shape[1:]]
    result = np.full((len(column), *_bounding_shape(set(found), wanted)), padding, padding.dtype)
    if type(column) is not Loose:
        result[tuple(map(slice, column.shape))] = column
    elif len(wanted) == 1:
        result[np.arange(result.shape[1]) < np.array(found)] = np.concatenate(column.rows.tolist())
    else:
        for position, row in enumerate(column.rows):
            result[position, ...][tuple(map(slice, row.shape))] = row
    return result


@stage("DenseToSparseBatchDataset")
class SparseBatch(Batch):
    vectors = ("row_shape",)

    def __init__(
        self, context: Context, input_dataset: Recipe, batch_size: int, row_shape: np.ndarray
    ) -> None:
        super().__init__(context, input_dataset, batch_size)
        self._row_shape = row_shape.ravel().tolist()

    def _only_stacks(self, chunk: Chunk) -> bool:
        return False

    def _stack(self, chunk: Chunk) -> Element:
        rows = rows_of(chunk.columns[0])
        dims = [len(rows), *_bounding_shape({row.shape for row in rows}, self._row_shape)]
        indices = [np.argwhere(np.ones((1, *row.shape), bool)) for row in rows]
        for position, own in enumerate(indices):
            own[:, 0] = position
        values = np.concatenate([row.ravel() for row in rows])
        return [pack_sparse(np.concatenate(indices), values, np.array(dims, np.int64))]


@stage("UnbatchDataset")
class Unbatch(Stage):
    @staticmethod
    def cardinality(input_dataset: Recipe) -> int:
        total, specs = input_dataset.cardinality, input_dataset.arguments.get("specs", ())
        size = next((x.shape[0] for x in specs if x.shape and x.shape[0] is not None), None)
        return UNKNOWN if size is None else total if total < 0 else total * size

    def _produce(self) -> Chunk | None:
        if (chunk := self._input.read()) is None:
            return None
        if not (chunk.is_dense and _can_unbatch(chunk)):
            self._input.unread(chunk[1:])
            if not _can_unbatch(chunk := chunk[:1].tightened()):
                found = [list(x.shape[1:]) for x in chunk.columns]
                raise invalid(f"To unbatch, all components need one first dimension: got {found}")
        count = chunk.size * chunk.columns[0].shape[1]
        return Chunk([x.reshape(count, *x.shape[2:]) for x in chunk.columns], count)


def _can_unbatch(chunk: Chunk) -> bool:
    sizes = {x.shape[1:2] for x in chunk.columns}
    return len(sizes) == 1 and sizes != {()}


@stage("RebatchDatasetV2")
class Rebatch(Batch):
    """Its batches take each of the sizes in turn."""

    saved = (*Batch.saved, "_given")
    vectors = ("batch_sizes",)

    def __init__(
        self, context: Context, input_dataset: Recipe, batch_sizes: np.ndarray, drop_remainder: bool
    ) -> None:
        super().__init__(context, Recipe(Unbatch, input_dataset=input_dataset), 1, drop_remainder)
        self._sizes, self._given = batch_sizes.ravel().tolist(), 0

    @staticmethod
    def prepare(batch_sizes: np.ndarray) -> None:  # type: ignore[override]
        require_positive(batch_size=batch_sizes.min() if batch_sizes.size else 0)

    @staticmethod
    def cardinality(input_dataset: Recipe) -> int:  # type: ignore[override]
        return INFINITE if input_dataset.cardinality == INFINITE else UNKNOWN

    def _produce(self) -> Chunk | None:
        self._size = self._sizes[self._given % len(self._sizes)]
        chunk = super()._produce()
        self._given += chunk.size if chunk else 0
        return chunk

    def _whole_batches(self, chunk: Chunk) -> Chunk:
        if len(set(self._sizes)) == 1:
            return super()._whole_batches(chunk)
        self._input.unread(chunk[self._size :])
        return self._one_batch(chunk[: self._size])
