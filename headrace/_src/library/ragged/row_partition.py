"""`tf.experimental.RowPartition`: where a ragged tensor's rows end, without its values."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import partitions
from headrace._src.ops import casts, filling, joining
from headrace._src.ops.coordinates import length, take


def _integers(value: Any, name: str, dtype: Any, hint: Any, rank: int = 1) -> Tensor:
    tensor = partitions.as_integers(value, name, dtype or hint or dtypes.int64, rank)
    return casts.cast(tensor, dtype or tensor.dtype)


class RowPartition:
    """A division of a run of values into rows. The `from_` methods make one."""

    def __init__(self, row_splits: Tensor) -> None:
        self._splits = row_splits

    @classmethod
    def from_row_splits(
        cls, row_splits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        splits = _integers(row_splits, "row_splits", dtype, dtype_hint)
        return cls(partitions.checked_splits(splits, splits[-1]) if validate else splits)

    @classmethod
    def from_row_lengths(
        cls, row_lengths: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        lengths = _integers(row_lengths, "row_lengths", dtype, dtype_hint)
        return cls.from_row_splits(partitions.splits_from_lengths(lengths), validate)

    @classmethod
    def from_row_limits(
        cls, row_limits: Any, validate: bool = True, dtype: Any = None, dtype_hint: Any = None
    ) -> RowPartition:
        limits = _integers(row_limits, "row_limits", dtype, dtype_hint)
        return cls.from_row_splits(joining.pad(limits, [[1, 0]]), validate)

    @classmethod
    def from_row_starts(
        cls,
        row_starts: Any,
        nvals: Any,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        starts = _integers(row_starts, "row_starts", dtype, dtype_hint)
        end = _integers(nvals, "nvals", starts.dtype, None, rank=0)
        return cls.from_row_splits(joining.concat([starts, [end]], 0), validate)

    @classmethod
    def from_value_rowids(
        cls,
        value_rowids: Any,
        nrows: Any = None,
        validate: bool = True,
        dtype: Any = None,
        dtype_hint: Any = None,
    ) -> RowPartition:
        ids = _integers(value_rowids, "value_rowids", dtype, dtype_hint)
        return cls(partitions.splits_from_ids(ids, nrows, validate))

    @property
    def dtype(self) -> DType:
        return self._splits.dtype

    def with_dtype(self, dtype: Any) -> RowPartition:
        return RowPartition(casts.cast(self._splits, dtype))

    def row_splits(self) -> Tensor:
        return self._splits

    def row_starts(self) -> Tensor:
        return self._splits[:-1]

    def row_limits(self) -> Tensor:
        return self._splits[1:]

    def row_lengths(self) -> Tensor:
        return self.row_limits() - self.row_starts()

    def value_rowids(self) -> Tensor:
        return partitions.row_splits_to_segment_ids(self._splits)

    def offsets_in_rows(self) -> Tensor:
        return filling.range(self.nvals()) - take(self._splits, self.value_rowids())

    def nrows(self) -> Tensor:
        return length(self._splits, self.dtype) - 1

    def nvals(self) -> Tensor:
        return self._splits[-1]
