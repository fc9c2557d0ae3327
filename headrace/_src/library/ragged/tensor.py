"""RaggedTensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from headrace._src.core import dtypes, errors, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.namespaces import known_from
from headrace._src.core.settings import behavior
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.default_graph import executing_eagerly_outside_functions
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operand import Operand
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged import dense, indexing, partitions, values as ragged_values
from headrace._src.library.ragged.partitions import as_integers
from headrace._src.library.ragged.values import RaggedTensorValue
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import (
    binary,
    casts,
    coordinates,
    filling,
    joining,
    logic,
    reductions,
    shaping,
)
from headrace._src.ops.coordinates import provided


def as_ragged_or_tensor(x: Any, hint: Any = None) -> Any:
    if isinstance(x, RaggedTensorValue):
        return RaggedTensor.from_nested_row_splits(x.flat_values, x.nested_row_splits)
    return x if isinstance(x, RaggedTensor) else convert(x, hint=hint)


def flat(x: Any) -> Any:
    """The flat values of a RaggedTensor. Anything else is its own."""
    return x.flat_values if isinstance(x, RaggedTensor) else x


def count_rows(x: Any, dtype: Any = dtypes.int64) -> Tensor:
    return x.nrows(dtype) if isinstance(x, RaggedTensor) else coordinates.length(x, dtype)


def _partitioned(
    values: Any, partition: Any, name: Any, validate: bool, to_splits: Callable[..., Tensor]
) -> RaggedTensor:
    """`to_splits` takes the vector `partition` and the number of values."""
    with op_scope(name, "RaggedFromRowPartition", flat(values), partition):
        values = as_ragged_or_tensor(values)
        shapes.with_rank_at_least(as_shape(values.shape), 1, "The values")
        hint = values.row_splits.dtype if isinstance(values, RaggedTensor) else dtypes.int64
        partition = as_integers(partition, "row_partition", hint)
        if isinstance(values, RaggedTensor) and partition.dtype is not hint:
            raise ValueError(f"The row partitions are both {partition.dtype.name} and {hint.name}.")
        count = count_rows(values, partition.dtype)
        splits = to_splits(partition, count)
        return ragged(values, partitions.checked_splits(splits, count) if validate else splits)


def ragged(values: Any, row_splits: Tensor, row_length: int | None = None) -> RaggedTensor:
    """A RaggedTensor from parts that are known to fit. `row_length` is that of every row."""
    return RaggedTensor(values, (row_splits, row_length), internal=True)


@known_from("ops.ragged.ragged_tensor")
class RaggedTensor:
    """Rows that may differ in length: row `i` is `values[row_splits[i]:row_splits[i + 1]]`."""

    __array_ufunc__ = None  # So that `array * ragged` is left to this class.
    __hash__ = object.__hash__

    def __init__(self, values: Any, row_partition: Any, internal: bool = False) -> None:
        if not internal:
            raise ValueError("Make a RaggedTensor with a method such as from_row_lengths.")
        self._values = values
        self._row_splits, self._row_length = row_partition

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        return _partitioned(values, row_splits, name, validate, lambda splits, count: splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        def to_splits(lengths: Tensor, count: Tensor) -> Tensor:
            return partitions.splits_from_lengths(lengths)

        return _partitioned(values, row_lengths, name, validate, to_splits)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        def to_splits(starts: Tensor, count: Tensor) -> Tensor:
            return joining.concat([starts, [count]], 0)

        return _partitioned(values, row_starts, name, validate, to_splits)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: Any = None, validate: bool = True
    ) -> RaggedTensor:
        def to_splits(limits: Tensor, count: Tensor) -> Tensor:
            return joining.pad(limits, [[1, 0]])

        return _partitioned(values, row_limits, name, validate, to_splits)

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: Any = None,
        name: Any = None,
        validate: bool = True,
    ) -> RaggedTensor:
        def to_splits(ids: Tensor, count: Tensor) -> Tensor:
            return partitions.splits_from_ids(ids, nrows, validate)

        return _partitioned(values, value_rowids, name, validate, to_splits)

    @classmethod
    def from_uniform_row_length(
        cls,
        values: Any,
        uniform_row_length: Any,
        nrows: Any = None,
        validate: bool = True,
        name: Any = None,
    ) -> RaggedTensor:
        def to_splits(size: Tensor, count: Tensor) -> Tensor:
            rows = count // binary.maximum(size[0], 1) if nrows is None else nrows
            return filling.range(casts.cast(rows, size.dtype) + 1) * size

        with op_scope(name, "RaggedFromUniformRowLength", flat(values)):
            hint = values.row_splits.dtype if isinstance(values, RaggedTensor) else dtypes.int64
            size = as_integers(uniform_row_length, "uniform_row_length", hint, rank=0)
            result = _partitioned(values, size[None], name, validate, to_splits)
        known = size.spec.constant
        return ragged(result.values, result.row_splits, None if known is None else known.item())

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: Any = None, validate: bool = True
    ) -> Any:
        for splits in reversed(nested_row_splits):
            flat_values = cls.from_row_splits(flat_values, splits, name, validate)
        return flat_values

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: Any = None, validate: bool = True
    ) -> Any:
        for lengths in reversed(nested_row_lengths):
            flat_values = cls.from_row_lengths(flat_values, lengths, name, validate)
        return flat_values

    @classmethod
    def from_nested_value_rowids(
        cls,
        flat_values: Any,
        nested_value_rowids: Any,
        nested_nrows: Any = None,
        name: Any = None,
        validate: bool = True,
    ) -> Any:
        counts = [None] * len(nested_value_rowids) if nested_nrows is None else nested_nrows
        for ids, count in reversed(list(zip(nested_value_rowids, counts, strict=True))):
            flat_values = cls.from_value_rowids(flat_values, ids, count, name, validate)
        return flat_values

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        name: Any = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> RaggedTensor:
        """The rows of `tensor`: whole, cut to `lengths`, or without the `padding` at their ends."""
        with op_scope(name, "RaggedFromTensor", tensor):
            return dense.from_tensor(
                convert(tensor), lengths, padding, ragged_rank, row_splits_dtype
            )

    @classmethod
    def from_sparse(
        cls, st_input: Any, name: Any = None, row_splits_dtype: Any = dtypes.int64
    ) -> RaggedTensor:
        """The rows of a sparse matrix whose entries are packed to the left."""
        sp = SparseTensor.from_value(st_input)
        if sp.shape.rank not in (None, 2):
            raise ValueError(f"from_sparse needs a matrix, but got shape {sp.shape}.")
        with op_scope(name, "RaggedFromSparse", sp.values):
            rows = casts.cast(sp.indices[:, 0], row_splits_dtype)
            result = cls.from_value_rowids(sp.values, rows, sp.dense_shape[0])
            packed = logic.equal(sp.indices, dense.coordinates_of(result))
            message = "each row's entries must start at column 0 and leave no gap, but are at {}"
            return ragged(sp.values, provided(result.row_splits, packed, message, sp.indices))

    @property
    def values(self) -> Any:
        return self._values

    @property
    def row_splits(self) -> Tensor:
        return self._row_splits

    @property
    def flat_values(self) -> Tensor:
        return flat(self._values)

    @property
    def _levels(self) -> list[RaggedTensor]:
        """This tensor, its values, and so on while those are ragged."""
        return [self, *getattr(self._values, "_levels", ())]

    @property
    def nested_row_splits(self) -> tuple[Tensor, ...]:
        return tuple(level.row_splits for level in self._levels)

    @property
    def ragged_rank(self) -> int:
        return len(self._levels)

    @property
    def uniform_row_length(self) -> Tensor | None:
        if self._row_length is None:
            return None
        with op_scope(None, "RaggedUniformRowLength", self._row_splits):
            return convert(self._row_length, self._row_splits.dtype)

    @property
    def dtype(self) -> DType:
        return self._values.dtype

    @property
    def shape(self) -> TensorShape:
        count, inner = shapes.size(self._row_splits.spec.shape), as_shape(self._values.shape)
        rows = None if count is None else count - 1
        return TensorShape(None if inner is None else (rows, self._row_length, *inner[1:]))

    def get_shape(self) -> TensorShape:
        return self.shape

    def nrows(self, out_type: Any = None, name: Any = None) -> Tensor:
        with op_scope(name, "RaggedNRows", self._row_splits):
            return coordinates.length(self._row_splits, out_type or self._row_splits.dtype) - 1

    def row_starts(self, name: Any = None) -> Tensor:
        with op_scope(name, "RaggedRowStarts", self._row_splits):
            return self._row_splits[:-1]

    def row_limits(self, name: Any = None) -> Tensor:
        with op_scope(name, "RaggedRowLimits", self._row_splits):
            return self._row_splits[1:]

    def row_lengths(self, axis: int = 1, name: Any = None) -> Any:
        """The length of each row along `axis`, in the shape of the axes before it."""
        axis = normalize_axis(self, axis)
        with op_scope(name, "RaggedRowLengths", self._row_splits):
            if axis < 2:
                return self.row_limits() - self.row_starts() if axis else self.nrows()
            if isinstance(self._values, RaggedTensor):
                return self.with_values(self._values.row_lengths(axis - 1))
            dims = shaping.shape(self._values, self._row_splits.dtype)
            return self.with_values(filling.fill(dims[: axis - 1], dims[axis - 1]))

    def nested_row_lengths(self, name: Any = None) -> tuple[Tensor, ...]:
        return tuple(level.row_lengths(name=name) for level in self._levels)

    def value_rowids(self, name: Any = None) -> Tensor:
        """For each of the values, the number of its row."""
        ids = apply(coordinates.ROW_IDS, self._row_splits, name=name)
        ids.set_shape(self._values.shape[:1])
        return ids

    def nested_value_rowids(self, name: Any = None) -> tuple[Tensor, ...]:
        return tuple(level.value_rowids(name) for level in self._levels)

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Tensor:
        """The shape of the least dense tensor that holds this one, or its sizes along `axis`."""
        with op_scope(name, "RaggedBoundingBox", self._row_splits):
            dtype = self._row_splits.dtype
            longest = [
                binary.maximum(reductions.reduce_max(level.row_lengths()), 0)
                if level._row_length is None
                else level._row_length
                for level in self._levels
            ]
            inner = shaping.shape(self.flat_values, dtype)[1:]
            dims = joining.concat([[self.nrows(), *longest], inner], 0)
            dims = casts.cast(dims, out_type or dtype)
            if axis is None:
                return dims
            return dims[axis] if isinstance(axis, int) else coordinates.take(dims, axis)

    def with_values(self, new_values: Any) -> RaggedTensor:
        """The same rows over other values."""
        with op_scope(None, "RaggedWithValues", self._row_splits):
            new = as_ragged_or_tensor(new_values)
            old_dims, new_dims = as_shape(self._values.shape), as_shape(new.shape)
            shapes.with_rank_at_least(new_dims, 1, "The new values")
            if old_dims and new_dims:
                shapes.merge_dim(old_dims[0], new_dims[0], "The numbers of old and new values")
            if isinstance(new, RaggedTensor):
                new = new.with_row_splits_dtype(self._row_splits.dtype)
            return ragged(new, self._row_splits, self._row_length)

    def with_flat_values(self, new_values: Any) -> RaggedTensor:
        """The same nested rows over other innermost values."""
        if isinstance(self._values, RaggedTensor):
            new_values = self._values.with_flat_values(new_values)
        return self.with_values(new_values)

    _stored, _with_stored = flat_values, with_flat_values

    def with_row_splits_dtype(self, dtype: Any) -> RaggedTensor:
        if dtypes.as_dtype(dtype) not in dtypes.INDICES:
            raise ValueError(f"Row splits must be int32 or int64, not {dtype!r}.")
        splits = [casts.cast(each, dtype) for each in self.nested_row_splits]
        return self._rebuild([self.flat_values, *splits])

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """The tensor with the axes from `outer_axis` to `inner_axis` flattened into one."""
        outer, inner = normalize_axis(self, outer_axis), normalize_axis(self, inner_axis)
        if outer > inner:
            raise ValueError(f"outer_axis {outer_axis} comes after inner_axis {inner_axis}.")
        with op_scope(None, "RaggedMergeDims", self._row_splits):
            return dense.merge_dims(self, outer, inner)

    def to_tensor(self, default_value: Any = None, name: Any = None, shape: Any = None) -> Tensor:
        """The rows, padded with `default_value` to the bounding shape, or fitted to `shape`."""
        with op_scope(name, "RaggedToTensor", self._row_splits):
            return dense.to_tensor(self, default_value, shape)

    def to_sparse(self, name: Any = None) -> SparseTensor:
        with op_scope(name, "RaggedToSparse", self._row_splits):
            whole = dense.fully_ragged(self)
            dims = self.bounding_shape(out_type=dtypes.int64)
            return SparseTensor(dense.coordinates_of(whole), whole.flat_values, dims)

    def _value(self, use: str) -> RaggedTensorValue:
        parts: list[Any] = self._components()
        if not all(isinstance(part, EagerTensor) for part in parts):
            raise ValueError(f"RaggedTensor.{use} works only in eager mode.")
        return self._fetched([part.numpy() for part in parts])

    def to_list(self) -> list[Any]:
        """The rows as nested lists."""
        return self._value("to_list").to_list()

    def numpy(self) -> np.ndarray:
        """An ordinary array if all rows are equally long, and otherwise an array of the rows."""
        return self._value("numpy")._to_numpy()

    def _components(self) -> list[Tensor]:
        return [self.flat_values, *self.nested_row_splits]

    def _rebuild(self, tensors: Sequence[Any]) -> RaggedTensor:
        result, *nested = tensors
        for level, splits in reversed(list(zip(self._levels, nested, strict=True))):
            result = ragged(result, splits, level._row_length)
        return result

    def _static_key(self) -> Any:
        return RaggedTensor, tuple(level._row_length for level in self._levels)

    def _either(self, other: RaggedTensor) -> RaggedTensor:
        values = self._values._either(other._values) if self.ragged_rank > 1 else self._values
        size = self._row_length if self._row_length == other._row_length else None
        return ragged(values, self._row_splits, size)

    def _check_successor(self, other: RaggedTensor, label: str) -> None:
        if self._either(other)._static_key() != self._static_key():
            raise ValueError(
                f"{label} has shape {self.shape} before the loop, but {other.shape} after an "
                "iteration. Start with one whose rows may vary, as from_row_splits gives"
            )

    def _fetched(self, arrays: Sequence[Any]) -> RaggedTensorValue:
        return ragged_values.from_parts(arrays[0], arrays[1:])

    def _fed(self, value: Any) -> list[Any]:
        if not isinstance(value, RaggedTensorValue):
            raise TypeError(f"expected a RaggedTensorValue, but got {value!r:.100}")
        shapes.merge_dim(self.ragged_rank, value.ragged_rank, "its ragged rank and the value's")
        return [value.flat_values, *value.nested_row_splits]

    def __getitem__(self, key: Any) -> Any:
        with op_scope(None, "RaggedGetItem", self._row_splits):
            return indexing.getitem(self, key)

    def __eq__(self, other: object) -> Any:
        return logic.equal(self, other) if _compares_elements(other) else self is other

    def __ne__(self, other: object) -> Any:
        return logic.not_equal(self, other) if _compares_elements(other) else self is not other

    def __iter__(self) -> Iterator[Any]:
        count = shapes.size(self._row_splits.spec.shape)
        if count is None:
            problem = f"Cannot iterate over a RaggedTensor of shape {self.shape}."
            raise errors.OperatorNotAllowedInGraphError(problem)
        return (self[row] for row in range(count - 1))

    def __bool__(self) -> NoReturn:
        raise TypeError("A RaggedTensor cannot be used as a Python bool.")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("A RaggedTensor is not a dense tensor. Use its to_tensor or flat_values.")

    def __repr__(self) -> str:
        if all(isinstance(part, EagerTensor) for part in self._components()):
            return f"<tf.RaggedTensor {ragged_values.describe(self.numpy())}>"
        return f"tf.RaggedTensor(values={self._values!s}, row_splits={self._row_splits!s})"


def _compares_elements(other: Any) -> bool:
    """In a TF1 graph, a tensor is equal only to itself."""
    return other is not None and behavior.tensor_equality and executing_eagerly_outside_functions()


def normalize_axis(x: Any, axis: Any, extra: int = 0) -> int:
    """`axis` counted from the front, among the axes of `x` and `extra` more."""
    known = convert(axis).spec.constant if isinstance(axis, Operand) else axis
    if known is None or (x.shape.rank is None and known < 0):
        raise ValueError(f"Cannot tell which axis {axis} is of a ragged shape {x.shape}.")
    return (
        int(known) if x.shape.rank is None else shapes.normalize_axis(known, x.shape.rank + extra)
    )


# Each operator calls the dense function, which hands over to its overload.
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_OTHERS = ("lt", "le", "gt", "ge", "neg", "abs", "invert")
for _name in (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_OTHERS):
    setattr(RaggedTensor, f"__{_name}__", getattr(Operand, f"__{_name}__"))
