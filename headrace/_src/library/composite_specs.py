"""The types of sparse and ragged tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import SPEC_OF, TypeSpec
from headrace._src.library.ragged.tensor import RaggedTensor, as_ragged_or_tensor, ragged
from headrace._src.library.sparse.tensor import SparseTensor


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
        if ragged_rank < 1 or (dims is not None and ragged_rank >= len(dims)):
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
        values = Spec(self._dtype, None if dims is None else (None, *dims[depth + 1 :]))
        first = None if dims is None or dims[0] is None else dims[0] + 1
        lengths = [first, *[None] * (depth - 1)]
        return [values, *(Spec(self.row_splits_dtype, (length,)) for length in lengths)]

    def _assemble(self, tensors: Sequence[Tensor]) -> RaggedTensor:
        result: Any = tensors[0]
        for axis in range(self.ragged_rank, 0, -1):
            result = ragged(result, tensors[axis], self._shape[axis] if self._shape else None)
        return result


SPEC_OF[SparseTensor] = SparseTensorSpec.from_value
SPEC_OF[RaggedTensor] = RaggedTensorSpec.from_value
