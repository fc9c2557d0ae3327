"""The types of sparse and ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph.building import convert
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import SPEC_OF, TensorSpec, TypeSpec, type_spec_from_value
from headrace._src.library.ragged.tensor import (
    RaggedTensor,
    as_ragged_or_tensor,
    count_rows,
    flat,
    ragged,
)
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import casts


class SparseTensorSpec(TypeSpec):
    """The type of a SparseTensor, however many values it stores."""

    value_type = SparseTensor

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(shape, dtype)

    @classmethod
    def from_value(cls, value: Any) -> SparseTensorSpec:
        value = value if isinstance(value, SparseTensor) else SparseTensor.from_value(value)
        return cls(value.shape, value.dtype)

    def _component_specs(self) -> list[Spec]:
        rank, index = None if self._shape is None else len(self._shape), dtypes.int64
        return [Spec(index, (None, rank)), Spec(self._dtype, (None,)), Spec(index, (rank,))]

    def _assemble(self, tensors: Sequence[Tensor]) -> SparseTensor:
        result = SparseTensor(*tensors)
        result.set_shape(self._shape)
        return result


class RaggedTensorSpec(TypeSpec):
    """The type of a RaggedTensor. A dimension is unknown where rows may differ in length."""

    value_type = RaggedTensor

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
        flat_values_spec: None = None,
    ) -> None:
        dims = as_shape(shape)
        if flat_values_spec is not None:
            raise NotImplementedError("The flat values' type comes from shape and dtype alone.")
        if ragged_rank is None:
            if dims is None:
                raise ValueError("A RaggedTensorSpec needs a ragged_rank or a shape of known rank.")
            ragged_rank = len(dims) - 1
        if ragged_rank < 0 or (dims is not None and ragged_rank >= len(dims)):
            raise ValueError(f"ragged_rank {ragged_rank} does not fit {shapes.describe(dims)}.")
        self.ragged_rank = ragged_rank
        self.row_splits_dtype: DType = dtypes.as_dtype(row_splits_dtype)
        super().__init__(dims, dtype, ragged_rank, self.row_splits_dtype)

    @classmethod
    def from_value(cls, value: Any) -> RaggedTensorSpec:
        value = as_ragged_or_tensor(value)
        return cls(value.shape, value.dtype, value.ragged_rank, value.row_splits.dtype)

    def _component_specs(self) -> list[Spec]:
        dims, depth = self._shape, self.ragged_rank
        if depth == 0:
            return [Spec(self._dtype, dims)]
        values = Spec(self._dtype, None if dims is None else (None, *dims[depth + 1 :]))
        first = None if dims is None or dims[0] is None else dims[0] + 1
        lengths = [first, *[None] * (depth - 1)]
        return [values, *(Spec(self.row_splits_dtype, (length,)) for length in lengths)]

    def _assemble(self, tensors: Sequence[Tensor]) -> RaggedTensor:
        result: Any = tensors[0]
        for axis in range(self.ragged_rank, 0, -1):
            result = ragged(result, tensors[axis], self._shape[axis] if self._shape else None)
        return result

    # `map_fn` splits each row into dense pieces, and joins like pieces end to end.

    def _piece_specs(self) -> list[TensorSpec]:
        inner = None if self._shape is None else (None, *self._shape[self.ragged_rank + 1 :])
        lengths = TensorSpec([None], self.row_splits_dtype)
        return [TensorSpec(inner, self._dtype), *[lengths] * (self.ragged_rank + 1)]

    def _pieces(self, row: Any) -> list[Tensor]:
        row = as_ragged_or_tensor(row, self._dtype)
        if getattr(row, "ragged_rank", 0) != self.ragged_rank:
            raise ValueError(f"fn must return {self}, but returned {type_spec_from_value(row)}.")
        lengths = [[count_rows(row)], *(row.nested_row_lengths() if self.ragged_rank else ())]
        return [flat(row), *(casts.cast(convert(x), self.row_splits_dtype) for x in lengths)]

    def _from_pieces(self, pieces: Sequence[Tensor]) -> RaggedTensor:
        return RaggedTensor.from_nested_row_lengths(pieces[0], pieces[1:], validate=False)

    def _row_spec(self) -> RaggedTensorSpec:
        shape = None if self._shape is None else self._shape[1:]
        return RaggedTensorSpec(shape, self._dtype, self.ragged_rank - 1, self.row_splits_dtype)


SPEC_OF[SparseTensor] = SparseTensorSpec.from_value
SPEC_OF[RaggedTensor] = RaggedTensorSpec.from_value
