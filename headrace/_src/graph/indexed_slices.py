"""A tensor that is zero but for some rows: the gradient of a gather."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.graph import Graph
from headrace._src.graph.operand import OPERATORS
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


class IndexedSlices:
    """Stands for the tensor whose row `r` is the sum of `values[i]` where `indices[i] == r`."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values = values
        self.indices = indices
        self.dense_shape = dense_shape

    @property
    def name(self) -> str:
        return self.values.name

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        if isinstance(self.dense_shape, Tensor):
            return TensorShape(self.dense_shape.spec.as_shape())
        return TensorShape(self.dense_shape)

    @property
    def op(self) -> Operation:
        return self.values.op

    @property
    def graph(self) -> Graph:
        return self.values.graph

    @property
    def device(self) -> str:
        return self.values.device

    def consumers(self) -> list[Operation]:
        return self.values.consumers()

    def _as_tensor(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError(f"Cannot convert {self} to a tensor: it has no dense_shape.")
        return OPERATORS["densify"](self)

    def _components(self) -> list[Any]:
        shape = [] if self.dense_shape is None else [self.dense_shape]
        return [self.values, self.indices, *shape]

    def _rebuild(self, tensors: Sequence[Any]) -> IndexedSlices:
        return IndexedSlices(*tensors)

    def _static_key(self) -> Hashable:
        return IndexedSlices

    def _fetched(self, arrays: Sequence[Any]) -> IndexedSlicesValue:
        return IndexedSlicesValue(*[*arrays, None][:3])

    def _fed(self, value: Any) -> list[Any]:
        return list(value)[: len(self._components())]

    def __neg__(self) -> IndexedSlices:
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __str__(self) -> str:
        shape = "" if self.dense_shape is None else f", dense_shape={self.dense_shape}"
        return f"IndexedSlices(indices={self.indices}, values={self.values}{shape})"
