"""Chunks: many elements of a dataset, as one column for each of their components."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

CHUNK_BYTES = 1 << 20
CHUNK_ELEMENTS = 8192
"""A stage that chooses the size of its chunks keeps within both, if it can."""

_OBJECT_BYTES = 48
_SAMPLED_ROWS = 64

Element = list[np.ndarray]
"""An array for each component. Sparse and ragged tensors and datasets are variants."""
Rows = Sequence[np.ndarray] | np.ndarray


class Loose:
    """A column whose rows may differ in shape. Any other column is an array of the rows."""

    __slots__ = ("rows",)

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    @staticmethod
    def of(rows: Rows) -> Loose:
        return Loose(np.fromiter(rows, object, len(rows)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        """As with an array, `[n, ...]` is a row, and a slice or a vector gives a column."""
        return self.rows[index[0]] if type(index) is tuple else Loose(self.rows[index])


Column = Any
"""An array, or Loose."""


class Chunk:
    """Its arrays are shared freely, so nothing may change them."""

    __slots__ = ("columns", "size")

    def __init__(self, columns: Sequence[Column], size: int | None = None) -> None:
        self.columns = columns
        self.size = len(columns[0]) if size is None else size

    @staticmethod
    def of(elements: Sequence[Element]) -> Chunk:
        return Chunk([column_of(rows) for rows in zip(*elements, strict=True)], len(elements))

    @staticmethod
    def joined(chunks: Sequence[Chunk]) -> Chunk:
        if len(chunks) == 1:
            return chunks[0]
        columns = zip(*(chunk.columns for chunk in chunks), strict=True)
        return Chunk(list(map(_joined, columns)), sum(chunk.size for chunk in chunks))

    def __getitem__(self, index: slice | np.ndarray) -> Chunk:
        """The elements in a slice, or at a vector of positions."""
        size = len(range(self.size)[index] if isinstance(index, slice) else index)
        return Chunk([column[index] for column in self.columns], size)

    def element(self, position: int) -> Element:
        return [column[position, ...] for column in self.columns]

    def elements(self) -> list[Element]:
        return list(map(self.element, range(self.size)))

    def tightened(self) -> Chunk:
        """The same elements, with an array for each column whose rows are all alike."""
        columns = [column_of(x.rows) if type(x) is Loose else x for x in self.columns]
        return Chunk(columns, self.size)

    @property
    def is_dense(self) -> bool:
        return Loose not in map(type, self.columns)

    @property
    def nbytes(self) -> int:
        return sum(map(bytes_in, self.columns))

    def fitting_count(self, room: int = CHUNK_BYTES) -> int:
        """How many elements like these a chunk should have: a power of two, so shapes recur."""
        fitting = room * self.size // max(1, self.nbytes)
        return min(CHUNK_ELEMENTS, 1 << max(0, fitting.bit_length() - 1))


NOTHING = Chunk((), 0)


def boxed(value: Any) -> np.ndarray:
    """The scalar tensor of a string, a variant or a resource."""
    box = np.empty((), object)
    box[()] = value
    return box


def strings(items: Sequence[bytes]) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def rows_of(column: Column) -> Rows:
    return column.rows if type(column) is Loose else [column[n, ...] for n in range(len(column))]


def loosened(column: Column) -> Loose:
    return column if type(column) is Loose else Loose.of(rows_of(column))


def column_of(rows: Rows) -> Column:
    first = rows[0]
    if len(rows) == 1:
        return first[None]
    if any(row.shape != first.shape for row in rows):
        return Loose.of(rows)
    return np.stack(list(rows)) if first.dtype.hasobject else np.array(list(rows))


def _joined(columns: Sequence[Column]) -> Column:
    first = columns[0]
    if all(type(x) is not Loose and x.shape[1:] == first.shape[1:] for x in columns):
        return np.concatenate(columns)
    return Loose(np.concatenate([loosened(column).rows for column in columns]))


def bytes_in(column: Column) -> int:
    """About how much memory a column takes."""
    if type(column) is Loose:
        return sum(map(bytes_in, column.rows))
    if not (column.dtype.hasobject and column.size):
        return column.nbytes
    sample = (
        (column[:: 1 + len(column) // _SAMPLED_ROWS] if column.ndim else column).ravel().tolist()
    )
    sizes = (
        map(len, sample) if type(sample[0]) is bytes else (getattr(x, "nbytes", 0) for x in sample)
    )
    return (sum(sizes) // len(sample) + _OBJECT_BYTES) * column.size
