"""What `tf.shape` gives for a ragged tensor."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph import dispatch
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged.tensor import RaggedTensor, normalize_axis
from headrace._src.ops import casts, shaping


class DynamicRaggedShape:
    """The shape of a ragged tensor. Only an axis whose rows are all alike has a length."""

    def __init__(self, tensor: RaggedTensor, dtype: Any) -> None:
        self._tensor, self.dtype = tensor, dtypes.as_dtype(dtype or dtypes.int32)

    @property
    def rank(self) -> int | None:
        return self._tensor.shape.rank

    def __getitem__(self, axis: int) -> Tensor:
        if not isinstance(axis, int):
            raise TypeError(f"A ragged shape takes one axis as its index, but got {axis!r}.")
        if self.rank is not None and axis >= self.rank:
            raise IndexError(f"A ragged shape of rank {self.rank} has no axis {axis}.")
        x, remaining = self._tensor, normalize_axis(self._tensor, axis)
        while isinstance(x, RaggedTensor) and remaining > 1:
            x, remaining = x.values, remaining - 1
        if not isinstance(x, RaggedTensor):
            return shaping.shape(x, self.dtype)[remaining]
        length = x.uniform_row_length if remaining else x.nrows()
        if length is None:
            raise ValueError(f"Axis {axis} is ragged, so it has no one length.")
        return casts.cast(length, self.dtype)


@dispatch.overload(RaggedTensor, "shape")
def _shape(function: Any, input: Any, out_type: Any = None, name: Any = None) -> Any:
    return DynamicRaggedShape(input, out_type)
