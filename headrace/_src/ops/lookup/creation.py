"""The ops that are tables. Each is a variable, whose value is a 0-d array that holds the table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply, convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.lookup.dense_table import MAX_INITIAL_BUCKETS, DenseTable
from headrace._src.ops.lookup.tables import StaticTable, Table
from headrace._src.ops.resources import HANDLE, eager_handle, new_object

_KEY_DTYPES = dtypes.INTEGERS | {dtypes.string}
_NAMING = {"container": "", "shared_name": "", "use_node_name_sharing": False}


def _define(
    op_type: str, inputs: str, infer: Callable[..., Spec], make: Callable[..., Table], **attrs: Any
) -> OpDef:
    def new_state(*constants: np.ndarray, **given: Any) -> np.ndarray:
        settings = {name: value for name, value in given.items() if name not in _NAMING}
        return np.array(make(*constants, **settings), object)

    return define(
        OpDef(
            op_type,
            inputs,
            infer,
            None,
            no_gradient,
            attrs=_NAMING | attrs,
            effect=Effect.VARIABLE,
            new_state=new_state,
        )
    )


def _infer(*, key_dtype: DType, value_dtype: DType, value_shape: Any = (), **naming: Any) -> Spec:
    if key_dtype not in _KEY_DTYPES:
        raise TypeError(f"a table's keys must be integers or strings, not {key_dtype.name}")
    if not shapes.is_known(value_shape):
        raise ValueError(f"value_shape must be known, but is {shapes.describe(value_shape)}")
    return HANDLE


def _infer_scalars(*, key_dtype: DType, value_dtype: DType, **naming: Any) -> Spec:
    return _infer(key_dtype=key_dtype, value_dtype=value_dtype)


def _infer_dense(
    empty_key: Spec,
    deleted_key: Spec,
    *,
    key_dtype: DType,
    value_dtype: DType,
    initial_num_buckets: int,
    max_load_factor: float,
    **others: Any,
) -> Spec:
    empty, deleted, count = empty_key.constant, deleted_key.constant, initial_num_buckets
    if empty is None or deleted is None:
        raise ValueError("empty_key and deleted_key must be constants")
    if empty_key.dtype is not key_dtype:
        raise TypeError(f"empty_key must be {key_dtype.name}, but is {empty_key.dtype.name}")
    if empty.ndim > 1 or empty.shape != deleted.shape or np.array_equal(empty, deleted):
        raise ValueError("empty_key and deleted_key must be unequal scalars or vectors of one size")
    if not 4 <= count <= MAX_INITIAL_BUCKETS or count.bit_count() != 1:
        raise ValueError(f"initial_num_buckets must be a power of 2 from 4 to 2**32, not {count}")
    if not 0.001 <= max_load_factor < 1:
        raise ValueError(f"max_load_factor must be from 0.001 to below 1, not {max_load_factor}")
    return _infer(key_dtype=key_dtype, value_dtype=value_dtype, **others)


def _dense_table(
    empty_key: np.ndarray,
    deleted_key: np.ndarray,
    *,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: tuple[int, ...],
    initial_num_buckets: int,
    max_load_factor: float,
) -> Table:
    return DenseTable(
        empty_key, deleted_key, value_dtype, value_shape, initial_num_buckets, max_load_factor
    )


STATIC = _define("HashTableV2", "", _infer_scalars, StaticTable)
MUTABLE = _define("MutableHashTableV2", "", _infer_scalars, Table)
MUTABLE_OF_TENSORS = _define("MutableHashTableOfTensorsV2", "", _infer, Table, value_shape=())
DENSE = _define(
    "MutableDenseHashTableV2",
    "empty_key: T, deleted_key: T",
    _infer_dense,
    _dense_table,
    value_shape=(),
    initial_num_buckets=1 << 17,
    max_load_factor=0.8,
)


def new_table(definition: OpDef, *inputs: Any, name: str | None = None, **attrs: Any) -> Tensor:
    """The handle of a table op. In eager mode that is a new table, whatever its shared name."""
    inputs = tuple(convert(value, attrs["key_dtype"]) for value in inputs)
    if not executing_eagerly():
        return apply(definition, *inputs, name=name, **attrs)
    table = new_object(definition, *inputs, **{**definition.attrs, **attrs})
    return eager_handle(table, name or definition.name)
