"""Lookup tables, with the old op types, whose handles were strings, and the anonymous ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.lookup import access, creation
from headrace._src.saving.translation import reads


def _read_table(definition: OpDef) -> None:
    old_type = definition.name.removesuffix("V2")

    @reads(old_type, f"Anonymous{old_type}")
    def make(*keys: Tensor, key_dtype: DType, **attrs: Any) -> Tensor:
        constants = [key.spec.constant for key in keys]
        if any(constant is None for constant in constants):
            raise NotImplementedError("it is implemented only for reserved keys that are constants")
        if len(constants) == 1:
            constants.append(_unlikely_key(constants[0]))
        return creation.new_table(definition, *constants, key_dtype=key_dtype, **attrs)

    @reads(definition.name)
    def make_outside(*keys: Tensor, key_dtype: DType, **attrs: Any) -> Any:
        """In eager mode, or for a function, the node cannot be taken as it is."""
        graph = get_default_graph()
        if not executing_eagerly() and all(getattr(key, "graph", None) is graph for key in keys):
            return NotImplemented
        return make(*keys, key_dtype=key_dtype, **attrs)


def _unlikely_key(empty_key: Any) -> np.ndarray:
    """The first dense tables could not delete, and so had no deleted_key."""
    if empty_key.dtype == object:
        return np.array(empty_key + b"\xff deleted", object)
    lowest = np.iinfo(empty_key.dtype).min
    return np.where(empty_key == lowest, lowest + 1, lowest).astype(empty_key.dtype)


def _read_old_type(definition: OpDef) -> None:
    @reads(definition.name.removesuffix("V2"))
    def make(*inputs: Tensor, **attrs: Any) -> Any:
        return apply(definition, *inputs, **attrs)


@reads("LookupTableFind", "LookupTableFindV2")
def _find(table_handle: Tensor, keys: Tensor, default_value: Tensor) -> Tensor:
    return access.find(table_handle, keys, default_value)


for _table in (creation.STATIC, creation.MUTABLE, creation.MUTABLE_OF_TENSORS, creation.DENSE):
    _read_table(_table)
for _access in (access.SIZE, access.EXPORT, access.INSERT, access.IMPORT, access.INITIALIZE):
    _read_old_type(_access)
_read_old_type(access.INITIALIZE_FROM_FILE)
