"""How to parse one feature of an example."""

from __future__ import annotations

from collections import namedtuple
from typing import Any, NamedTuple, Self

from headrace._src.core import dtypes
from headrace._src.formats.example_columns import KINDS


class FixedLenFeature(NamedTuple):
    """A dense tensor. With no `default_value`, every example must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """A list of any length, parsed as a SparseTensor."""

    dtype: Any


class FixedLenSequenceFeature(NamedTuple):
    """Any number of tensors of one shape. A batch is padded to its longest with `default_value`."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class SparseFeature(NamedTuple):
    """A SparseTensor of shape `size`, from a feature of values and one of indices for each axis."""

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class RaggedFeature(
    namedtuple("RaggedFeature", "dtype value_key partitions row_splits_dtype validate")
):
    """A RaggedTensor. Each of `partitions`, outermost first, cuts the values into rows."""

    class RowSplits(NamedTuple):
        """The feature `key` has where each row starts, and then where the last ends."""

        key: str

    class RowLengths(NamedTuple):
        """The feature `key` has the length of each row."""

        key: str

    class RowStarts(NamedTuple):
        """The feature `key` has where each row starts."""

        key: str

    class RowLimits(NamedTuple):
        """The feature `key` has where each row ends."""

        key: str

    class ValueRowIds(NamedTuple):
        """The feature `key` has the row of each value."""

        key: str

    class UniformRowLength(NamedTuple):
        """Every row has this length."""

        length: int

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Any = (),
        row_splits_dtype: Any = dtypes.int32,
        validate: bool = False,
    ) -> Self:
        dtype, row_splits_dtype = dtypes.as_dtype(dtype), dtypes.as_dtype(row_splits_dtype)
        if value_key is not None and not (isinstance(value_key, str) and value_key):
            raise ValueError(f"value_key must be a feature's name, but is {value_key!r}.")
        if dtype not in KINDS:
            raise ValueError(f"dtype must be float32, int64 or string, not {dtype.name}.")
        if row_splits_dtype not in dtypes.INDICES:
            raise ValueError(
                f"row_splits_dtype must be int32 or int64, not {row_splits_dtype.name}."
            )
        kinds = cls.RowSplits, cls.RowLengths, cls.RowStarts, cls.RowLimits, cls.ValueRowIds
        for partition in partitions:
            if not isinstance(partition, (*kinds, cls.UniformRowLength)):
                raise TypeError(
                    f"A partition is such as RaggedFeature.RowLengths, not {partition!r}."
                )
        return super().__new__(cls, dtype, value_key, partitions, row_splits_dtype, validate)
