"""Ragged values outside any graph: NumPy arrays and nested lists."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes


class RaggedTensorValue:
    """What a session gives for a RaggedTensor, and what one is fed."""

    def __init__(self, values: Any, row_splits: Any) -> None:
        is_vector = isinstance(row_splits, np.ndarray) and row_splits.ndim == 1
        if not (is_vector and row_splits.dtype in (np.int32, np.int64)):
            raise TypeError(f"row_splits must be an int32 or int64 vector, not {row_splits!r:.80}.")
        if not isinstance(values, (np.ndarray, RaggedTensorValue)):
            raise TypeError(f"values must be an array or a RaggedTensorValue, not {values!r:.80}.")
        self.values: Any = values
        self.row_splits = row_splits

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def flat_values(self) -> np.ndarray:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[np.ndarray, ...]:
        return (self.row_splits, *getattr(self.values, "nested_row_splits", ()))

    @property
    def ragged_rank(self) -> int:
        return len(self.nested_row_splits)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (len(self.row_splits) - 1, None, *self.values.shape[1:])

    def to_list(self) -> list[Any]:
        """The rows as nested lists."""
        items = self.values.tolist() if self.ragged_rank == 1 else self.values.to_list()
        return _cut(items, self.row_splits)

    def _to_numpy(self) -> np.ndarray:
        """An ordinary array if all rows are equally long, and otherwise an array of the rows."""
        items = self.values if self.ragged_rank == 1 else self.values._to_numpy()
        lengths = set(np.diff(self.row_splits).tolist())
        if len(lengths) < 2:
            return items.reshape((self.shape[0], max(lengths, default=0), *items.shape[1:]))
        return np.fromiter(_cut(items, self.row_splits), object)

    def __str__(self) -> str:
        return f"<tf.RaggedTensorValue {self.to_list()}>"

    def __repr__(self) -> str:
        text = f"tf.RaggedTensorValue(values={self.values!r}, row_splits={self.row_splits!r})"
        return " ".join(text.split())


def _cut(items: Any, splits: np.ndarray) -> list[Any]:
    return [items[start:end] for start, end in itertools.pairwise(splits.tolist())]


def from_parts(flat_values: Any, nested_row_splits: Sequence[np.ndarray]) -> Any:
    for splits in reversed(nested_row_splits):
        flat_values = RaggedTensorValue(flat_values, splits)
    return flat_values


def describe(x: Any) -> str:
    """Rows as NumPy lays them out, with no padding of the numbers."""
    if not isinstance(x, np.ndarray):
        return str(x)
    return (
        np.array2string(x, separator=", ", formatter={"all": describe})
        if x.size
        else str(x.tolist())
    )


def _is_list(x: Any) -> bool:
    return isinstance(x, (list, tuple)) or np.ndim(x) > 0


def split_lists(
    pylist: Any, ragged_rank: int | None, inner_shape: Any, splits_dtype: Any
) -> tuple[Any, tuple[int, ...] | None, list[np.ndarray]]:
    """The flat values of nested lists, the shape that they must take, and the row splits."""
    if not _is_list(pylist):
        if ragged_rank or inner_shape:
            raise ValueError(f"The scalar {pylist!r} has no ragged or inner dimensions.")
        return pylist, None, []
    levels = [list(pylist)]
    while any(kinds := [_is_list(item) for item in levels[-1]]):
        if not all(kinds):
            raise ValueError("All the scalars must be nested equally deep.")
        levels.append([item for row in levels[-1] for item in row])
    if ragged_rank is None:
        ragged_rank = max(len(levels) - 1 - len(inner_shape or ()), 0)
    if ragged_rank < 0 or (ragged_rank >= len(levels) and levels[-1]):
        raise ValueError(f"ragged_rank {ragged_rank} does not fit lists {len(levels)} deep.")
    levels += [[]] * (ragged_rank + 1 - len(levels))
    inner = _inner_shape(levels[ragged_rank:], inner_shape)
    dtype = dtypes.as_dtype(splits_dtype).numpy
    splits = [np.cumsum([0, *map(len, level)], dtype=dtype) for level in levels[:ragged_rank]]
    return levels[-1], (len(levels[ragged_rank]), *inner), splits


def _inner_shape(levels: Sequence[list[Any]], expected: Any) -> tuple[int, ...]:
    lengths = [set(map(len, level)) for level in levels[:-1]]
    if any(len(each) > 1 for each in lengths):
        raise ValueError("The dimensions inside the ragged ones must not vary in size.")
    found = tuple(each.pop() for each in lengths)
    if expected is None:
        return found
    if found != (tuple(expected) if levels[-1] else tuple(expected)[: len(found)]):
        raise ValueError(f"inner_shape is {tuple(expected)}, but the values have shape {found}.")
    return tuple(expected)


def constant_value(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    row_splits_dtype: Any = "int64",
) -> Any:
    """Nested lists as a RaggedTensorValue, or as an array if no dimension is ragged."""
    items, shape, splits = split_lists(pylist, ragged_rank, inner_shape, row_splits_dtype)
    flat = np.array(items, dtype.numpy if isinstance(dtype, dtypes.DType) else dtype)
    return from_parts(flat if shape is None else flat.reshape(shape), splits)
