"""What all the table classes share."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged.tensor import RaggedTensor
from headrace._src.library.resources import TrackableResource
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops.lookup import access, creation


class LookupInterface(TrackableResource):
    """A table lives as long as something refers to it, so an anonymous one is like any other."""

    def __init__(self, key_dtype: Any, value_dtype: Any, name: str) -> None:
        super().__init__()
        self._key_dtype = dtypes.as_dtype(key_dtype)
        self._value_dtype = dtypes.as_dtype(value_dtype)
        self._name = name
        # TensorFlow takes all the ops of one shared name, in any graph, for one table.
        self._shared_name = f"hash_table_{uuid.uuid4()}"

    @property
    def key_dtype(self) -> DType:
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        return self._value_dtype

    @property
    def name(self) -> str:
        """The name of the table's op, without its scope."""
        op = getattr(self.resource_handle, "op", None)
        return (op.name if op else self._name).rpartition("/")[2]

    def lookup(self, keys: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define lookup.")

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    def size(self, name: str | None = None) -> Tensor:
        """The number of keys."""
        with self._scope(name, "Size"):
            return apply(access.SIZE, self.resource_handle)

    def _new_table(self, definition: OpDef, *inputs: Any, **attrs: Any) -> Tensor:
        attrs |= {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}
        return creation.new_table(
            definition, *inputs, name=self._name, shared_name=self._shared_name, **attrs
        )

    def _scope(self, name: str | None, action: str) -> AbstractContextManager[str]:
        return op_scope(name, f"{self.name}_{action}", self.resource_handle)

    def _export(self, name: str | None) -> tuple[Tensor, Tensor]:
        with self._scope(name, "Export"):
            keys, values = apply(
                access.EXPORT, self.resource_handle, Tkeys=self.key_dtype, Tvalues=self.value_dtype
            )
        return keys, values

    def _as_keys(self, keys: Any) -> Tensor:
        return typed(keys, self.key_dtype, "keys")


def typed(value: Any, dtype: DType, name: str) -> Tensor:
    """`value` as a tensor, which must be of the table's `dtype`."""
    tensor = convert(value, name=name, hint=dtype)
    if tensor.dtype is not dtype:
        raise TypeError(f"The table's {name} are {dtype.name}, but these are {tensor.dtype.name}.")
    return tensor


def map_keys(function: Callable[[Any], Tensor], keys: Any) -> Any:
    """Applies `function` to dense keys, or to the elements of sparse or ragged ones."""
    if isinstance(keys, RaggedTensor):
        return keys.with_flat_values(function(keys.flat_values))
    if isinstance(keys, SparseTensor):
        return keys.with_values(function(keys.values))
    return function(keys)
